"""Guards against overwriting files that tasklib did not write. Files are identified by content, not by path."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from tasklib_envs.files import PathLike

_HEADER_SIZE = 4096
_ZIP_MAGIC, _FIRST_MEMBER_NAME_OFFSET = b"PK\x03\x04", 30
_STATE_MEMBER_NAME = b"tasklib.json"


def check_file(path: Path, description: str, is_replaceable: Callable[[Path], object]) -> None:
    """Raise an OSError unless `path` is missing, empty, or accepted by `is_replaceable`, as `description` says."""
    check_directory(path.parent)
    if not path.exists():
        return
    if not path.is_file() or (path.stat().st_size > 0 and not is_replaceable(path)):
        raise FileExistsError(f"{path} exists and is not {description}: move it, or choose another output path")


def check_directory(directory: Path) -> None:
    for ancestor in (directory, *directory.parents):
        if ancestor.exists() and not ancestor.is_dir():
            raise NotADirectoryError(f"{ancestor} is a file, but a directory of that name is needed")


def check_state_file(path: Path, description: str) -> None:
    check_file(path, description, is_state_file)


def is_state_file(path: Path) -> bool:
    """Return whether the header of `path` is one that `save_state` writes. The rest of the file may be damaged."""
    header = read_header_bytes(path)
    return header.startswith(_ZIP_MAGIC) and header.startswith(_STATE_MEMBER_NAME, _FIRST_MEMBER_NAME_OFFSET)


def read_header_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEADER_SIZE)


@contextmanager
def lock_directory(directory: PathLike) -> Iterator[None]:
    """Hold an exclusive lock on `directory`. If another command holds it, print a message and wait."""
    Path(directory).mkdir(parents=True, exist_ok=True)
    lock = FileLock(Path(directory, ".tasklib.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"tasklib: waiting for another command to finish with {directory}", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
