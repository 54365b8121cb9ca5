"""The mapping between the names of a library's entries and its files."""

import hashlib
from pathlib import Path
from urllib.parse import quote, unquote

from tasklib_similarity.data.storage import StateFileError, load_state

MAX_NAME_LENGTH = 1000  # in code points, of which one emoji may take ten
NAME_KEY = "library_entry_name"  # stores the entry's name inside a file whose name is a hash
_SUFFIX = ".npz"
_MAX_FILE_NAME_BYTES = 250  # file systems allow 255
_HASH_PREFIX = "%-"  # percent-encoding never produces it


def list_entry_names(directory: Path) -> list[str]:
    """Return the sorted names of the entries in `directory`."""
    return sorted(_read_entry_name(path) for path in directory.glob(f"*{_SUFFIX}"))


def resolve_entry_path(directory: Path, name: str) -> Path:
    """Return the path of the entry `name` in `directory`, whether or not it exists."""
    if not isinstance(name, str):
        raise TypeError(f"an entry's name must be a string, not {name!r}")
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise ValueError(
            f"an entry's name must have 1 to {MAX_NAME_LENGTH} characters, but {name[:40]!r} has {len(name)}"
        )
    path = directory / encode_file_name(name)
    if not path.exists() and _is_safe_file_name(name):
        unencoded_path = directory / f"{name}{_SUFFIX}"  # of a file that the user copied into the directory
        if unencoded_path.exists():
            return unencoded_path
    return path


def encode_file_name(name: str) -> str:
    """Return the percent-encoded file name for `name`, or a hash if that would be too long."""
    file_name = quote(name, safe="") + _SUFFIX
    if len(file_name) <= _MAX_FILE_NAME_BYTES:
        return file_name
    return _HASH_PREFIX + hashlib.sha256(name.encode()).hexdigest() + _SUFFIX


def has_hashed_name(path: Path) -> bool:
    return path.name.startswith(_HASH_PREFIX)


def _read_entry_name(path: Path) -> str:
    """Decode the entry's name. If a hashed name is unreadable, return the stem, so that the entry can be removed."""
    stem = path.name.removesuffix(_SUFFIX)
    if not has_hashed_name(path):
        return unquote(stem)
    try:
        name = load_state(path, keys=()).get(NAME_KEY)
    except StateFileError, OSError:
        return stem
    return name if isinstance(name, str) and encode_file_name(name) == path.name else stem


def _is_safe_file_name(name: str) -> bool:
    """Return whether the unencoded `name` is a valid file name inside the directory, and decodes to itself."""
    is_short_enough = len(f"{name}{_SUFFIX}".encode()) <= _MAX_FILE_NAME_BYTES
    return is_short_enough and Path(name).name == name and "\0" not in name and unquote(name) == name
