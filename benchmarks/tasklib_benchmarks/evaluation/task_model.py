"""Evaluating policy tables in a task's model, against its optimal policy."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from tasklib_envs import EpisodeStatistics, Solution, TabularMDP, episode_statistics, solve
from tasklib_envs.arrays import Array
from tasklib_envs.solvers.monte_carlo import MonteCarloEstimate, is_exact_evaluation_cheap, sample_episodes
from tasklib_envs.solvers.solver import evaluate_start_value
from tasklib_similarity.data.empirical_mdp import MAX_SAFE_GAMMA

_SAMPLE_SIZES = (100, 2500)  # These episode counts are tried in turn before the exact computation.
_MIN_STANDARD_ERRORS = 5  # A sampled return is used if it is this far from the level that it is compared with.
_MAX_EXACT_SLOWDOWN = 5
_FIRST_HORIZON_FACTOR, _HORIZON_GROWTH = 2.2, 3  # The first is relative to the optimal policy's steps to the goal.


class TaskModel:
    """An MDP with its time limit, and its optimal policy for the discount `gamma`."""

    def __init__(self, mdp: TabularMDP, time_limit: int, gamma: float) -> None:
        self.mdp, self.time_limit, self.gamma = mdp, time_limit, gamma
        self._sampling_errors: dict[tuple[int, int], float] = {}
        self._optimal_returns: dict[int, float] = {}

    @cached_property
    def solution(self) -> Solution:
        return solve(self.mdp, self.gamma)

    @cached_property
    def optimum(self) -> EpisodeStatistics:
        return self.compute_statistics(self.solution.policy)

    def compute_statistics(self, policy: Array, horizon: int | None = None) -> EpisodeStatistics:
        """Return exact expectations over the first `horizon` steps, by default over the whole episode."""
        return episode_statistics(self.mdp, policy, horizon or self.time_limit)

    def compute_optimal_return(self, horizon: int) -> float:
        """Return the optimal policy's expected return in its first `horizon` steps."""
        if horizon == self.time_limit:
            return self.optimum.total_reward
        if horizon not in self._optimal_returns:
            self._optimal_returns[horizon] = self.compute_statistics(self.solution.policy, horizon).total_reward
        return self._optimal_returns[horizon]

    def estimate_return(self, policy: Array, horizon: int, level: float) -> float:
        """Return the exact return in `horizon` steps, or a cheaper estimate that is on the same side of `level`.

        `policy` has an action for each state, or `[n_states, n_actions]` probabilities.
        """
        is_uniform = policy.ndim == 2 and np.ptp(policy) == 0
        if not is_exact_evaluation_cheap(self.mdp, horizon) and (policy.ndim == 1 or is_uniform):
            # With slip=1, every table of actions runs as the uniform random policy.
            mdp, actions = (replace(self.mdp, slip=1.0), self.solution.policy) if is_uniform else (self.mdp, policy)
            for episode_count in _SAMPLE_SIZES:
                sample = sample_episodes(mdp, actions, horizon, episode_count)
                margin = _MIN_STANDARD_ERRORS * sample.standard_error
                if abs(sample.mean_return - level) > margin + self._compute_sampling_error(horizon, episode_count):
                    return sample.mean_return
        return self.compute_statistics(policy, horizon).total_reward

    def compute_regret(self, policy: Array) -> float:
        """Return the discounted start value that `policy` loses."""
        return max(self.solution.start_value - evaluate_start_value(self.mdp, policy, self.gamma), 0.0)

    def compute_slowdown(self, policy: Array, limits: Sequence[float] = ()) -> float:
        """Return the expected steps to the goal, divided by the optimal policy's. A ratio above 5 is sampled.

        With `limits`, the result may be a lower bound that is on the same side of each limit, which is much faster.
        """
        optimal_steps = self.optimum.steps_to_goal
        sampled_slowdown = self._sample_episodes(policy).steps_to_goal / optimal_steps
        if sampled_slowdown > _MAX_EXACT_SLOWDOWN:
            return sampled_slowdown
        horizon = math.ceil(_FIRST_HORIZON_FACTOR * optimal_steps)
        while limits and horizon < self.time_limit:
            statistics = self.compute_statistics(policy, horizon)
            lower_bound = statistics.steps_to_goal / optimal_steps
            upper_bound = lower_bound + (1 - statistics.success_rate) * (self.time_limit - horizon) / optimal_steps
            if not any(lower_bound <= limit < upper_bound for limit in limits):
                return lower_bound
            horizon *= _HORIZON_GROWTH
        return self.compute_statistics(policy).steps_to_goal / optimal_steps

    @cached_property
    def warning(self) -> str | None:
        """A message if the optimal policy avoids a goal that it could reach, or else None."""
        mdp = self.mdp
        if not mdp.succeeded.any() or self._sample_episodes(self.solution.policy).steps_to_goal < self.time_limit / 2:
            return None
        success_rate = self.optimum.success_rate
        goal_policy = solve(replace(mdp, reward=mdp.succeeded.astype(float)), min(self.gamma, MAX_SAFE_GAMMA))
        max_success_rate = self.compute_statistics(goal_policy.policy).success_rate
        if success_rate >= max_success_rate / 2:
            return None
        return (
            f"the optimal policy does not go to the goal: it arrives in {success_rate:.0%} of episodes, where "
            f"{max_success_rate:.0%} is possible. With these rewards and γ = {self.gamma:g}, avoiding it has a "
            "higher value. Raise the goal's reward, or bring the other steps' rewards nearer to 0"
        )

    def _sample_episodes(self, policy: Array) -> MonteCarloEstimate:
        return sample_episodes(self.mdp, policy, self.time_limit, _SAMPLE_SIZES[0])

    def _compute_sampling_error(self, horizon: int, episode_count: int) -> float:
        """Return the optimal policy's sampling error, which includes rare outcomes that a standard error misses."""
        key = horizon, episode_count
        if key not in self._sampling_errors:
            sample = sample_episodes(self.mdp, self.solution.policy, horizon, episode_count)
            self._sampling_errors[key] = abs(sample.mean_return - self.compute_optimal_return(horizon))
        return self._sampling_errors[key]
