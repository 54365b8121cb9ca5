"""Adapters from any agent to the agent protocols, and the fast paths for tasklib's tabular agents."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeGuard

import numpy as np

from tasklib_agents import Agent, BaseAgent, LibraryAgent, ObjectAgent, Storable, TabularAgent, Transferable, transfer
from tasklib_agents.base.base_agent import unwrap_agent
from tasklib_agents.base.protocols import Explainable, implements
from tasklib_agents.warm_start.sources import read_sources
from tasklib_benchmarks.specs.plugins import Plugin, bind_params
from tasklib_envs import greedy_policy
from tasklib_envs.arrays import Array
from tasklib_envs.core.policies import demote_masked_actions
from tasklib_similarity import SkippedEntryWarning
from tasklib_similarity.data.state_dicts import StateDict, describe_space

_BATCH_PREDICTION_PACKAGES = ("tasklib_agents", "stable_baselines3")


class BudgetExhausted(BaseException):
    """Raised from an env's `step` to stop `learn`. It is not an `Exception`, which an agent might catch."""


class _ConditionallyStorable(Protocol):
    def check_storable(self) -> None:
        """Raise an error now if `state_dict` would fail after training."""


@dataclass(frozen=True)
class _TabularTransferAdapter:
    agent: TabularAgent[Any]
    method: Plugin

    def transfer(self, sources: list[StateDict]) -> None:
        transfer(self.agent, sources, bind_params(self.method))


def as_transferable(agent: Agent, label: str, method: Plugin) -> Transferable:
    """Return `agent` as a `Transferable`. A tabular agent transfers by `method`, and any other by its own method."""
    if isinstance(learner := unwrap_agent(agent), TabularAgent):
        return _TabularTransferAdapter(learner, method)
    if not implements(agent, Transferable):
        raise TypeError(f"{label} cannot start from other tasks: give it transfer(sources), or a library parameter")
    return agent


def as_storable(agent: Agent, label: str) -> Storable:
    if not implements(agent, Storable):
        raise TypeError(f"{label} has no state_dict(), so it cannot be saved")
    if implements(agent, _ConditionallyStorable):
        agent.check_storable()
    return agent


def check_library_compatibility(agent: Agent, library: Mapping[str, StateDict]) -> None:
    """Raise a ValueError if `agent` is a `LibraryAgent` or a `TabularAgent` that can use no source in `library`."""
    if isinstance(agent, LibraryAgent):
        has_usable_source = agent.learner.has_usable_source()
    elif isinstance(agent, TabularAgent):
        with warnings.catch_warnings(action="ignore", category=SkippedEntryWarning):
            # `read_sources` yields the reason as a string in place of an incompatible source.
            has_usable_source = not all(isinstance(source, str) for _, source in read_sources(library, agent, ()))
    else:
        return
    if not has_usable_source:
        learner = unwrap_agent(agent)
        spaces = describe_space(learner.space) if isinstance(learner, TabularAgent) else "observations and actions"
        raise ValueError(f"no source is readable and has this task's {spaces}")


def find_greedy_learner(agent: object) -> TabularAgent[Any] | None:
    """Return the tabular agent whose `action_values` determine `agent.predict`, or None if there is none."""
    if isinstance(agent, LibraryAgent) and type(agent).predict is LibraryAgent.predict:
        agent = agent.unwrapped
    return agent if isinstance(agent, TabularAgent) and type(agent).predict is TabularAgent.predict else None


def read_policy_table(agent: TabularAgent[Any], masks: Array | None) -> Array | None:
    """Return the greedy legal action in each state, or None if the agent's rows are not the model's states."""
    if agent.encoder.sparse:
        return None
    values = agent.get_action_values(np.arange(agent.encoder.n_rows))
    return greedy_policy(values if masks is None else demote_masked_actions(values, masks))


@dataclass(frozen=True)
class MaskedTabularPolicy:
    """Applies masks to a tabular agent's greedy action, as learning does, also in states that it has not visited."""

    agent: TabularAgent[Any]

    def predict(self, observation: Any, action_masks: Array | None = None) -> tuple[int, None]:
        values = self.agent.get_action_values(self.agent.encoder.encode_batch(observation))
        if action_masks is not None and action_masks.any():
            values = demote_masked_actions(values, action_masks[None])
        return int(greedy_policy(values)[0]) + self.agent.env_handle.first_action, None


def supports_batch_prediction(agent: object) -> bool:
    return type(agent).__module__.startswith(_BATCH_PREDICTION_PACKAGES)


def supports_incremental_learning(agent: Agent) -> bool:
    """Return whether consecutive calls of `learn` are known to equal one longer call."""
    return isinstance(agent, BaseAgent)


def uses_all_sources(agent: Agent) -> bool:
    """Return whether `agent` pools a whole library, so that no probe is needed to select sources."""
    return isinstance(agent, ObjectAgent)


def has_explanation(agent: object) -> TypeGuard[Explainable]:
    """Return whether `agent` has an `explain` other than `BaseAgent`'s default, which reports only a step count."""
    return implements(agent, Explainable) and getattr(agent.explain, "__func__", None) is not BaseAgent.explain
