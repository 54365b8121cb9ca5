"""Sources whose state spaces differ from the target's, in libraries and agents."""

import gymnasium as gym
import pytest

from tasklib_agents import PRQL, PrioritizedSweeping, QLearning
from tasklib_agents.warm_start.sources import read_sources
from tasklib_similarity import SkippedEntryWarning, TaskLibrary
from tasklib_similarity.data.state_dicts import SUMMARY_KEYS
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.library import entry_files
from tasklib_similarity.sources import align_sources


def make_grid_env(width, height, goal=(1, 1), env_name="SimpleGrid-v1"):
    return gym.make(f"tasklib/{env_name}", width=width, height=height, goals=[goal], slip=0.0)


def train_source(env):
    return PrioritizedSweeping(env, 0, gamma=0.9).learn(20_000).state_dict()


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    library = TaskLibrary(tmp_path_factory.mktemp("library"))
    for name, width, goal in [("near", 5, (1, 1)), ("near 2", 6, (1, 1)), ("far", 5, (4, 3)), ("far 2", 6, (4, 3))]:
        library.add(name, train_source(make_grid_env(width, 4, goal)))
    return library


@pytest.fixture(scope="module")
def target_state():
    return train_source(make_grid_env(7, 4))


@pytest.mark.parametrize("measure", ["q", "p", "regret", "forecast"])
def test_rank_prefers_the_same_goal_across_grid_sizes(library, target_state, measure):
    assert library.rank(target_state, measure)[0][0].startswith("near")


def test_cluster_groups_by_goal_across_grid_sizes(library):
    assert library.cluster("p").labels(2).tolist() == [0, 0, 1, 1]


def test_prql_accepts_sources_of_other_grid_sizes(library):
    assert PRQL(make_grid_env(7, 4), library, 0).learn(100).steps == 100


@pytest.mark.parametrize("is_stored", [False, True])
def test_incompatible_source_is_skipped_with_its_cause(tmp_path, is_stored):
    states = {
        "lake": QLearning(gym.make("FrozenLake-v1"), 0).learn(100).state_dict(),
        "grid": QLearning(make_grid_env(4, 4)).state_dict(),
    }
    library = TaskLibrary(tmp_path)
    for name, state in states.items():
        library.add(name, state)
    with pytest.warns(SkippedEntryWarning, match="'lake'"):
        sources = dict(read_sources(library if is_stored else states, QLearning(make_grid_env(5, 4)), SUMMARY_KEYS))
    assert "5×4 states with 4 actions against 16 states" in sources["lake"]
    assert sources["grid"].q.shape == (20, 4)


def test_source_with_the_targets_space_is_not_copied():
    state = train_source(make_grid_env(4, 4))
    ((_, source),) = read_sources([state], QLearning(make_grid_env(4, 4)), SUMMARY_KEYS)
    assert source.state is state


@pytest.mark.parametrize("width", [4, 6])
def test_entry_is_fully_loaded_once_on_first_use(tmp_path, monkeypatch, width):
    state, library, loaded_keys = train_source(make_grid_env(4, 4)), TaskLibrary(tmp_path), []
    library.add("grid", state)
    load_state = entry_files.load_state
    monkeypatch.setattr(
        entry_files, "load_state", lambda path, keys: loaded_keys.append(keys) or load_state(path, keys)
    )
    probe = TabularData(QLearning(make_grid_env(width, 4)).state_dict())
    target, ((_, source),) = align_sources(library, probe, SUMMARY_KEYS)
    assert source.modal_next_states.shape == source.q.shape == target.shape
    assert None not in loaded_keys
    assert source.transitions.counts.sum() == state["steps"]
    assert source.starts.sum() == state["starts"].sum()
    assert loaded_keys.count(None) == 1


def test_from_state_dict_rejects_another_grid_size():
    with pytest.raises(ValueError, match=r"state spaces differ.*transfer\(\)"):
        QLearning.from_state_dict(QLearning(make_grid_env(4, 4)).state_dict(), make_grid_env(5, 4))
