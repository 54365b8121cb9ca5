"""MovingAI scenario files, which list start-goal pairs on a map: https://movingai.com/benchmarks/formats.html."""

import re
import warnings
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.files import PathLike
from tasklib_envs.maps import Legend, moving_ai, read_map, to_text
from tasklib_envs.maps.layout import Cell, Layout, check_size, list_cells
from tasklib_envs.maps.lines import Line, list_nonblank_lines, read_text
from tasklib_envs.maps.movement import FOUR_DIRECTIONS, compute_destinations, label_regions
from tasklib_envs.suites.task import COMPLEX_GRID, Task, compute_time_limit

_SEPARATOR_PATTERN = r"\s*[\t ,;|]\s*"
_INTEGER_PATTERN = "([0-9]{1,9})"
# A bucket, the map's name, its width and height, the start's x and y, the goal's x and y, and the length.
_ROW_PATTERN = re.compile(_SEPARATOR_PATTERN.join([r"\d+", "(.+?)", *[_INTEGER_PATTERN] * 6, r"(\d+(?:[.,]\d+)?)"]))
_MAX_HEADER_LINES, _MAX_LINE_LENGTH = 5, 1000


class Scenario(NamedTuple):
    """One row of a `.scen` file. In `length`, a diagonal move counts √2 and cannot cut a corner."""

    map_name: str
    width: int
    height: int
    start: Cell
    goal: Cell
    length: float


def read_scenarios(path: PathLike) -> list[Scenario]:
    """Read a MovingAI `.scen` file.

    Args:
        path: the file's path.

    Returns:
        A named tuple for each row, with `map_name`, `width`, `height`, `start`, `goal` and the optimal path `length`.

    Raises:
        OSError: the file cannot be read.
        ValueError: the file has a malformed row, or no rows.
    """
    try:
        scenarios = [_parse_scenario(line) for line in _skip_version_line(list_nonblank_lines(read_text(path)))]
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    if not scenarios:
        raise ValueError(f"{path} has no scenarios")
    return scenarios


def _skip_version_line(lines: list[Line]) -> list[Line]:
    for index, line in enumerate(lines[:_MAX_HEADER_LINES]):
        if line.text.strip(' \t"').lower().startswith("version"):
            return lines[index + 1 :]
    return lines


def _parse_scenario(line: Line) -> Scenario:
    match = (
        _ROW_PATTERN.fullmatch(line.text.replace('"', "").strip(" \t,;|"))
        if len(line.text) < _MAX_LINE_LENGTH
        else None
    )
    if match is None:
        raise ValueError(f"line {line.number} is not bucket, map, width, height, start x, y, goal x, y, length")
    map_name, *integers, length = match.groups()
    width, height, start_x, start_y, goal_x, goal_y = map(int, integers)
    if max(start_x, goal_x) >= width or max(start_y, goal_y) >= height:
        raise ValueError(f"line {line.number} has a start or goal outside its {width}×{height} map")
    return Scenario(map_name, width, height, (start_x, start_y), (goal_x, goal_y), float(length.replace(",", ".")))


def scenario_tasks(path: PathLike, env_id: str = COMPLEX_GRID, legend: Legend | None = None) -> list[Task]:
    """Create a task for each solvable scenario of a MovingAI `.scen` file.

    Collisions have no penalty. A warning reports skipped scenarios whose listed path length is positive.

    Args:
        path: the file's path. Its maps must be in the same directory.
        env_id: the id of a grid env.
        legend: the cell kinds of custom map symbols.

    Returns:
        The tasks, each named after the file's stem and its scenario's index.

    Raises:
        OSError: the file or a map cannot be read.
        ValueError: the file or a map is invalid, or no scenario is solvable.
    """
    return ScenarioFile(path, legend).list_tasks(env_id)


class ScenarioFile:
    """The tasks of a `.scen` file, indexed from 0. Each map is read once, on first use."""

    def __init__(self, path: PathLike, legend: Legend | None = None) -> None:
        self.path = Path(path)
        self.scenarios = read_scenarios(path)
        self._legend = legend
        self._maps: dict[tuple[str, int, int], _ScaledMap] = {}

    def list_tasks(self, env_id: str) -> list[Task]:
        tasks, skip_reasons = [], []
        for index, scenario in enumerate(self.scenarios):
            if (reason := self._describe_invalid_scenario(scenario)) is None:
                tasks.append(self._make_task(index, env_id))
            elif scenario.length > 0:  # the file lists a path
                skip_reasons.append(f"scenario {index}, since {reason}")
        if skip_reasons:
            warnings.warn(
                f"{self.path}: left out {len(skip_reasons)} of the scenarios, such as {skip_reasons[0]}", stacklevel=3
            )
        if not tasks:
            raise ValueError(
                f"{self.path} has no task: in scenario 0, {self._describe_invalid_scenario(self.scenarios[0])}"
            )
        return tasks

    def get_task(self, name: str, env_id: str) -> Task:
        """Return the task of one scenario, where `name` is the task's name or its index."""
        digits, max_index = name.removeprefix(f"{self.path.stem}-"), len(self.scenarios) - 1
        if not digits.isdecimal() or int(digits) > max_index:
            raise ValueError(
                f"{self.path} has no scenario {name!r}: give a number from 0 to {max_index}, "
                f"or a name such as {self.path.stem}-0"
            )
        if (reason := self._describe_invalid_scenario(self.scenarios[int(digits)])) is not None:
            raise ValueError(f"scenario {digits} of {self.path} is not a task, since {reason}")
        return self._make_task(int(digits), env_id)

    def _make_task(self, index: int, env_id: str) -> Task:
        scenario = self.scenarios[index]
        terrain = self._load_map(scenario).get_terrain(scenario.start)
        params = {
            "layout": terrain.rows,
            "starts": [list(scenario.start)],
            "goals": [list(scenario.goal)],
            "collision_reward": None,
            "max_episode_steps": terrain.time_limit,
        }
        return Task(f"{self.path.stem}-{index}", env_id, params)

    def _describe_invalid_scenario(self, scenario: Scenario) -> str | None:
        if scenario.start == scenario.goal:
            return "its start is its goal"
        scaled_map = self._load_map(scenario)
        terrain = scaled_map.get_terrain(scenario.start)
        if terrain is not scaled_map.get_terrain(scenario.goal):
            return "only one of its start and goal is in water, and no path connects water and land"
        # Some files list every length as 0, so connectivity is computed from the map.
        if scenario.length == 0 and not terrain.is_connected(scenario.start, scenario.goal):
            return "no route leads from its start to its goal"
        return None

    def _load_map(self, scenario: Scenario) -> _ScaledMap:
        name = PureWindowsPath(scenario.map_name).name
        key = (name, scenario.width, scenario.height)
        if key not in self._maps:
            file = self.path.resolve().parent / name
            self._maps[key] = _ScaledMap(file, self._legend, scenario.width, scenario.height)
        return self._maps[key]


class _Terrain:
    """One traversable part of a map: the land with water as walls, or the water with land as walls."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.rows = to_text(layout).splitlines()
        self.time_limit = compute_time_limit(layout)

    def is_free(self, cell: Cell) -> bool:
        x, y = cell
        return not self.layout.walls[y, x]

    def is_connected(self, start: Cell, goal: Cell) -> bool:
        (start_x, start_y), (goal_x, goal_y) = start, goal
        return bool(self._regions[start_y, start_x] == self._regions[goal_y, goal_x])

    @cached_property
    def _regions(self) -> Array:
        walls = self.layout.walls
        return label_regions(~walls.ravel(), compute_destinations(walls, FOUR_DIRECTIONS)).reshape(walls.shape)


class _ScaledMap:
    """A map file, resized to a scenario's width and height."""

    def __init__(self, file: Path, legend: Legend | None, width: int, height: int) -> None:
        try:
            check_size(width, height)
        except ValueError as error:
            raise ValueError(f"{file} cannot be scaled to its scenario's size: {error}") from None
        self._file, self._legend, self._width, self._height = file, legend, width, height
        layout = read_map(file, legend)
        holes = list_cells(self._scale_cells(layout.create_mask(layout.holes)))
        self._land = _Terrain(Layout(self._scale_cells(layout.walls), holes=holes))

    def get_terrain(self, cell: Cell) -> _Terrain:
        if self._land.is_free(cell) or self._water is None or not self._water.is_free(cell):
            return self._land
        return self._water

    @cached_property
    def _water(self) -> _Terrain | None:
        if self._file.suffix.lower() == ".npy":
            return None
        if (lines := moving_ai.skip_type_line(list_nonblank_lines(read_text(self._file)))) is None:
            return None
        layout_with_water = moving_ai.parse_moving_ai(lines, {moving_ai.WATER: "floor", **(self._legend or {})})
        water = self._land.layout.walls & ~self._scale_cells(layout_with_water.walls)
        return _Terrain(Layout(~water))

    def _scale_cells(self, cells: Array) -> Array:
        """Resize `cells` by sampling at each new cell's top left corner, as MovingAI's HOG2 does."""
        rows = np.arange(self._height) * cells.shape[0] // self._height
        columns = np.arange(self._width) * cells.shape[1] // self._width
        scaled: Array = cells[rows][:, columns]
        return scaled
