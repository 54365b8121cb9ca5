"""Reward bonuses that depend on a state's distance from the data, in units of the mean absolute reward."""

from collections.abc import Callable

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.dynamics.continuous.support import SUPPORT_RADIUS, DataSupport

type Bonus = Callable[[DataSupport, Array], Array]  # from `[n, observation_size]` states to `[n]` bonuses

# The range of distances in which the novelty bonus grows, in standard deviations.
_MIN_NOVEL_DISTANCE, _MAX_NOVEL_DISTANCE = 0.3, 3.0


def compute_uncertainty_penalty(coverage: DataSupport, states: Array) -> Array:
    """Return -1 for each state outside the support of the data, and 0 for the others."""
    return np.where(coverage.compute_distances(states, _MAX_NOVEL_DISTANCE) >= SUPPORT_RADIUS, -1.0, 0.0)


def compute_novelty_bonus(coverage: DataSupport, states: Array) -> Array:
    """Return for each state a bonus that grows linearly with its distance from the data."""
    return np.asarray((coverage.compute_distances(states, _MAX_NOVEL_DISTANCE) - _MIN_NOVEL_DISTANCE).clip(0))


def compute_reward_scale(rewards: Array) -> float:
    return float(np.abs(rewards).mean()) or 1.0
