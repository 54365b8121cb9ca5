import gymnasium as gym
import numpy as np
import pytest

from tasklib_envs import evaluate, greedy_policy, scattered, solve, suite
from tasklib_similarity import find_analogy


def compute_normalized_value(task, q):
    return evaluate(task, greedy_policy(q)).start_value / solve(task).start_value


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("family", ["grid", "slippery_lake", "disconnected_taxi", "random_mdp"])
def test_search_recovers_state_and_action_permutations(family, seed, learn_task, make_random_mdp, permute_task):
    task = {
        "grid": lambda: gym.make("tasklib/SimpleGrid-v1", layout=scattered(10, 10, seed)),
        "slippery_lake": lambda: gym.make("FrozenLake8x8-v1"),
        "disconnected_taxi": lambda: gym.make("Taxi-v4", is_rainy=bool(seed)),
        "random_mdp": lambda: make_random_mdp(seed),
    }[family]()
    permuted_task, states, actions = permute_task(task, seed)
    target = learn_task(permuted_task, 500_000, seed=1)
    analogy, is_visited = find_analogy(target, learn_task(task, 500_000)), target["visits"].any(axis=1)
    assert analogy.confident
    assert np.mean(analogy.states[is_visited] == states[is_visited]) > 0.95
    np.testing.assert_array_equal(analogy.actions, actions)


def test_search_maps_twelve_actions_with_rare_effects(learn_task, permute_task):
    task = suite("sticky-room", size=8)[0].make()
    permuted_task, _, _ = permute_task(task, 0)
    target, source = learn_task(permuted_task, 500_000, seed=1), learn_task(task, 500_000)
    mapped_q = find_analogy(target, source).apply(target, source)["q"]
    expected = compute_normalized_value(task, source["q"])
    assert compute_normalized_value(permuted_task, mapped_q) == pytest.approx(expected, abs=0.02)
