"""A library's policies, as `Policy` objects for a target env."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tasklib_agents.base.experience import build_space_for_sources, build_state_space
from tasklib_agents.base.experience_log import ExperienceLog
from tasklib_agents.base.transition_logger import TimeLimitLogger, TransitionLogger
from tasklib_agents.datasets.step_log import StepLog, make_experience_log, to_env_actions
from tasklib_agents.objects.agent import ObjectAgent
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_envs.core.policies import to_action_probabilities
from tasklib_envs.evaluation.policy_runner import Policy
from tasklib_similarity.data.continuous import BatchPolicy, ContinuousData
from tasklib_similarity.data.objects import ObjectData
from tasklib_similarity.data.spaces import read_state_space
from tasklib_similarity.data.state_dicts import SUMMARY_KEYS, StateDict
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.task_data import TaskData
from tasklib_similarity.data.task_kind import TaskKind
from tasklib_similarity.data.task_map import TaskMap
from tasklib_similarity.exceptions import warn_skipped_entry
from tasklib_similarity.sources import drop_skipped_sources, map_sources_to_target, open_sources, open_unmapped_sources


class SourcePolicies(NamedTuple):
    """The usable sources of a library.

    Attributes:
        log: the target env, in the wrapper that records its steps.
        policies: by source name.
        sources: by source name, each in its own states and actions.
    """

    log: TransitionLogger
    policies: dict[str, Policy]
    sources: Mapping[str, TaskData]


type PolicyReader = Callable[[Env, Mapping[str, StateDict], TaskMap, np.random.Generator], SourcePolicies]


@dataclass(frozen=True, eq=False)
class _TabularSourcePolicy:
    """Samples the source's stored policy, or else takes its first greedy action. It never selects a masked action."""

    log: ExperienceLog
    table: Array
    rng: np.random.Generator | None

    def predict(self, observation: Any, action_masks: Array | None = None) -> int:
        row, n_actions = self.log.encoder.encode_observation(observation), self.log.n_actions
        scores = self.table[row] if row < len(self.table) else np.zeros(n_actions)  # no source has visited the state
        if self.rng is not None:  # the argmax of probabilities over exponential variates is a sample
            scores = scores / self.rng.exponential(size=n_actions)
        if action_masks is not None and action_masks.any():
            scores = np.where(action_masks, scores, -np.inf)
        return int(getattr(self.log.action_space, "start", 0)) + int(scores.argmax())


def _read_tabular_policies(
    env: Env, library: Mapping[str, StateDict], mapping: TaskMap, rng: np.random.Generator
) -> SourcePolicies:
    log = make_experience_log(env)
    assert isinstance(log, ExperienceLog)
    target_space = build_state_space(log.encoder, log.n_actions)
    sources = dict(drop_skipped_sources(open_sources(library, TabularData, target_space, SUMMARY_KEYS, mapping)))
    target_space = build_space_for_sources(log.encoder, log.n_actions, sources.values(), mapping)
    policies: dict[str, Policy] = {}
    for name, source in drop_skipped_sources(map_sources_to_target(target_space, sources.items(), mapping)):
        if (table := source.stored_policy) is None:
            policies[name] = _TabularSourcePolicy(log, source.q, None)
        else:
            policies[name] = _TabularSourcePolicy(log, to_action_probabilities(table, len(table), log.n_actions), rng)
    return SourcePolicies(log, policies, {name: sources[name] for name in policies})


@dataclass(frozen=True, eq=False)
class _ContinuousSourcePolicy:
    env: Env
    select_actions: BatchPolicy

    def predict(self, observation: Any) -> Any:
        actions = self.select_actions(np.reshape(observation, (1, -1)).astype(float))
        return to_env_actions(self.env.action_space, actions)[0]


def _read_continuous_policies(
    env: Env, library: Mapping[str, StateDict], mapping: TaskMap, rng: np.random.Generator
) -> SourcePolicies:
    log = StepLog(env)
    target_space = read_state_space(log.spaces.state_dict())
    sources = dict(drop_skipped_sources(open_unmapped_sources(library, ContinuousData, target_space, mapping)))
    policies: dict[str, Policy] = {
        name: _ContinuousSourcePolicy(log, source.build_policy_for_spaces(log.spaces, rng))
        for name, source in sources.items()
    }
    return SourcePolicies(log, policies, sources)


def _read_object_policies(
    env: Env, library: Mapping[str, StateDict], mapping: TaskMap, rng: np.random.Generator
) -> SourcePolicies:
    ObjectAgent(env)  # raises an error that names the cause if `env` is unsupported
    policies: dict[str, Policy] = {}
    sources = dict(drop_skipped_sources(open_unmapped_sources(library, ObjectData, read_state_space({}), mapping)))
    for name, source in sources.items():
        try:
            policies[name] = ObjectAgent.from_state_dict(source.full_state, env)
        except ValueError as error:
            warn_skipped_entry(name, error)
    return SourcePolicies(TimeLimitLogger(env), policies, {name: sources[name] for name in policies})


POLICY_READERS: dict[TaskKind, PolicyReader] = {
    TaskKind.TABULAR: _read_tabular_policies,
    TaskKind.CONTINUOUS: _read_continuous_policies,
    TaskKind.OBJECTS: _read_object_policies,
}
