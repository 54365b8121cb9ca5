"""The performance of each learned task's policy in every task, estimated from stored transitions."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tasklib_envs import greedy_policy
from tasklib_envs.arrays import Array
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.task_kind import TaskKind, detect_state_kind
from tasklib_similarity.data.task_map import DEFAULT_TASK_MAP
from tasklib_similarity.measures.registry import MeasureLike, pairwise_distances


def build_coverage_table(states: Sequence[StateDict], measure: MeasureLike | None = None, **options: Any) -> Array:
    """Return scores `[n_sources, n_tasks]`, where higher is better and an incompatible source has the minimum.

    By default, a score is the discounted value of the source's policy in the task's learned model, averaged over its
    visited states. With a `measure`, or if any task has no tabular model, it is the negative distance.
    """
    tasks = [TabularData(state) for state in states]
    if measure is None and options:
        raise TypeError(f"the option {min(options)!r} needs a measure, but measure is None")
    if measure is None and all(_has_tabular_model(task) for task in tasks):
        return penalize_non_finite(
            evaluate_by_task(tasks, lambda index, policies: _compute_policy_values(tasks[index], policies))
        )
    return penalize_non_finite(-pairwise_distances(states, measure or _select_fallback_measure(states), **options).T)


def evaluate_by_task(tasks: Sequence[TabularData], evaluate_policies: Callable[[int, Array], Array]) -> Array:
    """Return scores `[n_sources, n_tasks]`, with NaN where the source and the task have no state in common.

    Args:
        evaluate_policies: takes a task's index and `[n_policies, n_states]` actions, aligned with that task's states.
    """
    table = np.full((len(tasks), len(tasks)), np.nan)
    policies: dict[int, Array] = {}
    for column, task in enumerate(tasks):
        if column == 0 or task.space.is_sparse or not task.space.equals(tasks[column - 1].space):
            policies = _align_policies(task, tasks)
        table[list(policies), column] = evaluate_policies(column, np.array(list(policies.values())))
    return table


def penalize_non_finite(table: Array) -> Array:
    """Replace each non-finite score by the minimum finite score minus the range of the finite scores."""
    is_finite = np.isfinite(table)
    if not is_finite.any():
        raise ValueError(f"the measure gives no finite distance between any two of the {len(table)} entries")
    min_score, max_score = table[is_finite].min(), table[is_finite].max()
    return np.where(is_finite, table, min_score - (max_score - min_score or 1.0))


def _has_tabular_model(task: TabularData) -> bool:
    return detect_state_kind(task.state) is not TaskKind.CONTINUOUS and task.has_transitions


def _select_fallback_measure(states: Sequence[StateDict]) -> str:
    kinds = {detect_state_kind(state) for state in states}
    if kinds <= {TaskKind.OBJECTS}:
        return "effects"
    return "q" if TaskKind.CONTINUOUS not in kinds and all("q" in state for state in states) else "forecast"


def _compute_policy_values(task: TabularData, policies: Array) -> Array:
    from tasklib_similarity.dynamics.tabular.policy_values import compute_mean_values

    view = TabularData(task.state)  # a new view, so that its cached MDP is freed on return
    return compute_mean_values(view.mdp, policies, task.gamma, np.unique(view.transitions.state))


def _align_policies(task: TabularData, sources: Sequence[TabularData]) -> dict[int, Array]:
    """Return, by index, the policy of each compatible source in the states of `task`."""
    policies = {}
    for index, source in enumerate(sources):
        with suppress(ValueError):
            policies[index] = _get_modal_actions(DEFAULT_TASK_MAP.map_source(task.space, source))
    return policies


def _get_modal_actions(source: TabularData) -> Array:
    """Return the most probable action in each state."""
    if source.stored_policy is None:
        return greedy_policy(source.q)
    return np.asarray(source.compute_action_probabilities(source.shape[1]).argmax(axis=1))
