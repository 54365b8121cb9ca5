"""The report of `tasklib reproduce race`, and the types of its results."""

from functools import partial
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from tasklib_benchmarks.experiments.baselines import AgentSettings, describe_settings
from tasklib_benchmarks.experiments.formatting import format_median_steps
from tasklib_benchmarks.experiments.sample_efficiency.trials import FAMILIES
from tasklib_benchmarks.reporting.document import PAGE_WIDTH, Plot, Section, Table
from tasklib_benchmarks.reporting.statistics import estimate_ratio_of_medians
from tasklib_envs.arrays import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LIBRARY_AGENT, _SWEEPING = "LibraryAgent", "Prioritized sweeping"
_MAIN_CRITERION, _STRICT_CRITERION = range(2)  # row indices in `AgentRuns`
_MIN_PLOTTED_STEPS = 100  # steps


class AgentRuns(TypedDict):
    """One agent's runs. Each array is `[n_criteria, n_seeds]`."""

    steps: Array
    censored: Array


class SampleEfficiencyResults(TypedDict):
    races: dict[str, dict[str, AgentRuns]]  # by family and agent
    library_steps: dict[str, list[int]]  # by family: the number of sources, and the steps of each
    settings: dict[str, AgentSettings]
    libraries: dict[str, AgentRuns]  # LibraryAgent's, by kind of unhelpful library
    suites: dict[str, AgentRuns]  # LibraryAgent's, by suite


def _format_summary(runs: AgentRuns, criterion: int = _MAIN_CRITERION) -> str:
    return format_median_steps(runs["steps"][criterion], runs["censored"][criterion])


def _format_ratio(numerator: AgentRuns, denominator: AgentRuns) -> str:
    return estimate_ratio_of_medians(
        numerator["steps"][_MAIN_CRITERION], np.maximum(denominator["steps"][_MAIN_CRITERION], 1)
    ).format()


def build_benchmark_report(results: SampleEfficiencyResults) -> Section:
    seed_count = len(results["races"][FAMILIES[0]][_SWEEPING]["steps"][_MAIN_CRITERION])
    text = (
        "Every target step counts, until the greedy policy's mean episode length is within twice the optimum and stays "
        f"there. Medians with 95% intervals over {seed_count} seeds, each with its own held-out target. Censored runs "
        "count as their cap."
    )
    caption = "Each dot is a seed, and each bar a median. Triangles are censored."
    parts: list[Table | Plot] = [
        _build_step_table(results),
        Plot("race", caption, (PAGE_WIDTH, 3.0), partial(_draw_figure, results["races"])),
        _build_bad_library_table(results),
        _build_suite_table(results),
        _build_settings_table(results),
    ]
    return Section("The race", text, parts)


def _build_step_table(results: SampleEfficiencyResults) -> Table:
    header, rows = ["Agent"], {name: [name] for name in results["settings"]}
    for family, runs_by_agent in results["races"].items():
        header += [family, f"× {LIBRARY_AGENT}"]
        for name, row in rows.items():
            row.extend(
                [_format_summary(runs_by_agent[name]), _format_ratio(runs_by_agent[name], runs_by_agent[LIBRARY_AGENT])]
            )
    library_costs = [
        f"{family}, {count} tasks × {steps:,} steps" for family, (count, steps) in results["library_steps"].items()
    ]
    note = f"Building the libraries took: {'; '.join(library_costs)}."
    return Table("Steps to within twice the optimum", header, list(rows.values()), note)


def _build_bad_library_table(results: SampleEfficiencyResults) -> Table:
    runs_by_label = {f"{LIBRARY_AGENT}, {name} library": runs for name, runs in results["libraries"].items()}
    runs_by_label[_SWEEPING] = results["races"][FAMILIES[0]][_SWEEPING]
    rows = [
        [label, _format_summary(runs), _format_ratio(runs, results["libraries"]["empty"])]
        for label, runs in runs_by_label.items()
    ]
    return Table("Bad libraries, on moving goals", ["Agent", "Steps", "× empty"], rows)


def _build_suite_table(results: SampleEfficiencyResults) -> Table:
    rows = [
        [
            name,
            _format_summary(runs),
            _format_summary(runs, _STRICT_CRITERION),
            f"{max(runs['steps'][_STRICT_CRITERION]):,.0f}",
        ]
        for name, runs in results["suites"].items()
    ]
    return Table(f"{LIBRARY_AGENT} on every suite", ["Suite", "To within twice", "To within 10%", "Slowest seed"], rows)


def _build_settings_table(results: SampleEfficiencyResults) -> Table:
    rows = [[name, describe_settings(settings)] for name, settings in results["settings"].items()]
    note = "Chosen on other targets and seeds, by `tasklib reproduce tuning`."
    return Table("Settings", ["Agent", "Beyond its defaults"], rows, note, printed=False)


def _draw_figure(runs_by_family: dict[str, dict[str, AgentRuns]], figure: Figure) -> None:
    axes = figure.subplots(1, len(runs_by_family), sharey=True, sharex=True)
    for ax, (family, runs_by_agent) in zip(axes, runs_by_family.items(), strict=True):
        for row, (name, runs) in enumerate(runs_by_agent.items()):
            steps, censored = (
                np.maximum(runs["steps"][_MAIN_CRITERION], _MIN_PLOTTED_STEPS),
                np.array(runs["censored"][_MAIN_CRITERION]),
            )
            y, colour = row + np.linspace(-0.2, 0.2, len(steps)), "C1" if name == LIBRARY_AGENT else "C0"
            for marker, mask in (("o", ~censored), (">", censored)):
                ax.plot(steps[mask], y[mask], marker, color=colour, markersize=3, alpha=0.6)
            ax.vlines(np.median(steps), row - 0.35, row + 0.35, color="black")
        ax.set_yticks(range(len(runs_by_agent)), list(runs_by_agent))
        ax.set(xscale="log", title=family, xlabel=f"target steps\n({_MIN_PLOTTED_STEPS} or fewer at the left)")
    axes[0].invert_yaxis()
