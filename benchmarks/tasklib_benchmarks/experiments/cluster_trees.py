"""Carroll and Seppi's clustering experiment: figures 12 and 13."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from tasklib_benchmarks.execution.file_sets import FileSet
from tasklib_benchmarks.experiments.base import Experiment, JobBatch, JobOutputs, build_job_grid
from tasklib_benchmarks.experiments.context import ExperimentContext
from tasklib_benchmarks.experiments.table_one import MEASURE_LABELS
from tasklib_benchmarks.reporting.document import COLUMN_WIDTH, PAGE_WIDTH, Plot, Section, Table
from tasklib_envs import suite
from tasklib_envs.arrays import Array
from tasklib_similarity import Clustering, TaskLibrary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STEP_FACTOR = 3  # each task's training steps, as a multiple of those in Table I
_PAPER_SPLITS = {
    "q": ["goal corner", "goal corner and obstacle"],
    "p": ["goal corner", "goal corner and obstacle"],
    "r": ["obstacle"],
}


class ClusteringResults(TypedDict):
    steps: int
    names: Sequence[str]
    distances: dict[str, Array]  # by measure
    splits: dict[str, list[str]]  # by measure: the attribute that separates two clusters, and four


class ClusteringExperiment(Experiment[ClusteringResults]):
    def build_jobs(self, context: ExperimentContext, outputs: JobOutputs) -> Iterator[JobBatch]:
        tasks = suite("clustering", size=context.scale.grid_size)
        library = context.train_library("clustering", tasks, _STEP_FACTOR * context.scale.full_steps)
        yield build_job_grid("clustering: trees", _cluster_library, {"measure": list(MEASURE_LABELS)}, library=library)

    def summarize_results(self, context: ExperimentContext, outputs: JobOutputs) -> ClusteringResults:
        return {
            "steps": _STEP_FACTOR * context.scale.full_steps,
            "names": outputs["q"]["names"],
            "distances": {measure: tree["distances"] for measure, tree in outputs.items()},
            "splits": {measure: tree["splits"] for measure, tree in outputs.items()},
        }

    def build_report(self, results: ClusteringResults) -> Section:
        return _build_section(results)


def _cluster_library(library: FileSet, measure: str) -> dict[str, object]:
    tree = TaskLibrary(library.local_directory).cluster(measure)
    splits = [_describe_split(tree, cluster_count) for cluster_count in (2, 4)]
    return {"names": list(tree.names), "distances": tree.distances, "splits": splits}


def _build_section(results: ClusteringResults) -> Section:
    header = ["Measure", "The paper splits by", "Our two clusters", "Our four clusters", ""]
    rows, alerts = [], []
    for row, (measure, expected) in enumerate(_PAPER_SPLITS.items()):
        splits = results["splits"][measure]
        agrees = splits[: len(expected)] == expected
        rows.append([MEASURE_LABELS[measure], ", then ".join(expected), *splits, "agrees" if agrees else "disagrees"])
        if not agrees:
            alerts.append((row, len(header) - 1))
    plots = [
        Plot(
            "clustering-1",
            "Figure 12. The trees of d_Q and d_P.",
            (PAGE_WIDTH, 2.3),
            partial(_draw_figure, results, "qp"),
        ),
        Plot("clustering-2", "Figure 13. The tree of d_R.", (COLUMN_WIDTH, 2.3), partial(_draw_figure, results, "r")),
    ]
    text = f"Twelve tasks, each learned for {results['steps']:,} steps, and merged by single linkage."
    return Section("Clustering", text, [Table("Cluster trees", header, rows, alerts=alerts), *plots])


def _describe_split(tree: Clustering, cluster_count: int) -> str:
    """Return the task attribute whose values match the tree's `cluster_count` clusters exactly, or "neither"."""
    is_north = [name.startswith("north") for name in tree.names]
    is_open = [name.endswith("open") for name in tree.names]
    labels = tree.labels(cluster_count).tolist()
    attributes: dict[str, Sequence[object]] = {
        "goal corner": is_north,
        "obstacle": is_open,
        "goal corner and obstacle": list(zip(is_north, is_open, strict=True)),
    }
    for attribute, values in attributes.items():
        pairings = set(zip(labels, values, strict=True))
        if len(pairings) == len(set(values)) == cluster_count:  # each cluster has one value, and each value one cluster
            return attribute
    return "neither"


def _draw_figure(results: ClusteringResults, measures: str, figure: Figure) -> None:
    for ax, measure in zip(figure.subplots(1, len(measures), squeeze=False)[0], measures, strict=True):
        Clustering.from_distances(results["names"], np.array(results["distances"][measure])).plot(ax)
        ax.set_xlabel(MEASURE_LABELS[measure])
        ax.tick_params(axis="y", labelsize=7)
        ax.locator_params(axis="x", nbins=3)
