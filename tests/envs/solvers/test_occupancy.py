import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasklib_envs import TabularMDP, episode_statistics, rooms, solve
from tasklib_envs.solvers import occupancy
from tasklib_envs.solvers.solver import evaluate_start_value

RARE_TERMINATION_P = [[[(1 - 2**-30, 0, 0.0, False), (2**-30, 0, 1.0, True)]]]


@pytest.mark.parametrize("slip", [0, 0.1, 0.5])
@pytest.mark.parametrize("policy_kind", ["collision_avoiding", "deterministic_random", "uniform"])
def test_extrapolation_matches_stepwise_propagation(policy_kind, slip, monkeypatch):
    layout = rooms(23, 23, seed=4)
    params = {"layout": layout.walls, "goals": layout.goals, "collision_reward": -1, "goal_reward": 0.01}
    env = gym.make("tasklib/SimpleGrid-v1", slip=slip, **params)
    policy = {
        "collision_avoiding": solve(env, 0.9).policy,
        "deterministic_random": np.random.default_rng(0).integers(4, size=23 * 23),
        "uniform": np.full((23 * 23, 4), 0.25),
    }[policy_kind]
    segment_lengths, propagate_occupancy = [], occupancy._propagate_occupancy
    monkeypatch.setattr(
        occupancy,
        "_propagate_occupancy",
        lambda *args: (segment_lengths.append(args[5]), propagate_occupancy(*args))[1],
    )
    monkeypatch.setattr(
        occupancy, "_EXTRAPOLATION_COST", 0
    )  # otherwise a small reachable set is propagated step by step
    extrapolated = episode_statistics(env, policy, 30_000)
    assert sum(segment_lengths) <= 3000
    monkeypatch.setattr(occupancy, "_INITIAL_SEGMENT_LENGTH", 30_000)
    assert extrapolated == pytest.approx(episode_statistics(env, policy, 30_000), rel=1e-6, abs=1e-7)


def test_episode_statistics_are_exact_over_a_billion_steps():
    probability = 1 - np.exp(-1)
    expected = (probability, 2**30 * probability, probability, 2**30 * probability)
    assert episode_statistics(TabularMDP.from_transitions(RARE_TERMINATION_P), [0], 2**30) == pytest.approx(expected)


def test_geometric_episode_is_truncated_at_time_limit():
    mdp = TabularMDP.from_transitions([[[(0.75, 0, -1.0, False), (0.25, 1, 0.0, True)]], [[(1.0, 1, 0.0, True)]]])
    length = (1 - 0.75**5) / 0.25
    assert episode_statistics(mdp, [0, 0], 5) == pytest.approx((-0.75 * length, length, 1 - 0.75**5, length))


@given(seed=st.integers(0, 2**32), gamma=st.floats(0, 0.99))
def test_start_value_matches_linear_system(seed, gamma):
    rng = np.random.default_rng(seed)
    probabilities, rewards, policy = rng.dirichlet(np.ones(5), (5, 2)), rng.normal(size=(5, 2)), rng.integers(2, size=5)
    values = np.linalg.solve(np.eye(5) - gamma * probabilities[range(5), policy], rewards[range(5), policy])
    assert evaluate_start_value(TabularMDP.from_arrays(probabilities, rewards), policy, gamma) == pytest.approx(
        values[0], abs=1e-8
    )
