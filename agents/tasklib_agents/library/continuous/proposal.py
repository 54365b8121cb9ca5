"""Proposing a policy from a dynamics model: the best source's, or a planned one with a higher return."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tasklib_agents.library.continuous.candidate import NO_SOURCE_REASON, PolicyCandidate, SourcesByName
from tasklib_agents.planners.base import Planner
from tasklib_agents.planners.policy_search import CrossEntropyPlanner, ResidualPolicy
from tasklib_agents.planners.value_iteration import ValueIterationPlanner
from tasklib_envs.arrays import Array
from tasklib_similarity.data.continuous import BatchPolicy, ContinuousData
from tasklib_similarity.data.network import Network
from tasklib_similarity.dynamics.base import DynamicsPrior
from tasklib_similarity.dynamics.continuous.kernel_model import KernelDynamicsModel
from tasklib_similarity.dynamics.continuous.kernel_prior import find_held_out_failure
from tasklib_similarity.dynamics.continuous.model import ContinuousDynamicsModel
from tasklib_similarity.exceptions import ModelValidationError

_MAX_VALUE_ITERATION_DIMENSIONS = (
    3  # with more, a sample of states is too sparse for value iteration, so policy search is used
)
# simulated episodes for every source, the number of finalists, and episodes for each finalist
_SCREENING_EPISODES, _FINALIST_COUNT, _FINALIST_EPISODES = 16, 4, 64
_COMPARISON_EPISODES = 256  # to compare the result of a policy search with its base policy
_COMPARED_STEPS = 500  # on which two models are compared
_MAX_RELATIVE_CHANGE = 0.02  # of the model's predictions, relative to their magnitude
_MAX_START_GROWTH = 2  # the factor by which the number of observed starts may grow
_RANGE_TOLERANCE = 1e-3  # returns within this fraction of their possible range count as equal
_RELATIVE_TOLERANCE = 1e-6


type ContinuousPlanner = Planner[ContinuousDynamicsModel, BatchPolicy]


@dataclass(frozen=True)
class PlanningSetup:
    """The settings of replanning. If `planner` is None, the number of state dimensions selects one."""

    prior: DynamicsPrior[ContinuousData]
    planner: ContinuousPlanner | None
    gamma: float


def propose_candidate(
    current: PolicyCandidate,
    target: ContinuousData,
    sources: SourcesByName,
    setup: PlanningSetup,
    rng: np.random.Generator,
) -> PolicyCandidate:
    """Fit a model and return its best candidate, whose `failure` is set if real episodes must decide instead."""
    policies = {name: source for name, source in sources.items() if source.policy is not None}
    if policies and (failure := setup.prior.find_library_failure(sources)):
        return replace(current, failure=failure)
    scratch_reason, failure = NO_SOURCE_REASON, None
    try:
        model = setup.prior.fit_and_validate(target, sources.items())
    except ModelValidationError:
        try:
            model = scratch_model = KernelDynamicsModel(target, {})
        except ModelValidationError:
            return current
        if sources:
            scratch_reason, failure = "no source's model predicts its steps", find_held_out_failure(scratch_model)
    if not isinstance(model, ContinuousDynamicsModel):
        raise TypeError(f"prior.fit must return a ContinuousDynamicsModel, not a {type(model).__name__}")
    # a policy search improves when it is resumed
    has_converged = current.behavior_policy is current.policy and current.search_result is None
    if has_converged and current.failure is None and _is_model_unchanged(current.model, model):
        return current
    builder = _CandidateBuilder(model, model.sample_starts(_FINALIST_EPISODES, rng), current.search_result, setup, rng)
    if not model.source_errors:
        candidate = replace(builder.plan_from_scratch(scratch_reason), failure=failure)
        return builder.compare_with_sources(candidate, policies) if policies and failure is None else candidate
    unreliable = model.unreliable_sources
    means = builder.evaluate_sources({name: source for name, source in policies.items() if name not in unreliable})
    if best := builder.select_best_source(policies, means):
        candidate = builder.improve_on_source(best[0], sources[best[0]], best[1])
    else:
        reason = "the model cannot evaluate any source's policy"
        candidate = replace(builder.plan_from_scratch(reason if policies else "no source has a policy"), failure=reason)
    return builder.record_unevaluated(candidate, [name for name in policies if name not in means])


@dataclass(frozen=True, eq=False)
class _CandidateBuilder:
    """Plans policies in one model, and compares them from the same `starts`.

    Attributes:
        search_result: the result of the previous policy search, or None.
    """

    model: ContinuousDynamicsModel
    starts: Array
    search_result: ResidualPolicy | None
    setup: PlanningSetup
    rng: np.random.Generator

    def evaluate_sources(self, sources: SourcesByName, episode_count: int = _SCREENING_EPISODES) -> dict[str, float]:
        """Return the mean return of each source whose policy stays within the support of the data."""
        policies = {name: source.build_policy(self.model.target, self.rng) for name, source in sources.items()}
        return self._estimate_mean_returns(policies, self.starts[:episode_count])

    def select_best_source(self, sources: SourcesByName, means: Mapping[str, float]) -> tuple[str, float] | None:
        """Evaluate the sources with the highest `means` on more episodes, and return the best name and return."""
        finalists = heapq.nlargest(_FINALIST_COUNT, means, means.__getitem__)
        means = self.evaluate_sources({name: sources[name] for name in finalists}, _FINALIST_EPISODES)
        return max(means.items(), key=lambda item: item[1], default=None)

    def compare_with_sources(self, candidate: PolicyCandidate, sources: SourcesByName) -> PolicyCandidate:
        """Return `candidate`, or the best source if that has a higher return in a model fitted without sources."""
        means = self.evaluate_sources(sources)
        candidate = replace(candidate, expected_return=self._estimate_unconstrained_return(candidate.policy))
        best = self.select_best_source(sources, means)
        if best is not None and best[1] > candidate.expected_return + self._tolerance:
            policy = sources[best[0]].build_policy(self.model.target, self.rng)
            reason = f"its return is {best[1]:.4g} in a model of the agent's own steps, and a plan's is lower"
            candidate = replace(candidate, policy=policy, reason=reason, source=best[0], expected_return=best[1])
        return self.record_unevaluated(candidate, [name for name in sources if name not in means])

    def record_unevaluated(self, candidate: PolicyCandidate, names: Sequence[str]) -> PolicyCandidate:
        """Record `names` as unevaluated, unless `candidate` has the maximum possible return, which none can exceed."""
        is_optimal = self._is_max_return(candidate.expected_return) and not self._is_min_return(
            candidate.expected_return
        )
        return candidate if is_optimal else replace(candidate, unevaluated=tuple(names))

    def plan_from_scratch(self, reason: str) -> PolicyCandidate:
        """Plan without a source's policy, with a novelty bonus for the behavior policy where it is needed."""
        if (planner := self._get_fixed_planner()) is not None:
            return PolicyCandidate(*planner.compute_policy_pair(self.model, self.rng), reason, model=self.model)
        policy = self._get_initial_search_policy(None)
        if not self._is_max_return(self._estimate_unconstrained_return(policy)):
            policy = CrossEntropyPlanner(policy).compute_policy(self.model, self.rng)
        behavior_policy = policy
        if self._is_min_return(self._estimate_unconstrained_return(policy)):
            behavior_policy = CrossEntropyPlanner(policy).compute_exploration_policy(self.model, self.rng)
        return PolicyCandidate(policy, behavior_policy, reason, model=self.model, search_result=behavior_policy)

    def improve_on_source(self, name: str, source: ContinuousData, source_return: float) -> PolicyCandidate:
        """Return the source's policy, or a planned policy if its return exceeds `source_return`."""
        policy = source.build_policy(self.model.target, self.rng)
        source_candidate = PolicyCandidate(
            policy,
            policy,
            f"its return in the model is {source_return:.4g}",
            name,
            self.model,
            expected_return=source_return,
        )
        has_min_return = self._is_min_return(source_return)
        if self._is_max_return(source_return) and not has_min_return:
            return source_candidate
        planned_policy, exploration_policy = self._plan_policies(source.policy, source_return, has_min_return)
        search_result = planned_policy if isinstance(planned_policy, ResidualPolicy) else None
        if search_result is None:
            planned_return = self._estimate_return(planned_policy)
        else:
            starts = self.model.sample_starts(_COMPARISON_EPISODES, self.rng)
            planned_return, source_return = self.model.simulate_returns(
                [planned_policy, policy], starts, self.rng
            ).mean(axis=1)
        if planned_return > source_return + _RELATIVE_TOLERANCE * abs(source_return):
            reason = (
                f"the plan's return in the model is {planned_return:.4g}, "
                f"and that of the best source, {name}, is {source_return:.4g}"
            )
            return PolicyCandidate(
                planned_policy,
                planned_policy,
                reason,
                model=self.model,
                search_result=search_result,
                expected_return=planned_return,
                fallback=policy,
            )
        if has_min_return:
            return replace(
                source_candidate,
                behavior_policy=exploration_policy,
                reason="no policy exceeds the minimum return yet, so it explores",
            )
        return replace(
            source_candidate,
            reason=f"{source_candidate.reason}, and a plan's is no higher",
            search_result=search_result,
        )

    def _plan_policies(
        self, base: Network | None, min_return: float, must_explore: bool
    ) -> tuple[BatchPolicy, BatchPolicy | None]:
        """Return the planned policy, and an exploration policy if `must_explore` is true."""
        planner = self._get_fixed_planner() or CrossEntropyPlanner(self._get_initial_search_policy(base, min_return))
        if must_explore:
            return planner.compute_policy_pair(self.model, self.rng)
        return planner.compute_policy(self.model, self.rng), None

    def _get_initial_search_policy(self, base: Network | None, min_return: float = np.inf) -> ResidualPolicy:
        """Return the previous search's result if it has the same `base` or exceeds `min_return`, else a new policy."""
        previous = self.search_result
        if previous is not None and (
            previous.network.base is base or (base is not None and self._estimate_return(previous) > min_return)
        ):
            return previous
        return ResidualPolicy.from_base_policy(base, self.model, self.rng)

    def _get_fixed_planner(self) -> ContinuousPlanner | None:
        """Return the user's planner or value iteration, or None where a policy search must continue from a policy."""
        if self.setup.planner is None and self.model.geometry.n_dimensions <= _MAX_VALUE_ITERATION_DIMENSIONS:
            return ValueIterationPlanner(self.setup.gamma)
        return self.setup.planner

    def _estimate_return(self, policy: BatchPolicy) -> float:
        return float(self.model.simulate_returns([policy], self.starts, self.rng).mean())

    def _estimate_unconstrained_return(self, policy: BatchPolicy) -> float:
        """Return the mean simulated return, even if the policy leaves the support of the data."""
        return float(self.model.roll_out_policies([policy], self.starts, self.model.horizon).returns.mean())

    def _estimate_mean_returns(self, policies: Mapping[str, BatchPolicy], starts: Array) -> dict[str, float]:
        """Return the mean simulated return of each policy that stays within the support of the data."""
        if not policies:
            return {}
        means = self.model.simulate_returns(list(policies.values()), starts, self.rng).mean(axis=1).tolist()
        return {name: mean for name, mean in zip(policies, means, strict=True) if not np.isnan(mean)}

    def _is_min_return(self, value: float) -> bool:
        return value <= self.model.return_range[0] + self._tolerance

    def _is_max_return(self, value: float) -> bool:
        return value >= self.model.return_range[1] - self._tolerance

    @property
    def _tolerance(self) -> float:
        min_return, max_return = self.model.return_range
        return _RANGE_TOLERANCE * (max_return - min_return) + _RELATIVE_TOLERANCE * abs(min_return)


def _is_model_unchanged(old: ContinuousDynamicsModel | None, new: ContinuousDynamicsModel) -> bool:
    """Return whether `new` has nearly the starts, support and predictions of `old`, so that replanning is needless."""
    if old is None or not new.source_errors or len(new.starts) > _MAX_START_GROWTH * len(old.starts):
        return False
    if new.has_new_terminations or old.support.is_out_of_support(new.target.steps.observations).any():
        return False
    steps = new.reference_steps.subsample(_COMPARED_STEPS)
    old_outcome, new_outcome = (model.step(steps.observations, steps.actions) for model in (old, new))
    predicted_deltas = np.column_stack([new_outcome.states - steps.observations, new_outcome.rewards])
    changes = np.column_stack([new_outcome.states - old_outcome.states, new_outcome.rewards - old_outcome.rewards])
    return bool((np.abs(changes).mean(axis=0) <= _MAX_RELATIVE_CHANGE * np.abs(predicted_deltas).mean(axis=0)).all())
