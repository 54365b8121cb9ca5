"""The Lipschitz distance between two learned models (Lecarpentier et al., 2021)."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from tasklib_envs import solve
from tasklib_envs.arrays import Array
from tasklib_similarity.data.empirical_mdp import IndexedTransitions, build_completed_mdp
from tasklib_similarity.data.tabular import TabularData

_TOLERANCE = 1e-6


def compute_lipschitz_distance(target: TabularData, source: TabularData) -> float:
    """Return the Lipschitz bound, averaged over the target's visited state-action pairs.

    A pair's local distance is the absolute reward difference, plus γ times the transition difference weighted by the
    source's values. Local distances accumulate along the target's transitions, as rewards do. Unvisited pairs
    contribute 0, so the result bounds the difference in optimal values only if both models are complete.
    """
    (n_states, n_actions), target_model = target.shape, target.indexed_transitions
    if not len(target_model.rows):
        raise ValueError("the Lipschitz distance needs transitions, but the target has 0")
    visited_pairs = np.flatnonzero(target_model.n_outcomes)
    target_rewards, target_probabilities = _extract_dynamics(target_model, visited_pairs, n_states)
    source_rewards, source_probabilities = _extract_dynamics(source.indexed_transitions, visited_pairs, n_states)
    transition_terms = abs(target_probabilities - source_probabilities) @ np.abs(source.q.max(axis=1))
    local_distances = np.zeros(n_states * n_actions)
    local_distances[visited_pairs] = np.abs(target_rewards - source_rewards) + target.gamma * transition_terms
    mdp = build_completed_mdp(target_model, n_actions, np.ones(n_states), 0.0)
    outcome_distances = local_distances.repeat(np.maximum(target_model.n_outcomes, 1))
    bounds = solve(replace(mdp, reward=outcome_distances), target.gamma, tolerance=_TOLERANCE).q
    return float(bounds.ravel()[visited_pairs].mean())


def _extract_dynamics(model: IndexedTransitions, pairs: Array, n_states: int) -> tuple[Array, csr_array]:
    """Return the expected rewards `[n_pairs]` and the non-terminal transition probabilities `[n_pairs, n_states]`."""
    transitions, shape = model.transitions, (len(model.offsets) - 1, n_states)

    def to_sparse_rows(values: Array) -> csr_array:
        return csr_array((values, transitions.next_state, model.offsets), shape)[pairs]

    visit_counts = np.maximum(to_sparse_rows(model.counts).sum(axis=1), 1)
    probabilities = csr_array(to_sparse_rows(model.counts * ~transitions.terminated) / visit_counts[:, None])
    return to_sparse_rows(model.counts * model.rewards).sum(axis=1) / visit_counts, probabilities
