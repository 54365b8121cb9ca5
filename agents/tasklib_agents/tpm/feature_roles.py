"""Inference of the features' roles (`wraps`, `place` and `revealed`) for an env that declares none."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tasklib_agents.tpm.experience import FeatureTransitions, supports_structure_learning
from tasklib_agents.tpm.unique_rows import find_unique_rows
from tasklib_envs import FeatureSpace
from tasklib_envs.arrays import Array

_MIN_CONSISTENT_FRACTION = 0.9  # of the transitions, for a feature to get a role
_MIN_CYCLE_LENGTH = 3  # with two values, wrapping around cannot be distinguished from a decrement
_MIN_REVISITS = 10  # of locations, before a feature with unit steps is classified as revealed


def infer_feature_roles(space: FeatureSpace, observed: FeatureTransitions) -> FeatureSpace:
    """Return `space` with the roles that `observed` supports, or unchanged if it declares `wraps` or `place`."""
    if space.wraps or space.place or not supports_structure_learning(space.sizes):
        return space
    features = range(len(space.sizes))
    wraps = [feature for feature in features if _is_cyclic(observed, feature, space.sizes[feature])]
    coordinates = [feature for feature in features if feature not in wraps and _has_unit_steps(observed, feature)]
    revealed = []
    for feature in features:
        location_features = [other for other in coordinates if other != feature and other not in revealed]
        min_revisits = _MIN_REVISITS if feature in coordinates else 0
        is_candidate = location_features and feature not in wraps
        if is_candidate and _is_revealed(observed, feature, location_features, min_revisits):
            revealed.append(feature)
    location_features = [feature for feature in coordinates if feature not in revealed]
    return replace(space, wraps=tuple(wraps), place=tuple(location_features), revealed=tuple(revealed))


def _is_cyclic(observed: FeatureTransitions, feature: int, size: int) -> bool:
    """Return whether `feature` changes by ±1 modulo `size`, and has wrapped around at least once."""
    changes = _list_feature_changes(observed, feature)
    is_wraparound = np.abs(changes) == size - 1
    is_unit_step = is_wraparound | (np.abs(changes) == 1)
    return size >= _MIN_CYCLE_LENGTH and bool(is_wraparound.any() and is_unit_step.mean() >= _MIN_CONSISTENT_FRACTION)


def _has_unit_steps(observed: FeatureTransitions, feature: int) -> bool:
    changes = _list_feature_changes(observed, feature)
    return len(changes) > 0 and bool(np.mean(np.abs(changes) == 1) >= _MIN_CONSISTENT_FRACTION)


def _list_feature_changes(observed: FeatureTransitions, feature: int) -> Array:
    differences = observed.next_features[:, feature] - observed.features[:, feature]
    changes: Array = differences[differences != 0]
    return changes


def _is_revealed(
    observed: FeatureTransitions, feature: int, location_features: Sequence[int], min_revisits: int
) -> bool:
    """Return whether `feature` changes with the location, and on arrival is a function of the task and location."""
    before, after = observed.features, observed.next_features
    is_move = (before[:, location_features] != after[:, location_features]).any(axis=1)
    if not (before[is_move, feature] != after[is_move, feature]).any():
        return False
    arrivals = find_unique_rows(np.column_stack([observed.task, after[:, [*location_features, feature]]])[is_move])
    locations = find_unique_rows(arrivals.rows[:, :-1])
    mode_counts = np.zeros(len(locations.rows), int)
    np.maximum.at(mode_counts, locations.inverse, arrivals.counts)
    n_revisits, n_consistent = is_move.sum() - len(locations.rows), mode_counts.sum() - len(locations.rows)
    return bool(n_revisits >= min_revisits and n_consistent >= _MIN_CONSISTENT_FRACTION * n_revisits)
