import gymnasium as gym
import numpy as np
import pytest
from minigrid import wrappers

from tasklib_agents.sb3 import SB3Agent
from tasklib_agents.sb3.flat_observations import FlatDictObservation

WRAPPERS = [
    value for value in vars(wrappers).values() if isinstance(value, type) and value.__module__ == wrappers.__name__
]


def make_empty_env():
    return gym.make("MiniGrid-Empty-5x5-v0")


@pytest.mark.filterwarnings("ignore:.*ReseedWrapper")
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_agent_learns_and_predicts_under_each_minigrid_wrapper(wrapper):
    env = wrapper(make_empty_env(), ("lava",)) if wrapper is wrappers.NoDeath else wrapper(make_empty_env())
    agent = SB3Agent(env, 0, "A2C", policy_kwargs={"net_arch": [8], "ortho_init": False}).learn(10)
    assert env.action_space.contains(agent.predict(env.reset(seed=0)[0])[0])


def test_plain_observation_is_that_of_flat_obs_wrapper():
    actual, expected = FlatDictObservation(make_empty_env()), wrappers.FlatObsWrapper(make_empty_env())
    assert actual.observation_space == expected.observation_space
    np.testing.assert_array_equal(actual.reset(seed=0)[0], expected.reset(seed=0)[0], strict=True)


def test_symbolic_observation_keeps_negative_codes_and_the_direction():
    env = FlatDictObservation(wrappers.SymbolicObsWrapper(make_empty_env()))
    observation, _ = env.reset(seed=0)
    assert observation in env.observation_space
    assert (observation.min(), observation[-4:].tolist()) == (-1, [1, 0, 0, 0])


def test_goal_direction_is_retained_and_finite():
    env = FlatDictObservation(wrappers.DirectionObsWrapper(make_empty_env()))
    env.reset(seed=0)
    assert [env.step(2)[0][-1] for _ in range(2)] == [2, 255]  # from (2, 1) and (3, 1) to the goal at (3, 3)


def test_batch_gives_the_actions_of_its_rows():
    envs = gym.make_vec("MiniGrid-Empty-Random-6x6-v0", 3, wrappers=[wrappers.DictObservationSpaceWrapper])
    agent = SB3Agent(envs.envs[0], 0, "DQN", buffer_size=1)
    expected = [agent.predict(env.reset(seed=seed)[0], deterministic=True)[0] for seed, env in enumerate(envs.envs)]
    np.testing.assert_array_equal(agent.predict(envs.reset(seed=0)[0], deterministic=True)[0], expected)


def test_state_dict_of_a_small_image_has_the_networks_greedy_actions():
    env = wrappers.ImgObsWrapper(make_empty_env())
    agent = SB3Agent(env, 0, "A2C").learn(40)
    state = agent.state_dict()
    actions, _ = agent.predict(state["sample_observations"], deterministic=True)
    np.testing.assert_array_equal(state["policy"][state["sample_rows"]], actions)
