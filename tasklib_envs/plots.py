"""Plots of values, policies and visit counts over the map of a grid env."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_envs.environments.base import CellEnv
from tasklib_envs.maps.layout import Layout
from tasklib_envs.rendering.grid_renderer import WALL, draw_map

_MAX_ARROWS = 64  # per axis


def plot_map(task: Env | Layout, ax: Axes | None = None) -> Axes:
    """Plot the walls, goals, holes, starts and adhesives of a grid env.

    Args:
        task: a tasklib grid env or a `Layout`.
        ax: the axes to draw on. By default a new figure is created.

    Returns:
        The axes.

    Raises:
        TypeError: `task` is neither a grid env nor a `Layout`.
    """
    layout, groups = (
        (task, None) if isinstance(task, Layout) else (_unwrap_cell_env(task).layout, _unwrap_cell_env(task).groups)
    )
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.imshow(draw_map(layout, groups), extent=_compute_extent(layout))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True))
    ax.grid(False)
    return ax


def plot_values(env: Env, values: ArrayLike, ax: Axes | None = None) -> Axes:
    """Plot a value function as a heat map.

    A cell shows the maximum over its headings or, in Sticky Room, the value of the state in which the agent is free.

    Args:
        env: a tasklib grid env.
        values: state values `[n_states]` or action values `[n_states, n_actions]`.
        ax: the axes to draw on. By default a new figure is created.

    Returns:
        The axes.

    Raises:
        TypeError: `env` is not a grid env.
        ValueError: `values` has another shape.
    """
    cell_env = _unwrap_cell_env(env)
    cell_values = _group_by_cell(cell_env, values).max(axis=-1)
    return _draw_overlay(
        cell_env, cell_values.max(axis=-1) if cell_env.groups is None else cell_values[..., 0], "value", ax
    )


def plot_visits(env: Env, visits: ArrayLike, ax: Axes | None = None) -> Axes:
    """Plot visit counts as a heat map on a log scale. Unvisited cells are blank.

    Args:
        env: a tasklib grid env.
        visits: visit counts, `[n_states]` or `[n_states, n_actions]`.
        ax: the axes to draw on. By default a new figure is created.

    Returns:
        The axes.

    Raises:
        TypeError: `env` is not a grid env.
        ValueError: `visits` has another shape.
    """
    cell_env = _unwrap_cell_env(env)
    totals = _group_by_cell(cell_env, visits).sum(axis=(-2, -1))
    return _draw_overlay(
        cell_env, np.where(totals > 0, totals, np.nan), "visits", ax, norm=LogNorm(1, max(totals.max(), 2))
    )


def plot_policy(env: Env, policy: ArrayLike, ax: Axes | None = None) -> Axes:
    """Plot a policy as arrows. Each arrow is the mean displacement with which the policy leaves a cell.

    Args:
        env: a tasklib grid env.
        policy: actions `[n_states]`, or action values `[n_states, n_actions]` for their greedy policy.
        ax: the axes to draw on. By default a new figure is created.

    Returns:
        The axes.

    Raises:
        TypeError: `env` is not a grid env.
        ValueError: `policy` has another shape.
    """
    cell_env = _unwrap_cell_env(env)
    _check_table_shape(cell_env, policy)
    layout, moves = cell_env.layout, cell_env.compute_mean_moves(np.asarray(policy))
    stride = math.ceil(max(layout.width, layout.height) / _MAX_ARROWS)
    y, x = np.nonzero(moves[::stride, ::stride].any(axis=2)) * np.array(stride)
    ax = plot_map(env, ax)
    ax.quiver(
        x,
        y,
        *moves[y, x].T,
        angles="xy",
        scale_units="xy",
        scale=1.5 / stride,
        pivot="middle",
        color=WALL,
        units="xy",
        width=0.09 * stride,
    )
    return ax


def _unwrap_cell_env(env: Env) -> CellEnv:
    if not isinstance(cell_env := getattr(env, "unwrapped", None), CellEnv):
        raise TypeError(f"env must be one of tasklib's grid worlds, which have a map, not {env}")
    return cell_env


def _compute_extent(layout: Layout) -> tuple[float, float, float, float]:
    return -0.5, layout.width - 0.5, layout.height - 0.5, -0.5


def _check_table_shape(cell_env: CellEnv, values: ArrayLike) -> None:
    if np.shape(values) not in ((cell_env.mdp.n_states,), (cell_env.mdp.n_states, cell_env.mdp.n_actions)):
        raise ValueError(f"expected a row for each of {cell_env.mdp.n_states} states, not the shape {np.shape(values)}")


def _group_by_cell(cell_env: CellEnv, values: ArrayLike) -> Array:
    """Reshape `values` to `[height, width, states_per_cell, n_actions or 1]`."""
    _check_table_shape(cell_env, values)
    return np.asarray(values).reshape(cell_env.layout.height, cell_env.layout.width, cell_env.states_per_cell, -1)


def _draw_overlay(cell_env: CellEnv, cell_values: Array, label: str, ax: Axes | None, **style: Any) -> Axes:
    layout, ax = cell_env.layout, plot_map(cell_env.layout, ax)
    is_special_cell = layout.walls | layout.create_mask(layout.goals + layout.holes)
    image = ax.imshow(
        np.where(is_special_cell, np.nan, cell_values),
        extent=_compute_extent(layout),
        cmap="YlOrBr",
        interpolation="nearest",
        **style,
    )
    ax.figure.colorbar(image, ax=ax, label=label, shrink=0.75)
    return ax
