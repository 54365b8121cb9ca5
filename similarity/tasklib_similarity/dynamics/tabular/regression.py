"""Bayesian linear regression, averaged over several sparse priors and noise variances."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from tasklib_envs.arrays import Array


class CoefficientPrior(NamedTuple):
    """Independent Gaussian coefficients with the standard deviations `scales`. A scale of 0 excludes its feature."""

    scales: Array
    probability: float


class _Eigenbasis(NamedTuple):
    """`directions @ z` has the prior's distribution for a standard normal `z`, and makes the Gram matrix diagonal."""

    directions: Array
    eigenvalues: Array
    moments: Array


class CoefficientPosterior:
    """The posterior of `w` in `y = X w + noise`, which is a mixture of Gaussians.

    Args:
        gram: `X.T @ X`.
        moments: `X.T @ y`.
        variances: the candidates for the variance of the noise.
        log_likelihoods: for each of `variances`, that of `y` if `w` is 0, plus the candidate's log prior.

    Attributes:
        probabilities: `[priors, variances]`, the posterior probability of each component.
        mode: the mean of the most probable component.
        covariance_factor: `F` such that `F @ F.T` is that component's covariance, over its noise variance.
    """

    def __init__(
        self, gram: Array, moments: Array, priors: Sequence[CoefficientPrior], variances: Array, log_likelihoods: Array
    ) -> None:
        self._bases, self._variances = [_compute_eigenbasis(gram, moments, prior.scales) for prior in priors], variances
        log_evidence = np.array([_compute_log_evidence(basis, variances) for basis in self._bases])
        log_priors = np.log([[prior.probability] for prior in priors])
        self.probabilities: Array = softmax(log_evidence + log_likelihoods + log_priors)
        prior_index = int(self.probabilities.sum(axis=1).argmax())
        self.mode, self.covariance_factor = self._solve_component(
            prior_index, int(self.probabilities[prior_index].argmax())
        )

    def sample_coefficients(self, rng: np.random.Generator) -> Array:
        component = rng.choice(self.probabilities.size, p=self.probabilities.ravel())
        prior_index, variance_index = divmod(component, len(self._variances))
        mean, factor = self._solve_component(prior_index, variance_index)
        coefficients: Array = mean + factor @ rng.normal(0, np.sqrt(self._variances[variance_index]), factor.shape[1])
        return coefficients

    def _solve_component(self, prior_index: int, variance_index: int) -> tuple[Array, Array]:
        directions, eigenvalues, moments = self._bases[prior_index]
        precisions = eigenvalues + self._variances[variance_index]
        return directions @ (moments / precisions), directions / np.sqrt(precisions)


def list_single_feature_priors(base_scales: Array, scales: Array, probability: float) -> list[CoefficientPrior]:
    """Return a prior for each nonzero entry of `scales`, added to `base_scales`. `probability` is their sum."""
    rows = np.diag(scales)[scales > 0]
    return [CoefficientPrior(base_scales + row, probability / len(rows)) for row in rows]


def _compute_eigenbasis(gram: Array, moments: Array, scales: Array) -> _Eigenbasis:
    active = np.flatnonzero(scales)
    eigenvalues, eigenvectors = np.linalg.eigh(gram[np.ix_(active, active)] * np.outer(scales[active], scales[active]))
    directions = np.zeros((len(scales), len(active)))
    directions[active] = scales[active, None] * eigenvectors
    return _Eigenbasis(directions, eigenvalues.clip(0), moments @ directions)


def _compute_log_evidence(basis: _Eigenbasis, variances: Array) -> Array:
    """Return the log Bayes factor against `w = 0`, for each of `variances`."""
    ratios = 1 + basis.eigenvalues / variances[:, None]
    log_evidence: Array = (basis.moments**2 / (variances[:, None] ** 2 * ratios) - np.log(ratios)).sum(axis=1) / 2
    return log_evidence
