"""Prioritized sweeping with priors from a library."""

import copy
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from tasklib_agents.base.checkpoint import copy_arrays
from tasklib_agents.library.learner import AGENT_NAME, LibraryLearner, describe_skipped_sources
from tasklib_agents.library.reference import reopen_library, require_repeated_arguments
from tasklib_agents.library.tabular.analogy_prior import AnalogyPrior
from tasklib_agents.library.tabular.fallback import SourceFallback
from tasklib_agents.library.tabular.prior import LibraryPrior, list_analogous_sources
from tasklib_agents.library.tabular.q_table_selection import select_fitting_table
from tasklib_agents.library.tabular.tpm_prior import LibraryTPMPrior
from tasklib_agents.model_based.agent import ModelBasedAgent, PriorTestSchedule
from tasklib_agents.model_based.choices import MIN_REPORTED_WEIGHT
from tasklib_agents.warm_start.sources import read_sources
from tasklib_envs.arrays import Array
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.data.task_kind import TaskKind
from tasklib_similarity.data.task_map import TaskMap, as_task_map
from tasklib_similarity.dynamics.base import DynamicsPrior
from tasklib_similarity.dynamics.registry import resolve_prior
from tasklib_similarity.sources import drop_skipped_sources

_SCHEDULE = PriorTestSchedule(first_step=8, growth_factor=1.3, delays_exploration=False)


class TabularLibraryLearner(ModelBasedAgent, LibraryLearner):
    """Starts as `PrioritizedSweeping`, and plans with whichever prior best predicts its steps.

    The priors are the sources' models, unmapped ("model") or under a discovered mapping ("analogy"), and a transition
    prediction model of the sources ("tpm"). A user's `prior` replaces all three. If none is accepted but a source's
    action values fit, it starts from those ("direct"). Otherwise it learns from scratch ("alone").
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        library: Mapping[str, StateDict],
        seed: int | None = None,
        *,
        mapping: TaskMap | None = None,
        prior: DynamicsPrior[Any] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(env, seed, _SCHEDULE, **settings)
        self.library = library
        dynamics_prior = None if prior is None else resolve_prior(prior, TaskKind.TABULAR)
        self._library_prior = LibraryPrior(self, library, as_task_map(mapping), dynamics_prior)
        self._analogy_prior = AnalogyPrior(self._library_prior)
        self._tpm_prior = LibraryTPMPrior(self._library_prior)
        self.priors += (
            [self._library_prior, self._analogy_prior, self._tpm_prior] if prior is None else [self._library_prior]
        )
        self._fallback = SourceFallback(self._library_prior)

    @classmethod
    def get_agent_name(cls) -> str:
        return AGENT_NAME

    def has_usable_source(self) -> bool:
        if list_analogous_sources(self.library, self):
            return True
        sources = read_sources(self.library, self, (), self._library_prior.mapping, lambda name, error: str(error))
        return any(drop_skipped_sources(sources))

    @property
    def q(self) -> Array:
        """The action values. While a source is followed, they are a copy in which that source's actions are greedy."""
        return self._fallback.override_values(self.planned_q)

    @property
    def followed_source(self) -> str | None:
        """The name of the source whose policy `predict` gives, or None if it gives the agent's own plan."""
        return self._fallback.history.followed

    def explain(self) -> str:
        """Describe the skipped sources, the analogies in use, each change of method, and any followed source."""
        analogies = (
            self._analogy_prior.mapping_descriptions if self.choices[-1]["method"] == self._analogy_prior.method else {}
        )
        weights = self.choices[-1]["sources"]
        skip_reasons = {
            name: reason for name, reason in self._library_prior.skip_reasons.items() if name not in analogies
        }
        lines = describe_skipped_sources(skip_reasons)
        lines += [
            f"It reads {name} by analogy: {description}."
            for name, description in analogies.items()
            if weights.get(name, 0) >= MIN_REPORTED_WEIGHT
        ]
        return "\n".join(filter(None, [*lines, super().explain(), self._fallback.describe_choice()]))

    def on_env_reset(self) -> None:
        if self.steps == 0:
            self._tpm_prior.read_goal(self.env_handle.reset_info, strict=False)
        self._fallback.cancel_evaluation()

    def revise(self) -> None:
        super().revise()
        self._fallback.advance_evaluation()

    def select_prior(self) -> None:
        super().select_prior()
        self._fallback.check_sources()

    def continue_without_prior(self, reason: str) -> None:
        if self.choices[-1]["method"] == "direct":
            return
        tables = self._library_prior.load_sources(
            self._library_prior.value_only_sources
        )  # before `task_data`, as it may add states
        if selected := select_fitting_table(self.task_data, tables):
            name, q = selected
            self.rebuild_from_counts(q)
            self.log_choice("direct", {name: 1.0}, "they fit the rewards and the goal that it has seen")
        elif self.library:
            super().continue_without_prior(
                reason
                or self._library_prior.validation_error
                or "no source's model can be read into this task, and no values fit"
            )
        else:
            super().continue_without_prior(reason or "the library is empty")

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict() | self._fallback.state_dict()
        if self.followed_source is not None:
            state |= copy_arrays(self.rule, with_q=True)
        state["library"] |= self._library_prior.reference.describe(_list_used_entries(state))
        return state

    def restore_state(self, state: StateDict) -> None:
        super().restore_state(state)
        self._fallback.restore_state(state)
        if "choices" in (metadata := state.get("library", {})):  # the location in files of the first release
            self.choices = copy.deepcopy(metadata["choices"])

    @classmethod
    def read_arguments(cls, state: StateDict, overrides: dict[str, Any]) -> dict[str, Any]:
        arguments = super().read_arguments(state, overrides)
        metadata = state.get("library") or {}
        if metadata and arguments.get("library") is None:
            arguments["library"] = reopen_library(metadata, _list_used_entries(state))
        require_repeated_arguments(metadata, arguments)
        return arguments


def _list_used_entries(state: StateDict) -> list[str]:
    """Return the names of the entries that a saved agent reads before its next search of the whole library."""
    metadata = state["library"]
    return [
        *metadata.get("shortlist", ()),
        *metadata.get("tables", ()),
        *state.get("analogies", {}).get("shortlist", ()),
    ]
