"""Transforms of a `TabularMDP`, and the fraction of state-action pairs that they change."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tasklib_envs import TabularMDP
from tasklib_envs.arrays import Array


def replace_goal(mdp: TabularMDP, is_goal: Array) -> TabularMDP:
    """Return an MDP that terminates exactly on entering a state of the mask `is_goal` `[n_states]`."""
    terminated = is_goal[mdp.next_state]
    return replace(mdp, terminated=terminated, succeeded=terminated)


def add_entry_costs(mdp: TabularMDP, entry_costs: Array) -> TabularMDP:
    """Return an MDP in which `entry_costs[next_state]` is subtracted from each reward."""
    return replace(mdp, reward=mdp.reward - entry_costs[mdp.next_state])


def block_edges(mdp: TabularMDP, state_cells: Array, edges: Iterable[Array]) -> TabularMDP:
    """Return an MDP in which a move along any of `edges`, which are pairs of cells, leaves the state unchanged."""
    states = mdp.outcome_pairs // mdp.n_actions
    cells, next_cells = state_cells[states], state_cells[mdp.next_state]
    is_blocked = np.zeros(len(states), bool)
    for edge in edges:
        is_blocked |= np.isin(cells, edge) & np.isin(next_cells, edge) & (cells != next_cells)
    return replace(mdp, next_state=np.where(is_blocked, states, mdp.next_state))


def reverse_actions(mdp: TabularMDP) -> TabularMDP:
    """Return the task in which action `a` does what action `n_actions - 1 - a` does in `mdp`."""
    actions = range(mdp.n_actions - 1, -1, -1)
    outcomes = [[mdp.get_outcomes(state, action) for action in actions] for state in range(mdp.n_states)]
    return TabularMDP.from_transitions(outcomes, mdp.start)


def compute_changed_fraction(first: TabularMDP, second: TabularMDP) -> float:
    """Compute the fraction of state-action pairs whose next states, probabilities, rewards or terminations differ."""
    changed_pairs = {pair for pair, *_ in _tabulate_outcomes(first) ^ _tabulate_outcomes(second)}
    return len(changed_pairs) / (first.n_states * first.n_actions)


def _tabulate_outcomes(mdp: TabularMDP) -> set[tuple[float, ...]]:
    probabilities = np.ones(len(mdp.reward)) if mdp.probability is None else mdp.probability
    columns = mdp.outcome_pairs, mdp.next_state, mdp.reward, mdp.terminated, probabilities
    return set(zip(*(column.tolist() for column in columns), strict=True))
