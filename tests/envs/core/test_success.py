import numpy as np
import pytest

from tasklib_envs import TabularMDP, episode_statistics, make_vec_env
from tasklib_envs.core.success import infer_success_threshold

SHARED_TERMINAL_P = [[[(0.25, 1, 1.0, True), (0.75, 1, -1.0, True)]], [[(1.0, 1, 0.0, True)]]]


@pytest.mark.parametrize(
    ("termination_rewards", "step_rewards", "expected"),
    [
        ([-1], [-1, -1, -100], [True]),  # CliffWalking
        ([0], [-1], [True]),  # Acrobot
        ([1], [1], [False]),  # CartPole
        ([0], [0], [False]),  # a lake with only holes
        ([-100], [-1], [False]),
        ([-1, 0, 1, 1.5], [0], [False, False, True, True]),  # Blackjack
        ([0, 0.2, 0.9], [0], [False, True, True]),  # MiniGrid, whose reward shrinks with time
    ],
)
def test_success_threshold_classifies_terminations(termination_rewards, step_rewards, expected):
    assert (
        np.array(termination_rewards) >= infer_success_threshold(termination_rewards, step_rewards)
    ).tolist() == expected


def test_success_rate_distinguishes_outcomes_with_same_next_state():
    assert episode_statistics(TabularMDP.from_transitions(SHARED_TERMINAL_P), [0, 0]).success_rate == 0.25


def test_vector_info_distinguishes_outcomes_with_same_next_state():
    envs = make_vec_env(TabularMDP.from_transitions(SHARED_TERMINAL_P), 99)
    envs.reset(seed=0)
    _, rewards, _, _, info = envs.step(np.zeros(99, int))
    assert info["is_success"].tolist() == (rewards > 0).tolist()
