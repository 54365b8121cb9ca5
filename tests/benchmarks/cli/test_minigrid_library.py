"""The commands that use `LibraryAgent` on MiniGrid, with an object agent as the source."""

import gymnasium as gym
import pytest

from tasklib_agents import ObjectAgent
from tasklib_benchmarks import compare
from tasklib_benchmarks.comparison.jobs import run_lifelong
from tasklib_benchmarks.comparison.settings import RunBudget
from tasklib_benchmarks.comparison.sources import TransferPlan
from tasklib_benchmarks.specs.agents import resolve_agents
from tasklib_benchmarks.specs.tasks import resolve_tasks
from tasklib_similarity import TaskLibrary

SOURCE_ID, TARGET_ID = "minigrid:MiniGrid-Empty-5x5-v0", "minigrid:MiniGrid-Empty-6x6-v0"


@pytest.fixture(scope="module")
def library_path(tmp_path_factory):
    library = TaskLibrary(tmp_path_factory.mktemp("objects"))
    library.add("small", ObjectAgent(gym.make(SOURCE_ID), 0).learn(300).state_dict())
    return library.path


def test_train_uses_object_source(home, tasklib, library_path):
    stdout = tasklib(f"train --task {TARGET_ID} --library {library_path} --steps 10 --out agent.npz")
    assert "small" in stdout
    assert float(stdout.split()[-1].rstrip(".")) > 0.8


def test_library_evaluate_estimates_object_source(tasklib, library_path):
    stdout = tasklib(f"library evaluate {library_path} --task {TARGET_ID} --steps 40")
    (row,) = [line.split() for line in stdout.splitlines() if "small" in line]
    assert float(row[1]) > 0.8


def test_compare_transfers_from_object_library(library_path):
    task = f"{TARGET_ID}(max_steps=40)"
    runs = compare(task, "library", 1, 10, library=library_path, checkpoints=1, workers=1).runs
    assert runs.error.tolist() == ["", ""]
    assert runs.set_index("protocol").initial_return["library"] > 0.7


def test_lifelong_run_transfers_from_previous_object_task():
    tasks, (agent,) = resolve_tasks([SOURCE_ID, TARGET_ID]), resolve_agents("library")
    result = run_lifelong(tasks, agent, [0, 0], RunBudget(300, checkpoints=1), TransferPlan(method=None), [])
    assert result["rows"][1]["initial_return"] > 0.8
