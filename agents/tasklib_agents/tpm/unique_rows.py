"""The unique rows of a matrix. Sorting rows as byte strings is much faster than `np.unique(axis=0)`."""

from typing import NamedTuple

import numpy as np

from tasklib_envs.arrays import Array


class UniqueRows(NamedTuple):
    """`rows[inverse]` reconstructs the matrix. `rows` is sorted if the matrix has no negative entry."""

    rows: Array
    inverse: Array
    counts: Array


def find_unique_rows(matrix: Array) -> UniqueRows:
    packed = np.ascontiguousarray(matrix, matrix.dtype.newbyteorder(">"))
    keys = packed.view(f"S{packed.itemsize * packed.shape[1]}").ravel()
    _, first_indices, inverse, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    return UniqueRows(matrix[first_indices], inverse, counts)
