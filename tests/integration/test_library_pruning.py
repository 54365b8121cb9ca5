"""`TaskLibrary.prune`, which selects entries by coverage, and `TaskLibrary.restore`."""

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import QLearning
from tasklib_similarity import TaskLibrary


@pytest.fixture
def library(tmp_path):
    """Five goals in a corridor. The policy for a goal at one end passes through the other goals."""
    library = TaskLibrary(tmp_path / "corridor")
    for x in range(0, 9, 2):
        env = gym.make("tasklib/SimpleGrid-v1", width=9, height=1, goals=[(x, 0)], slip=0, collision_reward=None)
        library.add(f"goal/{x}", QLearning(env, 0).learn(20_000).state_dict())
    return library


def read_entry_files(library):
    return {name: library.get_entry_path(name).read_bytes() for name in library}


def test_prune_keeps_policies_with_max_coverage(library):
    assert library.prune(2) == library.names() == ["goal/0", "goal/8"]


def test_prune_keeps_entry_with_incompatible_space(library):
    library.add("taxi", QLearning(gym.make("Taxi-v4"), 0).learn(500).state_dict())
    assert "taxi" in library.prune(2)


def test_prune_rejects_count_above_library_size(library):
    library.prune(2)
    with pytest.raises(ValueError, match="only 2"):
        library.prune(3)


def test_restore_undoes_repeated_pruning(library):
    expected = read_entry_files(library)
    library.prune(2)
    assert len(library.prune(1)) == len(library) == 1
    assert len(library.restore()) == 4
    assert read_entry_files(library) == expected
    assert not (library.path / "pruned").exists()


def test_restore_does_not_overwrite_new_entry(library):
    library.prune(2)
    library.add("goal/4", {"q": np.ones((9, 4))})
    assert library.restore() == ["goal/2", "goal/6"]
    assert library["goal/4"].keys() == {"q"}
    assert TaskLibrary(library.path / "pruned" / "1").names() == ["goal/4"]
    library.remove("goal/4")
    assert library.restore() == ["goal/4"]


def test_prune_with_delete_leaves_nothing_to_restore(library):
    library.prune(2, delete=True)
    assert (library.restore(), len(library)) == ([], 2)
