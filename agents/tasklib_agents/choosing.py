"""Action selection for compiled rules. `random` is a one-element array with the counter of a random stream."""

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.compiled import inline
from tasklib_envs.core.sampling import counter_to_uniform, hash_counter
from tasklib_similarity.temporal_difference import best_value

__all__ = ["best_value", "sample_uniform", "select_epsilon_greedy"]

# `_TIE_BREAK_TABLE[bucket, bitmask]` is an action in a subset of four. It is uniform, since 1 to 4 all divide 12.
_BUCKET_COUNT = 12
_ACTION_SUBSETS = [[action for action in range(4) if bitmask >> action & 1] or [0] for bitmask in range(16)]
_TIE_BREAK_TABLE = np.array(
    [[subset[bucket % len(subset)] for subset in _ACTION_SUBSETS] for bucket in range(_BUCKET_COUNT)], np.uint8
)


@inline
def sample_uniform(random: Array) -> float:
    """Advance the counter in `random`, and return a uniform sample from [0, 1)."""
    random[0] += np.uint64(1)
    return float(counter_to_uniform(random[0]))


@inline
def select_epsilon_greedy(q: Array, state: int, epsilon: float, random: Array) -> int:
    """Select an ε-greedy action from one 64-bit draw.

    The high 32 bits decide whether to explore. The low 32 bits select the random action, or break ties uniformly.
    """
    random[0] += np.uint64(1)
    bits = hash_counter(random[0])
    low_bits, n_actions = np.int64(bits & np.uint64(2**32 - 1)), q.shape[1]
    if np.int64(bits >> np.uint64(32)) < np.int64(epsilon * 2.0**32):
        return int(low_bits * n_actions >> 32)
    row, max_value = np.uint64(state), best_value(q, state)
    if n_actions == 4:  # branchless, since one branch misprediction costs more than the whole selection
        tie_mask = 0
        for action in range(4):
            tie_mask |= (q[row, action] == max_value) << action
        return int(_TIE_BREAK_TABLE[np.uint64(low_bits * _BUCKET_COUNT >> 32), np.uint64(tie_mask)])
    tie_count = 0
    for action in range(n_actions):
        tie_count += q[row, action] == max_value
    ties_to_skip, selected_action = low_bits * tie_count >> 32, 0
    for action in range(n_actions - 1):
        ties_to_skip -= q[row, action] == max_value
        selected_action += ties_to_skip >= 0
    return selected_action
