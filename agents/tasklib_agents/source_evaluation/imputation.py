"""Imputation of the return of an interrupted episode.

Each complete episode that lasted longer is a donor. Its remaining rewards, adjusted for the difference between the two
episodes so far, are one estimate of the missing rewards.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.evaluation.episodes import Episode

# the assumed total lengths without a donor, as multiples of the current length
_LIFETIME_FACTORS = np.array([1.5, 3, np.inf])
_NO_DONOR_WEIGHT = 0.5
_MAX_REWARD_RATIO = 2.0
_DONOR_ERROR = 0.35  # the relative error of imputing a whole episode


class ReturnEstimate(NamedTuple):
    """A normal distribution."""

    mean: float
    variance: float


def impute_return(
    episode: Episode, donor_groups: Sequence[tuple[Sequence[Episode], float]], horizon: int, can_terminate: bool
) -> ReturnEstimate:
    """Return the distribution of the episode's return, which has no variance if the episode is complete.

    Args:
        donor_groups: complete episodes, and the total weight of each group.
        horizon: the target's time limit.
        can_terminate: whether any episode of the task is known to have terminated.
    """
    length, observed_return = len(episode.rewards), float(episode.rewards.sum())
    if episode.is_complete or length >= horizon:
        return ReturnEstimate(observed_return, 0.0)
    recent_rate = episode.rewards[length // 2 :].mean()
    lifetimes = np.minimum(length * _LIFETIME_FACTORS, horizon) if can_terminate else np.array([horizon])
    remainder_estimates = [recent_rate * (lifetimes - length)]
    weights = [np.full(len(lifetimes), _NO_DONOR_WEIGHT / len(lifetimes))]
    donor_weight = 0.0
    for donors, group_weight in donor_groups:
        for donor in (donor for donor in donors if len(donor.rewards) > length):
            remainder_estimates.append(_adjust_remainder(donor.rewards[:horizon], length, recent_rate))
            weights.append(np.full(2, group_weight / len(donors) / 2))
            donor_weight += group_weight / len(donors)
    if donor_weight and not can_terminate:  # donors then show how the rate of reward develops
        weights[0] *= length / horizon
    remainders = np.concatenate(remainder_estimates)
    probabilities = np.concatenate(weights) / np.concatenate(weights).sum()
    mean = float(probabilities @ remainders)
    relative_variance = _DONOR_ERROR**2 * (1 - length / horizon)
    variance = probabilities @ (np.square(remainders - mean) + relative_variance * np.square(remainders))
    return ReturnEstimate(observed_return + mean, float(variance))


def _adjust_remainder(donor_rewards: Array, length: int, recent_rate: float) -> Array:
    """Return the donor's rewards after `length` steps, once shifted and once scaled to the episode's recent rate."""
    donor_rate, remainder = donor_rewards[length // 2 : length].mean(), donor_rewards[length:]
    shifted = remainder.sum() + (recent_rate - donor_rate) * len(remainder)
    if donor_rate * remainder.sum() <= 0:
        return np.array([shifted, remainder.sum()])
    return np.array([shifted, remainder.sum() * np.clip(recent_rate / donor_rate, 0, _MAX_REWARD_RATIO)])
