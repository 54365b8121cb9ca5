"""The coverage of `forecast_returns`' intervals in the external benchmark, by the length of the probe."""

import warnings
from typing import TypedDict

import numpy as np

from tasklib_agents import QLearning, collect
from tasklib_benchmarks.execution.jobs import spawn_seed
from tasklib_benchmarks.experiments.external.families import sample_case, train_source_states
from tasklib_benchmarks.experiments.external.ranking_report import (
    compute_coverage,
    compute_return_rho,
    has_varied_returns,
)
from tasklib_benchmarks.experiments.external.ranking_trial import RELATED_SOURCE_COUNT, compute_true_returns
from tasklib_benchmarks.experiments.interval_scores import compute_interval_score
from tasklib_benchmarks.reporting.document import Section, Table
from tasklib_similarity import NoEvidenceWarning, forecast_returns

PROBE_KINDS = ("Q-learning", "random actions")


class TargetForecasts(TypedDict):
    """The sources' true `returns`, and the rows of `forecast_returns` by probe kind and probe length."""

    returns: list[float]
    tables: dict[str, dict[str, list[list[float]]]]


type CoverageResults = dict[str, list[TargetForecasts]]  # by family


def forecast_target(family: str, seed: int, lengths: tuple[int, ...]) -> TargetForecasts:
    case = sample_case(family, seed, RELATED_SOURCE_COUNT)
    library = train_source_states(case.related, seed)
    tables: dict[str, dict[str, list[list[float]]]] = {kind: {} for kind in PROBE_KINDS}
    with warnings.catch_warnings(action="ignore", category=NoEvidenceWarning):
        for length in lengths:
            q_learning_probe = QLearning(case.target(), spawn_seed(seed, 0, 0)).learn(length).build_task_state()
            for kind, probe in zip(
                PROBE_KINDS, (q_learning_probe, collect(case.target(), None, length, seed)), strict=True
            ):
                tables[kind][str(length)] = forecast_returns(probe, library).to_numpy().tolist()
    return {"returns": compute_true_returns(case, library).tolist(), "tables": tables}


def build_coverage_report(results: CoverageResults) -> Section:
    text = (
        f"Each seed draws a target and {RELATED_SOURCE_COUNT} related sources. Each cell has the number of targets "
        "that got a forecast and, over those, the coverage of the 90% intervals, their interval score, and the median "
        "ρ of the forecasts with the true returns where those varied."
    )
    return Section("The field's coverage", text, [_build_table(results, kind) for kind in PROBE_KINDS])


def _build_table(results: CoverageResults, kind: str) -> Table:
    lengths = list(next(iter(results.values()))[0]["tables"][kind])
    rows = [
        [family, *(_summarize_probes(targets, kind, length) for length in lengths)]
        for family, targets in results.items()
    ]
    return Table(f"Probes by {kind}", ["Family", *(f"{int(length):,} steps" for length in lengths)], rows)


def _summarize_probes(targets: list[TargetForecasts], kind: str, length: str) -> str:
    tables = np.array([target["tables"][kind][length] for target in targets], float)
    has_forecast = ~np.isnan(tables).all(axis=(1, 2))
    if not has_forecast.any():
        return "0"
    returns = np.array([target["returns"] for target in targets])[has_forecast]
    means, low, high = np.moveaxis(tables[has_forecast], 2, 0)
    rho = [
        compute_return_rho(row, true_returns)
        for row, true_returns in zip(means, returns, strict=True)
        if has_varied_returns(true_returns)
    ]
    coverage, score = compute_coverage(low, high, returns), compute_interval_score(low, high, returns)
    return f"{has_forecast.sum()}; {coverage:.0%}; {score:.3g}; {f'{np.median(rho):z.2f}' if rho else '–'}"
