"""The tables that the `tasklib library` commands print."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tasklib_benchmarks.reporting.document import Table, print_table
from tasklib_benchmarks.training.libraries import format_entry_returns
from tasklib_similarity import TaskLibrary
from tasklib_similarity.data.state_dicts import describe_space

if TYPE_CHECKING:
    from tasklib_benchmarks.source_selection.library_builder import ChosenLibrary


def print_entries(library: TaskLibrary) -> None:
    header = ["Name", "Agent", "Steps", "Return", "Best return", "Space", "Task, or fault"]
    damaged = library.damaged()
    rows, alerts = [], []
    for index, name in enumerate(library):
        if name in damaged:
            rows.append([name, "", "", "", "", "", damaged[name]])
            alerts.append((index, len(header) - 1))
        else:
            rows.append(_format_entry_row(library, name))
    title = f"{library.path} has {len(rows)} {'entry' if len(rows) == 1 else 'entries'}"
    note = 'Returns are means for a greedy episode. "about" marks an estimate from the transitions in the entry.'
    print_table(Table(title, header, rows, note, alerts))


def _format_entry_row(library: TaskLibrary, name: str) -> list[str]:
    state = library.load(name, keys=())
    steps = f"{state['steps']:,}" if "steps" in state else ""
    space = describe_space(state["space"]) if "space" in state else ""
    task = _describe_task(state.get("task") or {})
    return [name, str(state.get("agent", "")), steps, *format_entry_returns(library, name), space, task]


def _describe_task(task: Mapping[str, Any]) -> str:
    """Format the task's id and numeric parameters. Others, such as a map, are too long for a table."""
    params = task.get("params")
    numeric_params = [
        f"{name}={value:g}"
        for name, value in (params.items() if isinstance(params, Mapping) else ())
        if isinstance(value, int | float) and not isinstance(value, bool) and name != "max_episode_steps"
    ]
    return f"{task.get('id', '')}({', '.join(numeric_params)})" if numeric_params else str(task.get("id", ""))


def print_coverage(result: ChosenLibrary) -> None:
    chosen, names = result.chosen, result.names
    best_sources = chosen.returns.argmax(axis=0).tolist()
    rows = [
        [names[source], f"{chosen.coverage[position]:.4g}", str(best_sources.count(position))]
        for position, source in enumerate(chosen)
    ]
    note = (
        f"Coverage is the mean over all {len(names)} tasks of the best source's return. "
        "Where a task has no model, that return is from ten episodes, and so is rough. "
        f"The sources took {result.training_steps:,} steps to train"
    )
    note += f", and the probes {result.probe_steps:,}." if result.probe_steps else "."
    print_table(Table(f"Chosen {result.basis}", ["Source", "Coverage so far", "Tasks that it serves best"], rows, note))
    if chosen.next_source is not None:
        gain = "" if math.isnan(chosen.next_gain) else f", which is expected to add about {chosen.next_gain:.2g}"
        print(f"\nWith --budget {len(chosen) + 1} it would train {names[chosen.next_source]}{gain}.")
