"""The mapping from a target's states and actions to a source's, through which every tabular source is read."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from tasklib_envs.arrays import Array, to_read_only
from tasklib_similarity.data.index_mapping import IndexMapping
from tasklib_similarity.data.spaces import NO_ROW, UNKNOWN_FEATURE, StateSpace
from tasklib_similarity.data.state_dicts import StateDict, load_full_state
from tasklib_similarity.data.tabular import TabularData

type FeatureMap = Callable[[Array], ArrayLike | None]


class TaskMap:
    """A mapping from each state and action of a target to a state and an action of a source.

    Args:
        states: a function from the features of a target state to those of a source state, or to None if it has no
            counterpart. Alternatively `[n_target_states]` source rows, with −1 for no counterpart. By default,
            states are matched by feature value, provided that the features have the same meaning.
        actions: `[n_target_actions]` source actions. The default is the identity.

    Attributes:
        states: the function, a read-only array, or None.
        actions: a read-only array, or None.

    Raises:
        ValueError: `states` or `actions` is not a non-empty list of valid indices.
    """

    def __init__(self, states: FeatureMap | ArrayLike | None = None, actions: ArrayLike | None = None) -> None:
        self.states = states if states is None or callable(states) else _validate_indices("states", states, NO_ROW)
        self.actions = None if actions is None else _validate_indices("actions", actions, 0)

    def __repr__(self) -> str:
        return f"TaskMap(states={self.states!r}, actions={self.actions!r})"

    def apply(self, target_state: StateDict, source_state: StateDict) -> StateDict:
        """Reindex a source's state dict by the target's states and actions.

        Args:
            target_state: the target's state dict. A sparse target gains no rows.
            source_state: the source's state dict.

        Returns:
            The mapped state dict, in which a state with no counterpart is unvisited.

        Raises:
            ValueError: this mapping does not apply to the two state spaces.
        """
        return self.map_source(TabularData(load_full_state(target_state)).space, TabularData(source_state)).state

    def check_spaces(self, target: StateSpace, source: StateSpace) -> None:
        """Check that this mapping applies to two state spaces.

        Args:
            target: the target's space.
            source: the source's space.

        Raises:
            ValueError: it does not. The message gives the cause.
        """
        if self._preserves_states_and_actions(target, source):
            return
        mismatch = f"the state spaces differ: {target} against {source}"
        if target.is_continuous or source.is_continuous:
            raise ValueError("a TaskMap maps only finite tasks" if target.equals(source) else mismatch)
        if not (target.table_shape and source.table_shape):
            raise ValueError(f"{mismatch}. A state dict needs a 'space' or a table to be mapped")
        if self.states is None and not (_has_same_rows(target, source) or target.shares_features_with(source)):
            raise ValueError(f"{mismatch}. Their features have different meanings, so they need a TaskMap with states=")
        if self.actions is None:
            if None not in (target.n_actions, source.n_actions) and target.n_actions != source.n_actions:
                raise ValueError(f"{mismatch}. They need a TaskMap with actions=")
        else:
            _check_index_range("actions", self.actions, target.n_actions, source.n_actions)
        if isinstance(self.states, np.ndarray):
            _check_index_range("states", self.states, target.table_shape[0], source.table_shape[0])

    def is_identity(self, target: StateSpace, source: StateSpace) -> bool:
        """Test whether a source needs no reindexing.

        Args:
            target: the target's space.
            source: the source's space.

        Returns:
            Whether the source's tables already have the target's rows and columns.
        """
        return not target.is_sparse and self._preserves_states_and_actions(target, source)

    def map_source(self, target: StateSpace, source: TabularData) -> TabularData:
        """Reindex a source by the target's states and actions.

        Args:
            target: the target's space.
            source: the source.

        Returns:
            The mapped source, in which a state with no counterpart is unvisited. For the identity, it is `source`.

        Raises:
            ValueError: this mapping does not apply to the state spaces.
        """
        if self.is_identity(target, source.space):
            return source
        return TabularData(self._build_index_mapping(target, source.space).apply(source.state))

    def _build_index_mapping(self, target: StateSpace, source: StateSpace) -> IndexMapping:
        self.check_spaces(target, source)
        n_actions = target.n_actions or source.n_actions
        if n_actions is None:
            raise ValueError("the number of actions is not known: a state dict needs a 'space' or a 'q' to be mapped")
        actions = np.arange(n_actions) if self.actions is None else self.actions
        rows = self._map_to_source_rows(target, source)
        if self.states is not None and (rows == NO_ROW).all():
            raise ValueError(f"the TaskMap gives none of the target's {len(rows)} states a counterpart in {source}")
        return IndexMapping(
            target, source, rows, actions, keeps_other_arrays=self._preserves_states_and_actions(target, source)
        )

    def list_source_states(self, target: StateSpace, source: StateSpace) -> Array:
        """List the source's states for which a sparse target should have rows.

        Args:
            target: the target's space.
            source: the source's space.

        Returns:
            `[n, n_features]`, in the target's feature values. It is empty if `states` was given, because such a
            mapping cannot be inverted.

        Raises:
            ValueError: this mapping does not apply to the state spaces.
        """
        self.check_spaces(target, source)
        if self.states is not None:
            return np.empty((0, len(target.feature_space.sizes)), np.int64)
        features = _align_feature_values(source, target)
        return features[target.contains(features)]

    def extend_sparse_target(self, target: TabularData, sources: Iterable[TabularData]) -> TabularData:
        """Append a row to a sparse target for each state that only its sources have visited.

        Args:
            target: a task with a sparse state space.
            sources: the sources, in their own spaces.

        Returns:
            The extended target, whose existing rows keep their indices.

        Raises:
            ValueError: this mapping does not apply to the state spaces.
        """
        space = target.space
        source_states = [self.list_source_states(space, source.space) for source in sources]
        states = dict.fromkeys(map(tuple, np.concatenate([space.features, *source_states]).tolist()))
        if len(states) == len(space.features):
            return target
        features = np.array(list(states), np.int64)
        return TaskMap().map_source(StateSpace(target.state, lambda: features), target)

    def align_tasks(
        self, target: TabularData, sources: Iterable[TabularData]
    ) -> tuple[TabularData, Iterator[TabularData]]:
        """Give a target and its sources the same row for each state.

        Args:
            target: the target.
            sources: the sources. They are consumed lazily, unless the target is sparse.

        Returns:
            The target, extended if it is sparse, and an iterator over the mapped sources.

        Raises:
            ValueError: this mapping does not apply to the state spaces.
        """
        if target.space.is_sparse:
            sources = list(sources)
            target = self.extend_sparse_target(target, sources)
        return target, (self.map_source(target.space, source) for source in sources)

    def _preserves_states_and_actions(self, target: StateSpace, source: StateSpace) -> bool:
        """Return whether each state and action maps to itself. The row orders of sparse tables may still differ."""
        return self.states is None and self.actions is None and target.equals(source)

    def _map_to_source_rows(self, target: StateSpace, source: StateSpace) -> Array:
        if isinstance(self.states, np.ndarray):
            return self.states
        if self.states is None:
            if _has_same_rows(target, source):
                return np.arange(target.table_shape[0])
            return source.find_rows(_align_feature_values(target, source))
        if source.is_shape_only and _has_same_rows(target, source):
            source = target  # a table without a "space" is assumed to have the target's
        return source.find_rows(_map_features(self.states, target.features, len(source.feature_space.sizes)))


DEFAULT_TASK_MAP = TaskMap()


def as_task_map(mapping: TaskMap | None) -> TaskMap:
    if mapping is not None and not isinstance(mapping, TaskMap):
        raise TypeError(f"mapping must be a TaskMap(states=, actions=), not a {type(mapping).__name__}")
    return DEFAULT_TASK_MAP if mapping is None else mapping


def _has_same_rows(target: StateSpace, source: StateSpace) -> bool:
    if target.is_sparse or source.is_sparse:
        return False
    if target.is_shape_only or source.is_shape_only:
        return target.table_shape[0] == source.table_shape[0]
    return bool(target.metadata["space"]["shape"] == source.metadata["space"]["shape"])


def _align_feature_values(space: StateSpace, other: StateSpace) -> Array:
    """Return the features of `space`, shifted to the `feature_offsets` of `other`."""
    if space.feature_offsets is None or other.feature_offsets is None:
        return space.features
    return np.where(
        space.features == UNKNOWN_FEATURE,
        UNKNOWN_FEATURE,
        space.features + (space.feature_offsets - other.feature_offsets),
    )


def _map_features(function: FeatureMap, features: Array, n_source_features: int) -> Array:
    mapped = np.full((len(features), n_source_features), UNKNOWN_FEATURE)
    for row in np.flatnonzero(features[:, 0] != UNKNOWN_FEATURE):
        if (result := function(features[row].copy())) is None:
            continue
        values = np.ravel(result)
        if len(values) != n_source_features or values.dtype.kind not in "iu":
            raise ValueError(
                f"the TaskMap's states= must return None or the source's features, which are {n_source_features} "
                f"integers, but for {features[row].tolist()} it returned {result!r}"
            )
        mapped[row] = values
    return mapped


def _validate_indices(name: str, values: ArrayLike, min_index: int) -> Array:
    indices = np.asarray(values)
    if indices.ndim != 1 or indices.dtype.kind not in "iu" or not len(indices) or indices.min() < min_index:
        raise ValueError(
            f"{name}= must list an integer of at least {min_index} for each of the target's {name}, not {values!r}"
        )
    return to_read_only(indices, np.int64)


def _check_index_range(name: str, indices: Array, target_count: int | None, source_count: int | None) -> None:
    if target_count is not None and len(indices) != target_count:
        raise ValueError(f"the TaskMap lists {len(indices)} {name}, but the target has {target_count}")
    if indices.max() >= (source_count or len(indices)):
        raise ValueError(
            f"the TaskMap's {name}= includes {indices.max()}, but the source has only {source_count or len(indices)}"
        )
