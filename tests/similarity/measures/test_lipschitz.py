import pytest

from tasklib_similarity import distance

CHAIN_ROWS = [[0, 0, 1, 0], [1, 0, 1, 1]]


@pytest.fixture
def target(make_state):
    return make_state(CHAIN_ROWS, [0, 1], [[0.5], [1]])


def test_distance_accumulates_reward_differences(target, make_state):
    source = make_state(CHAIN_ROWS, [0, 3], [[1.5], [3]])
    assert distance(target, source, "lipschitz") == pytest.approx((0.5 * 2 + 2) / 2)


def test_distance_weights_transition_differences_by_source_values(target, make_state):
    source = make_state([[0, 0, 0, 0], [1, 0, 1, 1]], [0, 1], [[2], [1]])
    assert distance(target, source, "lipschitz") == pytest.approx((0.5 * (2 + 1) + 0) / 2)
