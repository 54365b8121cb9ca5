"""A failure here means that Gymnasium has changed a private attribute that `gymnasium_internals.py` uses."""

import gymnasium as gym
import pytest
from gymnasium.envs.toy_text import CliffWalkingEnv

from tasklib_envs.adapters.gymnasium_internals import get_elapsed_steps, get_max_episode_steps, set_elapsed_steps


@pytest.fixture
def time_limit():
    """A `TimeLimit` of 7 steps around an env that has no spec."""
    return gym.wrappers.TimeLimit(CliffWalkingEnv(), 7)


def test_get_max_episode_steps_needs_no_spec(time_limit):
    assert time_limit.spec is None
    assert get_max_episode_steps(time_limit) == 7


def test_get_elapsed_steps_is_none_before_reset(time_limit):
    assert get_elapsed_steps(time_limit) is None


def test_get_elapsed_steps_counts_steps_since_reset(time_limit):
    time_limit.reset(seed=0)
    time_limit.step(0)
    assert get_elapsed_steps(time_limit) == 1


def test_set_elapsed_steps_moves_truncation(time_limit):
    time_limit.reset(seed=0)
    set_elapsed_steps(time_limit, 5)
    truncations = [time_limit.step(0)[3] for _ in range(2)]
    assert truncations == [False, True], "TimeLimit no longer counts steps in _elapsed_steps"
