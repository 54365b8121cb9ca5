"""The report of the external ranking benchmark. A cell that misses its threshold is highlighted."""

from collections.abc import Sequence

import numpy as np

from tasklib_benchmarks.experiments.external.ranking import FORECAST, MIXED, RANKERS, RELATED, RankingResults
from tasklib_benchmarks.experiments.external.ranking_trial import MISLEADING_SOURCE_COUNT, RELATED_SOURCE_COUNT
from tasklib_benchmarks.experiments.interval_scores import compute_best_constant_score, compute_interval_score
from tasklib_benchmarks.reporting.document import Section, Table
from tasklib_benchmarks.reporting.statistics import compute_spearman, estimate_median
from tasklib_envs.arrays import Array

_MIN_RHO, _MIN_COVERAGE, _MAX_COVERAGE = 0.8, 0.85, 0.97
_DECIMALS = 6  # values that are equal after rounding count as tied


def build_ranking_report(results: RankingResults) -> Section:
    text = (
        "Each seed draws a target and its own library. Q-learning probes the target for a tenth of the steps that it "
        "needs there, and each measure ranks the sources from that. Cells are medians over all targets."
    )
    tables = [
        _build_ranking_table(results, RELATED, f"{RELATED_SOURCE_COUNT} related sources"),
        _build_ranking_table(
            results, MIXED, f"{RELATED_SOURCE_COUNT} related and {MISLEADING_SOURCE_COUNT} misleading sources"
        ),
        _build_ground_truth_table(results),
        _build_return_table(results),
    ]
    return Section("The field ranking", text, tables)


def _build_ranking_table(results: RankingResults, library: str, description: str) -> Table:
    baselines = [name for name in RANKERS if name != FORECAST]
    header = ["Family", "Targets ranked", "Forecast, on those", FORECAST, *baselines]
    rows, alerts = [], []
    for row, (family, targets) in enumerate(results.items()):
        rho = {name: np.array([target["rho"][library][name] for target in targets]) for name in RANKERS}
        is_ranked = np.array([target["is_ranked"][library] for target in targets])
        cells = [family, f"{is_ranked.sum()} of {len(targets)}", _format_median(rho[FORECAST][is_ranked])]
        rows.append(
            [*cells, estimate_median(rho[FORECAST]).format(".2f"), *(_format_median(rho[name]) for name in baselines)]
        )
        if np.median(rho[FORECAST]).round(_DECIMALS) < _MIN_RHO:
            alerts.append((row, header.index(FORECAST)))
    note = f"The threshold is {_MIN_RHO}. A measure with no evidence, or one value for all sources, counts as 0."
    return Table(f"Median ρ with d_T, for {description}", header, rows, note, alerts)


def _build_ground_truth_table(results: RankingResults) -> Table:
    rows = [
        [
            family,
            f"{np.median([target['steps'] for target in targets]):,.0f}",
            f"{np.median([target['noise'] for target in targets]):.0%}",
            f"{np.mean([target['censored'] for target in targets]):.0%}",
        ]
        for family, targets in results.items()
    ]
    note = "Noise is the fraction of the variance among the related sources' d_T that is sampling noise."
    return Table("The probes, and d_T", ["Family", "Probe's steps", "Noise in d_T", "Censored runs"], rows, note)


def _build_return_table(results: RankingResults) -> Table:
    header = ["Family", "Forecast", "Varied", "Median ρ", "ρ, probe only", "Coverage", "Score", "Constant's score"]
    rows, alerts = [], []
    for row, (family, targets) in enumerate(results.items()):
        forecast_targets = [target for target in targets if target["is_ranked"][RELATED]]
        varied_targets = [target for target in targets if has_varied_returns(target["returns"])]
        rho = [compute_return_rho(target["forecast"]["mean"], target["returns"]) for target in varied_targets]
        probe_rho = [compute_return_rho(target["probe_only"], target["returns"]) for target in varied_targets]
        cells = [
            family,
            f"{len(forecast_targets)} of {len(targets)}",
            str(len(varied_targets)),
            _format_median(rho),
            _format_median(probe_rho),
        ]
        is_missed_by_column = {"Median ρ": bool(rho and np.median(rho) < _MIN_RHO)}
        if forecast_targets:
            true_returns = np.concatenate([target["returns"] for target in forecast_targets])
            low, high = (
                np.concatenate([target["forecast"][bound] for target in forecast_targets]) for bound in ("low", "high")
            )
            coverage = compute_coverage(low, high, true_returns)
            score, constant_score = (
                compute_interval_score(low, high, true_returns),
                compute_best_constant_score(true_returns),
            )
            cells += [f"{coverage:.1%}", f"{score:.3g}", f"{constant_score:.3g}"]
            is_missed_by_column |= {
                "Coverage": not _MIN_COVERAGE <= coverage <= _MAX_COVERAGE,
                "Score": score >= constant_score,
            }
        rows.append(cells + ["–"] * (len(header) - len(cells)))
        alerts += [(row, header.index(column)) for column, is_missed in is_missed_by_column.items() if is_missed]
    note = (
        f"ρ is over the targets whose true returns varied, and its threshold is {_MIN_RHO}. Intervals are over those "
        f"that got a forecast. They should cover {_MIN_COVERAGE:.0%} to {_MAX_COVERAGE:.0%}, and score below the one "
        "constant interval that is best in hindsight."
    )
    return Table("forecast_returns against the related sources' true returns", header, rows, note, alerts)


def compute_coverage(low: Array, high: Array, true_returns: Array) -> float:
    return float(
        np.mean(
            (_round_returns(low) <= _round_returns(true_returns))
            & (_round_returns(true_returns) <= _round_returns(high))
        )
    )


def has_varied_returns(returns: Sequence[float] | Array) -> bool:
    return bool(np.ptp(_round_returns(returns)) > 0)


def compute_return_rho(predicted: Sequence[float] | Array, returns: Sequence[float] | Array) -> float:
    return float(compute_spearman(_round_returns(predicted), _round_returns(returns)))


def _round_returns(returns: Sequence[float] | Array) -> Array:
    """Round to `_DECIMALS` decimals, and convert the None of a results file back to NaN."""
    return np.array(returns, float).round(_DECIMALS)


def _format_median(values: Sequence[float] | Array) -> str:
    return f"{np.median(values):z.2f}" if len(values) else "–"
