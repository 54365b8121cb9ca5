import multiprocessing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from tasklib_envs.sb3 import SB3VecEnv

GRID_TASKS = [{"layout": ["S.G", ".#."]}, {"layout": ["S..", "#.G"]}]


def test_sb3_vec_env_matches_dummy_vec_env_for_grid_observations():

    env_id, params = "tasklib/SimpleGrid-v1", {"observation": "grid", "max_episode_steps": 7}
    actual = SB3VecEnv(gym.make_vec(env_id, 2, tasks=GRID_TASKS, **params))
    expected = DummyVecEnv([partial(gym.make, env_id, **params, **task) for task in GRID_TASKS])
    np.testing.assert_equal(*((envs.seed(4), envs.reset())[1] for envs in (actual, expected)))
    for actions in np.random.default_rng(0).integers(4, size=(30, 2)):
        np.testing.assert_equal(list(actual.step(actions)), list(expected.step(actions)))


def test_sb3_vec_env_matches_dummy_vec_env(env_name, small_env_parameters):
    params = {"max_episode_steps": 9, **small_env_parameters}
    actual = SB3VecEnv(gym.make_vec(env_name, 3, **params))
    expected = DummyVecEnv([lambda: gym.make(env_name, **params)] * 3)
    np.testing.assert_array_equal(*((envs.seed(4), envs.reset())[1] for envs in (actual, expected)))
    for actions in np.random.default_rng(0).integers(4, size=(200, 3)):
        np.testing.assert_equal(list(actual.step(actions)), list(expected.step(actions)))


def test_sb3_vec_env_trains_ppo(env_name, small_env_parameters):
    envs = SB3VecEnv(gym.make_vec(env_name, 3, max_episode_steps=9, **small_env_parameters))
    assert PPO("MlpPolicy", envs, n_steps=64, n_epochs=1).learn(192).num_timesteps == 192


def test_set_options_rejects_options(env_name):

    with pytest.raises(ValueError, match="no option 'slip'"):
        SB3VecEnv(gym.make_vec(env_name, 2)).set_options({"slip": 0.9})


@pytest.mark.parametrize("algorithm", ["DQN", "PPO"])
def test_sb3_trains_on_envs_in_subprocesses(env_name, algorithm):
    import stable_baselines3 as sb3
    from stable_baselines3.common.vec_env import SubprocVecEnv

    multiprocessing.set_forkserver_preload(["stable_baselines3"])  # otherwise each process imports torch
    envs = SubprocVecEnv([partial(gym.make, f"tasklib_envs:{env_name}")] * 2, start_method="forkserver")
    options = {"n_steps": 32, "n_epochs": 1} if algorithm == "PPO" else {"learning_starts": 32, "buffer_size": 200}
    model = getattr(sb3, algorithm)("MlpPolicy", envs, seed=0, **options)
    initial_parameters = model.policy.parameters_to_vector()
    assert not np.array_equal(model.learn(64).policy.parameters_to_vector(), initial_parameters)
    envs.close()


def test_cnn_policy_accepts_image_observation(env_name, small_env_parameters):

    model = PPO("CnnPolicy", gym.make(env_name, observation="image", **small_env_parameters), n_steps=64, n_epochs=1)
    assert model.learn(64).num_timesteps == 64


def test_sb3_make_vec_env_renders_without_display(env_name, small_env_parameters):
    from stable_baselines3.common.env_util import make_vec_env

    envs = make_vec_env(f"tasklib_envs:{env_name}", 2, env_kwargs=small_env_parameters)
    envs.reset()
    assert envs.render().shape[2] == 3
