"""Searches of an MDP's transition graph: distances, reachability, and policies that reach target outcomes."""

from collections.abc import Iterable

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.compiled import inline, kernel
from tasklib_envs.core.mdp import TabularMDP
from tasklib_envs.core.sampling import Tables, get_outcome_probability, get_outcome_span, is_legal

ALL_ACTIONS = np.empty((0, 0), bool)
_PREVIOUS, _ORIGIN = range(2)  # the columns of `list_nodes` in `_search_backward`


def compute_distances(mdp: TabularMDP, is_target: Array, allowed_actions: Array = ALL_ACTIONS) -> Array:
    """Return each state's minimum step count to an outcome in the mask `is_target`, or `n_states + 1` if none.

    Paths use only `allowed_actions` `[n_states, n_actions]`, and have no slips.
    """
    distances = np.full(mdp.n_states, mdp.n_states + 1, np.int32)
    list_heads, list_nodes = np.full(mdp.n_states, -1, np.int32), np.empty((len(mdp.next_state), 2), np.int32)
    _search_backward(
        mdp.tables, is_target, allowed_actions, distances, list_heads, list_nodes, np.empty(mdp.n_states, np.int32)
    )
    return distances


def find_reaching_policy(mdp: TabularMDP, allowed_actions: Array, target_masks: Iterable[Array]) -> tuple[Array, Array]:
    """Select in each state the allowed action that best approaches the first reachable mask of `target_masks`.

    Each target mask is `[n_outcomes]`.

    Returns:
        The policy `[n_states]`, and a mask of the states that reach no target, where it takes the first allowed action.
    """
    allowed_actions = np.ascontiguousarray(allowed_actions)
    policy, is_unresolved = np.zeros(mdp.n_states, np.int64), np.ones(mdp.n_states, bool)
    for is_target in target_masks:
        _select_approaching_actions(
            mdp.tables,
            is_target,
            allowed_actions,
            compute_distances(mdp, is_target, allowed_actions),
            policy,
            is_unresolved,
        )
        if not is_unresolved.any():
            break
    policy[is_unresolved] = allowed_actions[is_unresolved].argmax(axis=1)
    return policy, is_unresolved


def find_zero_reward_outcomes(mdp: TabularMDP) -> Array:
    """Return a mask of the outcomes of the actions from which some policy receives only zero rewards."""
    is_zero_reward, has_zero_reward_action = np.zeros(len(mdp.reward), bool), np.ones(mdp.n_states, bool)
    _mark_zero_reward_outcomes(mdp.tables, has_zero_reward_action, is_zero_reward)
    return is_zero_reward


def find_reachable_states(mdp: TabularMDP, allowed_actions: Array) -> tuple[Array, Array]:
    """Return masks `[n_states]` of the reachable states, and of those among them that have a non-zero reward."""
    is_reachable, has_reward = np.zeros(mdp.n_states, bool), np.zeros(mdp.n_states, bool)
    _search_forward(mdp.tables, allowed_actions, is_reachable, has_reward, np.empty(mdp.n_states, np.int32))
    return is_reachable, has_reward


@kernel
def _search_backward(
    tables: Tables,
    is_target: Array,
    allowed_actions: Array,
    distances: Array,
    list_heads: Array,
    list_nodes: Array,
    queue: Array,
) -> None:
    """Fill `distances` by backward breadth-first search, over a linked list of each state's incoming outcomes.

    `list_heads[state]` is the list's head. `list_nodes[outcome]` holds the previous outcome and the origin state.
    """
    n_states, queue_tail = len(distances), 0
    for state in range(n_states):
        for action in range(tables.n_actions):
            if len(allowed_actions) and not allowed_actions[state, action]:
                continue
            start, stop = get_outcome_span(tables, state * tables.n_actions + action)
            for outcome in range(start, stop):
                if is_target[outcome]:
                    if distances[state] != 1:
                        distances[state], queue[queue_tail] = 1, state
                        queue_tail += 1
                elif not tables.terminated[outcome]:
                    next_state = tables.next_state[outcome]
                    list_nodes[outcome, _PREVIOUS], list_nodes[outcome, _ORIGIN] = list_heads[next_state], state
                    list_heads[next_state] = outcome
    queue_head = 0
    while queue_head < queue_tail:
        next_state = queue[queue_head]
        queue_head += 1
        outcome = list_heads[next_state]
        while outcome >= 0:
            outcome, state = list_nodes[outcome, _PREVIOUS], list_nodes[outcome, _ORIGIN]
            if distances[state] > n_states:
                distances[state], queue[queue_tail] = distances[next_state] + 1, state
                queue_tail += 1


@kernel
def _select_approaching_actions(
    tables: Tables, is_target: Array, allowed_actions: Array, distances: Array, policy: Array, is_unresolved: Array
) -> None:
    """Select, among the actions that can reduce the distance, the one with the minimum expected distance."""
    for state in range(len(distances)):
        if not is_unresolved[state] or distances[state] > len(distances):
            continue
        is_unresolved[state], min_distance = False, np.inf
        for action in range(tables.n_actions):
            if not allowed_actions[state, action]:
                continue
            start, stop = get_outcome_span(tables, state * tables.n_actions + action)
            mean_distance, reduces_distance = 0.0, False
            for outcome in range(start, stop):
                remaining_distance = _get_outcome_distance(tables, is_target, distances, outcome)
                mean_distance += get_outcome_probability(tables, outcome) * remaining_distance
                reduces_distance |= remaining_distance < distances[state]
            if reduces_distance and mean_distance < min_distance:
                policy[state], min_distance = action, mean_distance


@inline
def _get_outcome_distance(tables: Tables, is_target: Array, distances: Array, outcome: int) -> int:
    if is_target[outcome]:
        return 0
    return len(distances) + 1 if tables.terminated[outcome] else int(distances[tables.next_state[outcome]])


@kernel
def _mark_zero_reward_outcomes(tables: Tables, has_zero_reward_action: Array, is_zero_reward: Array) -> None:
    """Compute the largest state set in which every state has a zero-reward action that terminates or stays in it."""
    has_changed = True
    while has_changed:
        has_changed = False
        for state in range(len(has_zero_reward_action)):
            has_action = False
            for pair in range(state * tables.n_actions, (state + 1) * tables.n_actions):
                start, stop = get_outcome_span(tables, pair)
                is_zero_reward_pair = is_legal(tables, pair)
                for outcome in range(start, stop):
                    stays_in_set = tables.terminated[outcome] or has_zero_reward_action[tables.next_state[outcome]]
                    is_zero_reward_pair &= tables.reward[outcome] == 0 and stays_in_set
                is_zero_reward[start:stop] = is_zero_reward_pair
                has_action |= is_zero_reward_pair
            has_changed |= has_action != has_zero_reward_action[state]
            has_zero_reward_action[state] = has_action


@kernel
def _search_forward(
    tables: Tables, allowed_actions: Array, is_reachable: Array, has_reward: Array, queue: Array
) -> None:
    queue_tail = queue_head = 0
    for state in tables.start_states:
        if not is_reachable[state]:
            is_reachable[state], queue[queue_tail] = True, state
            queue_tail += 1
    while queue_head < queue_tail:
        state = queue[queue_head]
        queue_head += 1
        for action in range(tables.n_actions):
            if len(allowed_actions) and not allowed_actions[state, action]:
                continue
            start, stop = get_outcome_span(tables, state * tables.n_actions + action)
            for outcome in range(start, stop):
                has_reward[state] |= tables.reward[outcome] != 0
                next_state = tables.next_state[outcome]
                if not tables.terminated[outcome] and not is_reachable[next_state]:
                    is_reachable[next_state], queue[queue_tail] = True, next_state
                    queue_tail += 1
