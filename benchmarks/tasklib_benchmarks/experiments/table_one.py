"""Carroll and Seppi's moving-goal and expanding-obstacle experiments: Table I and figures 1 to 11."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from tasklib_agents import QLearning
from tasklib_benchmarks.execution.file_sets import FileSet
from tasklib_benchmarks.experiments.base import Experiment, JobBatch, JobOutputs, JobPath, build_job_grid
from tasklib_benchmarks.experiments.context import ExperimentContext, ExperimentScale
from tasklib_benchmarks.experiments.transfer_costs import (
    CostsBySource,
    TransferProblem,
    build_transfer_cost_jobs,
    compute_mean_costs,
    summarize_transfer_costs,
)
from tasklib_benchmarks.reporting.document import PAGE_WIDTH, Plot, Section, Table, escape_label
from tasklib_benchmarks.reporting.statistics import Estimate, estimate_rank_correlation, format_number
from tasklib_benchmarks.specs.plugins import Plugin, resolve_plugins
from tasklib_similarity import MEASURES, NoEvidenceWarning, TaskLibrary, distances

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MIN_TICK_CORRELATION = 0.6  # Table I ticks a measure whose ρ with d_T is at least this
STAGES = ("fully", "partly")
MEASURE_LABELS = {"q": "d_Q", "p": "d_P", "r": "d_R"}
# The measures that the paper ticks, as letters: "qp" stands for d_Q and d_P.
PAPER_TICKS = {"moving-goal": {"fully": "qp", "partly": ""}, "expanding-obstacle": {"fully": "qpr", "partly": "qr"}}
_MARKS = {True: "✓", False: "✗"}
_FIRST_FIGURE = {"moving-goal": 1, "expanding-obstacle": 6}  # the paper has two figures for each measure
_UNPAIRED_FIGURE = 5


class TableOneResults(TypedDict):
    family: str
    target: str
    sources: list[str]
    by: str
    steps: dict[str, int]  # by stage
    distances: dict[str, dict[str, list[float]]]  # by stage, measure and source
    d_T: dict[str, CostsBySource]  # by transfer method
    rho: dict[str, dict[str, dict[str, Estimate]]]  # by transfer method, stage and measure


@dataclass(frozen=True)
class TableOneExperiment(Experiment[TableOneResults]):
    """The rows of Table I for the suite `suite_name`."""

    suite_name: str

    def build_jobs(self, context: ExperimentContext, outputs: JobOutputs) -> Iterator[JobBatch]:
        problem = TransferProblem.from_suite(self.suite_name, context.scale)
        return build_problem_jobs(context, problem, context.measures, context.methods)

    def summarize_results(self, context: ExperimentContext, outputs: JobOutputs) -> TableOneResults:
        return summarize_problem(TransferProblem.from_suite(self.suite_name, context.scale), outputs)

    def build_report(self, results: TableOneResults) -> Section:
        return _build_section(results)


def build_problem_jobs(
    context: ExperimentContext,
    problem: TransferProblem,
    extra_measures: Sequence[Plugin] = (),
    extra_methods: Sequence[Plugin] = (),
    prefix: JobPath = (),
) -> Iterator[JobBatch]:
    """Yield the jobs that compute each measure at each stage, and d_T under each transfer method."""
    measures = resolve_plugins("measure", list(MEASURE_LABELS), MEASURES)
    yield build_job_grid(
        f"{problem.name}: distances",
        _compute_distances,
        {"stage": {stage: {"steps": steps} for stage, steps in _get_stage_steps(problem.scale).items()}},
        prefix=(*prefix, "distances"),
        problem=problem,
        library=problem.train_sources(context),
        seed=context.spawn_seeds("target", 1)[0],
        measures=[*measures, *(measure for measure in extra_measures if measure.label not in MEASURE_LABELS)],
    )
    methods: list[str | Plugin] = ["direct", *extra_methods]
    for method in methods:
        yield build_transfer_cost_jobs(context, problem, method, (*prefix, "costs"))


def summarize_problem(problem: TransferProblem, outputs: JobOutputs) -> TableOneResults:
    """Correlate each measure with d_T, from the outputs under the `prefix` of `build_problem_jobs`."""
    distances_by_stage = {stage: output["distances"] for stage, output in outputs["distances"].items()}
    costs = summarize_transfer_costs(outputs["costs"])

    def compute_correlations(method: str, stage: str) -> dict[str, Estimate]:
        mean_costs = compute_mean_costs(costs[method])
        return {
            measure: estimate_rank_correlation(values, mean_costs)
            for measure, values in distances_by_stage[stage].items()
        }

    return {
        "family": problem.name,
        "target": problem.target.name,
        "sources": [task.name for task in problem.sources],
        "by": problem.criterion,
        "steps": _get_stage_steps(problem.scale),
        "distances": distances_by_stage,
        "d_T": costs,
        "rho": {method: {stage: compute_correlations(method, stage) for stage in STAGES} for method in costs},
    }


def _get_stage_steps(scale: ExperimentScale) -> dict[str, int]:
    return dict(zip(STAGES, (scale.full_steps, scale.partial_steps), strict=True))


def build_table(title: str, rows: Mapping[str, tuple[TableOneResults, str]]) -> Table:
    """Build Table I. `rows` maps a label to results and a transfer method. The paper has only direct transfer."""
    first_results, _ = next(iter(rows.values()))
    measures = list(first_results["distances"]["fully"])
    lines: list[list[str]] = []
    alerts, cell_count = [], 0
    for (label, (results, method)), stage in product(rows.items(), STAGES):
        paper_ticks = {
            name: name in PAPER_TICKS[results["family"]][stage] for name in MEASURE_LABELS if method == "direct"
        }
        cell_count += len(paper_ticks)
        cells = [label, stage, " ".join(_MARKS[has_tick] for has_tick in paper_ticks.values())]
        for name in measures:
            rho = Estimate(*results["rho"][method][stage][name])
            has_tick = bool(rho.value >= MIN_TICK_CORRELATION)
            cells.append(f"{_MARKS[has_tick]} {rho.format('.2f')}")
            if paper_ticks.get(name, has_tick) != has_tick:
                cells[-1] += " disagrees"
                alerts.append((len(lines), len(cells) - 1))
        lines.append(cells)
    note = (
        f"{cell_count - len(alerts)} of {cell_count} cells agree with the paper. A tick is Spearman's "
        f"ρ ≥ {MIN_TICK_CORRELATION} between a measure and d_T; intervals are 95%, over sources."
    )
    header = ["Tasks", "Learned", "Paper", *(MEASURE_LABELS.get(name, name) for name in measures)]
    return Table(title, header, lines, note, alerts)


def build_overview(results: Mapping[str, TableOneResults]) -> list[Section]:
    rows = {
        name + ("" if method == "direct" else f", {method} transfer"): (results[name], method)
        for name in PAPER_TICKS
        if name in results
        for method in results[name]["d_T"]
    }
    text = (
        "Which of Carroll and Seppi's measures predict d_T? They state no "
        "constants, so these are their findings, on our axes."
    )
    return [Section("Table I", text, [build_table("Table I, the paper's and ours", rows)])] if rows else []


def _build_section(results: TableOneResults) -> Section:
    costs = results["d_T"]["direct"]
    censored, scratch = np.array(costs["censored"]), costs["scratch"]
    cost_description = (
        "the steps until the goal rate is half the optimum's"
        if results["by"] == "time"
        else "minus the mean reward of an early window"
    )
    text = (
        f"{len(results['sources'])} sources and the target {results['target']}. "
        f"d_T is {cost_description}, after direct transfer: the mean of "
        f"{censored.shape[1]} seeds, with bars for their range. {censored.sum()} of "
        f"{censored.size} runs were censored, and count as the cap. "
        f"From scratch, d_T is {format_number(float(np.mean(scratch['costs'])))} "
        f"({sum(scratch['censored'])} censored)."
    )
    plots = []
    for measure_index, name in enumerate(results["distances"]["fully"]):
        caption = f"d_T against {MEASURE_LABELS.get(name, name)}. Triangles have a censored run."
        if name in MEASURE_LABELS:
            caption = f"{_get_paper_figure_numbers(results['family'], measure_index)}. {caption}"
        plots.append(
            Plot(
                f"{results['family']}-{measure_index + 1}",
                caption,
                (PAGE_WIDTH, 2.4),
                partial(_draw_figure, results, name),
            )
        )
    return Section(results["family"].replace("-", " ").capitalize(), text, plots)


def _get_paper_figure_numbers(family: str, measure_index: int) -> str:
    """Return the numbers of the paper's figures for the measure at `measure_index` in `MEASURE_LABELS`."""
    figure_number = _FIRST_FIGURE[family] + len(STAGES) * measure_index
    if figure_number == _UNPAIRED_FIGURE:
        return f"Figure {figure_number}, and the one that the paper omits"
    return f"Figures {figure_number} and {figure_number + 1}"


def _compute_distances(
    problem: TransferProblem, library: FileSet, steps: int, seed: int, measures: list[Plugin]
) -> dict[str, object]:
    target = QLearning(problem.target.make(), seed, **problem.learner_settings).learn(steps).state_dict()
    task_library = TaskLibrary(library.local_directory)
    with warnings.catch_warnings(action="ignore", category=NoEvidenceWarning):
        distances_by_measure = {
            measure.label: distances(
                target, (task_library[task.name] for task in problem.sources), measure.load(), **measure.params
            )
            for measure in measures
        }
    return {"distances": {label: values.tolist() for label, values in distances_by_measure.items()}}


def _draw_figure(results: TableOneResults, name: str, figure: Figure) -> None:
    costs = np.array(results["d_T"]["direct"]["costs"]) / (1000 if results["by"] == "time" else 1)
    censored = np.any(results["d_T"]["direct"]["censored"], axis=1)
    axes = figure.subplots(1, 2, sharey=True)
    for ax, stage in zip(axes, STAGES, strict=True):
        x = np.array(results["distances"][stage][name], float)
        ax.vlines(x, costs.min(axis=1), costs.max(axis=1), color="#9db8d9", linewidth=1)
        for marker, mask in (("o", ~censored), ("^", censored)):
            ax.plot(x[mask], costs.mean(axis=1)[mask], marker, markersize=4)
        rho = Estimate(*results["rho"]["direct"][stage][name]).value
        ax.set(
            xlabel=escape_label(MEASURE_LABELS.get(name, name)),
            title=f"{stage} learned ({results['steps'][stage]:,} steps): ρ = {rho:.2f}",
        )
        ax.locator_params(axis="x", nbins=5)
    axes[0].set_ylabel("d_T, thousands of steps" if results["by"] == "time" else "d_T, minus mean reward")
