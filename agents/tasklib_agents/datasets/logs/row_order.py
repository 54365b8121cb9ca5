"""Recovering the chronological order of a log's rows from the observations that they share."""

from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.steps import Steps, select_evenly_spaced

MAX_INTERLEAVED_ENVS = 4096
_TESTED_ROW_COUNT = 2000
_MIN_ROWS_PER_ENV = 4
_MAX_BREAK_RATIO = 0.5  # of the rate at which the rows of a shuffled log fail to continue each other


class RowOrder(NamedTuple):
    """The rows as sequences, each of which is chronological.

    Attributes:
        rows: `[rows]`, row indices, one sequence after another.
        is_first: `[rows]`, true where a sequence begins.
        is_reconstructed: whether the sequences were pieced together from unordered rows, and so may be fragments.
    """

    rows: Array
    is_first: Array
    is_reconstructed: bool = False


def compute_observation_ids(steps: Steps) -> tuple[Array, Array]:
    """Return integer ids of the observations and next observations. Those that are equal in float32 share an id."""
    if steps.observations.ndim == 1:
        return steps.observations, steps.next_observations
    rows = np.vstack([steps.observations, steps.next_observations]).astype(np.float32) + np.float32(0)  # no -0.0
    ids = np.unique(np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}").ravel(), return_inverse=True)[1]
    return ids[: steps.step_count], ids[steps.step_count :]


def find_row_order(ids: Array, next_ids: Array, done: Array, env_count: int | None) -> RowOrder | None:
    """Return the order of a chronological, interleaved or shuffled log, or None if it cannot be recovered.

    Args:
        ids, next_ids: `[rows]`, from `compute_observation_ids`.
        done: `[rows]`, true where an episode is known to end.
        env_count: the number of interleaved envs, if it is known.
    """
    stride = _find_stride(ids, next_ids, done, env_count)
    if stride is not None:
        rows = np.argsort(np.arange(len(ids)) % stride, kind="stable")
        return RowOrder(rows, rows < stride)
    observations_repeat = 2 * len(np.unique(ids)) < len(ids)
    return None if observations_repeat else _chain_rows(ids, next_ids, done)


def _find_stride(ids: Array, next_ids: Array, done: Array, env_count: int | None) -> int | None:
    """Return the distance at which rows continue each other, or None if they do so at no distance."""
    tested_rows = np.flatnonzero(~done)
    tested_rows = tested_rows[select_evenly_spaced(len(tested_rows), _TESTED_ROW_COUNT)]

    def compute_break_rate(stride: int) -> float:
        rows = tested_rows[tested_rows + stride < len(ids)]
        return float(np.mean(next_ids[rows] != ids[rows + stride])) if len(rows) else 0.0

    if compute_break_rate(env_count or 1) == 0:
        return env_count or 1
    frequencies = np.bincount(ids, minlength=next_ids.max() + 1) / len(ids)
    max_break_rate = _MAX_BREAK_RATIO * (1 - frequencies[next_ids[tested_rows]].mean())
    if env_count is not None and compute_break_rate(env_count) <= max_break_rate:
        return env_count
    max_stride = max(min(MAX_INTERLEAVED_ENVS, len(ids) // _MIN_ROWS_PER_ENV, len(ids) - tested_rows[0] - 1), 1)
    stride = min(range(1, max_stride + 1), key=compute_break_rate)
    return stride if compute_break_rate(stride) <= max_break_rate else None


def _chain_rows(ids: Array, next_ids: Array, done: Array) -> RowOrder:
    """Follow each row with one that starts from its next observation. The last rows of episodes choose last."""
    unchained_rows: defaultdict[int, deque[int]] = defaultdict(deque)
    for row, observation_id in enumerate(ids.tolist()):
        unchained_rows[observation_id].append(row)
    successors = np.full(len(ids), -1)
    for row in np.argsort(done, kind="stable").tolist():
        if candidates := unchained_rows[next_ids[row]]:
            if candidates[0] == row:
                candidates.rotate(-1)
            if candidates[0] != row:
                successors[row] = candidates.popleft()
    first_rows = np.setdiff1d(np.arange(len(ids)), successors)
    rows: list[int] = []
    is_first, is_used = np.zeros(len(ids), bool), np.zeros(len(ids), bool)
    for row in (*first_rows.tolist(), *range(len(ids))):  # rows that form a cycle have no first row
        if not is_used[row]:
            is_first[len(rows)] = True
        while row >= 0 and not is_used[row]:
            rows.append(row)
            is_used[row], row = True, successors[row]
    return RowOrder(np.array(rows), is_first, is_reconstructed=True)
