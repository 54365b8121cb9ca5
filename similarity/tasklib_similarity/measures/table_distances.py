"""Carroll and Seppi's d_Q, d_R and d_P."""

from collections.abc import Sequence

import numpy as np

from tasklib_similarity.data.tabular import TabularData


def compute_squared_difference(target: TabularData, source: TabularData, key: str) -> float:
    """Return the mean squared difference between the tables under `key`."""
    return float(np.mean(np.square(target.get_table(key) - source.get_table(key)))) * target.space.stored_state_fraction


def compute_policy_difference(target: TabularData, source: TabularData) -> float:
    """Return the mean total-variation distance between two policies. A greedy policy is uniform over tied actions."""
    n_actions = count_actions([target, source])
    target_policy, source_policy = (
        target.compute_action_probabilities(n_actions),
        source.compute_action_probabilities(n_actions),
    )
    return (
        float(np.abs(target_policy - source_policy).sum()) / 2 / len(target_policy) * target.space.stored_state_fraction
    )


def count_actions(tasks: Sequence[TabularData]) -> int:
    """Return the action count. If every task is only an array of actions, infer it from their maximum."""
    for task in tasks:
        if task.space.n_actions is not None:
            return task.space.n_actions
    policies = [task.stored_policy for task in tasks if task.stored_policy is not None]
    return max((int(policy.max(initial=0)) + 1 for policy in policies), default=1)
