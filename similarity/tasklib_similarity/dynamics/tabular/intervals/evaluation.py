"""The expected returns of many policies in one model."""

from collections.abc import Sequence

import numpy as np

from tasklib_envs import TabularMDP, episode_statistics
from tasklib_envs.arrays import Array
from tasklib_envs.solvers.monte_carlo import sample_episodes
from tasklib_similarity.dynamics.tabular.policy_values import compute_episode_returns

_MAX_EXACT_BACKUPS = 4_000_000  # outcomes times steps


def evaluate_policies(
    task: TabularMDP,
    policies: Sequence[Array],
    horizon: int,
    episode_count: int,
    rng: np.random.Generator | None = None,
) -> Array:
    """Return each policy's expected return: exact where that is cheap, and else from `episode_count` episodes.

    Args:
        policies: each `[S]` actions, or `[S, A]` probabilities.
        rng: if given, a Monte Carlo estimate is perturbed by its standard error.
    """
    returns = np.empty(len(policies))
    is_small = len(task.reward) * horizon <= _MAX_EXACT_BACKUPS
    is_batched = np.array([policy.ndim == 1 for policy in policies]) & is_small
    if is_batched.any():
        batch = np.array([policies[index] for index in np.flatnonzero(is_batched).tolist()])
        returns[is_batched] = compute_episode_returns(task, batch, horizon)
    for index in np.flatnonzero(~is_batched).tolist():
        if policies[index].ndim == 2:
            returns[index] = episode_statistics(task, policies[index], horizon).total_reward
        else:
            mean, standard_error, _ = sample_episodes(task, policies[index], horizon, episode_count)
            returns[index] = mean if rng is None else rng.normal(mean, standard_error)
    return returns
