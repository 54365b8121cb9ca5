"""Atomic file replacement, and removal of the temporary files that killed writers leave."""

import os
import platform
import re
import secrets
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

type PathLike = str | os.PathLike[str]

# A temporary file's name has 32 hexadecimal digits: 8 that identify the host, and 24 random ones.
_PARTIAL_NAME = re.compile(r"\.[0-9a-f]{32}\.partial")
_HOST_PREFIX = f".{zlib.crc32(platform.node().encode()):08x}"
_MIN_FOREIGN_AGE_SECONDS = 3600  # for another host's file, since a network file system may not show its lock
_ENTRIES_SCANNED_PER_WRITE = 64  # the amortized cost of scanning

_writes_until_scan: dict[Path, int] = {}  # only for directories of at least _ENTRIES_SCANNED_PER_WRITE entries


@contextmanager
def write_atomically(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` once it is complete. After an error, `path` is unchanged."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_files(path.parent.absolute())
    with _open_partial_file(path.parent) as (partial_path, file):
        yield file
        file.flush()
        os.fsync(file.fileno())
        if os.name == "nt":  # Windows cannot rename an open file
            file.close()
        partial_path.replace(path)


@contextmanager
def _open_partial_file(directory: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """Create and lock a temporary file. The operating system releases the lock if the process is killed."""
    from filelock import lock_descriptor

    while True:
        path = directory / f"{_HOST_PREFIX}{secrets.token_hex(12)}.partial"
        try:
            with path.open("xb") as file:
                with suppress(OSError):  # without lock support, no other writer can lock and remove it either
                    lock_descriptor(file.fileno())
                if path.exists():  # another writer may have removed it before it was locked
                    yield path, file
                    return
        finally:
            path.unlink(missing_ok=True)


def _remove_abandoned_files(directory: Path) -> None:
    """Scan `directory` at this process's first write, and then at intervals proportional to its entry count."""
    if remaining_writes := _writes_until_scan.pop(directory, 0):
        _writes_until_scan[directory] = remaining_writes - 1
        return
    try:
        names = os.listdir(directory)  # noqa: PTH208 (a Path for each entry would cost more than the scan)
    except OSError:  # it may be writable but not readable
        return
    if interval := len(names) // _ENTRIES_SCANNED_PER_WRITE:
        _writes_until_scan[directory] = interval
    for name in filter(_PARTIAL_NAME.fullmatch, names):
        with suppress(OSError):  # it has been renamed or removed, or belongs to another user
            _remove_if_abandoned(directory / name)


def _remove_if_abandoned(path: Path) -> None:
    from filelock import lock_descriptor

    is_lock_reliable = path.name.startswith(_HOST_PREFIX)
    is_old = time.time() - path.lstat().st_mtime > _MIN_FOREIGN_AGE_SECONDS
    if path.is_file(follow_symlinks=False) and (is_lock_reliable or is_old):
        with path.open("r+b") as file:
            if lock_descriptor(file.fileno(), blocking=False):
                path.unlink()
