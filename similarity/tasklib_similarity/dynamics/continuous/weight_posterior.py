"""The posterior over the target's regression weights, around the best-fitting sources' weights."""

from typing import NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.steps import Steps
from tasklib_similarity.dynamics.continuous.geometry import StateGeometry
from tasklib_similarity.dynamics.continuous.regression import DesignMatrix, RegressionPosterior, fit_regression
from tasklib_similarity.dynamics.continuous.source_models import SourceModels

_MAX_BLENDED_SOURCES = 24  # so that the cost grows only linearly with the library
_MAX_NOISE_CORRECTION = 2.0
_EPSILON = 1e-60
_NEGLIGIBLE_ERROR = 0.03  # relative to an output's magnitude in the library
_MIN_NOISE_FRACTION = 0.6  # of a source model's noise. A lower noise would let the blend fit the sources' errors.
_OUTPUT_GROUPS = slice(-1), slice(-1, None)  # the dynamics and the reward, which are blended separately


class WeightPosterior(NamedTuple):
    """The result of `fit_weights`.

    Attributes:
        posteriors: one for each group of outputs.
        normalized_errors: `[n_sources, n_outputs]`, of each source's model on the target's steps.
        source_order: the indices of the blended sources, best first.
        noise_correction: `[n_outputs - 1]`, the factors that restore the residual variance that the fit absorbed.
    """

    posteriors: list[RegressionPosterior]
    normalized_errors: Array
    source_order: Array
    noise_correction: Array

    @property
    def mean(self) -> Array:
        return np.hstack([posterior.mean for posterior in self.posteriors])


def fit_weights(
    source_models: SourceModels, has_library: bool, steps: Steps, geometry: StateGeometry
) -> WeightPosterior:
    """Fit the weights to `steps`. Without a library, `source_models` supplies only the features."""
    design = DesignMatrix.from_features(source_models.features(steps.observations, steps.actions))
    outputs = geometry.compute_outputs(steps)
    normalized_errors = _compute_normalized_errors(source_models, design.features @ source_models.weights, outputs)
    source_order = np.argsort(normalized_errors.mean(axis=1), kind="stable")[:_MAX_BLENDED_SOURCES]
    if has_library:
        weights, noise = source_models.weights[source_order], source_models.noise_stds[source_order[0]]
        posteriors = [
            _blend_weights(design, outputs[:, group], weights[..., group], noise[group]) for group in _OUTPUT_GROUPS
        ]
    else:
        posteriors = [fit_regression(design, outputs)]
    residuals = outputs - design.features @ np.hstack([posterior.mean for posterior in posteriors])
    noise = np.hstack([posterior.noise_std for posterior in posteriors])
    correction = noise / np.sqrt(np.square(residuals).mean(axis=0) + _EPSILON)
    return WeightPosterior(posteriors, normalized_errors, source_order, correction[:-1].clip(1, _MAX_NOISE_CORRECTION))


def _compute_normalized_errors(source_models: SourceModels, predictions: Array, outputs: Array) -> Array:
    """Return the squared error beyond each source's noise, over the summed mean squares of prediction and output."""
    errors = np.square(predictions - outputs).mean(axis=1) - np.square(source_models.noise_stds)
    scales = np.square(predictions).mean(axis=1) + np.square(outputs).mean(axis=0)
    scales += _NEGLIGIBLE_ERROR**2 * np.square(
        source_models.geometry.compute_outputs(source_models.reference_steps)
    ).mean(axis=0)
    return np.asarray(errors.clip(0) / np.where(scales > 0, scales, 1))


def _blend_weights(design: DesignMatrix, outputs: Array, weights: Array, noise: Array) -> RegressionPosterior:
    """Regress around `weights[0]`, along its differences from the other sources, whose scales fall with their rank."""
    directions = (weights[1:] - weights[0]).T * (1 / np.sqrt(np.arange(1, len(weights))))
    return fit_regression(design, outputs, weights[0], directions, _MIN_NOISE_FRACTION * noise)
