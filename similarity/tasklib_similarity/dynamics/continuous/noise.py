"""A nonparametric model of process noise, estimated from residuals so that it includes rare jumps."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from tasklib_envs.arrays import Array

_SAMPLE_SIZE = 4096
# The candidate weights of all the sources' residuals together, in units of one target residual.
_PSEUDO_COUNTS = np.array([0.5, 5, 50, 500, 5000])
_BIN_QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.99, 1)
_NEGLIGIBLE_NORM = 0.05  # of a residual, relative to their root mean square
_MAX_AUTOCORRELATION = 0.15
_MIN_PAIR_COUNT = 8


@dataclass(frozen=True, eq=False)
class NoisePosterior:
    """A Dirichlet process, centred on the sources' residuals and updated with the target's.

    Attributes:
        residuals: `[n, n_outputs]`, the target's followed by the sources'.
        target_count: the number of the target's residuals.
        pseudo_count_probabilities: the posterior over `_PSEUDO_COUNTS`.
    """

    residuals: Array
    target_count: int
    pseudo_count_probabilities: Array

    @classmethod
    def fit(cls, target_residuals: Array, source_residuals: Array) -> Self:
        """Weight `source_residuals` by how well they predict the norms of `target_residuals`."""
        probabilities = np.ones(len(_PSEUDO_COUNTS))
        if len(source_residuals):
            scale = np.sqrt(np.square(source_residuals).mean(axis=0)) + np.finfo(np.float32).tiny
            target_norms, source_norms = (
                np.linalg.norm(residuals / scale, axis=1) for residuals in (target_residuals, source_residuals)
            )
            edges = np.unique(np.quantile(source_norms, _BIN_QUANTILES).clip(_NEGLIGIBLE_NORM) * (1 + _NEGLIGIBLE_NORM))
            counts, source_counts = (
                np.bincount(edges.searchsorted(norms), minlength=len(edges) + 1)
                for norms in (target_norms, source_norms)
            )
            fractions = (source_counts + 1) / (source_counts + 1).sum()
            alphas, gammaln = np.outer(_PSEUDO_COUNTS, fractions), scipy.special.gammaln
            totals = alphas.sum(axis=1)
            log_likelihoods = (
                gammaln(totals) - gammaln(totals + counts.sum()) + (gammaln(alphas + counts) - gammaln(alphas)).sum(1)
            )
            probabilities = np.exp(log_likelihoods - log_likelihoods.max())
        return cls(
            np.vstack([target_residuals, source_residuals]), len(target_residuals), probabilities / probabilities.sum()
        )

    def compute_expected_residuals(self) -> Array:
        """Return `[n, n_outputs]` equally likely residuals, for the posterior mean of the distribution."""
        source_fraction = self.pseudo_count_probabilities @ (_PSEUDO_COUNTS / (_PSEUDO_COUNTS + self.target_count))
        return self._resample_residuals(
            self._build_weights(self.target_count * source_fraction / (1 - source_fraction))
        )

    def sample_residuals(self, rng: np.random.Generator) -> Array:
        """Return `[n, n_outputs]` equally likely residuals, for a distribution sampled from the posterior."""
        return self._resample_residuals(
            rng.gamma(self._build_weights(rng.choice(_PSEUDO_COUNTS, p=self.pseudo_count_probabilities)))
        )

    def _build_weights(self, pseudo_count: float) -> Array:
        source_count = len(self.residuals) - self.target_count
        return np.append(np.ones(self.target_count), np.full(source_count, pseudo_count / max(source_count, 1)))

    def _resample_residuals(self, weights: Array) -> Array:
        """Resample systematically, in order of magnitude, so that the tail is represented proportionally."""
        order = np.argsort(
            np.abs(self.residuals / (self.residuals.std(axis=0) + np.finfo(np.float32).tiny)).sum(axis=1)
        )
        cumulative = weights[order].cumsum()
        positions = (np.arange(_SAMPLE_SIZE) + 0.5) / _SAMPLE_SIZE * cumulative[-1]
        return np.asarray(self.residuals[order[cumulative.searchsorted(positions)]])


def find_independent_noise(residuals: Array, has_successor: Array) -> Array:
    """Return for each output whether its residuals are serially uncorrelated, like noise and unlike model error.

    Args:
        residuals: `[n_steps, n_outputs]`.
        has_successor: `[n_steps]`, true where the following row is the next step of the same episode.
    """
    rows = np.flatnonzero(has_successor[:-1])
    if len(rows) < _MIN_PAIR_COUNT:
        return np.ones(residuals.shape[1], bool)
    threshold = _MAX_AUTOCORRELATION + 2 / np.sqrt(len(rows))
    correlations = []
    for values in (residuals, np.abs(residuals)):
        ranks = scipy.stats.rankdata(values, axis=0) - (len(values) + 1) / 2
        correlations.append((ranks[rows] * ranks[rows + 1]).mean(axis=0) / np.square(ranks).mean(axis=0).clip(1))
    return np.asarray(np.max(correlations, axis=0) < threshold)
