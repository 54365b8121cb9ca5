"""Importing and compiling before a job starts, so that neither counts toward its timeout."""

from contextlib import suppress
from functools import partial

from tasklib_benchmarks.evaluation.evaluators import make_env_and_evaluator
from tasklib_benchmarks.execution.jobs import Job
from tasklib_benchmarks.execution.runner import Runner
from tasklib_benchmarks.specs.agent_adapters import as_storable
from tasklib_benchmarks.specs.agents import create_agent, is_deep, is_tabular, requires_library
from tasklib_benchmarks.specs.plugins import Plugin
from tasklib_envs import Task
from tasklib_envs.suites.task import SIMPLE_GRID

_WARM_UP_STEPS = 100
_BUILT_IN_TASKS = (Task("compiled", SIMPLE_GRID, {"layout": ["S.G"]}), Task("python", "FrozenLake-v1"))
_warmed_up_agents: set[str] = set()


def warm_up_agent(agent: Plugin, task: Task) -> None:
    """Import a deep agent's libraries, or compile a tabular agent's loop by training a temporary agent briefly."""
    if is_deep(agent):
        import tasklib_agents.sb3  # noqa: F401
    elif is_tabular(agent) and not requires_library(agent):
        learner = create_agent(agent, task.make(), 0)
        learner.learn(_WARM_UP_STEPS)
        as_storable(learner, agent.label).state_dict()


def add_warm_up(runner: Runner, agent: Plugin, job: Job) -> Job:
    """Return `job`, preceded by a warm-up of `agent` if `runner` has a timeout."""
    return job if runner.timeout is None else job.with_warm_up(partial(_warm_up_on_built_in_tasks, agent))


def _warm_up_on_built_in_tasks(agent: Plugin) -> None:
    """Warm up the agent and the solver once in this process, without running a user's env, which may hang."""
    if repr(agent) in _warmed_up_agents:
        return
    _warmed_up_agents.add(repr(agent))
    for task in _BUILT_IN_TASKS:
        _ = make_env_and_evaluator(task, 0)[1].threshold
        with suppress(Exception):  # The agent may support only the user's tasks.
            warm_up_agent(agent, task)
