"""The typed view of a continuous task's state dict."""

import hashlib
from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.continuous_spaces import ContinuousSpaces
from tasklib_similarity.data.network import Network
from tasklib_similarity.data.state_dicts import require_key
from tasklib_similarity.data.steps import Steps
from tasklib_similarity.data.task_data import HELD_OUT_PERIOD, TaskData
from tasklib_similarity.data.task_kind import TaskKind

type BatchPolicy = Callable[[Array], Array]  # from `[n, observation_size]` observations to `n` actions

SEGMENT_LENGTH = 10  # consecutive steps on which a model is validated


class ContinuousData(TaskData):
    """The steps and the policy of a task with float Box observations. Views with the same contents are equal.

    Args:
        state: a state dict.

    Raises:
        ValueError: a key of `state` is missing or malformed.
    """

    kind = TaskKind.CONTINUOUS

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.checksum  # reads every part, so that errors are raised here

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ContinuousData) and self.checksum == other.checksum

    def __hash__(self) -> int:
        return hash(self.checksum)

    @classmethod
    def from_steps(cls, spaces: ContinuousSpaces, steps: Steps, starts: Array) -> Self:
        """Build a view with no policy.

        Args:
            spaces: the task's observation and action spaces.
            steps: its transitions.
            starts: `[n_episodes, observation_size]`, its initial observations.

        Returns:
            The view.
        """
        return cls({**spaces.state_dict(), **steps._asdict(), "start_observations": starts})

    @cached_property
    def spaces(self) -> ContinuousSpaces:
        """The bounds of the observations and actions."""
        return ContinuousSpaces.from_state_dict(self.full_state)

    @cached_property
    def steps(self) -> Steps:
        """The transitions: `observations`, `actions`, `rewards`, `next_observations` and `terminated`."""
        return Steps.from_state_dict(self.full_state, self.spaces)

    @cached_property
    def starts(self) -> Array:
        """`[n_episodes, observation_size]`, the initial observations. Those of `episodes` come first."""
        observation_size = len(self.spaces.observation_low)
        starts = np.asarray(require_key(self.full_state, "start_observations"), float)
        if starts.shape[1:] != (observation_size,) or not np.isfinite(starts).all():
            raise ValueError(
                f"'start_observations' must be finite with shape (n, {observation_size}), and has shape {starts.shape}"
            )
        return starts

    @cached_property
    def policy(self) -> Network | None:
        """The stored policy, or None if the actions were random."""
        if self.full_state.get("policy") is None:
            return None
        return Network.from_state_dict(self.full_state, len(self.spaces.observation_low), self.spaces.n_outputs)

    @cached_property
    def checksum(self) -> bytes:
        """A hash of the contents."""
        spaces, digest = self.spaces, hashlib.sha256()
        bounds = spaces.observation_low, spaces.observation_high, spaces.action_low, spaces.action_high
        starts, weights = self.starts, {} if self.policy is None else self.policy.state_dict()
        rewards = [episode.rewards for episode in self.episodes]
        for part in (*bounds, *self.steps, starts, *weights.values(), self.time_limit, *rewards):
            digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
        return digest.digest()

    @property
    def step_count(self) -> int:
        """The number of stored steps."""
        return self.steps.step_count

    def build_policy(self, target: Self, rng: np.random.Generator) -> BatchPolicy:
        """Build the stored policy for use in `target`.

        Args:
            target: supplies the action bounds.
            rng: samples uniformly random actions if no policy is stored.

        Returns:
            A function from `[n, observation_size]` observations to `n` actions.
        """
        return self.build_policy_for_spaces(target.spaces, rng)

    def build_policy_for_spaces(self, spaces: ContinuousSpaces, rng: np.random.Generator) -> BatchPolicy:
        """Build the stored policy for a target of which only the spaces are known.

        Args:
            spaces: supplies the action bounds.
            rng: samples uniformly random actions if no policy is stored.

        Returns:
            A function from `[n, observation_size]` observations to `n` actions.
        """
        if (network := self.policy) is None:
            return lambda observations: spaces.sample_actions(len(observations), rng)
        return lambda observations: spaces.clip_actions(network(observations))

    def split_transitions(self) -> tuple[Self, Self]:
        """Hold out every fourth segment of consecutive steps.

        Returns:
            The training set and the held-out set.
        """
        is_held_out = mark_held_out_steps(self.steps.step_count)
        training, held_out = (
            type(self)({**self.full_state, **self.steps.select(mask)._asdict()}) for mask in (~is_held_out, is_held_out)
        )
        return training, held_out


def mark_held_out_steps(step_count: int) -> Array:
    """Return a `[step_count]` mask of every fourth segment, counting back from the last, which is included."""
    length = min(SEGMENT_LENGTH, max(step_count // HELD_OUT_PERIOD, 1))
    return np.asarray(np.arange(step_count)[::-1] // length % HELD_OUT_PERIOD == 0)
