"""Moving a library's pruned entries to numbered subdirectories, and restoring them."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from tasklib_similarity.library.entry_files import lock_directory
from tasklib_similarity.library.file_names import encode_file_name, list_entry_names, resolve_entry_path

_PRUNED_DIRECTORY_NAME = "pruned"


def discard_entries(directory: Path, names: Collection[str], *, delete: bool) -> None:
    """Delete the entries `names`, or move them to a new directory under `pruned`. The caller holds the lock."""
    destination = directory / _PRUNED_DIRECTORY_NAME / str(max(_list_pruned_directories(directory), default=0) + 1)
    for name in names:
        if delete:
            resolve_entry_path(directory, name).unlink()
        else:
            destination.mkdir(parents=True, exist_ok=True)
            resolve_entry_path(directory, name).rename(destination / encode_file_name(name))


def restore_entries(directory: Path) -> list[str]:
    """Move back the pruned entries whose names are unused, most recently pruned first, and return the sorted names."""
    if not (directory / _PRUNED_DIRECTORY_NAME).exists():
        return []
    restored_names = []
    with lock_directory(directory):
        for _, pruned_directory in sorted(_list_pruned_directories(directory).items(), reverse=True):
            for name in list_entry_names(pruned_directory):
                if not (destination := resolve_entry_path(directory, name)).exists():
                    resolve_entry_path(pruned_directory, name).rename(destination)
                    restored_names.append(name)
            for path in (pruned_directory, pruned_directory.parent):
                with suppress(OSError):  # the directory is not empty
                    path.rmdir()
    return sorted(restored_names)


def _list_pruned_directories(directory: Path) -> dict[int, Path]:
    """Return the directory that each call of `discard_entries` created, by sequence number."""
    return {int(path.name): path for path in (directory / _PRUNED_DIRECTORY_NAME).glob("*/") if path.name.isdecimal()}
