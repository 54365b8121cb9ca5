"""Copies of a layout with another goal and added obstacles."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tasklib_envs import validators
from tasklib_envs.arrays import Array
from tasklib_envs.maps import as_layout
from tasklib_envs.maps.layout import Cell, Layout, add_obstacles, list_cells
from tasklib_envs.maps.movement import FOUR_DIRECTIONS, compute_destinations, label_regions

_OBSTACLE_SIDE = 2
_SAMPLES_PER_VARIANT, _EXTRA_SAMPLES = 50, 1000


def variants(layout: Any, count: int, seed: int = 0, obstacles: int = 0) -> list[Layout]:
    """Generate distinct, solvable copies of a layout, each with a new goal and up to `obstacles` added 2×2 walls.

    Args:
        layout: anything that `as_layout` accepts.
        count: the number of variants.
        seed: determines the goals and the obstacles.
        obstacles: the maximum number of obstacles in a variant.

    Returns:
        `count` layouts, with the starts and holes of `layout`.

    Raises:
        TypeError: `count`, `seed` or `obstacles` is not an integer.
        ValueError: an argument is out of range, or the map has fewer than `count` distinct variants.
    """
    layout, rng = as_layout(layout), np.random.default_rng(validators.check_integer("seed", seed, 0))
    count = validators.check_integer("count", count, 1)
    space = _VariantSpace(layout, validators.check_integer("obstacles", obstacles, 0, layout.walls.size))
    space.check_count(count)
    unique_variants: dict[tuple[Cell, bytes], Layout] = {}
    # Enumeration supplies the variants that are too rare for sampling to find.
    for walls, goal in chain(space.sample(rng, _SAMPLES_PER_VARIANT * count + _EXTRA_SAMPLES), space.enumerate_all()):
        if (key := (goal, walls.tobytes())) not in unique_variants:
            unique_variants[key] = replace(layout, walls=walls, goals=(goal,))
        if len(unique_variants) == count:
            break
    return list(unique_variants.values())


class _VariantSpace:
    """All solvable pairs of walls and a goal that result from adding up to `max_obstacles` obstacles to `layout`."""

    def __init__(self, layout: Layout, max_obstacles: int) -> None:
        self.layout, self.max_obstacles = layout, max_obstacles
        self._reserved = layout.create_mask(layout.starts + layout.holes)
        self._side = min(_OBSTACLE_SIDE, layout.width, layout.height)
        self._corner_limits = (max(layout.width - 1, 1), max(layout.height - 1, 1))
        self._original_goals = self._find_valid_goals(layout.walls)
        free_windows = sliding_window_view(~layout.walls & ~self._reserved, (self._side, self._side))
        self._effective_corners = np.argwhere(free_windows.any(axis=(2, 3)))[:, ::-1]  # (x, y) that block a free cell

    def check_count(self, count: int) -> None:
        """Raise ValueError if there are fewer than `count` variants. Try a closed-form bound before counting."""
        max_count, goal_count = 0, int(self._original_goals.sum())
        for obstacle_count in range(self.max_obstacles + 1):
            max_count += goal_count * math.comb(len(self._effective_corners), obstacle_count)
            if max_count >= count or not goal_count:
                break
        if max_count >= count:
            max_count = 0
            for _, goals in self._enumerate_walls():
                if (max_count := max_count + int(goals.sum())) >= count:
                    return
        raise ValueError(
            f"count={count} is too large: with obstacles={self.max_obstacles}, "
            f"the map has at most {max_count} distinct solvable variants"
        )

    def sample(self, rng: np.random.Generator, sample_count: int) -> Iterator[tuple[Array, Cell]]:
        """Yield the solvable variants among `sample_count` random ones."""
        for _ in range(sample_count):
            walls = self._add_obstacles(
                self.layout.walls, rng.integers(self._corner_limits, size=(self.max_obstacles, 2))
            )
            if len(free_cells := np.argwhere(~walls & ~self._reserved)):
                y, x = free_cells[rng.choice(len(free_cells))].tolist()
                if self._original_goals[y, x] and (not self.max_obstacles or self._find_valid_goals(walls)[y, x]):
                    yield walls, (x, y)

    def enumerate_all(self) -> Iterator[tuple[Array, Cell]]:
        """Yield every variant, in order of obstacle count."""
        return ((walls, goal) for walls, goals in self._enumerate_walls() for goal in list_cells(goals))

    def _enumerate_walls(self) -> Iterator[tuple[Array, Array]]:
        """Yield each distinct array of walls with its valid goals, by breadth-first search."""
        yield self.layout.walls, self._original_goals
        visited, queue = {self.layout.walls.tobytes()}, deque([(self.layout.walls, 0)])
        while queue:
            parent, obstacle_count = queue.popleft()
            if obstacle_count == self.max_obstacles:
                return
            for corner in self._effective_corners:
                walls = self._add_obstacles(parent, corner[None])
                if (key := walls.tobytes()) not in visited:
                    visited.add(key)
                    if (goals := self._find_valid_goals(walls)).any():  # more walls never make a goal valid
                        yield walls, goals
                        queue.append((walls, obstacle_count + 1))

    def _add_obstacles(self, walls: Array, corners: Array) -> Array:
        blocked = add_obstacles(walls, [(x, y, self._side, self._side) for x, y in corners.tolist()])
        return np.asarray(blocked & ~self._reserved)

    def _find_valid_goals(self, walls: Array) -> Array:
        """Return a mask of the cells that every start can reach or, with no start, that some other cell can reach."""
        floor = ~walls & ~self.layout.create_mask(self.layout.holes)
        labels = label_regions(floor.ravel(), compute_destinations(walls, FOUR_DIRECTIONS)).reshape(walls.shape)
        is_valid: Array = floor & ~self._reserved & (np.bincount(labels.ravel())[labels] > 1)
        for label in np.unique(labels[self.layout.create_mask(self.layout.starts)]):
            is_valid &= labels == label
        return is_valid
