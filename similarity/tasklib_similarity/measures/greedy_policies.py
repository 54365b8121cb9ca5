"""Compact representations of greedy policies. Bitsets give d_P between all pairs of many tables.

In one state, two policies that are uniform over the greedy action sets A and B have the agreement
|A ∩ B| / max(|A|, |B|). Let the sizes of all such sets be k_1 < k_2 < …, and let 1 / k be 0 after the last. Then

    1 / max(|A|, |B|) = Σ_i (1 / k_i − 1 / k_(i+1)) × [|A| ≤ k_i] × [|B| ≤ k_i]

Each size k_i therefore needs one population count of A ∩ B, over the states in which both sets have at most that size.
"""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.compiled import count_bits, inline, kernel
from tasklib_similarity.data.tabular import POLICY_TOLERANCE, TabularData

_WORD_BITS = 64  # one bit per state
_BLOCK_ROWS = 16  # stay in the cache while the other rows are streamed
_GRID_ACTION_COUNT = 4  # passed as a constant, so that the compiler unrolls and vectorizes the loops
_CHUNK_COUNT = 8  # the tables are split into this many jobs for the thread pool


def to_compact_policy(task: TabularData, n_actions: int) -> Array:
    """Return `TabularData.policy` as a flat float32 array."""
    if task.stored_policy is not None:
        return task.compute_action_probabilities(n_actions).astype(np.float32).ravel()
    policy = np.empty(task.q.size, np.float32)
    _write_greedy_policy(task.q.ravel(), n_actions, policy)
    return policy


def compute_greedy_agreements(tables: Sequence[Array], executor: Executor) -> Array:
    """Return `[n_tables, n_tables]`: the agreement summed over states, or NaN if any table has a non-finite value."""
    n_tables, (n_states, n_actions) = len(tables), tables[0].shape
    greedy_bits, tie_count_bits = np.zeros((2, n_tables, n_actions, math.ceil(n_states / _WORD_BITS)), np.uint64)

    def encode_tables(indices: Array) -> None:
        for index in indices:
            _encode_table(tables[index].ravel(), greedy_bits[index], tie_count_bits[index], np.empty((2, _WORD_BITS)))

    list(executor.map(encode_tables, np.array_split(np.arange(n_tables), _CHUNK_COUNT)))
    if np.bitwise_count(tie_count_bits).sum() < n_tables * n_states:
        return np.full((n_tables, n_tables), np.nan)
    sizes = np.flatnonzero(tie_count_bits.any(axis=(0, 2))) + 1
    agreements, state_mask = np.zeros((n_tables, n_tables)), np.zeros_like(tie_count_bits[:, :1])
    weights = 1 / sizes - np.append(1 / sizes[1:], 0)
    for size, weight in zip(sizes, weights, strict=True):
        state_mask |= tie_count_bits[:, size - 1, None]
        add_block = partial(_add_shared_bits, (greedy_bits & state_mask).reshape(n_tables, -1), weight, agreements)
        list(executor.map(add_block, range(0, n_tables, _BLOCK_ROWS)))
    return agreements + np.tril(agreements, -1).T


@inline
def _find_ties(q: Array, state: int, n_actions: int) -> tuple[float, float]:
    """Return the threshold for a greedy action and the count of such actions, which is 0 if a value is not finite."""
    offset, max_value, nan_unless_finite, tie_count = state * n_actions, -np.inf, 0.0, 0.0
    for action in range(n_actions):
        max_value = max(max_value, q[np.uint64(offset + action)])
        nan_unless_finite += q[np.uint64(offset + action)] * 0.0
    threshold = max_value - POLICY_TOLERANCE * abs(max_value) + nan_unless_finite
    for action in range(n_actions):
        tie_count += q[np.uint64(offset + action)] >= threshold
    return threshold, tie_count


@kernel
def _write_greedy_policy(q: Array, n_actions: int, out: Array) -> None:
    if n_actions == _GRID_ACTION_COUNT:
        _write_greedy_rows(q, _GRID_ACTION_COUNT, out)
    else:
        _write_greedy_rows(q, n_actions, out)


@inline
def _write_greedy_rows(q: Array, n_actions: int, out: Array) -> None:
    for state in range(len(q) // n_actions):
        threshold, tie_count = _find_ties(q, state, n_actions)
        probability = 1 / tie_count
        for action in range(n_actions):
            pair = np.uint64(state * n_actions + action)
            out[pair] = probability * (q[pair] >= threshold)


@kernel
def _encode_table(q: Array, greedy_bits: Array, tie_count_bits: Array, scratch: Array) -> None:
    """Set each finite state's bit in `greedy_bits[action]` and in `tie_count_bits[tie_count − 1]`."""
    if len(greedy_bits) == _GRID_ACTION_COUNT:
        _encode_rows(q, _GRID_ACTION_COUNT, greedy_bits, tie_count_bits, scratch)
    else:
        _encode_rows(q, len(greedy_bits), greedy_bits, tie_count_bits, scratch)


@inline
def _encode_rows(q: Array, n_actions: int, greedy_bits: Array, tie_count_bits: Array, scratch: Array) -> None:
    thresholds, tie_counts = scratch[0], scratch[1]
    for word in range(greedy_bits.shape[1]):
        values = q[word * _WORD_BITS * n_actions : (word + 1) * _WORD_BITS * n_actions]
        n_states = len(values) // n_actions
        for state in range(n_states):
            thresholds[state], tie_counts[state] = _find_ties(values, state, n_actions)
        for action in range(n_actions):
            greedy_word = tie_count_word = np.uint64(0)
            for state in range(n_states):
                is_greedy = values[np.uint64(state * n_actions + action)] >= thresholds[state]
                greedy_word |= np.uint64(is_greedy) << np.uint64(state)
                tie_count_word |= np.uint64(tie_counts[state] == action + 1) << np.uint64(state)
            greedy_bits[action, word], tie_count_bits[action, word] = greedy_word, tie_count_word


@kernel
def _add_shared_bits(bits: Array, weight: float, sums: Array, start: int) -> None:
    """Add the weighted population counts to the lower triangle of `sums`, in `_BLOCK_ROWS` rows from `start`."""
    stop = min(start + _BLOCK_ROWS, len(bits))
    for other in range(stop):
        for row in range(max(start, other), stop):
            shared = np.uint64(0)
            for word in range(bits.shape[1]):
                shared += count_bits(bits[np.uint64(row), word] & bits[np.uint64(other), word])
            sums[row, other] += weight * shared
