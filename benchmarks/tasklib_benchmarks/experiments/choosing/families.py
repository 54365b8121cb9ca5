"""Parametric task families. Each function samples `count` tasks from `seed`."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tasklib_envs import Task, parse_map, suite, variants
from tasklib_envs.suites.task import COMPLEX_GRID, SIMPLE_GRID, layout_task

type TaskSampler = Callable[[int, int], list[Task]]  # from a count and a seed

_OFFICE_MAP = """
    #####################
    #S....#.......#.....#
    #.....#.......#.....#
    #.............#.....#
    #.....#.............#
    #.....#.......#.....#
    ###.#####.#######.###
    #...................#
    #...................#
    ####.#######.####.###
    #.......#......#....#
    #.......#......#....#
    #...H...#...........#
    #.......#......#..G.#
    #####################
"""
_CLIFF_MAP = """
    ............
    ............
    ............
    ............
    ....HH......
    ............
    SHHHHHHHHHHG
"""
_ROOM_SIDE, _TIME_LIMIT = 12, 200


def sample_office_tasks(count: int, seed: int) -> list[Task]:
    """Sample goal positions on the example map, which has one start."""
    layouts = variants(parse_map(_OFFICE_MAP), count, seed)
    return [layout_task("office-{}-{}".format(*layout.goals[0]), layout) for layout in layouts]


def sample_room_tasks(count: int, seed: int) -> list[Task]:
    """Sample goal positions around a central obstacle, in a ComplexGrid with random starts."""
    obstacle = [5, 5, 2, 2]
    cells = [[x, y] for x in range(_ROOM_SIDE) for y in range(_ROOM_SIDE) if not (5 <= x < 7 and 5 <= y < 7)]
    shared_params = {
        "width": _ROOM_SIDE,
        "height": _ROOM_SIDE,
        "obstacles": [obstacle],
        "max_episode_steps": _TIME_LIMIT,
    }
    shared_params["collision_reward"] = None
    goals = np.random.default_rng(seed).permutation(cells)[:count].tolist()
    return [Task(f"room-{x}-{y}", COMPLEX_GRID, shared_params | {"goals": [[x, y]]}) for x, y in goals]


def sample_barrier_tasks(count: int, seed: int) -> list[Task]:
    """Sample the position and length of a wall in front of a fixed goal. Each step has a small cost."""
    rng = np.random.default_rng(seed)
    shared_params = {"width": _ROOM_SIDE, "height": _ROOM_SIDE, "goals": [[6, 0]], "max_episode_steps": _TIME_LIMIT}
    shared_params |= {"step_reward": -0.01, "collision_reward": None}
    walls = [[x, y, length, 1] for y in range(2, 9) for length in range(3, 10) for x in range(_ROOM_SIDE - length + 1)]
    return [
        Task("barrier-{}-{}-{}".format(*wall), SIMPLE_GRID, shared_params | {"obstacles": [wall]})
        for wall in rng.permutation(walls)[:count].tolist()
    ]


def sample_cliff_tasks(count: int, seed: int) -> list[Task]:
    """Sample a cliff walk's slip, step reward and hole reward, which determine the optimal distance from the cliff."""
    parameters = np.random.default_rng(seed).uniform([0, -0.02, -3], [0.4, -0.001, -0.2], (count, 3)).round(4).tolist()
    layout = parse_map(_CLIFF_MAP)
    return [
        layout_task(
            f"cliff-{i}",
            layout,
            slip=slip,
            step_reward=step_reward,
            hole_reward=hole_reward,
            max_episode_steps=_TIME_LIMIT,
        )
        for i, (slip, step_reward, hole_reward) in enumerate(parameters)
    ]


def _sample_physics_tasks(name: str, count: int, seed: int) -> list[Task]:
    return list(suite(name, seed=seed, n_library=count).library)


TABULAR_FAMILIES: dict[str, TaskSampler] = {
    "office": sample_office_tasks,
    "room": sample_room_tasks,
    "barrier": sample_barrier_tasks,
    "cliff": sample_cliff_tasks,
}
CONTINUOUS_FAMILIES: dict[str, TaskSampler] = {
    name: partial(_sample_physics_tasks, name) for name in ("pendulum", "mountain-car")
}
