"""Testing the dynamics model against the real episodes of the policy that it selected."""

import numpy as np

from tasklib_agents.library.continuous.candidate import PolicyCandidate
from tasklib_envs.arrays import Array
from tasklib_envs.evaluation.episodes import Episode

_SIMULATED_EPISODE_COUNT = 16
_MAX_TESTS_PER_CANDIDATE = 3
# The gap from a real return up to the lowest simulated one, as a fraction of the sum of absolute rewards.
_WARNING_SHORTFALL, _REFUTING_SHORTFALL = 0.1, 0.5


class ModelMonitor:
    """Refutes a model after one real return far below the simulated ones, or two consecutive ones below them.

    Args:
        epsilon: the probability of a random action in the real episodes.
    """

    def __init__(self, epsilon: float) -> None:
        self._epsilon, self._has_shortfall = epsilon, False
        self._candidate: PolicyCandidate | None = None
        self._test_count = 0

    def find_refutation(self, candidate: PolicyCandidate, start: Array, episode: Episode) -> str | None:
        """Return a description of how `episode` refutes the candidate's model, or None if it does not."""
        if candidate is not self._candidate:
            self._candidate, self._test_count = candidate, 0
        if (model := candidate.model) is None or (
            self._test_count >= _MAX_TESTS_PER_CANDIDATE and not self._has_shortfall
        ):
            return None
        self._test_count += 1
        rng, spaces = np.random.default_rng(self._test_count), model.target.spaces

        def select_epsilon_greedy_actions(states: Array) -> Array:
            actions, is_random = candidate.policy(states).copy(), rng.random(len(states)) < self._epsilon
            actions[is_random] = spaces.sample_actions(int(is_random.sum()), rng)
            return actions

        starts = np.tile(start, (_SIMULATED_EPISODE_COUNT, 1))
        policies = [select_epsilon_greedy_actions, *filter(None, [candidate.fallback])]
        simulated_returns, *fallback_returns = model.roll_out_policies(policies, starts, model.horizon, rng).returns
        real_return = episode.rewards.sum()
        shortfall = (simulated_returns.min() - real_return) / (
            max(np.abs(episode.rewards).sum(), abs(simulated_returns.mean())) or 1
        )
        exceeds_fallback = any(real_return >= returns.mean() for returns in fallback_returns)
        had_shortfall = self._has_shortfall
        self._has_shortfall = shortfall > _WARNING_SHORTFALL and not exceeds_fallback
        if self._has_shortfall and (had_shortfall or shortfall > _REFUTING_SHORTFALL):
            forecast = simulated_returns.mean()
            return f"a real episode had the return {real_return:.4g}, where the forecast was {forecast:.4g}"
        return None
