"""The result of a feature search or a graph search, and the selection among tied candidates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.analogy.coordinates import Coordinates
from tasklib_similarity.analogy.scoring import TransitionSample
from tasklib_similarity.analogy.transforms import Transform

_MIN_DIFFERING_FRACTION = 0.05  # of the sampled states, for two mappings to count as distinct


class CoordinateMapping(NamedTuple):
    transform: Transform
    target: Coordinates
    source: Coordinates


class Match(NamedTuple):
    """`states` and `actions` are as in a `TaskMap`. `geometry` is None for the result of a graph search."""

    states: Array
    actions: Array
    score: float
    equal_fits: int
    geometry: CoordinateMapping | None


def select_simplest_candidate(
    sample: TransitionSample, images: Array, actions: Array, scores: Array, complexities: Sequence[int]
) -> tuple[int, int]:
    """Return the index of the simplest candidate that ties for the best score, and the count of other tied mappings."""
    tied = np.flatnonzero(scores >= scores.max() - sample.margin).tolist()
    permuted_counts = (actions != np.arange(sample.n_actions)).sum(axis=1)
    tied.sort(key=lambda candidate: (complexities[candidate], permuted_counts[candidate], -scores[candidate]))
    distinct = [tied[0]]
    for candidate in tied[1:]:
        if (images[distinct] != images[candidate]).mean(axis=1).min() >= _MIN_DIFFERING_FRACTION:
            distinct.append(candidate)
    return tied[0], len(distinct) - 1
