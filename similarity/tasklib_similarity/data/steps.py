"""The transitions of a continuous task."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.continuous_spaces import ContinuousSpaces
from tasklib_similarity.data.state_dicts import StateDict, require_key


class Steps(NamedTuple):
    """The transitions of a continuous task, one row for each step.

    Args:
        observations: `[n_steps, observation_size]`.
        actions: `[n_steps]` indices for a Discrete space, or `[n_steps, action_size]` for a Box.
        rewards: `[n_steps]`.
        next_observations: `[n_steps, observation_size]`.
        terminated: `[n_steps]` booleans, which are false at a truncation.
    """

    observations: Array
    actions: Array
    rewards: Array
    next_observations: Array
    terminated: Array

    @property
    def step_count(self) -> int:
        """The number of steps."""
        return len(self.rewards)

    def select(self, indices: Array | slice) -> Steps:
        """Select steps.

        Args:
            indices: row indices, a `[n_steps]` mask or a slice.

        Returns:
            The selected steps.
        """
        return Steps(*(column[indices] for column in self))

    def subsample(self, max_count: int) -> Steps:
        """Select evenly spaced steps.

        Args:
            max_count: the maximum number of steps.

        Returns:
            At most `max_count` steps, in their original order.
        """
        return self if self.step_count <= max_count else self.select(select_evenly_spaced(self.step_count, max_count))

    @classmethod
    def concatenate(cls, parts: Iterable[Steps]) -> Self:
        """Concatenate several sets of steps.

        Args:
            parts: at least one set.

        Returns:
            All steps, in the order of `parts`.
        """
        return cls(*(np.concatenate(columns) for columns in zip(*parts, strict=True)))

    @classmethod
    def from_state_dict(cls, state: StateDict, spaces: ContinuousSpaces) -> Self:
        """Read and validate the steps of a state dict.

        Args:
            state: a continuous task's state dict.
            spaces: the task's spaces.

        Returns:
            The steps.

        Raises:
            ValueError: an array is missing, has the wrong shape, or holds a non-finite value or an invalid action.
        """
        columns = {name: np.asarray(require_key(state, name), float) for name in cls._fields}
        step_count, observation_size = columns["rewards"].size, len(spaces.observation_low)
        observation_shape, action_shape = (step_count, observation_size), (step_count, *spaces.action_shape)
        shapes = [observation_shape, action_shape, (step_count,), observation_shape, (step_count,)]
        for (name, column), shape in zip(columns.items(), shapes, strict=True):
            if column.shape != shape:
                raise ValueError(f"{name!r} must have shape {shape}, not {column.shape}")
            if not np.isfinite(column).all():
                raise ValueError(f"{name!r} is NaN or infinite at step {np.argwhere(~np.isfinite(column))[0, 0]}")
        if spaces.n_discrete_actions:
            if not np.isin(columns["actions"], np.arange(spaces.n_discrete_actions)).all():
                raise ValueError(f"'actions' must be integers from 0 to {spaces.n_discrete_actions - 1}")
            columns["actions"] = columns["actions"].astype(int)
        return cls(**columns | {"terminated": columns["terminated"] != 0})


def select_evenly_spaced(count: int, max_count: int) -> Array:
    """Return at most `max_count` evenly spaced indices in `range(count)`."""
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(int)
