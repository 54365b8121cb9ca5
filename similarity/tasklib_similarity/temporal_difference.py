"""The Q-learning update, shared by the agents and by the simulated learning of the "forecast" measure."""

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.compiled import inline

DEFAULT_LEARNING_RATE = 0.3


@inline
def best_value(q: Array, state: int) -> float:
    """Return the maximum action value of a state.

    Args:
        q: action values `[n_states, n_actions]`.
        state: a row index of `q`. Compiled code does not check its bounds.

    Returns:
        The maximum of `q[state]`.
    """
    row = np.uint64(state)
    if q.shape[1] == 4:  # unrolled for the grid envs
        return float(max(max(q[row, 0], q[row, 1]), max(q[row, 2], q[row, 3])))
    max_value: float = q[row, 0]
    for action in range(1, q.shape[1]):
        max_value = max(max_value, q[row, action])
    return max_value


@inline
def compute_q_learning_target(q: Array, reward: float, next_state: int, terminated: bool, gamma: float) -> float:
    return reward if terminated else reward + gamma * best_value(q, next_state)


@inline
def apply_td_update(q: Array, state: int, action: int, td_target: float, learning_rate: float) -> None:
    pair = np.uint64(state), np.uint64(action)
    q[pair] += learning_rate * (td_target - q[pair])
