import numpy as np
import pytest

from tasklib_similarity.dynamics.continuous.regression import DesignMatrix, fit_regression


def test_fit_regression_recovers_coefficients_from_fewer_rows_than_features():
    rng = np.random.default_rng(0)
    features, center, directions = rng.normal(size=(12, 50)), rng.normal(size=(50, 2)), rng.normal(size=(2, 50, 3))
    weights = center + (directions @ [0.5, -1.0, 0.2]).T
    assert fit_regression(
        DesignMatrix.from_features(features), features @ weights, center, directions
    ).mean == pytest.approx(weights, abs=1e-3)
