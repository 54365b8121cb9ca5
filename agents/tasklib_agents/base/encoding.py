"""The mapping from an env's observations to feature vectors, and from those to state indices."""

import math
import reprlib
from copy import deepcopy
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from tasklib_agents.base.finite_spaces import (
    flatten_observations,
    is_batch,
    list_feature_ranges,
    to_hashable,
    unflatten_observations,
)
from tasklib_envs import FeatureSpace, TabularEnv
from tasklib_envs.adapters.wrapper_inspection import list_layers, overrides_method
from tasklib_envs.arrays import Array
from tasklib_envs.core.seeding import seed_global_generators
from tasklib_similarity.data.spaces import find_row_order

MAX_DENSE_ENTRIES = 2**22  # states times actions, above which only visited states are indexed
_WRAPPER_TEST_STEPS = 30


class StateEncoder:
    """Assigns a state index, which is a row of an agent's tables, to every element of a finite space.

    Attributes:
        feature_offsets: `[n_features]`, the minimum of each feature. Feature vectors are relative to it.
        index_cache: the state index of each observation that `encode_observation` has received.
    """

    sparse = False

    def __init__(self, space: spaces.Space[Any], feature_space: FeatureSpace | None = None) -> None:
        self.space = space
        feature_offsets, sizes = zip(*list_feature_ranges(space), strict=True)
        self.feature_offsets, self.shape = np.array(feature_offsets), tuple(sizes)
        self.feature_space = feature_space if feature_space and feature_space.sizes == sizes else FeatureSpace(sizes)
        self.index_cache: dict[Any, int] = {}

    @property
    def n_rows(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def row_order(self) -> tuple[int, ...] | None:
        """The features from the most to the least significant, or None unless the indices enumerate all values."""
        return None if self.sparse else tuple(range(len(self.shape)))

    def encode_observation(self, observation: Any) -> int:
        """Return the state index of one observation. A sparse encoder adds the state if it is new."""
        try:
            return self.index_cache[observation]
        except KeyError, TypeError:
            key = to_hashable(observation)
            if key not in self.index_cache:
                self.index_cache[key] = int(self.encode_batch(observation, create=True)[0])
            return self.index_cache[key]

    def encode_batch(self, observations: Any, create: bool = False) -> Array:
        """Return the `[batch_size]` state indices of one observation or a batch."""
        try:
            features: Array = flatten_observations(self.space, observations) - self.feature_offsets
        except ValueError as error:
            raise ValueError(
                f"the observation {observations} does not fit the env's space, {self.space}: {error}"
            ) from None
        if features.dtype.kind not in "iu" or ((features < 0) | (features >= self.shape)).any():
            raise ValueError(f"the observation {observations} is not in the env's space, {self.space}")
        return self.encode_features(features, create)

    def is_batch(self, observations: Any) -> bool:
        return is_batch(self.space, observations)

    def encode_features(self, features: Array, create: bool = False) -> Array:
        """Return the index of each feature vector. A sparse encoder gives −1 for a new one, unless `create`."""
        return np.asarray(np.ravel_multi_index(tuple(features.T), self.shape))

    def decode_features(self, states: Array) -> Array:
        """Return the `[len(states), n_features]` feature vectors of the state indices `states`."""
        return np.stack(np.unravel_index(states, self.shape), axis=-1)

    def decode_observations(self, states: Array) -> Any:
        """Return the batch of observations of the state indices `states`."""
        return unflatten_observations(self.space, self.decode_features(states) + self.feature_offsets)


class SparseStateEncoder(StateEncoder):
    """Assigns indices to visited states only, in the order of their first visits."""

    sparse = True

    def __init__(self, space: spaces.Space[Any], feature_space: FeatureSpace | None = None) -> None:
        super().__init__(space, feature_space)
        self._index_by_features: dict[tuple[int, ...], int] = {}
        self._features: list[tuple[int, ...]] = []

    @property
    def n_rows(self) -> int:
        return len(self._features)

    def encode_features(self, features: Array, create: bool = False) -> Array:
        keys = [tuple(vector) for vector in features.tolist()]
        if create:
            for key in keys:
                if key not in self._index_by_features:
                    self._index_by_features[key] = len(self._features)
                    self._features.append(key)
        return np.array([self._index_by_features.get(key, -1) for key in keys], int)

    def decode_features(self, states: Array) -> Array:
        return np.array([self._features[state] for state in states], int).reshape(len(states), len(self.shape))


class TabularEnvEncoder(StateEncoder):
    """Uses the state index of a `TabularEnv`, in every observation mode."""

    def __init__(self, env: TabularEnv) -> None:
        self.env, self.space = env, env.observation_space
        self.shape, self.feature_space = env.state_shape, env.mdp.feature_space
        if math.prod(self.shape) != env.mdp.n_states:
            self.shape = (env.mdp.n_states,)
        self.feature_offsets = np.zeros(len(self.feature_space.sizes), int)
        self.index_cache = {}

    @cached_property
    def row_order(self) -> tuple[int, ...] | None:
        return find_row_order(self.env.mdp.features, self.feature_space)

    def encode_observation(self, observation: Any) -> int:
        is_image = isinstance(observation, np.ndarray) and observation.ndim > 1
        if is_image or isinstance(observation, dict):  # too large to cache
            return int(self.env.observer.decode_states(observation))
        return super().encode_observation(observation)

    def encode_batch(self, observations: Any, create: bool = False) -> Array:
        if isinstance(observations, dict):
            return np.array(self.env.observer.decode_states(observations), ndmin=1)
        observations, shape = np.asarray(observations), self.space.shape or ()
        if observations.shape not in (shape, (*observations.shape[:1], *shape)):
            raise ValueError(f"an observation of shape {observations.shape} is not in the env's space, {self.space}")
        return np.array(self.env.observer.decode_states(observations), ndmin=1, copy=None)

    def encode_features(self, features: Array, create: bool = False) -> Array:
        return self.env.find_states(features.astype(np.int64))

    def decode_features(self, states: Array) -> Array:
        return self.env.features_of(states)

    def decode_observations(self, states: Array) -> Array:
        return np.asarray(self.env.observer.encode_states(states))


def create_encoder(env: gym.Env[Any, Any]) -> StateEncoder:
    if not isinstance(env, gym.Env):
        raise TypeError(f"expected one Gymnasium env, such as gym.make() returns, not {reprlib.repr(env)}")
    if not isinstance(env.action_space, spaces.Discrete):
        raise TypeError(f"tabular agents need Discrete actions, not {env.action_space}")
    layers, base_env = _list_transparent_layers(env), env.unwrapped
    if isinstance(base_env, TabularEnv) and layers[-1] is base_env and env.observation_space == base_env.observer.space:
        return TabularEnvEncoder(base_env)
    feature_space = next((layer.feature_space for layer in layers if hasattr(layer, "feature_space")), None)
    encoder = StateEncoder(env.observation_space, feature_space)
    if encoder.n_rows * int(env.action_space.n) > MAX_DENSE_ENTRIES:
        return SparseStateEncoder(env.observation_space, feature_space)
    return encoder


def _list_transparent_layers(env: gym.Env[Any, Any]) -> list[Any]:
    """Return the layers from the outermost inward, up to and including the first that changes observations."""
    layers = list_layers(env)
    for depth, layer in enumerate(layers[:-1]):
        if isinstance(layer, gym.ObservationWrapper) or _changes_observations(layer):
            return layers[: depth + 1]
    return layers


def _changes_observations(wrapper: Any) -> bool:
    """Return whether a wrapper that overrides `reset` changes a `TabularEnv`'s observations, by running a copy."""
    if not isinstance(wrapper.unwrapped, TabularEnv) or not overrides_method(wrapper, "reset"):
        return False
    try:
        wrapper_copy = deepcopy(wrapper)
    except TypeError:  # it holds an uncopyable resource, such as a logging wrapper's open file
        return False
    base_env = wrapper_copy.unwrapped
    base_env.render_mode = None
    with seed_global_generators(0):
        observation, is_done = wrapper_copy.reset(seed=0)[0], False
        for action in np.random.default_rng(0).integers(wrapper_copy.action_space.n, size=_WRAPPER_TEST_STEPS).tolist():
            if to_hashable(observation) != to_hashable(base_env.observer.encode_states(base_env.state)):
                return True
            if is_done:
                wrapper_copy.reset()
            observation, _, terminated, truncated, _ = wrapper_copy.step(action + int(wrapper_copy.action_space.start))
            is_done = terminated or truncated
    return False
