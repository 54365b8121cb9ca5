"""Probes: short exploratory runs in a task, from which sources are ranked and transfer matrices are forecast."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tasklib_agents import PrioritizedSweeping, collect
from tasklib_agents.base.encoding import create_encoder
from tasklib_benchmarks.execution.jobs import Job, spawn_seed
from tasklib_benchmarks.execution.runner import Runner
from tasklib_envs import Recorder, Task
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_envs.core.seeding import seed_global_generators
from tasklib_similarity.coverage.probes import ProbedTasks
from tasklib_similarity.data.state_dicts import MODEL_KEYS, StateDict
from tasklib_similarity.data.task_kind import TaskKind, detect_env_kind

MIN_PROBE_STEPS = 200
_EXTENSION_DIVISOR = 10  # A goal search extends the probe by a tenth of its steps at a time.
_PROBE_STREAM = 3


def run_probe(
    env: Env, steps: int, seed: int, *, max_goal_search_steps: int = 0, include_values: bool = True
) -> StateDict:
    """Explore `env`, and return a state dict of the transitions.

    A continuous task is explored at random. Any other is explored by prioritized sweeping, whose optimistic initial
    values make it try every reachable action.

    Args:
        env: the task. It must be a `Recorder` if `max_goal_search_steps` is positive.
        steps: the minimum number of env steps.
        seed: the seed of the exploration.
        max_goal_search_steps: sweeping continues until an episode succeeds, or `env` has taken this many steps.
        include_values: whether the result of sweeping includes its action values.
    """
    if detect_env_kind(env) is TaskKind.CONTINUOUS:
        return collect(env, None, steps, seed)
    explorer = PrioritizedSweeping(env, seed).learn(steps)
    if max_goal_search_steps:
        assert isinstance(env, Recorder)
        while env.steps < max_goal_search_steps and not env.episodes["success"].any():
            extension = max(MIN_PROBE_STEPS, env.steps // _EXTENSION_DIVISOR)
            explorer.learn(min(extension, max_goal_search_steps - env.steps))
    return explorer.state_dict() if include_values else explorer.build_task_state()


@dataclass(frozen=True)
class Probe:
    """The arguments of a probe of a tabular task, so that it can be repeated exactly."""

    task: Task
    steps: int
    seed: int

    @classmethod
    def from_root_seed(cls, task: Task, steps: int, root_seed: int) -> Probe:
        return cls(task, steps, spawn_seed(root_seed, _PROBE_STREAM, *task.name.encode()))

    def run(self, env: Env) -> StateDict:
        """Run the probe in `env`, and return its metadata and the arrays of its empirical model."""
        with seed_global_generators(self.seed):
            state = run_probe(env, self.steps, self.seed, include_values=False)
        return {key: value for key, value in state.items() if key in MODEL_KEYS or not isinstance(value, np.ndarray)}


def can_be_probed(task: Task) -> bool:
    """Return whether the task's observations and actions are finite, so that transition counts form a model."""
    with task.make() as env:
        try:
            create_encoder(env)
        except TypeError:
            return False
    return True


def forecast_matrix(runner: Runner, probes: Sequence[Probe]) -> Array:
    """Forecast the `[n_sources, n_targets]` returns, as `ProbedTasks.compute_returns` does."""
    return _run_forecast_job(runner, probes, ProbedTasks.compute_returns)


def forecast_value_gaps(runner: Runner, probes: Sequence[Probe]) -> Array:
    return _run_forecast_job(runner, probes, ProbedTasks.compute_value_gaps)


def _run_forecast_job(runner: Runner, probes: Sequence[Probe], compute_matrix: Callable[[ProbedTasks], Array]) -> Array:
    (result,) = runner.collect_results(
        [Job(_compute_forecast_matrix, probes=probes, compute_matrix=compute_matrix)], "Probing every task"
    )
    return np.asarray(result["matrix"])


def _compute_forecast_matrix(
    probes: Sequence[Probe], compute_matrix: Callable[[ProbedTasks], Array]
) -> dict[str, Array]:
    return {"matrix": compute_matrix(ProbedTasks([probe.run(probe.task.make()) for probe in probes]))}
