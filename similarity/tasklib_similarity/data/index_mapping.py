"""Reindexing a source's tables and transitions by a target's states and actions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.core.policies import to_action_probabilities
from tasklib_similarity.data.spaces import NO_ROW, SPACE_KEYS, UNKNOWN_FEATURE, StateSpace
from tasklib_similarity.data.state_dicts import PartialStateDict, StateDict, load_full_state
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.transitions import Transitions

_TABLE_KEYS = ("q", "r", "visits", "action_mask")
# A pair is dropped unless more than this fraction of its visits lead to mapped states. Otherwise its rare outcomes
# would appear to be its typical ones.
_MIN_MAPPED_FRACTION = 0.5


@dataclass(frozen=True, eq=False)
class IndexMapping:
    """The index arrays of a `TaskMap` for one target and one source.

    Attributes:
        rows: `[n_target_states]`, the source row of each target row, or `NO_ROW`.
        actions: `[n_target_actions]`, the source action of each target action.
        keeps_other_arrays: whether arrays of unknown meaning, such as a network's weights, remain valid.
    """

    target: StateSpace
    source: StateSpace
    rows: Array
    actions: Array
    keeps_other_arrays: bool

    def apply(self, state: StateDict) -> StateDict:
        """Return the source's state dict `state` in the target's space. Unloaded arrays are mapped lazily."""
        if isinstance(state, PartialStateDict):
            return PartialStateDict(
                self._map_state_dict(dict(state)), lambda: self._map_state_dict(dict(load_full_state(state)))
            )
        return self._map_state_dict(state)

    def _map_state_dict(self, state: StateDict) -> dict[str, Any]:
        result = {
            key: value
            for key, value in state.items()
            if key not in SPACE_KEYS and (self.keeps_other_arrays or not isinstance(value, np.ndarray))
        }
        result |= {key: self.target.metadata[key] for key in SPACE_KEYS if key in self.target.metadata}
        for key in state.keys() & _TABLE_KEYS:
            result[key] = self._map_table(state[key], 0)
        if "starts" in state:
            result["starts"] = self._map_rows(state["starts"], 0)
        if "policy" in state:
            result["policy"] = self._map_policy(np.asarray(state["policy"]))
        if "usual_next" in state:
            result["usual_next"] = self._map_modal_next_states(state["usual_next"])
        if "features" in state:
            result["features"] = self._map_features(np.asarray(state["features"]))
        if "transitions" in state:
            result |= self._map_transitions(TabularData(state)).state_dict()
        return result

    @cached_property
    def _matched_rows(self) -> Array:
        """The target rows that have a source row."""
        return np.flatnonzero(self.rows != NO_ROW)

    @cached_property
    def _target_rows(self) -> Array:
        """`[n_source_states]`, the first target row that maps to each source row, or `NO_ROW`."""
        source_rows, first = np.unique(self.rows[self._matched_rows], return_index=True)
        target_rows = np.full(self.source.table_shape[0], NO_ROW, np.int32)
        target_rows[source_rows] = self._matched_rows[first]
        return target_rows

    def _map_rows(self, values: Array, fill_value: float) -> Array:
        values = np.asarray(values)
        if len(values) != self.source.table_shape[0]:
            raise ValueError(f"the state dict has {self.source.table_shape[0]} states, but an array of {len(values)}")
        result = np.full((len(self.rows), *values.shape[1:]), fill_value, values.dtype)
        result[self._matched_rows] = values[self.rows[self._matched_rows]]
        return result

    def _map_table(self, values: Array, fill_value: float) -> Array:
        return self._map_rows(values, fill_value).take(self.actions, axis=1)

    def _map_policy(self, policy: Array) -> Array:
        """Map `policy`, with uniform probabilities in the states where no mapped action has any probability."""
        n_actions = self.source.n_actions or len(self.actions)
        weights = self._map_table(to_action_probabilities(policy, len(policy), n_actions), 0)
        weights[~weights.any(axis=1)] = 1
        probabilities: Array = weights / weights.sum(axis=1, keepdims=True)
        is_deterministic = policy.ndim == 1 and (probabilities.max(axis=1) == 1).all()
        return probabilities.argmax(axis=1) if is_deterministic else probabilities

    def _map_features(self, features: Array) -> Array:
        if self.target.is_sparse:
            return self.target.features
        is_visited = self._map_rows(features[:, 0] != UNKNOWN_FEATURE, False)
        return np.where(is_visited[:, None], self.target.features, UNKNOWN_FEATURE)

    def _map_modal_next_states(self, modal_next_states: Array) -> Array:
        source_table = self._map_table(modal_next_states, NO_ROW)
        state, action = np.nonzero(source_table != NO_ROW)
        target_table = np.full(source_table.shape, NO_ROW, np.int32)
        target_table[state, action] = self._map_next_states(state, source_table[state, action])
        return target_table

    def _map_next_states(self, states: Array, source_next_states: Array) -> Array:
        """Return the target rows of `source_next_states`. A self-loop in the source remains one at `states`."""
        return np.where(source_next_states == self.rows[states], states, self._target_rows[source_next_states])

    def _map_transitions(self, source: TabularData) -> Transitions:
        """Copy to each state-action pair of the target the transitions of its source pair."""
        transitions, offsets = source.transitions, source.indexed_transitions.offsets
        source_pairs = (self.rows[self._matched_rows, None] * source.shape[1] + self.actions).ravel()
        outcome_counts = source.indexed_transitions.n_outcomes[source_pairs]
        pair = np.repeat(np.arange(len(outcome_counts)), outcome_counts)
        index_in_pair = np.arange(len(pair)) - (np.cumsum(outcome_counts) - outcome_counts)[pair]
        transition_indices = offsets[source_pairs][pair] + index_in_pair

        state, action = self._matched_rows[pair // len(self.actions)], pair % len(self.actions)
        next_state = self._map_next_states(state, transitions.next_state[transition_indices])
        counts = transitions.counts[transition_indices]
        is_mapped = next_state != NO_ROW
        is_pair_mapped = np.bincount(pair, counts * is_mapped) > _MIN_MAPPED_FRACTION * np.bincount(pair, counts)
        mask = is_mapped & is_pair_mapped[pair]
        rows = np.column_stack([state, action, next_state, transitions.terminated[transition_indices]]).astype(np.int32)
        return Transitions(rows[mask], counts[mask], transitions.rewards[transition_indices][mask])
