"""The report of `tasklib reproduce physics`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.stats import spearmanr

from tasklib_benchmarks.experiments.interval_scores import (
    TAIL_PROBABILITY,
    compute_best_constant_score,
    compute_interval_score,
)
from tasklib_benchmarks.experiments.physics.trials import PROBE_STEPS, RETURN_TOLERANCE
from tasklib_benchmarks.reporting.document import COLOURS, PAGE_WIDTH, Plot, Section, Table
from tasklib_envs.arrays import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Rows = Sequence[Mapping[str, Any]]  # one for each target
type PhysicsResults = Mapping[str, Rows]

_ROUNDING_TOLERANCE = 1e-5  # relative; absorbs rounding when the agent executes the best source's policy
_LIBRARY_KINDS = ("library", "empty", "misleading")
_MAX_RELATED_RATIO, _MAX_MISLEADING_RATIO = 0.5, 3  # thresholds on the ratio to the steps with an empty library
_BASELINE_LABELS = {"best_source": "the best source", "optimum": "the best possible", "zoo": "the zoo's agent"}


def build_physics_report(results: PhysicsResults) -> Section:
    methods = list(next(iter(results.values()))[0]["scores"])
    ranking = Table(
        f"Ranking from {PROBE_STEPS} steps: median ρ, and the fraction of the gap that the first choice closes",
        ["Way", *results],
        [[method, *(_format_ranking(rows, method) for rows in results.values())] for method in methods],
        "The gap is from a random source to the best, summed over targets. A source with no forecast ranks last.",
    )
    intervals = Table(
        "90% intervals",
        [
            "Family",
            "Probe",
            "Covered",
            "No forecast",
            "Interval score",
            "Best constant interval",
            "Best constant width",
        ],
        [
            [family, f"{length:,}", *_format_intervals(rows, length)]
            for family, rows in results.items()
            for length in sorted([PROBE_STEPS, *map(int, rows[0].get("other_probes", ()))])
        ],
        "Lower scores are better. The two constants are chosen in hindsight, and the width is put around the forecast.",
    )
    returns = Table(
        "LibraryAgent's return at the end",
        [
            "Family",
            "Beside",
            "Targets",
            "Its mean",
            "Ours",
            "We earn at least that",
            f"Within {RETURN_TOLERANCE:.0%} of it",
        ],
        [
            [family, name, *_format_returns(rows, key)]
            for family, rows in results.items()
            for key, name in _BASELINE_LABELS.items()
        ],
        "The best source is chosen in hindsight for each target. The best possible return is not known for Acrobot.",
    )
    steps = Table(
        f"Median steps to within {RETURN_TOLERANCE:.0%} of the best source",
        ["Family", "With the library", "With an empty one", "With a misleading one", "Halved", "At most tripled"],
        [
            [family, *(_format_steps(rows, kind) for kind in _LIBRARY_KINDS), *_format_ratios(rows)]
            for family, rows in results.items()
        ],
        "The last two count the targets where the library is known to halve the steps that an empty one takes, and "
        "where a misleading one is known to take at most three times as many.",
    )
    caption = "Each source's forecast return and 90% interval, against its true return."
    plot = Plot("physics", caption, (PAGE_WIDTH, 2.3), partial(_draw_figure, results))
    return Section("Changed physics", parts=[ranking, intervals, plot, returns, steps])


def _format_ranking(rows: Rows, method: str) -> str:
    """Format the median ρ and the fraction of the gap closed, over the targets whose true returns vary.

    A method with constant scores has ρ = 0, and selects a source at random.
    """
    correlations, total_gain, total_gap = [], 0.0, 0.0
    for row in rows:
        true_returns, scores = (
            np.array(row["truth"]),
            np.nan_to_num(np.array(row["scores"][method], float), nan=-np.inf),
        )
        if np.ptp(true_returns) > 0:
            correlations.append(spearmanr(scores, true_returns).statistic if scores.max() > scores.min() else 0)
            total_gain += true_returns[scores == scores.max()].mean() - true_returns.mean()
            total_gap += true_returns.max() - true_returns.mean()
    return f"{np.median(correlations):.2f}, {total_gain / total_gap:.0%}" if correlations else "all returns are equal"


def _stack_forecasts(rows: Rows, probe_length: int = PROBE_STEPS) -> Array:
    """Stack the true return, mean, low and high `[4, n]` of every pair of a target and a source."""
    if probe_length == PROBE_STEPS:
        columns = [np.column_stack([row["truth"], row["scores"]["forecast_returns"], row["intervals"]]) for row in rows]
    else:
        columns = [np.column_stack([row["truth"], row["other_probes"][str(probe_length)]]) for row in rows]
    return np.vstack(columns).astype(float).T


def _format_intervals(rows: Rows, probe_length: int) -> list[str]:
    forecasts = _stack_forecasts(rows, probe_length)
    true_returns, mean, low, high = forecasts[:, ~np.isnan(forecasts[1])]
    missing = f"{forecasts.shape[1] - len(true_returns)} of {forecasts.shape[1]}"
    if not len(true_returns):
        return ["", missing, "", "", ""]
    margin = np.quantile(np.abs(true_returns - mean), 1 - 2 * TAIL_PROBABILITY, method="inverted_cdf")
    scores = [
        compute_interval_score(low, high, true_returns),
        compute_best_constant_score(true_returns),
        compute_interval_score(mean - margin, mean + margin, true_returns),
    ]
    coverage = np.mean((low <= true_returns) & (true_returns <= high))
    return [f"{coverage:.1%}", missing, *(f"{score:.1f}" for score in scores)]


def _format_returns(rows: Rows, baseline: str) -> list[str]:
    """Format the returns on the targets where the return of `baseline` is known."""
    known_rows = [row for row in rows if row[baseline] is not None]
    if not known_rows:
        return ["0", "", "", "", ""]
    agent_returns, baseline_returns = (
        np.array([row["return"] for row in known_rows]),
        np.array([row[baseline] for row in known_rows]),
    )
    counts = (
        _is_within_tolerance(agent_returns, baseline_returns, _ROUNDING_TOLERANCE).sum(),
        _is_within_tolerance(agent_returns, baseline_returns, RETURN_TOLERANCE).sum(),
    )
    return [str(len(known_rows)), f"{baseline_returns.mean():.1f}", f"{agent_returns.mean():.1f}", *map(str, counts)]


def _is_within_tolerance(agent_returns: Array, baseline_returns: Array, tolerance: float) -> Array:
    return np.asarray(agent_returns >= baseline_returns - tolerance * np.abs(baseline_returns))


def _format_count(flags: Array) -> str:
    return f"{flags.sum()} of {len(flags)}"


def _get_required_steps(rows: Rows, kind: str) -> Array:
    """Return the steps to convergence on each target, with infinity for a censored run."""
    return np.array([row["steps"][kind] or np.inf for row in rows])


def _format_steps(rows: Rows, kind: str) -> str:
    steps = _get_required_steps(rows, kind)
    median, censored = np.median(steps), np.isinf(steps).sum()
    text = f"{median:,.0f}" if np.isfinite(median) else f"over {rows[0]['budget']:,}"
    return f"{text} ({censored} never)" if censored else text


def _format_ratios(rows: Rows) -> list[str]:
    """Count the targets that meet each ratio threshold. A censored run's steps are known only to exceed the budget."""
    library, empty, misleading = (_get_required_steps(rows, kind) for kind in _LIBRARY_KINDS)
    empty_lower_bound = np.minimum(empty, [row["budget"] for row in rows])
    return [
        _format_count(library <= _MAX_RELATED_RATIO * empty_lower_bound),
        _format_count(misleading <= _MAX_MISLEADING_RATIO * empty_lower_bound),
    ]


def _draw_figure(results: PhysicsResults, figure: Figure) -> None:
    for ax, (family, rows) in zip(figure.subplots(1, len(results), squeeze=False)[0], results.items(), strict=True):
        for kind, colour in zip(("inside", "outside"), COLOURS, strict=False):
            true_returns, mean, low, high = _stack_forecasts([row for row in rows if row["target"].startswith(kind)])
            ax.vlines(true_returns, low, high, colour, linewidth=0.5, alpha=0.5)
            ax.plot(true_returns, mean, ".", color=colour, markersize=3, label=f"{kind} the range")
        ax.axline((true_returns[0], true_returns[0]), slope=1, color="grey", linewidth=0.5)
        ax.set(title=family, xlabel="true return")
    figure.axes[0].set_ylabel("forecast")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
