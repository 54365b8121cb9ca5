"""The spaces that a model's file or a dataset records."""

from typing import Any

import gymnasium as gym
import numpy as np

from tasklib_envs.arrays import Array

_UNBOUNDED = 1e30  # some envs use the largest float32 for infinity


class SpacesOnlyEnv(gym.Env[Any, Any]):
    """A task of which only the spaces are known. It cannot be stepped."""

    def __init__(self, observation_space: gym.Space[Any], action_space: gym.Space[Any]) -> None:
        self.observation_space, self.action_space = observation_space, action_space


def get_bounds(box: gym.spaces.Box) -> Array:
    """Return `[2, size]` lower and upper bounds, with infinity for an unbounded side."""
    bounds = np.array([box.low.ravel(), box.high.ravel()], float)
    return np.where(np.abs(bounds) > _UNBOUNDED, np.copysign(np.inf, bounds), bounds)


def are_spaces_equal(first: gym.Space[Any], second: gym.Space[Any]) -> bool:
    """Return whether two spaces are equal, apart from the precision of their floats."""
    if isinstance(first, gym.spaces.Box) and isinstance(second, gym.spaces.Box):
        return first.shape == second.shape and np.allclose(get_bounds(first), get_bounds(second), atol=0)
    return first == second


def has_float_parts(space: gym.Space[Any]) -> bool:
    """Return whether `space` is a Dict or Tuple that holds a float Box, and so flattens to one."""
    if not isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
        return False
    parts = space.values() if isinstance(space, gym.spaces.Dict) else space
    return any(
        has_float_parts(part) or (isinstance(part, gym.spaces.Box) and part.low.dtype.kind == "f") for part in parts
    )
