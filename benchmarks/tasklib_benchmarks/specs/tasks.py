"""Resolving task specs to tasks whose envs can be created on any machine."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from tasklib_benchmarks.specs.plugins import LocalModule, SpecTable, find_local_module, split_parameters
from tasklib_envs import SUITES, Layout, Task, read_map, to_text, validators, variants
from tasklib_envs.aliases import Env
from tasklib_envs.environments.grid import GridEnv
from tasklib_envs.extras import require_extra
from tasklib_envs.maps.legend import Legend
from tasklib_envs.suites.scenario_files import ScenarioFile
from tasklib_envs.suites.task import COMPLEX_GRID, SIMPLE_GRID, compute_time_limit

type TaskSpec = str | PathLike[str] | Task | Mapping[str, object]
type TaskSpecs = TaskSpec | Iterable[TaskSpec]

_GRID_ENV_IDS = {"SimpleGrid": SIMPLE_GRID, "ComplexGrid": COMPLEX_GRID}
_MAX_PATH_LENGTH = 200  # A spec with a whole map among its parameters exceeds the file system's path limit.
_MIN_SIMILARITY = 0.7  # the difflib ratio above which a known name is suggested
_LAYOUT_PARAMETERS = ("layout", "map_file", "legend", "goals", "obstacles", "holes", "starts")


@dataclass(frozen=True)
class ExternalTask(Task):
    """A third-party task, whose env may not be registered in a worker.

    Attributes:
        spec: the env's registration.
        module: the user's file that registers the env.
        code: the env's class or factory. It is never called, but makes a job's key depend on its source.
    """

    spec: EnvSpec | None = None
    module: LocalModule | None = None
    code: object = None

    def make(self, **overrides: object) -> Env:
        if self.module is not None:
            self.module.load()
        return gym.make(self.spec or self.env_id.rpartition(":")[2], **{**self.params, **overrides})


class _FileCache:
    """A cache of the map and scenario files that one list of specs names. Tasks of one file share its layout."""

    def __init__(self) -> None:
        self._maps: dict[tuple[Path, str], dict[str, object]] = {}
        self._scenarios: dict[tuple[Path, str], ScenarioFile] = {}

    def load_map_params(self, path: str | PathLike[str], legend: Legend | None) -> dict[str, object]:
        key = (Path(path), repr(legend))
        if key not in self._maps:
            self._maps[key] = _serialize_layout(read_map(path, legend))
        return self._maps[key]

    def load_scenarios(self, path: Path, legend: Legend | None) -> ScenarioFile:
        key = (path, repr(legend))
        if key not in self._scenarios:
            self._scenarios[key] = ScenarioFile(path, legend)
        return self._scenarios[key]


def resolve_tasks(specs: TaskSpecs, split: str | None = None) -> list[Task]:
    """Resolve suites, `suite/library`, `suite/targets`, `suite/task`, map files, Gymnasium ids and `Task`s.

    `file.scen` means all its scenarios, and `file.scen/name` or `file.scen/index` means one. Text may end in
    `(parameters)`. A bare suite name means the suite's `split`, or all its tasks if `split` is None.
    """
    spec_list = [specs] if isinstance(specs, str | PathLike | Task | Mapping) else specs
    files = _FileCache()
    tasks = [_make_portable(task, files) for spec in spec_list for task in _resolve_spec(spec, split, files)]
    names = [task.name for task in tasks]
    if not tasks:
        raise ValueError("there is no task")
    if len(set(names)) < len(names):
        raise ValueError(f"two tasks are called {max(names, key=names.count)!r}")
    return tasks


def find_map(text: str) -> Layout | None:
    """Read the map that `file` or `file(legend=...)` names, which needs no goal. Return None for any other spec."""
    name, params = _parse_name_and_parameters(text)
    if params.keys() - {"legend"} or not Path(name).is_file() or _is_scenario_file(Path(name)):
        return None
    return read_map(name, params.get("legend"))


def generate_map_variants(task: Task, count: int, seed: int) -> list[Task]:
    """Return `count` copies of a grid task with other goals than its own, named after the map and the goal."""
    if not isinstance(grid_env := task.make().unwrapped, GridEnv):
        raise ValueError(f"variants are made of a map or a grid world, not of {task.name}")
    try:
        layouts = [layout for layout in variants(grid_env.layout, count + 1, seed) if layout != grid_env.layout]
    except ValueError as error:
        raise ValueError(f"{count} variants and the map itself make {count + 1} layouts: {error}") from None
    other_params = {key: task.params[key] for key in task.params if key not in _LAYOUT_PARAMETERS}
    stem = Path(task.name.partition("(")[0]).stem
    return [
        replace(
            task, name="{}-goal-{}-{}".format(stem, *layout.goals[0]), params=_serialize_layout(layout) | other_params
        )
        for layout in layouts[:count]
    ]


def serialize_task(task: Task) -> dict[str, object]:
    """Return the description of `task` in a results file."""
    return {"name": task.name, "id": task.env_id, "params": task.params}


def _serialize_layout(layout: Layout) -> dict[str, object]:
    return {"layout": to_text(layout).splitlines(), "max_episode_steps": compute_time_limit(layout)}


def _resolve_spec(spec: TaskSpec, split: str | None, files: _FileCache) -> list[Task]:
    if isinstance(spec, Task):
        return [spec]
    if isinstance(spec, Mapping):
        table = SpecTable.from_mapping("task", spec)
        return _resolve_name(table.name or table.use, table.use, table.params, split, files)
    if not isinstance(spec, str | PathLike):
        raise TypeError(f"a task is a suite's name, a map file, a Gymnasium id or a Task, not {spec!r}")
    return _resolve_name(str(spec), *_parse_name_and_parameters(str(spec)), split, files)


def _parse_name_and_parameters(text: str) -> tuple[str, dict[str, Any]]:
    """Split `text` as `split_parameters` does, unless it is the path of a file, which may end in parentheses."""
    if Path(text[:_MAX_PATH_LENGTH]).is_file():
        return text, {}
    return split_parameters(text)


def _is_scenario_file(path: Path) -> bool:
    return path.suffix.lower() == ".scen" and path.is_file()


def _load_file_tasks(label: str, path: Path, params: dict[str, Any], files: _FileCache) -> list[Task]:
    """Load the tasks of `path`: a map file, a scenario file, or `file.scen/scenario`."""
    env_id = validators.resolve_choice("world", params.pop("world", "SimpleGrid"), _GRID_ENV_IDS)
    legend = params.pop("legend", None)
    if _is_scenario_file(path):
        tasks = files.load_scenarios(path, legend).list_tasks(env_id)
    elif _is_scenario_file(path.parent):
        tasks = [files.load_scenarios(path.parent, legend).get_task(path.name, env_id)]
    else:
        tasks = [Task(label, env_id, files.load_map_params(path, legend) | {"collision_reward": None})]
    return [replace(task, params=task.params | params) for task in tasks]


def _resolve_name(label: str, name: str, params: dict[str, Any], split: str | None, files: _FileCache) -> list[Task]:
    suite_name, _, member = name.partition("/")
    if Path(name).is_file() or _is_scenario_file(Path(name).parent):
        return _load_file_tasks(label, Path(name), params, files)
    if suite_name in SUITES:
        suite = SUITES[suite_name](**params)
        members = {"library": suite.library, "targets": suite.targets} | {task.name: (task,) for task in suite}
        if member_name := member or split:
            return list(validators.resolve_choice(f"part of {suite_name}", member_name, members))
        return list(suite)
    return [_resolve_gymnasium_id(label, name, params)]


def _resolve_gymnasium_id(label: str, name: str, params: dict[str, Any]) -> Task:
    """Resolve `id`, `module:id` or `file.py:id`. The module or file is imported to register the id."""
    location, _, env_id = name.rpartition(":")
    if location and (module := find_local_module(location)):
        module.load()
        gym.spec(env_id)
        return ExternalTask(label, name, params, module=module)
    if location == "minigrid" or (not location and env_id.startswith("MiniGrid-")):
        with require_extra("minigrid"):
            resolve_name("minigrid")
    elif location:
        resolve_name(location)
    if env_id not in gym.registry:
        if similar_names := get_close_matches(env_id, [*gym.registry, *SUITES], n=1, cutoff=_MIN_SIMILARITY):
            raise ValueError(f"unknown task {name!r}: did you mean {similar_names[0]}?")
        raise ValueError(
            f"unknown task {name!r}: it is no file, no Gymnasium id, and none of the suites {', '.join(SUITES)}"
        )
    return Task(label, name, params)


def _make_portable(task: Task, files: _FileCache) -> Task:
    """Return an equivalent task that needs neither this machine's map files nor its env registry."""
    if task.params.get("map_file") is not None and task.params.get("layout") is None:
        map_params = files.load_map_params(task.params["map_file"], task.params.get("legend"))
        other_params = {key: value for key, value in task.params.items() if key not in ("map_file", "legend", "layout")}
        task = replace(task, params=map_params | other_params)
    env_id = task.env_id.rpartition(":")[2]
    if type(task) is Task and not env_id.startswith("tasklib/") and (spec := gym.registry.get(env_id)):
        code = resolve_name(spec.entry_point) if isinstance(spec.entry_point, str) else None
        return ExternalTask(task.name, task.env_id, task.params, spec, code=code)
    return task
