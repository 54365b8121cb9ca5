"""The sample-efficiency benchmark's job, held-out targets and libraries."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tasklib_agents import AGENTS, Agent, transfer
from tasklib_agents.baselines.pooled_explorer import PooledExplorer
from tasklib_benchmarks.evaluation.evaluators import ModelEvaluator
from tasklib_benchmarks.evaluation.metrics import measure_steps_to_converge
from tasklib_benchmarks.execution.file_sets import FileSet
from tasklib_benchmarks.experiments.baselines import POOLED_EXPLORER, AgentSettings
from tasklib_benchmarks.experiments.context import ExperimentContext, ExperimentScale, load_library_entries
from tasklib_benchmarks.specs.plugins import has_parameter
from tasklib_envs import Recorder, Task, suite
from tasklib_similarity import TaskMap, distances
from tasklib_similarity.data.state_dicts import StateDict

FAMILIES = ("moving-goal", "goal-and-obstacles")
_AGENTS: dict[str, Callable[..., Agent]] = {**AGENTS, POOLED_EXPLORER: PooledExplorer}
_MODEL_FREE_AGENTS = ("q-learning", "prql", "bayesian-reuse")
_HINDSIGHT_CANDIDATE_COUNT = 3  # the sources with the lowest d_P to the optimal policy
_MODEL_BASED_STEP_DIVISOR = 12  # model-based agents need far fewer steps, at a far higher cost per step
_MIN_STEPS_DIVISOR = 1200  # every run takes at least `max_steps` divided by this
QUICK_SOURCE_COUNT = 4
MAX_SLOWDOWN = 2.0  # the convergence criterion: mean episode length relative to the optimal policy's


def get_benchmark_scale(context: ExperimentContext) -> ExperimentScale:
    """Return `context.scale`, reduced further in a quick run, since planning time grows steeply with the grid."""
    if not context.quick:
        return context.scale
    return replace(context.scale, grid_size=12, full_steps=500_000, max_steps=300_000, seed_count=1)


def sample_held_out_targets(
    context: ExperimentContext, family: str, purpose: str, count: int
) -> list[tuple[Task, int]]:
    """Sample `count` pairs of a new target and a seed. Each `purpose`, such as tuning, has its own targets."""
    size, seeds = get_benchmark_scale(context).grid_size, context.spawn_seeds(purpose, count)
    if family == "goal-and-obstacles":
        return [(suite(family, size=size, seed=seed, n_library=0, n_targets=1)[0], seed) for seed in seeds]
    tasks = suite(family, size=size)
    layout = tasks[0].make().get_wrapper_attr("layout")
    is_suite_goal = layout.create_mask(task.params["goals"][0] for task in tasks)
    free_cells = np.argwhere(~layout.walls & ~is_suite_goal)[:, ::-1]  # as (x, y)
    goals = [free_cells[np.random.default_rng(seed).choice(len(free_cells))].tolist() for seed in seeds]
    return [
        (replace(tasks[0], name=f"goal-{x}-{y}", params=tasks[0].params | {"goals": [[x, y]]}), seed)
        for (x, y), seed in zip(goals, seeds, strict=True)
    ]


def list_source_tasks(context: ExperimentContext, family: str) -> Sequence[Task]:
    tasks = suite(family, size=get_benchmark_scale(context).grid_size).library
    return context.truncate_if_quick(tasks, QUICK_SOURCE_COUNT)


def train_benchmark_library(context: ExperimentContext, family: str) -> FileSet:
    return context.train_library(family, list_source_tasks(context, family), get_benchmark_scale(context).full_steps)


def build_target_axis(targets: Iterable[tuple[Task, int]]) -> dict[int, dict[str, object]]:
    """Return the axis of `build_job_grid` that passes each `(task, seed)` to `measure_convergence`."""
    return {index: {"task": task, "seed": seed} for index, (task, seed) in enumerate(targets)}


def measure_convergence(
    task: Task,
    seed: int,
    settings: AgentSettings,
    source_selection: str | None,
    library: FileSet | None,
    max_steps: int,
    slowdowns: list[float],
    should_permute_states: bool = False,
) -> dict[str, object]:
    """Measure, for each of `slowdowns`, the steps until the episode length stays within that factor of the optimum.

    `settings` and `source_selection` are a `BaselineSpec`'s. `should_permute_states` permutes each source's states
    first, which makes the library unrelated to the task.
    """
    options = dict(settings)
    name, method = options.pop("agent"), options.pop("method", "direct")
    score, rng = ModelEvaluator(task.make()), np.random.default_rng(seed)
    entries: Mapping[str, StateDict] = {} if library is None else load_library_entries(library)
    if should_permute_states:
        entries = {key: _permute_states(state, rng) for key, state in entries.items()}
    sources = list(entries.values())
    if options.pop("as_learned", False):
        sources = [{**source, "gamma": options["gamma"]} for source in sources]
    factory = _AGENTS[name]
    if has_parameter(factory, "library"):
        options["library"] = entries
    step_limit = max_steps if name in _MODEL_FREE_AGENTS else max_steps // _MODEL_BASED_STEP_DIVISOR
    outcomes = []
    for selected_sources in _list_source_candidates(source_selection, sources, score, rng):
        env = Recorder(task.make())
        agent = factory(env, seed=seed, **options)
        if selected_sources:
            transfer(agent, selected_sources, method)
        outcomes.append(
            measure_steps_to_converge(
                agent, env, score, slowdowns, min_steps=max_steps // _MIN_STEPS_DIVISOR, max_steps=step_limit
            )
        )
    best_costs = min(outcomes, key=lambda costs: (costs[0].censored, costs[0].value))
    return {"steps": [cost.value for cost in best_costs], "censored": [cost.censored for cost in best_costs]}


def _permute_states(state: StateDict, rng: np.random.Generator) -> StateDict:
    return TaskMap(states=rng.permutation(len(state["q"])).argsort()).apply(state, state)


def _list_source_candidates(
    source_selection: str | None, sources: list[StateDict], score: ModelEvaluator, rng: np.random.Generator
) -> list[list[StateDict]]:
    """List the candidate sets of sources. The agent runs once from each, and its best run is reported."""
    if source_selection == "all":
        return [sources]
    if source_selection == "random":
        return [[sources[rng.integers(len(sources))]]]
    if source_selection == "hindsight":
        nearest = np.argsort(distances({"q": score.model.solution.q}, sources, "p"))[:_HINDSIGHT_CANDIDATE_COUNT]
        return [[sources[i]] for i in nearest]
    return [[]]
