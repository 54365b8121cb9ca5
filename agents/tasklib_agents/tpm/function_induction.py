"""Induction of further feature functions: constants ("becomes 4"), shifts ("+3") and copies ("copies feature 2")."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tasklib_agents.tpm.effects import UNEXPLAINED, FeatureFunction, FeatureFunctions
from tasklib_agents.tpm.experience import MAX_ENUMERATED_VALUES, FeatureTransitions, supports_structure_learning
from tasklib_agents.tpm.unique_rows import find_unique_rows
from tasklib_envs.arrays import Array

_MAX_NEW_FUNCTIONS = 24
_MIN_CHANGES = 3  # distinct changes that a function must explain, unless it is a constant of a small feature


class _FunctionProposal(NamedTuple):
    name: str
    function: FeatureFunction
    needs_single_change: bool


def induce_feature_functions(functions: FeatureFunctions, observed: FeatureTransitions) -> FeatureFunctions:
    """Greedily add the function that explains the most distinct changes in `observed` that are still unexplained."""
    if not supports_structure_learning(functions.space.sizes):
        return functions
    unexplained = functions.effects(observed.features, observed.next_features) == UNEXPLAINED
    rows = unexplained.any(axis=1)
    before, after, unexplained = observed.features[rows], observed.next_features[rows], unexplained[rows]
    extended = dict(functions.functions)
    while unexplained.any() and len(extended) < len(functions.functions) + _MAX_NEW_FUNCTIONS:
        best, max_change_count = None, 0
        for proposal in _propose_functions(before, after, unexplained, functions.space.sizes):
            n_changes = _count_explained_changes(before, after, unexplained, proposal.function)
            if n_changes > max_change_count and (n_changes >= _MIN_CHANGES or proposal.needs_single_change):
                best, max_change_count = proposal, n_changes
        if best is None:
            break
        extended[best.name] = best.function
        unexplained &= best.function(before) != after
    return replace(functions, functions=extended)


def _propose_functions(
    before: Array, after: Array, unexplained: Array, sizes: tuple[int, ...]
) -> Iterator[_FunctionProposal]:
    """Yield for each feature its most frequent new value, its most frequent shift, and its best matching copy."""
    for feature in np.flatnonzero(unexplained.any(axis=0)):
        old, new = before[unexplained[:, feature]], after[unexplained[:, feature], feature]
        changed_from, changed_to = find_unique_rows(np.column_stack([old[:, feature], new])).rows.T
        value, shift = _find_mode(changed_to), _find_mode(changed_to - changed_from)
        copied_feature = int((old == new[:, None]).sum(axis=0).argmax())
        yield _FunctionProposal(
            f"becomes {value}", partial(np.full_like, fill_value=value), sizes[feature] <= MAX_ENUMERATED_VALUES
        )
        yield _FunctionProposal(f"{shift:+}", partial(np.add, shift), False)
        yield _FunctionProposal(f"copies feature {copied_feature}", partial(_copy_feature, copied_feature), False)


def _count_explained_changes(before: Array, after: Array, unexplained: Array, function: FeatureFunction) -> int:
    """Count the distinct `(feature, old value, new value)` that `function` explains in every occurrence."""
    row, feature = np.nonzero(unexplained)
    changes = find_unique_rows(np.column_stack([feature, before[row, feature], after[row, feature]]))
    error_counts = np.bincount(changes.inverse, function(before)[row, feature] != after[row, feature])
    return int(np.count_nonzero(error_counts == 0))


def _find_mode(values: Array) -> int:
    unique_values, counts = np.unique(values, return_counts=True)
    return int(unique_values[counts.argmax()])


def _copy_feature(feature: int, features: Array) -> Array:
    return np.broadcast_to(features[..., [feature]], features.shape)
