"""The agent × task × seed grid of a comparison's jobs."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

from tasklib_benchmarks.comparison.jobs import run_lifelong, run_single_task, warm_up_trial
from tasklib_benchmarks.comparison.settings import ComparisonSettings, TransferProtocol
from tasklib_benchmarks.comparison.sources import TransferPlan
from tasklib_benchmarks.execution.jobs import Job, spawn_seed
from tasklib_benchmarks.source_selection.curriculum import Curriculum
from tasklib_benchmarks.specs.agents import needs_sources
from tasklib_benchmarks.specs.plugins import Plugin
from tasklib_envs import Task

_MAX_KEPT_STATES = 60  # the final state dicts that are kept for the report's distances
_RUN_STREAM = 0

type SeedsByTask = Mapping[str, Sequence[int]]


class PlannedJob(NamedTuple):
    """One agent's job with one seed, on one task, or on all tasks if the protocol is "lifelong"."""

    job: Job
    tasks: Sequence[Task]
    agent: str
    seed_index: int
    protocol: TransferProtocol


def derive_task_seeds(tasks: Sequence[Task], settings: ComparisonSettings) -> SeedsByTask:
    """Derive the seeds from each task's name, so that adding a task changes no other task's seeds."""
    return {
        task.name: [spawn_seed(settings.seed, _RUN_STREAM, i, *task.name.encode()) for i in range(settings.seeds)]
        for task in tasks
    }


def plan_jobs(
    tasks: Sequence[Task],
    agents: Sequence[Plugin],
    settings: ComparisonSettings,
    plan: TransferPlan,
    curriculum: Curriculum,
) -> list[PlannedJob]:
    planned_jobs = list(_plan_single_task_jobs(tasks, agents, settings, plan))
    if settings.transfer.lifelong:
        planned_jobs += _plan_lifelong_jobs(curriculum, agents, settings, plan)
    return planned_jobs


def _list_single_task_protocols(agent: Plugin, protocol: TransferProtocol) -> list[TransferProtocol]:
    has_sources = protocol in ("source", "library")
    if not needs_sources(agent):
        return ["scratch", protocol] if has_sources else ["scratch"]
    if not has_sources:
        raise ValueError(f"{agent.label} cannot learn without sources: give it a source or a library")
    return [protocol]


def _plan_single_task_jobs(
    tasks: Sequence[Task], agents: Sequence[Plugin], settings: ComparisonSettings, plan: TransferPlan
) -> Iterator[PlannedJob]:
    seeds, budget = derive_task_seeds(tasks, settings), settings.budget
    tasks_with_states = {task.name for task in tasks[: max(_MAX_KEPT_STATES // len(agents), 1)]}
    for task, agent in product(tasks, agents):
        for protocol in _list_single_task_protocols(agent, settings.transfer.protocol):
            for seed_index, seed in enumerate(seeds[task.name]):
                job = Job(
                    run_single_task,
                    task=task,
                    agent=agent,
                    seed=seed,
                    budget=budget,
                    plan=None if protocol == "scratch" else plan,
                    keep_state=seed_index == 0 and task.name in tasks_with_states,
                )
                job = job.with_warm_up(partial(warm_up_trial, task, agent, budget))
                yield PlannedJob(job, [task], agent.label, seed_index, protocol)


def _plan_lifelong_jobs(
    curriculum: Curriculum, agents: Sequence[Plugin], settings: ComparisonSettings, plan: TransferPlan
) -> Iterator[PlannedJob]:
    tasks, probes = curriculum
    seeds, budget = derive_task_seeds(tasks, settings), settings.budget
    for agent, seed_index in product(agents, range(settings.seeds)):
        run_seeds = [seeds[task.name][seed_index] for task in tasks]
        job = Job(run_lifelong, tasks=tasks, agent=agent, seeds=run_seeds, budget=budget, plan=plan, probes=probes)
        job = job.with_warm_up(partial(warm_up_trial, tasks[0], agent, budget))
        yield PlannedJob(job, tasks, agent.label, seed_index, "lifelong")
