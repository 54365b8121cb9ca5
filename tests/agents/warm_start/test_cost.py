import pytest

from tasklib_benchmarks import transfer_distance
from tasklib_envs import TabularMDP, make_env


@pytest.fixture
def chain():
    """One action, with a goal of reward 6 at every third step."""
    outcomes = [[[(1.0, 1, 0.0, False)]], [[(1.0, 2, 0.0, False)]], [[(1.0, 3, 6.0, True)]], [[(1.0, 3, 0.0, True)]]]
    return make_env(TabularMDP.from_transitions(outcomes))


def test_reward_cost_is_negative_mean_reward(chain):
    assert transfer_distance(chain, None, "reward", window=300) == (-2.0, False)


def test_time_cost_is_step_of_last_required_goal(chain):
    assert transfer_distance(chain, None, "time", window=57, cap=600) == (30, False)  # ceil(57 / 3 / 2) = 10 goals


def test_time_cost_is_censored_for_unreachable_rate(chain):
    assert transfer_distance(chain, None, "time", window=60, cap=600, rate=0.5) == (600, True)


def test_time_cost_is_lower_for_source_with_nearer_goal(make_grid, sources):
    near_cost, far_cost = (
        transfer_distance(make_grid((10, 2)), sources[name], window=3000).value for name in ("north-east", "south-west")
    )
    assert near_cost < far_cost / 3
