import numpy as np
import pytest

from tasklib_similarity.data.continuous import ContinuousData
from tasklib_similarity.dynamics.continuous.values import get_policy_values


def test_state_value_matches_closed_form(integrator_library):
    values = get_policy_values(ContinuousData(integrator_library["1.5"]))
    expected = -1 / (1 - 0.99 * (1 - 0.2 * 1.5) ** 2)
    assert values.predict_state_values(np.ones((1, 1))) == pytest.approx(expected, rel=0.05)
