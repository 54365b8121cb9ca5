import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasklib_envs import TabularMDP, as_mdp, episode_statistics, evaluate
from tasklib_similarity.dynamics.tabular import policy_values


def make_random_mdp(rng, n_states=9):
    transitions = rng.dirichlet(np.full(n_states, 0.3), (n_states, 3))
    return TabularMDP.from_arrays(transitions, rng.normal(size=(n_states, 3)), terminal=[n_states - 1])


@given(st.integers(0, 10**6), st.integers(1, 40), st.integers(1, 60))
def test_batched_returns_match_single_policy_returns(seed, n_policies, limit):
    rng = np.random.default_rng(seed)
    mdp = make_random_mdp(rng) if seed % 2 else as_mdp(gym.make("tasklib/SimpleGrid-v1", layout=["S...", ".H#G"]))
    policies = rng.integers(mdp.n_actions, size=(n_policies, mdp.n_states))
    expected = [episode_statistics(mdp, policy, limit).total_reward for policy in policies]
    assert policy_values.compute_episode_returns(mdp, policies, limit) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("max_exact_cost", "tolerance"), [(10**9, 0.02), (0, 0.6)], ids=["exact", "monte_carlo"])
def test_mean_values_match_solver(monkeypatch, max_exact_cost, tolerance):
    monkeypatch.setattr(policy_values, "_MAX_EXACT_COST", max_exact_cost)
    rng = np.random.default_rng(0)
    mdp, states = make_random_mdp(rng), np.arange(8)
    policies = rng.integers(3, size=(6, 9))
    expected = [evaluate(mdp, policy, 0.9).v[states].mean() for policy in policies]
    assert policy_values.compute_mean_values(mdp, policies, 0.9, states) == pytest.approx(expected, abs=tolerance)
