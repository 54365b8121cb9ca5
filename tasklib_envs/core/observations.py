"""Observers, which convert between states and observations, singly or in batches."""

import math
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from tasklib_envs.arrays import Array
from tasklib_envs.core.mdp import TabularMDP
from tasklib_envs.maps.layout import Layout

MIN_IMAGE_SIDE = 36  # the smallest input of stable-baselines3's CnnPolicy
_MAX_CACHE_SIZE = 2**15  # in observations
_MAX_INTENSITY, _WALL_GREY = 255, 128
_GOAL_COLOUR, _HOLE_COLOUR = (0, _MAX_INTENSITY, 0), (0, 0, _MAX_INTENSITY)


class ObservableEnv(Protocol):
    """The env interface that an observer requires."""

    mdp: TabularMDP
    layout: Layout | None

    def features_of(self, index: ArrayLike) -> Array: ...

    def index_of(self, features: ArrayLike) -> Any: ...


class IndexObserver:
    """Observes the state index."""

    def __init__(self, env: ObservableEnv) -> None:
        self.env = env
        self.space: spaces.Space[Any] = spaces.Discrete(env.mdp.n_states)

    def encode_states(self, states: int | slice | Array) -> Any:
        return states

    def decode_states(self, observations: Any) -> Any:
        self.env.features_of(observations)  # raises ValueError for an invalid index
        return observations


class FeatureObserver(IndexObserver):
    """Observes the state's features, as integers."""

    def __init__(self, env: ObservableEnv) -> None:
        self.env, self.features = env, env.mdp.features
        self.space = spaces.MultiDiscrete(np.array(env.mdp.feature_space.sizes))
        self._cache: dict[int, Array] = {}  # copying a row is several times faster than converting it

    def encode_states(self, states: Any) -> Any:
        try:
            return self._cache[states].copy()
        except KeyError, TypeError:
            converted = self.convert_features(self.features[states])
        if type(states) is int:
            if len(self._cache) == _MAX_CACHE_SIZE:
                self._cache.clear()
            self._cache[states] = converted.copy()
        return converted

    def convert_features(self, features: Array) -> Array:
        return features.astype(np.int64)

    def decode_states(self, observations: Array) -> Any:
        return self.env.index_of(observations)


class VectorObserver(FeatureObserver):
    """Observes the state's features, scaled to [0, 1]."""

    def __init__(self, env: ObservableEnv) -> None:
        super().__init__(env)
        self.max_values = np.maximum(np.array(env.mdp.feature_space.sizes, np.float32) - 1, 1)
        self.space = spaces.Box(0.0, 1.0, self.max_values.shape, np.float32)

    def convert_features(self, features: Array) -> Array:
        return features.astype(np.float32) / self.max_values

    def decode_states(self, observations: Array) -> Any:
        return self.env.index_of(np.rint(observations * self.max_values).astype(np.int64))


class ImageObserver(IndexObserver):
    """Observes a top-down RGB image. The agent's cell has red 255, and its other features in green and blue."""

    def __init__(self, env: ObservableEnv) -> None:
        layout = env.layout
        if layout is None:
            raise ValueError(f'observation="image" needs a grid world, but this {type(env).__name__} has no layout')
        self.env, self.features = env, env.mdp.features
        self.scale = math.ceil(MIN_IMAGE_SIDE / max(layout.width, layout.height))
        self.intensity_step = _MAX_INTENSITY // np.maximum(np.array(env.mdp.feature_space.sizes[2:], int) - 1, 1)
        cells = np.zeros((layout.height, layout.width, 3), np.uint8)
        cells[layout.walls] = _WALL_GREY
        cells[layout.create_mask(layout.goals)] = _GOAL_COLOUR
        cells[layout.create_mask(layout.holes)] = _HOLE_COLOUR
        pixels = cells.repeat(self.scale, axis=0).repeat(self.scale, axis=1)
        padding = [(0, max(MIN_IMAGE_SIDE - side, 0)) for side in pixels.shape[:2]]
        self.background = np.pad(pixels, [*padding, (0, 0)], constant_values=_WALL_GREY)
        self.space = spaces.Box(0, _MAX_INTENSITY, self.background.shape, np.uint8)

    def encode_states(self, states: Any) -> Any:
        if np.ndim(states):
            return np.stack([self.encode_states(state) for state in states])
        x, y, *extra_features = self.features[states].tolist()
        image = self.background.copy()
        cell = image[y * self.scale : (y + 1) * self.scale, x * self.scale : (x + 1) * self.scale]
        intensities = [*(self.intensity_step * extra_features), 0, 0]  # a channel with no feature is 0
        green, blue = intensities[:2]
        cell[:] = _MAX_INTENSITY, green, blue
        return image

    def decode_states(self, observations: Array) -> Any:
        if observations.ndim > 3:
            return np.array([self.decode_states(image) for image in observations])
        red = observations[..., 0]
        row, column = np.unravel_index(red.argmax(), red.shape)
        extra_features = observations[row, column, 1 : 1 + len(self.intensity_step)] // self.intensity_step
        return self.env.index_of([column // self.scale, row // self.scale, *extra_features])


class GridObserver(IndexObserver):
    """Observes the cell codes of the whole map, the agent's position and, if it has one, its heading."""

    FLOOR, WALL, GOAL, HOLE = range(4)

    def __init__(self, env: ObservableEnv) -> None:
        layout, features = env.layout, env.mdp.feature_space
        if layout is None or features.revealed:
            raise ValueError(
                f'observation="grid" needs a fully observable map (SimpleGrid or ComplexGrid), not {type(env).__name__}'
            )
        self.env, self.features = env, env.mdp.features
        self.cells = np.full((layout.height, layout.width, 1), self.FLOOR, np.uint8)
        self.cells[layout.walls] = self.WALL
        self.cells[layout.create_mask(layout.goals)] = self.GOAL
        self.cells[layout.create_mask(layout.holes)] = self.HOLE
        width, height, *headings = features.sizes
        subspaces: dict[str, spaces.Space[Any]] = {
            "cells": spaces.Box(self.FLOOR, self.HOLE, self.cells.shape, np.uint8),
            "position": spaces.MultiDiscrete([width, height]),
        }
        if headings:
            subspaces["heading"] = spaces.Discrete(headings[0])
        self.space = spaces.Dict(subspaces)

    def encode_states(self, states: Any) -> Any:
        features = self.features[states].astype(np.int64)
        cells = np.broadcast_to(self.cells, (*features.shape[:-1], *self.cells.shape))
        return self.build_observation(cells.copy(), features)

    @staticmethod
    def build_observation(cells: Array, features: Array) -> dict[str, Any]:
        """Return one observation, or a batch if `cells` and `features` have a leading batch axis."""
        observation = {"cells": cells, "position": features[..., :2]}
        if features.shape[-1] > 2:
            observation["heading"] = features.T[2]
        return observation

    def decode_states(self, observations: Any) -> Any:
        features = np.asarray(observations["position"])
        if "heading" in observations:
            features = np.concatenate([features, np.asarray(observations["heading"])[..., None]], axis=-1)
        return self.env.index_of(features)


OBSERVER_CLASSES: dict[str, type[IndexObserver]] = {
    "index": IndexObserver,
    "features": FeatureObserver,
    "vector": VectorObserver,
    "image": ImageObserver,
    "grid": GridObserver,
}
