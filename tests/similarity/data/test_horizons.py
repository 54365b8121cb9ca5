import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import QLearning, collect
from tasklib_similarity import NoEvidenceWarning, forecast_returns, read_task_data


class SelfTruncatingEnv(gym.Env):
    """Each step has the reward -1 and leads to a random observation, so every return is -`limit`."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, observation_space, limit):
        self.observation_space, self.limit = observation_space, limit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return self.sample_observation(), {}

    def step(self, action):
        self.step_count += 1
        return self.sample_observation(), -1.0, False, self.step_count >= self.limit, {}

    def sample_observation(self):
        is_finite = isinstance(self.observation_space, gym.spaces.Discrete)
        return int(self.np_random.integers(2)) if is_finite else self.np_random.uniform(-1, 1, 1)


parametrize_space = pytest.mark.parametrize(
    "space", [gym.spaces.Discrete(2), gym.spaces.Box(-1, 1, (1,), float)], ids=str
)


@parametrize_space
@pytest.mark.parametrize(
    ("target_limit", "probe_steps"), [(30, 100), (80, 60)], ids=["observed in target", "observed in source"]
)
def test_forecast_uses_the_time_limit_of_a_self_truncating_env(space, target_limit, probe_steps):
    library = {"random": collect(SelfTruncatingEnv(space, 80), None, 400)}
    table = forecast_returns(collect(SelfTruncatingEnv(space, target_limit), None, probe_steps, seed=1), library)
    assert table.loc["random", "mean"] == pytest.approx(-target_limit, rel=1e-3)


@parametrize_space
def test_unknown_limit_gives_no_forecast(space):
    library = {str(limit): collect(SelfTruncatingEnv(space, limit), None, 400) for limit in (80, 120)}
    with pytest.warns(NoEvidenceWarning, match="time limit is unknown"):
        table = forecast_returns(collect(SelfTruncatingEnv(space, 100), None, 60, seed=1), library)
    assert np.isnan(table["mean"]).all()


@pytest.mark.parametrize("limit", [7, None])
def test_episode_limit_is_recorded_without_env_spec(limit):
    env = SelfTruncatingEnv(gym.spaces.Discrete(2), 80)
    state = QLearning(env if limit is None else gym.wrappers.TimeLimit(env, limit)).state_dict()
    assert read_task_data(state).episode_limit == limit


def test_episode_limit_defaults_to_the_task_parameters():
    state = QLearning(gym.make("FrozenLake-v1"), 0).state_dict()
    del state["episode_limit"]
    assert read_task_data(state).episode_limit == 100
