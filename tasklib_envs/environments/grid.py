"""The parameters, rewards and terminations that ComplexGrid and SimpleGrid share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np

from tasklib_envs import validators
from tasklib_envs.arrays import Array, make_read_only
from tasklib_envs.core.features import FeatureSpace
from tasklib_envs.core.mdp import TabularMDP
from tasklib_envs.environments.base import CellEnv
from tasklib_envs.files import PathLike
from tasklib_envs.maps import Legend, as_layout, read_map
from tasklib_envs.maps.layout import Layout, add_obstacles, check_size
from tasklib_envs.maps.movement import compute_destinations, find_start_cells

DEFAULT_SIDE = 50
type IntegerTuples = Iterable[Sequence[int]]


class GridEnv(CellEnv, ABC):
    """Navigation to a goal in a grid with walls and holes.

    Args:
        width: the number of columns. The default is the map's, or 50.
        height: the number of rows. The default is the map's, or 50.
        goals: cells `(x, y)` that terminate the episode in success. They replace the map's goals.
        obstacles: wall rectangles `(x, y, w, h)`, added to the map's walls.
        holes: cells that terminate the episode in failure, added to the map's holes.
        starts: start cells, which replace the map's. With none, every cell that can reach a goal is a start.
        layout: a map in any format that `as_layout` accepts.
        map_file: the path of a map file, instead of `layout`.
        legend: the cell kinds of custom map symbols, such as `{"X": "wall", "O": "floor"}`.
        slip: the probability that a uniformly sampled action is executed instead of the selected one.
        goal_reward: the reward for entering a goal.
        collision_reward: the reward for a blocked move. None means `step_reward`.
        hole_reward: the reward for entering a hole.
        step_reward: the reward of any other step.
        observation: "index", "features", "vector", "image" or "grid".
        render_mode: None, "ansi", "rgb_array" or "human".

    Attributes:
        layout: the resulting walls, goals, holes and starts.

    Raises:
        TypeError: a parameter has the wrong type.
        ValueError: a parameter or the map is invalid, or a start cannot reach a goal.
    """

    directions: ClassVar[Sequence[tuple[int, int]]]

    @abstractmethod
    def compute_next_states(self, destinations: Array) -> Array:
        """Return the next states `[n_cells, n_headings, n_actions]`, given the result of `compute_destinations`."""

    def __init__(
        self,
        *,
        width: int | None = None,
        height: int | None = None,
        goals: IntegerTuples | None = None,
        obstacles: IntegerTuples | None = None,
        holes: IntegerTuples | None = None,
        starts: IntegerTuples | None = None,
        layout: Any = None,
        map_file: PathLike | None = None,
        legend: Legend | None = None,
        slip: float = 0.1,
        goal_reward: float = 1.0,
        collision_reward: float | None = -1.0,
        hole_reward: float = -1.0,
        step_reward: float = 0.0,
        observation: str = "index",
        render_mode: str | None = None,
    ) -> None:
        base_layout = _resolve_base_layout(width, height, layout, map_file, legend)
        self.layout = Layout(
            add_obstacles(base_layout.walls, _validate_tuples("obstacles", obstacles, "x, y, w, h")),
            goals=base_layout.goals if goals is None else _validate_tuples("goals", goals),
            holes=(*base_layout.holes, *_validate_tuples("holes", holes)),
            starts=base_layout.starts if starts is None else _validate_tuples("starts", starts),
        )
        if starts is not None and not self.layout.starts:
            raise ValueError("starts is empty: list some cells, or pass None to start anywhere")
        slip = validators.check_probability("slip", slip)
        if collision_reward is None:
            collision_reward = validators.check_number("step_reward", step_reward)
        mdp = self._build_mdp(
            slip,
            validators.check_number("goal_reward", goal_reward),
            validators.check_number("collision_reward", collision_reward),
            validators.check_number("hole_reward", hole_reward),
            validators.check_number("step_reward", step_reward),
        )
        super().__init__(mdp, observation, render_mode)

    def _build_mdp(
        self, slip: float, goal_reward: float, collision_reward: float, hole_reward: float, step_reward: float
    ) -> TabularMDP:
        layout = self.layout
        destinations = compute_destinations(layout.walls, self.directions)
        starts = find_start_cells(layout, destinations)
        next_state = self.compute_next_states(destinations)
        _, n_headings, n_actions = next_state.shape
        next_state = next_state.reshape(-1, n_actions)
        states = np.arange(len(next_state), dtype=np.int32)[:, None]
        is_goal, is_hole, is_wall = (
            mask.ravel().repeat(n_headings)
            for mask in (layout.create_mask(layout.goals), layout.create_mask(layout.holes), layout.walls)
        )
        is_terminal = is_goal | is_hole | is_wall  # these states are absorbing
        next_state[is_terminal] = states[is_terminal]
        reward = np.where(is_goal, goal_reward, np.where(is_hole, hole_reward, step_reward))[next_state]
        reward[next_state == states] = collision_reward
        reward[is_terminal] = 0.0
        sizes = (layout.width, layout.height, n_headings) if n_headings > 1 else (layout.width, layout.height)
        y, x, heading = np.indices((layout.height, layout.width, n_headings), np.int16, sparse=True)
        features = np.stack(np.broadcast_arrays(x, y, heading)[: len(sizes)], axis=-1)
        return TabularMDP(
            n_actions=n_actions,
            next_state=make_read_only(next_state.ravel()),
            reward=make_read_only(reward.ravel()),
            terminated=make_read_only(is_terminal[next_state].ravel()),
            slip=slip,
            start_states=(starts[:, None] * n_headings + np.arange(n_headings, dtype=np.int32)).ravel(),
            success=is_goal,
            features=make_read_only(features.reshape(-1, len(sizes))),
            feature_space=FeatureSpace(sizes, wraps=(2,) if n_headings > 1 else (), place=(0, 1)),
        )


def _validate_tuples(name: str, values: IntegerTuples | None, field_names: str = "x, y") -> Any:
    return [] if values is None else validators.check_integer_tuples(name, values, field_names)


def _resolve_base_layout(
    width: int | None, height: int | None, layout: Any, map_file: PathLike | None, legend: Legend | None
) -> Layout:
    if layout is None and map_file is None:
        if legend:
            raise ValueError(f"legend={legend!r} applies to a map's symbols, so it needs layout or map_file")
        width = DEFAULT_SIDE if width is None else validators.check_integer("width", width)
        height = DEFAULT_SIDE if height is None else validators.check_integer("height", height)
        check_size(width, height)
        default_goal = (min(width * 9 // 10, width - 1), height * 2 // 25)
        return Layout(np.zeros((height, width), bool), goals=(default_goal,))
    if layout is not None and map_file is not None:
        raise ValueError("pass layout or map_file, not both")
    base_layout = as_layout(layout, legend) if map_file is None else read_map(map_file, legend)
    for name, requested, actual in (("width", width, base_layout.width), ("height", height, base_layout.height)):
        if requested is not None and requested != actual:
            raise ValueError(f"{name} is {requested}, but the map's is {actual}")
    return base_layout
