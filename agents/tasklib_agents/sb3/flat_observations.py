"""Flattening of the Dict observations that stable-baselines3 cannot read, such as MiniGrid's."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_envs.extras import require_extra

_MIN_CNN_SIDE = 36  # of the input of stable-baselines3's NatureCNN
_MAX_UINT8 = 255
_NUMERIC_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def is_small_image(space: gym.Space[Any]) -> bool:
    """Return whether stable-baselines3 treats `space` as an image, although its default CNN cannot process it."""
    return is_image_space(space) and sorted(space.shape or ())[1] < _MIN_CNN_SIDE  # the shortest axis has the channels


def has_text_mission(space: gym.Space[Any]) -> bool:
    """Return whether `space` is a Dict with "image" and a "mission" that is not numeric, as MiniGrid's is."""
    parts = space.spaces if isinstance(space, spaces.Dict) else {}
    return {"image", "mission"} <= parts.keys() and not isinstance(parts["mission"], _NUMERIC_SPACES)


def has_unsupported_part(space: gym.Space[Any]) -> bool:
    """Return whether `space` is a Dict with a small image or a scalar Box, on which `MultiInputPolicy` fails."""
    parts = space.spaces.values() if isinstance(space, spaces.Dict) else ()
    return any(is_small_image(part) or (isinstance(part, spaces.Box) and not part.shape) for part in parts)


class FlatDictObservation(gym.ObservationWrapper[Array, Any, Any]):
    """Concatenates the parts of a Dict observation, with discrete ones as one-hot vectors.

    An image with a text mission is encoded by MiniGrid's `FlatObsWrapper`. If those and "direction" are the only keys
    and the image is uint8, the result is exactly that wrapper's, as in rl-baselines3-zoo: it omits the direction.
    Infinite values, such as the slope that `DirectionObsWrapper` gives for a goal straight above, become ±255.
    """

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        assert isinstance(env.observation_space, spaces.Dict)
        parts = env.observation_space.spaces
        self._box_shapes = {key: part.shape for key, part in parts.items() if isinstance(part, spaces.Box)}
        self._text_wrapper = None
        size, keys = 0, set(parts)
        if has_text_mission(env.observation_space):
            with require_extra("minigrid"):
                from minigrid.wrappers import FlatObsWrapper
            self._text_wrapper = FlatObsWrapper(env)
            size = self._text_wrapper.observation_space.shape[0]
            keys = {key for key, part in parts.items() if key != "image" and isinstance(part, _NUMERIC_SPACES)}
            if keys == {"direction"} and parts["image"].dtype == np.uint8:
                keys = set()
        self._parts = {key: parts[key] for key in sorted(keys)}
        size += sum(map(spaces.flatdim, self._parts.values()))
        is_uint8 = all(parts[key].dtype == np.uint8 for key in self._box_shapes)  # the other parts become 0 or 1
        self.observation_space = (
            spaces.Box(0, _MAX_UINT8, (size,), np.uint8) if is_uint8 else spaces.Box(-np.inf, np.inf, (size,))
        )

    def observation(self, observation: Mapping[str, Any]) -> Array:
        vectors = [] if self._text_wrapper is None else [self._text_wrapper.observation(observation)]
        for key, part in self._parts.items():
            vector = np.asarray(spaces.flatten(part, observation[key]))
            vectors.append(np.where(np.isinf(vector), np.copysign(_MAX_UINT8, vector), vector))
        return np.concatenate(vectors).astype(self.observation_space.dtype)

    def flatten_batch(self, observation: Mapping[str, Any]) -> Array:
        """Flatten one observation, or each in a vector env's batch."""
        if all(np.shape(observation[key]) == shape for key, shape in self._box_shapes.items()):
            return self.observation(observation)
        rows = zip(*observation.values(), strict=True)
        return np.stack([self.observation(dict(zip(observation, row, strict=True))) for row in rows])
