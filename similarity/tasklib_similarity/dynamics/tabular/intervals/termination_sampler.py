"""Sampling of the walls and terminal locations among the locations that the target has not visited."""

import math

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.dynamics.tabular.arrivals import count_arrivals
from tasklib_similarity.dynamics.tabular.change_rates import sample_change_rate
from tasklib_similarity.dynamics.tabular.consensus import Consensus
from tasklib_similarity.dynamics.tabular.reward_features import is_close

_VOTE_EXPONENT = 2  # of the odds of the sources' vote. One source against five then wins 1 sample in 26.
_SAMPLED_WALL_PROBABILITY = 0.999  # below 1, so that the target's transitions can still override a sampled wall


class TerminationSampler:
    """Adds and removes terminal locations at the rates that are observed in the sources and the target."""

    def __init__(self, consensus: Consensus) -> None:
        prediction, forecast = consensus.prediction, consensus.forecast
        self._predicted, self._locations = prediction.location_predictions.copy(), prediction.locations
        target = count_arrivals(forecast.target, self._locations)
        sources = [count_arrivals(source.record, self._locations) for source in consensus.sources]
        is_location = self._locations == np.arange(len(self._locations))
        is_expected = is_location & (self._predicted["termination_probability"] > 0.5)
        source_goals = [source.find_goals() for source in sources]
        terminal_rewards = np.concatenate([source.observed_terminal_rewards for source in sources])
        target_goals = target.find_goals(terminal_rewards)
        self._is_goal = is_expected & np.any(source_goals, axis=0) & ~target.is_visited
        # The Jeffreys estimate that the next task has another goal, after `agreeing_count` tasks with the same one
        agreeing_count = sum((goals & self._is_goal).any() for goals in source_goals)
        self._move_probability = 0.5 / (agreeing_count + 1) if agreeing_count and not target_goals.any() else 0.0
        self._is_candidate = np.any([source.nonterminal_counts > 0 for source in sources], axis=0) & ~target.is_visited

        # The target's first unpredicted goal counts as a moved goal, and not as an added terminal location.
        is_new = target.is_terminal & ~is_expected & ~(target_goals & (np.cumsum(target_goals & ~is_expected) == 1))
        failures = [source.is_terminal & ~goals for source, goals in zip(sources, source_goals, strict=True)]
        source_rewards = [source.terminal_rewards[mask] for source, mask in zip(sources, failures, strict=True)]
        rewards = target.terminal_rewards[is_new] if is_new.any() else np.concatenate(source_rewards)
        self._new_rewards = rewards if prediction.terminates_by_location else np.empty(0)
        source_rate = (np.sum(failures & ~is_expected) + 0.5) / sum(np.sum(source.is_visited) for source in sources)
        self._addition_counts = is_new.sum(), np.sum(target.is_visited & ~is_expected), source_rate
        is_removed, is_tested = is_expected & target.is_visited & ~target.is_terminal, is_expected & target.is_visited
        self._removal_counts = is_removed.sum(), is_tested.sum(), source_rate
        reward_errors = target.terminal_rewards - self._predicted["terminal_reward"]
        self._reward_errors = reward_errors[is_tested & target.is_terminal]
        self._reward_errors *= ~is_close(self._reward_errors + 1, 1.0)
        self._reward_deviation = forecast.reward_fit.relative_error

    def sample_predictions(self, quantile: float, rng: np.random.Generator) -> Array:
        """Return a `LOCATION_PREDICTION` for each state. The lower `quantile` is, the more unvisited goals move."""
        sampled, state_count = self._predicted.copy(), len(self._locations)
        probabilities = sampled["termination_probability"]
        votes_for, votes_against = probabilities**_VOTE_EXPONENT, (1 - probabilities) ** _VOTE_EXPONENT
        is_terminal = rng.random(state_count) < votes_for / (votes_for + votes_against)
        rewards = sampled["terminal_reward"] * rng.normal(1, self._reward_deviation)
        if len(self._reward_errors):
            rewards += rng.choice(self._reward_errors) * (rng.random(state_count) < rng.random())
        is_terminal &= rng.random(state_count) >= sample_change_rate(*self._removal_counts, rng)
        if len(self._new_rewards):
            is_added = ~is_terminal & (rng.random(state_count) < sample_change_rate(*self._addition_counts, rng))
            rewards[is_added] = rng.choice(self._new_rewards, is_added.sum())
            is_terminal |= is_added
        if quantile < self._move_probability:
            goals = rng.permutation(np.flatnonzero(self._is_goal))
            is_terminal[goals[: math.ceil(len(goals) * (1 - quantile / self._move_probability) ** 2)]] = False
            if self._is_candidate.any():
                new_goal = rng.choice(np.flatnonzero(self._is_candidate))
                is_terminal[new_goal], rewards[new_goal] = True, rewards[self._is_goal].max()
        sampled["termination_probability"], sampled["terminal_reward"] = is_terminal, rewards
        is_wall = rng.random(state_count) < sampled["wall_probability"]
        sampled["wall_probability"] = _SAMPLED_WALL_PROBABILITY * is_wall
        by_state: Array = sampled[self._locations]
        return by_state
