"""A policy that the agent may follow, with the evidence for it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tasklib_agents.model_based.choices import Choice
from tasklib_agents.planners.policy_search import ResidualPolicy
from tasklib_envs.arrays import Array
from tasklib_similarity.data.continuous import BatchPolicy, ContinuousData
from tasklib_similarity.data.continuous_spaces import ContinuousSpaces
from tasklib_similarity.data.steps import select_evenly_spaced
from tasklib_similarity.dynamics.continuous.model import ContinuousDynamicsModel

type SourcesByName = Mapping[str, ContinuousData]

NO_SOURCE_REASON = "the library has no source for this task"
_SAMPLED_EPISODE_COUNT = 64
_STATES_PER_SOURCE = 50  # the states on which the sources' policies are compared
_METHOD_TEMPLATES = {
    "policy": "follows the policy of {}",
    "model": "plans in a model of the task, whose nearest source is {}",
    "alone": "learns alone",
}


@dataclass(frozen=True, eq=False)
class PolicyCandidate:
    """A policy that the agent may follow.

    Attributes:
        policy: the greedy policy, which `predict` uses.
        behavior_policy: the policy that `learn` uses, or None for random actions.
        reason: the explanation of the selection.
        source: the name of the source that `policy` belongs to, or None.
        model: the dynamics model in which it was selected, or None.
        search_result: the policy from which the next policy search resumes, or None.
        expected_return: the return of `policy` in `model`.
        fallback: the source policy that a planned `policy` replaces, or None.
        unevaluated: the names of the sources that `model` cannot evaluate, and that may be better.
        failure: the reason that `model` failed validation, or None.
    """

    policy: BatchPolicy
    behavior_policy: BatchPolicy | None
    reason: str
    source: str | None = None
    model: ContinuousDynamicsModel | None = None
    search_result: ResidualPolicy | None = None
    expected_return: float = -np.inf
    fallback: BatchPolicy | None = None
    unevaluated: tuple[str, ...] = ()
    failure: str | None = None

    @property
    def is_own_policy(self) -> bool:
        return self.source is None and self.model is not None

    def to_choice(self, step: int) -> Choice:
        if self.source is not None:
            return Choice(step=step, method="policy", sources={self.source: 1.0}, reason=self.reason)
        if self.model is None or not (normalized_errors := self.model.source_errors):
            return Choice(step=step, method="alone", sources={}, reason=self.reason)
        best_name = min(normalized_errors, key=normalized_errors.__getitem__)
        return Choice(step=step, method="model", sources={best_name: 1.0}, reason=self.reason)

    def sample_typical_states(self, count: int) -> Array:
        """Return up to `count` shuffled states: half from simulated rollouts of `policy`, and half from the data."""
        assert self.model is not None
        model, rng = self.model, np.random.default_rng(0)
        starts = model.sample_starts(_SAMPLED_EPISODE_COUNT, rng)
        visited_states = model.roll_out_policies([self.policy], starts, model.horizon, rng).visited_states
        halves = [
            states[select_evenly_spaced(len(states), count // 2)] for states in (visited_states, model.support.states)
        ]
        return rng.permutation(np.vstack(halves))


def describe_candidate_choice(choice: Choice) -> str:
    method_text = _METHOD_TEMPLATES[choice["method"]].format(*choice["sources"])
    return f"From step {choice['step']:,} it {method_text}: {choice['reason']}."


def select_initial_candidate(spaces: ContinuousSpaces, sources: SourcesByName) -> PolicyCandidate:
    """Return the source whose actions are closest to the mean of all sources, for use before any real step."""
    reason, rng = "it has too few steps to test the library on", np.random.default_rng(0)
    policies = {
        name: source.build_policy_for_spaces(spaces, rng)
        for name, source in sources.items()
        if source.policy is not None
    }
    if not policies:
        default_action = spaces.list_typical_actions()[:1]
        return PolicyCandidate(
            lambda states: default_action.repeat(len(states), axis=0), None, reason if sources else NO_SOURCE_REASON
        )
    states = np.vstack([source.steps.subsample(_STATES_PER_SOURCE).observations for source in sources.values()])
    encoded_actions = np.array([spaces.encode_actions(policy(states)) for policy in policies.values()])
    distances_from_mean = np.abs(encoded_actions - encoded_actions.mean(axis=0)).sum(axis=(1, 2))
    name = list(policies)[distances_from_mean.argmin()]
    return PolicyCandidate(policies[name], None, f"{reason}, and that policy is the most typical", name)
