"""The interval score of 90% prediction intervals (Gneiting and Raftery, 2007)."""

import numpy as np

from tasklib_envs.arrays import Array

TAIL_PROBABILITY = 0.05  # on each side of the interval


def compute_interval_score(low: Array | float, high: Array | float, true_values: Array) -> float:
    """Compute the mean of each interval's width plus 20 times its distance from the true value. Lower is better."""
    distances = np.maximum(low - true_values, 0) + np.maximum(true_values - high, 0)
    return float(np.mean(high - low + distances / TAIL_PROBABILITY))


def compute_best_constant_score(true_values: Array) -> float:
    """Compute the lowest score of any constant interval. Its bounds are quantiles of `true_values`."""
    low, high = np.quantile(true_values, [TAIL_PROBABILITY, 1 - TAIL_PROBABILITY], method="inverted_cdf")
    return compute_interval_score(low, high, true_values)
