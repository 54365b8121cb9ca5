"""Removal of zero-reward cycles from the greedy policy at γ = 1, where they tie with the path to the goal."""

import numpy as np

from tasklib_envs.arrays import Array, make_read_only
from tasklib_envs.core.policies import favor_policy_actions, find_best_actions
from tasklib_envs.solvers.graph_search import find_reaching_policy
from tasklib_similarity.data.empirical_mdp import (
    build_completed_mdp,
    estimate_step_reward,
    index_transitions,
    solve_empirical_mdp,
)
from tasklib_similarity.data.graph import TransitionGraph, to_transitions
from tasklib_similarity.data.transitions import Transitions

_TIE_TOLERANCE = 1e-3  # relative: the gap that learning leaves between zero-reward actions of equal true value


class CycleFreeTableCache:
    """Caches `break_zero_reward_cycles` until the Q-table or the model's edges change."""

    def __init__(self) -> None:
        self._q = self._result = np.empty((0, 0))
        self._n_edges = -1

    def get_table(self, q: Array, model: TransitionGraph, start_counts: Array, action_mask: Array | None) -> Array:
        if self._n_edges != model.edge_count[0] or not np.array_equal(self._q, q):
            edges = to_transitions(model, float)
            weighted_edges = edges.select(edges.counts > 0)
            self._q, self._n_edges = q.copy(), int(model.edge_count[0])
            self._result = make_read_only(break_zero_reward_cycles(q, weighted_edges, start_counts, action_mask))
        return self._result


def break_zero_reward_cycles(
    q: Array, transitions: Transitions, start_counts: Array, action_mask: Array | None
) -> Array:
    """Return a copy of `q` whose greedy policy terminates wherever `transitions` contain a path to termination.

    Tied actions that do not lead toward termination are lowered just below the one that does. A zero-reward cycle can
    also retain a stale value that exceeds that of its exit. There, the optimal action of the learned model is used.
    """
    if not len(transitions.rows):
        return q.copy()
    (n_states, n_actions), states = q.shape, np.arange(len(q))
    mdp = build_completed_mdp(
        index_transitions(transitions, n_states, n_actions),
        n_actions,
        start_counts,
        estimate_step_reward(transitions),
        action_mask,
    )
    is_visited, has_reward = (
        np.bincount(transitions.compute_pair_indices(n_actions), weights, q.size).reshape(q.shape) > 0
        for weights in (transitions.counts, np.abs(transitions.rewards))
    )
    is_tied = find_best_actions(q) | (find_best_actions(q, _TIE_TOLERANCE) & ~has_reward)
    policy, cannot_terminate = find_reaching_policy(mdp, is_tied, (mdp.succeeded, mdp.terminated))
    is_in_cycle = cannot_terminate & is_visited[states, policy] & ~has_reward[states, policy]
    if is_in_cycle.any():
        policy[is_in_cycle] = solve_empirical_mdp(mdp, 1.0).policy[is_in_cycle]
    is_overridden = (~cannot_terminate | is_in_cycle) & is_visited.any(axis=1)
    return np.where(is_overridden[:, None], favor_policy_actions(q, policy), q)
