"""Mahmud and Ray's Sticky Room."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tasklib_envs import validators
from tasklib_envs.arrays import Array, make_read_only
from tasklib_envs.core.features import FeatureSpace
from tasklib_envs.core.mdp import TabularMDP
from tasklib_envs.environments.base import CellEnv
from tasklib_envs.environments.chemistry import N_CHEMICALS, N_GROUPS, N_VALUES, Chemistry
from tasklib_envs.maps.layout import MAX_SIDE, Layout, add_obstacles
from tasklib_envs.maps.movement import FOUR_DIRECTIONS, compute_destinations, find_start_cells, label_regions

N_MOVES = 4
DEFAULT_DENSITY = 0.6
_FREE, _STUCK = range(2)  # the two substates of a cell
_MAX_START_ATTEMPTS = 100


class StickyRoom(CellEnv):
    """Navigation in a grid whose adhesive cells hold the agent until it deploys the neutralizing chemical.

    Every step has the reward -1. A cell's adhesive is active again each time the agent enters it.

    - Actions: 0 to 3 move north, east, south and west; 4 to 11 deploy a chemical.
    - Features: x, y, and the coordinates `(c1, c2)` of the active adhesive, which are (0, 0) if there is none.
    - State index: `(y * size + x) * 2 + is_stuck`.

    Args:
        size: the side of the square grid.
        start: the start cell `(x, y)`. By default it is sampled.
        goal: the goal cell `(x, y)`. If both are sampled, they are at least `size` moves apart.
        walls: cells `(x, y)` or rectangles `(x, y, w, h)`.
        adhesives: rows `(x, y, c1, c2)`. By default they are sampled.
        layout_seed: seeds the sampling of the start, the goal and the adhesives.
        density: the probability that a cell has a sampled adhesive, 0.6 by default.
        groups: the groups, from 0 to 4, from which adhesives are sampled. The default is all.
        chemistry_seed: determines the groups and their chemicals.
        slip: the probability that a uniformly sampled action is executed instead of the selected one.
        observation: "index", "features", "vector" or "image".
        render_mode: None, "ansi", "rgb_array" or "human".

    Attributes:
        adhesives: `[size, size, 2]`, the adhesive of each cell, indexed by y and x.
        chemistry: the groups and their chemicals.

    Raises:
        TypeError: a parameter has the wrong type.
        ValueError: a parameter is invalid, or the start cannot reach the goal.
    """

    def __init__(
        self,
        *,
        size: int = 16,
        start: Sequence[int] | None = None,
        goal: Sequence[int] | None = None,
        walls: Iterable[Sequence[int]] | None = None,
        adhesives: Iterable[Sequence[int]] | None = None,
        layout_seed: int = 0,
        density: float | None = None,
        groups: Iterable[int] | None = None,
        chemistry_seed: int = 0,
        slip: float = 0.2,
        observation: str = "features",
        render_mode: str | None = None,
    ) -> None:
        size = validators.check_integer("size", size, 2, MAX_SIDE)
        endpoint_rng, adhesive_rng = np.random.default_rng(
            validators.check_integer("layout_seed", layout_seed, 0)
        ).spawn(2)
        self.chemistry = Chemistry(chemistry_seed)
        layout = Layout(
            add_obstacles(np.zeros((size, size), bool), _validate_rectangles(walls)),
            starts=_validate_cell("start", start),
            goals=_validate_cell("goal", goal),
        )
        destinations = compute_destinations(layout.walls, FOUR_DIRECTIONS)
        self.layout = _sample_endpoints(layout, destinations, endpoint_rng)
        if adhesives is None:
            self.adhesives = make_read_only(self._sample_adhesives(adhesive_rng, density, groups))
        elif density is None and groups is None:
            self.adhesives = make_read_only(self._assign_adhesives(adhesives))
        else:
            raise ValueError(f"density={density} and groups={groups} must be None when adhesives is passed")
        self.groups = np.where(
            self.adhesives.any(axis=2), self.chemistry.get_group(*np.moveaxis(self.adhesives, 2, 0)), -1
        )
        super().__init__(self._build_mdp(destinations, slip), observation, render_mode)
        self.state_shape = (size, size, 2)
        self.reset_info = {"goal": (*self.layout.goals[0], -1, -1)}

    def get_substate(self, features: Array) -> Array:
        return np.asarray(features[..., 2:].any(axis=-1))

    def get_agent_pose(self, substate: int) -> tuple[None, bool]:
        return None, bool(substate)

    def _sample_adhesives(self, rng: np.random.Generator, density: float | None, groups: object) -> Array:
        density = DEFAULT_DENSITY if density is None else validators.check_probability("density", density)
        if groups is None:
            groups = range(N_GROUPS)
        if not isinstance(groups, Iterable):
            raise TypeError(f"groups must be a list of numbers from 0 to {N_GROUPS - 1}, not {groups!r}")
        group_indices = [validators.check_integer("each of groups", group, 0, N_GROUPS - 1) for group in groups]
        if not group_indices:
            raise ValueError("groups is empty: for a grid with no adhesive, pass density=0")
        layout = self.layout
        is_sticky = rng.random(layout.walls.shape) < density
        is_sticky &= ~layout.walls & ~layout.create_mask(layout.starts + layout.goals)
        adhesive_grid = np.zeros((*is_sticky.shape, 2), np.int16)
        adhesive_grid[is_sticky] = self.chemistry.sample_adhesives(rng, group_indices, int(is_sticky.sum()))
        return adhesive_grid

    def _assign_adhesives(self, adhesives: object) -> Array:
        adhesive_grid = np.zeros((*self.layout.walls.shape, 2), np.int16)
        for x, y, c1, c2 in validators.check_integer_tuples("adhesives", adhesives, "x, y, c1, c2"):
            self.layout.check_free("adhesive", (x, y))
            if not (0 <= c1 < N_VALUES and 0 <= c2 < N_VALUES and c1 + c2 > 0):
                raise ValueError(f"the adhesive at {x, y} is {c1, c2}: use 0 to {N_VALUES - 1}, and not (0, 0)")
            if adhesive_grid[y, x].any():
                raise ValueError(f"cell {x, y} has two adhesives")
            adhesive_grid[y, x] = c1, c2
        return adhesive_grid

    def _build_mdp(self, destinations: Array, slip: float) -> TabularMDP:
        layout, adhesive = self.layout, self.adhesives.reshape(-1, 2)
        cells = np.arange(len(destinations), dtype=np.int32)
        is_sticky = adhesive.any(axis=1)
        entry_states = cells * 2 + is_sticky
        states = np.arange(2 * len(cells), dtype=np.int32).reshape(-1, 2, 1)
        next_state = states.repeat(N_MOVES + N_CHEMICALS, axis=2)  # [cell, substate, action]; self-loops by default
        next_state[:, _FREE, :N_MOVES] = np.where(
            destinations == cells[:, None], states[:, _FREE], entry_states[destinations]
        )
        next_state[cells, _STUCK, N_MOVES + self.chemistry.get_chemical(*adhesive.T)] = cells * 2
        is_goal = layout.create_mask(layout.goals).ravel()
        is_unused = np.stack([np.zeros_like(is_sticky), ~is_sticky], axis=1)  # stuck in a cell that has no adhesive
        is_terminal = (is_goal | layout.walls.ravel())[:, None] | is_unused
        next_state[is_terminal] = states[is_terminal]
        features = np.zeros((len(cells), 2, 4), np.int16)
        features[..., 1], features[..., 0] = np.divmod(cells[:, None], layout.width)
        features[:, _STUCK, 2:] = adhesive
        return TabularMDP(
            n_actions=N_MOVES + N_CHEMICALS,
            next_state=make_read_only(next_state.ravel()),
            reward=make_read_only(np.where(is_terminal, 0.0, -1.0).repeat(N_MOVES + N_CHEMICALS)),
            terminated=make_read_only(is_terminal.ravel()[next_state].ravel()),
            slip=slip,
            start_states=entry_states[find_start_cells(layout, destinations)],
            success=is_goal.repeat(2),
            features=make_read_only(features.reshape(-1, 4)),
            feature_space=FeatureSpace(
                (layout.width, layout.height, N_VALUES, N_VALUES), place=(0, 1), revealed=(2, 3)
            ),
        )


def _validate_cell(name: str, cell: Sequence[int] | None) -> Any:
    return () if cell is None else (validators.check_integer_tuple(name, cell, "x, y"),)


def _validate_rectangles(walls: object) -> list[tuple[int, ...]]:
    if walls is None:
        return []
    if not isinstance(walls, Iterable):
        raise TypeError(f"walls must be a list of (x, y) or (x, y, w, h), not {walls!r}")
    return validators.check_integer_tuples(
        "walls", [(*wall, 1, 1) if np.size(wall) == 2 else wall for wall in walls], "x, y, w, h"
    )


def _sample_endpoints(layout: Layout, destinations: Array, rng: np.random.Generator) -> Layout:
    """Sample a missing start or goal, connected to the other and at least the grid's side from it if possible."""
    if layout.starts and layout.goals:
        return layout
    size, floor = layout.width, ~layout.walls.ravel()
    region = label_regions(floor, destinations)
    y, x = np.divmod(np.arange(len(floor)), size)
    fixed_cells = [row * size + column for column, row in layout.starts + layout.goals]
    is_near_corner = np.abs(2 * x - size + 1) + np.abs(2 * y - size + 1) >= size - 1
    for first_cell in fixed_cells or rng.permutation(np.flatnonzero(floor & is_near_corner))[:_MAX_START_ATTEMPTS]:
        distance = np.where(region == region[first_cell], np.abs(x - x[first_cell]) + np.abs(y - y[first_cell]), 0)
        min_distance = max(min(size, distance.max()), 1) if fixed_cells else size  # a fixed cell may be central
        if (distance >= min_distance).any():
            second_cell = rng.choice(np.flatnonzero(distance >= min_distance))
            endpoints = [(int(x[cell]), int(y[cell])) for cell in (first_cell, second_cell)]
            start, goal = reversed(endpoints) if layout.goals else endpoints
            return replace(layout, starts=(start,), goals=(goal,))
    raise ValueError(f"walls leaves no connected start and goal at least size={size} moves apart: pass start and goal")
