from collections import Counter, namedtuple

import gymnasium as gym
import numba
import numpy as np
import pytest

from tasklib_agents import QLearning
from tasklib_agents.base.base_agent import unwrap_agent
from tasklib_envs import Recorder
from tasklib_envs.compiled import record


class TransitionCounter(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.counts = Counter()

    def step(self, action):
        state, result = self.unwrapped.state, self.env.step(action)
        self.counts[state, action, self.unwrapped.state, int(result[2])] += 1
        return result


def test_both_loops_give_the_same_tables_and_exact_counts(agent_type, library_arguments, get_learned_state, make_grid):
    def make_env():
        return make_grid((9, 3), step_reward=-0.01, max_episode_steps=70)

    counter = TransitionCounter(make_env())
    compiled_agent, python_agent = (agent_type(env, seed=4, **library_arguments) for env in (make_env(), counter))
    assert unwrap_agent(compiled_agent).env_handle.find_compilable_env() is not None
    assert unwrap_agent(python_agent).env_handle.find_compilable_env() is None
    state = get_learned_state(compiled_agent.learn(3000))
    np.testing.assert_equal(state, get_learned_state(python_agent.learn(3000)))
    counts = dict(zip(map(tuple, state["transitions"].tolist()), state["transition_counts"], strict=True))
    assert counts == counter.counts
    assert counter.counts.total() == state["visits"].sum() == 3000


def test_both_loops_report_the_same_episodes_to_a_recorder(make_grid):
    compiled_env = Recorder(make_grid((9, 3), max_episode_steps=60))
    python_env = Recorder(gym.Wrapper(make_grid((9, 3), max_episode_steps=60)))
    for env in (compiled_env, python_env):
        QLearning(env, 0).learn(3000).learn(3000)
    assert (compiled_env.steps, compiled_env.reward) == (6000, python_env.reward)
    assert compiled_env.episodes.tolist() == python_env.episodes.tolist()


def test_learn_rejects_a_nan_reward(make_grid):
    with pytest.raises(ValueError, match="NaN"):
        QLearning(gym.wrappers.TransformReward(make_grid((9, 3)), lambda _: np.nan)).learn(1)


def test_rule_methods_do_not_shadow_fields_in_user_compiled_code():
    settings = namedtuple("Settings", "scale update")(2.0, 3.0)
    assert numba.njit(lambda argument: argument.scale * argument.update)(settings) == 6


def test_rule_that_allocates_arrays_raises_a_type_error():
    @record
    class AllocatingRule(namedtuple("AllocatingRule", "q")):
        def act(self, state):
            return (self.q[state] * 2).argmax()

        def update(self, state, action, reward, next_state, terminated, truncated):
            return False

    class AllocatingAgent(QLearning):
        def new_rule(self, n_states, n_edges):
            return AllocatingRule(self.new_table(n_states))

    with pytest.raises(TypeError, match="may not make new arrays"):
        AllocatingAgent(gym.make("FrozenLake-v1")).learn(1)
