import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import QLearning
from tasklib_envs import TabularMDP, as_mdp, make_env, relabel


@pytest.fixture(scope="session")
def learn_task():
    def build_state_dict(task, steps=200_000, seed=0):
        return QLearning(make_env(task, max_episode_steps=100), seed).learn(steps).state_dict()

    return build_state_dict


@pytest.fixture(scope="session")
def make_room():
    def make_grid(tiles, env_name="SimpleGrid-v1"):
        return gym.make(f"tasklib/{env_name}", layout=["".join(row) for row in tiles])

    return make_grid


@pytest.fixture(scope="session")
def room_tiles():
    """An asymmetric map."""
    return np.array([list(row) for row in [".......", ".##...G", ".......", "....#..", "......."]])


@pytest.fixture(scope="session")
def room_state(learn_task, make_room, room_tiles):
    return learn_task(make_room(room_tiles))


@pytest.fixture(scope="session")
def make_random_mdp():
    def make_mdp(seed, n_states=40):
        rng = np.random.default_rng(seed)
        modal, other = np.eye(n_states)[rng.integers(n_states, size=(2, n_states, 4))]
        start = np.full(n_states, 1 / n_states)
        return TabularMDP.from_arrays(0.8 * modal + 0.2 * other, rng.random((n_states, 4)), start)

    return make_mdp


@pytest.fixture(scope="session")
def permute_task():
    """Return a function that gives a randomly relabeled MDP, with its state and action permutations."""

    def permute_labels(task, seed):
        mdp, rng = as_mdp(task), np.random.default_rng(seed)
        states, actions = rng.permutation(mdp.n_states), rng.permutation(mdp.n_actions)
        return relabel(mdp, states, actions), states, actions

    return permute_labels
