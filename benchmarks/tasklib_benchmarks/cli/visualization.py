"""The text and image output of `tasklib show`."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import gymnasium as gym
from rich.console import Console
from rich.text import Text

from tasklib_benchmarks.reporting.document import open_figure
from tasklib_benchmarks.reporting.images import check_image_path, save_image
from tasklib_envs import WORLDS, Layout, Task, greedy_policy
from tasklib_envs.arrays import Array
from tasklib_envs.environments.base import CellEnv
from tasklib_envs.rendering.grid_renderer import draw_text
from tasklib_similarity import load_state
from tasklib_similarity.data.state_dicts import read_table

_PANEL_WIDTH, _MAP_WIDTH, _TITLE_HEIGHT = 5.5, 4.5, 0.6  # inches
_MAX_ASPECT_RATIO = 2  # height over width


@dataclass(frozen=True)
class GridView:
    """A map layout, with optional action values, a policy and visit counts to draw over it."""

    layout: Layout
    grid_env: CellEnv | None = None
    q: Array | None = None
    policy: Array | None = None
    visits: Array | None = None

    @classmethod
    def from_task(cls, task: Task, show_solution: bool) -> Self:
        env = task.make()
        if not isinstance(grid_env := env.unwrapped, CellEnv):
            raise ValueError(f"only tasklib's grid worlds can be drawn, not {task.name}")
        if not show_solution:
            return cls(grid_env.layout, grid_env)
        from tasklib_benchmarks.evaluation.evaluators import (
            ModelEvaluator,  # Drawing only the map does not import numba.
        )

        model = ModelEvaluator(env).model
        if model.warning:
            warnings.warn(model.warning, stacklevel=1)
        return cls(grid_env.layout, grid_env, model.solution.q, model.solution.policy)

    @classmethod
    def from_agent_file(cls, path: Path) -> Self:
        """Load a saved agent. Only tasklib's env ids are accepted, since another id could import arbitrary modules."""
        state = load_state(path)
        task = state.get("task") or {}
        if (env_id := str(task.get("id")).removeprefix("tasklib_envs:")) not in WORLDS:
            raise ValueError(
                f"{path} was not trained in one of tasklib's grid worlds, so there is no map to draw it on"
            )
        grid_env: Any = gym.make(env_id, **task["params"]).unwrapped
        return cls(grid_env.layout, grid_env, read_table(state), greedy_policy(read_table(state)), state.get("visits"))

    def print(self) -> None:
        moves = None if self.grid_env is None or self.policy is None else self.grid_env.compute_mean_moves(self.policy)
        text = draw_text(self.layout, None if self.grid_env is None else self.grid_env.groups, moves=moves)
        Console().print(Text.from_ansi(text), soft_wrap=True)

    def save(self, path: Path) -> Path:
        """Save the image and return its path, which has the suffix .png if `path` has none."""
        from tasklib_envs.plots import plot_map, plot_policy, plot_values, plot_visits

        panels = [
            (plot_values, self.q, "values"),
            (plot_policy, self.policy, "policy"),
            (plot_visits, self.visits, "visits"),
        ]
        visible_panels: list[Any] = [(plot, values, title) for plot, values, title in panels if values is not None]
        aspect = min(self.layout.height / self.layout.width, _MAX_ASPECT_RATIO)
        size = (_PANEL_WIDTH * max(len(visible_panels), 1), _TITLE_HEIGHT + _MAP_WIDTH * aspect)
        check_image_path(path, size)
        with open_figure(size) as figure:
            if not visible_panels:
                plot_map(self.grid_env or self.layout, figure.subplots())
            for position, (plot, values, title) in enumerate(visible_panels, 1):
                plot(self.grid_env, values, figure.add_subplot(1, len(visible_panels), position)).set_title(title)
            return save_image(figure, path, dpi=120)
