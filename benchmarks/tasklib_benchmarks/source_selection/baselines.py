"""Baseline source selectors, which ignore the observed returns."""

import math
from collections.abc import Mapping

import numpy as np
from scipy.spatial.distance import cdist

from tasklib_envs.arrays import Array
from tasklib_similarity.coverage.selection import select_with_swaps


class RandomSelector:
    def __init__(self, contexts: Array, rng: np.random.Generator) -> None:
        self.order: list[int] = rng.permutation(len(contexts)).tolist()

    def select_source(self, rows: Mapping[int, Array], budget: int) -> tuple[int, float]:
        return next(task for task in self.order if task not in rows), math.nan


class KMedoidsSelector:
    """Selects the k-medoids of the contexts, which minimize the mean distance to the nearest source."""

    def __init__(self, contexts: Array, rng: np.random.Generator) -> None:
        self.similarity = -cdist(contexts, contexts)

    def select_source(self, rows: Mapping[int, Array], budget: int) -> tuple[int, float]:
        return select_with_swaps(self.similarity, budget, list(rows))[len(rows)], math.nan
