from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tasklib_agents import QLearning
from tasklib_benchmarks import transfer_distance
from tasklib_envs import TabularMDP, make_env
from tasklib_similarity.measures.forecast_learning import (
    LearningSimulation,
    compute_noise_fraction,
    simulate_learning_costs,
)

BANDIT = TabularMDP.from_transitions([[[(1.0, 0, 1.0, True)], [(1.0, 0, 0.0, True)]]])
BANDIT_Q, OVERESTIMATED_BANDIT_Q = np.array([[1.0, 0.0]]), np.array([[0.0, 1e300]])
# One action, with a goal at every third step.
CHAIN = TabularMDP.from_transitions([[[(1.0, 1, 0.0, False)]], [[(1.0, 2, 0.0, False)]], [[(1.0, 0, 1.0, True)]]])


@pytest.fixture
def chain_simulation():
    return LearningSimulation.from_time_criterion(CHAIN, 0.9, 10, np.zeros(3, int))


def test_reward_cost_matches_epsilon_greedy_probabilities():
    simulation = LearningSimulation(0.9, 10, max_steps=1000)
    costs = simulate_learning_costs(BANDIT, simulation, [BANDIT_Q, OVERESTIMATED_BANDIT_Q], budget=100_000)
    assert costs == pytest.approx([-0.85, -0.15], abs=0.02)


def test_reward_cost_falls_after_overestimate_is_corrected():
    simulation = LearningSimulation(0.9, 10, max_steps=20_000)
    assert simulate_learning_costs(BANDIT, simulation, [OVERESTIMATED_BANDIT_Q], budget=20_000) < -0.7


def test_time_criterion_requires_half_of_optimal_goal_count(chain_simulation):
    assert (chain_simulation.goal_window, chain_simulation.required_goal_count) == (1000, 167)


def test_time_cost_is_step_of_last_required_goal(chain_simulation):
    assert simulate_learning_costs(CHAIN, chain_simulation, [np.zeros((3, 1))], budget=10_000) == [3 * 167]


@pytest.mark.parametrize("overrides", [{"goal_window": 498}, {"episode_limit": 2}])
def test_time_cost_is_capped_if_criterion_is_unreachable(chain_simulation, overrides):
    simulation = chain_simulation._replace(**overrides)
    assert simulate_learning_costs(CHAIN, simulation, [np.zeros((3, 1))], budget=10_000) == [simulation.max_steps]


def test_simulation_never_selects_masked_action():
    bandit = replace(BANDIT, action_mask=np.array([[True, False]]))
    simulation = LearningSimulation(0.9, 10, max_steps=100)
    assert simulate_learning_costs(bandit, simulation, [np.array([[0.0, 5.0]])], budget=1000) == [-1]


def test_simulation_never_bootstraps_from_masked_action():
    exit_outcome = [(1.0, 0, 0.0, True)]
    mdp = TabularMDP.from_transitions([[[(1.0, 0, 1.0, True)], [(1.0, 1, 0.0, False)]], [exit_outcome, exit_outcome]])
    mdp = replace(mdp, action_mask=np.array([[True, True], [True, False]]))
    q_tables = [np.array([[1.0, 0.0], [0.0, masked_value]]) for masked_value in (0.0, 100.0)]
    first, second = simulate_learning_costs(mdp, LearningSimulation(0.9, 10, max_steps=200), q_tables, budget=1000)
    assert first == second


@settings(max_examples=5)
@given(st.integers(0, 2**31))
def test_simulated_cost_matches_q_learning_agent(seed):
    rng = np.random.default_rng(seed)
    mdp = TabularMDP.from_arrays(rng.dirichlet(np.ones(8), (8, 3)), rng.random((8, 3)))
    source, env = {"q": 20 * rng.random((8, 3))}, make_env(mdp, max_episode_steps=30)

    def make_learner(env, seed):
        return QLearning(env, seed, learning_rate=0.3, epsilon=0.3, gamma=0.9)

    agent_costs = [
        transfer_distance(env, source, "reward", learner=make_learner, window=200, seed=seed + run).value
        for run in range(100)
    ]
    simulation = LearningSimulation.from_reward_criterion(mdp, 0.9, 30)
    (cost,) = simulate_learning_costs(mdp, simulation, [source["q"]], budget=20_000)
    assert cost == pytest.approx(np.mean(agent_costs), abs=6 * np.std(agent_costs) / np.sqrt(8))


@pytest.mark.parametrize(
    ("costs", "expected"), [([[0, 50], [1, 51]], 0), ([[1, 3], [-1, -3]], 1 / 4), ([[1, -1], [-1, 1]], 1)]
)
def test_noise_fraction_matches_hand_calculation(costs, expected):
    assert compute_noise_fraction(np.array(costs, float)) == expected
