import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import QLearning
from tasklib_envs import TabularMDP, as_mdp, make_env, relabel, suite
from tasklib_similarity import TaskLibrary, cluster


def learn_task(task, seed):
    return QLearning(make_env(task, max_episode_steps=100), seed).learn(200_000).state_dict()


def permute_labels(mdp):
    rng = np.random.default_rng(0)
    return relabel(mdp, rng.permutation(mdp.n_states), rng.permutation(mdp.n_actions))


@pytest.fixture(scope="module")
def mdps():
    """Three grids, a random MDP and Taxi."""
    grids = [as_mdp(task.make()) for task in suite("relabelled", world="simple-grid", size=10).library[:3]]
    rng = np.random.default_rng(0)
    modal, other = np.eye(40)[rng.integers(40, size=(2, 40, 4))]
    random_mdp = TabularMDP.from_arrays(0.8 * modal + 0.2 * other, rng.random((40, 4)), np.full(40, 1 / 40))
    return [*grids, random_mdp, as_mdp(gym.make("Taxi-v4"))]


@pytest.fixture(scope="module")
def library(mdps, tmp_path_factory):
    library = TaskLibrary(tmp_path_factory.mktemp("library"))
    for index, mdp in enumerate(mdps):
        library.add(str(index), learn_task(mdp, seed=0))
    return library


@pytest.fixture(scope="module")
def permuted_states(mdps):
    return [learn_task(permute_labels(mdp), seed=1) for mdp in mdps]


def test_rank_puts_original_of_permuted_task_first(library, permuted_states):
    assert [library.rank(state, "analogy")[0][0] for state in permuted_states] == list(library)


def test_cluster_groups_permuted_task_with_original(library, permuted_states):
    labels = cluster([*permuted_states[3:], library["3"], library["4"]], "analogy").labels(2)
    assert labels[0] == labels[2] != labels[1] == labels[3]
