"""The options in which the authors' Model-Based Transfer Learning differs from the tuned one."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tasklib_benchmarks.source_selection.mbtl import ModelBasedTransfer, fit_slopes

CONTEXTS = np.linspace(0, 1, 11)[:, None]

DISTANCES = cdist(CONTEXTS, CONTEXTS)


def test_each_task_takes_the_slope_of_its_nearest_source():
    returns = 1 - np.array([[2.0], [5.0]]) * DISTANCES[[1, 8]]
    assert fit_slopes(DISTANCES, [1, 8], returns) == pytest.approx([2] * 5 + [5] * 6)


@pytest.mark.parametrize(("fits_best_return", "expected"), [(False, [1, 0]), (True, [1, 0.5])])
def test_gaussian_process_is_fitted_to_own_or_best_returns(monkeypatch, fits_best_return, expected):
    from sklearn.gaussian_process import GaussianProcessRegressor

    targets, fit = [], GaussianProcessRegressor.fit
    monkeypatch.setattr(GaussianProcessRegressor, "fit", lambda self, x, y: targets.append(y) or fit(self, x, y))
    rows = {0: 1 - 0.5 * DISTANCES[0], 10: np.zeros(11)}
    ModelBasedTransfer(CONTEXTS, fits_best_return=fits_best_return).select_source(rows, 3)
    assert targets[0] == pytest.approx(expected)
