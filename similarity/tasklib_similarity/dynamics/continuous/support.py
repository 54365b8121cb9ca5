"""The support of the data, outside which a model's predictions are extrapolations."""

import numpy as np
from scipy.spatial import KDTree

from tasklib_envs.arrays import Array
from tasklib_similarity.data.steps import select_evenly_spaced
from tasklib_similarity.dynamics.continuous.features import InputEncoder

SUPPORT_RADIUS = 2.0  # the maximum distance from the nearest observed state, in standard deviations
_RANGE_MARGIN = 0.1  # the maximum distance beyond the range of the observed states, as a fraction of that range
_MIN_MARGIN = 0.03  # in standard deviations, for a constant component
_DISTANCE_TOLERANCE = 0.2  # the relative error of the approximate nearest-neighbour search
_SPACING_SAMPLE_SIZE = 200


class DataSupport:
    """The region near the `[n, observation_size]` observed `states`."""

    def __init__(self, states: Array, encoder: InputEncoder) -> None:
        self.states, self._standardize = states, encoder.standardize
        margin = _RANGE_MARGIN * np.ptp(states, axis=0) + _MIN_MARGIN * encoder.std
        self._low, self._high = states.min(axis=0) - margin, states.max(axis=0) + margin
        self._tree = KDTree(self._standardize(states))
        sample = self._standardize(states[select_evenly_spaced(len(states), _SPACING_SAMPLE_SIZE)])
        self._median_spacing = float(np.median(self._tree.query(sample, [2])[0]))  # the first is the state itself

    def is_out_of_support(self, states: Array) -> Array:
        """Return a mask of the `states` far from all data, or beyond their range, where terminations are unknown."""
        is_out_of_range = ((states < self._low) | (states > self._high)).any(axis=1)
        return np.asarray(is_out_of_range | (self.compute_distances(states, SUPPORT_RADIUS) >= SUPPORT_RADIUS))

    def compute_distances(self, states: Array, max_distance: float) -> Array:
        """Return the standardized distances to the data, less their median spacing, clipped to [0, `max_distance`]."""
        distances, _ = self._tree.query(
            self._standardize(states), eps=_DISTANCE_TOLERANCE, distance_upper_bound=max_distance + self._median_spacing
        )
        return np.asarray((distances - self._median_spacing).clip(0, max_distance))
