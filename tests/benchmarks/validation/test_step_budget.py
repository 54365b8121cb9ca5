"""A run that takes far fewer steps than its budget fails, in every command."""

from pathlib import Path

import pytest

from tasklib_benchmarks.comparison.settings import RunBudget
from tasklib_benchmarks.comparison.trial import ComparisonTrial
from tasklib_benchmarks.specs.agents import resolve_agents
from tasklib_benchmarks.specs.tasks import resolve_tasks
from tasklib_benchmarks.training.libraries import train_library_entry
from tasklib_benchmarks.transfer_matrices.jobs import SourceTraining

AGENT = "mine.py:Mine(fault=lazy)"  # It takes 10 steps.

MESSAGE = "took 10 of its budget of 14 steps"


@pytest.fixture
def task_and_agent(home):
    return resolve_tasks("map.txt")[0], resolve_agents(AGENT)[0]


def run_trial(task, agent, steps):
    trial = ComparisonTrial(task, 0, RunBudget(steps))
    return trial.run(agent.load()(trial.env, 0, **agent.params))


def test_comparison_run_fails_below_three_quarters_of_its_budget(task_and_agent):
    with pytest.raises(ValueError, match=MESSAGE):
        run_trial(*task_and_agent, steps=14)


def test_comparison_run_may_round_its_budget_down(task_and_agent):
    assert run_trial(*task_and_agent, steps=13)["steps"] == 10


def test_matrix_training_fails_below_budget(task_and_agent):
    with pytest.raises(ValueError, match=MESSAGE):
        SourceTraining(*task_and_agent, steps=14, root_seed=0).run()


def test_library_training_fails_below_budget(task_and_agent):
    with pytest.raises(ValueError, match=MESSAGE):
        train_library_entry(*task_and_agent, steps=14, seed=0)


def test_train_command_fails_and_writes_nothing(home, tasklib):
    assert MESSAGE in tasklib(f"train --task map.txt --agent {AGENT} --steps 14 --out agent.npz")
    assert not Path("agent.npz").exists()
