"""`LibraryAgent` and `evaluate_sources` on MiniGrid, with sources that were learned under permuted actions."""

from functools import cache

import gymnasium as gym
import minigrid  # noqa: F401 (registers the envs)
import numpy as np
import pytest

from tasklib_agents import LibraryAgent, ObjectAgent, QLearning, evaluate_sources
from tasklib_agents.library.objects.dynamics import ObjectDynamicsPrior
from tasklib_envs import Recorder
from tasklib_envs.evaluation.episodes import run_episodes
from tasklib_similarity import SkippedEntryWarning, TaskLibrary, forecast_returns

IDENTITY, SHUFFLED, REVERSED = (0, 1, 2, 3, 4, 5, 6), (2, 4, 3, 6, 5, 0, 1), (6, 5, 4, 3, 2, 1, 0)
PICKUP_SWAPPED_WITH_TOGGLE, TOGGLE_SWAPPED_WITH_DONE = (0, 1, 2, 5, 4, 3, 6), (0, 1, 2, 3, 4, 6, 5)
MAX_EPISODE_STEPS = 50  # the shortest solutions take up to about 30


def make_door_key(size=8, permutation=IDENTITY):
    env = gym.make(f"MiniGrid-DoorKey-{size}x{size}-v0")
    return gym.wrappers.TransformAction(env, permutation.__getitem__, env.action_space)


@cache
def train_source(permutation):
    return ObjectAgent(make_door_key(6, permutation), seed=0).learn(500).state_dict()


def build_library(first=SHUFFLED, second=REVERSED):
    return {"first": train_source(first), "second": train_source(second), "valid": train_source(IDENTITY)}


def measure_success_rate(agent):
    episodes = run_episodes(make_door_key(), agent, range(1000, 1010), MAX_EPISODE_STEPS)
    return np.mean([episode.compute_return() > 0 for episode in episodes])


@pytest.mark.parametrize(
    "permutations",
    [(SHUFFLED, REVERSED), (SHUFFLED, SHUFFLED), (PICKUP_SWAPPED_WITH_TOGGLE, TOGGLE_SWAPPED_WITH_DONE)],
    ids=["distinct", "majority", "rare-actions"],
)
def test_agent_solves_door_key_after_30_steps_despite_permuted_sources(permutations):
    agent = LibraryAgent(env := Recorder(make_door_key()), build_library(*permutations), seed=0).learn(30)
    assert env.steps == 30
    assert measure_success_rate(agent) == 1


def test_agent_uses_only_the_valid_source():
    agent = LibraryAgent(make_door_key(), build_library(SHUFFLED, SHUFFLED), seed=0).learn(30)
    assert agent.choices[-1]["sources"] == {"valid": 1.0}
    assert "refute the rules of first" in agent.explain()


def test_predict_tests_sources_within_an_episode():
    assert measure_success_rate(LibraryAgent(make_door_key(), build_library(), seed=0)) == 1


def test_predict_does_not_change_the_selection():
    agent = LibraryAgent(make_door_key(), build_library(), seed=0)
    explanation = agent.explain()
    measure_success_rate(agent)
    assert agent.explain() == explanation


def test_agent_learns_when_every_source_is_permuted():
    agent = LibraryAgent(make_door_key(), [train_source(SHUFFLED), train_source(REVERSED)], seed=0).learn(500)
    assert measure_success_rate(agent) == 1


def test_empty_library_gives_the_steps_of_object_agent():
    expected = ObjectAgent(make_door_key(), seed=0).learn(100).state_dict()
    state = LibraryAgent(make_door_key(), {}, seed=0).learn(100).state_dict()
    np.testing.assert_equal(state["object_model.0.before"], expected["object_model.0.before"])


def test_loaded_agent_reopens_its_library(tmp_path):
    library = TaskLibrary(tmp_path / "library")
    for name, state in build_library().items():
        library.add(name, state)
    agent = LibraryAgent(make_door_key(), library, seed=0).learn(30)
    agent.save(tmp_path / "agent.npz")
    loaded = LibraryAgent.load(tmp_path / "agent.npz", make_door_key())
    assert (loaded.steps, list(loaded.library), loaded.choices[0]) == (30, list(library), agent.choices[0])
    assert measure_success_rate(loaded.learn(5)) == 1


def test_load_requires_the_saved_prior():
    state = LibraryAgent(make_door_key(), {}, prior=ObjectDynamicsPrior()).state_dict()
    with pytest.raises(ValueError, match="pass it again as prior="):
        LibraryAgent.from_state_dict(state, make_door_key())


def test_agent_loaded_with_empty_library_reports_no_source():
    state = LibraryAgent(make_door_key(), [train_source(IDENTITY)], seed=0).learn(10).state_dict()
    choice = LibraryAgent.from_state_dict(state, make_door_key(), library={}).choices[-1]
    assert (choice["method"], choice["sources"]) == ("alone", {})


def test_evaluate_sources_rejects_prior():
    with pytest.raises(TypeError, match="prior must be None"):
        evaluate_sources(make_door_key(), [train_source(IDENTITY)], 10, prior=ObjectDynamicsPrior())


def test_tabular_source_is_skipped():
    library = {"table": QLearning(gym.make("FrozenLake-v1")).state_dict(), "valid": train_source(IDENTITY)}
    with pytest.warns(SkippedEntryWarning, match="'table'.*ObjectAgent"):
        assert list(LibraryAgent(make_door_key(), library).choices[-1]["sources"]) == ["valid"]


def test_evaluate_sources_ranks_the_valid_source_first():
    table = evaluate_sources(env := Recorder(make_door_key()), build_library(), steps=1000)
    assert env.steps == table["step_count"].sum() == 1000
    assert table.loc["valid", "low"] > table["high"].drop("valid").max()


def test_forecast_returns_refers_to_evaluate_sources():
    with pytest.raises(ValueError, match="evaluate_sources"):
        forecast_returns(train_source(IDENTITY), build_library())
