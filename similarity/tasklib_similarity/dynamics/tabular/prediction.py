"""A prior's prediction of a target's transitions, before it is updated with the target's own counts."""

from typing import NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.transitions import Transitions

MAX_HYPOTHESES = 3  # for one state-action pair
# The predicted result of entering a state. `terminal_reward` is NaN if it is unknown.
LOCATION_PREDICTION = np.dtype(
    [("wall_probability", np.float64), ("termination_probability", np.float64), ("terminal_reward", np.float64)],
    align=True,
)


class TransitionPrediction(NamedTuple):
    """For each state-action pair, up to `MAX_HYPOTHESES` alternative distributions over outcomes.

    Attributes:
        states: the predicted states. Some of their actions may have no outcomes.
        outcomes: the action column holds `action * MAX_HYPOTHESES + hypothesis`. A count is the hypothesis's
            probability times the outcome's.
        sample_sizes: `[n_outcomes]`, the number of visits from which each outcome's hypothesis was estimated.
        locations: `[n_states]`, for each state, the lowest index of a state in the same location.
        location_predictions: `[n_states]` of `LOCATION_PREDICTION`.
        terminates_by_location: whether terminations are in `location_predictions`, and not in `outcomes`.
        reward_basis: `[n_outcomes, n_sources]`, each source's rewards minus the predicted ones. None unless the
            sources' rewards differ in many outcomes.
    """

    states: Array
    outcomes: Transitions
    sample_sizes: Array
    locations: Array
    location_predictions: Array
    terminates_by_location: bool
    reward_basis: Array | None = None

    def select_outcomes(self, indices: Array) -> TransitionPrediction:
        """Return the prediction with only the outcomes at `indices`, which may be a boolean mask."""
        basis = None if self.reward_basis is None else self.reward_basis[indices]
        outcomes = self.outcomes.select(indices)
        return self._replace(outcomes=outcomes, sample_sizes=self.sample_sizes[indices], reward_basis=basis)

    def replace_outcomes(self, **columns: Array) -> TransitionPrediction:
        """Return the prediction with new `counts` or `rewards` for its outcomes."""
        return self._replace(outcomes=self.outcomes._replace(**columns))


def create_empty_prediction(n_states: int) -> TransitionPrediction:
    return TransitionPrediction(
        states=np.empty(0, np.int64),
        outcomes=Transitions(np.empty((0, 4), np.int32), np.empty(0), np.empty(0)),
        sample_sizes=np.empty(0),
        locations=np.arange(n_states, dtype=np.int32),
        location_predictions=np.zeros(n_states, LOCATION_PREDICTION),
        terminates_by_location=False,
    )


def index_locations(features: Array, columns: tuple[int, ...]) -> Array:
    """Return for each state the first state with equal `features` in `columns`, or itself if those are −1."""
    locations = np.arange(len(features), dtype=np.int32)
    if columns:
        known_states = np.flatnonzero(features[:, columns[0]] >= 0)
        coordinates = features[known_states][:, columns].T
        keys = np.ravel_multi_index(tuple(coordinates), coordinates.max(axis=1, initial=0) + 1)
        _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
        locations[known_states] = known_states[first_indices][inverse]
    return locations
