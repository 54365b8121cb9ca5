"""Facility-location selection from scores `[n_sources, n_tasks]`. Each task gets its best selected source's score."""

from collections.abc import Sequence

import numpy as np

from tasklib_envs.arrays import Array

_SWAP_RTOL = 1e-12  # the minimum relative gain of a swap, so that rounding errors cannot cause a cycle


def compute_coverage(table: Array, sources: Sequence[int]) -> float:
    """Return the mean over tasks of the maximum score among the rows `sources`."""
    return float(table[list(sources)].max(axis=0).mean())


def select_greedily(table: Array, count: int, fixed_sources: Sequence[int] = ()) -> list[int]:
    """Extend `fixed_sources` to `count` sources, adding the one with the maximum marginal gain each time."""
    selected = list(fixed_sources)
    while len(selected) < count:
        selected.append(int(_score_additions(table, selected).argmax()))
    return selected


def select_with_swaps(table: Array, count: int, fixed_sources: Sequence[int] = ()) -> list[int]:
    """Improve the greedy selection by local search with single swaps, which never remove `fixed_sources`."""
    selected, min_gain = select_greedily(table, count, fixed_sources), _SWAP_RTOL * np.abs(table).max()
    has_improved = True
    while has_improved:
        has_improved = False
        for index in range(len(fixed_sources), count):
            scores = _score_additions(table, selected[:index] + selected[index + 1 :])
            if scores.max() > scores[selected[index]] + min_gain:
                selected[index], has_improved = int(scores.argmax()), True
    return selected


def _score_additions(table: Array, selected: list[int]) -> Array:
    """Return the coverage after adding each source to `selected`, or −inf for those already in it."""
    scores: Array = np.maximum(table, table[selected].max(axis=0, initial=-np.inf)).mean(axis=1)
    scores[selected] = -np.inf
    return scores
