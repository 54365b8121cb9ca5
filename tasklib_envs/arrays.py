"""The array type of all four packages, and read-only arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

type Array = NDArray[Any]


def to_read_only(values: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """Return `values` as a read-only, C-contiguous array. A writeable input is copied."""
    is_read_only = isinstance(values, np.ndarray) and not values.flags.writeable
    array = np.array(values, dtype=dtype, order="C", copy=None if is_read_only else True)
    return make_read_only(array)


def make_read_only(array: Array) -> Array:
    """Mark `array` read-only in place and return it, so that `to_read_only` does not copy it."""
    array.flags.writeable = False
    return array
