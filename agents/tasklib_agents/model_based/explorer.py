"""Directed exploration of predicted but unvisited transitions, for a decreasing fraction of the steps.

The explorer follows a shortest path to the nearest reachable action of the highest priority:

    NOVEL       has no prediction, or is predicted to enter an unvisited location. If many predictions were wrong,
                an unvisited greedy action is also novel.
    UNCERTAIN   has hypotheses that disagree, or is predicted to collide with a wall
    UNVISITED   any other unvisited action

It takes every step until a goal is known, and while such greedy actions remain. Otherwise, of the first `t` steps it
takes at most

    EXPLORATION_FRACTION × t / sqrt(1 + t / (DECAY_STEPS_PER_PAIR × n))

where `n` is the number of predicted state-action pairs. Even with a wrong prior, each action is therefore visited
within a small multiple of the steps that learning from scratch takes. The exploration phases of prioritized sweeping
start when no action has a priority, or after `EXPLORATION_PHASE_DELAY × n` steps.
"""

import math
from typing import NamedTuple

import numpy as np

from tasklib_agents.learners.sweeping import SweepingRule
from tasklib_envs.arrays import Array
from tasklib_envs.compiled import as_int, inline, record
from tasklib_similarity.data.graph import get_next_state, is_terminal_edge
from tasklib_similarity.data.priority_queue import PriorityQueue, create_queue
from tasklib_similarity.dynamics.tabular.posterior import TransitionPosterior

NO_PRIORITY, UNVISITED, UNCERTAIN, NOVEL = range(4)
NO_ACTION = -1
EXPLORATION_FRACTION, DECAY_STEPS_PER_PAIR, EXPLORATION_PHASE_DELAY = 0.6, 8, 3
_MIN_SLACK, _SLACK_FRACTION = 8, 0.1  # hysteresis around the step allowance, so that both modes make progress
_MIN_ROUTE_PROBABILITY = 0.2  # routes use only outcomes with a higher probability
_EXTRA_UNCERTAINTY = 0.05  # above the changed fraction, which is the uncertainty of every prediction
_MAX_CHANGED_FRACTION = 0.02  # the changed fraction above which the greedy actions must be visited
_MAX_VISITS = 4  # of an action, on account of its uncertainty
_RESTART_COST = 20.0  # of a termination on a route, in steps
_MIN_ROUTE_TIMEOUT = 100  # steps without progress
_ROUTE_TIMEOUT_PER_STEP = 10  # added for each expected step of the route
_BACKOFF_PER_STEP = 4  # steps at a lower priority after a timeout, for each step without progress
# In steps. Visiting enclosed locations first leaves fewer gaps to return to (Warnsdorff's rule).
_UNVISITED_NEIGHBOR_PENALTY = 1.5
_MAX_SELF_TRANSITIONS = 4  # consecutive self-transitions, after which the least visited action is taken
_STATUS = np.dtype(
    [
        ("step_count", np.int64),  # calls of `select_exploratory_action`
        ("explored_step_count", np.int64),
        ("predicted_pair_count", np.int64),
        ("start_step", np.int64),  # until which the allowance is not used
        ("min_priority", np.int64),  # of the actions that routes lead to. It falls when no such action is reachable.
        ("priority_reset_step", np.int64),  # at which "min_priority" returns to `NOVEL`
        ("search_id", np.int64),  # incremented to invalidate the route
        ("steps_without_progress", np.int64),
        ("route_timeout", np.int64),
        ("last_state", np.int64),
        ("self_transition_count", np.int64),
        ("has_goal", np.bool_),
        ("is_exploring", np.bool_),
    ],
    align=True,
)
# The ids are those of the last search that reached the state, and of the last whose route included it.
_SEARCH_NODE = np.dtype(
    [
        ("cost", np.float64),
        ("reached_search_id", np.int64),
        ("route_search_id", np.int64),
        ("parent", np.int64),
        ("action", np.int64),
    ]
)


@record
class Explorer(NamedTuple):
    """The explorer's counters `status`, and the `[n_states]` nodes and the frontier of its shortest-path search."""

    status: Array
    search_nodes: Array
    frontier: PriorityQueue

    def allows_exploration_phases(self) -> bool:
        """Return whether sweeping's own phases may run. One visit says little about a stochastic action."""
        status = self.status[0]
        return bool(
            status["min_priority"] == NO_PRIORITY
            or status["step_count"] > status["start_step"] + EXPLORATION_PHASE_DELAY * status["predicted_pair_count"]
        )

    def select_exploratory_action(self, state: int, sweeper: SweepingRule, posterior: TransitionPosterior) -> int:
        """Return the explorer's action, or `NO_ACTION` if it does not take this step. Call this once for each step."""
        status = self.status[0]
        status["step_count"] += 1
        if status["step_count"] >= status["priority_reset_step"] or not posterior.location_model.is_location_visited(
            state
        ):
            status["min_priority"] = NOVEL
        has_moved, status["last_state"] = state != status["last_state"], state
        status["self_transition_count"] = 0 if has_moved else status["self_transition_count"] + 1
        if status["min_priority"] == NO_PRIORITY or not self.is_within_allowance(posterior):
            status["is_exploring"] = False
            status["search_id"] += 1  # invalidates the route
            is_stuck = status["self_transition_count"] >= _MAX_SELF_TRANSITIONS
            return select_rarest_action(state, sweeper) if is_stuck else NO_ACTION
        if status["steps_without_progress"] > status["route_timeout"]:
            self.lower_priority(status["min_priority"] - 1, _BACKOFF_PER_STEP * status["steps_without_progress"])
        node = self.search_nodes[state]
        is_on_route = has_moved and node["route_search_id"] == status["search_id"]
        if not (status["min_priority"] and (is_on_route or self.find_route(state, sweeper, posterior))):
            return NO_ACTION
        status["explored_step_count"] += 1
        status["steps_without_progress"] += 1
        action = as_int(node["action"])
        node["route_search_id"] = 0
        if (
            sweeper.visit_counts[state, action] == 0
            and compute_priority(state, action, sweeper, posterior, status["has_goal"]) >= status["min_priority"]
        ):
            status["steps_without_progress"] = 0
        return action

    def is_within_allowance(self, posterior: TransitionPosterior) -> bool:
        status, step_count = self.status[0], self.status[0]["step_count"]
        must_check_policy = (
            posterior.hyperparameters[0]["changed_fraction"] > _MAX_CHANGED_FRACTION
            and step_count >= status["start_step"]
        )
        if not status["has_goal"] or (must_check_policy and status["min_priority"] == NOVEL):
            return True
        decay_steps = DECAY_STEPS_PER_PAIR * status["predicted_pair_count"]
        allowance = EXPLORATION_FRACTION * step_count / math.sqrt(1 + step_count / decay_steps)
        slack = _MIN_SLACK + _SLACK_FRACTION * allowance
        max_steps = allowance + (slack if status["is_exploring"] else -slack)
        status["is_exploring"] = step_count >= status["start_step"] and status["explored_step_count"] < max_steps
        return bool(status["is_exploring"])

    def lower_priority(self, priority: int, duration: int) -> None:
        status = self.status[0]
        status["min_priority"], status["priority_reset_step"] = priority, status["step_count"] + duration
        status["steps_without_progress"] = 0
        status["search_id"] += 1

    def find_route(self, start_state: int, sweeper: SweepingRule, posterior: TransitionPosterior) -> bool:
        """Plan a route by Dijkstra's algorithm, with the expected attempts as edge costs. Return whether one exists."""
        status, search_nodes = self.status[0], self.search_nodes
        status["search_id"] += 1
        search_nodes[start_state]["cost"], search_nodes[start_state]["reached_search_id"] = 0.0, status["search_id"]
        self.frontier.put(start_state, 0.0)
        best_priority, target_state, target_action, expanded_count, best_cost = NO_PRIORITY, start_state, 0, 0, 0.0
        while self.frontier.length[0]:
            state = self.frontier.pop()
            min_cost = search_nodes[state]["cost"] + 1
            if best_priority >= status["min_priority"] and (
                status["has_goal"] or best_priority < NOVEL or min_cost >= best_cost
            ):
                break
            expanded_count += 1
            for action in range(sweeper.q.shape[1]):
                if sweeper.constraints.is_masked(state, action):
                    continue
                priority, cost = compute_priority(state, action, sweeper, posterior, status["has_goal"]), 0.0
                if priority == NOVEL and not status["has_goal"]:
                    cost = search_nodes[state]["cost"] + estimate_entry_cost(state, action, sweeper, posterior)
                if priority > best_priority or (priority == best_priority and cost < best_cost):
                    best_priority, target_state, target_action, best_cost = priority, state, action, cost
                self.relax_edges(state, action, sweeper, posterior)
        self.frontier.clear()
        search_id = status["search_id"]
        if best_priority < status["min_priority"]:
            # A failed search is repeated only after one step for each state that it expanded.
            self.lower_priority(best_priority, expanded_count)
            status["search_id"] = search_id
        if best_priority == NO_PRIORITY:
            return False
        if status["steps_without_progress"] == 0:
            status["route_timeout"] = _MIN_ROUTE_TIMEOUT + int(
                _ROUTE_TIMEOUT_PER_STEP * search_nodes[target_state]["cost"]
            )
        while True:
            node = search_nodes[target_state]
            node["action"], node["route_search_id"] = target_action, search_id
            if target_state == start_state:
                return True
            target_state, target_action = divmod(node["parent"], sweeper.q.shape[1])

    def relax_edges(self, state: int, action: int, sweeper: SweepingRule, posterior: TransitionPosterior) -> None:
        model, search_id = sweeper.model, self.status[0]["search_id"]
        total_weight = terminal_weight = 0.0
        edge = model.first_edge[state, action]
        while edge:
            total_weight += model.edges[edge]["weight"]
            terminal_weight += model.edges[edge]["weight"] * is_terminal_edge(model.edges[edge])
            edge = model.edges[edge]["sibling"]
        edge = model.first_edge[state, action]
        while edge:
            outcome = model.edges[edge]
            edge = outcome["sibling"]
            if is_terminal_edge(outcome) or outcome["weight"] <= _MIN_ROUTE_PROBABILITY * total_weight:
                continue
            next_state = get_next_state(outcome)
            edge_cost = (total_weight + _RESTART_COST * terminal_weight) / outcome["weight"]
            cost = self.search_nodes[state]["cost"] + edge_cost
            node = self.search_nodes[next_state]
            if node["reached_search_id"] != search_id or cost < node["cost"]:
                node["cost"], node["reached_search_id"] = cost, search_id
                node["parent"] = state * sweeper.q.shape[1] + action
                self.frontier.put(next_state, -cost)

    def _is_valid(self) -> bool:
        return bool(self.frontier.length[0] == 0 and self.status[0]["predicted_pair_count"] > 0)


@inline
def select_rarest_action(state: int, sweeper: SweepingRule) -> int:
    """Return the least visited action, with ties broken by value. The predicted exit of `state` may not exist."""
    selected_action, min_visit_count = NO_ACTION, _MAX_VISITS
    for action in range(sweeper.q.shape[1]):
        visit_count = sweeper.visit_counts[state, action]
        wins_tie = (
            selected_action != NO_ACTION
            and visit_count == min_visit_count
            and sweeper.q[state, action] > sweeper.q[state, selected_action]
        )
        if (visit_count < min_visit_count or wins_tie) and not sweeper.constraints.is_masked(state, action):
            selected_action, min_visit_count = action, visit_count
    return selected_action


@inline
def compute_priority(
    state: int, action: int, sweeper: SweepingRule, posterior: TransitionPosterior, has_goal: bool
) -> int:
    model, uncertainty = sweeper.model, posterior.uncertainty[state, action]
    is_unvisited = sweeper.visit_counts[state, action] == 0
    if is_unvisited and uncertainty == 1:
        return NOVEL
    min_weight, edge = (
        _MIN_ROUTE_PROBABILITY * model.compute_total_weight(state, action),
        model.first_edge[state, action],
    )
    while edge:
        outcome = model.edges[edge]
        if outcome["weight"] > min_weight and not posterior.location_model.is_location_visited(get_next_state(outcome)):
            return NOVEL
        edge = outcome["sibling"]
    changed_fraction = posterior.hyperparameters[0]["changed_fraction"]
    if (
        has_goal
        and is_unvisited
        and changed_fraction > _MAX_CHANGED_FRACTION
        and sweeper.q[state, action] >= sweeper.v[state]
    ):
        return NOVEL
    if uncertainty > changed_fraction + _EXTRA_UNCERTAINTY and sweeper.visit_counts[state, action] < _MAX_VISITS:
        return UNCERTAIN
    return UNVISITED if is_unvisited else NO_PRIORITY


@inline
def estimate_entry_cost(state: int, action: int, sweeper: SweepingRule, posterior: TransitionPosterior) -> float:
    """Return the expected steps to enter an unvisited location, plus a penalty if it has unvisited neighbors."""
    model, new_state, weight = sweeper.model, state, 0.0
    edge = model.first_edge[state, action]
    while edge:
        outcome = model.edges[edge]
        if outcome["weight"] > weight and not posterior.location_model.is_location_visited(get_next_state(outcome)):
            new_state, weight = get_next_state(outcome), outcome["weight"]
        edge = outcome["sibling"]
    if weight == 0:
        return 1 / _MIN_ROUTE_PROBABILITY
    penalty = _UNVISITED_NEIGHBOR_PENALTY * compute_unvisited_fraction(new_state, sweeper, posterior)
    return float(model.compute_total_weight(state, action) / weight + penalty)


@inline
def compute_unvisited_fraction(state: int, sweeper: SweepingRule, posterior: TransitionPosterior) -> float:
    """Return the expected fraction of the actions in the location of `state` that enter another unvisited one."""
    model, location_model = sweeper.model, posterior.location_model
    location_state, unvisited_count, action_count = state, 0.0, 0
    while action_count == 0 or location_state != state:
        for action in range(sweeper.q.shape[1]):
            total_weight, edge = (
                model.compute_total_weight(location_state, action),
                model.first_edge[location_state, action],
            )
            while edge:
                outcome = model.edges[edge]
                next_state = get_next_state(outcome)
                is_move = (
                    outcome["weight"] > 0 and location_model.locations[next_state] != location_model.locations[state]
                )
                if is_move and not location_model.is_location_visited(next_state):
                    unvisited_count += outcome["weight"] / total_weight
                edge = outcome["sibling"]
            action_count += 1
        location_state = as_int(location_model.next_in_location[location_state])
    return unvisited_count / action_count


def create_explorer(n_states: int) -> Explorer:
    status = np.zeros(1, _STATUS)
    status["predicted_pair_count"] = status["search_id"] = 1
    return Explorer(status, np.zeros(n_states, _SEARCH_NODE), create_queue(n_states))
