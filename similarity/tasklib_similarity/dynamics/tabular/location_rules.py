"""Optional assumptions that let one transition inform the prediction of every transition into the same location.

A location is the set of states with equal `FeatureSpace.place` features, or else a single state. Each assumption is
a `LocationRule`, and applies only while the data support it. `LibraryPrediction` and `TabularForecast` take the rules
as a parameter. With `rules=()`, each state-action pair is predicted on its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.dynamics.tabular.arrivals import ArrivalCounts, is_termination_by_location
from tasklib_similarity.dynamics.tabular.location_model import LocationModel
from tasklib_similarity.dynamics.tabular.prediction import TransitionPrediction

_MAX_WALL_PROBABILITY = 0.9  # the target may lack a wall that all sources have
_MIN_NEW_WALL_RATE = 0.01
_MIN_REGION_SIZE = 3  # terminal locations, from which a separating threshold is unlikely to be a coincidence


class PoolingOptions(NamedTuple):
    """Which of the sources' outcomes are attributed to locations, and therefore excluded from pooling.

    Attributes:
        visiting_sources: `[n_states]`, with a bit for each source that has visited the state's location. A source's
            self-loop is a collision if other sources move to a location that lacks its bit.
        terminates_by_location: whether to clear the termination flags.
    """

    visiting_sources: Array
    terminates_by_location: bool


class LocationEvidence(NamedTuple):
    """The data from which the rules predict locations.

    Attributes:
        weights: `[n_sources]`, which sum to 1.
        blocked_sources: `[n_states]`, with a bit for each source that collided where other sources entered the state.
        locations: `[n_states]`, the index of each state's location.
        features: `[n_states, n_features]`.
    """

    target: ArrivalCounts
    sources: Sequence[ArrivalCounts]
    weights: Array
    blocked_sources: Array
    locations: Array
    features: Array


class LocationRule:
    """The three hooks of a rule, in the order of their calls. By default, each changes nothing."""

    def configure_pooling(
        self, options: PoolingOptions, sources: Sequence[ArrivalCounts], locations: Array
    ) -> PoolingOptions:
        """Return the options with which the transitions of `sources` are pooled."""
        return options

    def predict_locations(self, predictions: Array, evidence: LocationEvidence) -> None:
        """Update `predictions`, an array of `LOCATION_PREDICTION` that is indexed by location."""

    def configure_model(
        self, model: LocationModel, prediction: TransitionPrediction, observed: Transitions, affected_states: Array
    ) -> None:
        """Set `model.parameters` from the target's transitions. `affected_states` is `set_prediction`'s result."""


class WallRule(LocationRule):
    """A self-loop instead of a predicted move is a collision: the destination is blocked from every direction."""

    def configure_pooling(
        self, options: PoolingOptions, sources: Sequence[ArrivalCounts], locations: Array
    ) -> PoolingOptions:
        bits = [source.is_visited.astype(np.int64) << index for index, source in enumerate(sources)]
        return options._replace(visiting_sources=np.sum(bits, axis=0)[locations])

    def predict_locations(self, predictions: Array, evidence: LocationEvidence) -> None:
        votes = np.zeros(len(predictions))
        for index, weight in enumerate(evidence.weights):
            votes += weight * (np.bincount(evidence.locations, evidence.blocked_sources >> index & 1, len(votes)) > 0)
        # The vote is squared, since a wall that few sources have is probably specific to them.
        predictions["wall_probability"] = _MAX_WALL_PROBABILITY * votes**2

    def configure_model(
        self, model: LocationModel, prediction: TransitionPrediction, observed: Transitions, affected_states: Array
    ) -> None:
        """Enable the rule if at least half of the pairs that always collided have an unvisited destination."""
        parameters, arrival_counts = model.parameters[0], model.statistics["arrival_count"]
        pairs = observed.compute_pair_indices(int(observed.action.max(initial=0)) + 1)
        always_collided = (affected_states != observed.next_state) & (np.bincount(pairs)[pairs] == 1)
        destinations = model.locations[affected_states[always_collided]]
        is_wall = arrival_counts[destinations] == 0
        parameters["uses_walls"] = is_wall.sum() >= (~is_wall).sum()
        n_new_walls = np.count_nonzero(model.predictions["wall_probability"][np.unique(destinations[is_wall])] < 0.5)
        new_wall_rate = n_new_walls / (n_new_walls + np.count_nonzero(arrival_counts) + 1)
        parameters["new_wall_rate"] = max(new_wall_rate, _MIN_NEW_WALL_RATE)


class TerminalLocationRule(LocationRule):
    """Termination and its reward depend on the location that is entered, and not on the state-action pair.

    Args:
        has_movable_goals: predict a source's goal only if most sources share it, and the target has found no other.
    """

    def __init__(self, has_movable_goals: bool = True) -> None:
        self.has_movable_goals = has_movable_goals

    def configure_pooling(
        self, options: PoolingOptions, sources: Sequence[ArrivalCounts], locations: Array
    ) -> PoolingOptions:
        return options._replace(terminates_by_location=self._is_supported(sources))

    def predict_locations(self, predictions: Array, evidence: LocationEvidence) -> None:
        """Predict the weighted vote of the sources that have visited each location."""
        if not self._is_supported(evidence.sources):
            return
        total_votes, terminal_votes, goal_votes, reward_sums = np.zeros((4, len(predictions)))
        for source, weight in zip(evidence.sources, evidence.weights, strict=True):
            is_goal = source.find_goals() & self.has_movable_goals
            has_goal_moved = (evidence.target.find_goals(source.observed_terminal_rewards) & ~is_goal).any()
            votes = weight * source.is_terminal * ~(is_goal & has_goal_moved)
            total_votes += weight * source.is_visited
            terminal_votes += votes
            goal_votes += votes * is_goal
            reward_sums += votes * source.terminal_rewards
        terminal = np.flatnonzero((terminal_votes > 0) & ((goal_votes == 0) | (2 * terminal_votes > total_votes)))
        predictions["termination_probability"][terminal] = terminal_votes[terminal] / total_votes[terminal]
        predictions["terminal_reward"][terminal] = reward_sums[terminal] / terminal_votes[terminal]

    def configure_model(
        self, model: LocationModel, prediction: TransitionPrediction, observed: Transitions, affected_states: Array
    ) -> None:
        counts = model.statistics["termination_count"]
        is_supported = is_termination_by_location(counts, model.statistics["arrival_count"] > counts)
        model.parameters[0]["uses_terminations"] = prediction.terminates_by_location and is_supported

    @staticmethod
    def _is_supported(sources: Sequence[ArrivalCounts]) -> bool:
        return all(
            is_termination_by_location(source.terminal_counts, source.nonterminal_counts > 0) for source in sources
        )


class TerminalThresholdRule(LocationRule):
    """If a threshold on one feature determines termination in most sources, one also does in the target.

    The target's threshold, and the side of it that is terminal, are estimated from the target's arrivals.
    """

    def predict_locations(self, predictions: Array, evidence: LocationEvidence) -> None:
        target = evidence.target
        if not target.is_terminal.any():
            return
        sources = [source for source in evidence.sources if source.is_terminal.sum() >= _MIN_REGION_SIZE]
        for values in evidence.features.T:
            n_separable = sum(_interpolate_threshold(source, values) is not None for source in sources)
            if 2 * n_separable > len(evidence.sources):
                if (probabilities := _interpolate_threshold(target, values)) is not None:
                    predictions["termination_probability"] = probabilities
                    predictions["terminal_reward"] = target.terminal_rewards[target.is_terminal].mean()
                return


def _interpolate_threshold(arrivals: ArrivalCounts, values: Array) -> Array | None:
    """Return probabilities that rise from the last non-terminal to the first terminal value. None if those overlap."""
    for signed_values in (values, -values) if arrivals.nonterminal_counts.any() else ():
        last_nonterminal = signed_values[arrivals.nonterminal_counts > 0].max()
        first_terminal = signed_values[arrivals.is_terminal].min()
        if last_nonterminal < first_terminal:
            return np.interp(signed_values, (last_nonterminal, first_terminal), (0, 1))
    return None


# The default rules. A later rule's predictions override an earlier one's.
LOCATION_RULES: Sequence[LocationRule] = (WallRule(), TerminalLocationRule(), TerminalThresholdRule())
