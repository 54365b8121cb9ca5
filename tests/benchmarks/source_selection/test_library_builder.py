"""Building a library of all tasks, or of selected ones."""

import pytest

from tasklib_benchmarks import build_chosen_library, build_library
from tasklib_benchmarks.execution.failures import JobError
from tasklib_benchmarks.execution.runner import Runner
from tasklib_envs import Task
from tasklib_envs.suites.task import SIMPLE_GRID
from tasklib_similarity import TaskLibrary

pytestmark = pytest.mark.usefixtures("reuse_workers")


@pytest.fixture(scope="module")
def runner():
    with Runner(workers=1, progress=False) as runner:
        yield runner


def make_corridor(goal):
    """Return a corridor with a central start, so the policies for the two ends pass through every goal."""
    params = {"width": 9, "height": 1, "goals": [[goal, 0]], "starts": [[4, 0]], "slip": 0, "collision_reward": None}
    return Task(f"to-{goal}", SIMPLE_GRID, params | {"max_episode_steps": 30})


def test_reordered_or_added_tasks_keep_existing_entries(tmp_path, runner):
    library = build_library(tmp_path, [make_corridor(0), make_corridor(8)], steps=500, runner=runner)
    modified_times = [library.get_entry_path(name).stat().st_mtime_ns for name in ("to-0", "to-8")]
    build_library(tmp_path, [make_corridor(2), make_corridor(8), make_corridor(0)], steps=500, runner=runner)
    assert [library.get_entry_path(name).stat().st_mtime_ns for name in ("to-0", "to-8")] == modified_times


def test_probes_select_both_ends_and_larger_budget_extends_library(tmp_path, runner):
    tasks = [make_corridor(goal) for goal in (0, 1, 2, 3, 5, 6, 7, 8)]
    result = build_chosen_library(tmp_path, tasks, 2, steps=5000, probe=300, runner=runner)
    assert result.library.names() == ["to-0", "to-8"]
    assert (result.chosen.coverage, result.training_steps, result.probe_steps) == ([0.5, 1], 10_000, 2400)
    assert result.chosen.next_gain == pytest.approx(0)
    extended = build_chosen_library(tmp_path, tasks[::-1], 3, steps=5000, runner=runner)
    assert [extended.names[index] for index in extended.chosen[:2]] == ["to-0", "to-8"]
    assert len(extended.library) == 3


def test_budget_is_spent_on_tasks_that_succeed(write_bandits):
    tasks = write_bandits(-5, -3, 1)
    with Runner(workers=1, progress=False) as runner, pytest.raises(JobError, match=r"reward=-3\).*cannot step"):
        build_chosen_library("library", tasks, 2, "mine.py:Mine", 20, runner=runner)
    assert TaskLibrary("library").names() == [tasks[0], tasks[2]]
