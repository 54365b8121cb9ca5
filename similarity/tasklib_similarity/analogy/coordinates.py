"""A task's states as integer coordinates, which can be reflected, rotated and shifted.

A Discrete observation is often a flattened index, as FrozenLake's is of a row and a column. The shape can be inferred,
since most transitions change the index by one of a few strides.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.spaces import UNKNOWN_FEATURE
from tasklib_similarity.data.tabular import TabularData

_MIN_STRIDE_FRACTION = 0.03  # of the transitions that change the state


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The coordinates of each state.

    Attributes:
        features: `[n_states, n_features]`, with `UNKNOWN_FEATURE` in the rows of states whose features are unknown.
        sizes: the number of values of each feature.
        cyclic_features: the indices of the features whose last value is adjacent to their first.
        categorical_features: the indices of the features that are not positions, and are only matched by value.
        is_inferred: whether the features were inferred from a flattened index.
    """

    features: Array
    sizes: tuple[int, ...]
    cyclic_features: frozenset[int] = frozenset()
    categorical_features: frozenset[int] = frozenset()
    is_inferred: bool = False

    @cached_property
    def strides(self) -> Array:
        """A state's key is `features @ strides`. In a very large space, keys overflow and act as hashes."""
        return np.cumprod([1, *self.sizes[:-1]], dtype=np.int64)

    @cached_property
    def rows_by_key(self) -> tuple[Array, Array]:
        """The sorted keys of the known states, and the row of each."""
        rows = np.flatnonzero(self.features[:, 0] != UNKNOWN_FEATURE)
        keys = self.features[rows] @ self.strides
        order = np.argsort(keys)
        return keys[order], rows[order]


def infer_coordinates(task: TabularData) -> Coordinates:
    space = task.space.feature_space
    if len(space.sizes) > 1 or task.space.is_sparse:
        features = np.ascontiguousarray(task.space.features, np.int64)
        cyclic_features = _find_cyclic_features(task, features, space.sizes) | frozenset(space.wraps)
        categorical_features = frozenset(space.revealed)
        return Coordinates(features, space.sizes, cyclic_features - categorical_features, categorical_features)
    sizes = _infer_index_shape(task)
    features = np.column_stack(np.unravel_index(np.arange(task.shape[0]), sizes))
    return Coordinates(features, sizes, _find_cyclic_features(task, features, sizes), is_inferred=len(sizes) > 1)


def list_coordinate_candidates(task: TabularData, target: Coordinates, source: Coordinates) -> list[Coordinates]:
    """List the coordinates of the target `task` that could match `source`. A flattened index may use the source's."""
    candidates = [target] if len(target.sizes) == len(source.sizes) else []
    is_flat = len(task.space.feature_space.sizes) == 1
    has_equal_size = len(target.features) == len(source.features)
    if is_flat and has_equal_size and not np.array_equal(target.features, source.features):
        candidates.append(replace(source, is_inferred=True))
    return candidates


def _find_cyclic_features(task: TabularData, features: Array, sizes: tuple[int, ...]) -> frozenset[int]:
    transitions = task.transitions
    cyclic_features = set()
    for feature, size in enumerate(sizes):
        values = features[:, feature]
        if size > 2 and (np.abs(values[transitions.next_state] - values[transitions.state]) == size - 1).any():
            cyclic_features.add(feature)
    return frozenset(cyclic_features)


def _infer_index_shape(task: TabularData) -> tuple[int, ...]:
    """Infer the row-major shape of a flattened state index.

    In order of frequency, a stride is accepted if it is a divisor or a multiple of every accepted stride.
    """
    transitions, n_states = task.transitions, task.shape[0]
    stride_counts = np.bincount(np.abs(transitions.next_state - transitions.state))
    stride_counts[0] = 0
    frequent_strides = np.flatnonzero(stride_counts > _MIN_STRIDE_FRACTION * stride_counts.sum())
    strides = {1, n_states}
    for stride in frequent_strides[np.argsort(-stride_counts[frequent_strides], kind="stable")].tolist():
        if all(max(stride, other) % min(stride, other) == 0 for other in strides):
            strides.add(stride)
    sorted_strides = np.array(sorted(strides, reverse=True))
    return tuple((sorted_strides[:-1] // sorted_strides[1:]).tolist()) or (1,)
