"""The cross-entropy method for maximizing a score over a parameter vector."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tasklib_envs.arrays import Array


@dataclass(frozen=True, eq=False)
class CrossEntropyOptimizer:
    """A diagonal normal distribution over parameters, which is refitted to the elite of each population.

    Attributes:
        mean, std: `[n_parameters]`.
        best: `[n_parameters]`, the best member of the last population.
        sample_count: the number of new members in each population.
        elite_count: the number of members that the distribution is refitted to.
        extra_std: added to the elite's standard deviation, to prevent premature convergence.
    """

    mean: Array
    std: Array
    best: Array
    sample_count: int
    elite_count: int
    extra_std: float

    def sample_population(self, rng: np.random.Generator) -> Array:
        """Return a `[1 + sample_count, n_parameters]` population, whose first row is `best`."""
        return np.vstack([self.best, rng.normal(self.mean, self.std, (self.sample_count, len(self.mean)))])

    def select_elite(self, scores: Array) -> Array:
        """Return the indices of the `elite_count` highest scores, in decreasing order of score."""
        return np.argsort(-scores)[: self.elite_count]

    def refit_to_elite(self, population: Array, scores: Array) -> Self:
        """Return the distribution of the elite of `population`, or this one if all `scores` are equal."""
        if np.ptp(scores) == 0:
            return self
        elite = population[self.select_elite(scores)]
        return replace(self, mean=elite.mean(axis=0), std=elite.std(axis=0) + self.extra_std, best=elite[0])
