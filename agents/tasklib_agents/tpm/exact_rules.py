"""Lookup tables as the classifier of a deterministic action whose effect depends on only a few features.

A smooth classifier treats a rare exception as noise, such as the one cell in which a passenger can be picked up.
A table represents the exception, and also identifies the states for which it has no example.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from tasklib_agents.tpm.experience import MAX_ENUMERATED_VALUES, supports_structure_learning
from tasklib_envs.arrays import Array

UNSEEN_GROUP = -1
_MAX_SCOPE_SIZE = 3


@dataclass(frozen=True)
class ExactRule:
    """A classifier in which each group is a single effect.

    Attributes:
        effects: `[n_groups]`, the index of each group's effect.
        tables: for each scope (a tuple of features), the group of each combination of their values. Each scope is
            consistent with all examples, and none of its proper subsets is.
    """

    effects: Array
    tables: dict[tuple[int, ...], Array]

    def predict_groups(self, features: Array) -> Array:
        """Return each state's group, or `UNSEEN_GROUP` unless all tables have an entry for the state and agree."""
        first, *others = (_lookup_groups(table, scope, features) for scope, table in self.tables.items())
        return np.where((np.array(others, int).reshape(-1, len(first)) == first).all(axis=0), first, UNSEEN_GROUP)

    def __call__(self, features: Array, inputs: Array) -> Array:
        groups = self.predict_groups(features)[:, None]
        return np.where(groups == UNSEEN_GROUP, 1 / len(self.effects), groups == np.arange(len(self.effects)))


def can_have_exact_rules(sizes: Sequence[int], counts: Array) -> bool:
    """Return whether all features are small, and `counts[state, action, effect]` is deterministic."""
    is_enumerable = supports_structure_learning(sizes) and max(sizes) <= MAX_ENUMERATED_VALUES
    return is_enumerable and bool((np.count_nonzero(counts, axis=2) <= 1).all())


def find_exact_rule(features: Array, effect_indices: Array, sizes: Sequence[int]) -> ExactRule | None:
    """Fit a rule to one action's effect index in each row of `features`. Return None if no scope is consistent."""
    effects, groups = np.unique(effect_indices, return_inverse=True)
    tables: dict[tuple[int, ...], Array] = {}
    for scope in _iterate_scopes(len(sizes)):
        if any(set(subset) <= set(scope) for subset in tables):
            continue
        table = np.full([sizes[feature] for feature in scope], UNSEEN_GROUP)
        table.flat[_compute_flat_indices(table, scope, features)] = groups
        if (_lookup_groups(table, scope, features) == groups).all():
            tables[scope] = table
    return ExactRule(effects, tables) if tables else None


def _iterate_scopes(n_features: int) -> Iterator[tuple[int, ...]]:
    """Yield the scopes by increasing size. The scope of all features is excluded, since it cannot generalize."""
    for scope_size in range(min(_MAX_SCOPE_SIZE, n_features - 1) + 1):
        yield from combinations(range(n_features), scope_size)


def _compute_flat_indices(table: Array, scope: tuple[int, ...], features: Array) -> Array:
    strides = [math.prod(table.shape[axis + 1 :]) for axis in range(table.ndim)]
    flat_indices: Array = features[:, list(scope)] @ np.array(strides, int)
    return flat_indices


def _lookup_groups(table: Array, scope: tuple[int, ...], features: Array) -> Array:
    return np.asarray(table.flat[_compute_flat_indices(table, scope, features)])
