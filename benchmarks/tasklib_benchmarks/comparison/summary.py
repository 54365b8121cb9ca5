"""The sections of a comparison's report, and its tables."""

from itertools import combinations
from typing import Any

import pandas as pd

from tasklib_benchmarks.comparison.figures import has_variation, plot_distance_map, plot_learning_curves
from tasklib_benchmarks.comparison.overview import build_overview
from tasklib_benchmarks.execution.failures import abbreviate_names, classify_error, merge_messages
from tasklib_benchmarks.reporting.document import Section, Table
from tasklib_benchmarks.reporting.labels import shorten_names
from tasklib_benchmarks.reporting.statistics import (
    MIN_RUNS,
    estimate_improvement_probability,
    estimate_interquartile_mean,
    format_number,
)

FIGURE_NAMES = ("summary", "curves", "distances")
_PROTOCOL_LABELS = {
    "scratch": "from scratch",
    "source": "from the source",
    "library": "from the library",
    "lifelong": "lifelong",
}
_METRICS = {
    "final_return": "Final return",
    "total_reward": "Total reward",
    "time_to_threshold": "Steps to threshold",
    "regret": "Final regret",
    "jumpstart": "Jumpstart",
    "transfer_ratio": "Transfer ratio",
}
_REQUIRED_METRICS = ("final_return", "time_to_threshold")
_MAX_CURVES, _MAX_PRINTED_PAIRS = 24, 10
_TIE_DECIMALS = 9
_MAX_NAMED_SOURCES = 3


def build_sections(data: dict[str, Any], runs: pd.DataFrame) -> list[Section]:
    settings, agents = data["settings"], runs.agent.map(shorten_names(runs.agent))
    runs = runs.assign(
        label=agents if settings["protocol"] == "scratch" else agents + ", " + runs.protocol.map(_PROTOCOL_LABELS)
    )
    runs["colour"] = pd.factorize(runs.label)[0]  # An agent has the same colour in every figure.
    tasks, successful_runs = list(runs.groupby("task", sort=False)), runs[runs.status == "ok"]
    text = (
        f"{runs.seed.nunique()} paired seeds of {settings['steps']:,} env steps. Figures are interquartile means with "
        f"95% intervals over seeds, given from {MIN_RUNS} seeds on. Returns are the greedy policy's, undiscounted; "
        "total reward is what learning earned."
    )
    sections = [build_overview(successful_runs)] if successful_runs.task.nunique() > 1 else []
    scores = [_build_score_table(str(task), group, settings.get("default_threshold", False)) for task, group in tasks]
    sections.append(
        Section(
            "Results",
            text,
            [
                *scores,
                *_build_improvement_tables(successful_runs),
                *_build_source_tables(runs),
                *_build_order_tables(data, runs),
            ],
        )
    )
    if len(failed := runs[runs.status == "failed"]):
        sections.append(Section("Failures", parts=[_build_failure_table(failed)]))
    titles = shorten_names(runs.task)
    curves = [
        plot_learning_curves(f"curves-{position}", titles[str(task)], group[group.status == "ok"])
        for position, (task, group) in enumerate(tasks[:_MAX_CURVES], 1)
        if (group.status == "ok").any()
    ]
    text = "Lines are interquartile means over seeds, and bands are their 95% intervals."
    text += f" Only the first {_MAX_CURVES} tasks are shown." if len(tasks) > _MAX_CURVES else ""
    sections.append(Section("Learning curves", text, curves))
    if distance_plots := [
        plot_distance_map(f"distances-{position}", distance_table)
        for position, distance_table in enumerate(data["distances"], 1)
    ]:
        sections.append(
            Section("Distances", "These are between the agents that the first seed ended with.", distance_plots)
        )
    return sections


def _build_order_tables(data: dict[str, Any], runs: pd.DataFrame) -> list[Table]:
    if not data.get("order"):
        return []
    probes = runs[runs.protocol == "lifelong"].groupby("task").probe_steps.max().dropna()
    rows = [[str(position), task] for position, task in enumerate(data["order"], 1)]
    note = ""
    if len(probes):
        note = f"It was chosen from probes of {probes.sum():,} steps in all, which count in each run."
    return [Table("The order of a lifelong run", ["Position", "Task"], rows, note)]


def _build_failure_table(failed: pd.DataFrame) -> Table:
    rows = [
        [
            str(len(group)),
            abbreviate_names(group.task),
            abbreviate_names(group.label),
            abbreviate_names(group.seed),
            merge_messages(group.error.tolist()),
        ]
        for _, group in failed.groupby(failed.error.map(classify_error), sort=False)
    ]
    note = "results.json has each traceback."
    return Table(f"{len(failed)} runs failed", ["Runs", "Tasks", "Agents", "Seeds", "Message"], rows, note)


def _build_score_table(task: str, runs: pd.DataFrame, is_default_threshold: bool) -> Table:
    available_metrics = [metric for metric in _METRICS if runs[metric].notna().any()]
    metrics = [
        metric for metric in available_metrics if metric in _REQUIRED_METRICS or has_variation(runs[metric].dropna())
    ]
    rows: list[list[str]] = []
    alerts = []
    for label, group in runs.groupby("label", sort=False):
        successful_runs = group[group.status == "ok"]
        cells = {
            metric: estimate_interquartile_mean(
                successful_runs[metric] if successful_runs[metric].notna().all() else []
            ).format()
            for metric in metrics
        }
        if censored := int(successful_runs.censored.sum()):
            cells["time_to_threshold"] = f"≥ {cells['time_to_threshold']}, {censored} censored"
        if len(successful_runs) < len(group):
            alerts.append((len(rows), 1))
        rows.append([str(label), f"{len(successful_runs)}/{len(group)}", *cells.values()])
    header = ["Agent", "Runs ok", *(_METRICS[metric] for metric in metrics)]
    constant_metrics = [metric for metric in available_metrics if metric not in metrics]
    return Table(task, header, rows, _format_score_note(runs, constant_metrics, is_default_threshold), alerts)


def _format_score_note(runs: pd.DataFrame, constant_metrics: list[str], is_default_threshold: bool) -> str:
    threshold = runs.threshold.dropna()
    note = ""
    if len(threshold):
        note = f"Steps to threshold count until the return stays at {threshold.iloc[0]:.3g} or more"
        is_from_model = is_default_threshold and runs.optimum.notna().any()
        note += ", and the policy is also nearly as fast as the optimal one." if is_from_model else "."
    elif (runs.status == "ok").any():
        note = "There is no default threshold: the env has no reward_threshold, or a trivial policy reaches it."
    if runs.censored.any():
        note += " Censored runs never reached it: they may need more steps."
    if runs.regret.isna().all() and (runs.status == "ok").any():
        cause = "No policy is a table of actions" if runs.optimum.notna().any() else "The task has no usable model"
        note += f" {cause}, so returns are means of ten episodes, and there is no regret."
    for metric in constant_metrics:
        scope = "every run" if runs[metric].notna().all() else "every run that has one"
        note += f" {_METRICS[metric]} was {format_number(runs[metric].mean())} in {scope}."
    if len(task_warnings := runs.caution.dropna()):
        note += f" Here {task_warnings.iloc[0]}."
    return note.strip()


def _build_improvement_tables(successful_runs: pd.DataFrame) -> list[Table]:
    metrics, rows = ["final_return"], []
    if any(has_variation(group) for _, group in successful_runs.groupby("task").total_reward):
        metrics.insert(0, "total_reward")
    tables = [
        successful_runs.pivot(index="seed", columns=["label", "task"], values=metric).round(_TIE_DECIMALS)
        for metric in metrics
    ]
    for second, first in combinations(successful_runs.label.unique(), 2):
        pairs = [table[first].align(table[second], axis="columns") for table in tables]
        rows.append([first, second, *(estimate_improvement_probability(*pair).format(".2f") for pair in pairs)])
    note = (
        "The probability that a run of the first agent beats a run of the second on the same task. A tie counts half."
    )
    header = ["Agent", "over", *(f"in {_METRICS[metric].lower()}" for metric in metrics)]
    table = Table("Probability of improvement", header, rows, note, printed=len(rows) <= _MAX_PRINTED_PAIRS)
    return [table] if rows else []


def _build_source_tables(runs: pd.DataFrame) -> list[Table]:
    probed = runs[runs.probe_steps.notna() & (runs.protocol == "library")]
    if probed.empty:
        return []
    rows = []
    for (task, label), group in probed.groupby(["task", "label"], sort=False):
        counts = group.source.replace("", "none").value_counts().head(_MAX_NAMED_SOURCES)
        source_counts = "; ".join(f"{name} ({count})" for name, count in counts.items())
        rows.append([task, label, source_counts, f"{group.probe_steps.median():,.0f}"])
    header = ["Task", "Agent", "Chosen (seeds)", "Median probing steps"]
    return [Table("Nearest sources", header, rows, "Probing counts toward the budget and the curves.")]
