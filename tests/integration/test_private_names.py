"""Other libraries' private names occur only in the `*internals.py` modules, and no dependency has an upper bound."""

import ast
import re
import tomllib
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
DOCUMENTED_BY_PYTHON = {"_asdict", "_exit", "_field_defaults", "_fields", "_make", "_replace"}
INTERNAL_PACKAGES = ("joblib.externals", "llvmlite", "numba.core")


def find_private_names(source):
    """Return the private names and internal packages that `source` uses but does not define, and its definitions."""
    used, defined = set(), set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
                defined.add(name)
            case ast.FunctionDef(name=name) | ast.Name(id=name, ctx=ast.Store()):
                defined.add(name)
            case ast.Attribute(attr=name) | ast.keyword(arg=str(name)) if re.match("_[a-z]", name):
                used.add(name)
            case ast.Call(func=ast.Name(id="getattr"), args=[_, ast.Constant(value=str(name)), *_]):
                used.update(re.findall("^_[a-z].*", name))
            case ast.Dict(keys=keys):
                used.update(key.value for key in keys if isinstance(key, ast.Constant) and key.value == "_nrt")
            case ast.Import(names=aliases):
                used.update(filter(is_internal_path, (alias.name for alias in aliases)))
            case ast.ImportFrom(module=str(module), names=aliases):
                used.update(filter(is_internal_path, (f"{module}.{alias.name}" for alias in aliases)))
    return used - defined - DOCUMENTED_BY_PYTHON, defined


def is_internal_path(dotted_path):
    is_private = re.search(r"\._[a-z]", dotted_path) and not dotted_path.startswith("tasklib_")
    return bool(is_private) or dotted_path.startswith(INTERNAL_PACKAGES)


@pytest.fixture(scope="module")
def private_names_by_file():
    """Other libraries' private names, for each source file that uses any."""
    packages = PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    files = [file for package in packages for file in (ROOT / package).rglob("*.py")]
    results = {file.relative_to(ROOT).as_posix(): find_private_names(file.read_text()) for file in files}
    tasklib_names = {name for _, defined in results.values() for name in defined}
    return {file: used - tasklib_names for file, (used, _) in results.items() if used - tasklib_names}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("env._elapsed_steps", {"_elapsed_steps"}),
        ("getattr(env, '_elapsed_steps')", {"_elapsed_steps"}),
        ("njit(_nrt=False)", {"_nrt"}),
        ("options = {'_nrt': False}", {"_nrt"}),
        ("from numba import core", {"numba.core"}),
        ("from numba._dispatcher import compute_fingerprint", {"numba._dispatcher.compute_fingerprint"}),
        ("import joblib.externals.loky", {"joblib.externals.loky"}),
        ("self._count = row._asdict(); self._count", set()),
    ],
)
def test_scanner_finds_private_names(source, expected):
    assert find_private_names(source)[0] == expected


def test_private_names_occur_only_in_internals_modules(private_names_by_file):
    assert {file: names for file, names in private_names_by_file.items() if not file.endswith("internals.py")} == {}


def test_only_three_libraries_have_an_internals_module(private_names_by_file):
    libraries = [re.search("gymnasium|numba|sb3|$", file)[0] or file for file in private_names_by_file]
    assert sorted(libraries) == ["gymnasium", "numba", "sb3"]


def test_no_module_imports_an_internal_package(private_names_by_file):
    names = chain.from_iterable(private_names_by_file.values())
    assert [name for name in names if name.startswith((*INTERNAL_PACKAGES, "joblib", "numba"))] == []


def test_requirements_have_no_upper_bounds():
    project = PYPROJECT["project"]
    requirements = map(Requirement, chain(project["dependencies"], *project["optional-dependencies"].values()))
    bounded = [
        str(requirement)
        for requirement in requirements
        if any(specifier.operator not in (">=", ">", "!=") for specifier in requirement.specifier)
    ]
    assert bounded == []
