"""The report of `tasklib reproduce analogy`."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from tasklib_benchmarks.experiments.analogies.trials import (
    FROM_SCRATCH,
    PROBE_STEPS,
    RESIZED,
    RESIZED_FROM_SCRATCH,
    AnalogyResults,
    MappingExample,
)
from tasklib_benchmarks.experiments.external.convergence import CONVERGENCE_TOLERANCE, MAX_STEPS
from tasklib_benchmarks.experiments.formatting import format_median_steps
from tasklib_benchmarks.reporting.document import PAGE_WIDTH, Plot, Section, Table
from tasklib_benchmarks.reporting.statistics import estimate_ratio_of_medians
from tasklib_envs.arrays import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MIN_GAIN, _MAX_LOSS, _MAX_RELATIVE_REGRET = 3, 2, 0.05  # thresholds
_UNTRANSFORMED, _REORIENTED = "undisguised", ("mirrored", "rotated")
_WALL_COLOUR, _UNMATCHED_COLOUR = (0.15, 0.15, 0.15), (1.0, 1.0, 1.0)


def build_analogy_report(results: AnalogyResults) -> Section:
    text = (
        f"Steps until the greedy policy is within {CONVERGENCE_TOLERANCE:.0%} of the optimal start value and stays "
        f"there. Medians with 95% intervals over {len(results['seeds'])} seeds, each with its own map. "
        f"A censored run counts as {MAX_STEPS:,} steps."
    )
    example = results["example"]
    caption = f"Found after {PROBE_STEPS:,} steps in the target. {example['account']}"
    plot = Plot("analogy", caption, (PAGE_WIDTH, 3.7), partial(_draw_mapping, example))
    return Section(
        "Analogies",
        text,
        [_build_resized_table(results), _build_rotated_table(results), _build_renumbered_table(results), plot],
    )


def _format_steps(results: AnalogyResults, family: str, name: str) -> str:
    return format_median_steps(results["steps"][family][name], results["censored"][family][name])


def _build_resized_table(results: AnalogyResults) -> Table:
    rows, alerts = [], []
    header = ["World", "Sweeping alone", "LibraryAgent", "Times fewer"]
    for row, (family, steps) in enumerate(results["steps"].items()):
        gain = estimate_ratio_of_medians(steps[RESIZED_FROM_SCRATCH], steps[RESIZED])
        rows.append(
            [
                family,
                _format_steps(results, family, RESIZED_FROM_SCRATCH),
                _format_steps(results, family, RESIZED),
                gain.format(".1f"),
            ]
        )
        if gain.value < _MIN_GAIN:
            alerts.append((row, len(header) - 1))
    return Table("A map a fifth wider and higher", header, rows, f"The threshold is {_MIN_GAIN} times fewer.", alerts)


def _build_rotated_table(results: AnalogyResults) -> Table:
    rows, alerts = [], []
    for row, (family, steps) in enumerate(results["steps"].items()):
        cells = [family, _format_steps(results, family, FROM_SCRATCH), _format_steps(results, family, _UNTRANSFORMED)]
        for name in _REORIENTED:
            loss = estimate_ratio_of_medians(steps[name], steps[_UNTRANSFORMED])
            cells += [_format_steps(results, family, name), loss.format(".2f")]
            if loss.value > _MAX_LOSS:
                alerts.append((row, len(cells) - 1))
        rows.append(cells)
    header = ["World", "Sweeping alone", "Undisguised", "Mirrored", "Ratio", "Rotated", "Ratio"]
    note = f"Ratios are to the untransformed task with the same library. The threshold is at most {_MAX_LOSS}."
    return Table("A mirrored or rotated map, with its actions reordered", header, rows, note, alerts)


def _build_renumbered_table(results: AnalogyResults) -> Table:
    rows = []
    for family, columns in results["renumbered"].items():
        run_count, near_optimal_count = (
            len(columns["fit"]),
            sum(regret <= _MAX_RELATIVE_REGRET for regret in columns["shortfall"]),
        )
        rows.append(
            [
                family,
                f"{sum(columns['is_nearest'])} of {run_count}",
                f"{near_optimal_count} of {run_count}, worst {max(columns['shortfall']):.1%}",
                f"{min(columns['fit']):.2f}",
                f"{max(columns['unrelated_fit']):.2f}",
                f"{sum(columns['is_fooled'])} of {run_count}",
            ]
        )
    header = ["World", "Original is nearest", f"Policy within {_MAX_RELATIVE_REGRET:.0%}", "Lowest fit"]
    header += ["Highest unrelated fit", "Confident in an unrelated task"]
    note = "The original is one of five related tasks. The unrelated ones are a random MDP and a maze."
    return Table("States and actions renumbered at random", header, rows, note)


def _draw_mapping(example: MappingExample, figure: Figure) -> None:
    source_walls, target_walls = np.array(example["source_walls"]), np.array(example["target_walls"])
    colours, rows = _map_positions_to_colors(*source_walls.shape), np.array(example["source_rows"])
    mapped_colours = np.where(rows[:, None] >= 0, colours.reshape(-1, 3)[rows], _UNMATCHED_COLOUR)
    source_axes, target_axes = figure.subplots(1, 2)
    for axes, image, walls, title in (
        (source_axes, colours, source_walls, "The source, coloured by position"),
        (
            target_axes,
            mapped_colours.reshape(*target_walls.shape, 3),
            target_walls,
            "The target, coloured as its counterparts are",
        ),
    ):
        axes.imshow(np.where(walls[..., None], _WALL_COLOUR, image))
        axes.set(title=title, xticks=[], yticks=[])
        axes.grid(visible=False)
    y, x = np.nonzero(np.reshape(example["is_met"], target_walls.shape))
    target_axes.scatter(x, y, s=6, color="white")
    source_axes.set_xlabel("Dark cells are walls")
    target_axes.set_xlabel("Dots mark visited cells")


def _map_positions_to_colors(height: int, width: int) -> Array:
    """Return an RGB image `[height, width, 3]` whose red increases with x, and blue with y."""
    y_fractions, x_fractions = np.indices((height, width)) / np.reshape([height, width], (2, 1, 1))
    return np.stack([0.2 + 0.8 * x_fractions, np.full_like(y_fractions, 0.55), 0.2 + 0.8 * y_fractions], axis=-1)
