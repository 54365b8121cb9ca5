"""Conversion between observations of any finite space and integer feature vectors."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from tasklib_envs.arrays import Array

MAX_FEATURES = 512  # a larger Box is treated as an image, whose observations would almost never repeat
_MAX_MAGNITUDE = 2**61  # the bound that is assumed for an unbounded integer Box


def list_feature_ranges(space: spaces.Space[Any]) -> list[tuple[int, int]]:
    """Return the minimum and the number of values of each feature. Raise a `TypeError` if `space` is not finite."""
    ranges = [
        feature_range for subspace in _iterate_leaf_spaces(space) for feature_range in _list_leaf_ranges(subspace)
    ]
    if not ranges:
        raise TypeError(f"tabular agents need at least one observation feature, but {space} is empty")
    return ranges


def flatten_observations(space: spaces.Space[Any], observations: Any) -> Array:
    """Return `[batch_size, n_features]` values for one observation or a batch."""
    columns = [
        np.asarray(values).reshape(-1, math.prod(subspace.shape or ()))
        for subspace, values in _iterate_leaf_values(space, observations)
    ]
    return np.hstack([column.astype(np.int64) if column.dtype.kind in "bu" else column for column in columns])


def unflatten_observations(space: spaces.Space[Any], features: Array) -> Any:
    """Return the batch of observations that `flatten_observations` converts to `features`."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        subspaces = list(space.values()) if isinstance(space, spaces.Dict) else list(space)
        column_ends = np.cumsum([len(list_feature_ranges(subspace)) for subspace in subspaces])
        values = [
            unflatten_observations(subspace, columns)
            for subspace, columns in zip(subspaces, np.split(features, column_ends[:-1], axis=1), strict=True)
        ]
        return dict(zip(space, values, strict=True)) if isinstance(space, spaces.Dict) else tuple(values)
    return features.reshape(len(features), *(space.shape or ())).astype(space.dtype)


def is_batch(space: spaces.Space[Any], observations: Any) -> bool:
    subspace, values = next(_iterate_leaf_values(space, observations))
    return np.ndim(values) > len(subspace.shape or ())


def to_hashable(observation: Any) -> Any:
    if isinstance(observation, np.ndarray):
        return tuple(observation.ravel().tolist())
    if isinstance(observation, dict):
        return frozenset((key, to_hashable(value)) for key, value in observation.items())
    return tuple(map(to_hashable, observation)) if isinstance(observation, tuple | list) else observation


def _iterate_leaf_spaces(space: spaces.Space[Any]) -> Iterator[spaces.Space[Any]]:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        for subspace in space.values() if isinstance(space, spaces.Dict) else space:
            yield from _iterate_leaf_spaces(subspace)
    else:
        yield space


def _iterate_leaf_values(space: spaces.Space[Any], observations: Any) -> Iterator[tuple[spaces.Space[Any], Any]]:
    if isinstance(space, spaces.Dict):
        for key, subspace in space.items():
            if not isinstance(observations, dict) or key not in observations:
                raise ValueError(f"the observation {observations} has no {key!r}, which the env's space lists")
            yield from _iterate_leaf_values(subspace, observations[key])
    elif isinstance(space, spaces.Tuple):
        for subspace, values in zip(space, observations, strict=True):
            yield from _iterate_leaf_values(subspace, values)
    else:
        yield space, observations


def _list_leaf_ranges(space: spaces.Space[Any]) -> list[tuple[int, int]]:
    if isinstance(space, spaces.Discrete):
        return [(int(space.start), int(space.n))]
    if isinstance(space, spaces.MultiDiscrete):
        return list(zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True))
    if isinstance(space, spaces.MultiBinary):
        return [(0, 2)] * math.prod(space.shape)
    if type(space).__name__ == "MissionSpace":
        raise TypeError(
            "tabular agents need finite observations, and MiniGrid's include a mission in text: "
            "use ObjectAgent (--agent objects on the command line)"
        )
    if not isinstance(space, spaces.Box):
        raise TypeError(
            f"tabular agents need finite observations, not {space}: use Discrete, MultiDiscrete, MultiBinary or an "
            "integer Box, or a Tuple or Dict of those. gymnasium.wrappers.FilterObservation drops parts of a Dict"
        )
    if space.low.dtype.kind == "f":
        raise TypeError(
            f"tabular agents need finite observations, not {space}: put them in bins with a wrapper such as "
            "gymnasium.wrappers.DiscretizeObservation, or use LibraryAgent or a deep agent (SB3Agent). "
            "On the command line, those are library and sb3:DQN"
        )
    if space.low.size > MAX_FEATURES:
        raise TypeError(
            f"tabular agents need finite observations of at most {MAX_FEATURES} numbers, not {space}: "
            "for images, use a deep agent (SB3Agent, or sb3:DQN on the command line)"
        )
    lows = [max(int(low), -_MAX_MAGNITUDE) for low in space.low.flat]
    highs = [min(int(high), _MAX_MAGNITUDE) for high in space.high.flat]
    return [(low, high - low + 1) for low, high in zip(lows, highs, strict=True)]
