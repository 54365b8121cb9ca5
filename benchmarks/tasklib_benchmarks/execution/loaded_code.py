"""Tracking the user's source files that a process loads, and detecting later edits to them."""

import hashlib
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from tasklib_benchmarks.execution.module_discovery import TASKLIB_PACKAGES, find_module_file, is_installed

CODE_KEY = "loaded_code"  # the key in a cached result or a library entry


class SourceFile(NamedTuple):
    """The checksum of a file when it was loaded. `module` is its import name, or None if it has none."""

    module: str | None
    path: str
    checksum: str

    def is_current(self) -> bool:
        """Return whether the file is unchanged, both at `path` and by `module`, since the project may have moved."""
        paths = {Path(self.path).absolute(), find_module_file(self.module) if self.module else None}
        files = [path for path in paths if path is not None and path.is_file()]
        return bool(files) and all(compute_file_checksum(file) == self.checksum for file in files)


_loaded_files: set[SourceFile] = set()


def compute_file_checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


class CodeValidator:
    """Validates the source files of many cached results, and reads each file once."""

    def __init__(self) -> None:
        self._is_current = cache(SourceFile.is_current)

    def get_unchanged_code(self, result: Mapping[str, Any]) -> list[SourceFile] | None:
        """Return the source files that `result` lists, or None if any has changed or the list is malformed."""
        try:
            files = [SourceFile(*fields) for fields in result[CODE_KEY]]
            return files if all(map(self._is_current, files)) else None
        except KeyError, TypeError, ValueError, AttributeError, OSError:
            return None


def compile_file(path: Path, module: str | None = None) -> CodeType:
    """Compile the user's file `path` from source, and record its checksum."""
    text = path.read_bytes()
    _record_loaded_file(path, module, text)
    return compile(text, str(path), "exec", dont_inherit=True)


@contextmanager
def import_from_source() -> Iterator[None]:
    """Import the user's modules with `compile_file`. The bytecode cache misses same-size edits within a second."""
    original_get_code = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        if _is_user_module(loader.name, loader.path):
            return compile_file(Path(loader.path), loader.name)
        return original_get_code(loader, fullname)

    # The class is patched because importlib's spec_from_file_location bypasses sys.meta_path.
    SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]
    try:
        yield
    finally:
        SourceFileLoader.get_code = original_get_code  # type: ignore[method-assign]


def list_loaded_files(packages: Collection[str]) -> set[SourceFile]:
    """Return the user's files that this process has loaded, and those of `packages` even if they are installed."""
    recorded_paths = {file.path for file in _loaded_files}
    for name, module in sys.modules.copy().items():  # This finds extension modules, and those of other loaders.
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or file in recorded_paths:
            continue
        is_tracked = _is_user_module(name, file) or name.partition(".")[0] in packages
        if is_tracked and Path(file).is_absolute() and Path(file).is_file():
            _record_loaded_file(Path(file), name, Path(file).read_bytes())
    return set(_loaded_files)


def hash_loaded_files() -> str:
    """Return one checksum of all the user's files that this process has loaded."""
    return hashlib.sha256(repr(sorted((file.path, file.checksum) for file in _loaded_files)).encode()).hexdigest()


def _is_user_module(module: str, file: str) -> bool:
    return not is_installed(file) and module.partition(".")[0] not in TASKLIB_PACKAGES


def _record_loaded_file(path: Path, module: str | None, contents: bytes) -> None:
    if module is not None and find_module_file(module) != path.absolute():
        module = None
    _loaded_files.add(SourceFile(module, str(path.absolute()), hashlib.sha256(contents).hexdigest()))
