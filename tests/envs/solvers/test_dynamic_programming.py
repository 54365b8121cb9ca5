from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tasklib_envs import TabularMDP, episode_statistics, evaluate, solve

RARE_TERMINATION_P = [[[(1 - 2**-30, 0, 0.0, False), (2**-30, 0, 1.0, True)]]]


def sample_model_with_zero_reward_cycles(seed, n_states):
    """Actions 0 and 1 have reward 0. Action 2 has a random reward, and terminates with probability 0.5."""
    rng = np.random.default_rng(seed)
    transitions, rewards = np.zeros((n_states + 1, 3, n_states + 1)), np.zeros((n_states + 1, 3))
    for state, action in np.ndindex(n_states, 3):
        transitions[state, action, rng.integers(n_states)] = 0.5 if action == 2 else 1
    transitions[:, 2, n_states], rewards[:n_states, 2] = 0.5, rng.integers(-4, 3, n_states)
    return transitions, rewards


@settings(max_examples=300)
@given(st.integers(0, 10**6), st.integers(1, 5))
def test_undiscounted_solution_matches_policy_enumeration(seed, n_states):
    transitions, rewards = sample_model_with_zero_reward_cycles(seed, n_states)
    states = np.arange(n_states)

    def compute_policy_values(policy):
        augmented_matrix = np.eye(n_states + 1)  # the last coordinate accumulates the rewards
        augmented_matrix[:-1, :-1], augmented_matrix[:-1, -1] = (
            transitions[states, policy, :-1],
            rewards[states, policy],
        )
        return np.linalg.matrix_power(augmented_matrix, 1024)[:-1, -1]

    start = np.append(np.full(n_states, 1 / n_states), 0)
    solution = solve(TabularMDP.from_arrays(transitions, rewards, start, terminal=[n_states]), gamma=1)
    expected_values = np.max(
        [compute_policy_values(list(policy)) for policy in product(range(3), repeat=n_states)], axis=0
    )
    np.testing.assert_allclose(solution.v[:-1], expected_values, atol=1e-8)
    np.testing.assert_allclose(compute_policy_values(solution.policy[:-1]), expected_values, atol=1e-8)


def test_undiscounted_policy_reaches_nonterminal_absorbing_goal():
    transitions = np.array([[[1, 0], [0, 1]], [[0, 1], [0, 1]]])
    assert solve(TabularMDP.from_arrays(transitions, [[0, 1], [0, 0]]), gamma=1).policy[0] == 1


@pytest.mark.parametrize("env_name", ["FrozenLake-v1", "FrozenLake8x8-v1"])
@pytest.mark.parametrize("slippery", [False, True])
def test_undiscounted_lake_policy_attains_start_value(env_name, slippery):
    solution = solve(env := gym.make(env_name, is_slippery=slippery), gamma=1)
    assert episode_statistics(env, solution.policy, 10**6).total_reward == pytest.approx(solution.start_value, abs=1e-7)


@pytest.mark.parametrize("gamma", [0.5, 0.99, 1.0])
@pytest.mark.parametrize("rewards", [{}, {"step_reward": -1}, {"step_reward": -1e6}, {"goal_reward": 1e-9}])
@pytest.mark.parametrize("slip", [0, 0.1])
def test_policy_reaches_goal_whose_value_is_below_rounding_error(gamma, rewards, slip):
    rows = ["S" + "." * 1999, "#" * 1999 + ".", "G" + "." * 1999]
    env = gym.make("tasklib/SimpleGrid-v1", layout=rows, slip=slip, **rewards)
    statistics = episode_statistics(env, solve(env, gamma).policy, 5000)
    assert (statistics.success_rate, statistics.length) == pytest.approx((1, 4000 / (1 - slip)), rel=1e-3)


def test_evaluate_resolves_rare_termination():
    mdp = TabularMDP.from_transitions(RARE_TERMINATION_P)
    assert evaluate(mdp, [0], 0.5).start_value == pytest.approx(2**-29, abs=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"gamma": 0.99, "max_sweeps": 5}, "did not converge in 5 sweeps"), ({"gamma": 1.0}, "unbounded")],
)
def test_solve_raises_without_convergence(options, message):
    with pytest.raises(ValueError, match=message):
        solve(TabularMDP.from_transitions([[[(1.0, 0, 1.0, False)]]]), **options)
