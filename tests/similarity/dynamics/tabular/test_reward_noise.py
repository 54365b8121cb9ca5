import numpy as np
import pytest

from tasklib_similarity.dynamics.tabular.reward_noise import estimate_prior_count


@pytest.mark.parametrize(("noise", "error", "low", "high"), [(0.0, 1.0, 0, 0.05), (1.0, 0.3, 5, 25)])
def test_prior_count_is_ratio_of_noise_to_prediction_error(noise, error, low, high):
    rng = np.random.default_rng(0)
    counts = rng.choice([1, 4, 30], 2000)
    residuals = rng.normal(0, np.sqrt(error**2 + noise**2 / counts))
    assert low <= estimate_prior_count(residuals, counts) <= high
