"""Batched evaluation of deterministic policies in one MDP, which is several times faster than one at a time."""

import math

import numpy as np
from scipy.sparse import csr_array

from tasklib_envs import TabularMDP
from tasklib_envs.arrays import Array
from tasklib_envs.compiled import kernel
from tasklib_envs.core.sampling import Tables, counter_to_uniform, draw_outcome
from tasklib_envs.solvers.graph_search import find_reachable_states
from tasklib_envs.solvers.monte_carlo import derive_episode_counter, estimate_return

_EDGES_PER_GROUP = 4  # `_run_backups` is unrolled for this count
_POLICY_BATCH_SIZE = 32  # so that a batch's weights fit the CPU cache
_MAX_EXACT_COST = 8_000_000  # outcomes × steps, above which Monte Carlo evaluation is faster
_NEGLIGIBLE_DISCOUNT = 1e-3
_MAX_HORIZON = 2000
_START_SAMPLE_SIZE = 400


def compute_episode_returns(mdp: TabularMDP, policies: Array, limit: int) -> Array:
    """Return the expected undiscounted return within `limit` steps for `policies` `[n_policies, n_states]`.

    On a large task it is a Monte Carlo estimate.
    """
    if not _is_exact_evaluation_cheap(mdp, limit):
        return np.array([estimate_return(mdp, policy, limit) for policy in policies])
    is_reachable, _ = find_reachable_states(mdp, np.ones((mdp.n_states, mdp.n_actions), bool))
    returns: Array = mdp.start @ _compute_state_values(mdp, policies, is_reachable, 1.0, limit)
    return returns


def compute_mean_values(mdp: TabularMDP, policies: Array, gamma: float, states: Array) -> Array:
    """Return the discounted value of `policies` `[n_policies, n_states]`, averaged over the indices `states`.

    On a large task it is a Monte Carlo estimate.
    """
    horizon = _compute_effective_horizon(gamma)
    if _is_exact_evaluation_cheap(mdp, horizon):
        values = _compute_state_values(mdp, policies, np.ones(mdp.n_states, bool), gamma, horizon)
        return np.asarray(values[states].mean(axis=0))
    starts = np.random.default_rng(0).choice(states, _START_SAMPLE_SIZE, replace=len(states) < _START_SAMPLE_SIZE)
    totals = np.zeros(len(policies))
    _simulate_policies(mdp.tables, mdp.slip, policies.astype(np.int64), starts.astype(np.int64), gamma, horizon, totals)
    return totals / len(starts)


def _is_exact_evaluation_cheap(mdp: TabularMDP, horizon: int) -> bool:
    return len(mdp.reward) * horizon <= _MAX_EXACT_COST


def _compute_effective_horizon(gamma: float) -> int:
    """Return the step count at which the discount falls to `_NEGLIGIBLE_DISCOUNT`, at most `_MAX_HORIZON`."""
    if gamma == 0:
        return 1
    if gamma == 1:
        return _MAX_HORIZON
    return min(math.ceil(math.log(_NEGLIGIBLE_DISCOUNT, gamma)), _MAX_HORIZON)


def _compute_state_values(mdp: TabularMDP, policies: Array, state_mask: Array, gamma: float, horizon: int) -> Array:
    """Return finite-horizon values `[n_states, n_policies]`, valid in `state_mask`, which must be a closed set."""
    n_states, n_actions = mdp.n_states, mdp.n_actions
    pairs = mdp.outcome_pairs
    probabilities = np.ones(len(pairs)) if mdp.probability is None else mdp.probability
    is_backed_up = ~mdp.terminated & state_mask[pairs // n_actions]
    outcome_keys = (pairs // n_actions * n_states + mdp.next_state)[is_backed_up]
    edge_keys, outcome_edges = np.unique(outcome_keys, return_inverse=True)
    padded_indices, group_states, next_states = _group_edges(*np.divmod(edge_keys, n_states))
    edge_probabilities = csr_array(
        (gamma * probabilities[is_backed_up], (padded_indices[outcome_edges], pairs[is_backed_up])),
        (len(next_states), n_states * n_actions),
    )
    pair_rewards = np.bincount(pairs, probabilities * mdp.reward).reshape(n_states, n_actions)
    batch_values = []
    for batch in np.split(policies, range(_POLICY_BATCH_SIZE, len(policies), _POLICY_BATCH_SIZE)):
        is_selected = np.ascontiguousarray(batch.T)[:, None, :] == np.arange(n_actions)[:, None]
        action_probabilities = is_selected * (1 - mdp.slip) + mdp.slip / n_actions
        rewards = np.ascontiguousarray(np.einsum("sa,sap->sp", pair_rewards, action_probabilities))
        weights = np.ascontiguousarray(edge_probabilities @ action_probabilities.reshape(-1, len(batch)))
        values = np.stack([rewards, rewards])
        _run_backups(group_states, next_states, weights, rewards, horizon - 1, values)
        batch_values.append(values[(horizon - 1) % 2])
    return np.hstack(batch_values)


def _group_edges(states: Array, next_states: Array) -> tuple[Array, Array, Array]:
    """Pad each state's edges to whole groups. Return the edges' padded indices, group states and padded next states."""
    unique_states, offsets, counts = np.unique(states, return_index=True, return_counts=True)
    group_counts = (counts + _EDGES_PER_GROUP - 1) // _EDGES_PER_GROUP
    padded_offsets = _EDGES_PER_GROUP * (np.cumsum(group_counts) - group_counts)
    padded_indices = np.arange(len(states)) + (padded_offsets - offsets).repeat(counts)
    group_states = unique_states.repeat(group_counts).astype(np.uint32)
    padded_next_states = group_states.repeat(_EDGES_PER_GROUP)
    padded_next_states[padded_indices] = next_states
    return padded_indices, group_states, padded_next_states


@kernel
def _run_backups(
    group_states: Array, next_states: Array, weights: Array, rewards: Array, step_count: int, values: Array
) -> None:
    """Run synchronous Bellman backups in the double buffer `values` `[2, n_states, n_policies]`."""
    for step in range(step_count):
        old_values, new_values = values[step % 2], values[1 - step % 2]
        for group in range(len(group_states)):
            state, edge = group_states[group], _EDGES_PER_GROUP * group
            is_first_group = group == 0 or group_states[group - 1] != state
            v0, v1 = old_values[next_states[edge]], old_values[next_states[edge + 1]]
            v2, v3 = old_values[next_states[edge + 2]], old_values[next_states[edge + 3]]
            w0, w1, w2, w3 = weights[edge], weights[edge + 1], weights[edge + 2], weights[edge + 3]
            total, reward = new_values[state], rewards[state]
            if is_first_group:
                for i in range(len(total)):
                    total[i] = reward[i] + (w0[i] * v0[i] + w1[i] * v1[i]) + (w2[i] * v2[i] + w3[i] * v3[i])
            else:
                for i in range(len(total)):
                    total[i] += (w0[i] * v0[i] + w1[i] * v1[i]) + (w2[i] * v2[i] + w3[i] * v3[i])


@kernel
def _simulate_policies(
    tables: Tables, slip: float, policies: Array, starts: Array, gamma: float, horizon: int, totals: Array
) -> None:
    """Add each policy's discounted returns to `totals`, with common start states and random numbers."""
    for index in range(len(policies)):
        for episode in range(len(starts)):
            counter, state, discount = derive_episode_counter(episode), starts[episode], 1.0
            for step in range(horizon):
                action = policies[index, state]
                outcome = draw_outcome(tables, slip, state, action, counter_to_uniform(counter + np.uint64(step)))
                totals[index] += discount * tables.reward[outcome]
                if tables.terminated[outcome]:
                    break
                state, discount = tables.next_state[outcome], discount * gamma
