"""A tabular agent's arrays, which grow with the number of states and distinct transitions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tasklib_agents.base import rule as rules
from tasklib_agents.base.constraints import Constraints, create_constraints, enforce_in_all_states
from tasklib_envs.arrays import Array
from tasklib_similarity.data.graph import TransitionGraph, create_graph

_GROWTH_FACTOR = 2  # capacity over the required size, which keeps the total cost of copying linear

type RuleFactory[R] = Callable[[int, int], R]  # from the state capacity and the edge capacity to an empty rule


class _TableContents(NamedTuple):
    rule: rules.Rule
    experience: TransitionGraph
    start_counts: Array
    constraints: Constraints


class GrowingTables[R: rules.Rule]:
    """Reallocates all arrays before a chunk of steps, because compiled code cannot enlarge an array.

    Each method that may reallocate takes the agent's `new_rule`. Storing that bound method would create a reference
    cycle, which would keep large tables in memory after their agent is deleted.

    Attributes:
        experience: the count of every observed transition.
        start_counts: `[state_capacity]`, the number of episodes that began in each state.
        state_capacity: the number of allocated states.
        edge_capacity: the number of allocated distinct transitions.
    """

    rule: R
    experience: TransitionGraph
    start_counts: Array
    constraints: Constraints

    def __init__(self, n_states: int, n_actions: int, random: Array) -> None:
        self.state_capacity, self.edge_capacity = n_states, 0
        self.has_masks = self.has_frozen_states = False
        self._n_actions, self._random = n_actions, random

    def allocate(self, new_rule: RuleFactory[R]) -> None:
        """Allocate empty arrays. The constraints are first, because `new_rule` may read them."""
        self.constraints = create_constraints(
            self.state_capacity, self._n_actions, self._random, self.has_masks, self.has_frozen_states
        )
        self.rule = new_rule(self.state_capacity, self.edge_capacity)
        self.experience = create_graph(self.state_capacity, self._n_actions, self.edge_capacity)
        self.start_counts = np.zeros(self.state_capacity, np.int64)

    def reserve_capacity(self, n_states: int, new_edge_count: int, new_rule: RuleFactory[R]) -> None:
        """Ensure capacity for `n_states` states in total, and for `new_edge_count` more transitions in each graph."""
        n_edges = new_edge_count + max(
            int(graph.edge_count[0]) for graph in (self.experience, *rules.list_graphs(self.rule))
        )
        if n_states <= self.state_capacity and n_edges <= self.edge_capacity:
            return
        if n_states > self.state_capacity:
            self.state_capacity = _GROWTH_FACTOR * n_states
        if n_edges > self.edge_capacity:
            self.edge_capacity = _GROWTH_FACTOR * n_edges
        self._reallocate_arrays(new_rule)

    def enable_masks(self, new_rule: RuleFactory[R]) -> None:
        if not self.has_masks:
            self.has_masks = True
            self._reallocate_arrays(new_rule)

    def freeze_states(self, states: Array, values: Array, new_rule: RuleFactory[R]) -> None:
        if not self.has_frozen_states:
            self.has_frozen_states = True
            self._reallocate_arrays(new_rule)
        self.constraints.is_frozen[states], self.constraints.frozen_q[states] = True, values

    @property
    def is_constrained(self) -> bool:
        return self.has_masks or self.has_frozen_states

    def enforce_constraints(self) -> None:
        if self.is_constrained:
            enforce_in_all_states(self.constraints, self.rule.q)

    def get_legal_actions(self, states: Array) -> Array:
        """Return `[len(states), n_actions]` masks. All actions are legal in state −1, and where no mask is known."""
        action_mask = np.zeros((len(states), self._n_actions), bool)
        if self.has_masks:
            action_mask[states >= 0] = self.constraints.action_mask[states[states >= 0]]
        return np.asarray(action_mask | ~action_mask.any(axis=1, keepdims=True))

    def _reallocate_arrays(self, new_rule: RuleFactory[R]) -> None:
        old_arrays = dict(rules.iterate_arrays(self._get_contents(), ""))
        self.allocate(new_rule)
        rules.restore_arrays(self._get_contents(), "", old_arrays)

    def _get_contents(self) -> _TableContents:
        return _TableContents(self.rule, self.experience, self.start_counts, self.constraints)
