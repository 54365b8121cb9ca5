import numpy as np
import pytest

from tasklib_similarity import distance

TARGET = {"q": [[1.0, 0.0], [2.0, 2.0], [0.0, 1.0]], "r": [[1.0, 0.0]] * 3}
SOURCE = {"q": [[0.0, 3.0], [5.0, 0.0], [0.0, 1.0]], "r": [[0.0, 0.0]] * 3}


@pytest.mark.parametrize(("measure", "expected"), [("q", (1 + 9 + 9 + 4) / 6), ("r", 1 / 2), ("p", (1 + 0.5 + 0) / 3)])
def test_distance_matches_hand_calculation(measure, expected):
    assert distance(TARGET, SOURCE, measure) == pytest.approx(expected)


def test_policy_distance_compares_actions_with_greedy_policy():
    assert distance({"policy": [1, 0, 1]}, SOURCE, "p") == 0


def test_policy_distance_infers_action_count():
    assert distance({"policy": [0, 2, 1]}, {"policy": [0, 0, 1]}, "p") == pytest.approx(1 / 3)


@pytest.mark.parametrize(("difference", "expected"), [(1e-7, 0), (1e-5, 1)])
def test_policy_distance_ties_actions_within_tolerance(difference, expected):
    assert distance({"q": [[1.0, 1 + difference]]}, {"q": [[1 + difference, 1.0]]}, "p") == expected


@pytest.mark.parametrize("measure", ["q", "p"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_distance_locates_non_finite_value(measure, value):
    invalid_q = np.ones((3, 4))
    invalid_q[2, 1] = value
    with pytest.raises(ValueError, match="at state 2, action 1"):
        distance({"q": np.ones((3, 4))}, {"q": invalid_q}, measure)
