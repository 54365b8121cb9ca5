"""The dynamics model of an object task: the sources' transitions, for the actions on which they pass a test."""

from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np

from tasklib_agents.library.objects.rule_validation import RuleTestResult, score_rules
from tasklib_agents.objects.dynamics import RuleSet
from tasklib_agents.objects.events import ANY_ACTION
from tasklib_agents.objects.experience import TaskExperience
from tasklib_agents.objects.model import ObjectModel
from tasklib_envs.arrays import Array
from tasklib_similarity.data.objects import ObjectData
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.data.task_kind import TaskKind
from tasklib_similarity.dynamics.base import DynamicsModel, DynamicsPrior

_MAX_POOLED_SOURCES = 8  # so that the cost grows only linearly with the library


class ObjectSource:
    """One source's tasks and the rules that are fitted to them."""

    def __init__(self, data: ObjectData) -> None:
        model = ObjectModel.from_state_dict(data.full_state)
        self.tasks, self.dynamics = model.tasks, RuleSet(model.tasks[-1], model.tasks[:-1], model.xi)
        self.actions = frozenset(trigger.action for trigger in self.dynamics.rules)
        self._refuted_by: dict[ObjectSource, set[int]] = {}

    def find_conflicts(self, other: ObjectSource) -> set[int]:
        """Return the actions on which either source's transitions refute the other's rules."""
        for tested, reference in ((self, other), (other, self)):
            if reference not in tested._refuted_by:
                tested._refuted_by[reference] = score_rules(tested.dynamics, reference.tasks).refuted_actions
        return self._refuted_by[other] | other._refuted_by[self]


class ObjectDynamicsModel(DynamicsModel[ObjectData, StateDict]):
    """Pools the target's transitions with those of the sources that agree with them, and with each other.

    Sources are taken in order of their test results, and in library order where those tie. One that the target
    refutes on any action contributes only the actions that the target has confirmed, since its other rules are
    suspect. No source contributes an action on which it conflicts with an earlier one.

    Attributes:
        target_model: the target's own experience.
        results: by source name, the test on the target's transitions.
        selected_actions: by source name, the actions whose transitions are pooled. Unused sources are absent.
    """

    def __init__(self, target_model: ObjectModel, sources: Mapping[str, ObjectSource]) -> None:
        self.target_model, self._sources = target_model, sources
        self.results = {name: score_rules(source.dynamics, target_model.tasks) for name, source in sources.items()}
        self.selected_actions: dict[str, frozenset[int]] = {}
        for name in sorted(sources, key=lambda name: _rank_result(self.results[name])):
            source, result = sources[name], self.results[name]
            actions = frozenset(result.confirmed_actions) if result.refuted_actions else source.actions
            for earlier_name, earlier_actions in self.selected_actions.items():
                conflicts = source.find_conflicts(sources[earlier_name]) & earlier_actions
                actions = (actions & result.confirmed_actions) - conflicts if conflicts else actions
            if actions:
                self.selected_actions[name] = actions
            if len(self.selected_actions) == _MAX_POOLED_SOURCES:
                break

    @cached_property
    def source_tasks(self) -> list[TaskExperience]:
        """The pooled sources' tasks, restricted to the selected actions."""
        return [
            _select_actions(task, actions)
            for name, actions in self.selected_actions.items()
            for task in self._sources[name].tasks
        ]

    def score_transitions(self, data: ObjectData) -> float:
        """Return the fraction of the informative steps of `data` that contradict the pooled rules."""
        dynamics = RuleSet(self.target_model.tasks[-1], self.source_tasks, self.target_model.xi)
        return score_rules(dynamics, ObjectModel.from_state_dict(data.full_state).tasks[-1:]).error_rate

    def evaluate_policies(self, policies: Mapping[str, StateDict], rng: np.random.Generator) -> Array:
        """Return NaN for every policy: the rules predict single steps, and not the layouts that episodes start in."""
        return np.full(len(policies), np.nan)

    def sample_model(self, rng: np.random.Generator) -> Self:
        """Break ties between sources at random."""
        names = rng.permutation(list(self._sources)).tolist()
        return type(self)(self.target_model, {name: self._sources[name] for name in names})


class ObjectDynamicsPrior(DynamicsPrior[ObjectData]):
    """Tests each source's rules on the target's transitions."""

    kind = TaskKind.OBJECTS

    def __init__(self) -> None:
        self._sources: dict[ObjectData, ObjectSource] = {}

    def fit(self, target: ObjectData, sources: Mapping[str, ObjectData]) -> ObjectDynamicsModel:
        target_model = ObjectModel.from_state_dict(target.full_state)
        del target_model.tasks[:-1]  # transferred tasks are not evidence about the target
        self._sources = {data: self._sources.get(data) or ObjectSource(data) for data in sources.values()}
        return ObjectDynamicsModel(target_model, {name: self._sources[data] for name, data in sources.items()})


def _rank_result(result: RuleTestResult) -> tuple[int, int]:
    return len(result.refuted_actions), -len(result.confirmed_actions)


def _select_actions(task: TaskExperience, actions: frozenset[int]) -> TaskExperience:
    outcomes = {trigger: outcomes for trigger, outcomes in task.outcomes.items() if trigger.action in actions}
    event_rewards = {
        event: totals for event, totals in task.event_rewards.items() if event.action in {*actions, ANY_ACTION}
    }
    return TaskExperience(outcomes, event_rewards, task.steps)
