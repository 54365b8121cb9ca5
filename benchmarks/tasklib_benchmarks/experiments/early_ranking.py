"""Each measure's rank correlation with d_T, as a function of the steps taken in the target."""

import warnings
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from tasklib_agents import QLearning, rehearse
from tasklib_benchmarks.execution.file_sets import FileSet
from tasklib_benchmarks.experiments.base import Experiment, JobBatch, JobOutputs, build_job_grid
from tasklib_benchmarks.experiments.context import ExperimentContext, ExperimentScale, load_library_entries
from tasklib_benchmarks.experiments.table_one import MEASURE_LABELS
from tasklib_benchmarks.experiments.transfer_costs import (
    TransferProblem,
    build_transfer_cost_jobs,
    compute_mean_costs,
    summarize_transfer_costs,
)
from tasklib_benchmarks.reporting.document import PAGE_WIDTH, Plot, Section, Table, escape_label
from tasklib_benchmarks.reporting.statistics import compute_spearman, estimate_median
from tasklib_benchmarks.specs.plugins import Plugin, resolve_plugins
from tasklib_envs import Task
from tasklib_envs.arrays import Array
from tasklib_envs.suites.task import SIMPLE_GRID
from tasklib_similarity import MEASURES, NoEvidenceWarning, distances
from tasklib_similarity.data.state_dicts import StateDict

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_METHODS = ("direct", "memory-guided")
_FAST_MEASURES, _SLOW_MEASURES, _SLOW_SEED_COUNT = ("forecast", "q", "p", "r"), ("regret", "lipschitz"), 3
_STAGE_FRACTIONS = (0.01, 1 / 30, 0.1, 1, 10)  # of `partial_steps`
_REHEARSED_STAGE = _STAGE_FRACTIONS.index(0.1)
_REHEARSAL_STEP_DIVISOR = 3  # a simulated run by time is censored at a third of `max_steps`
_SMALL_ROOM, _QUICK_SMALL_ROOM_SOURCE_COUNT = "small-room", 3


class EarlyRankingResults(TypedDict):
    steps: list[int]  # by stage
    rho: dict[str, dict[str, list[list[float]]]]  # by transfer method, measure, seed and stage
    no_evidence: Array  # by stage, the number of seeds
    d_T: dict[str, Array]  # by transfer method and source
    rehearsal: list[float]  # ρ by seed


class EarlyRankingExperiment(Experiment[dict[str, EarlyRankingResults]]):
    def build_jobs(self, context: ExperimentContext, outputs: JobOutputs) -> Iterator[JobBatch]:
        slow_seed_count = 1 if context.quick else _SLOW_SEED_COUNT
        for problem in _build_problems(context):
            for method in _METHODS:
                yield build_transfer_cost_jobs(context, problem, method, (problem.name, "costs"))
            fast_measures, slow_measures = _list_measures(context, problem)
            seed_axis = {
                seed: {
                    "seed": seed,
                    "measures": fast_measures + slow_measures if index < slow_seed_count else fast_measures,
                    "should_rehearse": index < slow_seed_count,
                }
                for index, seed in enumerate(context.spawn_seeds("early", problem.scale.seed_count))
            }
            yield build_job_grid(
                f"{problem.name}: ranking as the target learns",
                _compute_rankings,
                {"seed": seed_axis},
                prefix=(problem.name, "rankings"),
                problem=problem,
                library=problem.train_sources(context),
            )

    def summarize_results(self, context: ExperimentContext, outputs: JobOutputs) -> dict[str, EarlyRankingResults]:
        return {
            problem.name: _summarize_problem(context, problem, outputs[problem.name])
            for problem in _build_problems(context)
        }

    def build_report(self, results: dict[str, EarlyRankingResults]) -> Section:
        return _build_section(results)


def _build_problems(context: ExperimentContext) -> list[TransferProblem]:
    problems = [TransferProblem.from_suite(name, context.scale) for name in ("moving-goal", "expanding-obstacle")]
    return [*problems, _build_small_room_problem(context)]


def _build_small_room_problem(context: ExperimentContext) -> TransferProblem:
    """Build a problem that is small enough for the bisimulation measure."""
    goals = [(0, 0), (2, 0), (0, 2), (2, 2), (4, 2), (0, 4), (2, 4), (4, 4), (3, 1), (4, 0)]
    *sources, target = (
        Task(f"goal-{x}-{y}", SIMPLE_GRID, {"width": 5, "height": 5, "goals": [[x, y]], "collision_reward": -1})
        for x, y in goals
    )
    scale = ExperimentScale(
        grid_size=5,
        full_steps=100_000,
        partial_steps=1000,
        goal_window=0,  # d_T by reward uses neither `goal_window` nor `max_steps`
        max_steps=0,
        reward_window=1000,
        transfer_seed_count=4 * context.scale.transfer_seed_count,
        seed_count=context.scale.seed_count,
    )
    return TransferProblem(
        _SMALL_ROOM, context.truncate_if_quick(sources, _QUICK_SMALL_ROOM_SOURCE_COUNT), target, "reward", scale
    )


def _list_measures(context: ExperimentContext, problem: TransferProblem) -> tuple[list[Plugin], list[Plugin]]:
    """List the measures that are computed for every seed, and the slow ones that are computed for the first few."""
    slow_names = [*_SLOW_MEASURES, "bisimulation"] if problem.name == _SMALL_ROOM else list(_SLOW_MEASURES)
    return [*resolve_plugins("measure", list(_FAST_MEASURES), MEASURES), *context.measures], resolve_plugins(
        "measure", slow_names, MEASURES
    )


def _list_stage_steps(problem: TransferProblem) -> list[int]:
    return [round(fraction * problem.scale.partial_steps) for fraction in _STAGE_FRACTIONS]


def _summarize_problem(
    context: ExperimentContext, problem: TransferProblem, outputs: JobOutputs
) -> EarlyRankingResults:
    costs = {method: compute_mean_costs(runs) for method, runs in summarize_transfer_costs(outputs["costs"]).items()}
    rankings = list(outputs["rankings"].values())
    labels = [measure.label for measures in _list_measures(context, problem) for measure in measures]
    rho = {
        method: {
            label: [compute_spearman(ranking[label], cost).tolist() for ranking in rankings if label in ranking]
            for label in labels
        }
        for method, cost in costs.items()
    }
    simulated_costs = [ranking["rehearsed"] for ranking in rankings if "rehearsed" in ranking]
    return {
        "steps": _list_stage_steps(problem),
        "rho": rho,
        "no_evidence": np.isnan([ranking["forecast"][:, 0] for ranking in rankings]).sum(axis=0),
        "d_T": costs,
        "rehearsal": [
            float(compute_spearman(simulated.ravel(), np.ravel(list(costs.values())))) for simulated in simulated_costs
        ],
    }


def _compute_rankings(
    problem: TransferProblem, library: FileSet, seed: int, measures: list[Plugin], should_rehearse: bool
) -> dict[str, Array]:
    """Compute each measure's distances `[stages, sources]` along one Q-learning run in the target."""
    agent, entries = QLearning(problem.target.make(), seed, **problem.learner_settings), load_library_entries(library)
    sources = [entries[task.name] for task in problem.sources]
    states = [
        agent.learn(steps - agent.steps).build_task_state() | {"agent": "QLearning", "settings": dict(agent.settings)}
        for steps in _list_stage_steps(problem)
    ]
    with warnings.catch_warnings(action="ignore", category=NoEvidenceWarning):
        rankings = {
            measure.label: np.array([distances(state, sources, measure.load(), **measure.params) for state in states])
            for measure in measures
        }
    if should_rehearse:
        if np.isnan(rankings["forecast"][_REHEARSED_STAGE]).any():
            rankings["rehearsed"] = np.full((len(_METHODS), len(sources)), np.nan)
        else:
            rankings["rehearsed"] = _simulate_transfer_costs(problem, states[_REHEARSED_STAGE], entries, seed)
    return rankings


def _simulate_transfer_costs(
    problem: TransferProblem, probe: StateDict, library: dict[str, StateDict], seed: int
) -> Array:
    """Simulate d_T `[methods, sources]` in the dynamics model of `probe`."""
    steps = (
        problem.scale.max_steps // _REHEARSAL_STEP_DIVISOR
        if problem.criterion == "time"
        else problem.scale.reward_window
    )
    rehearsals = rehearse(probe, library, _METHODS, by=problem.criterion, steps=steps, seeds=1, seed=seed)
    costs = {(rehearsal.source, rehearsal.method): rehearsal.cost for rehearsal in rehearsals}
    return np.array([[costs[task.name, method] for task in problem.sources] for method in _METHODS], float)


def _build_section(results: dict[str, EarlyRankingResults]) -> Section:
    parts: list[Table | Plot] = []
    for name, problem_results in results.items():
        rows = []
        for method, rho_by_measure in problem_results["rho"].items():
            for measure, rho in rho_by_measure.items():
                medians = [estimate_median(stage).format(".2f") for stage in np.transpose(rho)]
                rows.append([method, MEASURE_LABELS.get(measure, measure), str(len(rho)), *medians])
        note = (
            "Seeds in which the forecast had no evidence, and so counts as 0: "
            f"{', '.join(map(str, problem_results['no_evidence']))}. Rehearsing every "
            f"source and method after {problem_results['steps'][_REHEARSED_STAGE]:,} steps gave ρ = "
            f"{', '.join(f'{rho:.2f}' for rho in problem_results['rehearsal'])} with d_T."
        )
        header = ["Transfer", "Measure", "Seeds", *(f"{steps:,} steps" for steps in problem_results["steps"])]
        parts.append(Table(f"{name}: median ρ with d_T", header, rows, note))
    plot = Plot(
        "forecast",
        "Median ρ with d_T, against steps of plain Q-learning in the target.",
        (PAGE_WIDTH, 4.4),
        partial(_draw_figure, results),
    )
    text = (
        "The target is in no library and was not tuned on. The slow measures have "
        "fewer seeds, and bisimulation fits only the small room."
    )
    return Section("Ranking early", text, [plot, *parts])


def _draw_figure(results: dict[str, EarlyRankingResults], figure: Figure) -> None:
    axes = figure.subplots(len(_METHODS), len(results), sharey=True, squeeze=False)
    lines = {}
    for (row, method), (column, name) in product(enumerate(_METHODS), enumerate(results)):
        ax = axes[row, column]
        for measure, rho in results[name]["rho"][method].items():
            width = 2.0 if measure == "forecast" else 1.0
            (line,) = ax.plot(results[name]["steps"], np.median(rho, axis=0), "o-", linewidth=width, markersize=2)
            lines[escape_label(MEASURE_LABELS.get(measure, measure))] = line
        ax.set(
            xscale="log",
            ylim=(-1.05, 1.05),
            title=f"{name},\n{method} transfer",
            xlabel="target steps",
            ylabel="" if column else "ρ",
        )
    figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=4)
