"""The posterior of the target's start distribution."""

import numpy as np
from scipy.special import softmax

from tasklib_envs.arrays import Array
from tasklib_similarity.dynamics.tabular.outcomes import compute_log_likelihoods

# The candidate pseudo-counts of the sources' start distribution, and their prior probabilities
_PSEUDO_COUNTS, _PRIOR = np.array([0.1, 3.0, 100.0, np.inf]), np.array([0.02, 0.02, 0.06, 0.9])


def compute_start_weights(target_counts: Array, source_counts: Array, rng: np.random.Generator | None = None) -> Array:
    """Return Dirichlet weights `[S]`: `target_counts` plus a pseudo-count times the frequencies of `source_counts`.

    The pseudo-count is the MAP candidate given `target_counts`, or with `rng` a sample from the posterior.
    """
    if not source_counts.any():
        return target_counts.astype(float)
    frequencies, is_observed = source_counts / source_counts.sum(), target_counts > 0
    pseudo_counts = np.minimum(_PSEUDO_COUNTS, source_counts.sum())
    arguments = np.zeros(is_observed.sum(), np.int64), target_counts[is_observed], frequencies[is_observed]
    log_likelihoods = [compute_log_likelihoods(*arguments, count).sum() for count in pseudo_counts]
    posterior = softmax(np.log(_PRIOR) + log_likelihoods)
    pseudo_count = pseudo_counts[posterior.argmax()] if rng is None else rng.choice(pseudo_counts, p=posterior)
    weights: Array = target_counts + pseudo_count * frequencies
    return weights
