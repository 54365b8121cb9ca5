"""d_Q, d_R and d_P between all pairs of many tables, computed in cache-sized blocks of columns.

The tables are centered on the first one and cast to float32, and differences are taken before squaring. Pairs whose
distance is below that precision are recomputed, centered on one of their own tables.
"""

import math
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
from joblib import cpu_count

from tasklib_envs.arrays import Array
from tasklib_envs.compiled import inline, inline_reordered, kernel, view_float64_array
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.measures.greedy_policies import compute_greedy_agreements
from tasklib_similarity.measures.table_distances import count_actions

_BLOCK_COLUMNS = 1024  # the number of terms in one float32 sum
_BLOCK_ROWS = 64  # fits the L2 cache
_RESOLUTION = 1e-4  # relative to a pair's squared distances from the center; limits the rounding error to 5e-5
_MIN_SUM, _MAX_SUM = 1e-25, 1e35  # the range in which a float32 sum neither underflows nor overflows
_AGREEMENT_DECIMALS = 7  # so that equal policies have a distance of exactly 0
_TILE_SIZE = 4  # tables along each side of a tile of pairs
_LARGE_TABLE_COUNT = 500  # from this count on, fewer threads are used, since each allocates `[n_tables, n_tables]`
_MAX_THREADS, _MIN_THREADS = 4, 2
_CACHE_LINE_BYTES, _FLOAT32_BYTES, _FLOAT64_BYTES = 64, 4, 8
_FLOATS_PER_CACHE_LINE = _CACHE_LINE_BYTES // _FLOAT32_BYTES

type _TileVector = tuple[np.float32, np.float32, np.float32, np.float32]


def compute_pairwise_squared_differences(tasks: Iterable[TabularData], key: str) -> Array:
    """Return `[n_tasks, n_tasks]`: the mean squared differences between the tables under `key`."""
    tasks = list(tasks)
    tables = [task.get_table(key, check_finite=False).ravel() for task in tasks]
    sums = _sum_squared_differences(tables)
    if not np.isfinite(sums).all() or len(tasks) == 1:
        for task in tasks:
            task.get_table(key)  # raises an error that locates any non-finite value
    means: Array = sums / len(tables[0]) * tasks[0].space.stored_state_fraction
    return means


def compute_pairwise_policy_differences(tasks: Iterable[TabularData]) -> Array:
    """Return `[n_tasks, n_tasks]`: the mean total-variation distances between the policies."""
    tasks = list(tasks)
    n_actions = count_actions(tasks)
    if all(task.stored_policy is None for task in tasks):
        tables = [task.get_table("q", check_finite=False) for task in tasks]
        _check_shapes(tables)
        n_states = len(tables[0])
        sums = (n_states - compute_greedy_agreements(tables, _get_thread_pool(os.getpid()))).round(_AGREEMENT_DECIMALS)
    else:
        policies = [np.ascontiguousarray(task.compute_action_probabilities(n_actions), float).ravel() for task in tasks]
        n_states = len(policies[0]) // n_actions
        sums = _sum_differences(policies, np.zeros(len(policies[0])), squared=False) / 2
    if not np.isfinite(sums).all():
        for task in tasks:
            task.compute_action_probabilities(n_actions)  # raises an error that locates any non-finite value
    means: Array = sums / n_states * tasks[0].space.stored_state_fraction
    return means


def _sum_squared_differences(tables: Sequence[Array]) -> Array:
    """Return each pair's sum of squared differences, recursing into groups that float32 cannot resolve."""
    sums = _sum_differences(tables, tables[0], squared=True)
    is_out_of_range = ~((sums > _MIN_SUM) & (sums < _MAX_SUM))
    for row in map(int, np.flatnonzero(is_out_of_range[0])[1:]):
        with np.errstate(invalid="ignore"):
            sums[0, row] = sums[row, 0] = np.square(tables[row] - tables[0]).sum()
    scale = np.add.outer(sums[0], sums[0])
    if not np.isfinite(scale).all():
        return sums
    is_imprecise = ((sums < _RESOLUTION * scale) | is_out_of_range) & (scale > 0)
    is_imprecise[0] = is_imprecise[:, 0] = is_imprecise[np.diag_indices_from(is_imprecise)] = False
    if is_imprecise.any():
        from scipy.sparse.csgraph import connected_components

        labels = connected_components(is_imprecise, directed=False)[1]
        for label in np.flatnonzero(np.bincount(labels) > 1):
            group = np.flatnonzero(labels == label)
            sums[np.ix_(group, group)] = _sum_squared_differences([tables[int(row)] for row in group])
    return sums


def _check_shapes(tables: Sequence[Array]) -> None:
    for index, table in enumerate(tables):
        if table.shape != tables[0].shape:
            raise ValueError(
                f"the state spaces differ: table {index} has shape {table.shape}, and table 0 has {tables[0].shape}"
            )


def _sum_differences(tables: Sequence[Array], center: Array, squared: bool) -> Array:
    """Return each pair's sum of squared or absolute differences, after subtracting `center` from each table.

    The blocks are split among a fixed number of threads, so that the sums do not depend on the CPU count.
    """
    _check_shapes(tables)
    n_tables = len(tables)
    n_rows = math.ceil(n_tables / _TILE_SIZE) * _TILE_SIZE
    addresses = np.array([table.ctypes.data for table in tables], np.intp)
    n_threads = _MAX_THREADS if n_tables < _LARGE_TABLE_COUNT else _MIN_THREADS
    offsets_by_thread = np.array_split(np.arange(0, len(center), _BLOCK_COLUMNS), n_threads)

    def sum_blocks(offsets: Array) -> Array:
        block, sums = _allocate_aligned_block(n_rows, _BLOCK_COLUMNS), np.zeros((n_rows, n_rows))
        _accumulate_blocks(addresses, center, offsets, squared, block, sums)
        return sums

    total = sum(_get_thread_pool(os.getpid()).map(sum_blocks, offsets_by_thread), np.zeros((n_rows, n_rows)))
    upper_triangle = np.triu(total[:n_tables, :n_tables], 1)
    return upper_triangle + upper_triangle.T


@cache
def _get_thread_pool(process_id: int) -> ThreadPoolExecutor:
    """Return a cached pool, since thread startup dominates a small job. A forked process gets a new one."""
    return ThreadPoolExecutor(cpu_count())


def _allocate_aligned_block(n_rows: int, n_columns: int) -> Array:
    """Align the rows to cache lines, with a stride of an odd number of lines to avoid conflict misses."""
    n_lines = math.ceil(n_columns / _FLOATS_PER_CACHE_LINE)
    stride = (n_lines if n_lines % 2 else n_lines + 1) * _FLOATS_PER_CACHE_LINE
    buffer = np.zeros(n_rows * stride + _FLOATS_PER_CACHE_LINE, np.float32)
    offset = -buffer.ctypes.data % _CACHE_LINE_BYTES // _FLOAT32_BYTES
    return buffer[offset : offset + n_rows * stride].reshape(n_rows, stride)


@kernel
def _accumulate_blocks(
    addresses: Array, center: Array, offsets: Array, squared: bool, block: Array, sums: Array
) -> None:
    for offset in offsets:
        block_center = center[offset : offset + _BLOCK_COLUMNS]
        for row in range(len(addresses)):
            values, out = view_float64_array(addresses[row] + _FLOAT64_BYTES * offset, len(block_center)), block[row]
            for i in range(len(values)):
                out[i] = values[i] - block_center[i]
            out[len(values) :] = 0
        if squared:  # passed as a literal, so that the compiler specializes the loop
            _accumulate_tiles(block, sums, True)
        else:
            _accumulate_tiles(block, sums, False)


@inline
def _accumulate_tiles(block: Array, sums: Array, squared: bool) -> None:
    """Process 4×4 pairs at a time, so that each loaded value is used four times."""
    n_rows, zero = len(block), np.float32(0)
    for start in range(0, n_rows, _BLOCK_ROWS):
        stop = min(start + _BLOCK_ROWS, n_rows)
        for i in range(0, stop, _TILE_SIZE):
            for j in range(max(start, i), stop, _TILE_SIZE):
                sums_0 = sums_1 = sums_2 = sums_3 = (zero, zero, zero, zero)
                for k in range(block.shape[1]):
                    right = _read_column(block, j, k)
                    left = _read_column(block, i, k)
                    sums_0 = _add_differences(sums_0, left[0], right, squared)
                    sums_1 = _add_differences(sums_1, left[1], right, squared)
                    sums_2 = _add_differences(sums_2, left[2], right, squared)
                    sums_3 = _add_differences(sums_3, left[3], right, squared)
                for k in range(_TILE_SIZE):
                    sums[i, j + k] += sums_0[k]
                    sums[i + 1, j + k] += sums_1[k]
                    sums[i + 2, j + k] += sums_2[k]
                    sums[i + 3, j + k] += sums_3[k]


@inline
def _read_column(block: Array, first_row: int, column: int) -> _TileVector:
    row = np.uint32(first_row)
    return block[row, column], block[row + 1, column], block[row + 2, column], block[row + 3, column]


@inline_reordered
def _add_differences(sums: _TileVector, left: np.float32, right: _TileVector, squared: bool) -> _TileVector:
    w, x, y, z = left - right[0], left - right[1], left - right[2], left - right[3]
    if squared:
        return sums[0] + w * w, sums[1] + x * x, sums[2] + y * y, sums[3] + z * z
    return sums[0] + abs(w), sums[1] + abs(x), sums[2] + abs(y), sums[3] + abs(z)
