"""Locating the user's modules on disk without importing them."""

import ast
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from tasklib_benchmarks.execution.file_sets import FileSet

TASKLIB_PACKAGES = ("tasklib_envs", "tasklib_similarity", "tasklib_agents", "tasklib_benchmarks")
_IMPORT_FUNCTIONS = ("import_module", "__import__")
# `get_path` imports a module, so it cannot be called in `is_installed`, which runs during imports.
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


@cache
def is_installed(location: str) -> bool:
    """Return whether the path `location` is in the standard library or site-packages. An editable install is not."""
    path = Path(location)
    in_site_directory = "site-packages" in path.parts or "dist-packages" in path.parts
    return in_site_directory or path.is_relative_to(_STANDARD_LIBRARY)


def find_module_file(name: str) -> Path | None:
    """Return the file that a new process with this `sys.path` would import as `name`."""
    package, *submodules = name.split(".")
    spec = _find_top_level_spec(package)
    for submodule in submodules:
        if spec is None:
            return None
        spec = PathFinder.find_spec(submodule, list(spec.submodule_search_locations or []))
    if spec is None or not spec.has_location:
        return None
    return Path(str(spec.origin)).absolute()


def list_imported_packages(file: Path) -> set[str]:
    """Return the top-level packages that the source of `file` imports, except tasklib's."""
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError, ValueError:
        return set()  # Importing the file reports the error.
    names = []
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                names += [alias.name for alias in aliases]
            case ast.ImportFrom(module=str(name)):
                names.append(name)
            case ast.Call(
                func=ast.Name(id=function) | ast.Attribute(attr=function), args=[ast.Constant(value=str(name)), *_]
            ) if function in _IMPORT_FUNCTIONS:
                names.append(name)
    packages = {name.partition(".")[0] for name in names}
    return {package for package in packages if package.isidentifier() and package not in TASKLIB_PACKAGES}


def find_uninstalled_packages(names: Iterable[str], scripts: Iterable[Path]) -> list[FileSet]:
    """Return the source files of each uninstalled package in `names`, or imported by those or by `scripts`."""
    pending, visited, file_sets = set(names), set(), []
    for script in scripts:
        pending |= list_imported_packages(script)
    while pending:
        visited.add(name := pending.pop())
        for location in _find_uninstalled_locations(name):
            files = [location] if location.is_file() else [file for file in location.rglob("*.py") if file.is_file()]
            file_sets.append(FileSet.from_files(location.parent, files))
            for file in files:
                pending |= list_imported_packages(file) - visited
    return file_sets


def add_to_search_path(directory: Path) -> None:
    """Insert `directory` in `sys.path` after the installed packages, and before directories inserted earlier."""
    installed_indices = [index for index, entry in enumerate(sys.path) if is_installed(entry)]
    position = max(installed_indices, default=-1) + 1
    if str(directory) not in sys.path[:position]:
        sys.path[position:] = [str(directory), *(entry for entry in sys.path[position:] if entry != str(directory))]


def _find_uninstalled_locations(package: str) -> list[Path]:
    spec = _find_top_level_spec(package)
    if spec is None:
        return []
    locations = list(spec.submodule_search_locations or [])
    if str(spec.origin).endswith(".py") and not locations:
        locations = [str(spec.origin)]
    return [Path(location).absolute() for location in locations if not is_installed(location)]


def _find_top_level_spec(package: str) -> ModuleSpec | None:
    # importlib.util.find_spec would return the spec cached in sys.modules.
    for finder in sys.meta_path:
        if (spec := finder.find_spec(package, None)) is not None:
            return spec
    return None
