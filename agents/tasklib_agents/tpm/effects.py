"""Effects: descriptions of a transition as one feature function for each feature."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tasklib_agents.tpm.experience import MAX_ENUMERATED_VALUES
from tasklib_envs import FeatureSpace
from tasklib_envs.arrays import Array

type FeatureFunction = Callable[[Array], Array]
UNEXPLAINED = -1
_MAX_CATEGORICAL_VALUES = 4  # a non-cyclic feature with at most this many values is categorical, and else ordinal


def keep_values(values: Array) -> Array:
    return values


def increment_values(values: Array) -> Array:
    return values + 1


def decrement_values(values: Array) -> Array:
    return values - 1


PAPER_FUNCTIONS: Mapping[str, FeatureFunction] = {
    "keep": keep_values,
    "+1": increment_values,
    "-1": decrement_values,
    "zero": np.zeros_like,
}


@dataclass(frozen=True)
class FeatureFunctions:
    """Converts between transitions and effects. An effect holds one index into `functions` for each feature.

    If several functions match a feature's change, the first one is used. The features in `space.revealed` must all
    match the same function. When the location (`space.place`) changes, they are not an effect of the action, and get
    the index 0.

    Args:
        space: the sizes and roles of the features.
        functions: the feature functions by name, in order of precedence. Each maps `[n, n_features]` values to an
            array of the same shape.
    """

    space: FeatureSpace
    functions: Mapping[str, FeatureFunction] = field(default_factory=lambda: PAPER_FUNCTIONS)

    def effects(self, before: ArrayLike, after: ArrayLike) -> Array:
        """Compute the effect of each transition.

        Args:
            before: `[n, n_features]` or `[n_features]`, the features of the states.
            after: the features of the next states, in the same shape.

        Returns:
            `[n, n_features]` indices into `functions`, with -1 for a change that no function explains.

        Raises:
            ValueError: if `before` or `after` is not integer features within `space.sizes`.
        """
        before, after = self.validate_features(before), self.validate_features(after)
        matches = self._apply_functions(before) == after
        if revealed := list(self.space.revealed):
            all_match = matches[..., revealed].all(axis=-1) | self.has_location_changed(before, after)
            matches[..., revealed] = all_match[..., None]
        return np.where(matches.any(axis=0), matches.argmax(axis=0), UNEXPLAINED)

    def apply(self, effects: Array, features: ArrayLike) -> Array:
        """Apply each effect to each state.

        Args:
            effects: `[n_effects, n_features]` indices into `functions`.
            features: `[n, n_features]` or `[n_features]`, the features of the states.

        Returns:
            `[n, n_effects, n_features]`, the features of the next states. An effect whose result is outside `space`
            leaves the state unchanged. The revealed features of a new location are 0.

        Raises:
            ValueError: if `features` is not integer features within `space.sizes`.
        """
        before = self.validate_features(features)
        after: Array = self._apply_functions(before)[effects, :, np.arange(before.shape[1])].transpose(2, 0, 1)
        is_outside = ((after < 0) | (after >= self.space.sizes)).any(axis=-1, keepdims=True)
        after = np.where(is_outside, before[:, None], after)
        after[..., list(self.space.revealed)] *= ~self.has_location_changed(before[:, None], after)[..., None]
        return after

    def name(self, effect: Array) -> tuple[str, ...]:
        """Look up the names of an effect's functions.

        Args:
            effect: `[n_features]` indices into `functions`.

        Returns:
            One name for each feature, which is "?" for the index -1.
        """
        names = [*self.functions, "?"]
        return tuple(names[index] for index in effect)

    def has_location_changed(self, before: Array, after: Array) -> Array:
        """Compare the location features of two arrays of states.

        Args:
            before: `[..., n_features]`.
            after: `[..., n_features]`, broadcastable against `before`.

        Returns:
            `[...]`, true where any feature in `space.place` differs.
        """
        location_features = list(self.space.place)
        return np.asarray((before[..., location_features] != after[..., location_features]).any(axis=-1))

    def encode_inputs(self, features: Array) -> Array:
        """Encode states as inputs for a classifier.

        Categorical features are one-hot encoded, and the others are scaled. Binary columns mark a feature at either
        end of its range, and a nonzero revealed feature. Functions coincide or fail at those single values, which a
        smooth kernel would miss.

        Args:
            features: `[n, n_features]`.

        Returns:
            `[n, n_inputs]`, in [0, 1].
        """
        columns = []
        for feature, size in enumerate(self.space.sizes):
            values = features[:, feature]
            if self._is_categorical(feature):
                columns += [values == value for value in range(size)]
            elif feature in self.space.revealed:
                columns += [values / (size - 1)]
            else:
                columns += [values / (size - 1), values == 0, values == size - 1]
        if self.space.revealed:
            columns.append(features[:, self.space.revealed].any(axis=1))
        return np.column_stack(columns).astype(float)

    def encode_contexts(self, features: Array) -> Array:
        """Compute the contexts of states: the subsets between which an action's effects need not generalize.

        There is one context for all states, one for each value of each categorical feature, and one each for the
        states with and without a nonzero revealed feature.

        Args:
            features: `[n, n_features]`.

        Returns:
            `[n, n_contexts]`, true where a state belongs to a context.
        """
        contexts: list[Any] = [np.ones(len(features), bool)]
        for feature, size in enumerate(self.space.sizes):
            if self._is_categorical(feature):
                contexts += [features[:, feature] == value for value in range(size)]
        if self.space.revealed:
            is_nonzero = features[:, self.space.revealed].any(axis=1)
            contexts += [is_nonzero, ~is_nonzero]
        return np.column_stack(contexts)

    def validate_features(self, features: ArrayLike) -> Array:
        """Convert states to a matrix of 64-bit integers.

        Args:
            features: `[n, n_features]` or `[n_features]`.

        Returns:
            `[n, n_features]`.

        Raises:
            ValueError: if `features` is not integer features within `space.sizes`.
        """
        rows, sizes = np.atleast_2d(features), self.space.sizes
        if rows.shape[1:] != (len(sizes),) or rows.dtype.kind not in "iu" or ((rows < 0) | (rows >= sizes)).any():
            raise ValueError(
                f"each state must have {len(sizes)} non-negative integer features below {sizes}, not {features!r}"
            )
        return rows.astype(np.int64)

    def _is_categorical(self, feature: int) -> bool:
        max_size = MAX_ENUMERATED_VALUES if feature in self.space.wraps else _MAX_CATEGORICAL_VALUES
        return self.space.sizes[feature] <= max_size

    def _apply_functions(self, features: Array) -> Array:
        """Return `[n_functions, n, n_features]`, with cyclic features reduced modulo their sizes."""
        results = np.stack([function(features) for function in self.functions.values()])
        for feature in self.space.wraps:
            results[..., feature] %= self.space.sizes[feature]
        return results
