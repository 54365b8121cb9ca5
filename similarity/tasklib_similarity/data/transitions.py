"""The transition counts of a tabular task."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.columns import ACTION, NEXT_STATE, STATE, TERMINATED
from tasklib_similarity.data.state_dicts import TRANSITION_KEYS, StateDict, get_table_shape, require_key


class Transitions(NamedTuple):
    """The observed transitions of a tabular task, with their counts and mean rewards.

    Args:
        rows: `[n_rows, 4]` integers `(state, action, next_state, terminated)`. Those of a state dict are sorted by
            state and action.
        counts: `[n_rows]`, the visit count or pseudo-count of each row.
        rewards: `[n_rows]`, the mean reward of each row.
    """

    rows: Array
    counts: Array
    rewards: Array

    @classmethod
    def concatenate(cls, parts: Iterable[Transitions]) -> Transitions:
        """Concatenate several sets of transitions.

        Args:
            parts: at least one set.

        Returns:
            All rows in the order of `parts`, so they may be neither sorted nor distinct.
        """
        return cls(*(np.concatenate(columns) for columns in zip(*parts, strict=True)))

    @property
    def state(self) -> Array:
        """`[n_rows]`, the state indices."""
        return self.rows[:, STATE]

    @property
    def action(self) -> Array:
        """`[n_rows]`, the action indices."""
        return self.rows[:, ACTION]

    @property
    def next_state(self) -> Array:
        """`[n_rows]`, the indices of the next states."""
        return self.rows[:, NEXT_STATE]

    @property
    def terminated(self) -> Array:
        """`[n_rows]`, whether each transition terminated its episode."""
        return self.rows[:, TERMINATED].astype(bool)

    def compute_pair_indices(self, n_actions: int) -> Array:
        """Compute the flat index of each row's state-action pair.

        Args:
            n_actions: the task's number of actions.

        Returns:
            `[n_rows]`, the values of `state * n_actions + action`.
        """
        return self.state.astype(np.int64) * n_actions + self.action

    def count_pair_visits(self, n_actions: int) -> Array:
        """Count the visits of each row's state-action pair.

        Args:
            n_actions: the task's number of actions.

        Returns:
            `[n_rows]`, the sum of `counts` over all rows of the same pair.
        """
        pairs = self.compute_pair_indices(n_actions)
        return np.bincount(pairs, self.counts)[pairs]

    def select(self, indices: Array | slice) -> Transitions:
        """Select rows.

        Args:
            indices: row indices, a `[n_rows]` mask or a slice.

        Returns:
            The selected transitions.
        """
        return Transitions(self.rows[indices], self.counts[indices], self.rewards[indices])

    def merge_duplicates(self) -> Transitions:
        """Merge equal rows, by summing their counts and averaging their rewards.

        Returns:
            Transitions with sorted, distinct rows.
        """
        keys = np.ravel_multi_index(tuple(self.rows.T), self.rows.max(axis=0, initial=0) + 1)
        _, first_indices, merged_indices = np.unique(keys, return_index=True, return_inverse=True)
        counts = np.bincount(merged_indices, self.counts)
        total_rewards = np.bincount(merged_indices, self.counts * self.rewards)
        return Transitions(self.rows[first_indices], counts.astype(self.counts.dtype), total_rewards / counts)

    def state_dict(self) -> dict[str, Array]:
        """Convert the transitions to their stored form.

        Returns:
            The arrays under the keys "transitions", "transition_counts" and "transition_rewards".
        """
        return dict(zip(TRANSITION_KEYS, self, strict=True))


def read_transitions(state: StateDict) -> Transitions:
    """Return the transitions of `state`, validated because compiled code does not check bounds."""
    from tasklib_similarity.data.count_kernels import find_first_invalid_row  # imports numba, which is slow

    rows, counts, rewards = (
        np.require(require_key(state, key), dtype, ("C", "W"))
        for key, dtype in zip(TRANSITION_KEYS, (np.int32, np.int64, np.float64), strict=True)
    )
    if rows.shape != (counts.size, 4) or not counts.shape == rewards.shape == (len(rows),):
        raise ValueError(
            "'transitions' needs four columns, and a count and a mean reward for each row, "
            f"but the shapes are {rows.shape}, {counts.shape} and {rewards.shape}"
        )
    if (index := find_first_invalid_row(rows, counts, rewards, *get_table_shape(state))) >= 0:
        raise ValueError(
            f"transition {index}, {rows[index].tolist()}, is out of range, out of order, "
            "or has no positive count and finite reward"
        )
    return Transitions(rows, counts, rewards)


def replace_transitions(state: StateDict, transitions: Transitions) -> dict[str, Any]:
    """Return a copy of `state` with `transitions`, and without the "usual_next" derived from the old ones."""
    return {key: value for key, value in state.items() if key != "usual_next"} | transitions.state_dict()
