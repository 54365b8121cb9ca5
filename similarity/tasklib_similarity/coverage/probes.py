"""The performance of each task's policy in every task, predicted from a short probe of each."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from tasklib_envs.adapters.wrapper_inspection import DEFAULT_EPISODE_LIMIT
from tasklib_envs.arrays import Array
from tasklib_similarity.coverage.tables import evaluate_by_task, penalize_non_finite
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.task_map import DEFAULT_TASK_MAP
from tasklib_similarity.data.transitions import replace_transitions
from tasklib_similarity.dynamics.tabular.consensus import Consensus
from tasklib_similarity.dynamics.tabular.count_pooling import pool_transitions
from tasklib_similarity.dynamics.tabular.evaluation_mdp import build_evaluation_mdp
from tasklib_similarity.dynamics.tabular.forecast import TabularForecast
from tasklib_similarity.dynamics.tabular.policy_values import compute_episode_returns
from tasklib_similarity.dynamics.tabular.prediction_fit import MAX_PSEUDO_COUNT
from tasklib_similarity.measures.registry import pairwise_distances

_MIN_POOLED_PSEUDO_COUNT = 0.9 * MAX_PSEUDO_COUNT  # the fitted pseudo-count from which the pooled model is accepted


class ProbedTasks:
    """A predicted model of each task, whose optimal policy approximates the result of training on that task.

    If tasks share their dynamics, the pooled counts of all probes estimate them far better than one probe does. A
    task is therefore predicted from the pooled counts if they fit it, and otherwise from the most similar probes.
    """

    def __init__(self, probes: Sequence[StateDict]) -> None:
        tasks = [TabularData(probe) for probe in probes]
        self._solved_tasks, self._mdps = [], []
        pooled_sources = _pool_probes(tasks)
        for task in tasks:
            forecast = _fit_forecast(task, pooled_sources)
            if (
                forecast.fit.pseudo_count < _MIN_POOLED_PSEUDO_COUNT
                or forecast.reward_fit.correction
                or not forecast.fit.is_accepted
            ):
                forecast = _fit_forecast(task, tasks)
            self._solved_tasks.append(TabularData({**forecast.target.state, "q": forecast.solution.q}))
            self._mdps.append(build_evaluation_mdp(forecast))

    def compute_returns(self) -> Array:
        """Return the undiscounted episode returns `[n_sources, n_targets]`."""

        def evaluate_policies(index: int, policies: Array) -> Array:
            episode_limit = self._solved_tasks[index].episode_limit or DEFAULT_EPISODE_LIMIT
            return compute_episode_returns(self._mdps[index], policies, episode_limit)

        return penalize_non_finite(evaluate_by_task(self._solved_tasks, evaluate_policies))

    def compute_value_gaps(self) -> Array:
        """Return `[n_tasks, n_tasks]`: the mean absolute difference between two tasks' optimal state values."""
        return pairwise_distances([task.state for task in self._solved_tasks], _compute_value_gap)


def _compute_value_gap(target: StateDict, source: StateDict) -> float:
    return float(np.abs(target["q"].max(axis=1) - source["q"].max(axis=1)).mean())


def _pool_probes(probes: Sequence[TabularData]) -> list[TabularData]:
    """Return one source with the pooled counts, or none if the state spaces are sparse or differ."""
    first = probes[0]
    if first.space.is_sparse or not all(first.space.equals(probe.space) for probe in probes):
        return []
    return [TabularData(replace_transitions(first.state, pool_transitions(probe.transitions for probe in probes)))]


def _fit_forecast(target: TabularData, probes: Sequence[TabularData]) -> TabularForecast:
    aligned_target, sources = DEFAULT_TASK_MAP.align_tasks(target, _filter_compatible_probes(target, probes))
    return Consensus(aligned_target, ((str(index), source) for index, source in enumerate(sources))).forecast


def _filter_compatible_probes(target: TabularData, probes: Sequence[TabularData]) -> Iterator[TabularData]:
    for probe in probes:
        with suppress(ValueError):
            DEFAULT_TASK_MAP.check_spaces(target.space, probe.space)
            if probe is not target:
                yield probe
