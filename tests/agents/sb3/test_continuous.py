"""stable-baselines3 models on tasks with float Box observations."""

import gymnasium as gym
import pytest
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from tasklib_agents import collect, transfer
from tasklib_agents.datasets.sb3.files import read_sb3_policy
from tasklib_agents.sb3 import SB3Agent, state_dict_of
from tasklib_similarity.data.continuous import ContinuousData

NETWORK_SETTINGS = {"policy_kwargs": {"net_arch": [16, 16]}}
OFF_POLICY_SETTINGS = {"buffer_size": 300, "learning_starts": 300, **NETWORK_SETTINGS}
ON_POLICY_SETTINGS = {"n_steps": 20, **NETWORK_SETTINGS}
CASES = [
    ("DQN", "CartPole-v1", OFF_POLICY_SETTINGS),
    ("A2C", "Acrobot-v1", {"policy_kwargs": {"activation_fn": torch.nn.ELU}}),
    ("PPO", "Pendulum-v1", {**ON_POLICY_SETTINGS, "batch_size": 20, "n_epochs": 1, "use_sde": True}),
    ("SAC", "Pendulum-v1", OFF_POLICY_SETTINGS),
    ("SAC", "Pendulum-v1", {**OFF_POLICY_SETTINGS, "use_sde": True}),
    ("TD3", "Pendulum-v1", OFF_POLICY_SETTINGS),
]


@pytest.mark.parametrize(("algorithm", "name", "settings"), CASES)
def test_stored_saved_and_transferred_networks_match_model(algorithm, name, settings, tmp_path):
    agent = SB3Agent(gym.make(name), 0, algorithm, **settings).learn(40)
    state = agent.state_dict()
    assert (state["steps"], state["policy_origin"]) == (40, "weights")
    states = state["observations"]
    expected = pytest.approx(agent.predict(states, deterministic=True)[0], abs=1e-5)
    agent.model.save(tmp_path / "model.zip")
    target = transfer(SB3Agent(gym.make(name), 1, algorithm, **settings), state)
    assert ContinuousData(state).policy(states) == expected
    assert read_sb3_policy(tmp_path / "model.zip").predictor.predict(states, deterministic=True)[0] == expected
    assert target.predict(states, deterministic=True)[0] == expected


def test_stored_policy_includes_normalization(tmp_path):
    envs = VecNormalize(DummyVecEnv([lambda: gym.make("Pendulum-v1")]), clip_obs=2)
    model = PPO("MlpPolicy", envs, seed=0, batch_size=20, n_epochs=1, n_steps=20).learn(60)
    model.save(tmp_path / "model.zip")
    envs.save(tmp_path / "statistics.pkl")
    state = collect(env := gym.make("Pendulum-v1"), model, 50)
    states = state["observations"]
    expected = pytest.approx(model.predict(envs.normalize_obs(states), deterministic=True)[0], abs=1e-5)
    assert ContinuousData(state).policy(states) == expected
    assert ContinuousData(state_dict_of(model, envs)).policy(states) == expected
    from_files = collect(env, read_sb3_policy(tmp_path / "model.zip", tmp_path / "statistics.pkl"), 50)
    assert ContinuousData(from_files).policy(states) == expected
    with pytest.raises(ValueError, match="trained under VecNormalize"):
        collect(env, read_sb3_policy(tmp_path / "model.zip"))


def test_replay_buffer_actions_are_unscaled(make_integrator):
    state = state_dict_of(SAC("MlpPolicy", make_integrator(), buffer_size=100).learn(50), make_integrator())
    assert state["next_observations"] == pytest.approx(state["observations"] + 0.2 * state["actions"], abs=1e-5)
    assert state["start_observations"].tolist() == [[1]] * 3
