from functools import partial

import numpy as np
import pytest
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.svm import SVC

from tasklib_agents.tpm.svm import TunedSVM


@pytest.mark.parametrize("n_classes", [2, 3, 5])
def test_decision_function_matches_scikit_learn(n_classes):
    rng = np.random.default_rng(n_classes)
    points, labels, queries = rng.random((80, 3)), 2 * rng.integers(n_classes, size=80), rng.random((700, 3))
    actual = TunedSVM({"columns": [0, 1, 2], "C": 3.0, "gamma": 2.0}).fit(points, labels).decision_function(queries)
    reference = SVC(C=3.0, kernel=partial(laplacian_kernel, gamma=2.0), tol=1e-6).fit(points, labels)
    is_close = np.isclose(actual[:, 1] if n_classes == 2 else actual, reference.decision_function(queries), atol=0.01)
    assert is_close.mean() > 0.99  # the solver's tolerance flips a few one-vs-one votes
