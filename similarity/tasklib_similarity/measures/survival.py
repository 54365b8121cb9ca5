"""The "forecast" measure for survival tasks, in which every step has the same positive reward, as in CartPole.

The mean reward per step is then independent of the initial values, so d_T by reward cannot rank sources. They are
ranked by the episode returns of their policies instead.
"""

from collections.abc import Sequence

import numpy as np

from tasklib_envs import episode_statistics
from tasklib_envs.arrays import Array
from tasklib_similarity.data.empirical_mdp import solve_empirical_mdp
from tasklib_similarity.dynamics.tabular.evaluation_mdp import build_evaluation_mdp
from tasklib_similarity.dynamics.tabular.forecast import TabularForecast


def is_survival_task(forecast: TabularForecast) -> bool:
    """Return whether every transition of `forecast` has the same positive reward."""
    rewards = forecast.model.rewards
    return bool(rewards.min() == rewards.max() > 0)


def compute_survival_losses(forecast: TabularForecast, policies: Sequence[Array]) -> Array:
    """Return `1 − return / max_return` for each of `policies`, which are flat arrays of action probabilities."""
    mdp, horizon = build_evaluation_mdp(forecast), forecast.horizon
    optimal_policy = solve_empirical_mdp(mdp, forecast.target.gamma).policy
    tables = [policy.reshape(forecast.target.shape).astype(float) for policy in policies]
    returns = [
        episode_statistics(mdp, table / table.sum(axis=1, keepdims=True), horizon).total_reward for table in tables
    ]
    max_return = max(*returns, episode_statistics(mdp, optimal_policy, horizon).total_reward)
    losses: Array = 1 - np.array(returns) / max_return
    return losses
