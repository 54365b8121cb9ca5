"""Compiled passes over transition counts."""

import math

from tasklib_envs.arrays import Array
from tasklib_envs.compiled import kernel
from tasklib_similarity.data.columns import ACTION, NEXT_STATE, STATE


@kernel
def find_first_invalid_row(rows: Array, counts: Array, rewards: Array, n_states: int, n_actions: int) -> int:
    """Return the index of the first row that is out of range, unsorted, or has an invalid count or reward, or −1."""
    previous_pair = 0
    for i in range(len(counts)):
        state, action, next_state = rows[i, STATE], rows[i, ACTION], rows[i, NEXT_STATE]
        pair = state * n_actions + action
        in_range = (0 <= state < n_states) & (0 <= action < n_actions) & (0 <= next_state < n_states)
        if not (in_range & (pair >= previous_pair) & (counts[i] > 0) & math.isfinite(rewards[i])):
            return i
        previous_pair = pair
    return -1


@kernel
def index_pairs(rows: Array, n_actions: int, offsets: Array) -> None:
    """Fill zeroed `offsets` so that pair `i` has the rows `offsets[i]:offsets[i + 1]`."""
    for i in range(len(rows)):
        offsets[rows[i, STATE] * n_actions + rows[i, ACTION] + 1] = i + 1
    for pair in range(1, len(offsets)):
        offsets[pair] = max(offsets[pair], offsets[pair - 1])


@kernel
def find_modal_next_states(rows: Array, counts: Array, max_counts: Array, next_states: Array) -> None:
    """Fill `next_states` with each pair's most frequent next state, and the zeroed `max_counts` with its count."""
    for i in range(len(counts)):
        state, action, next_state = rows[i, STATE], rows[i, ACTION], rows[i, NEXT_STATE]
        if counts[i] > max_counts[state, action]:
            max_counts[state, action], next_states[state, action] = counts[i], next_state
