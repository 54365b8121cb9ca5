"""The `Experiment` interface, job grids, and the driver that runs an experiment's jobs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

from tasklib_benchmarks.execution.jobs import Job
from tasklib_benchmarks.experiments.context import ExperimentContext
from tasklib_benchmarks.reporting.document import Section

type JobPath = tuple[Hashable, ...]
type JobOutputs = dict[Any, Any]  # nested: the output of the job with the path `(a, b)` is `outputs[a][b]`
type GridAxis = Iterable[Hashable] | Mapping[Any, Mapping[str, object]]


class JobBatch(NamedTuple):
    """Jobs that may run in parallel.

    Attributes:
        title: names the batch in the progress bar and in error messages.
        jobs: each job, by the path of its output in `JobOutputs`.
    """

    title: str
    jobs: Mapping[JobPath, Job]


class Experiment[Results](ABC):
    """An experiment of `tasklib reproduce`: its jobs, the results that it stores, and their report."""

    @abstractmethod
    def build_jobs(self, context: ExperimentContext, outputs: JobOutputs) -> Iterator[JobBatch]:
        """Yield the jobs, in batches.

        Each batch has finished when the generator resumes, so a later batch may depend on the outputs of earlier ones.

        Args:
            context: the scale and the seeds. `context.train_library` provides a library for jobs to read.
            outputs: the outputs of the batches yielded so far.
        """

    @abstractmethod
    def summarize_results(self, context: ExperimentContext, outputs: JobOutputs) -> Results:
        """Reduce the outputs of all jobs to the data that results.json stores."""

    @abstractmethod
    def build_report(self, results: Results) -> Section:
        """Build the tables and figures from `results` as JSON data: arrays have become lists, and NaN None."""


def run_experiment[Results](experiment: Experiment[Results], context: ExperimentContext) -> Results:
    """Run each batch of `experiment`'s jobs in order, and return its summarized results.

    Raises:
        JobError: if a job fails. Later batches are not run.
    """
    outputs: JobOutputs = {}
    for batch in experiment.build_jobs(context, outputs):
        batch_outputs = context.runner.collect_results(list(batch.jobs.values()), batch.title)
        for (*parent_keys, key), output in zip(batch.jobs, batch_outputs, strict=True):
            parent = outputs
            for parent_key in parent_keys:
                parent = parent.setdefault(parent_key, {})
            parent[key] = output
    return experiment.summarize_results(context, outputs)


def build_job_grid(
    title: str,
    function: Callable[..., object],
    axes: Mapping[str, GridAxis],
    /,
    prefix: JobPath = (),
    **shared_arguments: object,
) -> JobBatch:
    """Build a job that calls `function` for each point in the Cartesian product of `axes`.

    Args:
        title: the batch's title.
        function: returns a mapping of arrays and JSON data.
        axes: by name, either the values of the argument with that name, or a mapping from labels to keyword arguments.
        prefix: the start of each job's path. The rest is its value or label on each axis.
        shared_arguments: the keyword arguments that all jobs share.
    """
    labelled_axes = [
        axis if isinstance(axis, Mapping) else {value: {name: value} for value in axis} for name, axis in axes.items()
    ]
    jobs = {}
    for labels in product(*labelled_axes):
        arguments = dict(shared_arguments)
        for axis, label in zip(labelled_axes, labels, strict=True):
            arguments |= axis[label]
        jobs[*prefix, *labels] = Job(function, **arguments)
    return JobBatch(title, jobs)


def stack_outputs(outputs: JobOutputs, keys: Iterable[str] | None = None) -> dict[str, list[Any]]:
    """Transpose the outputs along one axis into a list for each of `keys`, by default all keys of the first output."""
    rows = list(outputs.values())
    return {key: [row[key] for row in rows] for key in (rows[0] if keys is None else keys)}


def list_outputs_by_group(outputs: JobOutputs) -> dict[str, list[Any]]:
    """Convert the outputs of a grid with two axes into a list for each label of the first axis."""
    return {label: list(group.values()) for label, group in outputs.items()}
