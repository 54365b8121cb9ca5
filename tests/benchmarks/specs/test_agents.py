"""Resolving agent specs, and validating their settings."""

import re
import sys
from functools import partial
from pathlib import Path

import pytest

from tasklib_agents import QLearning
from tasklib_benchmarks import compare
from tasklib_benchmarks.comparison.jobs import run_single_task
from tasklib_benchmarks.comparison.settings import RunBudget
from tasklib_benchmarks.execution.runner import Runner
from tasklib_benchmarks.specs.agents import resolve_agents
from tasklib_envs import Task


@pytest.mark.parametrize("name", ["sb3:TQC", "sb3:Undefined", "SB3:ppo"])
def test_unknown_sb3_algorithm_error_lists_known_algorithms(name):
    with pytest.raises(ValueError, match=f"unknown agent '{name}': choose from sb3:DQN, sb3:PPO"):
        resolve_agents(name)


def test_sb3_algorithm_class_is_rejected_as_factory():
    with pytest.raises(TypeError, match=r"takes \(policy, env\)"):
        resolve_agents("stable_baselines3:PPO")


def test_missing_module_raises_module_not_found():
    with pytest.raises(ModuleNotFoundError, match="no_such_package"):
        resolve_agents("no_such_package:Agent")


def test_example_in_unknown_algorithm_error_runs(home):
    with pytest.raises(ValueError, match="unknown agent") as error:
        resolve_agents("sb3:TQC")
    *source_lines, agent_name = re.findall("`(.*?)`", str(error.value))
    Path(agent_name.partition(":")[0]).write_text("\n".join(source_lines))
    task = Task("pendulum", "Pendulum-v1", {"max_episode_steps": 2})
    result = run_single_task(
        task, resolve_agents(agent_name)[0], 0, RunBudget(4, checkpoints=1), None, keep_state=False
    )
    assert result["rows"][0]["steps"] == 4


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        ("q-learning(epsilom=0.1)", "QLearning has no setting 'epsilom'"),
        ({"use": "library", "params": {"patients": 2}}, "LibraryAgent has no setting 'patients'"),
        (partial(QLearning, gama=0.9), "QLearning has no setting 'gama'"),
        ("objects(modle=None)", "ObjectAgent has no setting 'modle'"),
        ("sarsa(epsilon=7)", "epsilon must be"),
    ],
)
def test_invalid_agent_setting_is_rejected_before_any_job(agent, message, monkeypatch):
    monkeypatch.setattr(Runner, "iterate_outcomes", lambda *_: pytest.fail("a run was started"))
    with pytest.raises((TypeError, ValueError), match=message):
        compare("FrozenLake-v1", ["dyna-q", agent])


def test_constructor_and_subclass_keywords_are_accepted():
    class NoiseQLearning(QLearning):
        def __init__(self, env, seed, **settings):
            super().__init__(env, seed, epsilon=settings["noise"])

    assert resolve_agents(["tpm(model=None, patience=2)", "library(mapping=None)", partial(NoiseQLearning, noise=0.1)])


def test_missing_extra_error_names_install_command(home, tasklib, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "tasklib_agents.sb3", raising=False)
    assert 'pip install ".[sb3]"' in tasklib("compare --task map.txt --agent sb3:DQN")


@pytest.mark.parametrize("setting", ["prior", "planner", "budget"])
def test_library_agent_accepts_settings_of_every_task_kind(setting):
    assert resolve_agents(f"library({setting}=None)")[0].params == {setting: None}
