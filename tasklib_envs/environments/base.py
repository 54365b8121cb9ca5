"""State indexing and rendering, shared by all envs on a grid of cells."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.core.env import TabularEnv
from tasklib_envs.core.policies import greedy_policy
from tasklib_envs.maps.layout import Layout

if TYPE_CHECKING:
    from tasklib_envs.rendering.window import Window


class CellEnv(TabularEnv):
    """An env whose state index is `(y * width + x) * states_per_cell + substate`, walls included.

    The first two features are x and y.

    Attributes:
        groups: `[height, width]`, the group of each cell's adhesive or -1. None in an env without adhesives.
    """

    metadata: dict[str, Any] = {"render_modes": ["ansi", "rgb_array", "human"], "render_fps": 15}  # noqa: RUF012
    layout: Layout
    groups: Array | None = None

    @property
    def states_per_cell(self) -> int:
        return self.mdp.n_states // self.layout.walls.size

    def get_substate(self, features: Array) -> Array | int:
        """Return the index, among the states of its cell, of the state with `features`."""
        return 0

    def get_agent_pose(self, substate: int) -> tuple[int | None, bool]:
        """Return the agent's heading (None if it has none) and whether it is stuck, for rendering."""
        return None, False

    def find_states(self, features: Array) -> Array:
        x, y = features[..., 0], features[..., 1]
        cell = y * self.layout.width + x
        return np.asarray(cell * self.states_per_cell + self.get_substate(features))

    def compute_mean_moves(self, policy: Array) -> Array:
        """Return `[height, width, 2]`, the mean displacement with which `policy` (actions, or `q`) leaves each cell."""
        states, features = np.arange(self.mdp.n_states), self.mdp.features
        actions = greedy_policy(policy) if policy.ndim == 2 else policy
        reached_states = next_states = self.mdp.next_state.reshape(len(states), -1)[states, actions]
        cells = states // self.states_per_cell
        for _ in range(self.states_per_cell - 1):  # the agent may turn or deploy a chemical before it moves
            reached_states = np.where(cells[reached_states] == cells, next_states[reached_states], reached_states)
        displacements = (features[reached_states, :2] - features[:, :2]).reshape(*self.layout.walls.shape, -1, 2)
        exit_counts = displacements.any(axis=3).sum(axis=2)
        mean_displacements: Array = displacements.sum(axis=2) / np.maximum(exit_counts, 1)[..., None]
        return mean_displacements

    def render(self) -> Any:
        if self.render_mode is None:
            gym.logger.warn('render_mode is None: pass render_mode="ansi", "rgb_array" or "human" to gym.make')
            return None
        from tasklib_envs.rendering import grid_renderer

        cell, substate = divmod(self.state or 0, self.states_per_cell)
        y, x = divmod(cell, self.layout.width)
        if self.render_mode == "ansi":
            return grid_renderer.draw_text(
                self.layout, self.groups, None if self.state is None else (x, y), *self.get_agent_pose(substate)
            )
        frame = self._background.copy()
        if self.state is not None:
            grid_renderer.draw_agent(
                frame, grid_renderer.compute_cell_pixels(self.layout), (x, y), *self.get_agent_pose(substate)
            )
        if self.render_mode == "rgb_array":
            return frame
        self._window.show(frame)
        return None

    def close(self) -> None:
        if (window := vars(self).pop("_window", None)) is not None:
            window.close()

    @cached_property
    def _background(self) -> Array:
        from tasklib_envs.rendering.grid_renderer import draw_map

        return draw_map(self.layout, self.groups)

    @cached_property
    def _window(self) -> Window:
        from tasklib_envs.rendering.window import Window

        return Window(self.metadata["render_fps"])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in ("_window", "_background")}
