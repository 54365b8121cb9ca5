"""The posterior of the fraction of a task's outcomes or locations that have changed."""

import numpy as np
from scipy.special import softmax

_RATES = np.geomspace(1e-4, 0.99, 41)
_LOG_STANDARD_DEVIATION = 0.8  # of the rate around `expected_rate`
_OUTLIER_PROBABILITY = 0.1  # the weight of the prior's log-uniform component


def sample_change_rate(changed_count: int, tested_count: int, expected_rate: float, rng: np.random.Generator) -> float:
    """Sample the rate, given that `changed_count` of `tested_count` items have changed.

    The prior is log-normal around `expected_rate`, mixed with a log-uniform tail so that a few changes can override it.
    """
    log_normal = softmax(-((np.log(_RATES / expected_rate) / _LOG_STANDARD_DEVIATION) ** 2) / 2)
    prior = (1 - _OUTLIER_PROBABILITY) * log_normal + _OUTLIER_PROBABILITY / len(_RATES)
    log_likelihoods = changed_count * np.log(_RATES) + (tested_count - changed_count) * np.log1p(-_RATES)
    return float(rng.choice(_RATES, p=softmax(np.log(prior) + log_likelihoods)))
