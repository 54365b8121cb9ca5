"""Bayesian linear regression, with a prior that is centred on a linear combination of known weights.

With features Φ, and for each output a centre w and directions B:

    y = Φ (w + B c + u) + ε,    c ~ N(0, I),    u ~ N(0, σ²/λ),    ε ~ N(0, σ²).

All outputs share the coefficients c. Each output's λ and σ maximize its marginal likelihood. With no directions, this
is ridge regression.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tasklib_envs.arrays import Array

_RIDGE_PENALTIES = 10.0 ** np.arange(-10, 7)  # the candidate values of λ
_EM_ITERATION_COUNT = 15  # expectation maximization alternates between c and (λ, σ)
_MIN_RELATIVE_VARIANCE = 1e-12  # relative to the mean of y²; smaller variances are rounding error
_EPSILON = 1e-30


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """The `[n_steps, n_features]` matrix Φ, with the eigendecomposition of ΦᵀΦ."""

    features: Array
    eigenvalues: Array
    eigenvectors: Array

    @classmethod
    def from_features(cls, features: Array) -> Self:
        eigenvalues, eigenvectors = np.linalg.eigh(features.T @ features)
        return cls(features, eigenvalues.clip(0), eigenvectors)


@dataclass(frozen=True, eq=False)
class RegressionPosterior:
    """The Gaussian posterior over the regression weights.

    Attributes:
        mean: `[n_features, n_outputs]`.
        noise_std: `[n_outputs]`, the estimates of σ.
        effective_errors: `[n_outputs]`, the root-mean-square error at which a fixed model would have the same
            likelihood as the regression's marginal likelihood.
        coefficient_factors: `[n_outputs, n_features, n_directions]`, a square root of the covariance due to c.
        correction_stds: `[n_features, n_outputs]`, the standard deviations of u along `eigenvectors`.
        eigenvectors: `[n_features, n_features]`, those of ΦᵀΦ.
    """

    mean: Array
    noise_std: Array
    effective_errors: Array
    coefficient_factors: Array
    correction_stds: Array
    eigenvectors: Array

    def sample_error(self, rng: np.random.Generator) -> Array:
        """Sample the difference between the true weights and `mean`."""
        coefficient_errors = self.coefficient_factors @ rng.standard_normal(self.coefficient_factors.shape[2])
        return np.asarray(
            coefficient_errors.T
            + self.eigenvectors @ (self.correction_stds * rng.standard_normal(self.correction_stds.shape))
        )


def fit_regression(
    design: DesignMatrix,
    outputs: Array,
    center: Array | None = None,
    directions: Array | None = None,
    min_noise_std: Array | float = 0,
) -> RegressionPosterior:
    """Fit the posterior over the weights.

    Args:
        design: the features Φ.
        outputs: `[n_steps, n_outputs]`, the regression targets y.
        center: `[n_features, n_outputs]`, the prior mean w. The default is the mean output, on the first feature.
        directions: `[n_outputs, n_features, n_directions]`, the matrices B. By default there are none.
        min_noise_std: a lower bound on σ, as a scalar or `[n_outputs]`.
    """
    features, (step_count, n_outputs) = design.features, outputs.shape
    if center is None:
        center = np.outer(np.eye(1, features.shape[1]), outputs.mean(axis=0))
    if directions is None:
        directions = np.empty((n_outputs, features.shape[1], 0))
    columns = np.concatenate([features @ directions, (outputs - features @ center).T[:, :, None]], axis=2)
    projected = design.eigenvectors.T @ (features.T @ columns)

    # `[n_penalties, n_outputs, n_directions + 1, n_directions + 1]`: the columns' Gram matrices, with u marginalized.
    shrinkage = 1 / (design.eigenvalues + _RIDGE_PENALTIES[:, None])
    gram_matrices = columns.mT @ columns - (projected.mT * shrinkage[:, None, None]) @ projected
    log_determinants = np.log1p(design.eigenvalues / _RIDGE_PENALTIES[:, None]).sum(axis=1, keepdims=True)
    min_variance = np.square(min_noise_std) + _MIN_RELATIVE_VARIANCE * np.square(outputs).mean(axis=0) + _EPSILON

    direction_count, output_indices = directions.shape[2], np.arange(n_outputs)
    coefficients, covariance_factor = np.zeros(direction_count), np.zeros((direction_count, direction_count))
    for _ in range(_EM_ITERATION_COUNT if direction_count else 1):
        residual_weights = np.append(-coefficients, 1)
        coefficient_variances = ((gram_matrices[..., :-1, :-1] @ covariance_factor) * covariance_factor).sum(
            axis=(2, 3)
        )
        squared_errors = gram_matrices @ residual_weights @ residual_weights + coefficient_variances
        variances = np.maximum(squared_errors / step_count, min_variance)
        effective_errors = np.sqrt(
            variances * np.exp((log_determinants + squared_errors.clip(0) / variances) / step_count - 1)
        )
        penalty_indices = effective_errors.argmin(axis=0)
        weighted_gram = (
            gram_matrices[penalty_indices, output_indices] / variances[penalty_indices, output_indices, None, None]
        ).sum(axis=0)
        precisions, eigenvectors = np.linalg.eigh(weighted_gram[:-1, :-1])
        covariance_factor = eigenvectors / np.sqrt(1 + precisions.clip(0))
        coefficients = covariance_factor @ (covariance_factor.T @ weighted_gram[:-1, -1])

    # A change in c moves the weights along B, less the part that u compensates for.
    corrections = design.eigenvectors @ (shrinkage[penalty_indices, :, None] * projected)
    effects = directions - corrections[:, :, :-1]
    mean = center + (corrections[:, :, -1] + effects @ coefficients).T
    noise_std = np.sqrt(squared_errors[penalty_indices, output_indices].clip(0) / step_count)
    correction_stds = np.sqrt(variances[penalty_indices, output_indices] * shrinkage[penalty_indices].T)
    return RegressionPosterior(
        mean, noise_std, effective_errors.min(axis=0), effects @ covariance_factor, correction_stds, design.eigenvectors
    )
