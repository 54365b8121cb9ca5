"""The accuracy of each measure's source ranking, with every task of a suite as the target."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from tasklib_agents import AGENTS
from tasklib_agents.base.base_agent import unwrap_agent
from tasklib_benchmarks.evaluation.metrics import transfer_distance
from tasklib_benchmarks.execution.file_sets import FileSet
from tasklib_benchmarks.execution.jobs import spawn_seed
from tasklib_benchmarks.experiments.base import Experiment, JobBatch, JobOutputs, build_job_grid, stack_outputs
from tasklib_benchmarks.experiments.context import (
    PAPER_LEARNER_SETTINGS,
    ExperimentContext,
    ExperimentScale,
    load_library_entries,
)
from tasklib_benchmarks.experiments.table_one import MEASURE_LABELS, MIN_TICK_CORRELATION, PAPER_TICKS
from tasklib_benchmarks.experiments.transfer_costs import compute_transfer_options
from tasklib_benchmarks.reporting.document import PAGE_WIDTH, Plot, Section, Table
from tasklib_benchmarks.reporting.statistics import compute_spearman, estimate_median
from tasklib_envs import Task, suite
from tasklib_envs.arrays import Array
from tasklib_similarity import NoEvidenceWarning, distances
from tasklib_similarity.data.empirical_mdp import find_successes
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.data.transitions import read_transitions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OBSTACLE_FAMILY = "expanding-obstacle"
_FAMILIES = ("moving-goal", "goal-and-obstacles", _OBSTACLE_FAMILY)
_QUICK_FAMILIES = ("moving-goal", _OBSTACLE_FAMILY)
_LABELS = {"forecast": "Forecast", "goal": "Goal distance", **MEASURE_LABELS}
_STAGES = ("early", "partly", "fully")  # after a tenth of `partial_steps`, `partial_steps` and `full_steps`
_EARLY_DIVISOR = 10
_PROBE_COUNT, _QUICK_TASK_COUNT = 3, 5
_TIME_RUN_COUNT = 2  # the runs that each d_T by time averages
_PROBE_STREAM, _TRANSFER_STREAM = 1, 0


class AllTargetsResults(TypedDict):
    steps: list[int]  # by stage
    targets: list[str]
    rho: dict[str, list[list[float]]]  # by measure, target and stage
    censored: list[float]  # by target, the censored fraction of its d_T runs


class AllTargetsExperiment(Experiment[dict[str, AllTargetsResults]]):
    def build_jobs(self, context: ExperimentContext, outputs: JobOutputs) -> Iterator[JobBatch]:
        scale = context.scale
        for family in _QUICK_FAMILIES if context.quick else _FAMILIES:
            tasks = context.truncate_if_quick(list(suite(family, size=scale.grid_size)), _QUICK_TASK_COUNT)
            seeds = context.spawn_seeds("all targets", len(tasks))
            targets = {task.name: {"target": task, "seed": seed} for task, seed in zip(tasks, seeds, strict=True)}
            # d_T by reward is cheap and differs little between sources, so it averages more runs.
            criterion, run_count = (
                ("reward", scale.transfer_seed_count) if family == _OBSTACLE_FAMILY else ("time", _TIME_RUN_COUNT)
            )
            yield build_job_grid(
                f"{family}: each task as the target",
                _score_measures,
                {"target": targets},
                prefix=(family,),
                library=context.train_library(f"all of {family}", tasks, scale.full_steps),
                scale=scale,
                criterion=criterion,
                run_count=run_count,
                probe_count=1 if context.quick else _PROBE_COUNT,
            )

    def summarize_results(self, context: ExperimentContext, outputs: JobOutputs) -> dict[str, AllTargetsResults]:
        return {
            family: {
                "steps": [*_list_probe_steps(context.scale), context.scale.full_steps],
                "targets": list(outputs_by_target),
                "rho": stack_outputs(outputs_by_target, _LABELS),
                "censored": stack_outputs(outputs_by_target)["censored"],
            }
            for family, outputs_by_target in outputs.items()
        }

    def build_report(self, results: dict[str, AllTargetsResults]) -> Section:
        return _build_section(results)


def _list_probe_steps(scale: ExperimentScale) -> list[int]:
    return [scale.partial_steps // _EARLY_DIVISOR, scale.partial_steps]


def _score_measures(
    target: Task, library: FileSet, scale: ExperimentScale, criterion: str, run_count: int, probe_count: int, seed: int
) -> dict[str, object]:
    """Compute each measure's ρ with d_T at each stage, as the median over `probe_count` Q-learning probes."""
    entries = load_library_entries(library)
    learner = partial(AGENTS["q-learning"], **PAPER_LEARNER_SETTINGS)
    sources, env = [state for name, state in entries.items() if name != target.name], target.make()
    options = compute_transfer_options(target, criterion, scale, PAPER_LEARNER_SETTINGS)
    measure_cost = partial(transfer_distance, env, by=criterion, learner=learner, **options)
    run_seeds = [spawn_seed(seed, _TRANSFER_STREAM, index) for index in range(run_count)]
    runs = [[measure_cost(source=source, seed=run_seed) for run_seed in run_seeds] for source in sources]
    costs, censored = np.moveaxis(np.array(runs), -1, 0)  # each is [sources, runs]
    probes = [learner(target.make(), spawn_seed(seed, _PROBE_STREAM, index)) for index in range(probe_count)]
    states_by_stage: list[list[StateDict]] = [
        [unwrap_agent(probe.learn(steps - probe.steps)).build_task_state() for probe in probes]
        for steps in _list_probe_steps(scale)
    ]
    states_by_stage.append([entries[target.name]])

    def compute_median_rho(states: list[StateDict], measure: str) -> float:
        with warnings.catch_warnings(action="ignore", category=NoEvidenceWarning):
            rankings = [
                distances(state, sources, compute_goal_distance if measure == "goal" else measure) for state in states
            ]
        return float(np.median([compute_spearman(ranking, costs.mean(axis=1)) for ranking in rankings]))

    rho = {measure: [compute_median_rho(states, measure) for states in states_by_stage] for measure in _LABELS}
    return {**rho, "censored": float(censored.mean())}


def compute_goal_distance(target: StateDict, source: StateDict) -> float:
    """Compute the Euclidean distance between the goals observed in two state dicts, or NaN if one has no goal."""
    return float(np.linalg.norm(_find_goal(target) - _find_goal(source)))


def _find_goal(state: StateDict) -> Array:
    observed = read_transitions(state)
    goals = observed.next_state[find_successes(observed)]
    if not len(goals):
        return np.full(2, np.nan)
    x, y, *_ = state["features"][goals[0]]
    return np.array([x, y])


def _build_section(results: dict[str, AllTargetsResults]) -> Section:
    rows = []
    for family, family_results in results.items():
        for measure, label in _LABELS.items():
            rho_by_stage = np.transpose(family_results["rho"][measure])
            cells = [estimate_median(rho).format(".2f") for rho in rho_by_stage]
            rows.append([f"{family} ({len(family_results['targets'])})", label, *cells, f"{rho_by_stage[0].min():.2f}"])
    steps = [f"{count:,} steps" for count in results[_OBSTACLE_FAMILY]["steps"]]
    censored = ", ".join(
        f"{family} {np.mean(family_results['censored']):.1%}" for family, family_results in results.items()
    )
    note = f"A measure with no evidence, or the same value for all sources, counts as 0. Censored d_T runs: {censored}."
    header = ["Family (targets)", "Measure", *steps, f"Worst target at {steps[0]}"]
    caption = f"Each dot is a target after {steps[1]}, and each bar a median."
    parts: list[Table | Plot] = [
        Table("Median ρ with d_T over all targets", header, rows, note),
        Plot("all-targets", caption, (PAGE_WIDTH, 2.3), partial(_draw_figure, results)),
        _build_obstacle_table(results[_OBSTACLE_FAMILY]),
    ]
    text = "Each task is the target in turn, and all the others of its suite are the sources. Transfer is direct."
    return Section("Ranking for all targets", text, parts)


def _build_obstacle_table(family_results: AllTargetsResults) -> Table:
    rows = []
    for target in sorted(family_results["targets"], key=_parse_obstacle_side):
        target_index = family_results["targets"].index(target)
        agreement_count = sum(
            (family_results["rho"][measure][target_index][_STAGES.index(stage)] >= MIN_TICK_CORRELATION)
            == (measure in ticks)
            for stage, ticks in PAPER_TICKS[_OBSTACLE_FAMILY].items()
            for measure in MEASURE_LABELS
        )
        early_rho, partial_rho, _ = family_results["rho"]["forecast"][target_index]
        rows.append([target, f"{early_rho:.2f}", f"{partial_rho:.2f}", f"{agreement_count} of 6"])
    header = ["Target", *(f"Forecast, {steps:,} steps" for steps in family_results["steps"][:2]), "Cells as in Table I"]
    return Table("The obstacles, target by target", header, rows)


def _parse_obstacle_side(task_name: str) -> int:
    return int(task_name.rpartition("-")[-1])


def _draw_figure(results: dict[str, AllTargetsResults], figure: Figure) -> None:
    axes = figure.subplots(1, len(results), sharey=True)
    for ax, (family, family_results) in zip(axes, results.items(), strict=True):
        for row, measure in enumerate(_LABELS):
            rho = np.array(family_results["rho"][measure])[:, _STAGES.index("partly")]
            ax.plot(rho, row + np.linspace(-0.25, 0.25, len(rho)), "o", color="C0", markersize=2, alpha=0.6)
            ax.vlines(np.median(rho), row - 0.35, row + 0.35, color="black")
        ax.set_yticks(range(len(_LABELS)), list(_LABELS.values()))
        ax.set(xlim=(-1.05, 1.05), title=family, xlabel="ρ with d_T")
    axes[0].invert_yaxis()
