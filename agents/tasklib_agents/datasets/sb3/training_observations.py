"""Whether a model was trained under `VecNormalize`, whose statistics its own file does not hold."""

from typing import Any, NamedTuple

import numpy as np

from tasklib_envs.arrays import Array

_MAX_STEP_RATIO = 5.0  # of a change in one step to the largest change observed
_START_MARGIN = 3.0  # around the observed starts, in such largest changes
_MAX_DISTANCE_RATIO = 4.0  # of the Mahalanobis distance to the largest among the task's own observations
RELIABLE_ROW_COUNT = 300  # fewer transitions underestimate the largest change
_MIN_ROWS_PER_FEATURE = 10
_REGULARIZATION = 1e-10


class TrainingObservations(NamedTuple):
    """The two observations that a model keeps from its training, each `[envs, ...]` or None.

    An on-policy model has `original` only under `VecNormalize`. An off-policy model always has it. There it is the
    raw form of `last_observation` under `VecNormalize`, and otherwise the observation one step earlier.
    """

    last_observation: Any
    original: Any
    is_off_policy: bool

    @property
    def proves_normalization(self) -> bool:
        return not self.is_off_policy and isinstance(self.original, np.ndarray) and self.original.dtype.kind == "f"

    def implies_normalization(self, observations: Array, next_observations: Array, starts: Array) -> bool:
        """Return whether `last_observation` is implausible in a task with these `[rows, size]` transitions."""
        if not (isinstance(self.last_observation, np.ndarray) and isinstance(self.original, np.ndarray)):
            return False
        last, original = (
            values.reshape(-1, observations.shape[1]) for values in (self.last_observation, self.original)
        )
        max_change = np.abs(next_observations - observations).max(axis=0)
        max_change *= np.sqrt(max(RELIABLE_ROW_COUNT / len(observations), 1))
        is_far_jump = np.abs(last - original) > _MAX_STEP_RATIO * max_change
        margin = _START_MARGIN * max_change + np.ptp(starts, axis=0)
        is_unlike_starts = (last < starts.min(axis=0) - margin) | (last > starts.max(axis=0) + margin)
        is_implausible = (is_far_jump & is_unlike_starts & (max_change > 0)).any(axis=1)
        samples = np.vstack([observations, next_observations, starts])
        distances = _compute_distances(samples, np.vstack([last, original, samples]))
        is_implausible |= distances[: len(last)] > _MAX_DISTANCE_RATIO * distances[len(last) :].max()
        return bool(is_implausible.mean() > 1 / 2)


def _compute_distances(samples: Array, points: Array) -> Array:
    """Return Mahalanobis distances from `samples`. Given enough rows, squared features detect a unit circle."""
    varies = np.ptp(samples, axis=0) > 0
    mean, deviation = samples.mean(axis=0)[varies], samples.std(axis=0)[varies]
    powers = (1, 2) if len(samples) >= _MIN_ROWS_PER_FEATURE * 2 * len(mean) else (1,)
    features, point_features = (
        np.hstack([((rows[:, varies] - mean) / deviation) ** power for power in powers]) for rows in (samples, points)
    )
    covariance = np.atleast_2d(np.cov(features.T)) + _REGULARIZATION * np.eye(features.shape[1])
    offsets = point_features - features.mean(axis=0)
    return np.asarray(np.sqrt((offsets * np.linalg.solve(covariance, offsets.T).T).sum(axis=1)))
