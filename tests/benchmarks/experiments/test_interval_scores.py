import numpy as np
import pytest

from tasklib_benchmarks.experiments.interval_scores import compute_best_constant_score, compute_interval_score


@pytest.mark.parametrize(
    ("low", "high", "true_values", "expected"),
    [(0.0, 2.0, [1.0, 3.0, -0.5], 2 + 20 * (0 + 1 + 0.5) / 3), (np.zeros(2), np.ones(2), [0.5, 1.5], (1 + 11) / 2)],
)
def test_interval_score_is_width_plus_twenty_times_distance(low, high, true_values, expected):
    assert compute_interval_score(low, high, np.array(true_values)) == pytest.approx(expected)


@pytest.mark.parametrize("size", [1, 7, 20, 45])
def test_best_constant_score_matches_exhaustive_search(size):
    values = np.random.default_rng(size).exponential(size=size)
    scores = [compute_interval_score(low, high, values) for low in values for high in values[values >= low]]
    assert compute_best_constant_score(values) == pytest.approx(min(scores))
