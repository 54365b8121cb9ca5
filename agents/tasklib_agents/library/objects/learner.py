"""An object agent that tests each source before it pools that source's transitions."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tasklib_agents.library.learner import AGENT_NAME, LibraryLearner, describe_skipped_sources
from tasklib_agents.library.objects.dynamics import ObjectDynamicsModel, ObjectDynamicsPrior
from tasklib_agents.library.objects.planner import ObjectPlanner
from tasklib_agents.library.reference import LibraryReference, reopen_library, require_repeated_arguments
from tasklib_agents.model_based.choices import Choice, format_choice, record_choice
from tasklib_agents.objects.agent import ObjectAgent
from tasklib_agents.objects.episode_map import ObservedStep
from tasklib_agents.objects.experience import TaskExperience, Trigger
from tasklib_agents.objects.geometry import decompose_move
from tasklib_agents.objects.memory import EpisodeMemory
from tasklib_agents.objects.model import ObjectModel, get_task_prefix
from tasklib_agents.objects.observations import Observation
from tasklib_agents.objects.planner import PlanningBudget
from tasklib_agents.objects.policy import ObjectPolicy
from tasklib_agents.objects.predictor import ObjectPredictor
from tasklib_agents.objects.rule_formatter import Names
from tasklib_envs.aliases import Env
from tasklib_similarity.data.objects import ObjectData
from tasklib_similarity.data.spaces import read_state_space
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.data.task_kind import OBJECTS_KEY
from tasklib_similarity.data.task_map import TaskMap
from tasklib_similarity.dynamics.base import DynamicsPrior
from tasklib_similarity.exceptions import warn_skipped_entry
from tasklib_similarity.sources import open_unmapped_sources

_REFIT_GROWTH = 1.2  # in the number of mispredicted steps between refits, so that noise causes few of them
_NO_SOURCE_REASON = "the library has no source for this task"


@dataclass
class _RefitSchedule:
    error_count: int = 0
    error_count_at_refit: int = 0

    def record_step(self, memory: EpisodeMemory, step: ObservedStep) -> bool:
        """Count a mispredicted step, and return whether the model should be refitted now."""
        if step.change == memory.last_prediction.change:
            return False
        self.error_count += 1
        if is_due := self.error_count >= _REFIT_GROWTH * self.error_count_at_refit:
            self.error_count_at_refit = self.error_count
        return is_due


@dataclass
class _EpisodeState:
    """The recurrent state of `predict`. The episode's transitions test the sources further, but are not learned."""

    memory: EpisodeMemory
    policy: ObjectPolicy
    selected_actions: Mapping[str, frozenset[int]] | None
    transitions: TaskExperience = field(default_factory=TaskExperience)
    schedule: _RefitSchedule = field(default_factory=_RefitSchedule)


class ObjectLibraryLearner(ObjectAgent, LibraryLearner):
    """Takes each action once, and tests the sources again after prediction errors.

    Some actions can be tested only in rare states, such as in front of a door, so `predict` continues the test within
    each episode.
    """

    def __init__(
        self,
        env: Env,
        library: Mapping[str, StateDict],
        seed: int | None = None,
        *,
        mapping: TaskMap | None = None,
        prior: DynamicsPrior[Any] | None = None,
        budget: PlanningBudget | None = None,
    ) -> None:
        if mapping is not None:
            raise ValueError("a TaskMap maps only tabular tasks, and this is an object task")
        if not isinstance(prior, ObjectDynamicsPrior | None):
            raise TypeError(f"on an object task, prior must be an ObjectDynamicsPrior, not {prior!r}")
        super().__init__(env, seed, budget=budget)
        self.library, self._prior = library, prior or ObjectDynamicsPrior()
        self._code_flags = {} if prior is None else {"has_prior": True}
        self._sources: dict[str, ObjectData] = {}
        self._skipped_sources: dict[str, str] = {}
        self._open_sources()
        self._reference, self._schedule = LibraryReference(library), _RefitSchedule()
        self._reference.record_entries(self._sources)
        self.choices = [Choice(step=0, method="alone", sources={}, reason=_NO_SOURCE_REASON)]
        self._selected_actions: Mapping[str, frozenset[int]] | None = None
        self._refit_dynamics()

    def has_usable_source(self) -> bool:
        return bool(self._sources)

    def explain(self, names: Names | None = None) -> str:
        lines = [*describe_skipped_sources(self._skipped_sources), *map(format_choice, self.choices)]
        return "\n".join([*lines, super().explain(names)])

    def state_dict(self) -> dict[str, Any]:
        library_data = self._reference.describe(self._sources) | {"choices": copy.deepcopy(self.choices)}
        return super().state_dict() | {"library": library_data | self._code_flags}

    @classmethod
    def read_arguments(cls, state: StateDict, overrides: dict[str, Any]) -> dict[str, Any]:
        if "library" not in state:
            raise ValueError(f"this is the state of a {state.get('agent')}, and not of a {AGENT_NAME}")
        arguments = {"seed": state["seed"], "budget": PlanningBudget(**state[OBJECTS_KEY]["budget"])} | overrides
        if arguments.get("library") is None:
            arguments["library"] = reopen_library(state["library"], ())
        require_repeated_arguments(state["library"], arguments)
        return arguments

    def load_state_dict(self, state: StateDict) -> None:
        self.model = ObjectModel.from_state_dict(state)
        self.model.check_interface(self.interface)
        super().load_state_dict(state)
        self.choices = copy.deepcopy(state["library"]["choices"])
        self._selected_actions = None
        self._refit_dynamics()

    def _select_action(self, memory: EpisodeMemory, predictor: ObjectPredictor) -> int:
        if self._is_probing:
            return memory.force_action(predictor, self.steps)
        return super()._select_action(memory, predictor)

    def _finish_step(self, memory: EpisodeMemory, step: ObservedStep) -> None:
        is_last_probe_step = self.steps == self.interface.n_actions
        if self._sources and (self._schedule.record_step(memory, step) or is_last_probe_step):
            previous_selection = self._selected_actions
            self._refit_dynamics()
            if self._selected_actions != previous_selection:
                memory.discard_plan()

    def _predict_one(self, observation: Observation, state: Any, deterministic: bool) -> tuple[int, Any]:
        if state is None:
            policy = self._get_policy()
            action, memory = policy.predict(observation, None, deterministic)
            return action, _EpisodeState(memory, policy, self._selected_actions)
        if not isinstance(state, _EpisodeState):
            raise TypeError(f"state must be None or the memory that predict last returned, not {state!r}")
        memory = state.memory
        local_view = memory.episode_map.get_local_view(memory.episode_map.pose)
        step = memory.observe(observation)
        if self._sources and step.is_certain:
            change = step.change._replace(move=decompose_move(step.change.move)[0])
            state.transitions.add_transition(Trigger(memory.last_prediction.action), local_view, change)
            if state.schedule.record_step(memory, step):
                self._retest_sources(state)
        return state.policy.select_action(memory), state

    @property
    def _is_probing(self) -> bool:
        return bool(self._sources) and self.steps < self.interface.n_actions

    def _retest_sources(self, state: _EpisodeState) -> None:
        dynamics = self._fit_dynamics(self.task.merge_transitions(state.transitions))
        if dynamics.selected_actions != state.selected_actions:
            state.selected_actions = dynamics.selected_actions
            state.policy = ObjectPlanner(self.env, self.budget).compute_policy(dynamics, self._predict_rng)
            state.memory.discard_plan()

    def _open_sources(self) -> None:
        for name, source in open_unmapped_sources(self.library, ObjectData, read_state_space({})):
            if isinstance(source, str):
                self._skipped_sources[name] = source
                continue
            try:
                ObjectModel.from_state_dict(source.full_state).check_interface(self.interface)
                self._sources[name] = source
            except ValueError as error:
                self._skipped_sources[name] = warn_skipped_entry(name, error)

    def _fit_dynamics(self, task: TaskExperience) -> ObjectDynamicsModel:
        model = ObjectModel(xi=self.model.xi)
        model.add_task(task, self.interface)
        target = ObjectData({OBJECTS_KEY: {"task": get_task_prefix(0)}, **model.state_dict()})
        return self._prior.fit(target, self._sources)

    def _refit_dynamics(self) -> None:
        dynamics = self._fit_dynamics(self.task)
        if dynamics.selected_actions != self._selected_actions:
            self._selected_actions = dynamics.selected_actions
            self._set_source_tasks(dynamics.source_tasks)
        record_choice(self.choices, _describe_dynamics(dynamics, self.steps))


def _describe_dynamics(dynamics: ObjectDynamicsModel, step: int) -> Choice:
    refutations = [
        f"its steps refute the rules of {name} for the actions {sorted(result.refuted_actions)}"
        for name, result in dynamics.results.items()
        if result.refuted_actions
    ]
    action_count = sum(map(len, dynamics.selected_actions.values()))
    weights = {name: len(actions) / action_count for name, actions in dynamics.selected_actions.items()}
    reason = "; ".join(refutations) or ("no step has refuted a source" if dynamics.results else _NO_SOURCE_REASON)
    return Choice(step=step, method="model" if weights else "alone", sources=weights, reason=reason)
