"""The format of `torch.save` before PyTorch 1.6, which torch itself reads only by running its pickles.

It has three header pickles, the pickled tensors, a pickled list of storage keys, and then each storage as an int64
element count followed by its little-endian elements.
"""

import io
import pickle
from typing import Any

import numpy as np
import torch

from tasklib_agents.datasets.sb3.pickles import InertUnpickler

_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_ELEMENT_TYPES = {"FloatStorage": "<f4", "DoubleStorage": "<f8", "HalfStorage": "<f2", "LongStorage": "<i8"}


class _TensorUnpickler(InertUnpickler):
    def persistent_load(self, pid: Any) -> tuple[str, str]:
        _, storage_class, key, *_ = pid
        return key, _ELEMENT_TYPES[storage_class.__name__]


def load_legacy_tensors(file: io.BytesIO) -> dict[str, torch.Tensor]:
    """Return the named tensors in `file`. Raises a `pickle.UnpicklingError` if it holds anything else."""
    if _TensorUnpickler(file).load() != _MAGIC_NUMBER:
        raise pickle.UnpicklingError("the magic number is missing")
    _, _, saved_tensors, keys = (_TensorUnpickler(file).load() for _ in range(4))
    if not all(type(tensor).__name__ == "_rebuild_tensor_v2" for tensor in saved_tensors.values()):
        raise pickle.UnpicklingError("a value is not a tensor")
    element_types = dict(tensor.arguments[0] for tensor in saved_tensors.values())
    storages = {}
    for key in keys:
        count, element_type = int.from_bytes(file.read(8), "little"), np.dtype(element_types[key])
        storages[key] = torch.tensor(np.frombuffer(file.read(count * element_type.itemsize), element_type, count))
    tensors = {}
    for name, tensor in saved_tensors.items():
        (key, _), offset, shape, strides, *_ = tensor.arguments
        tensors[name] = storages[key].as_strided(shape, strides, offset)  # torch checks the storage's bounds
    return tensors
