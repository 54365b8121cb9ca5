"""Prioritized sweeping (Moore and Atkeson, 1993), with van Seijen and Sutton's small backups (2013)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tasklib_agents.base.constraints import Constraints
from tasklib_agents.base.settings import LearnerSettings, declare_setting
from tasklib_agents.base.tabular_agent import TabularAgent
from tasklib_agents.choosing import best_value, select_epsilon_greedy
from tasklib_agents.learners.exploration import ExplorationPolicy, create_exploration_policy
from tasklib_envs import validators
from tasklib_envs.arrays import Array
from tasklib_envs.compiled import as_int, kernel, record
from tasklib_similarity.data.graph import TransitionGraph, create_graph, get_next_state, is_terminal_edge, read_row
from tasklib_similarity.data.priority_queue import PriorityQueue, create_queue
from tasklib_similarity.data.transitions import Transitions

# For each edge of the model: its state and action, the derivative of their action value with respect to the next
# state's value, and the previously added edge into the same next state.
PREDECESSOR = np.dtype(
    [("discounted_probability", np.float64), ("state", np.uint32), ("action", np.uint32), ("previous_edge", np.uint32)],
    align=True,
)
_INITIAL_OPTIMISTIC_VALUE = 1e-30  # until a reward sets the scale, any positive value favors unvisited actions
_MAX_BACKUPS_PER_STATE = 200  # in `plan_to_convergence`
_MAX_PATIENCE = 10**9  # prevents overflow in the product with a squared visit count


@record
class SweepingRule(NamedTuple):
    """`q` is always the model's backup of `v`. `queue` holds the states whose `v` differs from the maximum of `q`.

    `edges` and `last_incoming_edge` form a linked list of each state's predecessors.
    """

    q: Array
    v: Array
    is_initialized: Array
    visit_counts: Array
    model: TransitionGraph
    edges: Array
    last_incoming_edge: Array
    queue: PriorityQueue
    backup_count: Array
    optimistic_value: Array  # [1], the value of an unvisited action
    exploration_policy: ExplorationPolicy
    constraints: Constraints
    random: Array
    gamma: float
    epsilon: float
    adapts_optimism: bool
    known_after: int
    patience: int
    planning_steps: int
    threshold: float

    def act(self, state: int) -> int:
        return self.exploration_policy.override_action(state, self.select_policy_action(state))

    def select_policy_action(self, state: int) -> int:
        self.initialize_state(state)
        state_visit_count, rarest_action = 0, -1
        for action in range(self.q.shape[1]):
            state_visit_count += self.visit_counts[state, action]
            if self.constraints.is_masked(state, action):
                continue
            if rarest_action < 0 or self.visit_counts[state, action] < self.visit_counts[state, rarest_action]:
                rarest_action = action
        if state_visit_count >= self.patience * (self.visit_counts[state, rarest_action] + 1) ** 2:
            return rarest_action  # every model error is eventually tested
        return select_epsilon_greedy(self.q, state, self.epsilon, self.random)

    def update(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool, truncated: bool
    ) -> bool:
        self.visit_counts[state, action] += 1
        self.raise_optimistic_value(abs(reward))
        self.add_model_transition(state, action, next_state, terminated, 1.0, reward)
        if self.model.compute_total_weight(state, action) >= self.known_after:
            self.back_up_action(state, action)
        self.run_backups(self.planning_steps)
        return False

    def initialize_state(self, state: int) -> None:
        """Give the actions of `state` the optimistic value, on the first call for that state."""
        if not self.is_initialized[state]:
            for action in range(self.q.shape[1]):
                self.q[state, action] = self.optimistic_value[0]
            self.constraints.enforce_in_state(self.q, state)
            self.is_initialized[state], self.v[state] = True, best_value(self.q, state)

    def raise_optimistic_value(self, value: float) -> None:
        """Raise the value of unvisited actions to `value`, if it is higher and `adapts_optimism`."""
        if not self.adapts_optimism or value <= self.optimistic_value[0]:
            return
        for state in range(len(self.is_initialized)):
            for action in range(self.q.shape[1]):
                is_unknown = self.model.compute_total_weight(state, action) < self.known_after
                if is_unknown and self.q[state, action] == self.optimistic_value[0]:
                    self.q[state, action] = value
                    self.enqueue_state(state)
        self.optimistic_value[0] = value

    def add_model_transition(
        self, state: int, action: int, next_state: int, terminated: bool, weight: float, reward: float
    ) -> None:
        self.initialize_state(state)
        newest_edge = self.model.edge_count[0]
        edge = self.model.add(state, action, next_state, terminated, weight, reward)
        if edge > newest_edge:
            if not terminated:
                self.initialize_state(next_state)
            predecessor = self.edges[edge]
            predecessor["state"], predecessor["action"] = state, action
            predecessor["previous_edge"] = self.last_incoming_edge[next_state]
            self.last_incoming_edge[next_state] = edge

    def back_up_action(self, state: int, action: int) -> None:
        """Recompute `q[state, action]` after its transitions in the model have changed."""
        total_weight, value = self.model.compute_total_weight(state, action), 0.0
        edge = self.model.first_edge[state, action]
        while edge:
            outcome = self.model.edges[edge]
            probability = outcome["weight"] / total_weight
            discounted_probability = 0.0 if is_terminal_edge(outcome) else self.gamma * probability
            self.edges[edge]["discounted_probability"] = discounted_probability
            value += probability * outcome["reward"] + discounted_probability * self.v[get_next_state(outcome)]
            edge = outcome["sibling"]
        self.q[state, action] = value
        self.enqueue_state(state)

    def enqueue_state(self, state: int) -> None:
        self.constraints.enforce_in_state(self.q, state)
        bellman_error = abs(best_value(self.q, state) - self.v[state])
        if bellman_error > self.threshold * abs(self.v[state]):
            self.queue.put(state, bellman_error)

    def run_backups(self, max_backups: int) -> None:
        """Propagate the value changes of up to `max_backups` states, in order of priority."""
        for _ in range(max_backups):
            if self.queue.length[0] == 0:
                return
            next_state = self.queue.pop()
            value = best_value(self.q, next_state)
            change, self.v[next_state] = value - self.v[next_state], value
            edge = self.last_incoming_edge[next_state]
            while edge:
                predecessor = self.edges[edge]
                self.q[predecessor["state"], predecessor["action"]] += predecessor["discounted_probability"] * change
                edge = predecessor["previous_edge"]
                # Consecutive edges often share their state, which is then queued once.
                if not edge or self.edges[edge]["state"] != predecessor["state"]:
                    self.enqueue_state(as_int(predecessor["state"]))
            self.backup_count[0] += 1

    def _is_valid(self) -> bool:
        edges, (n_states, n_actions) = self.edges, self.q.shape
        is_acyclic = edges["previous_edge"] < np.maximum(np.arange(len(edges)), 1)
        is_in_range = (edges["state"] < max(n_states, 1)) & (edges["action"] < n_actions)
        return bool((is_acyclic & is_in_range).all() and self.last_incoming_edge.max(initial=0) < len(edges))


@dataclass(frozen=True, kw_only=True)
class SweepingSettings(LearnerSettings):
    epsilon: float = declare_setting(0.0, validators.check_probability)
    initial_q: float | None = declare_setting(None, validators.check_number, optional=True)
    planning_steps: int = declare_setting(100, validators.check_integer, 0)
    known_after: int = declare_setting(1, validators.check_integer, 1)
    patience: int = declare_setting(4, validators.check_integer, 1, _MAX_PATIENCE)
    threshold: float = declare_setting(1e-5, validators.check_probability)


class PrioritizedSweeping(TabularAgent[Any]):
    """Learns a model of the task, and after each step backs up the states with the largest Bellman errors.

    Args:
        env: an env with finite observations and Discrete actions.
        seed: seeds the env and the agent.
        **settings: any of the following.

    Keyword Args:
        gamma: the discount factor, 0.99 by default.
        epsilon: the probability of a random action, 0 by default.
        planning_steps: the maximum number of states that are backed up after each step, 100 by default.
        initial_q: the value of an unvisited action. At or above the optimal return, every action is explored.
            By default it is the largest absolute reward observed, and the agent also has exploration phases.
        known_after: the number of visits for which an action keeps that value, 1 by default.
        patience: after `n` visits to a state, each of its actions has about `sqrt(n / patience)` visits or more.
            It is 4 by default.
        threshold: the relative value change below which no backup is queued, 1e-5 by default.

    Raises:
        TypeError: the spaces of `env` are unsupported, or a setting is unknown.
        ValueError: a setting is out of range.
    """

    settings_type = SweepingSettings
    settings: SweepingSettings

    def __init__(self, env: gym.Env[Any, Any], seed: int | None = None, **settings: Any) -> None:
        super().__init__(env, seed, **settings)

    @property
    def sweeper(self) -> SweepingRule:
        """The `SweepingRule`, which a subclass's rule holds as its field `sweeper`."""
        sweeper: SweepingRule = getattr(self.rule, "sweeper", self.rule)
        return sweeper

    def new_rule(self, n_states: int, n_edges: int) -> Any:
        shape, initial_q = (n_states, self.n_actions), self.settings.initial_q
        return SweepingRule(
            q=np.zeros(shape),
            v=np.zeros(n_states),
            is_initialized=np.zeros(n_states, bool),
            visit_counts=np.zeros(shape, np.int64),
            model=create_graph(*shape, n_edges),
            edges=np.zeros(n_edges + 1, PREDECESSOR),
            last_incoming_edge=np.zeros(n_states, np.uint32),
            queue=create_queue(n_states),
            backup_count=np.zeros(1, np.int64),
            optimistic_value=np.array([_INITIAL_OPTIMISTIC_VALUE if initial_q is None else initial_q]),
            adapts_optimism=initial_q is None,
            exploration_policy=create_exploration_policy(
                *shape, self.constraints, self.random, active=initial_q is None
            ),
            constraints=self.constraints,
            random=self.random,
            **{name: self.settings[name] for name in SweepingRule._fields if name in self.settings},
        )

    def set_q(self, q: Array) -> None:
        """Start from a copy of the action values `q`.

        Args:
            q: `[n_states, n_actions]`. A state whose row is all zeros keeps its optimistic values.
        """
        nonzero_states = np.flatnonzero(q.any(axis=1))
        sweeper = self.sweeper
        _raise_optimistic_value(sweeper, q.max(initial=0.0))
        sweeper.q[nonzero_states], sweeper.v[nonzero_states] = q[nonzero_states], q[nonzero_states].max(axis=1)
        sweeper.is_initialized[nonzero_states] = True
        self.enforce_constraints()

    def add_prior_transitions(self, transitions: Transitions, weights: Array) -> None:
        """Add transitions to the model, and plan to convergence.

        Args:
            transitions: the transitions, with their mean rewards.
            weights: `[n_transitions]` pseudo-counts.
        """
        self._add_to_model(transitions, weights)
        self.plan_to_convergence()

    def _add_to_model(self, observed: Transitions, weights: Array) -> None:
        self.reserve_capacity(edge_count=len(weights))
        _raise_optimistic_value(self.sweeper, np.abs(observed.rewards).max(initial=0.0))
        _add_model_transitions(self.sweeper, observed.rows, weights, observed.rewards)

    def replace_model(
        self, transitions: Transitions, weights: Array, v: Array | None = None, q: Array | None = None
    ) -> None:
        """Replace the model, without planning in it.

        Args:
            transitions: the new model's transitions, with their mean rewards.
            weights: `[n_transitions]` counts or pseudo-counts.
            v: `[n_states]`, the new model's optimal state values, if they are known.
            q: `[n_states, n_actions]`, values for the actions that the new model lacks.
        """
        sweeper = self.sweeper
        used_edge_count = int(sweeper.model.edge_count[0]) + 1
        sweeper.edges[:used_edge_count] = sweeper.model.edges[:used_edge_count] = 0
        for array in (
            sweeper.model.first_edge,
            sweeper.model.edge_count,
            sweeper.last_incoming_edge,
            sweeper.is_initialized,
            sweeper.q,
            *sweeper.queue,
        ):
            array[:] = 0
        if q is not None:
            self.set_q(q)
        if v is not None:
            model_states = transitions.state
            sweeper.q[model_states], sweeper.v[model_states] = sweeper.optimistic_value[0], v[model_states]
            sweeper.is_initialized[model_states] = True
        self.enforce_constraints()
        self._add_to_model(transitions, weights)

    def rebuild_rule(self, q: Array, observed: Transitions) -> None:
        self.reserve_capacity(edge_count=len(observed.counts))
        sweeper = self.sweeper
        np.add.at(sweeper.visit_counts, (observed.state, observed.action), observed.counts)
        _raise_optimistic_value(sweeper, np.abs(observed.rewards).max(initial=0.0))
        _add_model_transitions(sweeper, observed.rows, observed.counts.astype(float), observed.rewards)
        # Keep the stored values, although some may derive from prior transitions that `observed` lacks.
        super().rebuild_rule(q, observed)
        self.set_q(q)
        sweeper.v[: len(q)] = q.max(axis=1)

    def enforce_constraints(self) -> None:
        super().enforce_constraints()
        if len(frozen_states := np.flatnonzero(self.constraints.is_frozen)):
            self.sweeper.is_initialized[frozen_states] = True
            self.sweeper.v[frozen_states] = self.sweeper.q[frozen_states].max(axis=1)

    def plan_to_convergence(self) -> None:
        """Back up states until the queue is empty, or for `max_planning_backups` backups."""
        _run_backups(self.sweeper, self.max_planning_backups)

    @property
    def is_nearly_converged(self) -> bool:
        """Whether every Bellman error is below `threshold` times the largest absolute state value.

        This is weaker than `plan_to_convergence`, whose threshold is relative to each state's own value.
        """
        queue, max_value = self.sweeper.queue, np.abs(self.sweeper.v).max(initial=0.0)
        return bool(queue.length[0] == 0 or queue.priorities[1] < self.settings.threshold * max_value)

    @property
    def max_planning_backups(self) -> int:
        """The maximum number of backups after a large change to the model."""
        return _MAX_BACKUPS_PER_STATE * self.encoder.n_rows


@kernel
def _add_model_transitions(rule: SweepingRule, rows: Array, weights: Array, rewards: Array) -> None:
    for i in range(len(rows)):
        state, action, next_state, terminated = read_row(rows, i)
        rule.add_model_transition(state, action, next_state, terminated, weights[i], rewards[i])
        if i + 1 == len(rows) or read_row(rows, i + 1)[:2] != (state, action):
            rule.back_up_action(state, action)


@kernel
def _raise_optimistic_value(rule: SweepingRule, value: float) -> None:
    rule.raise_optimistic_value(value)


@kernel
def _run_backups(rule: SweepingRule, max_backups: int) -> None:
    rule.run_backups(max_backups)
