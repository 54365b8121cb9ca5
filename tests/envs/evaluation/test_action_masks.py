import gymnasium as gym
import numpy as np
from sb3_contrib.common.wrappers import ActionMasker

from tasklib_envs.evaluation.action_masks import ActionMaskReader

TAXI_ID = max(env_id for env_id in gym.registry if env_id.startswith("Taxi-"))


def read_first_mask(env):
    return ActionMaskReader(env).read_mask(env.reset(seed=0)[1])


def test_mask_comes_from_info():
    env = gym.make(TAXI_ID)
    np.testing.assert_array_equal(read_first_mask(env), env.unwrapped.action_mask(env.unwrapped.s))


def test_mask_comes_from_the_action_masks_method_below_other_wrappers():
    env = gym.wrappers.TimeLimit(ActionMasker(gym.make("FrozenLake-v1"), lambda _: [0, 1, 1, 0]), 5)
    assert read_first_mask(env).tolist() == [False, True, True, False]


def test_mask_below_an_action_wrapper_is_ignored():
    env = gym.make(TAXI_ID)
    assert read_first_mask(gym.wrappers.TransformAction(env, lambda action: 5 - action, env.action_space)) is None
