"""The tables and the heat map of a transfer matrix."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from tasklib_benchmarks.execution.failures import abbreviate_names, classify_error, merge_messages
from tasklib_benchmarks.reporting.document import COLUMN_WIDTH, PAGE_WIDTH, Plot, Section, Table, escape_label
from tasklib_benchmarks.reporting.labels import make_tick_labels
from tasklib_benchmarks.reporting.statistics import estimate_mean, estimate_ratio_of_means, format_number
from tasklib_envs.arrays import Array
from tasklib_similarity.coverage.selection import compute_coverage, select_greedily

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_NAMES = ("matrix",)
_LOST_ENTRIES = {"source": "row", "target": "entries in its column", "task": "row and column"}
_MAX_LISTED_SOURCES = 5
_MAX_COLUMN_LABELS, _MAX_PAGE_LABELS = 20, 100
_MAX_OPTIMALLY_ORDERED_TASKS = 500  # Optimal leaf ordering is too slow for more tasks.
_COLOUR_FLOOR_PERCENTILE = (
    2  # Returns below this percentile share one colour, so that outliers do not compress the scale.
)
_LABEL_WIDTH = 22  # characters
_LABEL_AXIS_POINTS = 380  # the total font size, in points, along an axis of the wide figure
_ASPECT_RATIO = 0.92


class MatrixTables(NamedTuple):
    data: dict[str, Any]
    returns: pd.DataFrame
    predictions: pd.DataFrame


def build_sections(results: MatrixTables) -> list[Section]:
    data, returns = results.data, results.returns.dropna(how="all")
    sections = []
    if len(returns):
        parts: list[Plot | Table] = [
            *_plot_heat_maps(returns),
            _build_overview_table(results),
            _build_best_source_table(returns),
        ]
        sections.append(Section("The matrix", _describe_method(data), parts))
    if len(results.predictions) or data["measures"]:
        sections.append(Section("Measures", parts=[_build_measure_table(results)]))
    if data["failures"]:
        sections.append(Section("Failures", parts=[_build_failure_table(data["failures"])]))
    return sections


def _describe_method(data: dict[str, Any]) -> str:
    settings, n_seeds = data["settings"], len(data["returns"])
    step_counts = [count for count in settings["steps"] if count is not None]  # It is None for a failed task.
    min_steps, max_steps = min(step_counts), max(step_counts)
    steps = f"{max_steps:,}" if min_steps == max_steps else f"{min_steps:,} to {max_steps:,}"
    adaptation_text = f"after {settings['adapt']:,} more steps of learning there" if settings["adapt"] else "unchanged"
    seeds = "one seed" if n_seeds == 1 else f"the mean of {n_seeds} seeds"
    return (
        f"{settings['agent']['name']} was trained on each of {len(settings['tasks'])} tasks for {steps} steps. "
        f"Each entry is the undiscounted return of an episode of its greedy policy on a target, {adaptation_text}, "
        f"from {seeds}."
    )


def _build_overview_table(results: MatrixTables) -> Table:
    returns = results.returns
    other_returns = returns.mask(np.eye(len(returns), dtype=bool))
    is_compared = ~np.isnan(np.diag(returns))  # Every mean is over the same targets.
    other_returns = other_returns.loc[:, is_compared]
    means = {
        "Its own task": pd.Series(np.diag(returns)).mean(),
        "The best other task": other_returns.max().mean(),
        "Another task at random": other_returns.mean().mean(),
    }
    if results.data["scratch"] is not None:
        means["Nothing: it learns from scratch"] = (
            pd.DataFrame(results.data["scratch"], dtype=float).mean()[is_compared].mean()
        )
    return Table(
        "Mean over targets", ["Source", "Return"], [[name, format_number(value)] for name, value in means.items()]
    )


def _build_best_source_table(returns: pd.DataFrame) -> Table:
    table = returns[returns.index].dropna(axis="columns", how="all").fillna(returns.min(axis=None)).to_numpy()
    selected = select_greedily(table, min(_MAX_LISTED_SOURCES, len(table)))
    rows = [
        [str(count), returns.index[source], format_number(compute_coverage(table, selected[:count]))]
        for count, source in enumerate(selected, 1)
    ]
    note = (
        "Coverage is the mean over targets of the best source's return. Each row adds the source that raises it most."
    )
    return Table("The sources that cover most", ["Sources", "Added", "Coverage"], rows, note)


def _build_measure_table(results: MatrixTables) -> Table:
    rows = [
        [
            str(measure),
            str(len(group)),
            estimate_mean(group.rho).format(".2f"),
            estimate_ratio_of_means(group.nearest - group.random, group.best - group.random).format(".2f"),
        ]
        for measure, group in results.predictions.groupby("measure", sort=False)
    ]
    note = (
        "Each target ranks the other tasks by their distance from its own trained agent. ρ is Spearman's correlation "
        "with their returns there. The last column is 0 if the nearest source is no better than a random one, and 1 if "
        "it is the best. Both are over targets, with 95% intervals if there are at least eight."
    )
    if not rows:
        note = "No measure could be evaluated. A target needs three other tasks whose returns on it differ."
    measures_by_error: dict[str, list[str]] = {}
    for result in results.data["measures"]:
        if result["error"] is not None:
            measures_by_error.setdefault(result["error"], []).append(result["measure"])
    for error, measures in measures_by_error.items():
        note += f" There are no distances by {', '.join(measures)}: {merge_messages([error]).rstrip('.')}."
    return Table("How well each measure predicts the matrix", ["Measure", "Targets", "ρ", "Nearest source"], rows, note)


def _build_failure_table(failures: list[dict[str, Any]]) -> Table:
    table = pd.DataFrame([{"role": "source"} | failure for failure in failures])
    rows = [
        [
            str(len(group)),
            abbreviate_names(group.task),
            _LOST_ENTRIES[group.role.iloc[0]],
            merge_messages(group.error.tolist()),
        ]
        for _, group in table.groupby([table.role, table.error.map(classify_error)], sort=False)
    ]
    header = ["Runs", "Tasks", "Lost", "Message"]
    return Table(f"{len(table)} runs failed", header, rows, "results.json has each traceback.")


def _plot_heat_maps(returns: pd.DataFrame) -> list[Plot]:
    """Return a column-wide heat map, and a page-wide one if the task names do not fit the first."""
    n_tasks = len(returns.columns)
    caption = (
        "Each source's return on each target. Tasks are clustered by how they transfer, in one order on both axes."
    )
    size, draw = (
        (COLUMN_WIDTH, _ASPECT_RATIO * COLUMN_WIDTH),
        partial(_draw_heat_map, returns, n_tasks <= _MAX_COLUMN_LABELS),
    )
    plots = [Plot("matrix", caption, size, draw)]
    if _MAX_COLUMN_LABELS < n_tasks <= _MAX_PAGE_LABELS:
        size = PAGE_WIDTH, _ASPECT_RATIO * PAGE_WIDTH
        plots.append(Plot("matrix-2", "The same, with the tasks' names.", size, partial(_draw_heat_map, returns, True)))
    return plots


def _draw_heat_map(returns: pd.DataFrame, shows_names: bool, figure: Figure) -> None:
    from scipy.cluster.hierarchy import dendrogram, linkage

    names = list(returns.columns)
    table = returns.reindex(names).to_numpy()
    tree_ax, ax = figure.subplots(2, 1, height_ratios=(1, 9))
    tree_ax.set_axis_off()
    order = list(range(len(names)))
    if np.nanmax(table) > np.nanmin(table):  # Equal returns give a dendrogram of zero height.
        tree = linkage(
            _compute_task_profiles(table), "ward", optimal_ordering=len(names) <= _MAX_OPTIMALLY_ORDERED_TASKS
        )
        order = dendrogram(tree, ax=tree_ax, no_labels=True, link_color_func=lambda _: "#555555")["leaves"]
        for lines in tree_ax.collections:
            lines.set_linewidth(0.5)
    min_colour_value = np.nanpercentile(table, _COLOUR_FLOOR_PERCENTILE, method="lower")
    image = ax.imshow(table[np.ix_(order, order)], vmin=min_colour_value, aspect="auto", interpolation="none")
    figure.colorbar(
        image, ax=ax, label="return", aspect=30, extend="min" if min_colour_value > np.nanmin(table) else "neither"
    )
    ax.set(xlabel="target task", ylabel="source task", xticks=[], yticks=[])
    if shows_names:
        short_names = make_tick_labels(names)
        labels, size = (
            [escape_label(short_names[i], _LABEL_WIDTH) for i in order],
            min(6.0, _LABEL_AXIS_POINTS / len(names)),
        )
        ax.set_xticks(range(len(names)), labels, fontsize=size, rotation=90)
        ax.set_yticks(range(len(names)), labels, fontsize=size)
        ax.tick_params(length=0, pad=2)


def _compute_task_profiles(table: Array) -> Array:
    """Return each task's row and column of `table`, concatenated as `[n_tasks, 2 * n_tasks]`."""
    filled = np.nan_to_num(table, nan=np.nanmin(table))
    return np.hstack([filled, filled.T])
