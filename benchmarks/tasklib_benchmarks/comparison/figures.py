"""A comparison's per-task figures, sized for print."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tasklib_benchmarks.reporting.document import COLOURS, COLUMN_WIDTH, PAGE_WIDTH, Plot, escape_label
from tasklib_benchmarks.reporting.labels import shorten_names
from tasklib_benchmarks.reporting.statistics import Estimate, estimate_interquartile_mean
from tasklib_envs.arrays import Array
from tasklib_similarity import Clustering

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PANEL_HEIGHT = 1.9  # inches
_LEGEND_ROW_HEIGHT, _LEGEND_CHARACTERS = 0.16, 50  # inches, and characters per row
_LINE_STYLES = ("-", "--", "-.", ":")  # used once all colours are taken
_MAX_AXIS_RANGE = 4  # the maximum range of a linear axis, in multiples of the scale of the final returns
_MAX_CLIPPED_FRACTION = 0.25  # If a larger fraction of the points is below that range, the axis is logarithmic.
_MARGIN = 0.06
_TOLERANCE = 1e-9
_EPSILON = 1e-300  # added to the distances, so that a dendrogram of equal agents has a positive height
_MAX_COLUMN_TICKS = 15
_NAME_SEPARATOR = " · "


def has_variation(values: ArrayLike) -> bool:
    """Return False if `values` has several elements and all are equal within the tolerance."""
    numbers = np.asarray(values, float)
    return numbers.size < 2 or not np.allclose(numbers, numbers.flat[0], rtol=_TOLERANCE, atol=_TOLERANCE**2)


def tabulate_curves(runs: pd.DataFrame, key: str) -> Array:
    """Return the curves' "steps", "return" or "reward" as `[n_checkpoints, n_runs]`."""
    return np.array([curve[key] for curve in runs.curve], float).T


def draw_band(ax: Axes, x: Array, estimate: Estimate, runs: pd.DataFrame) -> None:
    """Draw one agent's curve and confidence band in its colour."""
    style, colour = divmod(int(runs.colour.iloc[0]), len(COLOURS))
    label, dashes = escape_label(str(runs.label.iloc[0]), _LEGEND_CHARACTERS), _LINE_STYLES[style % len(_LINE_STYLES)]
    ax.plot(x, estimate.value, dashes, color=COLOURS[colour], label=label)
    ax.fill_between(x, estimate.low, estimate.high, color=COLOURS[colour], alpha=0.2, linewidth=0)


def compute_figure_size(height: float, runs: pd.DataFrame, extra_entry_count: int = 0) -> tuple[float, float]:
    rows = math.ceil((runs.label.nunique() + extra_entry_count) / _count_legend_columns(runs))
    return COLUMN_WIDTH, height + _LEGEND_ROW_HEIGHT * rows


def draw_legend(ax: Axes, figure: Figure, runs: pd.DataFrame) -> None:
    handles, labels = ax.get_legend_handles_labels()
    spacing = {"columnspacing": 1.0, "handlelength": 1.5, "labelspacing": 0.3, "borderpad": 0.0}
    figure.legend(handles, labels, loc="outside upper center", ncols=_count_legend_columns(runs), fontsize=7, **spacing)


def label_steps(ax: Axes, max_steps: float) -> None:
    from matplotlib.ticker import EngFormatter

    ax.set(xlabel="environment steps", xlim=(0, max_steps))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))


def plot_learning_curves(name: str, title: str, runs: pd.DataFrame) -> Plot:
    shows_rewards = has_variation(
        np.diff(tabulate_curves(runs, "reward"), axis=0) / np.diff(tabulate_curves(runs, "steps"), axis=0)
    )
    height = PANEL_HEIGHT * (1.7 if shows_rewards else 1)
    size = compute_figure_size(height, runs, len(_get_reference_levels(runs)))
    return Plot(name, title, size, partial(_draw_curves, runs, shows_rewards))


def plot_distance_map(name: str, distance_table: dict[str, Any]) -> Plot:
    size = (PAGE_WIDTH, 1.6 + 0.11 * len(distance_table["names"]))
    return Plot(name, f"By the measure {distance_table['measure']!r}.", size, partial(_draw_distances, distance_table))


def _count_legend_columns(runs: pd.DataFrame) -> int:
    entry_width = max(int(runs.label.str.len().max()), len("threshold")) + 5  # including the legend handle
    return max((_LEGEND_CHARACTERS + 10) // entry_width, 1)


def _get_reference_levels(runs: pd.DataFrame) -> dict[str, float]:
    """Return the optimal return and the threshold, if known, as means over the runs."""
    levels = {name: runs[name].astype(float).mean() for name in ("optimum", "threshold")}
    return {name: float(level) for name, level in levels.items() if np.isfinite(level)}


def _draw_curves(runs: pd.DataFrame, shows_rewards: bool, figure: Figure) -> None:
    heights = (3, 2) if shows_rewards else (1,)
    axes = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    steps, returns, rates = tabulate_curves(runs, "steps")[:, 0], [], []
    for _, agent_runs in runs.groupby("label", sort=False):
        returns.append(estimate_interquartile_mean(tabulate_curves(agent_runs, "return")))
        draw_band(axes[0], steps, returns[-1], agent_runs)
        if shows_rewards:
            rates.append(
                estimate_interquartile_mean(
                    np.diff(tabulate_curves(agent_runs, "reward"), axis=0) / np.diff(steps)[:, None]
                )
            )
            draw_band(axes[1], (steps[1:] + steps[:-1]) / 2, rates[-1], agent_runs)
    levels = _get_reference_levels(runs)
    for name, level in levels.items():
        axes[0].axhline(level, color="#333333", linewidth=0.7, linestyle="--" if name == "optimum" else ":", label=name)
    _fit_axis(axes[0], returns, list(levels.values()))
    axes[0].set_ylabel("greedy episode's return")
    if shows_rewards:
        _fit_axis(axes[1], rates, [])
        axes[1].set_ylabel("reward per step\nwhile learning")
    label_steps(axes[-1], steps[-1])
    figure.align_ylabels()
    draw_legend(axes[0], figure, runs)


def _fit_axis(ax: Axes, curves: list[Estimate], levels: list[float]) -> None:
    """Set the y limits. Early returns may be orders of magnitude below the final ones, so they may be clipped."""
    lines = np.array([curve.value for curve in curves])
    if not np.isfinite(lines).all():
        return
    top = max([lines.max(), *levels])
    min_final_value = min([lines[:, -1].min(), *levels])
    floor = top - _MAX_AXIS_RANGE * max(abs(top), top - min([lines[:, -1].max(), *levels]))
    later_values = lines[:, 1:]
    needs_log_scale = (
        min_final_value < floor or (later_values < floor).sum() > _MAX_CLIPPED_FRACTION * later_values.size
    )
    if top != floor and needs_log_scale:
        ax.set_yscale("symlog", linthresh=10 ** math.ceil(math.log10((top - floor) / _MAX_AXIS_RANGE)))
        ax.yaxis.set_major_formatter(lambda value, _: f"{value:,g}".replace("-", "−"))
        ax.set_ylim(top=top + _MARGIN * (top - floor))
        return
    bottom = min([*lines[lines >= floor], min_final_value]) if top != floor else lines.min()
    if top > bottom:
        highest_band = np.nanmax([top, *np.ravel([curve.high for curve in curves])])
        margin = _MARGIN * (top - bottom)
        ax.set_ylim(bottom - 2 * margin, min(highest_band, top + 3 * margin) + margin)


def _draw_distances(distance_table: dict[str, Any], figure: Figure) -> None:
    matrix, names = np.array(distance_table["matrix"], float), _shorten_run_names(distance_table["names"])
    tick_labels = [str(number) for number in range(1, len(names) + 1)]
    grid, tree = figure.subplots(1, 2, width_ratios=(2, 1))
    figure.colorbar(grid.imshow(matrix, cmap="Blues_r", aspect="auto"), ax=grid, label="distance", aspect=30)
    labels = [f"{escape_label(name, 44)}  {number}" for name, number in zip(names, tick_labels, strict=True)]
    grid.set_yticks(range(len(names)), labels, fontsize=6)
    tick_stride = math.ceil(len(names) / _MAX_COLUMN_TICKS)
    grid.set_xticks(range(0, len(names), tick_stride), tick_labels[::tick_stride], fontsize=6)
    grid.set(xlabel="source", ylabel="target")
    if np.isfinite(matrix).all() and matrix.min() >= 0:
        Clustering.from_distances(tick_labels, matrix + _EPSILON).plot(tree)
        tree.tick_params(axis="y", labelsize=6)
    else:
        tree.set_axis_off()


def _shorten_run_names(names: list[str]) -> list[str]:
    """Shorten "task · agent · protocol" names, and omit any component that all of them share."""
    parts = pd.Series(names).str.split(_NAME_SEPARATOR, expand=True).fillna("")
    columns = [parts[column].map(shorten_names(parts[column])) for column in parts if parts[column].nunique() > 1]
    return [", ".join(filter(None, components)) for components in zip(*columns, strict=True)]
