"""collect stores the policy that it was given, or refuses it."""

import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from tasklib_agents import collect
from tasklib_similarity.data.continuous import ContinuousData

TAXI_ID = max(env_id for env_id in gym.registry if env_id.startswith("Taxi-"))
SMALL_PPO = {"n_steps": 16, "batch_size": 16, "n_epochs": 1, "seed": 0, "policy_kwargs": {"net_arch": [8]}}


class AlternatingPolicy:
    def predict(self, observation, state=None):
        return state or 0, 1 - (state or 0)


class HiddenMemoryPolicy:
    action = 0

    def predict(self, observation):
        self.action = 1 - self.action
        return self.action, None


class LastLegalActionPolicy:
    def predict(self, observation, action_masks=None):
        return 5 if action_masks is None else np.flatnonzero(action_masks)[-1], None


@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "CartPole-v1"])
@pytest.mark.parametrize(("policy", "cause"), [(AlternatingPolicy, "is recurrent"), (HiddenMemoryPolicy, "has memory")])
def test_policy_with_memory_is_refused(env_id, policy, cause):
    with pytest.raises(ValueError, match=cause):
        collect(gym.make(env_id), policy(), 100)


def test_masked_policy_is_stored_with_the_masks_of_all_states():
    env = gym.make(TAXI_ID)
    state = collect(env, LastLegalActionPolicy(), 100)
    assert state["policy"].tolist() == [np.flatnonzero(env.unwrapped.action_mask(index))[-1] for index in range(500)]
    assert state["policy_agreement"] == 1


def test_loaded_model_without_its_statistics_is_refused(tmp_path):
    envs = VecNormalize(make_vec_env("CartPole-v1"))
    PPO("MlpPolicy", envs, **SMALL_PPO).learn(16).save(tmp_path / "model.zip")
    with pytest.raises(ValueError, match=r"VecNormalize\.load"):
        collect(gym.make("CartPole-v1"), PPO.load(tmp_path / "model.zip"), 20)
    assert collect(gym.make("CartPole-v1"), PPO.load(tmp_path / "model.zip", envs), 20)["policy_origin"] == "weights"


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_gymnasium_normalization_of_a_live_model_is_applied(is_wrapped):
    env = gym.wrappers.NormalizeObservation(gym.make("Pendulum-v1"))
    model = PPO("MlpPolicy", env, **SMALL_PPO).learn(32)
    env.update_running_mean = False
    state = collect(env if is_wrapped else gym.make("Pendulum-v1"), model, 20)
    expected_actions = model.predict(np.array(list(map(env.observation, state["observations"]))), deterministic=True)[0]
    np.testing.assert_allclose(ContinuousData(state).policy(state["observations"]), expected_actions, atol=1e-6)


def test_normalization_with_new_statistics_is_refused(tmp_path):
    PPO("MlpPolicy", gym.wrappers.NormalizeObservation(gym.make("Pendulum-v1")), **SMALL_PPO).save(
        tmp_path / "model.zip"
    )
    with pytest.raises(ValueError, match="new statistics"):
        collect(gym.wrappers.NormalizeObservation(gym.make("Pendulum-v1")), PPO.load(tmp_path / "model.zip"), 20)


def test_recurrent_ppo_is_refused():
    model = RecurrentPPO("MlpLstmPolicy", "Pendulum-v1", **SMALL_PPO)
    with pytest.raises(ValueError, match="is recurrent"):
        collect(gym.make("Pendulum-v1"), model, 20)
