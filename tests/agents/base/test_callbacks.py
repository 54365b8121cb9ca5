import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import SARSA, ObjectAgent, PrioritizedSweeping, QLearning
from tasklib_agents.baselines.pooled_explorer import PooledExplorer
from tasklib_envs import TabularEnv


@pytest.mark.parametrize("agent_type", [QLearning, SARSA, PrioritizedSweeping])
def test_callback_keeps_the_compiled_loop_and_its_result(agent_type, make_grid, monkeypatch):
    monkeypatch.setattr(TabularEnv, "step", lambda env, action: pytest.fail("the Python loop called env.step"))
    callback_steps = []
    agent = agent_type(make_grid((9, 3)), seed=2)
    agent.learn(1050, callback=lambda agent: callback_steps.append(agent.steps), callback_every=500)
    assert callback_steps == [500, 1000, 1050]
    expected_state = agent_type(make_grid((9, 3)), seed=2).learn(1050).build_task_state()
    np.testing.assert_equal(agent.build_task_state(), expected_state)


def test_callback_may_step_the_training_env(make_grid):
    def step_env(agent):
        agent.env.reset()
        agent.env.step(0)

    agent = QLearning(make_grid((9, 3)), seed=2).learn(3000, callback=step_env)
    np.testing.assert_equal(agent.q, QLearning(make_grid((9, 3)), seed=2).learn(3000).q)


def test_callback_returning_false_stops_any_agent(make_grid, sources):
    object_env = gym.make("tasklib/SimpleGrid-v1", width=5, height=5, observation="grid")
    agents = QLearning(make_grid((9, 3)), 0), ObjectAgent(object_env, 0), PooledExplorer(make_grid((9, 3)), sources)
    for agent in agents:
        agent.learn(1000, callback=[lambda agent: 0, lambda agent: np.less(agent.steps, 25)])
        assert agent.steps == 30  # the first multiple of 1000 / 100 that is at least 25


def test_progress_bar_is_written_to_standard_error(make_grid, capsys):
    QLearning(make_grid((9, 3)), seed=0).learn(1234, progress_bar=True)
    output = capsys.readouterr()
    assert (output.out, "1234/1234" in output.err) == ("", True)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [({"callback": 3}, "function of the agent"), ({"callback_every": 0}, "callback_every"), ({"bar": 1}, "'bar'")],
)
def test_invalid_option_is_named_in_the_error(make_grid, options, expected_message):
    with pytest.raises((TypeError, ValueError), match=expected_message):
        QLearning(make_grid((9, 3)), seed=0).learn(10, **options)
