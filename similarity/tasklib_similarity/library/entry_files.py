"""Reading, writing and locking the files of a library's directory."""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from tasklib_envs import Task
from tasklib_similarity.data.state_dicts import StateDict, read_table, require_key
from tasklib_similarity.data.storage import load_state, save_state
from tasklib_similarity.data.task_kind import OBJECTS_KEY
from tasklib_similarity.library.file_names import NAME_KEY, has_hashed_name, list_entry_names, resolve_entry_path

type TaskDescription = Task | Mapping[str, Any]

_LOCK_FILE_NAME = ".lock"


def lock_directory(directory: Path) -> AbstractContextManager[object]:
    """Return the lock that excludes other writing threads and processes. Readers take no lock."""
    from filelock import FileLock

    return FileLock(directory / _LOCK_FILE_NAME)


def read_entry(directory: Path, name: str, keys: Collection[str] | None) -> dict[str, Any]:
    """Return the entry's JSON data and its arrays in `keys`. Raise a `KeyError` if it does not exist."""
    try:
        state = load_state(_require_entry_path(directory, name), keys)
    except FileNotFoundError:
        raise KeyError(f"{directory} has no entry {name!r}: it was removed concurrently") from None
    state.pop(NAME_KEY, None)
    return state


def write_entry(directory: Path, name: str, state: StateDict, task: TaskDescription | None, *, overwrite: bool) -> None:
    """Validate `state`, and store it atomically under the lock."""
    path, entry = resolve_entry_path(directory, name), _build_entry(state, task)
    if has_hashed_name(path):
        entry[NAME_KEY] = name
    directory.mkdir(parents=True, exist_ok=True)
    with lock_directory(directory):
        path = resolve_entry_path(directory, name)  # a file with an unencoded name may have been pruned or restored
        if path.exists() and not overwrite:
            raise ValueError(f"{directory} already has an entry {name!r}: use replace() to overwrite it")
        save_state(entry, path)


def delete_entry(directory: Path, name: str) -> None:
    """Delete the entry's file under the lock. Raise a `KeyError` if it does not exist."""
    _require_entry_path(directory, name)  # before locking, which would create a missing directory
    with lock_directory(directory):
        _require_entry_path(directory, name).unlink()


def read_entry_versions(directory: Path) -> dict[str, tuple[int, ...]]:
    """Return for each entry a value that changes whenever its file is replaced."""
    versions: dict[str, tuple[int, ...]] = {}
    for name in list_entry_names(directory):
        with suppress(OSError, ValueError):  # `TaskLibrary.entries` also skips this entry
            status = resolve_entry_path(directory, name).stat()
            versions[name] = status.st_ino, status.st_size, status.st_mtime_ns
    return versions


def _require_entry_path(directory: Path, name: str) -> Path:
    if not (path := resolve_entry_path(directory, name)).exists():
        raise KeyError(f"{directory} has no entry {name!r}")
    return path


def _build_entry(state: StateDict, task: TaskDescription | None) -> dict[str, Any]:
    """Return a copy of `state` with validated tables, and with the description of `task`."""
    if not isinstance(state, Mapping) or not state.keys() & {"policy", OBJECTS_KEY}:
        require_key(state, "q")
    entry = dict(state)
    for key in ("q", "r"):
        if key in state:
            values = read_table(state, key)
            if not isinstance(state[key], np.ndarray):  # an array is stored with its own dtype
                entry[key] = values
    if task is not None:
        entry["task"] = {"id": task.env_id, "params": task.params} if isinstance(task, Task) else dict(task)
    return entry
