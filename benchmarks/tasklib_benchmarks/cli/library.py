"""The `tasklib library` commands."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import App

if TYPE_CHECKING:
    from tasklib_similarity import TaskLibrary

_TREE_WIDTH, _TREE_MARGIN, _HEIGHT_PER_ENTRY, _MAX_TREE_HEIGHT = 7, 1, 0.2, 200  # inches

app = App(name="library", help="Build and query a directory of learned tasks.")


@app.command
def build(
    folder: Path,
    *,
    task: list[str],
    variants: int | None = None,
    agent: str = "q-learning",
    steps: int | None = None,
    budget: int | None = None,
    choose: str | None = None,
    probe: int | None = None,
    seed: int = 0,
    replace: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
) -> None:
    """Train an agent on each task and store it. The same command resumes an interrupted build.

    Args:
        folder: The library's directory, which is created if necessary.
        task: As for compare. A suite's held-out targets are left out. May be repeated.
        variants: Replace each map by this many variants with other goals.
        agent: As for compare.
        steps: Env steps for each task. By default 1,000 for each state, and at least 200,000.
        budget: Train only this many of the tasks, chosen so that their policies cover all of them.
        choose: The selection method: expected-gain (the default), or one of the baselines mbtl, spread and random.
        probe: Choose from a probe of each task of this many steps, even if the tasks have parameters.
        seed: The root of all seeds.
        replace: Overwrite other entries of the same names.
        workers: Processes to use. By default, one for each core.
        scheduler: A Dask scheduler's address, to run on a cluster.
        timeout: Seconds after which one task's training, or one job of scoring or probing, counts as failed.
    """
    from tasklib_benchmarks.cli.library_tables import print_coverage, print_entries
    from tasklib_benchmarks.execution.runner import Runner
    from tasklib_benchmarks.specs.tasks import generate_map_variants, resolve_tasks
    from tasklib_benchmarks.training.libraries import build_library

    tasks = resolve_tasks(task, "library")
    if variants is not None:
        tasks = [variant for original in tasks for variant in generate_map_variants(original, variants, seed)]
    if budget is None and (choose is not None or probe is not None):
        raise ValueError("--choose and --probe configure source selection, so they need --budget")
    with Runner(workers=workers, scheduler=scheduler, timeout=timeout) as runner:
        if budget is None:
            print_entries(build_library(folder, tasks, agent, steps, seed=seed, replace=replace, runner=runner))
            return
        from tasklib_benchmarks.source_selection.library_builder import build_chosen_library

        method = choose or "expected-gain"
        result = build_chosen_library(
            folder, tasks, budget, agent, steps, method=method, probe=probe, seed=seed, replace=replace, runner=runner
        )
    print_entries(result.library)
    print_coverage(result)


@app.command(name="list")
def list_entries(folder: Path) -> None:
    """List the entries with the return of each one's policy, and name any that is damaged.

    Args:
        folder: The library's directory.
    """
    from tasklib_benchmarks.cli.library_tables import print_entries

    print_entries(_open_existing_library(folder))


@app.command
def rank(folder: Path, target: Path, *, measure: str = "forecast", top: int | None = None) -> None:
    """Rank the entries by their distance from a target, nearest first.

    Args:
        folder: The library's directory.
        target: A saved agent of the new task, however briefly trained.
        measure: forecast, q, p, r, regret, lipschitz, bisimulation, effects, or your own as file.py:function.
            For a task that is mirrored, rotated or relabelled, use analogy. Continuous tasks take the first four.
        top: Show only this many.
    """
    from tasklib_benchmarks.reporting.document import Table, print_table, show_spinner
    from tasklib_benchmarks.specs.plugins import resolve_plugin
    from tasklib_similarity import MEASURES, load_state

    measure_plugin = resolve_plugin("measure", measure, MEASURES)
    with show_spinner("Ranking the entries"):
        ranking = _open_existing_library(folder).rank(
            load_state(target), measure_plugin.load(), **measure_plugin.params
        )
    rows = [[name, f"{distance:.4g}"] for name, distance in ranking[:top]]
    print_table(Table(f"Nearest by {measure}", ["Name", "Distance"], rows))


@app.command
def evaluate(folder: Path, *, task: str, steps: int = 3000, seed: int = 0) -> None:
    """Estimate the return of each entry's policy in a task, from a forecast and real episodes.

    Args:
        folder: The library's directory.
        task: The target, as for train.
        steps: The budget of env steps.
        seed: The seed of the episodes.
    """
    from tasklib_agents import evaluate_sources
    from tasklib_benchmarks.cli.agents import resolve_single_task
    from tasklib_benchmarks.reporting.document import Table, print_table, show_spinner

    with show_spinner("Evaluating the entries"):
        table = evaluate_sources(resolve_single_task(task).make(), _open_existing_library(folder), steps, seed)
    rows = [
        [name, f"{mean:.4g}", f"{low:.4g} to {high:.4g}", f"{step_count:,}", method]
        for name, mean, low, high, step_count, method in table.sort_values("mean", ascending=False).itertuples()
    ]
    print_table(Table(f"Returns in {task}", ["Name", "Mean", "90% interval", "Steps", "Evidence"], rows))


@app.command
def cluster(folder: Path, *, measure: str = "q", clusters: int = 2, out: Path | None = None) -> None:
    """Cluster the entries, and name a representative of each cluster.

    Args:
        folder: The library's directory.
        measure: As for rank.
        clusters: How many clusters to cut the tree into.
        out: An image of the dendrogram to write, such as a .png or .pdf.
    """
    from tasklib_benchmarks.reporting.document import Table, open_figure, print_table, show_spinner
    from tasklib_benchmarks.reporting.images import check_image_path, save_image
    from tasklib_benchmarks.specs.plugins import resolve_plugin
    from tasklib_similarity import MEASURES

    measure_plugin = resolve_plugin("measure", measure, MEASURES)
    library = _open_existing_library(folder)
    size = (_TREE_WIDTH, min(_TREE_MARGIN + _HEIGHT_PER_ENTRY * len(library), _MAX_TREE_HEIGHT))
    if out is not None:
        check_image_path(out, size)
    with show_spinner("Measuring every pair of entries"):
        tree = library.cluster(measure_plugin.load(), **measure_plugin.params)
    labels = tree.labels(clusters)
    rows = [
        [
            representative,
            ", ".join(name for name, entry_label in zip(tree.names, labels, strict=True) if entry_label == label),
        ]
        for label, representative in enumerate(tree.representatives(clusters))
    ]
    print_table(Table(f"{clusters} clusters by {measure}", ["Representative", "Members"], rows))
    if out is not None:
        with open_figure(size) as figure:
            tree.plot(figure.subplots())
            save_image(figure, out, dpi=100)


@app.command
def prune(
    folder: Path, *, keep: int, measure: str | None = None, into: Path | None = None, delete: bool = False
) -> None:
    """Keep the entries that best cover all the tasks. The others move to the subdirectory "pruned".

    Args:
        folder: The library's directory.
        keep: How many entries to keep.
        measure: As for rank. By default, a source covers a task by its policy's value there.
        into: Copy the kept entries to this directory, and leave the library unchanged.
        delete: Delete the other entries permanently.
    """
    from tasklib_benchmarks.cli.library_tables import print_entries
    from tasklib_benchmarks.reporting.document import show_spinner
    from tasklib_benchmarks.specs.plugins import resolve_plugin
    from tasklib_similarity import MEASURES, TaskLibrary

    library = _open_existing_library(folder)
    initial_count = len(library)
    with show_spinner("Evaluating each entry's policy in every task"):
        if measure is None:
            library.prune(keep, into=into, delete=delete)
        else:
            measure_plugin = resolve_plugin("measure", measure, MEASURES)
            library.prune(keep, measure_plugin.load(), into=into, delete=delete, **measure_plugin.params)
    print_entries(library if into is None else TaskLibrary(into))
    if not delete and (moved_count := initial_count - len(library)):
        print(
            f"\nTo restore the other {moved_count}, run: {shlex.join(['tasklib', 'library', 'restore', str(folder)])}"
        )


@app.command
def restore(folder: Path) -> None:
    """Restore the entries that prune removed.

    Args:
        folder: The library's directory.
    """
    library = _open_existing_library(folder)
    restored = library.restore()
    print(f"Restored {len(restored)} of the {len(library)} entries that {folder} now has.")


def _open_existing_library(folder: Path) -> TaskLibrary:
    from tasklib_similarity import TaskLibrary

    if not folder.exists():
        raise FileNotFoundError(f"there is no library at {folder}")
    return TaskLibrary(folder)
