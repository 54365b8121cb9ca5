"""The table of experiments, and the `reproduce` command."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tasklib_agents import TRANSFER_METHODS
from tasklib_benchmarks.execution.failures import JobError
from tasklib_benchmarks.execution.jobs import get_versions
from tasklib_benchmarks.execution.loaded_code import import_from_source
from tasklib_benchmarks.execution.runner import Runner
from tasklib_benchmarks.experiments.all_targets import AllTargetsExperiment
from tasklib_benchmarks.experiments.analogies.experiment import AnalogyExperiment
from tasklib_benchmarks.experiments.base import Experiment, run_experiment
from tasklib_benchmarks.experiments.choosing.experiment import SourceSelectionExperiment
from tasklib_benchmarks.experiments.cluster_trees import ClusteringExperiment
from tasklib_benchmarks.experiments.context import PAPER_LEARNER_SETTINGS, ExperimentContext
from tasklib_benchmarks.experiments.decoded_taxi import DecodedTaxiExperiment
from tasklib_benchmarks.experiments.early_ranking import EarlyRankingExperiment
from tasklib_benchmarks.experiments.external.experiments import (
    ExternalCoverageExperiment,
    ExternalRankingExperiment,
    ExternalSampleEfficiencyExperiment,
)
from tasklib_benchmarks.experiments.objects.experiment import MiniGridExperiment
from tasklib_benchmarks.experiments.physics.experiment import PhysicsExperiment
from tasklib_benchmarks.experiments.sample_efficiency.experiment import SampleEfficiencyExperiment
from tasklib_benchmarks.experiments.sensitivity import SensitivityExperiment
from tasklib_benchmarks.experiments.sticky_room import StickyRoomExperiment
from tasklib_benchmarks.experiments.sticky_room_ablation import StickyRoomAblationExperiment
from tasklib_benchmarks.experiments.table_one import TableOneExperiment, build_overview
from tasklib_benchmarks.experiments.tuning import TuningExperiment
from tasklib_benchmarks.reporting.document import Section, Table, check_report, print_sections, save_report
from tasklib_benchmarks.reporting.results_file import as_json_data, check_results_path, write_results
from tasklib_benchmarks.specs.plugins import PluginSpecs, resolve_plugins
from tasklib_benchmarks.validation.output_guard import check_directory, lock_directory
from tasklib_envs import validators
from tasklib_envs.files import PathLike
from tasklib_similarity import MEASURES

EXPERIMENTS: dict[str, Experiment[Any]] = {
    "moving-goal": TableOneExperiment("moving-goal"),
    "expanding-obstacle": TableOneExperiment("expanding-obstacle"),
    "clustering": ClusteringExperiment(),
    "sticky-room": StickyRoomExperiment(),
    "forecast": EarlyRankingExperiment(),
    "all-targets": AllTargetsExperiment(),
    "sticky-hints": StickyRoomAblationExperiment(),
    "taxi": DecodedTaxiExperiment(),
    "race": SampleEfficiencyExperiment(),
    "field-race": ExternalSampleEfficiencyExperiment(),
    "field-ranking": ExternalRankingExperiment(),
    "field-coverage": ExternalCoverageExperiment(),
    "analogy": AnalogyExperiment(),
    "minigrid": MiniGridExperiment(),
    "physics": PhysicsExperiment(),
    "physics-zoo": PhysicsExperiment(includes_zoo=True),
    "choosing": SourceSelectionExperiment(),
    "sensitivity": SensitivityExperiment(),
    "tuning": TuningExperiment(),
}
_PAPER_EXPERIMENTS = ("moving-goal", "expanding-obstacle", "clustering", "sticky-room")
_GROUPS = {
    "papers": _PAPER_EXPERIMENTS,
    "all": (*_PAPER_EXPERIMENTS, "forecast", "all-targets", "sticky-hints", "race"),
    "field": ("field-race", "field-ranking", "field-coverage"),
}


@import_from_source()
def reproduce(
    experiments: str | Sequence[str] = "papers",
    out: PathLike = "results",
    *,
    quick: bool = False,
    measures: PluginSpecs = (),
    methods: PluginSpecs = (),
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Run experiments, print their tables, and write `results.json` and `report.html`.

    An interrupted call resumes. The trained libraries are large, and are deleted at the end.

    Args:
        experiments: the name of an experiment or of a group ("papers", "all" or "field"), or a sequence of names.
        out: the output directory.
        quick: whether to run reduced experiments, which are too small to draw conclusions from.
        measures: further distance measures for Table I.
        methods: further transfer methods for Table I.
        seed: the root of all seeds.
        workers: the number of worker processes, by default one for each core.
        scheduler: the address of a Dask scheduler, to run on a cluster.
        progress: whether to show progress bars.

    Returns:
        The contents of `results.json`: "settings", "versions", and "experiments", which has the results by name.

    Raises:
        ValueError: if a name in `experiments`, `measures` or `methods` is unknown.
        FileExistsError: if `out` contains another command's results, or a file that tasklib did not write.
        JobError: if any experiment failed. The other experiments are still run and written.
    """
    names_by_choice = {name: (name,) for name in EXPERIMENTS} | _GROUPS
    choices = [experiments] if isinstance(experiments, str) else experiments
    selected_names = {
        name for choice in choices for name in validators.resolve_choice("experiment", choice, names_by_choice)
    }
    plugins = (
        resolve_plugins("measure", measures, MEASURES),
        resolve_plugins("transfer method", methods, TRANSFER_METHODS),
    )
    seed = validators.check_integer("seed", seed, 0)
    check_results_path(out, "reproduce")
    check_report(out, selected_names)
    check_directory(library_directory := Path(out, "runs", "libraries"))
    # The lock spans the whole run, so that a concurrent call cannot delete libraries that are in use.
    with Runner(Path(out, "runs"), workers, scheduler, progress=progress) as runner, lock_directory(out):
        context = ExperimentContext(runner, library_directory, quick, seed, *plugins)
        results, failures = _run_experiments(context, [name for name in EXPERIMENTS if name in selected_names])
        settings = {
            "quick": quick,
            "seed": seed,
            **context.scale.to_stored_settings(),
            "learner": PAPER_LEARNER_SETTINGS,
        }
        data: dict[str, Any] = as_json_data({"settings": settings, "versions": get_versions(), "experiments": results})
        if failures:
            data["failures"] = {name: str(error) for name, error in failures.items()}
        write_results(out, "reproduce", data)
        report_path = write_report(data, out)
        if failures:
            summary = f"{len(failures)} of {len(selected_names)} experiments failed, and {report_path} has the rest"
            raise JobError("\n".join([summary, *data["failures"].values()])) from next(iter(failures.values()))
        context.delete_libraries()
    return data


def _run_experiments(context: ExperimentContext, names: Sequence[str]) -> tuple[dict[str, object], dict[str, JobError]]:
    results, failures = {}, {}
    for name in names:
        try:
            results[name] = run_experiment(EXPERIMENTS[name], context)
        except JobError as error:
            failures[name] = error
    return results, failures


def write_report(data: dict[str, Any], output_directory: PathLike) -> Path:
    """Print the tables of `data`, the contents of a results file, and return the path of the written report."""
    results = data["experiments"]
    sections = [
        *build_overview(results),
        *(EXPERIMENTS[name].build_report(experiment_results) for name, experiment_results in results.items()),
    ]
    if failures := data.get("failures"):
        table = Table("Failed experiments", ["Experiment", "Message"], list(failures.items()))
        sections.append(Section("Failures", parts=[table]))
    print_sections(sections)
    title = "tasklib: " + (
        "a quick run, too small to conclude from" if data["settings"]["quick"] else "task similarity and transfer"
    )
    return save_report(output_directory, title, sections, data["versions"])
