"""The `tasklib library` commands."""

import math
import shutil
from pathlib import Path

import gymnasium as gym
import pytest

from tasklib_agents import PrioritizedSweeping
from tasklib_similarity import TaskLibrary

pytestmark = pytest.mark.usefixtures("reuse_workers", "skip_figure_rendering")
BUILD_COMMAND = "library build lib --task moving-goal(size=14) --steps 300000"


def test_entries_show_their_returns(home, tasklib):
    Path("row.txt").write_text("S...G")
    stdout = tasklib("library build rows --task row.txt(slip=0,step_reward=-0.125) --steps 5000")
    assert "5,000   0.625    0.625" in stdout
    library = TaskLibrary("rows")
    env = gym.make("tasklib/SimpleGrid-v1", layout=["S.G"], slip=0, step_reward=-0.25)
    library.add("manual", PrioritizedSweeping(env, 0).learn(100).state_dict())
    assert "about 0.75" in tasklib("library list rows")


def test_variants_of_several_maps_are_named_by_goal(home, tasklib):
    Path("hall.txt").write_text("S..G\n")
    tasklib("library build lib --task map.txt --task hall.txt --variants 2 --steps 1000")
    assert TaskLibrary("lib").names()[:2] == ["hall-goal-1-0", "hall-goal-2-0"]


def test_compare_rejects_library_of_other_spaces(library, tasklib, capsys):
    tasklib("compare --task FrozenLake-v1 --library lib --agent library --seeds 1 --steps 100")
    assert "no source is readable and has this task's 16 states" in capsys.readouterr().out


@pytest.fixture(scope="module")
def built_library(tmp_path_factory, enter_project, run_command):
    """The directory that `BUILD_COMMAND` writes, and its stdout."""
    with enter_project(tmp_path_factory.mktemp("library")) as directory:
        return directory / "lib", run_command(BUILD_COMMAND)[1]


@pytest.fixture
def library(built_library, home):
    return TaskLibrary(shutil.copytree(built_library[0], home / "lib"))


def get_modified_times():
    return {path: path.stat().st_mtime_ns for path in Path("lib").glob("*.npz")}


def test_build_prints_entry_count(built_library):
    assert "5 entries" in built_library[1]


def test_repeated_build_keeps_entries(library, tasklib):
    modified_times = get_modified_times()
    assert "5 entries" in tasklib(BUILD_COMMAND)
    assert get_modified_times() == modified_times


def test_build_with_other_seed_is_rejected(library, tasklib):
    modified_times = get_modified_times()
    assert "already has an entry" in tasklib(f"{BUILD_COMMAND} --seed 1")
    assert get_modified_times() == modified_times


def test_agent_trained_from_library_ranks_a_nearest_goal_first(library, tasklib):
    stdout = tasklib("train --task moving-goal(size=14) --library lib --steps 1500 --out new.npz")
    assert "plans with the models of" in stdout
    nearest = tasklib("library rank lib new.npz --top 1").split()[-2]
    goals = {name: state["task"]["params"]["goals"][0] for name, state in library.items()}
    assert nearest in sorted(goals, key=lambda name: math.dist(goals[name], (12, 1)))[:2]  # These two nearly tie.


def test_cluster_lists_every_entry(library, tasklib):
    stdout = tasklib("library cluster lib --out new/tree.png")
    assert all(name in stdout for name in library)


def test_list_reports_damaged_file(library, tasklib):
    Path("lib/broken.npz").write_text("not a state")
    assert "broken.npz is damaged" in tasklib("library list lib")


def test_build_repairs_damaged_entry_only_with_replace(library, tasklib):
    contents = (path := library.get_entry_path(library.names()[0])).read_bytes()
    path.write_bytes(contents[:9000] + b"damage" + contents[9006:])
    Path("lib/broken.npz").write_text("not a state")
    assert "is damaged" in tasklib(BUILD_COMMAND)
    tasklib(f"{BUILD_COMMAND} --replace")
    assert list(TaskLibrary("lib").damaged()) == ["broken"]
