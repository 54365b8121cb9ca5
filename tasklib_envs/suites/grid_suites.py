"""Suites of grid tasks that share one state space."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tasklib_envs import validators
from tasklib_envs.core.seeding import SEED_LIMIT
from tasklib_envs.environments.chemistry import N_GROUPS
from tasklib_envs.maps import generators, parse_map
from tasklib_envs.maps.layout import MAX_SIDE
from tasklib_envs.maps.variants import variants
from tasklib_envs.suites.task import COMPLEX_GRID, STICKY_ROOM, Suite, Task, layout_task

_PAPER_SIZE, _MIN_SIZE = 50, 12  # of a grid's side
_PAPER_GOAL = (45, 4)
_STEPS_PER_SIDE = 20  # the time limit on a grid that is larger than the paper's
_MOVING_GOAL_SOURCES = 73
_MAX_OBSTACLE_SIDE = 36
_STICKY_ROOM_TASK_COUNT, _MIN_GROUPS = 6, 3


def _hold_out_targets(n_targets: int, tasks: Sequence[Task]) -> Suite:
    """Return a suite whose targets are the last `n_targets` of `tasks`."""
    return Suite(tuple(tasks[:-n_targets]), tuple(tasks[-n_targets:]))


def _scale_coordinates(size: int, *coordinates: int) -> list[int]:
    """Scale `coordinates` from the paper's 50×50 grid to a grid of side `size`."""
    validators.check_integer("size", size, _MIN_SIZE, MAX_SIDE)
    return [coordinate * size // _PAPER_SIZE for coordinate in coordinates]


def _center_square(size: int, side: int) -> list[int]:
    return [(size - side) // 2, (size - side) // 2, side, side]


def _make_grid_task(name: str, size: int, goal: Sequence[int], obstacles: list[list[int]]) -> Task:
    params = {"width": size, "height": size, "goals": [list(goal)], "obstacles": obstacles}
    if size > _PAPER_SIZE:
        params["max_episode_steps"] = _STEPS_PER_SIDE * size
    return Task(name, COMPLEX_GRID, params)


def _contains_cell(rectangle: Sequence[int], cell: Sequence[int]) -> bool:
    x, y, w, h = rectangle
    return x <= cell[0] < x + w and y <= cell[1] < y + h


def build_moving_goal_suite(size: int = _PAPER_SIZE) -> Suite:
    """Build tasks with goals on a lattice around a central obstacle: 74 at size 50. The target's goal is top right."""
    obstacle, target_goal = _center_square(size, size // 5), _scale_coordinates(size, *_PAPER_GOAL)
    lattice = _scale_coordinates(size, 4, 9, 14, 19, 25, 30, 35, 40, 45)
    goals = [[x, y] for y in lattice for x in lattice if not _contains_cell(obstacle, (x, y))]
    candidate_goals = [goal for goal in goals if goal != target_goal]
    n_sources = min(_MOVING_GOAL_SOURCES * size**2 // _PAPER_SIZE**2, _MOVING_GOAL_SOURCES)
    source_goals = [candidate_goals[i] for i in np.linspace(0, len(candidate_goals) - 1, n_sources).round().astype(int)]
    tasks = [_make_grid_task(f"goal-{x}-{y}", size, (x, y), [obstacle]) for x, y in [*source_goals, target_goal]]
    return _hold_out_targets(1, tasks)


def build_expanding_obstacle_suite(size: int = _PAPER_SIZE) -> Suite:
    """Build tasks with one goal and a central square obstacle, of side 4 to 36 at size 50. The target's side is 2."""
    goal = _scale_coordinates(size, *_PAPER_GOAL)
    sides = [*range(4, _MAX_OBSTACLE_SIDE * size // _PAPER_SIZE + 1, 2), 2]
    tasks = [_make_grid_task(f"obstacle-{side}", size, goal, [_center_square(size, side)]) for side in sides]
    return _hold_out_targets(1, tasks)


def build_clustering_suite(size: int = _PAPER_SIZE) -> Suite:
    """Build tasks with three goals at the bottom left and three at the top right, with and without an obstacle."""
    corners = {"south-west": [(4, 45), (6, 43), (3, 42)], "north-east": [(45, 4), (43, 6), (42, 3)]}
    obstacle_sets = {"open": [], "obstacle": [_center_square(size, *_scale_coordinates(size, 14))]}
    tasks = [
        _make_grid_task(
            f"{corner}-{index + 1}-{obstacle_label}", size, _scale_coordinates(size, *goals[index]), obstacles
        )
        for index in range(3)
        for corner, goals in corners.items()
        for obstacle_label, obstacles in obstacle_sets.items()
    ]
    return _hold_out_targets(4, tasks)


def build_goal_and_obstacles_suite(
    size: int = _PAPER_SIZE, seed: int = 0, n_library: int = 40, n_targets: int = 20
) -> Suite:
    """Build tasks with a random goal and three random rectangular obstacles, which leave the border free."""
    rng = np.random.default_rng(seed)
    n_library, n_targets = (
        validators.check_integer("n_library", n_library, 0),
        validators.check_integer("n_targets", n_targets, 0),
    )
    min_side, max_side = _scale_coordinates(size, 5, 14)
    tasks = []
    for index in range(n_library + n_targets):
        sides = rng.integers(min_side, max_side + 1, (3, 2))
        obstacles = np.hstack([rng.integers(2, size - 1 - sides), sides]).tolist()
        goal = rng.integers(1, size - 1, 2).tolist()
        while any(_contains_cell((x - 1, y - 1, w + 2, h + 2), goal) for x, y, w, h in obstacles):
            goal = rng.integers(1, size - 1, 2).tolist()
        tasks.append(_make_grid_task(f"room-{index}", size, goal, obstacles))
    return Suite(tuple(tasks[:n_library]), tuple(tasks[n_library:]))


def build_sticky_room_suite(seed: int = 0, size: int = 16, same_chemistry: bool = True) -> Suite:
    """Build six Sticky Room tasks that differ in start, goal, adhesives and their three to five adhesive groups."""
    size = validators.check_integer("size", size, 2, MAX_SIDE)
    rng = np.random.default_rng(seed)
    tasks = []
    for index in range(1, _STICKY_ROOM_TASK_COUNT + 1):
        layout_seed, task_chemistry_seed = rng.integers(SEED_LIMIT, size=2).tolist()
        params = {
            "size": size,
            "layout_seed": layout_seed,
            "groups": sorted(rng.permutation(N_GROUPS)[: rng.integers(_MIN_GROUPS, N_GROUPS + 1)].tolist()),
            "chemistry_seed": seed if same_chemistry else task_chemistry_seed,
        }
        tasks.append(Task(f"sticky-{index}", STICKY_ROOM, params))
    return _hold_out_targets(1, tasks)


_FOUR_ROOMS = """
    #############
    #.....#.....#
    #.....#.....#
    #...........#
    #.....#.....#
    #.....#.....#
    ##.####.....#
    #.....###.###
    #.....#.....#
    #.....#.....#
    #...........#
    #.....#.....#
    #############
"""


def build_four_rooms_suite() -> Suite:
    """Build Sutton, Precup and Singh's four rooms, with 20 goals for the library and 8 held out."""
    layouts = variants(parse_map(_FOUR_ROOMS), 28)
    tasks = [
        layout_task("four-rooms-{}-{}".format(*layout.goals[0]), layout, collision_reward=-1.0) for layout in layouts
    ]
    return _hold_out_targets(8, tasks)


def build_maze_suite(size: int = 21, seed: int = 0) -> Suite:
    """Build 20 library mazes and 5 target mazes, with no collision penalty and uniform start states."""
    seeds = np.random.SeedSequence(seed).generate_state(25).tolist()
    layouts = [replace(generators.maze(size, size, maze_seed), starts=()) for maze_seed in seeds]
    tasks = [layout_task(f"maze-{index}", layout) for index, layout in enumerate(layouts)]
    return _hold_out_targets(5, tasks)


SUITES: dict[str, Callable[..., Suite]] = {
    "moving-goal": build_moving_goal_suite,
    "expanding-obstacle": build_expanding_obstacle_suite,
    "clustering": build_clustering_suite,
    "sticky-room": build_sticky_room_suite,
    "goal-and-obstacles": build_goal_and_obstacles_suite,
    "four-rooms": build_four_rooms_suite,
    "mazes": build_maze_suite,
}
