"""A stored continuous task, which every later version must open. Never regenerate it.

It is 130 steps of MountainCar, with a network that pushes the way that the car moves.
"""

from pathlib import Path

import gymnasium as gym
import pytest

from tasklib_agents import LibraryAgent, collect
from tasklib_similarity import forecast_returns

LIBRARY = Path(__file__).parent / "continuous-1"


def test_stored_policy_and_steps_are_usable():
    env = gym.make("MountainCar-v0")
    assert LibraryAgent(env, LIBRARY).predict([[-0.5, 0.01], [-0.5, -0.01]])[0].tolist() == [2, 0]
    short = gym.make("MountainCar-v0", max_episode_steps=30)  # too short to reach the goal
    assert forecast_returns(collect(short, None, 50), LIBRARY).loc["mountain-car", "mean"] == pytest.approx(-30)
