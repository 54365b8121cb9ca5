"""Transforms that permute, reverse and shift features. They include the reflections and rotations of a map."""

from collections.abc import Iterator
from itertools import islice, permutations, product
from typing import NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.compiled import kernel
from tasklib_similarity.analogy.coordinates import Coordinates
from tasklib_similarity.data.spaces import NO_ROW, UNKNOWN_FEATURE

_MAX_TRANSFORMS = 4096
_MAX_PERMUTED_FEATURES = 6  # with more features, only the identity permutation is tried
_MAX_SIZE_RATIO = 2.0  # between two features with different indices that are mapped to each other
_MAX_CYCLE_LENGTH = 16  # up to this size, the initial candidates include every shift of a cyclic feature
_INPUT_FEATURE, _SIGN, _SHIFT, _MODULUS = range(4)  # the field indices of `AffineFeatureMap`, for compiled code


class AffineFeatureMap(NamedTuple):
    """One source feature: `sign × target_features[input_feature] + shift`, modulo `modulus` unless that is 0."""

    input_feature: int
    sign: int
    shift: int
    modulus: int

    def __str__(self) -> str:
        feature = f"f{self.input_feature}"
        if self.sign < 0:
            text = f"{self.shift} − {feature}"
        elif self.shift:
            text = f"{feature} {'+' if self.shift > 0 else '−'} {abs(self.shift)}"
        else:
            text = feature
        return f"({text}) mod {self.modulus}" if self.modulus and text != feature else text


type Transform = tuple[AffineFeatureMap, ...]  # one for each source feature


def list_aligned_transforms(target: Coordinates, source: Coordinates) -> list[Transform]:
    """List the transforms that align a bound of each target feature's range with a bound of the source's."""
    n_features = len(source.sizes)
    orders = permutations(range(n_features)) if n_features <= _MAX_PERMUTED_FEATURES else [tuple(range(n_features))]

    def iterate_transforms() -> Iterator[Transform]:
        for order in orders:
            yield from product(
                *(
                    _list_feature_maps(target, target_feature, source, source_feature)
                    for source_feature, target_feature in enumerate(order)
                )
            )

    return list(islice(iterate_transforms(), _MAX_TRANSFORMS))


def list_aligned_shifts(sign: int, target_size: int, source_size: int) -> list[int]:
    """List the shifts that align the lower or the upper bound of the target's range with a bound of the source's."""
    shifts = [0, source_size - target_size] if sign > 0 else [source_size - 1, target_size - 1]
    return list(dict.fromkeys(shifts))


def _list_feature_maps(
    target: Coordinates, target_feature: int, source: Coordinates, source_feature: int
) -> list[AffineFeatureMap]:
    target_size, source_size = target.sizes[target_feature], source.sizes[source_feature]
    is_permuted = target_feature != source_feature
    if target_feature in target.categorical_features or source_feature in source.categorical_features:
        return [] if is_permuted else [AffineFeatureMap(target_feature, 1, 0, 0)]
    if is_permuted and max(target_size, source_size) > _MAX_SIZE_RATIO * min(target_size, source_size):
        return []
    is_cyclic = target_feature in target.cyclic_features or source_feature in source.cyclic_features
    modulus = source_size if is_cyclic and target_size == source_size else 0
    is_short_cycle = 0 < modulus <= _MAX_CYCLE_LENGTH
    return [
        AffineFeatureMap(target_feature, sign, shift, modulus)
        for sign in (1, -1)
        for shift in (range(modulus) if is_short_cycle else list_aligned_shifts(sign, target_size, source_size))
    ]


def add_shifts(transform: Transform, shifts: Array) -> list[Transform]:
    """Return a copy of `transform` for each row of `shifts` `[n_shifts, n_features]`, with that row added."""
    return [
        tuple(
            feature_map._replace(shift=feature_map.shift + shift)
            for feature_map, shift in zip(transform, row, strict=True)
        )
        for row in shifts.tolist()
    ]


def apply_to_features(transform: Transform, features: Array) -> Array:
    input_features, signs, shifts, moduli = np.transpose(transform)
    values = features[..., input_features] * signs + shifts
    wrapped_values: Array = np.where(moduli > 0, values % moduli.clip(1), values)
    return wrapped_values


def map_to_source_rows(transforms: list[Transform], features: Array, source: Coordinates) -> Array:
    """Return `[n_transforms, n_states]`: the source's row for each row of the target's `features`, or `NO_ROW`."""
    rows = np.empty((len(transforms), len(features)), np.int32)
    _look_up_rows(np.array(transforms), features, np.array(source.sizes), source.strides, *source.rows_by_key, rows)
    return rows


def compute_complexity(transform: Transform, target: Coordinates, source: Coordinates) -> int:
    """Count the differences from the identity. A shift that aligns no bounds counts twice."""
    complexity = 0
    for feature, (input_feature, sign, shift, modulus) in enumerate(transform):
        aligned_shifts = list_aligned_shifts(sign, target.sizes[input_feature], source.sizes[feature])
        is_permuted, is_reversed, is_shifted = input_feature != feature, sign < 0, shift != aligned_shifts[0]
        is_unaligned = shift not in aligned_shifts and not modulus
        complexity += sum([is_permuted, is_reversed, is_shifted, is_unaligned])
    return complexity


def describe_transform(transform: Transform, target: Coordinates) -> str:
    inputs = ", ".join(f"f{feature}" for feature in range(len(transform)))
    outputs = ", ".join(map(str, transform))
    prefix = f"with a state's number read as {'×'.join(map(str, target.sizes))}, " if target.is_inferred else ""
    if inputs == outputs:
        return f"{prefix}states match by value"
    return f"{prefix}({inputs}) stands for ({outputs}), {_classify_transform(transform)}"


def _classify_transform(transform: Transform) -> str:
    """Classify `transform` by its linear part, ignoring the signs of cyclic features such as a heading."""
    input_features, signs, _, moduli = np.transpose(transform)
    matrix = np.eye(len(transform))[input_features] * np.where(moduli > 0, 1, signs)[:, None]
    if np.array_equal(matrix, np.eye(len(transform))):
        return "a shift"
    return "a reflection" if np.linalg.det(matrix) < 0 else "a rotation"


@kernel
def _look_up_rows(
    transforms: Array, features: Array, sizes: Array, strides: Array, keys: Array, key_rows: Array, rows: Array
) -> None:
    is_dense = len(keys) > 0 and keys[0] == 0 and keys[-1] == len(keys) - 1
    for t in range(len(transforms)):
        for state in range(len(features)):
            key, is_in_bounds = 0, features[state, 0] != UNKNOWN_FEATURE
            for feature in range(len(sizes)):
                value = features[state, transforms[t, feature, _INPUT_FEATURE]] * transforms[t, feature, _SIGN]
                value += transforms[t, feature, _SHIFT]
                if transforms[t, feature, _MODULUS]:
                    value %= transforms[t, feature, _MODULUS]
                is_in_bounds &= 0 <= value < sizes[feature]
                key += value * strides[feature]
            index = key if is_dense else np.searchsorted(keys, key)
            has_row = is_in_bounds and index < len(keys) and keys[index] == key
            rows[t, state] = key_rows[index] if has_row else NO_ROW
