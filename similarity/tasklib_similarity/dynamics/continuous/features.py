"""The regression features that all tasks' models share."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics.pairwise import rbf_kernel

from tasklib_envs.arrays import Array
from tasklib_similarity.data.continuous_spaces import ContinuousSpaces
from tasklib_similarity.data.steps import Steps
from tasklib_similarity.dynamics.continuous.geometry import StateGeometry

_CENTERS_PER_INPUT, _MAX_CENTERS = 40, 400
_ACTION_SCALE = 0.3  # dynamics are nearly linear in the action, so the kernel is wide in it
_MIN_EIGENVALUE = 1e-12  # relative to the largest; smaller eigenvalues are rounding error
_MAX_MAGNITUDE = 20.0  # in standard deviations; prevents overflow in rollouts outside the data


@dataclass(frozen=True, eq=False)
class InputEncoder:
    """Encodes a state and an action as model inputs: the standardized state, followed by the encoded action."""

    spaces: ContinuousSpaces
    geometry: StateGeometry
    mean: Array
    std: Array

    @classmethod
    def fit(cls, spaces: ContinuousSpaces, geometry: StateGeometry, steps: Steps) -> Self:
        states = steps.observations
        std = np.where(np.ptp(states, axis=0), states.std(axis=0), 1)
        std[geometry.cosine_indices] = std[geometry.sine_indices] = np.sqrt(
            1 / 2
        )  # that of a uniformly distributed angle
        return cls(spaces, geometry, states.mean(axis=0), std)

    def standardize(self, states: Array) -> Array:
        return np.asarray((states - self.mean) / self.std).clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)

    def __call__(self, states: Array, actions: Array) -> Array:
        return np.hstack(
            [
                self.standardize(self.geometry.advance_half_step(states)),
                _ACTION_SCALE * self.spaces.encode_actions(actions),
            ]
        )


@dataclass(frozen=True, eq=False)
class KernelFeatures:
    """A constant, the encoded inputs, and the Nyström features of a Gaussian kernel on those inputs.

    The square of each angle is also a feature. It is a common cost term, and its kink at ±π is poorly approximated
    by a smooth kernel.

    Attributes:
        kernel_columns: the indices of the inputs `x` that the kernel depends on.
        exponents: `[n_columns + 2, n_centers]`. Its product with `(1, x, |x|²)` is `-gamma * |x - center|²`.
        whitening: `[n_centers, n_kernel_features]`, which maps the kernel's values at the centres to features.
    """

    encoder: InputEncoder
    kernel_columns: Array
    exponents: Array
    whitening: Array

    @classmethod
    def from_centers(cls, encoder: InputEncoder, kernel_columns: Array, centers: Array, width: float) -> Self:
        """Build the features of a kernel whose `width` is a multiple of the typical norm of a standardized state."""
        gamma = 1 / (2 * width**2 * len(encoder.mean))
        exponents = -gamma * np.vstack([np.square(centers).sum(axis=1), -2 * centers.T, np.ones(len(centers))])
        eigenvalues, eigenvectors = np.linalg.eigh(rbf_kernel(centers, gamma=gamma))
        is_significant = eigenvalues > _MIN_EIGENVALUE * eigenvalues[-1]
        return cls(
            encoder, kernel_columns, exponents, eigenvectors[:, is_significant] / np.sqrt(eigenvalues[is_significant])
        )

    def __call__(self, states: Array, actions: Array) -> Array:
        linear, kernel = self.compute_parts(states, actions)
        return np.hstack([linear, kernel @ self.whitening])

    def compute_parts(self, states: Array, actions: Array) -> tuple[Array, Array]:
        """Return the linear features, and the kernel's unwhitened values at the centres."""
        inputs = self.encoder(states, actions)
        kernel_inputs, ones = inputs[:, self.kernel_columns], np.ones((len(inputs), 1))
        exponents = (
            np.hstack([ones, kernel_inputs, np.square(kernel_inputs).sum(axis=1, keepdims=True)]) @ self.exponents
        )
        angle_components = states[:, self.encoder.geometry.angle_indices].clip(-1, 1)
        return np.hstack([ones, inputs, np.square(np.arccos(angle_components))]), np.exp(exponents, out=exponents)

    def split_weights(self, weights: Array) -> tuple[Array, Array]:
        """Convert `weights` to weights on the two results of `compute_parts`, which need no whitening."""
        n_linear = len(weights) - self.whitening.shape[1]
        return weights[:n_linear], self.whitening @ weights[n_linear:]


def select_kernel_centers(inputs: Array) -> Array:
    """Select well-separated rows of `inputs` by k-means++ seeding."""
    count = min(_CENTERS_PER_INPUT * inputs.shape[1], _MAX_CENTERS, len(inputs))
    return np.asarray(kmeans_plusplus(inputs, count, random_state=0, n_local_trials=1)[0])
