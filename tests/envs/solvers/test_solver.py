import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasklib_envs import TabularMDP, episode_statistics, evaluate, scattered, solve

CLIFF_WALKING_ID = next(env_name for env_name in gym.registry if env_name.startswith("CliffWalking-"))


def sample_model(seed, n_states, n_actions):
    """Return a random `P`, with its dense expected rewards and non-terminal transition probabilities."""
    rng = np.random.default_rng(seed)
    P = [[[] for _ in range(n_actions)] for _ in range(n_states)]
    rewards, transitions = np.zeros((n_states, n_actions)), np.zeros((n_states, n_actions, n_states))
    for state, action in np.ndindex(n_states, n_actions):
        for probability in rng.dirichlet(np.ones(rng.integers(1, 4))):
            next_state, reward, terminated = int(rng.integers(n_states)), rng.normal(), rng.random() < 0.1
            P[state][action].append((probability, next_state, reward, terminated))
            rewards[state, action] += probability * reward
            transitions[state, action, next_state] += probability * (not terminated)
    return P, rewards, transitions


@pytest.mark.parametrize(
    ("env_name", "gamma", "expected_value"),
    [
        ("FrozenLake-v1", 0.9, 0.068891),
        ("FrozenLake-v1", 0.99, 0.542026),
        (CLIFF_WALKING_ID, 0.9, -7.458134),
        (CLIFF_WALKING_ID, 0.99, -12.247898),
        (CLIFF_WALKING_ID, 1.0, -13.0),
        ("FrozenLake-v1", 1.0, 14 / 17),
    ],
)
def test_solve_matches_reference_values_on_gymnasium_envs(env_name, gamma, expected_value):
    assert solve(gym.make(env_name), gamma).start_value == pytest.approx(expected_value, abs=1e-6)


@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(1, 4), st.sampled_from([0.0, 0.5, 0.99]))
def test_solve_and_evaluate_match_linear_system(seed, n_states, n_actions, gamma):
    P, rewards, transitions = sample_model(seed, n_states, n_actions)
    mdp, policy = TabularMDP.from_transitions(P), np.random.default_rng(seed).dirichlet([1] * n_actions, n_states)

    def solve_bellman_equations(probabilities):
        chain = np.einsum("sa,sat->st", probabilities, transitions)
        return np.linalg.solve(np.eye(n_states) - gamma * chain, (probabilities * rewards).sum(axis=1))

    solution = solve(mdp, gamma)
    v = solve_bellman_equations(np.eye(n_actions)[solution.policy])
    np.testing.assert_allclose(solution.q, rewards + gamma * transitions @ v, atol=1e-8)
    np.testing.assert_allclose(solution.q.max(axis=1), v, atol=1e-8)
    np.testing.assert_allclose(evaluate(mdp, policy, gamma).v, solve_bellman_equations(policy), atol=1e-8)


@given(st.integers(0, 1000), st.sampled_from([1e-3, 1e-6, 1e-9]))
def test_solve_matches_dense_value_iteration_within_tolerance(seed, tolerance):

    env = gym.make("tasklib/SimpleGrid-v0", layout=scattered(7, 6, seed), step_reward=-0.01, slip=0.3)
    rewards, transitions, v = np.zeros((42, 4)), np.zeros((42, 4, 42)), np.zeros(42)
    for state, action in np.ndindex(42, 4):
        for probability, next_state, reward, terminated in env.unwrapped.P[state][action]:
            rewards[state, action] += probability * reward
            transitions[state, action, next_state] += probability * (not terminated)
    for _ in range(700):
        v = (rewards + 0.95 * transitions @ v).max(axis=1)
    assert np.abs(solve(env, 0.95, tolerance=tolerance).v - v).max() <= tolerance


def test_dyna_maze_optimal_path_has_fourteen_steps():
    walls = [(2, 1, 1, 3), (7, 0, 1, 3), (5, 4, 1, 1)]
    params = {"starts": [(0, 2)], "goals": [(8, 0)], "obstacles": walls, "slip": 0, "collision_reward": 0}
    env = gym.make("tasklib/SimpleGrid-v0", width=9, height=6, **params)
    solution = solve(env, 0.95)
    assert solution.start_value == pytest.approx(0.95**13)
    assert episode_statistics(env, solution.policy) == pytest.approx((1, 14, 1, 14))
