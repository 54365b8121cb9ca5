import numpy as np
import pytest

from tasklib_agents import QLearning
from tasklib_similarity import NoEvidenceWarning, SkippedEntryWarning, TaskLibrary, distances


def build_state(value):
    return {"q": np.full((5, 2), float(value))}


@pytest.fixture
def library(tmp_path):
    library = TaskLibrary(tmp_path / "library")
    for value in (0, 1, 2, 10, 11, 12):
        library.add(f"task {value}", build_state(value), task={"level": value})
    return library


def test_add_rejects_existing_name(library):
    with pytest.raises(ValueError, match="already has"):
        library.add("task 1", build_state(7))


def test_add_stores_task_description(library):
    assert library["task 1"]["task"] == {"level": 1}


def test_rank_reflects_replaced_and_removed_entries(library):
    library.replace("task 0", build_state(9))
    library.remove("task 10")
    assert TaskLibrary(library.path).rank(build_state(9.5), "q")[:2] == [("task 0", 0.25), ("task 11", 2.25)]


def test_removed_entry_raises_key_error(library):
    library.remove("task 10")
    with pytest.raises(KeyError, match="task 10"):
        library["task 10"]


def test_replace_with_invalid_table_leaves_entry_unchanged(library):
    with pytest.raises(ValueError, match="NaN"):
        library.replace("task 1", build_state(np.nan))
    assert library["task 1"]["q"][0, 0] == 1


def test_prune_keeps_the_medoid_of_each_cluster(library):
    assert library.prune(2) == list(library) == ["task 1", "task 11"]


def test_prune_into_directory_leaves_library_unchanged(library, tmp_path):
    library.prune(2, into=tmp_path / "small")
    assert (len(library), list(TaskLibrary(tmp_path / "small"))) == (6, ["task 1", "task 11"])


def test_rank_skips_damaged_and_incompatible_entries_with_warnings(library):
    path = library.path / "task%201.npz"
    path.write_bytes(path.read_bytes()[:100])
    library.add("other space", {"q": np.zeros((9, 9))})
    with pytest.warns(SkippedEntryWarning) as records:
        assert len(library.rank(build_state(0), "q")) == 5
    assert "'other space'" in str(records[0].message)
    assert "'task 1'" in str(records[1].message)
    assert list(library.damaged()) == ["task 1"]


@pytest.fixture
def grid_library(tmp_path, sources):
    library = TaskLibrary(tmp_path)
    for name, state in sources.items():
        library.add(name, state)
    return library


@pytest.fixture(scope="module")
def target_state(make_grid):
    return QLearning(make_grid((9, 2)), 0, gamma=0.9).learn(20_000).state_dict()


def test_entry_keeps_the_agents_task_description(grid_library):
    assert grid_library["north-east"]["task"]["params"]["goals"] == [[10, 1]]


def test_rank_without_target_steps_returns_nan_for_every_entry(grid_library, make_grid, sources):
    with pytest.warns(NoEvidenceWarning, match="no step"):
        ranking = grid_library.rank(QLearning(make_grid((9, 3))).state_dict())
    assert [name for name, value in ranking if np.isnan(value)] == sorted(sources)


def test_forecast_ranking_equals_in_memory_distances(grid_library, target_state, sources):
    states = [{key: value for key, value in state.items() if key != "usual_next"} for state in sources.values()]
    expected = dict(zip(sources, distances(target_state, states, "forecast"), strict=True))
    assert dict(grid_library.rank(target_state)) == pytest.approx(expected)


def test_forecast_ranking_tolerates_corrupted_transitions(grid_library, target_state):
    path = grid_library.get_entry_path("south-west")
    contents = bytearray(path.read_bytes())
    contents[contents.index(b"transitions.npy") + 500] ^= 1
    path.write_bytes(contents)
    with pytest.warns(SkippedEntryWarning, match="south-west"):
        assert grid_library.rank(target_state)[0][0] == "north-east"
