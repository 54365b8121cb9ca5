"""A checksum of arbitrary arguments that is identical across processes."""

import hashlib
import io
import json
import sys
from dataclasses import fields, is_dataclass
from functools import partial
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np

from tasklib_benchmarks.execution.file_sets import FileSet
from tasklib_benchmarks.execution.module_discovery import TASKLIB_PACKAGES

# A job's key includes the versions of these packages, so their files are not tracked.
_VERSIONED_PACKAGES = {"gymnasium", "numpy", "numba", "scipy", "sklearn", "stable_baselines3", "torch"}
_UNTRACKED_PACKAGES = {*TASKLIB_PACKAGES, *_VERSIONED_PACKAGES, *sys.stdlib_module_names, "cloudpickle"}
_MAX_ENCODED_ARRAY_SIZE = 1000  # A larger array is hashed from its bytes.


class Fingerprint:
    """The checksum of `values`. It covers the code of a script's definitions, but only the names of imported ones.

    Attributes:
        checksum: a hexadecimal SHA-256 digest.
        file_sets: the `FileSet`s among the values.
        packages: the user's top-level packages that define any of the values.
    """

    def __init__(self, values: object) -> None:
        self.file_sets: set[FileSet] = set()
        self.packages: set[str] = set()
        self.checksum = hashlib.sha256(json.dumps(self.encode_value(values)).encode()).hexdigest()

    def encode_value(self, value: Any) -> Any:
        """Convert `value` to JSON data, and hash a pickle only as a fallback: equal values may have unequal pickles."""
        if value is None or type(value) in (bool, int, float, str):
            return value
        if type(value) in (list, tuple):
            return [self.encode_value(item) for item in value]
        if type(value) is dict:
            return {"dict": self.encode_value(list(value.items()))}
        if type(value) is partial:
            return {"partial": self.encode_value([value.func, value.args, value.keywords])}
        if isinstance(value, FileSet):
            self.file_sets.add(value)
            return value.checksum
        if isinstance(value, np.ndarray) and value.size > _MAX_ENCODED_ARRAY_SIZE and not value.dtype.hasobject:
            return {"array": [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]}
        if isinstance(value, np.ndarray | np.generic):
            return self.encode_value(value.tolist())
        if is_dataclass(type(value)) and _get_package_name(type(value)) in _UNTRACKED_PACKAGES:
            return {type(value).__name__: [self.encode_value(getattr(value, field.name)) for field in fields(value)]}
        _DeterministicPickler(pickled := io.BytesIO(), self).dump(value)
        return hashlib.sha256(pickled.getvalue()).hexdigest()


class _DeterministicPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Omits set order and class ids, which vary between processes. Its output cannot be unpickled."""

    def __init__(self, file: io.BytesIO, fingerprint: Fingerprint) -> None:
        super().__init__(file)
        self._fingerprint = fingerprint

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, FileSet):
            return self._fingerprint.encode_value(value)
        if type(value) in (set, frozenset):
            return sorted(value, key=repr)
        is_code = callable(value) or isinstance(value, ModuleType)
        if is_code and (package := _get_package_name(value)) and package not in _UNTRACKED_PACKAGES:
            self._fingerprint.packages.add(package)
        return None

    def reducer_override(self, value: object) -> Any:
        reduced = super().reducer_override(value)
        is_pickled_by_value = isinstance(value, type) and reduced is not NotImplemented and len(reduced) > 2
        if not is_pickled_by_value:
            return reduced
        rebuild, (*definition, _random_class_id, _unused), *contents = reduced
        return rebuild, tuple(definition), *contents


def _get_package_name(code: object) -> str:
    name = code.__name__ if isinstance(code, ModuleType) else getattr(code, "__module__", None)
    return name.partition(".")[0] if isinstance(name, str) else ""
