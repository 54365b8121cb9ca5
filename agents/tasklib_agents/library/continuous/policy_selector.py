"""Selection between the model's proposal and real returns, and of the policy to evaluate next."""

from dataclasses import replace

import numpy as np

from tasklib_agents.library.continuous.candidate import PolicyCandidate, SourcesByName
from tasklib_agents.library.continuous.monitor import ModelMonitor
from tasklib_agents.library.continuous.rollout_statistics import RolloutStatistics
from tasklib_envs.arrays import Array
from tasklib_envs.evaluation.episodes import Episode
from tasklib_similarity.data.continuous_spaces import ContinuousSpaces

_MAX_EVALUATION_FRACTION = 0.25  # of the steps, for sources that a validated model cannot evaluate
_MIN_STEPS_BEFORE_EVALUATION = 200
_MODEL_LEARNING_FRACTION = 0.5  # of the steps, for improving a model of its own that has not passed validation


class PolicySelector:
    """Selects the model's proposal while it is validated and not refuted, and otherwise the best real return.

    Attributes:
        proposal: the candidate from the last replanning.
        refutation: the description of the real episode that contradicted the model, or None. It is permanent.
    """

    def __init__(
        self, spaces: ContinuousSpaces, sources: SourcesByName, proposal: PolicyCandidate, epsilon: float
    ) -> None:
        self.proposal, self.rollout_statistics = proposal, RolloutStatistics(sources)
        self.refutation: str | None = None
        self._monitor, self._last_clear_step = ModelMonitor(epsilon), 0
        rng = np.random.default_rng(0)
        self._policies = {
            name: sources[name].build_policy_for_spaces(spaces, rng)
            for name in self.rollout_statistics.names
            if name is not None
        }

    @property
    def failure(self) -> str | None:
        """The reason not to use the model, or None. It is always None if no source has a policy."""
        return (self.refutation or self.proposal.failure) if self.rollout_statistics.has_sources else None

    def accept_proposal(self, proposal: PolicyCandidate, step: int) -> None:
        """Replace the proposal, and clear the real returns of the agent's previous policy.

        After a failure, those returns are cleared only when `step` has doubled. If the model cannot evaluate every
        source, `proposal` is rejected when all real returns of the current policy exceed its expected return.
        """
        real_returns = self.rollout_statistics.get_returns(self.proposal.source)
        if (
            proposal.unevaluated
            and not proposal.failure
            and real_returns
            and min(real_returns) > proposal.expected_return
        ):
            self.proposal = replace(self.proposal, unevaluated=proposal.unevaluated)
            return
        if proposal is not self.proposal and (self.failure is None or step >= 2 * self._last_clear_step):
            self.rollout_statistics.get_returns(None).clear()
            self._last_clear_step = step
        self.proposal = proposal

    def select_best_candidate(self) -> PolicyCandidate:
        """Return the candidate with the highest estimated return."""
        if (failure := self.failure) is None:
            return self.proposal
        name = self.rollout_statistics.select_best(includes_own=self.proposal.is_own_policy)
        return self._build_candidate(
            name, f"{self.rollout_statistics.describe_returns(name)}. It compares real episodes, since {failure}"
        )

    def select_candidate_to_evaluate(self, step: int) -> PolicyCandidate | None:
        """Return the candidate to evaluate without exploration in the next episode, or None to follow the proposal."""
        proposal, rollout_statistics = self.proposal, self.rollout_statistics
        source_steps = sum(map(rollout_statistics.get_step_count, self._policies))
        if self.failure is None:
            pending_names = [name for name in proposal.unevaluated if not rollout_statistics.get_returns(name)]
            evaluation_steps = sum(map(rollout_statistics.get_step_count, proposal.unevaluated))
            has_budget = step >= _MIN_STEPS_BEFORE_EVALUATION and evaluation_steps <= _MAX_EVALUATION_FRACTION * step
            return (
                self._build_candidate(rollout_statistics.select_next(pending_names), "")
                if pending_names and has_budget
                else None
            )
        if (
            proposal.failure
            and proposal.is_own_policy
            and step - source_steps <= max(_MODEL_LEARNING_FRACTION * step, _MIN_STEPS_BEFORE_EVALUATION)
        ):
            return None
        return self._build_candidate(
            rollout_statistics.select_next([*self._policies, *[None] * proposal.is_own_policy]), ""
        )

    def add_episode(self, candidate: PolicyCandidate, start: Array, episode: Episode, is_evaluation: bool) -> None:
        """Record a complete episode of the candidate's policy, and test the model on it."""
        self.rollout_statistics.add_episode(candidate.source, episode)
        if self.failure is not None or not self.rollout_statistics.has_sources:
            return
        proposal = self.proposal
        if is_evaluation:
            proposal_return = np.mean(
                self.rollout_statistics.get_returns(proposal.source) or [proposal.expected_return]
            )
            if (real_return := episode.rewards.sum()) > proposal_return:
                self.refutation = (
                    f"{candidate.source}, which the model cannot evaluate, had the return {real_return:.4g}"
                )
        elif proposal.source is not None or proposal.fallback is not None:
            self.refutation = self._monitor.find_refutation(proposal, start, episode)

    def _build_candidate(self, name: str | None, reason: str) -> PolicyCandidate:
        if name is None:
            return replace(self.proposal, behavior_policy=self.proposal.policy, reason=reason)
        return PolicyCandidate(self._policies[name], self._policies[name], reason, name)
