"""Inference of successful terminations, for tasks that give no `info["is_success"]`."""

import math

import numpy as np
from numpy.typing import ArrayLike

REWARD_RTOL = 1e-6  # admits rewards that were averaged, or rounded to float32


def infer_success_threshold(termination_rewards: ArrayLike, step_rewards: ArrayLike) -> float:
    """Return the minimum reward of a successful termination, or infinity if every termination is a failure.

    A termination is a success if the rewards favour it, relative to the median non-terminal reward:

    - If the median is positive, as in CartPole, a success has a higher reward than every non-terminal step.
    - Otherwise, every termination with a positive reward is a success, such as FrozenLake's goal.
    - If there is none, the termination with the maximum reward is a success unless that reward is below the median,
      which makes CliffWalking's goal a success. If the median is 0, it must also exceed the reward of some other
      termination, which excludes the holes of a lake with no goal.

    Args:
        termination_rewards: the rewards of the outcomes that terminate an episode.
        step_rewards: the rewards of the other outcomes.
    """
    terminal_rewards, nonterminal_rewards = np.asarray(termination_rewards, float), np.asarray(step_rewards, float)
    if not terminal_rewards.size:
        return math.inf
    median_step_reward = float(np.median(nonterminal_rewards)) if nonterminal_rewards.size else 0.0
    max_reward = float(terminal_rewards.max())
    if median_step_reward > 0:
        return float(nonterminal_rewards.max()) * (1 + REWARD_RTOL)
    if max_reward > 0:
        return math.ulp(0.0)
    threshold = max_reward * (1 + REWARD_RTOL)
    is_at_least_median = max_reward >= median_step_reward * (1 + REWARD_RTOL)
    is_preferred = median_step_reward < 0 or terminal_rewards.min() < threshold
    return threshold if is_at_least_median and is_preferred else math.inf
