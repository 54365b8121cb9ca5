"""Validating a log's arrays against the task's spaces."""

import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import ArrayLike

from tasklib_agents.base.encoding import StateEncoder
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_similarity.data.steps import Steps

# How far a value may lie outside a Box, in widths of the Box. Gaussian policies log their actions before clipping.
OBSERVATION_TOLERANCE, ACTION_TOLERANCE = 0.5, 5.0


class LogValueError(ValueError):
    """An invalid value in a log.

    Attributes:
        argument: the parameter of `from_log` that holds the value.
        row: the index of the transition. Rows of `[steps, envs]` arrays count through the envs first.
        column: the index in the flattened value, or None if the value as a whole is invalid.
        reason: what is wrong, as a phrase that starts with "is".
    """

    def __init__(self, argument: str, row: int, column: int | None, reason: str) -> None:
        super().__init__(argument, row, column, reason)
        self.argument, self.row, self.column, self.reason = argument, row, column, reason

    def __str__(self) -> str:
        column = "" if self.column is None else f", column {self.column}"
        return f"{self.argument} in row {self.row}{column} {self.reason}"


class ValidatedLog(NamedTuple):
    """Validated rows, in their original order.

    Attributes:
        steps: a continuous task's observations are `[rows, size]`, and a finite task's are `[rows]` state indices.
        truncated: `[rows]`, or None if the log does not record truncations.
        env_count: the second axis of `[steps, envs]` arrays, or None for a flat log.
    """

    steps: Steps
    truncated: Array | None
    env_count: int | None


def read_log_arrays(
    env: Env,
    encoder: StateEncoder | None,
    observations: Any,
    actions: ArrayLike,
    rewards: ArrayLike,
    next_observations: Any,
    terminated: ArrayLike,
    truncated: ArrayLike | None,
) -> ValidatedLog:
    """Validate and flatten the arguments of `from_log`. `encoder` indexes a finite task's states, or is None."""
    reward_array = _convert_to_floats("rewards", rewards)
    if reward_array.size == 0:
        raise ValueError("the log has no transitions")
    is_vector_log = reward_array.ndim > 1 and reward_array.shape[1] > 1
    batch_shape = reward_array.shape[: 2 if is_vector_log else 1]

    def read_observations(name: str, values: Any) -> Array:
        if encoder is not None:
            return _index_states(name, values, batch_shape, encoder)
        return _read_box_rows(name, values, batch_shape, env.observation_space, OBSERVATION_TOLERANCE)

    steps = Steps(
        read_observations("observations", observations),
        _read_actions(actions, batch_shape, env.action_space),
        _read_rows("rewards", reward_array, batch_shape, 1).ravel(),
        read_observations("next_observations", next_observations),
        _read_flags("terminated", terminated, batch_shape),
    )
    truncation_flags = None if truncated is None else _read_flags("truncated", truncated, batch_shape)
    return ValidatedLog(steps, truncation_flags, batch_shape[1] if is_vector_log else None)


def split_batch(space: gym.Space[Any], observations: Any) -> list[Any]:
    """Split observations along their first axis. A Dict's or Tuple's may come with one array for each part."""
    has_array_per_part = isinstance(observations, dict) or (
        isinstance(space, gym.spaces.Tuple)
        and isinstance(observations, tuple)
        and len(observations) == len(space)
        and all(isinstance(part, np.ndarray) for part in observations)
    )
    if has_array_per_part:
        return list(iterate(batch_space(space), observations))
    return list(np.asarray(observations) if hasattr(observations, "__array__") else observations)


def _convert_to_floats(name: str, values: ArrayLike) -> Array:
    try:
        return np.array(values, float, ndmin=1)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None


def _read_rows(name: str, values: ArrayLike, batch_shape: tuple[int, ...], width: int) -> Array:
    array, row_count = _convert_to_floats(name, values), math.prod(batch_shape)
    if array.shape[: len(batch_shape)] != batch_shape or array.size != row_count * width:
        expected_shape = batch_shape if width == 1 else (*batch_shape, width)
        raise ValueError(f"{name} must have shape {expected_shape}, to match rewards and the task, not {array.shape}")
    rows = array.reshape(row_count, width)
    _check_values(name, rows, np.isfinite(rows), "not a finite number")
    return rows


def _check_values(name: str, rows: Array, is_valid: Array, reason: str) -> None:
    if not is_valid.all():
        row, column = np.argwhere(~is_valid)[0].tolist()
        raise LogValueError(name, row, column if rows.shape[1] > 1 else None, f"is {rows[row, column]:g}, {reason}")


def _read_flags(name: str, values: ArrayLike, batch_shape: tuple[int, ...]) -> Array:
    rows = _read_rows(name, values, batch_shape, 1)
    _check_values(name, rows, np.isin(rows, (0, 1)), "not true or false")
    return rows.ravel() > 0


def _read_box_rows(name: str, values: ArrayLike, batch_shape: tuple[int, ...], box: Any, tolerance: float) -> Array:
    low, high = box.low.ravel().astype(float), box.high.ravel().astype(float)
    rows = _read_rows(name, values, batch_shape, len(low))
    # An interval that is unbounded on one side has no width, so the bound's magnitude and the median replace it.
    typical = np.abs(np.median(rows, axis=0))
    scales = [np.where(np.isfinite(high - low), high - low, np.abs(bound) + typical + 1) for bound in (low, high)]
    is_valid = (rows >= low - tolerance * scales[0]) & (rows <= high + tolerance * scales[1])
    if not is_valid.all():
        column = np.argwhere(~is_valid)[0, 1]
        bounds = f"[{low[column]:g}, {high[column]:g}]"
        _check_values(name, rows, is_valid, f"far outside the task's bounds {bounds}: check units and column order")
    return rows


def _read_actions(actions: ArrayLike, batch_shape: tuple[int, ...], space: Any) -> Array:
    if isinstance(space, gym.spaces.Box):
        rows = _read_box_rows("actions", actions, batch_shape, space, ACTION_TOLERANCE)
        return np.asarray(rows.clip(space.low.ravel(), space.high.ravel()))
    rows = _read_rows("actions", actions, batch_shape, 1)
    _check_values("actions", rows, np.isin(rows - space.start, np.arange(space.n)), f"not in {space}")
    return np.asarray(rows.ravel() - space.start, int)


def _index_states(name: str, observations: Any, batch_shape: tuple[int, ...], encoder: StateEncoder) -> Array:
    space = encoder.space
    items = split_batch(space, observations)
    lengths = {len(items)} if len(batch_shape) == 1 else set()
    if len(batch_shape) > 1 and len(items) == batch_shape[0]:
        batches = [split_batch(space, batch) if np.iterable(batch) else [] for batch in items]
        items, lengths = [item for batch in batches for item in batch], set(map(len, batches))
    if lengths != {batch_shape[-1]}:
        raise ValueError(f"{name} must have the leading shape {batch_shape}, to match rewards")
    if isinstance(space, gym.spaces.Box) and space.low.dtype.kind == "f":  # one of tasklib's tabular envs
        items = list(np.array(items, space.dtype).reshape(len(items), *space.shape))
    indices = np.empty(len(items), int)
    for row, observation in enumerate(items):
        try:
            indices[row] = encoder.encode_observation(observation)
        except ValueError:
            raise LogValueError(name, row, None, f"is {observation}, not in {space}") from None
    return indices
