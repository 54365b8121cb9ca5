"""The commands that run many jobs and write a report."""

import sys
import tomllib
from pathlib import Path
from typing import Any

from tasklib_benchmarks.validation.nesting import NestingError, check_depth

_MATRIX_MEASURES = ("q", "p", "r", "forecast")
_SETTING_NAMES = {"task": "tasks", "agent": "agents"}  # the setting of each repeatable flag


def reproduce(
    *experiments: str,
    quick: bool = False,
    sensitivity: bool = False,
    out: Path = Path("results"),
    measure: list[str] | None = None,
    method: list[str] | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
) -> None:
    """Reproduce the papers' experiments, or run our own. The same command resumes an interrupted run.

    Args:
        experiments: moving-goal, expanding-obstacle, clustering and sticky-room (together "papers", the default);
            forecast, all-targets, sticky-hints and race (with those, "all"); field-race and field-ranking
            (together "field"); taxi; analogy; minigrid; physics and physics-zoo; choosing; sensitivity; tuning.
        quick: Run a small version.
        sensitivity: Add how Table I moves with the discount, the slip and the target.
        out: The directory for report.html and results.json.
        measure: Another measure for Table I: a name, file.py:function or module:function. May be repeated.
        method: Another transfer method for Table I, given in the same way.
        seed: The root of all seeds.
        workers: Processes to use. By default, one for each core.
        scheduler: A Dask scheduler's address, to run on a cluster.
    """
    from tasklib_benchmarks.experiments import reproduce as study

    names = list(experiments or ["papers"])
    if sensitivity:
        names.append("sensitivity")
    study.reproduce(
        names,
        out,
        quick=quick,
        measures=measure or (),
        methods=method or (),
        seed=seed,
        workers=workers,
        scheduler=scheduler,
    )
    print(f"\nWrote {out / 'report.html'}")


def compare(
    config: Path | None = None,
    *,
    task: list[str] | None = None,
    agent: list[str] | None = None,
    seeds: int | None = None,
    steps: int | None = None,
    out: Path | None = None,
    source: Path | None = None,
    library: Path | None = None,
    variants: int | None = None,
    lifelong: bool | None = None,
    order: str | None = None,
    method: str | None = None,
    measure: str | None = None,
    nearest: int | None = None,
    probe: int | None = None,
    checkpoints: int | None = None,
    threshold: float | None = None,
    gamma: float | None = None,
    seed: int | None = None,
    tensorboard: Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
) -> None:
    """Compare agents on tasks over many seeds. The same command resumes an interrupted run.

    Args:
        config: A TOML file of these settings, with "tasks" and "agents" as lists. Flags override it.
        task: A suite, a map file or a Gymnasium id, perhaps with parameters: "map.txt(slip=0)". May be repeated.
        agent: A built-in name, file.py:factory, module:factory or sb3:DQN, likewise. [default: q-learning]
        seeds: Runs of each agent on each task. [default: 10]
        steps: Env steps in each run. [default: 100000]
        out: The directory for report.html, results.csv and results.json. [default: results/compare]
        source: Also run each agent from this saved state dict.
        library: Also run each agent from this library.
        variants: Also run each agent from a new library of this many variants of the map.
        lifelong: Also take each agent through the tasks in order.
        order: For lifelong: "given", or "auto" for an order in which each task follows one that helps it.
        method: The transfer method. [default: direct]
        measure: How the library is ranked. [default: forecast]
        nearest: How many of the library's sources to transfer from. [default: 1]
        probe: The minimum probe steps before the library is ranked, or of each task for the automatic order.
            They count toward steps.
        checkpoints: How many times the greedy policy is evaluated. [default: 25]
        threshold: The return for the steps to threshold. By default, the policy must be within 10% of the
            optimal return, and nearly as fast as the optimal policy.
        gamma: The discount of the exact regret. [default: 0.99]
        seed: The root of all seeds. [default: 0]
        tensorboard: A directory to write each run's curves to, for TensorBoard.
        workers: Processes to use. By default, one for each core.
        scheduler: A Dask scheduler's address, to run on a cluster.
        timeout: Seconds after which a run counts as failed.
    """
    flags = {name: value for name, value in locals().items() if value is not None and name != "config"}
    from tasklib_benchmarks.comparison.compare import compare as run_comparison
    from tasklib_benchmarks.comparison.settings import KEYWORDS

    settings: dict[str, Any] = {"out": "results/compare"}
    for overrides in (_read_config(config) if config else {}, flags):
        settings |= {_SETTING_NAMES.get(name, name): value for name, value in overrides.items()}
    known_names = ("tasks", "agents", "seeds", "steps", "out", *KEYWORDS)
    if unknown := settings.keys() - set(known_names):
        raise ValueError(f"{config} has an unknown setting {min(unknown)!r}: choose from {', '.join(known_names)}")
    if "tasks" not in settings:
        raise ValueError("name a task with --task, or in a TOML file")
    comparison = run_comparison(**settings)
    comparison.print()
    print(f"\nWrote {Path(settings['out'], 'report.html')}")
    if failed_count := (comparison.runs.status != "ok").sum():
        sys.exit(
            f"tasklib: error: {failed_count} of {len(comparison.runs)} runs failed. The same command tries them again."
        )


def matrix(
    *,
    task: list[str],
    variants: int | None = None,
    agent: str = "q-learning",
    steps: int | None = None,
    seeds: int = 1,
    adapt: int = 0,
    method: str = "direct",
    measure: list[str] | None = None,
    out: Path = Path("results/matrix"),
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
) -> None:
    """Train an agent on each task, and score it on every task. The same command resumes an interrupted run.

    Args:
        task: As for compare. May be repeated.
        variants: Replace each map by this many variants with other goals.
        agent: As for compare.
        steps: Training steps for each task. By default 1,000 for each state, and at least 200,000.
        seeds: How many agents are trained on each task.
        adapt: Steps of further learning in each target. With 0, each policy is scored unchanged.
        method: The transfer method of a tabular agent, before that learning.
        measure: A measure to test as a predictor of the matrix, or "none". May be repeated.
            [default: q, p, r and forecast]
        out: The directory for matrix.csv, report.html and results.json.
        seed: The root of all seeds.
        workers: Processes to use. By default, one for each core.
        scheduler: A Dask scheduler's address, to run on a cluster.
        timeout: Seconds after which a run counts as failed.
    """
    from tasklib_benchmarks.execution.failures import abbreviate_names
    from tasklib_benchmarks.specs.tasks import generate_map_variants, resolve_tasks
    from tasklib_benchmarks.transfer_matrices.computation import transfer_matrix

    tasks = resolve_tasks(task)
    if variants is not None:
        tasks = [variant for original in tasks for variant in generate_map_variants(original, variants, seed)]
    results = transfer_matrix(
        tasks,
        agent,
        steps,
        seeds,
        out,
        adapt=adapt,
        method=method,
        measures=[name for name in measure or _MATRIX_MEASURES if name != "none"],
        seed=seed,
        workers=workers,
        scheduler=scheduler,
        timeout=timeout,
    )
    results.print()
    print(f"\nWrote {out / 'matrix.csv'} and {out / 'report.html'}")
    if failed_tasks := list(dict.fromkeys(failure["task"] for failure in results.data["failures"])):
        summary = f"{len(failed_tasks)} of {len(tasks)} tasks failed: {abbreviate_names(failed_tasks)}"
        sys.exit(f"tasklib: error: {summary}. The same command tries them again.")


def report(folder: Path) -> None:
    """Print saved results again, and rebuild their report and figures.

    Args:
        folder: The directory in which compare, matrix or reproduce wrote results.json.
    """
    from tasklib_benchmarks.comparison.results import Comparison
    from tasklib_benchmarks.experiments.reproduce import write_report
    from tasklib_benchmarks.reporting.results_file import RESULTS_FILENAME, read_results
    from tasklib_benchmarks.transfer_matrices.results import TransferMatrix
    from tasklib_benchmarks.validation.output_guard import lock_directory

    data = read_results(folder)
    if not folder.is_dir():
        file, folder = folder, folder.parent
        if data["kind"] != "reproduce" and (folder / RESULTS_FILENAME).exists() and read_results(folder) != data:
            raise FileExistsError(
                f"{folder / RESULTS_FILENAME} holds other results: move {file} to a separate directory"
            )
    if data["kind"] == "reproduce":
        with lock_directory(folder):
            report_path = write_report(data, folder)
    else:
        results = Comparison(data) if data["kind"] == "compare" else TransferMatrix(data)
        results.print()
        report_path = results.save(folder)
    print(f"\nWrote {report_path}")


def speed(*rows: str, quick: bool = False, out: Path | None = None) -> None:
    """Time tasklib beside its peers, interleaved in one run, and print the ratios.

    Args:
        rows: Only the rows whose names contain one of these. "alone" times what has no peer, with peak memory.
        quick: Use small inputs, only to check that everything runs.
        out: A JSON file for the figures.
    """
    from tasklib_benchmarks.speed.harness import run_benchmarks

    run_benchmarks(rows, quick, out)


def _read_config(path: Path) -> dict[str, Any]:
    try:
        config = tomllib.loads(path.read_text("utf-8-sig"))
    except RecursionError:
        raise NestingError.from_input_name(str(path)) from None
    except ValueError as error:
        raise ValueError(f"{path} is not UTF-8 TOML: {error}") from None
    check_depth(str(path), config)
    return config
