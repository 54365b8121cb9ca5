"""Transition sampling. Single envs run these functions as Python; vector envs and learners compile them.

Random numbers are SplitMix64 hashes of a counter. The state of a stream is therefore one integer, and NumPy can compute
in blocks the same numbers that a compiled loop computes one at a time.
"""

from typing import Any, NamedTuple

import numpy as np

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_MIX_1, _MIX_2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_SHIFT_1, _SHIFT_2, _SHIFT_3 = np.uint64(30), np.uint64(27), np.uint64(31)
_DISCARDED_BITS = np.uint64(11)  # of 64, since a float64 has a 53-bit significand


class Tables(NamedTuple):
    """A `TabularMDP` as flat arrays. Single envs hold memoryviews, which Python indexes faster."""

    n_actions: int
    offsets: Any  # empty when every state and action has one outcome
    probability: Any
    next_state: Any
    reward: Any
    terminated: Any
    succeeded: Any
    start_states: Any
    start_cumulative: Any  # empty when starts are uniform
    legal: Any  # flattened `[n_states, n_actions]` mask; empty when every action is legal


def hash_counter(counter: Any) -> Any:
    bits = counter * _GOLDEN_GAMMA
    bits = (bits ^ (bits >> _SHIFT_1)) * _MIX_1
    bits = (bits ^ (bits >> _SHIFT_2)) * _MIX_2
    return bits ^ (bits >> _SHIFT_3)


def counter_to_uniform(counter: Any) -> Any:
    """Return the uniform number in [0, 1) at `counter`, a uint64 or an array of them."""
    return np.int64(hash_counter(counter) >> _DISCARDED_BITS) * 2.0**-53


def derive_initial_counters(seeds: Any) -> Any:
    """Return the initial counter of each seed's stream. Hashing separates the streams of consecutive seeds."""
    return hash_counter(np.array([seed % 2**64 for seed in seeds], np.uint64) + _MIX_1) >> np.uint64(1)


def get_outcome_span(tables: Tables, pair: int) -> tuple[int, int]:
    """Return the start and stop indices of the outcomes of `pair`, which is `state * n_actions + action`."""
    if len(tables.offsets) == 0:
        return pair, pair + 1
    return tables.offsets[pair], tables.offsets[pair + 1]


def is_legal(tables: Tables, pair: int) -> bool:
    return len(tables.legal) == 0 or bool(tables.legal[pair])


def get_outcome_probability(tables: Tables, outcome: int) -> float:
    """Return the probability of `outcome`, given that its action is executed."""
    return 1.0 if len(tables.offsets) == 0 else float(tables.probability[outcome])


def draw_outcome(tables: Tables, slip: float, state: int, action: int, uniform: float) -> int:
    """Return the index of the outcome that `uniform`, a number in [0, 1), selects."""
    n_actions = tables.n_actions
    executed_action = int(uniform / slip * n_actions) if uniform < slip else action
    pair = state * n_actions + executed_action
    if len(tables.offsets) == 0:
        return pair
    # Rescale the subinterval that selected `executed_action` to [0, 1), to reuse `uniform` for the outcome.
    residual = uniform / slip * n_actions - executed_action if uniform < slip else (uniform - slip) / (1 - slip)
    outcome: int = tables.offsets[pair]
    last = tables.offsets[pair + 1] - 1
    while outcome < last and residual >= tables.probability[outcome]:
        residual -= tables.probability[outcome]
        outcome += 1
    return outcome


def draw_start(tables: Tables, first: int, stop: int, uniform: float) -> int:
    """Return the state in `tables.start_states[first:stop]` that `uniform`, a number in [0, 1), selects."""
    if len(tables.start_cumulative) == 0:
        return int(tables.start_states[first + int(uniform * (stop - first))])
    last = stop - 1
    while first < last:
        middle = (first + last) // 2
        if uniform < tables.start_cumulative[middle]:
            last = middle
        else:
            first = middle + 1
    return int(tables.start_states[first])
