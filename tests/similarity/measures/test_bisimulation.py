import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import QLearning
from tasklib_envs import make_env
from tasklib_similarity import distance


def learn_task(env, steps=5000):
    return QLearning(make_env(env, max_episode_steps=100), 0).learn(steps).state_dict()


def learn_corridor(wall_count):
    return learn_task(gym.make("tasklib/SimpleGrid-v1", layout=["..G" + "#" * wall_count], slip=0))


def test_distance_matches_hand_calculation(make_state):
    target, source = (make_state([[0, 0, 0, 0]], [reward], [[0]]) for reward in (1, 3))
    assert distance(target, source, "bisimulation") == pytest.approx(2)  # d = 0.5 * 2 + 0.5 * d


def test_distance_is_invariant_to_state_permutation(make_state):
    rows = [[0, 0, 0, 0], [0, 0, 1, 0], [1, 0, 0, 0], [1, 0, 1, 0]]
    target = make_state(rows, [1, 1, 0, 0], [[0], [0]], [1, 3, 1, 1])
    source = make_state(rows, [0, 0, 1, 1], [[0], [0]], [1, 1, 3, 1])
    assert distance(target, source, "bisimulation", between="hausdorff") == pytest.approx(0, abs=1e-6)


def test_distance_needs_no_shared_state_space():
    assert distance(learn_corridor(0), learn_corridor(3), "bisimulation") == pytest.approx(0, abs=1e-6)


def test_distance_depends_on_action_order():
    lake = learn_task(gym.make("FrozenLake-v1", desc=["SFG"], is_slippery=False))
    assert distance(learn_corridor(0), lake, "bisimulation") > 0.1


def test_distance_rejects_unequal_action_counts():
    with pytest.raises(ValueError, match="needs equal action counts"):
        distance(learn_corridor(0), learn_task(gym.make("Taxi-v4"), 50), "bisimulation")


def test_distance_rejects_too_many_states(make_state):
    task = make_state([[state, 0, state, 0] for state in range(129)], np.zeros(129), np.zeros((129, 1)))
    with pytest.raises(ValueError, match="1 to 128 visited states in each task, not 129"):
        distance(task, task, "bisimulation")
