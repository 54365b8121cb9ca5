"""Settings, callbacks and observation spaces reach stable-baselines3."""

import gymnasium as gym
import pytest
from stable_baselines3.common.buffers import ReplayBuffer

from tasklib_agents.sb3 import SB3Agent, warm_start

SMALL_SETTINGS = {"DQN": {"buffer_size": 500, "train_freq": 50}, "PPO": {"n_steps": 64, "n_epochs": 1}, "A2C": {}}


def make_grid_env():
    return gym.make("tasklib/SimpleGrid-v0", layout=["S.G"])


def save_model(directory, algorithm, **params):
    SB3Agent(make_grid_env(), 0, algorithm, **SMALL_SETTINGS[algorithm], **params).learn(64).model.save(
        directory / "model"
    )
    return directory / "model"


@pytest.mark.parametrize("algorithm", SMALL_SETTINGS)
def test_warm_start_overrides_learning_rate_and_gamma(algorithm, tmp_path):
    model = warm_start(save_model(tmp_path, algorithm), make_grid_env(), 1, algorithm, learning_rate=3e-6, gamma=0.5)
    assert model.policy.optimizer.param_groups[0]["lr"] == 3e-6
    assert (model.learn(64).policy.optimizer.param_groups[0]["lr"], model.gamma) == (3e-6, 0.5)


@pytest.mark.filterwarnings("ignore:`n_steps=3` is ignored")  # raised on loading any n-step model
def test_warm_start_replaces_buffer_for_n_step_returns(tmp_path):
    if not hasattr(SB3Agent(make_grid_env(), **SMALL_SETTINGS["DQN"]).model, "n_steps"):
        pytest.skip("this stable-baselines3 has no n-step returns")
    assert warm_start(save_model(tmp_path, "DQN"), make_grid_env(), 1, n_steps=3).replay_buffer.n_steps == 3
    path = save_model(tmp_path, "DQN", n_steps=3)
    assert warm_start(path, make_grid_env(), 1, gamma=0.5).replay_buffer.gamma == 0.5
    assert type(warm_start(path, make_grid_env(), 1, n_steps=1).replay_buffer) is ReplayBuffer


def test_warm_start_rejects_unknown_setting(tmp_path):
    with pytest.raises(TypeError, match="no setting 'learnin_rate'"):
        warm_start(save_model(tmp_path, "DQN"), make_grid_env(), 1, learnin_rate=0.1)
