"""Conversion of transition lists and transition matrices to one flat table of outcomes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tasklib_envs.arrays import Array

_LIST_FORMAT = "P[state][action] must list (probability, next_state, reward, terminated)"


class Outcomes(NamedTuple):
    """Arrays with one entry for each outcome, sorted by `pair`, which is `state * n_actions + action`."""

    n_states: int
    n_actions: int
    pair: Array
    probability: Array
    next_state: Array
    reward: Array
    terminated: Array


def read_lists(P: Any, first_state: int = 0, first_action: int = 0) -> Outcomes:
    """Convert toy-text transition lists, whose indices start at `first_state` and `first_action`."""
    try:
        actions_by_state = [P[first_state + state] for state in range(len(P))]
        rows = [
            (state, action, probability, next_state - first_state, reward, terminated)
            for state, actions in enumerate(actions_by_state)
            for action in range(len(actions))
            for probability, next_state, reward, terminated in actions[first_action + action]
        ]
        table = np.array(rows, float).reshape(len(rows), 6)
    except (LookupError, TypeError, ValueError) as error:
        raise TypeError(
            f"{_LIST_FORMAT}, but this {type(P).__name__} does not ({error!r}). "
            "For matrices, use TabularMDP.from_arrays"
        ) from None
    if not actions_by_state:
        raise ValueError("P has no states")
    n_actions = len(actions_by_state[0])
    for state, actions in enumerate(actions_by_state):
        if len(actions) != n_actions:
            raise ValueError(f"state {state} has {len(actions)} actions, but state 0 has {n_actions}")
    states, action_indices, probability, next_state, reward, terminated = table.T
    pair, is_possible = (states * n_actions + action_indices).astype(np.int64), probability != 0
    columns = (column[is_possible] for column in (pair, probability, next_state, reward, terminated != 0))
    return Outcomes(len(actions_by_state), n_actions, *columns)


def read_matrices(transitions: Any, rewards: Any, terminal: ArrayLike | None) -> Outcomes:
    """Convert the arguments of `TabularMDP.from_arrays`."""
    matrix = _to_pair_matrix("transitions", transitions)
    n_states = matrix.shape[1]
    n_actions = matrix.shape[0] // n_states
    entries, is_terminal = matrix.tocoo(), _to_terminal_mask(terminal, n_states)
    is_included = (entries.data != 0) & ~is_terminal[entries.row // n_actions]
    pair, next_state, probability = entries.row[is_included], entries.col[is_included], entries.data[is_included]
    reward = _gather_rewards(rewards, pair, next_state, n_states, n_actions)

    # Every action in a terminal state is a self-loop with reward 0.
    terminal_pairs = np.flatnonzero(is_terminal.repeat(n_actions))
    pair, next_state = np.append(pair, terminal_pairs), np.append(next_state, terminal_pairs // n_actions)
    probability, reward = (
        np.append(probability, np.ones(len(terminal_pairs))),
        np.append(reward, np.zeros(len(terminal_pairs))),
    )
    order = np.argsort(pair, kind="stable")
    columns = (column[order] for column in (pair, probability, next_state, reward, is_terminal[next_state]))
    return Outcomes(n_states, n_actions, *columns)


def to_real_array(name: str, values: Any) -> Array:
    try:
        array = np.asarray(values)
        if np.iscomplexobj(array):
            raise TypeError(f"its dtype {array.dtype} is complex")
        return array.astype(float, copy=False)
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of real numbers, with rows of equal length: {error}") from None


def _is_sparse_list(values: Any) -> bool:
    from scipy import sparse

    is_object_array = isinstance(values, np.ndarray) and values.dtype == object and values.ndim > 0
    return (is_object_array or isinstance(values, list | tuple)) and any(map(sparse.issparse, values))


def _to_pair_matrix(name: str, values: Any) -> Any:
    """Convert either format of `from_arrays` to a sparse `[n_states * n_actions, n_states]` matrix."""
    from scipy import sparse

    if sparse.issparse(values):
        raise TypeError(f"sparse {name} are a list with an [S, S] matrix for each action, not one matrix")
    if _is_sparse_list(values):
        matrices = [matrix if sparse.issparse(matrix) else to_real_array(name, matrix) for matrix in values]
        shapes = [matrix.shape for matrix in matrices]
        n_states = max(shapes[0], default=0)
        if n_states == 0 or set(shapes) != {(n_states, n_states)}:
            raise ValueError(f"each action's {name} must be [S, S], but the shapes are {shapes}")
        if any(map(np.iscomplexobj, matrices)):
            raise ValueError(f"{name} must be real numbers, not complex ones")
        by_action = sparse.vstack([sparse.csr_array(matrix, dtype=float) for matrix in matrices], "csr")
        return by_action[np.arange(by_action.shape[0]).reshape(-1, n_states).T.ravel()]
    dense_array = to_real_array(name, values)
    if dense_array.ndim != 3 or dense_array.shape[0] != dense_array.shape[2] or not dense_array.size:
        raise ValueError(
            f"{name} must be [state, action, next state], but have the shape {dense_array.shape}. "
            "If the action comes first, pass np.swapaxes(array, 0, 1)"
        )
    return sparse.csr_array(dense_array.reshape(-1, len(dense_array)))


def _gather_rewards(rewards: Any, pair: Array, next_state: Array, n_states: int, n_actions: int) -> Array:
    if not _is_sparse_list(rewards):
        rewards = to_real_array("rewards", rewards)
    if _is_sparse_list(rewards) or rewards.ndim == 3:
        matrix = _to_pair_matrix("rewards", rewards)
        if matrix.shape == (n_states * n_actions, n_states):
            return np.asarray(matrix[pair, next_state]) if len(pair) else np.empty(0)
    elif rewards.shape == (n_states, n_actions):
        return np.asarray(rewards.ravel()[pair])
    raise ValueError(f"rewards must be [S, A] or [S, A, S], where the transitions have S={n_states} and A={n_actions}")


def _to_terminal_mask(terminal: ArrayLike | None, n_states: int) -> Array:
    message = f"terminal must list states from 0 to {n_states - 1}, or be {n_states} booleans"
    try:
        terminal_array = np.atleast_1d([] if terminal is None else terminal)
    except ValueError:
        raise ValueError(message) from None
    if terminal_array.dtype == bool and terminal_array.shape == (n_states,):
        return terminal_array
    if terminal_array.size == 0:
        return np.zeros(n_states, bool)
    if terminal_array.dtype.kind not in "iu" or terminal_array.min() < 0 or terminal_array.max() >= n_states:
        raise ValueError(message)
    if terminal_array.size == n_states > 1 and terminal_array.max() <= 1:
        raise ValueError("terminal looks like a mask of 0 and 1: pass it as booleans, or list the states")
    return np.isin(np.arange(n_states), terminal_array)
