import numpy as np
import pytest

from tasklib_similarity import TabularDynamicsModel, Transitions, read_task_data


def test_score_is_half_the_squared_distance_between_distributions():
    """The model is certain of one of two equally probable outcomes: ((1/2)² + (1/2)²) / 2 = 1/4."""
    rows = np.array([[0, 0, 0, 0], [0, 0, 1, 0]], np.int32)
    transitions = Transitions(rows, np.array([5000, 5000]), np.zeros(2))
    data = read_task_data({"q": np.zeros((2, 1)), **transitions.state_dict()})
    assert TabularDynamicsModel(data, transitions.select(slice(1))).score_transitions(data) == pytest.approx(
        0.25, abs=1e-3
    )
