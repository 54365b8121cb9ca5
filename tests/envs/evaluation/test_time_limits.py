import gymnasium as gym
import pytest

from tasklib_envs.evaluation.time_limits import TimeLimitEstimator


@pytest.mark.parametrize(
    ("declared_limit", "episodes", "expected_limit"),
    [
        pytest.param(-1, [], None, id="no evidence"),
        pytest.param(500, [(20, False)], 500, id="wrapper"),
        pytest.param(-1, [(50, True), (12, False)], 50, id="own truncation"),
        pytest.param(500, [(50, True), (50, True), (7, True)], 50, id="own truncation below the wrapper's"),
        pytest.param(500, [(50, True), (80, False)], 500, id="a longer episode"),
        pytest.param(-1, [(50, True), (31, True)], None, id="state-dependent truncation"),
    ],
)
def test_limit_is_inferred(declared_limit, episodes, expected_limit):
    estimator = TimeLimitEstimator(gym.make("CartPole-v1", max_episode_steps=declared_limit))
    for length, truncated in episodes:
        estimator.add_episode(length, truncated)
    assert estimator.limit == expected_limit
