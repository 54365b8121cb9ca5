"""Resolving plugin specs: a built-in name, an entry point, `module:name` or `file.py:name`, with `(parameters)`."""

import ast
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial, reduce
from importlib.machinery import PathFinder
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import cloudpickle

from tasklib_benchmarks.execution.file_sets import FileSet
from tasklib_benchmarks.execution.loaded_code import compile_file
from tasklib_benchmarks.execution.module_discovery import add_to_search_path, list_imported_packages
from tasklib_benchmarks.validation.nesting import NestingError, check_depth
from tasklib_envs import validators

if TYPE_CHECKING:
    from tasklib_similarity.measures.registry import Measure

_MAX_QUOTED_NAME_LENGTH = 100  # characters


class UnknownBuiltInError(ValueError):
    """A name has the prefix of built-in names, such as `sb3:`, which is not a module."""


@dataclass(frozen=True)
class LocalModule:
    """A user's file, and the sibling files that it imports. They are uploaded with the jobs that need them."""

    file: str
    code: FileSet

    @classmethod
    def from_path(cls, path: Path) -> LocalModule:
        if not path.is_file():
            raise FileNotFoundError(f"there is no file {path}")
        path = path.resolve()
        return cls(path.name, FileSet.from_files(path.parent, _collect_local_imports(path, path.parent, set())))

    def load(self) -> ModuleType:
        return _import_file(self.code.local_directory / self.file, self.code.checksum)


@dataclass(frozen=True)
class Plugin:
    """An agent factory, a measure or a transfer method, with its parameters.

    Attributes:
        label: the name in reports, by default the spec's text.
        target: the object, or its qualified name in `module`.
        params: its keyword arguments.
        module: the user's file that defines it, if any.
    """

    label: str
    target: Any
    params: Mapping[str, Any] = field(default_factory=dict)
    module: LocalModule | None = None

    def load(self) -> Any:
        """Return the object, without binding `params`."""
        if self.module is None:
            return self.target
        try:
            return reduce(getattr, self.target.split("."), self.module.load())
        except AttributeError as error:
            raise ValueError(f"{self.module.file} has no {self.target!r}: {error}") from None


class SpecTable(NamedTuple):
    """The mapping form of a task spec or plugin spec, as in TOML: `{use = ..., name = ..., params = ...}`."""

    use: str
    name: str | None
    params: dict[str, object]

    @classmethod
    def from_mapping(cls, kind: str, table: Mapping[str, Any]) -> SpecTable:
        check_depth(f"the table of one {kind}", table)
        if "use" not in table or table.keys() - set(cls._fields):
            raise ValueError(f'a table for one {kind} has "use", and perhaps "name" and "params", not {dict(table)}')
        return cls(table["use"], table.get("name"), dict(table.get("params", {})))


type PluginSpec = str | Callable[..., object] | Measure | Mapping[str, Any] | Plugin
type PluginSpecs = PluginSpec | Sequence[PluginSpec]  # A mapping without "use" maps labels to specs.


def split_parameters(text: str) -> tuple[str, dict[str, object]]:
    """Parse `name(a=1, b="x")` into the name and its parameters. Values are literals, and are never executed."""
    if not text.endswith(")") or "(" not in text:
        return text, {}
    for start in (index for index, character in enumerate(text) if character == "("):
        try:
            call = _parse_call(text[:start], text[start:])
            if isinstance(call, ast.Call) and not call.args:
                return text[:start].strip(), {
                    str(keyword.arg): _parse_literal(keyword.value) for keyword in call.keywords
                }
        except NestingError:
            raise
        except SyntaxError, ValueError:
            continue
    raise ValueError(f"cannot read the parameters in {text!r}: write them as name(key=value, ...)")


def resolve_plugin(kind: str, spec: PluginSpec, built_in: Mapping[str, Any], label: str | None = None) -> Plugin:
    """Resolve `spec`, which is text, a callable or a mapping. `kind` is "agent", "measure" or "transfer method"."""
    if isinstance(spec, Plugin):
        return spec
    if isinstance(spec, Mapping):
        table = SpecTable.from_mapping(kind, spec)
        plugin = resolve_plugin(kind, table.use, built_in)
        default_label = plugin.label
        if table.params:
            default_label += f"({', '.join(f'{key}={value!r}' for key, value in table.params.items())})"
        return Plugin(
            label or table.name or default_label, plugin.target, {**plugin.params, **table.params}, plugin.module
        )
    if not isinstance(spec, str):
        return Plugin(label or getattr(unwrap_partial(spec), "__name__", type(spec).__name__), spec)
    return _resolve_name(kind, spec, built_in, label or spec)


def _resolve_name(kind: str, text: str, built_in: Mapping[str, Any], label: str) -> Plugin:
    name, params = split_parameters(text)
    if name in built_in:
        return Plugin(label, built_in[name], params)
    if name.endswith(".py"):
        raise ValueError(f"say which {kind} in {name} you mean, as {name}:NAME")
    if ":" not in name:
        installed = {
            entry_point.name: entry_point for entry_point in entry_points(group=f"tasklib.{kind.replace(' ', '_')}s")
        }
        return Plugin(label, validators.resolve_choice(kind, name, {**built_in, **installed}).load(), params)
    location, _, attribute = name.rpartition(":")
    if (module := find_local_module(location)) is None:
        try:
            return Plugin(label, resolve_name(name), params)
        except ModuleNotFoundError:
            if similar_names := [candidate for candidate in built_in if candidate.startswith(f"{location.lower()}:")]:
                raise UnknownBuiltInError(f"unknown {kind} {name!r}: choose from {', '.join(similar_names)}") from None
            raise
        except AttributeError as error:
            raise ValueError(f"cannot find the {kind} {name!r}: {error}") from None
    plugin = Plugin(label, attribute, params, module)
    plugin.load()  # An error is raised here, and not in every job.
    return plugin


def resolve_plugins(kind: str, specs: PluginSpecs, built_in: Mapping[str, object]) -> list[Plugin]:
    """Resolve one spec, a sequence of specs, or a mapping from labels to specs."""
    if isinstance(specs, Mapping) and "use" not in specs:
        return [resolve_plugin(kind, spec, built_in, label) for label, spec in specs.items()]
    spec_list = specs if isinstance(specs, Sequence) and not isinstance(specs, str) else [specs]
    plugins = [resolve_plugin(kind, spec, built_in) for spec in spec_list]
    labels = [plugin.label for plugin in plugins]
    if duplicates := [label for label in labels if labels.count(label) > 1]:
        raise ValueError(f"two of the {kind}s are called {duplicates[0]!r}: pass a mapping from names to them")
    return plugins


def find_local_module(location: str) -> LocalModule | None:
    """Return the module for a .py path or a module name in the working directory, or None for any other name."""
    if location.endswith(".py"):
        return LocalModule.from_path(Path(location).expanduser())
    if (local_file := Path(f"{location}.py")).is_file():
        return LocalModule.from_path(local_file)
    if PathFinder.find_spec(location.partition(".")[0], [str(Path.cwd())]):
        add_to_search_path(Path.cwd())  # A console script's sys.path lacks the working directory.
    return None


def bind_params(plugin: Plugin) -> Callable[..., Any]:
    return partial(plugin.load(), **plugin.params)


def unwrap_partial(function: Any) -> Any:
    """Return the callable inside a `functools.partial`, or `function` itself if it is not one."""
    return function.func if isinstance(function, partial) else function


def has_parameter(function: Callable[..., object], parameter: str) -> bool:
    return parameter in inspect.signature(function).parameters


def _parse_call(name: str, arguments: str) -> ast.expr:
    """Parse `arguments`, which start with a parenthesis, as those of a call."""
    description = f"a parameter of {name[:_MAX_QUOTED_NAME_LENGTH]!r}"
    try:
        call = ast.parse(f"f{arguments}", mode="eval").body
    except (RecursionError, MemoryError, SyntaxError) as error:  # The parser has three limits on depth.
        if isinstance(error, SyntaxError) and "too many nested" not in error.msg:
            raise
        raise NestingError.from_input_name(description) from None
    check_depth(description, call, get_children=ast.iter_child_nodes)
    return call


def _parse_literal(node: ast.expr) -> object:
    """Evaluate a literal. A bare identifier is a string, since shells strip quotation marks."""
    if isinstance(node, ast.Name):
        return {"true": True, "false": False}.get(node.id, node.id)
    if isinstance(node, ast.Dict) and None not in node.keys:
        return {
            _parse_literal(key): _parse_literal(value) for key, value in zip(node.keys, node.values, strict=True) if key
        }
    return ast.literal_eval(node)


def _collect_local_imports(file: Path, root: Path, visited: set[Path]) -> set[Path]:
    visited.add(file)
    for package in list_imported_packages(file):
        for imported_file in (*root.glob(f"{package}.py"), *root.glob(f"{package}/**/*.py")):
            if imported_file not in visited:
                _collect_local_imports(imported_file, root, visited)
    return visited


@cache
def _import_file(path: Path, checksum: str) -> ModuleType:
    """Import `path` under a unique module name, so that a file such as `random.py` shadows no other module."""
    add_to_search_path(path.parent)
    name = f"{path.stem}_{checksum}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    cloudpickle.register_pickle_by_value(module)  # No other process can import this name.
    exec(compile_file(path), vars(module))
    return module
