"""Distances, ranking and clustering of tasks with float Box observations."""

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import QLearning, collect
from tasklib_similarity import SkippedEntryWarning, TaskLibrary, TaskMap, cluster, distance


def test_library_ranks_by_return_and_skips_other_spaces(make_integrator, integrator_library, tmp_path):
    library = TaskLibrary(tmp_path)
    for name, state in integrator_library.items():
        library.add(name, state)
    library.add("pole", collect(gym.make("CartPole-v1"), None, 20))
    library.add("lake", QLearning(gym.make("FrozenLake-v1")).state_dict())
    with pytest.warns(SkippedEntryWarning, match="state spaces differ") as records:
        ranking = library.rank(collect(make_integrator(gain=0.25), None, 200))
    assert [name for name, _ in ranking] == ["1.5", "0.6", "0.2"]
    assert all(0 <= value <= 1 for _, value in ranking)
    assert len(records) == 2


def test_policy_distance_is_the_mean_action_difference(make_integrator, make_feedback_network):
    first, second = (collect(make_integrator(gain=0.01), make_feedback_network(0, push), 500) for push in (-1, 0.6))
    assert distance(first, first, "p") == 0
    assert distance(first, second, "p") == pytest.approx(distance(second, first, "p"))
    assert distance(first, second, "p") == pytest.approx(1.6 / 4, abs=0.02)


@pytest.mark.parametrize("measure", ["p", "q"])
def test_cluster_groups_similar_sources(make_integrator, integrator_library, make_feedback_network, measure):
    similar_source = collect(make_integrator(gain=0.3), make_feedback_network(0.2), 600, seed=2)
    first, other, third = cluster(
        [integrator_library["0.2"], integrator_library["1.5"], similar_source], measure
    ).labels(2)
    assert first == third != other


def test_tabular_measure_rejects_continuous_task(integrator_library):
    state = integrator_library["0.2"]
    with pytest.raises(ValueError, match="continuous task"):
        distance(state, state, "lipschitz")


def test_task_map_rejects_continuous_task(integrator_library):
    state = integrator_library["0.2"]
    with pytest.raises(ValueError, match="only finite tasks"):
        distance(state, state, "p", mapping=TaskMap(actions=[0]))


def test_distance_rejects_non_finite_rewards(integrator_library):
    state = integrator_library["0.2"]
    with pytest.raises(ValueError, match="'rewards' is NaN or infinite at step 0"):
        distance(state | {"rewards": state["rewards"] * np.nan}, state, "p")
