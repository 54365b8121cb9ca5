"""The update rules and the action selection that the four learners share."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import SARSA, DynaQ, PrioritizedSweeping, QLearning
from tasklib_envs import TabularMDP, as_mdp, evaluate, greedy_policy, make_env, solve

CLIFF_ID, TAXI_ID = (
    next(env_id for env_id in gym.registry if env_id.startswith(prefix)) for prefix in ("CliffWalking-", "Taxi-")
)
LEARNERS = [QLearning, SARSA, DynaQ, PrioritizedSweeping]


@pytest.mark.parametrize("env_id", [CLIFF_ID, TAXI_ID])
@pytest.mark.parametrize(("agent_type", "step_count"), [(QLearning, 200_000), (PrioritizedSweeping, 40_000)])
def test_python_loop_learns_an_optimal_policy(env_id, agent_type, step_count):
    env = gym.make(env_id)
    agent = agent_type(env, seed=0).learn(step_count // (4 if env_id == CLIFF_ID else 1))
    assert evaluate(env, greedy_policy(agent.q)).start_value == pytest.approx(solve(env).start_value, abs=1e-6)


def test_q_learning_update_matches_a_manual_calculation():
    chain = TabularMDP.from_transitions([[[(1.0, 1, 0.0, False)]], [[(1.0, 0, 8.0, True)]]])
    assert QLearning(make_env(chain), learning_rate=0.5, gamma=0.5).learn(4).q.tolist() == [[1.0], [6.0]]


def test_default_learning_rate_matches_a_manual_calculation():
    env = make_env(TabularMDP.from_transitions([[[(1.0, 0, 1.0, True)]]]))
    assert QLearning(env).learn(3).q[0, 0] == pytest.approx(1 - (70 / 100) * (71 / 101) * (72 / 102))


def test_sarsa_learns_the_value_of_its_epsilon_greedy_policy():
    transitions = [[[(1.0, 1, 0.0, False)]] * 2, [[(1.0, 0, 1.0, True)], [(1.0, 0, -1.0, True)]]]
    agent = SARSA(make_env(TabularMDP.from_transitions(transitions)), 0, epsilon=0.4, gamma=1, learning_rate=0.001)
    assert agent.learn(200_000).q[0] == pytest.approx([0.8 - 0.2] * 2, abs=0.05)


@pytest.mark.parametrize(("terminated", "expected_value"), [(False, 2.0), (True, 1.0)])
@pytest.mark.parametrize("wrap_env", [lambda env: env, gym.Wrapper], ids=["compiled", "python"])
@pytest.mark.parametrize("agent_type", LEARNERS)
def test_truncated_step_bootstraps_unless_it_also_terminates(agent_type, wrap_env, terminated, expected_value):
    env = make_env(TabularMDP.from_transitions([[[(1.0, 0, 1.0, terminated)]]]), max_episode_steps=1)
    state = agent_type(wrap_env(env), 0, gamma=0.5).learn(500).state_dict()
    assert state["q"][0, 0] == pytest.approx(expected_value, abs=1e-3)
    assert state["transitions"].tolist() == [[0, 0, 0, terminated]]


@pytest.mark.parametrize("n_actions", [3, 4, 7])
def test_tie_breaking_and_random_actions_are_uniform(n_actions):
    mdp = TabularMDP.from_transitions([[[(1.0, 0, -1.0 * (action == 0), True)] for action in range(n_actions)]])
    visit_counts = QLearning(make_env(mdp), 0, epsilon=0.2).learn(200_000).state_dict()["visits"]
    expected = [0.2 / n_actions + 0.8 / (n_actions - 1) * (action > 0) for action in range(n_actions)]
    assert visit_counts[0] / 200_000 == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("scale", [2.0**-40, 2.0**40])
@pytest.mark.parametrize("agent_type", LEARNERS)
def test_reward_scale_changes_no_action(agent_type, scale):
    mdp = as_mdp(gym.make(CLIFF_ID, is_slippery=True))
    unscaled, scaled = (
        agent_type(make_env(replace(mdp, reward=mdp.reward * factor)), 0).learn(5000) for factor in (1, scale)
    )
    np.testing.assert_array_equal(unscaled.state_dict()["visits"], scaled.state_dict()["visits"])


@pytest.mark.parametrize(
    ("agent_type", "settings", "error_type"),
    [
        (QLearning, {"learning_rate": 0}, ValueError),
        (QLearning, {"gamma": 1.5}, ValueError),
        (QLearning, {"epsilon": float("nan")}, ValueError),
        (QLearning, {"seed": -1}, ValueError),
        (QLearning, {"planning_steps": 5}, TypeError),
        (DynaQ, {"planning_steps": -1}, ValueError),
        (PrioritizedSweeping, {"learning_rate": 0.1}, TypeError),
    ],
)
def test_invalid_setting_is_named_in_the_error(agent_type, settings, error_type):
    with pytest.raises(error_type, match=next(iter(settings))):
        agent_type(gym.make("FrozenLake-v1"), **settings)
