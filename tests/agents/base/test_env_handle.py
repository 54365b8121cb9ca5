import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import AGENTS, QLearning
from tasklib_envs import episode_statistics
from tasklib_envs.environments.simple_grid import SimpleGrid


@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "Blackjack-v1", "tasklib/StickyRoom-v0"])
@pytest.mark.parametrize("agent_name", ["q-learning", "tpm"])
def test_resume_within_an_episode_is_exact(env_id, agent_name, get_learned_state, tmp_path):
    agent_type = AGENTS[agent_name]
    agent = agent_type(gym.make(env_id), seed=2)
    for step_count in (3, 704):
        agent.learn(step_count).save(tmp_path / "agent")
        agent = agent_type.load(tmp_path / "agent", gym.make(env_id))
    uninterrupted = agent_type(gym.make(env_id), seed=2).learn(1207)
    np.testing.assert_equal(get_learned_state(agent.learn(500)), get_learned_state(uninterrupted))


@pytest.mark.parametrize("wrap_env", [lambda env: env, gym.Wrapper], ids=["compiled", "python"])
def test_external_reset_between_calls_adds_no_false_transition(make_grid, wrap_env):
    env = wrap_env(make_grid((9, 3), slip=0))
    agent = QLearning(env, 0)
    for _ in range(50):
        agent.learn(7)
        env.reset()
    transitions = agent.state_dict()["transitions"]
    assert all(env.unwrapped.P[state][action][0][1] == next_state for state, action, next_state, _ in transitions)


class ConstantRewardGrid(SimpleGrid):
    def step(self, action):
        observation, _, *other_results = super().step(action)
        return observation, 5.0, *other_results


def test_step_of_a_user_subclass_is_called():
    agent = QLearning(ConstantRewardGrid(width=3, height=3), 0).learn(100)
    assert set(agent.state_dict()["transition_rewards"]) == {5.0}


def test_step_of_a_user_wrapper_is_called():
    agent = QLearning(gym.wrappers.TransformReward(SimpleGrid(width=3, height=3), lambda _: 5), 0).learn(100)
    assert set(agent.state_dict()["transition_rewards"]) == {5.0}


@pytest.fixture
def make_doubly_limited_env(make_grid):
    return lambda: gym.wrappers.TimeLimit(make_grid((9, 3), max_episode_steps=20), 50)


def test_resume_restores_an_inner_time_limit(make_doubly_limited_env, get_learned_state):
    state = QLearning(make_doubly_limited_env(), 0).learn(31).state_dict()
    resumed = QLearning.from_state_dict(state, make_doubly_limited_env()).learn(69)
    uninterrupted = QLearning(make_doubly_limited_env(), 0).learn(100)
    np.testing.assert_equal(get_learned_state(resumed), get_learned_state(uninterrupted))


def test_saved_task_has_the_lower_of_two_time_limits(make_doubly_limited_env):
    task = QLearning(make_doubly_limited_env(), 0).learn(31).state_dict()["task"]
    assert gym.make(task["id"], **task["params"]).spec.max_episode_steps == 20
    assert episode_statistics(make_doubly_limited_env(), np.full(1152, 2)).length <= 20
