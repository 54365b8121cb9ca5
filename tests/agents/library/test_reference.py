import shutil

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import LibraryAgent, PrioritizedSweeping, collect
from tasklib_similarity import TaskLibrary, TaskMap


def make_grid():
    return gym.make("tasklib/SimpleGrid-v1", layout=["S....", ".##..", "....G"], slip=0)


def make_mountain_car():
    return gym.make("MountainCar-v0")


def build_source(make_env, seed):
    if make_env is make_mountain_car:
        return collect(make_mountain_car(), None, 60, seed)
    return PrioritizedSweeping(make_grid(), seed).learn(1000).state_dict()


@pytest.fixture(params=[make_grid, make_mountain_car])
def make_env(request):
    return request.param


@pytest.fixture
def library(make_env, tmp_path):
    library = TaskLibrary(tmp_path / "library")
    library.add("first", build_source(make_env, 0))
    library.add("second", build_source(make_env, 1))
    return library


@pytest.fixture
def agent(make_env, library):
    return LibraryAgent(make_env(), library, seed=0).learn(12 if make_env is make_grid else 0)


def corrupt_array(library):
    contents = bytearray(library.get_entry_path("first").read_bytes())
    contents[contents.index(b"\x93NUMPY") + 130] ^= 1
    library.get_entry_path("first").write_bytes(contents)


@pytest.mark.parametrize("is_saved_after_change", [False, True])
@pytest.mark.parametrize(
    ("change_library", "expected_message"),
    [
        (lambda library: shutil.rmtree(library.path), "moved or deleted"),
        (lambda library: library.remove("first"), "'first' is missing"),
        (lambda library: library.replace("first", library["second"]), "'first' is changed"),
        (lambda library: library.get_entry_path("first").write_bytes(b""), "'first' is unreadable"),
        (corrupt_array, "'first' is unreadable"),
    ],
)
def test_load_reports_a_changed_library(
    make_env, library, agent, change_library, expected_message, is_saved_after_change
):
    state = agent.state_dict()
    change_library(library)
    with pytest.raises((ValueError, FileNotFoundError), match=f"{expected_message}.*library="):
        LibraryAgent.from_state_dict(agent.state_dict() if is_saved_after_change else state, make_env())


def test_load_accepts_added_and_identically_rewritten_entries(make_env, library, agent):
    state = agent.state_dict()
    library.add("third", library["second"])
    library.replace("first", library["first"])
    assert len(LibraryAgent.from_state_dict(state, make_env()).library) == 3


def test_explicit_library_is_recorded_by_the_next_save(make_env, library, agent):
    state = agent.state_dict()
    library.remove("first")
    state = LibraryAgent.from_state_dict(state, make_env(), library=library.path).state_dict()
    assert list(LibraryAgent.from_state_dict(state, make_env()).library) == ["second"]


@pytest.mark.parametrize("make_env", [make_grid])
class TestTabularAgent:
    def test_moved_library_resumes_exactly_from_its_new_path(self, library, agent, tmp_path):
        state, expected_q = agent.state_dict(), agent.learn(40).q
        new_path = library.path.rename(tmp_path / "moved")
        loaded = LibraryAgent.from_state_dict(state, make_grid(), library=new_path)
        np.testing.assert_array_equal(loaded.learn(40).q, expected_q)

    def test_different_library_is_searched_at_the_next_revision(self, library, agent):
        loaded = LibraryAgent.from_state_dict(agent.state_dict(), make_grid(), library={"new": library["first"]})
        assert list(loaded.learn(10).choices[-1]["sources"]) == ["new"]

    def test_file_without_checksums_reports_a_missing_entry(self, library, agent):
        state = agent.state_dict()
        del state["library"]["checksums"]
        library.remove("first")
        with pytest.raises(ValueError, match="'first' is missing"):
            LibraryAgent.from_state_dict(state, make_grid())

    def test_library_emptied_before_the_first_search_is_reported(self, library):
        state = LibraryAgent(make_grid(), library).state_dict()
        for name in library:
            library.remove(name)
        with pytest.raises(ValueError, match="it is empty"):
            LibraryAgent.from_state_dict(state, make_grid())

    def test_omitted_mapping_is_reported(self, library):
        state = LibraryAgent(make_grid(), library, mapping=TaskMap(actions=[1, 0, 2, 3])).state_dict()
        with pytest.raises(ValueError, match="mapping="):
            LibraryAgent.from_state_dict(state, make_grid())
