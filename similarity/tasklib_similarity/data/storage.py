"""The file format of state dicts: an uncompressed `.npz` of arrays with a JSON header, and no pickle."""

import io
import json
import math
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.files import PathLike, write_atomically

FORMAT_VERSION = 1
MAX_FILE_BYTES = 16 * 2**30
MAX_HEADER_BYTES = 16 * 2**20
_HEADER_NAME = "tasklib.json"
_NUMERIC_DTYPE_KINDS = "biuf"
_DOWNCAST_THRESHOLD = 1000  # arrays with at most this many elements are stored in their own dtype
_SIZE_LIMIT_MESSAGE = "is over the limit of 16 GiB of arrays and 16 MiB of JSON data"


class StateFileError(ValueError):
    """A file cannot be read as a state dict. The message gives its path and the cause."""


def save_state(state: Mapping[str, Any], path: PathLike) -> None:
    """Write a state dict to a file atomically.

    Args:
        state: a mapping from strings to numeric arrays and JSON data.
        path: the file to create or replace.

    Raises:
        TypeError: a key is not a printable string, or a value is neither a numeric array nor JSON data.
        ValueError: `state` exceeds 16 GiB of arrays or 16 MiB of JSON data.
        OSError: the file cannot be written. An existing file is then unchanged.
    """
    arrays = {key: value for key, value in state.items() if isinstance(value, np.ndarray)}
    data = {key: value for key, value in state.items() if key not in arrays}
    for key, value in state.items():
        _check_storable(key, value)
    dtypes = {key: array.dtype.str for key, array in arrays.items()}
    header = json.dumps({"version": FORMAT_VERSION, "arrays": dtypes, "data": data}, default=to_json_value)
    if len(header) > MAX_HEADER_BYTES or sum(array.nbytes for array in arrays.values()) > MAX_FILE_BYTES:
        raise ValueError(f"the state dict {_SIZE_LIMIT_MESSAGE}")
    with write_atomically(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER_NAME), header)
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, _downcast_integers(array), version=(1, 0), allow_pickle=False)


def load_state(path: PathLike, keys: Collection[str] | None = None) -> dict[str, Any]:
    """Read a state dict from a file that `save_state` wrote.

    Args:
        path: the file.
        keys: the arrays to read, or None for all. The JSON data are always read.

    Returns:
        The state dict.

    Raises:
        StateFileError: the file is damaged, too large, or of a newer format version.
        OSError: the file cannot be opened.
    """
    with Path(path).open("rb") as file:
        try:
            if (size := Path(path).stat().st_size) > MAX_FILE_BYTES + 2 * MAX_HEADER_BYTES:
                raise StateFileError(_SIZE_LIMIT_MESSAGE)
            with zipfile.ZipFile(file) as archive:
                header = _read_header(archive, size)
                array_keys = [key for key in header["arrays"] if keys is None or key in keys]
                arrays = {key: _read_array(archive.read(f"{key}.npy"), header["arrays"][key]) for key in array_keys}
                return {**arrays, **header["data"]}
        except StateFileError as error:
            raise StateFileError(f"{path} {error}") from None
        except MemoryError:
            raise StateFileError(f"{path} does not fit in memory") from None
        except Exception as error:  # zipfile, json and NumPy raise many exception types on corrupt input
            raise StateFileError(f"{path} is damaged, or is not a tasklib state file: {error}") from error


def to_json_value(value: Any) -> Any:
    """Convert a NumPy scalar, an array or a path to JSON data, as the `default` of `json.dumps`."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"a {type(value).__name__} is not JSON data")


def _check_storable(key: Any, value: Any) -> None:
    if not isinstance(key, str) or not key.isprintable():
        raise TypeError(f"a state dict's keys must be printable strings, not {key!r}")
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in _NUMERIC_DTYPE_KINDS:
            raise TypeError(f"cannot store {key!r}: arrays must hold numbers or booleans, not {value.dtype}")
        return
    try:
        json.dumps(value, default=to_json_value)
    except TypeError as error:
        raise TypeError(f"cannot store {key!r}: {error}") from None


def _downcast_integers(array: Array) -> Array:
    """Return `array` in the smallest integer dtype that is lossless. Counts and indices are most of a file."""
    if array.size > _DOWNCAST_THRESHOLD and array.itemsize > 1:
        dtype = _find_smallest_integer_type(array.min(), array.max())
        if dtype is not None and dtype.itemsize < array.itemsize:
            downcast = array.astype(dtype, order="C")
            if np.array_equal(downcast, array):
                return downcast
    return np.asarray(array, order="C")


def _find_smallest_integer_type(low: float, high: float) -> np.dtype | None:
    for dtype in (np.int8, np.int16, np.int32):
        if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            return np.dtype(dtype)
    return None


def _read_header(archive: zipfile.ZipFile, file_size: int) -> dict[str, Any]:
    members = archive.infolist()
    if archive.getinfo(_HEADER_NAME).file_size > MAX_HEADER_BYTES:
        raise StateFileError(_SIZE_LIMIT_MESSAGE)
    if any(member.compress_type for member in members) or sum(member.file_size for member in members) > file_size:
        raise ValueError(f"its members are compressed, or declare more than its size of {file_size} bytes")
    header: dict[str, Any] = json.loads(archive.read(_HEADER_NAME))
    if header["version"] > FORMAT_VERSION:
        raise StateFileError(
            f"has format version {header['version']}, newer than this tasklib's {FORMAT_VERSION}: upgrade tasklib"
        )
    return header


def _read_array(contents: bytes, dtype: str) -> Array:
    stream = io.BytesIO(contents)
    np.lib.format.read_magic(stream)
    shape, _, stored_dtype = np.lib.format.read_array_header_1_0(stream)
    if stored_dtype.kind not in _NUMERIC_DTYPE_KINDS or np.dtype(dtype).kind not in _NUMERIC_DTYPE_KINDS:
        raise ValueError(f"an array has a non-numeric dtype: {stored_dtype}, declared as {dtype}")
    return np.frombuffer(contents, stored_dtype, math.prod(shape), stream.tell()).reshape(shape).astype(dtype)
