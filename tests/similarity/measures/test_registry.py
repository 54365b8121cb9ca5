import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import QLearning
from tasklib_similarity import distance, pairwise_distances


@pytest.fixture(scope="module")
def grid_state():
    return QLearning(gym.make("tasklib/SimpleGrid-v0", width=8, height=2)).state_dict()


def test_distance_passes_target_and_source_to_function():
    assert distance({"q": [[2.0]]}, {"q": [[5.0]]}, lambda target, source: target["q"][0][0] - source["q"][0][0]) == -3


def test_distance_describes_mismatched_spaces(grid_state):
    with pytest.raises(ValueError, match="8×2 states with 4 actions against 16 states"):
        distance(grid_state, QLearning(gym.make("FrozenLake-v1")).state_dict())


def test_pairwise_distances_reject_mismatched_shapes(grid_state):
    with pytest.raises(ValueError, match="state spaces differ"):
        pairwise_distances([grid_state, {"q": np.zeros((7, 4))}])


def test_distance_names_missing_key(grid_state):
    with pytest.raises(ValueError, match="has no 'r'"):
        distance(grid_state, {"q": grid_state["q"]}, "r")


def test_distance_rejects_unknown_measure(grid_state):
    with pytest.raises(ValueError, match="unknown measure"):
        distance(grid_state, grid_state, "z")


def test_pairwise_distances_reject_none_result(grid_state):
    with pytest.raises(TypeError, match="returned None"):
        pairwise_distances({"grid": grid_state}, lambda target, source: None)
