"""Allocation of real steps to sources, by the knowledge gradient and early stopping."""

import numpy as np
import scipy

from tasklib_agents.source_evaluation.posterior import ReturnPosterior
from tasklib_envs.arrays import Array

_DRAW_COUNT = 500
_MIN_BEST_PROBABILITY = 0.02  # below which an episode is interrupted
_MIN_EPISODE_STEPS = 20
_MAX_LENGTH_FACTOR = 4  # times the typical length, beyond which an unpromising episode is interrupted on any budget
_SUFFICIENT_EPISODE_COUNT = 1.0  # for each competitive source


def select_by_knowledge_gradient(posterior: ReturnPosterior) -> int:
    """Return the source whose next episode is expected to improve the final choice most: the knowledge gradient."""
    if len(posterior.mean) == 1:
        return 0
    second, first = np.argsort(posterior.mean)[-2:]
    competitors = np.where(np.arange(len(posterior.mean)) == first, second, first)
    variances = posterior.deviation**2
    shifts = np.abs(variances - posterior.covariance[np.arange(len(competitors)), competitors])
    changes = shifts / np.sqrt(variances + posterior.episode_variance) + np.finfo(float).tiny
    z = -np.minimum(np.abs(posterior.mean - posterior.mean[competitors]), 30 * changes) / changes
    return int(np.argmax(changes * (z * scipy.special.ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))))


def should_interrupt(
    posterior: ReturnPosterior,
    source: int,
    episode_steps: int,
    remaining_steps: int,
    typical_length: float,
    rng: np.random.Generator,
) -> bool:
    """Return whether a running episode has used its fraction of the steps, or its source is unlikely to be the best.

    A partial episode is much less informative, so none is interrupted while each competitive source can have one,
    unless it is both unpromising and far longer than the others.
    """
    probabilities = _compute_best_probabilities(posterior, rng)
    competitor_count = np.count_nonzero(np.delete(probabilities, source) > _MIN_BEST_PROBABILITY)
    if episode_steps < _MIN_EPISODE_STEPS or remaining_steps < _MIN_EPISODE_STEPS or not competitor_count:
        return False
    effective_source_count = 1 / np.square(probabilities).sum()
    is_unpromising = probabilities[source] < _MIN_BEST_PROBABILITY
    is_overlong = is_unpromising and episode_steps > _MAX_LENGTH_FACTOR * typical_length
    if remaining_steps >= _SUFFICIENT_EPISODE_COUNT * effective_source_count * typical_length and not is_overlong:
        return False
    has_used_allocation = episode_steps >= (episode_steps + remaining_steps) / effective_source_count
    return bool(has_used_allocation or is_unpromising) and select_by_knowledge_gradient(posterior) != source


def _compute_best_probabilities(posterior: ReturnPosterior, rng: np.random.Generator) -> Array:
    draws = rng.multivariate_normal(
        posterior.mean, posterior.covariance, _DRAW_COUNT, check_valid="ignore", method="eigh"
    )
    return np.bincount(draws.argmax(axis=1), minlength=len(posterior.mean)) / _DRAW_COUNT
