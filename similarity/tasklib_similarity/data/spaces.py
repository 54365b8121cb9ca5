"""The states and actions that index the rows and columns of a task's tables."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from tasklib_envs import FeatureSpace
from tasklib_envs.arrays import Array
from tasklib_similarity.data.state_dicts import StateDict, describe_space, load_full_state
from tasklib_similarity.data.task_kind import is_continuous_space

NO_ROW = -1
UNKNOWN_FEATURE = -1  # the feature value in a row whose state is unknown
SPACE_KEYS = ("space", "feature_space", "feature_offsets", "row_order")
_TABLE_KEYS = ("q", "r", "policy", "usual_next")


@dataclass(frozen=True, eq=False)
class StateSpace:
    """The states and actions of a state dict, or of an agent.

    Attributes:
        metadata: a state dict, or only its `SPACE_KEYS`.
        read_features: returns the `[n_states, n_features]` recorded features of the rows, or None.
    """

    metadata: StateDict
    read_features: Callable[[], Array | None]

    def __str__(self) -> str:
        return f"tables of shape {self.table_shape}" if self.is_shape_only else describe_space(self.metadata["space"])

    @property
    def is_shape_only(self) -> bool:
        """Whether there is no "space" description, so that only the table shape is known."""
        return "space" not in self.metadata

    @property
    def is_sparse(self) -> bool:
        """Whether only visited states have rows, as in a very large observation space."""
        return not self.is_shape_only and bool(self.metadata["space"].get("sparse"))

    @property
    def is_continuous(self) -> bool:
        """Whether the observations are a float Box, for which there are no tables."""
        return is_continuous_space(self.metadata.get("space"))

    @cached_property
    def table_shape(self) -> tuple[int, ...]:
        """`(n_states, n_actions)`, or `(n_states,)` if there is only a list of actions, or `()` with no table."""
        if self.is_continuous:
            return ()
        if self.is_sparse:
            return len(self.features), self.metadata["space"]["actions"]
        shapes = [np.shape(self.metadata[key]) for key in _TABLE_KEYS if key in self.metadata]
        if not self.is_shape_only:
            shapes.append((math.prod(self.metadata["space"]["shape"]), self.metadata["space"]["actions"]))
        full_shape = max(shapes, key=len, default=())
        for shape in shapes:
            if shape != full_shape[: len(shape)]:
                raise ValueError(f"the state spaces differ within one state dict: shape {full_shape} against {shape}")
        return full_shape

    @property
    def n_actions(self) -> int | None:
        if not self.is_shape_only:
            return int(self.metadata["space"]["actions"])
        return self.table_shape[1] if len(self.table_shape) > 1 else None

    @cached_property
    def feature_space(self) -> FeatureSpace:
        """The recorded feature space. By default, a state's only feature is its row index."""
        if "feature_space" in self.metadata:
            return FeatureSpace(**self.metadata["feature_space"])
        return FeatureSpace(tuple(self.metadata["space"]["shape"]) if self.is_sparse else self.table_shape[:1])

    @property
    def feature_offsets(self) -> Array | None:
        """`[n_features]`, the observed value that corresponds to feature value 0, or None if not recorded."""
        return np.array(self.metadata["feature_offsets"]) if "feature_offsets" in self.metadata else None

    @property
    def stored_state_fraction(self) -> float:
        """The fraction of all states that have a row. It scales a mean over rows to a mean over all states."""
        return self.table_shape[0] / math.prod(self.metadata["space"]["shape"]) if self.is_sparse else 1.0

    def equals(self, other: StateSpace) -> bool:
        """Return whether `other` has the same states and actions. Without a "space", compare the table shapes."""
        description, other_description = self.metadata.get("space"), other.metadata.get("space")
        if description is not None and other_description is not None:
            return bool(
                description == other_description
                and (description.get("sparse") or self.table_shape == other.table_shape)
            )
        if self.is_sparse or other.is_sparse:
            return False
        return all(size == other_size for size, other_size in zip(self.table_shape, other.table_shape, strict=False))

    def shares_features_with(self, other: StateSpace) -> bool:
        """Return whether equal feature values denote the same state in `other`, whose ranges may differ."""
        if self.is_shape_only or other.is_shape_only:
            return False
        space, other_space = self.feature_space, other.feature_space
        if len(space.sizes) == 1 and not space.place:  # a state index has no meaning outside its own space
            return self.metadata["space"]["shape"] == other.metadata["space"]["shape"] and space == other_space
        if len(space.sizes) != len(other_space.sizes):
            return False
        if (space.place, space.wraps, space.revealed) != (other_space.place, other_space.wraps, other_space.revealed):
            return False
        # The values of a cyclic feature, such as a heading, correspond only if its period is the same.
        return all(space.sizes[i] == other_space.sizes[i] for i in space.wraps if i not in space.place)

    def contains(self, features: Array) -> Array:
        """Return for each row of `features` whether all its values are in range."""
        is_in_range: Array = ((features >= 0) & (features < self.feature_space.sizes)).all(axis=1)
        return is_in_range

    @cached_property
    def features(self) -> Array:
        """`[n_states, n_features]`. An unvisited state has `UNKNOWN_FEATURE`, unless the row order determines it."""
        if self._row_order is None:
            return self._recorded_features
        sizes = [self.feature_space.sizes[i] for i in self._row_order]
        return np.indices(sizes).reshape(len(sizes), -1).T[:, np.argsort(self._row_order)]

    def find_rows(self, features: Array) -> Array:
        """Return the row index of each state in the `[n, n_features]` `features`, or `NO_ROW`."""
        rows, is_in_range = np.full(len(features), NO_ROW), self.contains(features)
        if self._row_order is None:
            rows_by_state = {tuple(state): row for row, state in enumerate(self.features.tolist())}
            rows[is_in_range] = [rows_by_state.get(tuple(state), NO_ROW) for state in features[is_in_range].tolist()]
        else:
            rows[is_in_range] = _ravel_features(features[is_in_range], self.feature_space, self._row_order)
        return rows

    @cached_property
    def _recorded_features(self) -> Array:
        n_features = len(self.feature_space.sizes)
        recorded = self.read_features() if self.is_sparse or "feature_space" in self.metadata else None
        if recorded is None and self.is_sparse:
            raise ValueError("the state dict has a sparse 'space', but no 'features' that identify its rows")
        if recorded is None:
            return np.full((self.table_shape[0], n_features), UNKNOWN_FEATURE)
        expected_shape = (len(recorded) if self.is_sparse else self.table_shape[0], n_features)
        if np.shape(recorded) != expected_shape:
            raise ValueError(f"'features' must have shape {expected_shape}, not {np.shape(recorded)}")
        return np.asarray(recorded, np.int64)

    @cached_property
    def _row_order(self) -> tuple[int, ...] | None:
        """The recorded "row_order", or else the result of `find_row_order` for the visited states."""
        if self.is_sparse or math.prod(self.feature_space.sizes) != self.table_shape[0]:
            return None
        if "row_order" not in self.metadata:
            return find_row_order(self._recorded_features, self.feature_space)
        order = self.metadata["row_order"]
        if order is not None and sorted(order) != list(range(len(self.feature_space.sizes))):
            raise ValueError(f"'row_order' must list each feature index once, not {order}")
        return None if order is None else tuple(order)


def read_state_space(state: StateDict) -> StateSpace:
    """Return the space of a state dict of any kind. Its "features" are loaded on first use."""
    return StateSpace(state, partial(_load_features, state))


def _load_features(state: StateDict) -> Array | None:
    features: Array | None = (state if "features" in state else load_full_state(state)).get("features")
    return features


def find_row_order(features: Array, space: FeatureSpace) -> tuple[int, ...] | None:
    """Return the feature indices from slowest to fastest varying, if the rows enumerate all values, or else None."""
    if math.prod(space.sizes) != len(features):
        return None
    declared_order = tuple(range(len(space.sizes)))
    row_major_order = (1, 0, *declared_order[2:])  # in tasklib's grids, x varies faster than y
    known_rows = np.flatnonzero(features[:, 0] != UNKNOWN_FEATURE)
    orders = [row_major_order, declared_order] if space.place == (0, 1) else [declared_order]
    for order in orders:
        if np.array_equal(_ravel_features(features[known_rows], space, order), known_rows):
            return order
    return None


def _ravel_features(features: Array, space: FeatureSpace, order: tuple[int, ...]) -> Array:
    return np.asarray(np.ravel_multi_index(tuple(features[:, i] for i in order), [space.sizes[i] for i in order]))
