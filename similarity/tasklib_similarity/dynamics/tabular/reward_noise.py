"""Separation of reward noise from prediction error, when only mean rewards and their counts are stored."""

import numpy as np
from scipy.special import softmax

from tasklib_envs.arrays import Array

_PRIOR_COUNTS, _PRIOR_COUNT_PRIOR = np.array([0.0, 1, 3, 10, 30, 100, 1000]), np.array([0.58, *[0.07] * 6])


def estimate_prior_count(residuals: Array, counts: Array) -> float:
    """Return the ratio of reward variance to prediction error variance, from how `residuals` vary with `counts`."""
    variances = 1 + _PRIOR_COUNTS[:, None] / counts
    scales = np.mean(residuals**2 / variances, axis=1).clip(np.finfo(float).tiny)
    log_likelihoods = -(len(counts) * np.log(scales) + np.log(variances).sum(axis=1)) / 2
    posterior = softmax(log_likelihoods + np.log(_PRIOR_COUNT_PRIOR))
    prior_fraction = posterior @ (_PRIOR_COUNTS / (1 + _PRIOR_COUNTS))
    return float(prior_fraction / (1 - prior_fraction))
