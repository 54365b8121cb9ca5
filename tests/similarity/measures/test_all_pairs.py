import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist, squareform

from tasklib_similarity import distance, pairwise_distances


@given(st.integers(0, 10**6), st.integers(1, 20), st.integers(1, 1500), st.integers(1, 13), st.integers(-40, 40))
def test_q_distances_are_accurate_for_near_identical_tables(seed, n_tables, n_states, n_actions, exponent):
    rng = np.random.default_rng(seed)
    centers = 100 + rng.normal(size=(3, n_states, n_actions))
    noise = rng.normal(size=(n_tables, n_states, n_actions)) * rng.choice([0, 1e-12, 1e-6, 1e-2, 1], (n_tables, 1, 1))
    tables = (centers[rng.integers(3, size=n_tables)] + noise) * 10.0**exponent
    expected = squareform(pdist(tables.reshape(n_tables, -1), "sqeuclidean")) / tables[0].size
    np.testing.assert_allclose(pairwise_distances([{"q": table} for table in tables]), expected, rtol=1e-4, atol=0)


@given(st.integers(0, 10**6), st.integers(1, 9), st.integers(1, 1500), st.integers(1, 30))
def test_policy_distances_match_single_pair_distances(seed, n_tables, n_states, n_actions):
    rng = np.random.default_rng(seed)
    states = [{"q": rng.integers(-1, 3, (n_states, n_actions)) * 1.0} for _ in range(n_tables)]
    states += [{"policy": rng.integers(n_actions, size=n_states)}] * (seed % 2)
    states += [{"policy": rng.dirichlet([1] * n_actions, n_states)}] * (seed % 3 == 0)
    expected = [[distance(target, source, "p") for source in states] for target in states]
    np.testing.assert_allclose(pairwise_distances(states, "p"), expected, rtol=1e-4, atol=1e-12)


def test_policy_distances_without_ties_equal_hamming_distances():
    tables = np.random.default_rng(0).random((70, 300, 4))
    expected = squareform(pdist(tables.argmax(axis=2), "hamming"))
    np.testing.assert_allclose(pairwise_distances([{"q": table} for table in tables], "p"), expected, rtol=1e-6)


@pytest.mark.parametrize("measure", ["q", "p"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_pairwise_distances_locate_non_finite_value(measure, value):
    valid, invalid = {"q": np.ones((3, 4))}, {"q": np.ones((3, 4))}
    invalid["q"][2, 1] = value
    for states in ([valid, invalid], [invalid, valid], [invalid]):
        with pytest.raises(ValueError, match="at state 2, action 1"):
            pairwise_distances(states, measure)
