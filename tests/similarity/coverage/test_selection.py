from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tasklib_similarity.coverage.selection import compute_coverage, select_greedily, select_with_swaps

tables = st.integers(0, 10**6).map(lambda seed: np.random.default_rng(seed).random((8, 12)))


@given(tables)
def test_greedy_selection_meets_submodular_bound(table):
    max_coverage = max(compute_coverage(table, sources) for sources in combinations(range(8), 3))
    assert compute_coverage(table, select_greedily(table, 3)) >= (1 - 1 / np.e) * max_coverage


@given(tables)
def test_swaps_never_reduce_coverage(table):
    assert compute_coverage(table, select_with_swaps(table, 3)) >= compute_coverage(table, select_greedily(table, 3))


@given(tables)
def test_swaps_select_distinct_sources(table):
    selected = select_with_swaps(table, 3)
    assert len(selected) == len(set(selected)) == 3


@given(tables)
def test_swaps_keep_fixed_sources(table):
    assert select_with_swaps(table, 3, fixed_sources=[5])[0] == 5
