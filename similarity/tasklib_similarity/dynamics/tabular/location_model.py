"""The compiled part of the location rules: the target's statistics by location, and their effect on predictions.

`location_rules.py` sets the predictions and the parameters. While both are zero, the model changes no prediction.
"""

import math
from typing import NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.compiled import record
from tasklib_similarity.data.graph import TransitionGraph, get_next_state
from tasklib_similarity.dynamics.tabular.prediction import LOCATION_PREDICTION, MAX_HYPOTHESES

_STATISTICS = np.dtype(
    [
        ("arrival_count", np.float64),
        ("termination_count", np.float64),
        ("terminal_reward", np.float64),  # the mean
        ("wall_log_ratio", np.float64),  # the log-likelihood ratio of the collisions, for a wall against no wall
    ],
    align=True,
)
_PARAMETERS = np.dtype(
    [
        ("new_wall_rate", np.float64),  # the prior probability of an unpredicted wall, which is 0 without `WallRule`
        ("collision_reward", np.float64),
        ("uses_walls", np.bool_),
        ("uses_terminations", np.bool_),
    ],
    align=True,
)
_UNEXPLAINED_SELF_LOOP_PROBABILITY = 0.02  # of a move into a location without a wall
_MAX_WALL_LOG_RATIO = 50.0  # keeps the odds finite
_SELF_LOOP_UNCERTAINTY = 0.25  # a predicted self-loop may be a source's wall, which hides the states behind it


@record
class LocationModel(NamedTuple):
    """The posterior probabilities that each location is a wall, and that it is terminal.

    Attributes:
        locations: `[n_states]`, the index of each state's location.
        next_in_location: `[n_states]`, a circular linked list of the states of each location.
        statistics: `[n_states]` of `_STATISTICS`, indexed by location.
        predictions: `[n_states]` of `LOCATION_PREDICTION`, indexed by state.
        parameters: `[1]` of `_PARAMETERS`.
    """

    locations: Array
    next_in_location: Array
    statistics: Array
    predictions: Array
    parameters: Array

    def is_location_visited(self, state: int) -> bool:
        return bool(self.statistics[self.locations[state]]["arrival_count"] > 0)

    def record_arrival(self, state: int, terminated: bool, count: float, reward: float) -> None:
        statistics = self.statistics[self.locations[state]]
        statistics["arrival_count"] += count
        if terminated:
            statistics["termination_count"] += count
            step_size = count / statistics["termination_count"]
            statistics["terminal_reward"] += (reward - statistics["terminal_reward"]) * step_size

    def update_location_statistics(
        self,
        predicted: TransitionGraph,
        state: int,
        action: int,
        next_state: int,
        terminated: bool,
        count: float,
        reward: float,
    ) -> int:
        """Record a transition. Return `next_state`, or for a collision the destination in `predicted`."""
        self.record_arrival(next_state, terminated, count, reward)
        if next_state != state:
            return next_state
        destination, move_probability, self_loop_probability = self.predict_destination(predicted, state, action)
        if destination != state:
            likelihood_with_wall = move_probability + self_loop_probability + _UNEXPLAINED_SELF_LOOP_PROBABILITY
            log_ratio = math.log(likelihood_with_wall / (self_loop_probability + _UNEXPLAINED_SELF_LOOP_PROBABILITY))
            statistics = self.statistics[self.locations[destination]]
            statistics["wall_log_ratio"] = min(statistics["wall_log_ratio"] + count * log_ratio, _MAX_WALL_LOG_RATIO)
            self.parameters[0]["collision_reward"] = reward
        return destination

    def predict_destination(self, predicted: TransitionGraph, state: int, action: int) -> tuple[int, float, float]:
        """Return the majority next state in another location (or else `state`), its probability, and a self-loop's."""
        destination, max_weight, self_loop_weight, total_weight = state, 0.0, 0.0, 0.0
        for column in range(action * MAX_HYPOTHESES, (action + 1) * MAX_HYPOTHESES):
            edge_index = predicted.first_edge[state, column]
            while edge_index:
                edge = predicted.edges[edge_index]
                next_state = get_next_state(edge)
                total_weight += edge["weight"]
                if next_state == state:
                    self_loop_weight += edge["weight"]
                elif self.locations[next_state] != self.locations[state] and edge["weight"] > max_weight:
                    destination, max_weight = next_state, edge["weight"]
                edge_index = edge["sibling"]
        if 2 * max_weight <= total_weight:
            return state, 0.0, self_loop_weight / total_weight if total_weight else 0.0
        return destination, max_weight / total_weight, self_loop_weight / total_weight

    def compute_wall_probability(self, state: int) -> float:
        parameters, statistics = self.parameters[0], self.statistics[self.locations[state]]
        if statistics["arrival_count"] > 0:
            return 0.0
        prior: float = self.predictions[state]["wall_probability"]
        if statistics["wall_log_ratio"] == 0 or not parameters["uses_walls"]:
            return prior
        prior = max(prior, parameters["new_wall_rate"])
        wall_weight = prior * math.exp(statistics["wall_log_ratio"])
        return wall_weight / (wall_weight + 1 - prior)

    def get_termination_probability(self, state: int) -> float:
        statistics = self.statistics[self.locations[state]]
        if self.parameters[0]["uses_terminations"] and statistics["arrival_count"] > 0:
            return float(statistics["termination_count"] / statistics["arrival_count"])
        return float(self.predictions[state]["termination_probability"])

    def predict_self_loop(self, state: int, next_state: int, reward: float) -> tuple[float, float]:
        """Return the probability that a predicted transition is a self-loop instead, and that self-loop's reward.

        The collision reward applies only after a collision. Otherwise the expected penalties of merely possible walls
        would add up along a path, and outweigh the goal's reward.
        """
        probability = self.compute_wall_probability(next_state) if next_state != state else 0.0
        if probability > 0 and self.statistics[self.locations[next_state]]["wall_log_ratio"] > 0:
            return probability, float(self.parameters[0]["collision_reward"])
        return probability, reward

    def predict_termination(self, next_state: int, reward: float) -> tuple[float, float]:
        """Return the probability that a predicted transition terminates, and its reward if it does."""
        probability = self.get_termination_probability(next_state)
        statistics = self.statistics[self.locations[next_state]]
        if statistics["termination_count"] > 0:
            return probability, float(statistics["terminal_reward"])
        predicted_reward = self.predictions[next_state]["terminal_reward"]
        return probability, reward if math.isnan(predicted_reward) else float(predicted_reward)

    def compute_location_uncertainty(self, predicted: TransitionGraph, state: int, action: int) -> float:
        """Return the probability that an unvisited pair is mispredicted because of a wall."""
        destination, _, self_loop_probability = self.predict_destination(predicted, state, action)
        if destination == state:
            may_be_wall = self_loop_probability > 0.5 and self.parameters[0]["new_wall_rate"] > 0
            return _SELF_LOOP_UNCERTAINTY if may_be_wall else 0.0
        wall_probability = self.compute_wall_probability(destination)
        return min(wall_probability, 1 - wall_probability)

    def _is_valid(self) -> bool:
        states = np.arange(len(self.locations))
        in_range = ((self.locations >= 0) & (self.locations < len(states))).all()
        return bool(in_range and np.array_equal(np.sort(self.next_in_location), states))


def create_location_model(n_states: int) -> LocationModel:
    states = np.arange(n_states, dtype=np.int32)
    return LocationModel(
        locations=states,
        next_in_location=states.copy(),
        statistics=np.zeros(n_states, _STATISTICS),
        predictions=np.zeros(n_states, LOCATION_PREDICTION),
        parameters=np.zeros(1, _PARAMETERS),
    )


def reset_locations(model: LocationModel, locations: Array, predictions: Array) -> None:
    """Set the model's `locations` and `predictions` in place, and zero its statistics."""
    order = np.argsort(locations, kind="stable")
    following = np.roll(order, -1)
    model.next_in_location[order] = np.where(locations[following] == locations[order], following, locations[order])
    model.locations[: len(locations)], model.predictions[: len(locations)] = locations, predictions
    model.statistics[:] = 0


def clear_statistics(model: LocationModel) -> LocationModel:
    """Return a shallow copy of `model` whose statistics are zero."""
    return model._replace(statistics=np.zeros_like(model.statistics))


def find_invalid_starts(model: LocationModel) -> Array:
    """Return a mask of the states in whose location the target has terminated, or has found a wall."""
    statistics = model.statistics[model.locations]
    is_wall = (statistics["arrival_count"] == 0) & (statistics["wall_log_ratio"] > 0)
    is_invalid: Array = (statistics["termination_count"] > 0) | (model.parameters[0]["uses_walls"] & is_wall)
    return is_invalid
