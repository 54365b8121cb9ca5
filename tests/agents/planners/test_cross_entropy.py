import numpy as np
import pytest

from tasklib_agents.planners.cross_entropy import CrossEntropyOptimizer


def make_optimizer():
    return CrossEntropyOptimizer(np.zeros(2), np.ones(2), np.zeros(2), sample_count=30, elite_count=5, extra_std=0.05)


def test_optimizer_is_unchanged_by_equal_scores():
    optimizer = make_optimizer()
    assert optimizer.refit_to_elite(optimizer.sample_population(np.random.default_rng(0)), np.zeros(31)) is optimizer


def test_optimizer_converges_to_maximum():
    optimizer, rng, optimum = make_optimizer(), np.random.default_rng(0), np.array([2, -1])
    for _ in range(15):
        population = optimizer.sample_population(rng)
        optimizer = optimizer.refit_to_elite(population, -np.square(population - optimum).sum(axis=1))
    assert optimizer.best == pytest.approx(optimum, abs=0.02)
