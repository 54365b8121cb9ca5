"""The external ranking benchmark: early prediction of d_T by each measure, and of returns by `forecast_returns`."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import TypedDict

import numpy as np

from tasklib_benchmarks.experiments.external.ranking_trial import RELATED_SOURCE_COUNT, RankingTrial, sample_trial
from tasklib_benchmarks.reporting.statistics import compute_spearman
from tasklib_envs import episode_statistics, greedy_policy
from tasklib_envs.arrays import Array
from tasklib_similarity import NoEvidenceWarning, distances, forecast_returns
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.measures.forecast_learning import compute_noise_fraction

FORECAST = "Forecast"
RELATED, MIXED = "related", "mixed"


class TargetScores(TypedDict):
    """The scores on one target. Each list has an entry for each related source."""

    steps: int
    rho: dict[str, dict[str, float]]  # by library and measure
    is_ranked: dict[str, bool]  # by library: whether the forecast had evidence
    noise: float  # the fraction of the variance among the related sources' d_T that is sampling noise
    censored: float  # the fraction of d_T's runs that were censored
    returns: list[float]
    forecast: dict[str, list[float]]  # the columns of `forecast_returns`
    probe_only: list[float]  # the returns in the probe's empirical MDP


type RankingResults = dict[str, list[TargetScores]]  # by family


def run_ranking_trial(family: str, seed: int, max_run_count: int) -> TargetScores:
    return score_trial(sample_trial(family, seed, max_run_count), seed)


def score_trial(trial: RankingTrial, seed: int) -> TargetScores:
    sources, costs = list(trial.library.values()), trial.costs.mean(axis=1)
    # Shuffle the mixed library: ties favour the lower index, and the related sources have the lowest.
    libraries = {RELATED: np.arange(RELATED_SOURCE_COUNT), MIXED: np.random.default_rng(seed).permutation(len(sources))}
    rho, is_ranked = {}, {}
    with warnings.catch_warnings(action="ignore", category=NoEvidenceWarning):
        for library, indices in libraries.items():
            scores = {name: ranker(trial.probe, [sources[i] for i in indices]) for name, ranker in RANKERS.items()}
            rho[library] = {name: float(compute_spearman(values, costs[indices])) for name, values in scores.items()}
            is_ranked[library] = not np.isnan(scores[FORECAST]).any()
        table = forecast_returns(trial.probe, sources[:RELATED_SOURCE_COUNT])
    return {
        "steps": trial.steps,
        "rho": rho,
        "is_ranked": is_ranked,
        "noise": compute_noise_fraction(trial.costs[:RELATED_SOURCE_COUNT]),
        "censored": float(trial.censored.mean()),
        "returns": trial.returns[:RELATED_SOURCE_COUNT].tolist(),
        "forecast": {column: table[column].tolist() for column in table.columns},
        "probe_only": _evaluate_in_probe_model(TabularData(trial.probe), sources[:RELATED_SOURCE_COUNT]),
    }


def _score_by_source_start_value(_target: StateDict, sources: list[StateDict]) -> Array:
    """Return each source's negated start value in its own task, a baseline that ignores the target."""
    return np.array([-np.average(source["q"].max(axis=1), weights=source["starts"]) for source in sources])


def _evaluate_in_probe_model(probe: TabularData, sources: list[StateDict]) -> list[float]:
    policies = [greedy_policy(source["q"]) for source in sources]
    return [episode_statistics(probe.mdp, policy, probe.episode_limit).total_reward for policy in policies]


RANKERS: dict[str, Callable[[StateDict, list[StateDict]], Array]] = {
    FORECAST: partial(distances, measure="forecast"),
    "Forecast, policies only": partial(distances, measure="forecast", practice_steps=0),
    "Regret": partial(distances, measure="regret"),
    "d_Q": partial(distances, measure="q"),
    "d_P": partial(distances, measure="p"),
    "Own value": _score_by_source_start_value,
}
