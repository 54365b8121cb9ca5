"""Dyna-Q (Sutton, 1990), with a count-based model that supports stochastic tasks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tasklib_agents.base.constraints import Constraints
from tasklib_agents.base.settings import declare_setting
from tasklib_agents.choosing import sample_uniform
from tasklib_agents.learners.q_learning import QLearning, QRule, QSettings
from tasklib_envs import validators
from tasklib_envs.arrays import Array
from tasklib_envs.compiled import kernel, record
from tasklib_similarity.data.graph import TransitionGraph, create_graph, get_next_state, is_terminal_edge, read_row
from tasklib_similarity.data.transitions import Transitions


@record
class DynaRule(NamedTuple):
    q: Array
    base: QRule
    constraints: Constraints
    model: TransitionGraph
    visited_pairs: Array  # flat indices of the visited state-action pairs, stored with the shape of `q`
    visited_pair_count: Array
    planning_steps: int

    def act(self, state: int) -> int:
        return self.base.act(state)

    def update(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool, truncated: bool
    ) -> bool:
        self.base.update(state, action, reward, next_state, terminated, truncated)
        self.constraints.enforce_in_state(self.q, state)
        self.add_model_transition(state, action, next_state, terminated, 1.0, reward)
        for _ in range(self.planning_steps):
            pair = self.visited_pairs.flat[int(sample_uniform(self.base.random) * self.visited_pair_count[0])]
            sampled_state, sampled_action = divmod(pair, self.q.shape[1])
            edge = self.model.edges[
                self.model.sample_edge(sampled_state, sampled_action, sample_uniform(self.base.random))
            ]
            value = self.base.compute_td_target(edge["reward"], get_next_state(edge), is_terminal_edge(edge))
            self.base.apply_planning_update(sampled_state, sampled_action, value)
            self.constraints.enforce_in_state(self.q, sampled_state)
        return False

    def add_model_transition(
        self, state: int, action: int, next_state: int, terminated: bool, weight: float, reward: float
    ) -> None:
        if not self.model.first_edge[state, action]:
            self.visited_pairs.flat[self.visited_pair_count[0]] = state * self.q.shape[1] + action
            self.visited_pair_count[0] += 1
        self.model.add(state, action, next_state, terminated, weight, reward)

    def _is_valid(self) -> bool:
        pairs = np.sort(self.visited_pairs.ravel()[: self.visited_pair_count[0]])
        return self.visited_pair_count[0] == len(pairs) and np.array_equal(pairs, np.flatnonzero(self.model.first_edge))


@dataclass(frozen=True, kw_only=True)
class DynaSettings(QSettings):
    planning_steps: int = declare_setting(10, validators.check_integer, 0)


class DynaQ(QLearning):
    """Q-learning with planning updates on transitions that are sampled from a learned model.

    Args:
        env: an env with finite observations and Discrete actions.
        seed: seeds the env and the agent.
        **settings: those of `QLearning`, and `planning_steps`, the number of planning updates after each env step,
            10 by default.

    Raises:
        TypeError: the spaces of `env` are unsupported, or a setting is unknown.
        ValueError: a setting is out of range.
    """

    settings_type = DynaSettings
    settings: DynaSettings

    def new_rule(self, n_states: int, n_edges: int) -> DynaRule:
        base = super().new_rule(n_states, n_edges)
        model, visited_pairs = create_graph(n_states, self.n_actions, n_edges), np.zeros(base.q.shape, np.int64)
        return DynaRule(
            base.q, base, self.constraints, model, visited_pairs, np.zeros(1, np.int64), self.settings.planning_steps
        )

    def rebuild_rule(self, q: Array, transitions: Transitions) -> None:
        super().rebuild_rule(q, transitions)
        self.add_prior_transitions(transitions, transitions.counts.astype(float))

    def add_prior_transitions(self, transitions: Transitions, weights: Array) -> None:
        self.reserve_capacity(edge_count=len(weights))
        _add_to_model(self.rule, transitions, weights)


@kernel
def _add_to_model(rule: DynaRule, transitions: Transitions, weights: Array) -> None:
    for i in range(len(weights)):
        state, action, next_state, terminated = read_row(transitions.rows, i)
        rule.add_model_transition(state, action, next_state, terminated, weights[i], transitions.rewards[i])
