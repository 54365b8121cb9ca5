import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize

from tasklib_agents.sb3 import state_dict_of

NO_TRAINING = {"learning_starts": 1000, "seed": 0}


@pytest.mark.parametrize("handles_timeouts", [True, False])
def test_timeouts_in_a_full_buffer_are_not_terminations(handles_timeouts):
    envs = make_vec_env("Pendulum-v1", 2, env_kwargs={"max_episode_steps": 10})
    options = {"handle_timeout_termination": handles_timeouts}
    state = state_dict_of(
        SAC("MlpPolicy", envs, buffer_size=64, replay_buffer_kwargs=options, **NO_TRAINING).learn(90), envs
    )
    # Each env has kept its steps 13 to 44, of which 20, 30 and 40 start an episode.
    assert (state["steps"], state["terminated"].sum(), state["episode_limit"]) == (64, 0, 10)
    np.testing.assert_array_equal(
        np.unique(state["start_observations"], axis=0),
        np.unique(state["observations"].reshape(32, 2, 3)[7::10].reshape(6, 3), axis=0),
    )


def test_finite_task_has_the_starts_of_its_buffer():
    env = gym.make("CliffWalking-v1", max_episode_steps=10)
    state = state_dict_of(DQN("MlpPolicy", env, buffer_size=100, **NO_TRAINING).learn(36), env)
    assert np.flatnonzero(state["starts"]).tolist() == [36]
    assert state["starts"][36] == 4


def test_time_limit_is_read_from_another_process():
    envs = make_vec_env("Pendulum-v1", vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "fork"})
    try:
        state = state_dict_of(SAC("MlpPolicy", envs, buffer_size=100, **NO_TRAINING).learn(20), envs)
    finally:
        envs.close()
    assert (state["episode_limit"], state["task"]["params"]["max_episode_steps"]) == (200, 200)


def test_frame_stack_is_named_in_the_refusal():
    envs = VecFrameStack(make_vec_env("CartPole-v1"), 2)
    with pytest.raises(ValueError, match="the wrapper VecFrameStack"):
        state_dict_of(DQN("MlpPolicy", envs, buffer_size=10, **NO_TRAINING), envs)


def test_loaded_off_policy_model_without_its_statistics_is_refused(tmp_path):
    DQN("MlpPolicy", VecNormalize(make_vec_env("CartPole-v1", seed=0)), **NO_TRAINING).learn(50).save(
        tmp_path / "model"
    )
    with pytest.raises(ValueError, match="VecNormalize"):
        state_dict_of(DQN.load(tmp_path / "model"), gym.make("CartPole-v1"))
