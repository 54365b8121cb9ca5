"""Upper-confidence-bound selection among policies by their real returns, for use when the model fails."""

from collections.abc import Collection
from typing import Any

import numpy as np

from tasklib_agents.library.continuous.candidate import SourcesByName
from tasklib_agents.source_evaluation.posterior import ReturnEstimator, SourceEvidence
from tasklib_envs.evaluation.episodes import Episode

_UCB_COEFFICIENT = 0.6  # times the square root of the log of the episode count, in standard deviations
_MAX_RECENT_RETURNS = 5  # of the agent's own policy, which changes as it learns


class RolloutStatistics:
    """The real returns of each source's policy by name, and of the agent's own policy under the name None."""

    def __init__(self, sources: SourcesByName) -> None:
        self.names: list[str | None] = [name for name, source in sources.items() if source.policy is not None]
        evidence = [SourceEvidence.from_episodes(sources[name].episodes) for name in self.names if name is not None]
        self.names.append(None)
        self._estimator = ReturnEstimator([*evidence, SourceEvidence(np.nan)], horizon=1)

    @property
    def has_sources(self) -> bool:
        return len(self.names) > 1

    def get_returns(self, name: str | None) -> list[float]:
        return self._estimator.returns[self.names.index(name)]

    def get_step_count(self, name: str | None) -> int:
        return int(self._estimator.step_counts[self.names.index(name)])

    def add_episode(self, name: str | None, episode: Episode) -> None:
        self._estimator.add_episode(self.names.index(name), episode)
        del self.get_returns(None)[:-_MAX_RECENT_RETURNS]

    def select_best(self, includes_own: bool) -> str | None:
        """Return the evaluated policy with the highest posterior mean, or the best source if none has an episode."""
        means = self._estimator.compute_posterior().mean
        candidates = range(len(self.names) - (not includes_own))
        evaluated = [index for index in candidates if self._estimator.returns[index]]
        return self.names[max(evaluated or range(len(self.names) - 1), key=lambda index: means[index])]

    def select_next(self, candidates: Collection[str | None]) -> str | None:
        """Return the candidate with the highest upper confidence bound, preferring those with no episode."""
        posterior, returns = self._estimator.compute_posterior(), self._estimator.returns
        bounds = posterior.mean + _UCB_COEFFICIENT * np.sqrt(np.log(1 + sum(map(len, returns)))) * posterior.deviation
        return self.names[max(map(self.names.index, candidates), key=lambda index: (not returns[index], bounds[index]))]

    def describe_returns(self, name: str | None) -> str:
        if not (returns := self.get_returns(name)):
            return "it has not finished an episode yet"
        return f"its mean return in {len(returns)} real episode{'s' * (len(returns) > 1)} is {np.mean(returns):.4g}"

    def state_dict(self) -> dict[str, Any]:
        """Return each source's real returns."""
        return {name: list(self.get_returns(name)) for name in self.names if name is not None}

    def restore_returns(self, saved: dict[str, list[float]]) -> None:
        for name in saved.keys() & set(self.names):
            self.get_returns(name).extend(saved[name])
