"""Prioritized sweeping in the transition posterior, which combines a prior with observed counts."""

from typing import NamedTuple

import numpy as np

from tasklib_agents.choosing import best_value, select_epsilon_greedy
from tasklib_agents.learners.sweeping import SweepingRule
from tasklib_agents.model_based.evaluation import EvaluationEpisode
from tasklib_agents.model_based.explorer import NO_ACTION, Explorer
from tasklib_envs.arrays import Array
from tasklib_envs.compiled import as_int, kernel, record
from tasklib_similarity.data.graph import get_next_state, is_terminal_edge
from tasklib_similarity.dynamics.tabular.posterior import TransitionPosterior

STATUS = np.dtype(
    [
        ("max_terminal_reward", np.float64),  # the maximum observed reward of a terminal transition
        ("predicted_goal_reward", np.float64),  # the maximum terminal reward that the prior predicts
        ("has_prior", np.bool_),
        ("generalizes", np.bool_),  # as `TransitionPrior.generalizes`
        ("goal_changed", np.bool_),
    ],
    align=True,
)
_LOW_PROBABILITY = 0.05  # a less probable outcome triggers extra planning
_EXTRA_PLANNING_FACTOR = 20  # multiplies `planning_steps` after such an outcome, or at the end of an episode
_EXPLORATION_PLANNING_DIVISOR = 5  # divides `planning_steps` while the explorer acts, since it needs no values
# In units of the current state's range of action values: how far below its value `plan_from_state` still backs up.
_VALUE_MARGIN = 3.0


@record
class ModelBasedRule(NamedTuple):
    """Without a prior it takes the same steps as `SweepingRule`, and leaves `posterior` and `explorer` unchanged."""

    q: Array
    sweeper: SweepingRule
    posterior: TransitionPosterior
    explorer: Explorer
    status: Array
    evaluation: EvaluationEpisode

    def act(self, state: int) -> int:
        sweeper, evaluated_action = self.sweeper, self.evaluation.get_policy_action(state)
        if evaluated_action != NO_ACTION:
            sweeper.initialize_state(state)
            return evaluated_action
        if self.status[0]["has_prior"]:
            sweeper.initialize_state(state)
            action = self.explorer.select_exploratory_action(state, sweeper, self.posterior)
            if action != NO_ACTION:
                return action
            if not self.explorer.allows_exploration_phases():
                return select_epsilon_greedy(self.q, state, sweeper.epsilon, sweeper.random)
        return sweeper.act(state)

    def update(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool, truncated: bool
    ) -> bool:
        """Return True if the goal differs from the predicted one, or a generalizing prior must predict a new state.

        It also returns True before and after an evaluation episode.
        """
        sweeper, posterior, status = self.sweeper, self.posterior, self.status[0]
        needs_agent = self.evaluation.count_step(reward, terminated or truncated)
        if not status["has_prior"]:
            return sweeper.update(state, action, reward, next_state, terminated, truncated) or needs_agent
        weight = sweeper.model.edges[sweeper.model.find_edge(state, action, next_state, terminated)]["weight"]
        is_improbable = weight < _LOW_PROBABILITY * sweeper.model.compute_total_weight(state, action)
        self.detect_goal_change(next_state, terminated, reward)
        sweeper.visit_counts[state, action] += 1
        posterior.observed.add(state, action, next_state, terminated, 1.0, reward)
        changed_state = self.record_location_visit(state, action, next_state, terminated, reward)
        self.write_action_posterior(state, action)
        if changed_state >= 0:
            self.update_incoming_actions(changed_state)
        max_backups = sweeper.planning_steps
        if is_improbable or terminated or truncated:
            max_backups *= _EXTRA_PLANNING_FACTOR
        elif self.explorer.status[0]["is_exploring"]:
            max_backups //= _EXPLORATION_PLANNING_DIVISOR
        sweeper.run_backups(max_backups)
        is_predicted = posterior.is_predicted[state] and (terminated or posterior.is_predicted[next_state])
        return bool(needs_agent or status["goal_changed"] or (status["generalizes"] and not is_predicted))

    def detect_goal_change(self, next_state: int, terminated: bool, reward: float) -> None:
        """Set "goal_changed" after a new maximum terminal reward, or if the predicted goal does not terminate."""
        location_model, status = self.posterior.location_model, self.status[0]
        if terminated:
            if reward > status["max_terminal_reward"]:
                status["max_terminal_reward"], status["goal_changed"] = reward, True
        elif location_model.get_termination_probability(next_state) > 0 and not location_model.is_location_visited(
            next_state
        ):
            predicted_reward = location_model.predictions[next_state]["terminal_reward"]
            status["goal_changed"] |= not predicted_reward < status["predicted_goal_reward"]

    def record_location_visit(self, state: int, action: int, next_state: int, terminated: bool, reward: float) -> int:
        """Update the location model. Return a state of the location whose posterior has changed, or −1."""
        location_model = self.posterior.location_model
        if not location_model.is_location_visited(state):  # an episode started here
            location_model.record_arrival(state, False, 1.0, 0.0)
        was_visited = location_model.is_location_visited(next_state)
        wall_probability = location_model.compute_wall_probability(next_state)
        termination_probability = location_model.get_termination_probability(next_state)
        updated_state = self.posterior.update_location_model(state, action, next_state, terminated, 1.0, reward)
        if updated_state != next_state:
            return -1 if location_model.is_location_visited(updated_state) else updated_state
        if not was_visited:
            self.explorer.status[0]["steps_without_progress"] = 0
        has_changed = (
            wall_probability > 0
            or termination_probability != location_model.get_termination_probability(next_state)
            or (terminated and not was_visited)
        )
        return next_state if has_changed else -1

    def write_action_posterior(self, state: int, action: int) -> None:
        """Replace the model's transitions for `state` and `action` with the posterior mean, and back up their value."""
        sweeper, posterior = self.sweeper, self.posterior
        outcome_count = posterior.compute_outcome_weights(state, action)
        if outcome_count == 0:
            return
        sweeper.model.clear_pair(state, action)
        for i in range(outcome_count):
            outcome = posterior.outcomes[i]
            if outcome["weight"] > 0:
                next_state, terminated = get_next_state(outcome), is_terminal_edge(outcome)
                sweeper.add_model_transition(
                    state, action, next_state, terminated, outcome["weight"], outcome["reward"]
                )
        sweeper.back_up_action(state, action)

    def update_incoming_actions(self, state: int) -> None:
        """Rewrite the model for every action that can enter the location of `state`."""
        sweeper, location_state = self.sweeper, state
        while True:
            edge = sweeper.last_incoming_edge[location_state]
            while edge:
                predecessor = sweeper.edges[edge]
                self.write_action_posterior(as_int(predecessor["state"]), as_int(predecessor["action"]))
                edge = predecessor["previous_edge"]
            location_state = as_int(self.posterior.location_model.next_in_location[location_state])
            if location_state == state:
                return

    def _is_valid(self) -> bool:
        actions = self.explorer.search_nodes["action"]
        is_valid_action = (self.evaluation.actions >= NO_ACTION) & (self.evaluation.actions < self.q.shape[1])
        return bool(((actions >= 0) & (actions < self.q.shape[1])).all() and is_valid_action.all())


@kernel
def write_posterior_to_model(rule: ModelBasedRule, states: Array) -> None:
    for state in states:
        for action in range(rule.q.shape[1]):
            rule.write_action_posterior(state, action)


@kernel
def plan_from_state(sweeper: SweepingRule, state: int, max_backups: int, is_deferred: Array) -> None:
    """Back up the states whose values can affect the action in `state`. States with much lower values stay queued."""
    q, is_converged = sweeper.q, False
    while not is_converged:
        is_converged = True
        while sweeper.queue.length[0] and max_backups:
            max_value = min_value = best_value(q, state)
            for action in range(q.shape[1]):
                min_value = min(min_value, q[state, action])
            top_state = sweeper.queue.heap[1]
            min_relevant_value = max_value - _VALUE_MARGIN * (max_value - min_value)
            if max(sweeper.v[top_state], best_value(q, top_state)) >= min_relevant_value:
                sweeper.run_backups(1)
                max_backups, is_converged = max_backups - 1, False
            else:
                is_deferred[sweeper.queue.pop()] = True
        for deferred_state in range(len(is_deferred)):
            if is_deferred[deferred_state]:
                is_deferred[deferred_state] = False
                sweeper.enqueue_state(deferred_state)
