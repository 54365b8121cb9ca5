"""Suites whose targets have a transformed state space: resized, mirrored, rotated or permuted.

The tasks of a suite share one random map, and each has its own goal. In every builder, `world` is a key of
`MAP_FAMILIES`, and `size` is the side of the library's map.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from tasklib_envs import validators
from tasklib_envs.arrays import Array
from tasklib_envs.maps.layout import MAX_SIDE, Layout, add_obstacles, list_cells
from tasklib_envs.maps.movement import FOUR_DIRECTIONS, compute_destinations, label_regions
from tasklib_envs.suites.task import COMPLEX_GRID, SIMPLE_GRID, Suite, Task, layout_task

RELABELLED = "tasklib_envs:tasklib/Relabelled-v0"
N_LIBRARY, N_TARGETS = 5, 3
_MIN_SIZE, _GROWTH_DIVISOR = 6, 5  # a resized target's side is a fifth longer
_MAX_RESIZED_SIZE = (
    (MAX_SIDE + 1) * _GROWTH_DIVISOR // (_GROWTH_DIVISOR + 1)
)  # the largest whose target is within MAX_SIDE
_CELLS_PER_OBSTACLE, _MAX_OBSTACLE_SIDE = 60, 4
_HOLE_FRACTION, _LAKE_STEPS_PER_CELL = 0.1, 3
_FLOOR, _WALL, _HOLE, _START, _GOAL = "FWHSG"  # FrozenLake's symbols, and W for a wall


class _MapFamily(NamedTuple):
    """A sampler of random maps, which are arrays of symbols, and a factory of tasks from them."""

    sample_map: Callable[[np.random.Generator, int], Array]
    make_task: Callable[[str, Array], Task]
    default_size: int


def _sample_obstacle_map(rng: np.random.Generator, size: int) -> Array:
    sides = rng.integers(1, _MAX_OBSTACLE_SIDE + 1, (size**2 // _CELLS_PER_OBSTACLE + 1, 2))
    obstacles = np.hstack([rng.integers(1, size - sides), sides]).tolist()
    return np.where(add_obstacles(np.zeros((size, size), bool), obstacles), _WALL, _FLOOR)


def _make_grid_task(env_id: str, name: str, tiles: Array) -> Task:
    return layout_task(name, Layout(tiles == _WALL, goals=list_cells(tiles == _GOAL)), env_id)


def _sample_lake(rng: np.random.Generator, size: int) -> Array:
    tiles = np.where(rng.random((size, size)) < _HOLE_FRACTION, _HOLE, _FLOOR)
    tiles[0, 0] = _START
    return tiles


def _make_lake_task(slippery: bool, name: str, tiles: Array) -> Task:
    rows, limit = ["".join(row) for row in tiles], _LAKE_STEPS_PER_CELL * tiles.size
    return Task(name, "FrozenLake-v1", {"desc": rows, "is_slippery": slippery, "max_episode_steps": limit})


MAP_FAMILIES = {
    "simple-grid": _MapFamily(_sample_obstacle_map, partial(_make_grid_task, SIMPLE_GRID), 20),
    "complex-grid": _MapFamily(_sample_obstacle_map, partial(_make_grid_task, COMPLEX_GRID), 20),
    "dry-lake": _MapFamily(_sample_lake, partial(_make_lake_task, False), 10),
    "slippery-lake": _MapFamily(_sample_lake, partial(_make_lake_task, True), 10),
}


def _sample_goal_maps(rng: np.random.Generator, tiles: Array, count: int) -> list[Array]:
    """Return up to `count` copies of `tiles`, each with one goal that is reachable from the top left cell.

    In a lake, the goals are in the half that is furthest from the start.
    """
    is_open = np.isin(tiles, (_FLOOR, _START))
    region = label_regions(is_open.ravel(), compute_destinations(~is_open, FOUR_DIRECTIONS)).reshape(tiles.shape)
    y, x = np.indices(tiles.shape)
    is_far = x + y >= (len(tiles) - 1 if _START in tiles else 0)
    cells = rng.permutation(np.flatnonzero((region == region[0, 0]) & is_far))[:count]
    return [np.where(np.arange(tiles.size).reshape(tiles.shape) == cell, _GOAL, tiles) for cell in cells]


def _sample_maps(
    family_name: str, size: int | None, seed: int, is_resized: bool = False
) -> tuple[list[Task], list[Array]]:
    """Return the library's tasks and the targets' maps. A resized map extends the library's to the right and below."""
    family, rng = (
        validators.resolve_choice("world", family_name, MAP_FAMILIES),
        np.random.default_rng(validators.check_integer("seed", seed, 0)),
    )
    max_size = _MAX_RESIZED_SIZE if is_resized else MAX_SIDE
    size = family.default_size if size is None else validators.check_integer("size", size, _MIN_SIZE, max_size)
    while True:
        tiles = family.sample_map(rng, size + size // _GROWTH_DIVISOR if is_resized else size)
        maps = _sample_goal_maps(rng, tiles[:size, :size], N_LIBRARY + N_TARGETS)
        if len(maps) == N_LIBRARY + N_TARGETS:
            library = [family.make_task(f"source-{index}", task_map) for index, task_map in enumerate(maps[:N_LIBRARY])]
            return library, _sample_goal_maps(rng, tiles, N_TARGETS) if is_resized else maps[N_LIBRARY:]


def relabel_task(task: Task, order_seed: int, renumber: bool = False) -> Task:
    """Return `task` with permuted actions and, with `renumber`, permuted states."""
    params = dict(task.params)
    limit = {"max_episode_steps": params.pop("max_episode_steps")} if "max_episode_steps" in params else {}
    wrapper_params = {"env_id": task.env_id, "params": params, "order_seed": order_seed, "renumber": renumber}
    return Task(task.name, RELABELLED, wrapper_params | limit)


def build_untransformed_suite(world: str = "complex-grid", size: int | None = None, seed: int = 0) -> Suite:
    """Build the tasks of the "mirrored", "rotated" and "relabelled" suites before their transform."""
    library, maps = _sample_maps(world, size, seed)
    return Suite(tuple(library), _make_targets(world, maps))


def build_resized_suite(world: str = "complex-grid", size: int | None = None, seed: int = 0) -> Suite:
    """Build a suite whose targets' map is a fifth wider and higher, with new obstacles in the added area."""
    library, maps = _sample_maps(world, size, seed, is_resized=True)
    return Suite(tuple(library), _make_targets(world, maps))


def build_mirrored_suite(world: str = "complex-grid", size: int | None = None, seed: int = 0) -> Suite:
    """Build a suite whose targets have a horizontally flipped map and permuted actions."""
    library, maps = _sample_maps(world, size, seed)
    return Suite(tuple(library), _relabel_tasks(_make_targets(world, [np.fliplr(task_map) for task_map in maps]), seed))


def build_rotated_suite(world: str = "complex-grid", size: int | None = None, seed: int = 0) -> Suite:
    """Build a suite whose targets have a map rotated by 90° and permuted actions."""
    library, maps = _sample_maps(world, size, seed)
    return Suite(tuple(library), _relabel_tasks(_make_targets(world, [np.rot90(task_map) for task_map in maps]), seed))


def build_relabelled_suite(world: str = "complex-grid", size: int | None = None, seed: int = 0) -> Suite:
    """Build a suite whose targets have randomly permuted states and actions."""
    tasks = build_untransformed_suite(world, size, seed)
    return Suite(tasks.library, _relabel_tasks(tasks.targets, seed, renumber=True))


def _make_targets(family_name: str, maps: list[Array]) -> tuple[Task, ...]:
    return tuple(
        MAP_FAMILIES[family_name].make_task(f"target-{index}", task_map) for index, task_map in enumerate(maps)
    )


def _relabel_tasks(tasks: tuple[Task, ...], seed: int, renumber: bool = False) -> tuple[Task, ...]:
    return tuple(relabel_task(task, seed * N_TARGETS + index, renumber) for index, task in enumerate(tasks))


SUITES: dict[str, Callable[..., Suite]] = {
    "resized": build_resized_suite,
    "mirrored": build_mirrored_suite,
    "rotated": build_rotated_suite,
    "relabelled": build_relabelled_suite,
}
