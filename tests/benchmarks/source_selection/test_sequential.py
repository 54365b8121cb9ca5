"""Selecting sources one at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasklib_benchmarks import choose_sources
from tasklib_benchmarks.source_selection.sequential import SELECTION_METHODS

SEEDS = st.integers(0, 10**6)


@pytest.mark.parametrize("method", SELECTION_METHODS)
@given(seed=SEEDS, n_tasks=st.integers(1, 9), levels=st.integers(1, 4))
def test_selection_trains_exactly_budget_despite_ties(method, seed, n_tasks, levels):
    rng, calls = np.random.default_rng(seed), []
    contexts, returns = rng.integers(levels, size=(n_tasks, 2)), rng.integers(levels, size=(n_tasks, n_tasks))
    budget = min(n_tasks, 3)
    chosen = choose_sources(contexts, lambda i: calls.append(i) or returns[i], budget, seed, method=method)
    assert chosen == calls
    assert len(set(chosen)) == budget
    assert chosen.coverage[-1] == pytest.approx(returns[chosen].max(axis=0).mean())
    assert chosen.next_source not in chosen


@given(SEEDS)
def test_selection_is_scale_invariant(seed):
    contexts = np.random.default_rng(seed).random((30, 2))
    returns = -np.linalg.norm(contexts[:, None] - contexts, axis=2)
    rescaled = choose_sources(contexts * [1024, 1 / 64], lambda i: 512 * returns[i])
    assert rescaled == choose_sources(contexts, returns.__getitem__)


@pytest.mark.parametrize("method", ["expected-gain", "mbtl"])
def test_selection_prefers_region_without_transfer(method):
    x = np.linspace(0, 1, 101)
    returns = -np.abs(np.subtract.outer(*[x.clip(min=0.7)] * 2))  # All tasks below 0.7 are identical.
    assert (x[choose_sources(x, returns.__getitem__, 4, method=method)[1:]] > 0.7).all()


@pytest.mark.parametrize(
    ("contexts", "row", "budget", "message"),
    [
        ([1, 2], [0, 0], 3, "only 2 tasks"),
        ([1, np.nan], [0, 0], 1, "task 1 is NaN"),
        ([[1, 2], [3]], [0, 0], 1, "table of numbers"),
        ([1, 2], [0], 1, "each of the 2 tasks"),
        ([1, 2], [0, np.inf], 1, "infinite return for task 1"),
        ([1, 2], [np.nan, np.nan], 1, r"NaN for task i itself for each i in \[0, 1\]"),
    ],
)
def test_invalid_input_is_named(contexts, row, budget, message):
    with pytest.raises(ValueError, match=message):
        choose_sources(contexts, lambda _: row, budget)


@pytest.mark.parametrize("method", SELECTION_METHODS)
@pytest.mark.parametrize("failing_task", [0, 3])
def test_selection_excludes_failing_task(method, failing_task):
    returns = np.eye(7)
    returns[failing_task] = returns[:, failing_task] = np.nan
    chosen = choose_sources(np.arange(7), returns.__getitem__, 3, method=method)
    assert failing_task not in chosen
    assert chosen.failed == [failing_task]
    assert chosen.coverage == pytest.approx([1 / 6, 2 / 6, 3 / 6])
