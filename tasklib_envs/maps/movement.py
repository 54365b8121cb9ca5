"""Moves between cells, and connected components. It imports only NumPy, to keep env creation fast."""

from collections.abc import Sequence

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.maps.layout import Layout

EIGHT_DIRECTIONS = ((0, -1), (1, -1), (1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1))  # clockwise from north
FOUR_DIRECTIONS = EIGHT_DIRECTIONS[::2]


def compute_destinations(walls: Array, directions: Sequence[tuple[int, int]]) -> Array:
    """Return `[n_cells, n_directions]`, the cell `y * width + x` after each move. A blocked move stays in its cell."""
    height, width = walls.shape
    padded = np.pad(walls, 1, constant_values=True)
    cells = np.arange(walls.size, dtype=np.int32).reshape(walls.shape)

    def get_shifted_walls(dx: int, dy: int) -> Array:
        return padded[1 + dy : 1 + dy + height, 1 + dx : 1 + dx + width]

    destinations = np.empty((walls.size, len(directions)), np.int32)
    for direction_index, (dx, dy) in enumerate(directions):
        is_between_corners = get_shifted_walls(dx, 0) & get_shifted_walls(0, dy)
        is_blocked = walls | get_shifted_walls(dx, dy) | is_between_corners
        destinations[:, direction_index] = np.where(is_blocked, cells, cells + dy * width + dx).ravel()
    return destinations


def find_start_cells(layout: Layout, destinations: Array) -> Array:
    """Return the cell indices of the layout's starts or, if it has none, of every cell that can reach a goal.

    Raises:
        ValueError: the layout has no goal, or a start cannot reach one.
    """
    if not layout.goals:
        raise ValueError("the task has no goal: pass goals=[(x, y)]")
    is_goal = layout.create_mask(layout.goals).ravel()
    is_floor = ~(layout.walls | layout.create_mask(layout.holes)).ravel() & ~is_goal
    labels = label_regions(is_floor, destinations)
    goal_neighbours = destinations[is_goal]
    can_reach_goal = np.isin(labels, labels[goal_neighbours[is_floor[goal_neighbours]]])
    starts = np.array([y * layout.width + x for x, y in layout.starts], np.int32)
    for cell, start in zip(layout.starts, starts, strict=True):
        if not can_reach_goal[start]:
            raise ValueError(f"start {cell} cannot reach a goal: goal {layout.goals[0]} is unreachable from it")
    if not can_reach_goal.any():
        raise ValueError(f"goal {layout.goals[0]} is unreachable: no free cell leads to it")
    return starts if layout.starts else np.flatnonzero(can_reach_goal).astype(np.int32)


def label_regions(is_floor: Array, destinations: Array) -> Array:
    """Return connected-component labels `[n_cells]` of the cells in `is_floor`, by vectorized union-find."""
    labels = np.arange(len(is_floor), dtype=np.int32)
    for neighbours in destinations.T[: destinations.shape[1] // 2]:  # the other directions are the reverses of these
        cells = np.flatnonzero(is_floor & is_floor[neighbours])
        adjacent_cells = neighbours[cells]
        while (has_different_label := labels[cells] != labels[adjacent_cells]).any():
            cells, adjacent_cells = cells[has_different_label], adjacent_cells[has_different_label]
            labels[np.maximum(labels[cells], labels[adjacent_cells])] = np.minimum(
                labels[cells], labels[adjacent_cells]
            )
            while not np.array_equal(labels, roots := labels[labels]):
                labels = roots
    return labels
