import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TransformObservation

from tasklib_agents import QLearning
from tasklib_similarity import distances, forecast_returns

# Action 0 survives for 10 steps on average. Action 1 leads to a state with no observed transitions.
SURVIVAL_TASK = {
    "q": np.zeros((3, 2)),
    "transitions": np.array([[0, 0, 0, 0], [0, 0, 2, 1], [0, 1, 1, 0]]),
    "transition_counts": np.array([900, 100, 1]),
    "transition_rewards": np.ones(3),
    "starts": np.array([101, 0, 0]),
}
CONSTANT_POLICY_SOURCES = [SURVIVAL_TASK | {"q": np.tile(values, (3, 1))} for values in np.eye(2)]


def make_binned_cart_pole(force):
    env, n_bins, limits = gym.make("CartPole-v1", max_episode_steps=200), 6, np.array([0.21, 2.0])
    env.unwrapped.force_mag = force

    def discretize_pole(observation):
        return ((observation[2:] + limits) / (2 * limits) * n_bins).astype(int).clip(0, n_bins - 1)

    return TransformObservation(env, discretize_pole, gym.spaces.MultiDiscrete([n_bins, n_bins]))


def test_forecast_returns_terminate_at_unvisited_pair():
    assert forecast_returns(SURVIVAL_TASK, CONSTANT_POLICY_SOURCES)["mean"].tolist() == pytest.approx([10, 2])


def test_distance_is_relative_return_loss():
    assert distances(SURVIVAL_TASK, CONSTANT_POLICY_SOURCES, "forecast") == pytest.approx([0, 0.8], abs=1e-6)


@pytest.mark.parametrize("seed", range(2))
def test_cart_pole_source_with_reversed_force_ranks_last(seed):
    library = [QLearning(make_binned_cart_pole(force), seed).learn(10_000).state_dict() for force in (-10, 8, 12)]
    probe = QLearning(make_binned_cart_pole(10), seed).learn(2000).state_dict()
    assert distances(probe, library, "forecast").argmax() == 0
    assert forecast_returns(probe, library)["mean"].idxmin() == "0"
