"""Greedy policies and Q-table adjustments, with one shared tolerance for ties."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tasklib_envs.arrays import Array

TIE_TOLERANCE = 1e-8  # relative to the maximum value: above rounding error, below any real value gap
_TIE_MARGIN = 1e-5  # relative: larger than every tolerance that is used to detect ties


def find_best_actions(q: Array, tolerance: float = TIE_TOLERANCE) -> Array:
    """Return a mask, shaped like `q`, of the actions within the relative `tolerance` of their state's maximum."""
    q_by_action = np.ascontiguousarray(np.moveaxis(q, -1, 0))  # NumPy is slow along a short last axis
    max_values = q_by_action.max(axis=0)
    is_best: Array = q_by_action >= max_values - tolerance * np.abs(max_values)
    return np.moveaxis(is_best, 0, -1)


def greedy_policy(q: Array) -> Array:
    """Return the greedy policy of a Q-table.

    Values within a relative tolerance of 1e-8 tie, and the lowest tied action index is selected.

    Args:
        q: action values, `[n_states, n_actions]`.

    Returns:
        The action of each state, `[n_states]`.
    """
    actions: Array = find_best_actions(q).argmax(axis=-1)
    return actions


def subtract_tie_margin(value: Any) -> Any:
    """Return `value`, a number or an array, reduced by a margin that exceeds the tie tolerance."""
    return value - _TIE_MARGIN * (abs(value) + (value == 0) * TIE_TOLERANCE)


def demote_masked_actions(q: Array, action_mask: Array) -> Array:
    """Return a copy of `q` with each illegal action's value just below the minimum legal value of its state."""
    min_legal_values = np.where(action_mask, q, np.inf).min(axis=1, keepdims=True)
    return np.where(action_mask, q, subtract_tie_margin(min_legal_values))


def favor_policy_actions(q: Array, policy: Array) -> Array:
    """Return a copy of `q` with the other actions' values clipped to just below that of `policy`'s action."""
    states = np.arange(len(q))
    policy_values = q[states, policy]
    adjusted_q: Array = np.minimum(q, subtract_tie_margin(policy_values)[:, None])
    adjusted_q[states, policy] = policy_values
    return adjusted_q


def to_action_probabilities(policy: ArrayLike, n_states: int, n_actions: int) -> Array:
    """Validate `policy` (actions `[n_states]`, or probabilities) and return probabilities `[n_states, n_actions]`."""
    policy = np.asarray(policy)
    if policy.shape == (n_states,) and policy.dtype.kind in "iu":
        if policy.min() < 0 or policy.max() >= n_actions:
            raise ValueError(
                f"the policy has an action outside 0 to {n_actions - 1}: "
                f"its actions range from {policy.min()} to {policy.max()}"
            )
        return np.eye(n_actions).take(policy, axis=0)
    if policy.shape != (n_states, n_actions):
        raise ValueError(
            f"policy must be {n_states} integer actions or {n_states}×{n_actions} probabilities, "
            f"not {policy.dtype} of shape {policy.shape}"
        )
    if not (policy.min() >= 0 and np.allclose(policy.sum(axis=1), 1)):
        raise ValueError("the policy's probabilities must be non-negative, not NaN, and sum to 1 in each state")
    return np.array(policy, float, order="C")
