"""The interface of the typed views of a state dict."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from tasklib_envs.evaluation.episodes import Episode
from tasklib_similarity.data.horizons import TimeLimitEvidence, read_episode_limit
from tasklib_similarity.data.policy_episodes import read_policy_episodes
from tasklib_similarity.data.spaces import StateSpace, read_state_space
from tasklib_similarity.data.state_dicts import DEFAULT_GAMMA, StateDict, load_full_state
from tasklib_similarity.data.task_kind import TaskKind

HELD_OUT_PERIOD = 4  # one transition in this many is held out for validation


@dataclass(frozen=True, eq=False)
class TaskData(ABC):
    """A typed, read-only view of one task's transitions and policy. `read_task_data` selects the subclass.

    Args:
        state: a state dict.

    Attributes:
        kind: the kind of task that the class reads.

    Raises:
        TypeError: `state` is not a mapping.
    """

    kind: ClassVar[TaskKind]
    state: StateDict

    def __post_init__(self) -> None:
        if not isinstance(self.state, Mapping):
            raise TypeError(f"expected a state dict, not a {type(self.state).__name__}: call state_dict() on an agent")

    @cached_property
    def full_state(self) -> StateDict:
        """`state`, with the arrays that a library has not loaded yet."""
        return load_full_state(self.state)

    @cached_property
    def space(self) -> StateSpace:
        """The task's states and actions."""
        return read_state_space(self.state)

    @property
    def gamma(self) -> float:
        """The discount factor that the task was learned with."""
        return float(self.state.get("gamma", DEFAULT_GAMMA))

    @property
    def episode_limit(self) -> int | None:
        """The time limit in steps, or None if there is none or it is unknown."""
        return read_episode_limit(self.state)

    @cached_property
    def time_limit(self) -> TimeLimitEvidence:
        """The evidence about the time limit."""
        return TimeLimitEvidence.from_state_dict(self.full_state)

    @cached_property
    def episodes(self) -> list[Episode]:
        """The complete episodes in which the stored policy was measured. There may be none."""
        return read_policy_episodes(self.full_state)

    @property
    @abstractmethod
    def step_count(self) -> int:
        """The number of stored steps."""

    @abstractmethod
    def build_policy(self, target: Self, rng: np.random.Generator) -> Any:
        """Build the stored policy in the form that a dynamics model of this kind of task evaluates.

        Args:
            target: the task in which the policy will act.
            rng: the generator of a stochastic policy.

        Returns:
            The policy.
        """

    @abstractmethod
    def split_transitions(self) -> tuple[Self, Self]:
        """Split the transitions for validation.

        Returns:
            A training set with about three quarters of the transitions, and a held-out set with the rest.
        """
