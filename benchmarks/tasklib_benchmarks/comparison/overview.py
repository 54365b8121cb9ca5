"""Aggregate scores over all the tasks of a comparison, following Agarwal et al. (2021)."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tasklib_benchmarks.comparison import figures
from tasklib_benchmarks.reporting.document import COLOURS, COLUMN_WIDTH, Plot, Section, Table, escape_label
from tasklib_benchmarks.reporting.statistics import (
    MIN_RUNS,
    Estimate,
    estimate_performance_profile,
    estimate_pooled_interquartile_mean,
    format_number,
)
from tasklib_envs.arrays import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SCORE_TITLES = {"final": "final score", "area": "mean score while learning"}
_PROFILE_LEVEL_COUNT = 101
_AXES_HEIGHT, _HEIGHT_PER_AGENT = 1.0, 0.36  # inches, in the figure of the means
_DECIMALS = 6  # Rounding makes an optimal policy score exactly 1.


def build_overview(runs: pd.DataFrame) -> Section:
    """Build the summary section from the successful `runs`."""
    scored = pd.concat(
        [group.assign(scores=list(normalize_scores(group).T)) for _, group in runs.groupby("task", sort=False)]
    )
    steps = figures.tabulate_curves(runs, "steps")[:, 0]
    scored["final"] = [scores[-1] for scores in scored.scores]
    scored["area"] = [np.trapezoid(scores, steps) / steps[-1] for scores in scored.scores]
    agents = [group for _, group in scored.groupby("colour")]
    means = [
        {
            key: estimate_pooled_interquartile_mean(_tabulate_by_task_and_seed(group, group[key]))
            for key in _SCORE_TITLES
        }
        for group in agents
    ]
    n_tasks, size = runs.task.nunique(), figures.compute_figure_size(figures.PANEL_HEIGHT, runs)
    text = (
        "A score is a return on a scale for its task. 1 is the optimal return, or the best of any run where that is "
        "not known. 0 is the untrained policy's return, or no reward at all if that is better, and anything lower "
        f"counts as 0. Intervals are 95%, over seeds, and are given from {MIN_RUNS} seeds on."
    )
    means_size = COLUMN_WIDTH, _AXES_HEIGHT + _HEIGHT_PER_AGENT * len(agents)
    draw_curves, draw_means = partial(_draw_curves, steps, scored), partial(_draw_means, agents, means)
    plots = [
        Plot("summary-1", "The interquartile mean over all tasks and seeds.", size, draw_curves),
        Plot("summary-2", "Interquartile means over all tasks and seeds.", means_size, draw_means),
    ]
    for key, title in _SCORE_TITLES.items():
        caption = f"The performance profile of the {title}."
        plots.append(Plot(f"summary-{len(plots) + 1}", caption, size, partial(_draw_profile, key, scored)))
    return Section(f"Summary of {n_tasks} tasks", text, [_build_table(n_tasks, agents, means), *plots])


def normalize_scores(runs: pd.DataFrame) -> Array:
    """Return the normalized returns of one task's runs, as `[n_checkpoints, n_runs]`."""
    returns = figures.tabulate_curves(runs, "return")
    best = np.where(runs.optimum.isna(), np.nanmax(returns), runs.optimum)
    is_scratch = (runs.protocol == "scratch").to_numpy()
    untrained_return = np.nanmedian(returns[0, is_scratch]) if is_scratch.any() else np.nanmin(returns)
    baseline = np.where(best > 0, max(untrained_return, 0), untrained_return)
    has_range = (best > baseline) & ~np.isclose(best, baseline)
    is_best = (returns > best) | np.isclose(returns, best)
    scores = np.where(has_range, (returns - baseline) / np.where(has_range, best - baseline, 1), is_best)
    return np.asarray(scores.clip(min=0).round(_DECIMALS))


def _tabulate_by_task_and_seed(runs: pd.DataFrame, values: object) -> Array:
    return np.asarray(runs.assign(value=values).pivot(index="task", columns="seed", values="value"), float)


def _build_table(n_tasks: int, agents: list[pd.DataFrame], means: list[dict[str, Estimate]]) -> Table:
    header = ["Agent", "Runs", *(title.capitalize() for title in _SCORE_TITLES.values())]
    rows = [
        [group.label.iloc[0], str(len(group)), *(estimates[key].format(".2f") for key in _SCORE_TITLES)]
        for group, estimates in zip(agents, means, strict=True)
    ]
    note = "These are interquartile means of scores, from 0 for an untrained policy to 1 for the best."
    if all(group.censored.notna().all() and group.task.nunique() == n_tasks for group in agents):
        header += ["Runs that reach the threshold", "Steps to threshold, all tasks"]
        for row, group in zip(rows, agents, strict=True):
            total = format_number(group.groupby("task").time_to_threshold.mean().sum())
            row += [f"{1 - group.censored.mean():.0%}", f"≥ {total}" if group.censored.any() else total]
        note += " The steps are the sum over tasks of the mean over seeds."
    return Table(f"All {n_tasks} tasks", header, rows, note)


def _draw_curves(steps: Array, scored: pd.DataFrame, figure: Figure) -> None:
    ax = figure.subplots()
    for _, group in scored.groupby("colour"):
        points = [
            estimate_pooled_interquartile_mean(_tabulate_by_task_and_seed(group, scores))
            for scores in np.transpose(list(group.scores))
        ]
        figures.draw_band(ax, steps, Estimate(*np.array(points, float).T), group)
    ax.axhline(1, color="#333333", linewidth=0.7, linestyle="--")
    ax.set(ylabel="normalized return", ylim=(-0.03, None))
    figures.label_steps(ax, steps[-1])
    figures.draw_legend(ax, figure, scored)


def _draw_means(agents: list[pd.DataFrame], means: list[dict[str, Estimate]], figure: Figure) -> None:
    labels = [escape_label(group.label.iloc[0], 36) for group in agents]
    for ax, (key, title) in zip(figure.subplots(2, sharex=True), _SCORE_TITLES.items(), strict=True):
        for position, (group, estimates) in enumerate(zip(agents, means, strict=True)):
            colour = COLOURS[group.colour.iloc[0] % len(COLOURS)]
            interval = [estimates[key].low, estimates[key].high]
            ax.plot(interval, [position, position], color=colour, linewidth=5, alpha=0.35, solid_capstyle="butt")
            ax.plot(estimates[key].value, position, "o", color=colour, markersize=3.5)
        ax.set_yticks(range(len(agents)), labels, fontsize=7)
        ax.set(xlabel=title, ylim=(len(agents) - 0.5, -0.5))
        ax.tick_params(labelbottom=True)


def _draw_profile(key: str, scored: pd.DataFrame, figure: Figure) -> None:
    ax, levels = figure.subplots(), np.linspace(0, max(scored[key].max(), 1), _PROFILE_LEVEL_COUNT)
    for _, group in scored.groupby("colour"):
        figures.draw_band(
            ax, levels, estimate_performance_profile(_tabulate_by_task_and_seed(group, group[key]), levels), group
        )
    ax.set(
        xlabel=f"{_SCORE_TITLES[key]}, τ",
        ylabel="fraction of runs with τ or more",
        xlim=(0, levels[-1]),
        ylim=(-0.03, 1.03),
    )
    figures.draw_legend(ax, figure, scored)
