import copy
import pickle
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from tasklib_envs import make_env, make_vec_env, suite
from tasklib_envs.vector.env import TabularVectorEnv

GRID_TASKS = [{"layout": ["S.G", ".#."]}, {"layout": ["S..", "#.G"]}]


def assert_same_info(actual, expected):
    for key, mask in ((key[1:], mask) for key, mask in expected.items() if key.startswith("_")):
        np.testing.assert_array_equal(actual[f"_{key}"], mask)
        if isinstance(expected[key], dict):
            assert_same_info(actual[key], expected[key])
        else:
            np.testing.assert_equal(list(actual[key][mask]), list(expected[key][mask]))


def assert_same_batch(actual, expected):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key in expected:
            assert_same_batch(actual[key], expected[key])
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def assert_same_rollout(actual_envs, expected_envs, step_count=300):
    assert_same_batch(actual_envs.reset(seed=5)[0], expected_envs.reset(seed=5)[0])
    for actions in np.random.default_rng(0).integers(
        actual_envs.single_action_space.n, size=(step_count, actual_envs.num_envs)
    ):
        (*actual_result, info), (*expected_result, expected_info) = (
            actual_envs.step(actions),
            expected_envs.step(actions),
        )
        for actual_batch, expected_batch in zip(actual_result, expected_result, strict=True):
            assert_same_batch(actual_batch, expected_batch)
        assert_same_info(info, expected_info)
        if actual_envs.autoreset_mode == AutoresetMode.DISABLED and (done := actual_result[2] | actual_result[3]).any():
            assert_same_batch(*(envs.reset(options={"reset_mask": done})[0] for envs in (actual_envs, expected_envs)))


@pytest.fixture
def lakes():
    return [make_env(gym.make("FrozenLake-v1", is_slippery=is_slippery)) for is_slippery in (True, False)]


@pytest.mark.parametrize("observation", ["index", "features", "vector", "image"])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_vector_env_matches_sync_vector_env(env_name, small_env_parameters, mode, observation):
    params = {"observation": observation, "max_episode_steps": 15, **small_env_parameters}
    actual_envs = gym.make_vec(env_name, 4, autoreset_mode=mode, **params)
    assert isinstance(actual_envs, TabularVectorEnv)
    assert actual_envs.metadata["autoreset_mode"] is mode
    assert_same_rollout(actual_envs, gym.make_vec(env_name, 4, "sync", {"autoreset_mode": mode}, **params))


@pytest.mark.parametrize("name", ["four-rooms", "sticky-room"])
def test_sub_envs_run_different_tasks(name):
    tasks = suite(name)[:3]
    actual_envs = gym.make_vec(tasks[0].env_id, 6, tasks=tasks)
    assert_same_rollout(actual_envs, SyncVectorEnv([task.make for task in tasks * 2]), step_count=1200)


@pytest.mark.parametrize("env_id", ["tasklib/SimpleGrid-v1", "tasklib/ComplexGrid-v0"])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_grid_observations_match_sync_vector_env(env_id, mode):
    params = {"observation": "grid", "max_episode_steps": 7}
    actual = gym.make_vec(env_id, 4, tasks=GRID_TASKS, autoreset_mode=mode, **params)
    factories = [partial(gym.make, env_id, **params, **task) for task in GRID_TASKS * 2]
    assert_same_rollout(actual, SyncVectorEnv(factories, autoreset_mode=mode), step_count=40)


def test_make_vec_env_accepts_one_model_per_sub_env(lakes):
    envs = make_vec_env(lakes[0], 2, tasks=[{"mdp": lake.unwrapped.mdp} for lake in lakes])
    assert_same_rollout(envs, SyncVectorEnv([lambda lake=lake: lake for lake in lakes]))


def test_make_vec_env_rejects_models_with_different_spaces(lakes):
    grid = make_env(gym.make("tasklib/SimpleGrid-v0", width=4, height=4, starts=[(0, 3), (1, 3)]))
    with pytest.raises(ValueError, match="other spaces"):
        make_vec_env(grid, 2, tasks=[{}, {"mdp": lakes[0].unwrapped.mdp}])


def test_step_before_reset_raises(env_name):
    with pytest.raises(gym.error.ResetNeeded):
        gym.make_vec(env_name, 3).step([0, 0, 0])


def test_step_results_do_not_share_memory(env_name):
    envs = gym.make_vec(env_name, 3)
    envs.reset(seed=0)
    first_result, second_result = envs.step([0, 1, 2]), envs.step([1, 1, 1])
    assert not any(np.shares_memory(*arrays) for arrays in zip(first_result[:4], second_result[:4], strict=True))


def test_invalid_actions_are_rejected_without_state_change(env_name):
    envs = gym.make_vec(env_name, 3)
    envs.reset(seed=0)
    copied_envs = copy.deepcopy(envs)
    for actions, error in [
        ([0, 0, -1], ValueError),
        ([0, 99, 0], ValueError),
        ([0.0] * 3, TypeError),
        ([0], ValueError),
    ]:
        with pytest.raises(error, match="action"):
            envs.step(actions)
    np.testing.assert_array_equal(envs.step([1, 1, 1])[0], copied_envs.step([1, 1, 1])[0])


def test_pickled_vector_env_continues_identically(env_name):
    envs = gym.make_vec(env_name, 3)
    envs.reset(seed=0)
    envs.step([0, 1, 2])
    copied_envs = pickle.loads(pickle.dumps(envs))
    np.testing.assert_array_equal(envs.step([1, 1, 1])[0], copied_envs.step([1, 1, 1])[0])
