"""The states that the TPM's effects can reach in one task, given the features that its locations have revealed."""

import numpy as np

from tasklib_agents.base.encoding import StateEncoder
from tasklib_agents.base.experience import find_visited_states
from tasklib_agents.tpm.effects import FeatureFunctions
from tasklib_envs.arrays import Array
from tasklib_similarity.data.transitions import Transitions

_MAX_UNVISITED_STATES = 50_000  # that get a prediction


class ReachabilitySearch:
    """One incremental breadth-first search, from the states whose successors a newly visited state can change.

    Args:
        encoder: converts between state indices and features.
        starts: `[n_states]`, the counts of initial states.
        is_predicted: `[n_states]`, the states that earlier searches have expanded.
    """

    def __init__(
        self,
        encoder: StateEncoder,
        functions: FeatureFunctions,
        observed: Transitions,
        starts: Array,
        is_predicted: Array,
    ) -> None:
        self._encoder, self._functions = encoder, functions
        self._is_visited, self._is_predicted = find_visited_states(observed, starts), is_predicted
        self._locations = np.full(len(is_predicted), -1)
        if functions.space.revealed:
            known_states = np.flatnonzero(self._is_visited | is_predicted)
            self._locations[known_states] = self._index_locations(encoder.decode_features(known_states))
            is_arrival = starts > 0
            has_moved = self._locations[observed.state] != self._locations[observed.next_state]
            is_arrival[observed.next_state[has_moved]] = True
            self._visited_locations, first_indices = np.unique(self._locations[is_arrival], return_index=True)
            self._arrival_states = np.flatnonzero(is_arrival)[first_indices]

    def expand_states(self, effects: Array, successors: Array, include_unreachable: bool) -> tuple[Array, Array]:
        """Return the states whose `successors` are missing or may be outdated, and their `[n, n_effects]` successors.

        `include_unreachable` adds the states that no effect leads to, since a later episode may start in one.
        """
        is_new = (self._is_visited | (include_unreachable and not self._functions.space.revealed)) & ~self._is_predicted
        states = frontier = np.flatnonzero(is_new | self._find_location_predecessors(is_new, successors))
        capacity = _MAX_UNVISITED_STATES - np.count_nonzero(self._is_predicted & ~self._is_visited)
        predicted_states = np.flatnonzero(self._is_predicted)
        successor_batches: list[Array] = [np.empty((0, len(effects)), int)]
        while len(frontier):
            before = self._encoder.decode_features(frontier)
            after = self._fill_revealed_features(before, self._functions.apply(effects, before))
            reached = self._encoder.encode_features(after.reshape(-1, before.shape[1]), create=True)
            successor_batches.append(reached.reshape(after.shape[:2]))
            reached = np.unique(reached[reached >= 0])
            frontier = reached[~np.isin(reached, np.append(predicted_states, states), kind="table")][: max(capacity, 0)]
            states, capacity = np.append(states, frontier), capacity - len(frontier)
        return states, np.vstack(successor_batches)

    def _find_location_predecessors(self, is_new: Array, successors: Array) -> Array:
        """Return a mask of the predicted states with a successor that is unknown, or in a new state's location."""
        is_predecessor = np.zeros(len(is_new), bool)
        if self._functions.space.revealed and is_new.any():
            is_affected = np.append(np.isin(self._locations, self._locations[is_new]), True)  # index −1 is unknown
            is_predecessor[self._is_predicted] = is_affected[successors[self._is_predicted]].any(axis=1)
        return is_predecessor

    def _fill_revealed_features(self, before: Array, after: Array) -> Array:
        """Set the revealed features in `after` of each move into a visited location to those observed on arrival."""
        if revealed := list(self._functions.space.revealed):
            locations = self._index_locations(after)
            indices = np.searchsorted(self._visited_locations, locations).clip(max=len(self._arrival_states) - 1)
            is_move = self._functions.has_location_changed(before[:, None], after)
            is_known = (self._visited_locations[indices] == locations) & is_move
            states, effects = np.nonzero(is_known)
            arrival_features = self._encoder.decode_features(self._arrival_states[indices[is_known]])
            after[states[:, None], effects[:, None], revealed] = arrival_features[:, revealed]
        return after

    def _index_locations(self, features: Array) -> Array:
        space = self._functions.space
        coordinates = [features[..., feature] for feature in space.place]
        return np.asarray(np.ravel_multi_index(coordinates, np.take(space.sizes, space.place)))
