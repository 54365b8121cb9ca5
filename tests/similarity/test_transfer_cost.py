import numpy as np
import pytest

from tasklib_envs import TabularMDP
from tasklib_similarity.transfer_cost import CostLimits, compute_goal_threshold, to_goal_count


@pytest.mark.parametrize(("n_states", "expected"), [(10, (250, 1000, 6000)), (1000, (25_000, 2500, 600_000))])
def test_limits_scale_with_state_count(n_states, expected):
    assert CostLimits.from_state_count(n_states) == expected


@pytest.mark.parametrize(("steps", "expected"), [(None, (25_000, 2500, 200_000)), (4000, (4000, 100, 4000))])
def test_rehearsal_limits_follow_budget(steps, expected):
    assert CostLimits.from_rehearsal_budget(1000, steps) == expected


def test_goal_threshold_is_half_of_epsilon_greedy_goal_count():
    bandit = TabularMDP.from_transitions([[[(1.0, 0, 1.0, True)], [(1.0, 0, -1.0, True)]]])
    assert compute_goal_threshold(bandit, np.zeros(1, int), 0.2, 10, step_count=100) == pytest.approx(90 / 2)


@pytest.mark.parametrize(("threshold", "expected"), [(0.0, 1), (2.0, 2), (2.1, 3)])
def test_goal_count_rounds_up_to_positive_integer(threshold, expected):
    assert to_goal_count(threshold) == expected
