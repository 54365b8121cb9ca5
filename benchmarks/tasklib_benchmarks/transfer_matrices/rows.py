"""Running the jobs of a matrix's rows, so that a failing task loses only its own entries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import batched
from typing import Any

from tasklib_benchmarks.execution.jobs import Job
from tasklib_benchmarks.execution.runner import Runner
from tasklib_benchmarks.execution.workers import JobOutcome
from tasklib_benchmarks.transfer_matrices.jobs import SourceTraining
from tasklib_envs import Task


@dataclass
class MatrixRow:
    """The results of one training.

    Attributes:
        outcome: the training job's outcome. Its value may hold the state dict and the return from scratch.
        returns: the returns, by target name.
        target_errors: the failed outcomes, by target name.
    """

    outcome: JobOutcome
    returns: dict[str, float] = field(default_factory=dict)
    target_errors: dict[str, JobOutcome] = field(default_factory=dict)

    def add_result(self, targets: Sequence[Task], result: dict[str, Any]) -> None:
        """Record the result of `train_and_evaluate` for `targets`."""
        self.returns |= dict(zip((target.name for target in targets), result["returns"], strict=True))
        for failure in result["failures"]:
            self.target_errors[failure["target"]] = JobOutcome(error=failure["error"], traceback=failure["traceback"])


def evaluate_in_batches(
    runner: Runner, make_job: Callable[[Sequence[Task]], Job], targets: Sequence[Task], batch_size: int, title: str
) -> dict[str, JobOutcome]:
    """Return each target's outcome, by name. The targets of a failed batch are run again one by one.

    `make_job` returns a job whose "returns" have the batch's targets on their last axis. A target's value is its slice.
    """
    batches = list(batched(targets, batch_size, strict=False))
    outcomes: dict[str, JobOutcome] = {}
    retried_targets: list[Task] = []
    for batch, outcome in zip(batches, runner.collect_outcomes(list(map(make_job, batches)), title), strict=True):
        if outcome.error is None:
            returns = outcome.value["returns"]
            outcomes |= {target.name: JobOutcome(returns[..., index]) for index, target in enumerate(batch)}
        elif len(batch) == 1:
            outcomes[batch[0].name] = outcome
        else:
            retried_targets += batch
    return outcomes | (evaluate_in_batches(runner, make_job, retried_targets, 1, title) if retried_targets else {})


def run_rows(
    runner: Runner,
    make_job: Callable[[SourceTraining, Sequence[Task]], Job],
    trainings: Sequence[SourceTraining],
    targets: Sequence[Task],
) -> list[MatrixRow]:
    """Train each source and evaluate it on `targets`, in one job.

    A job reports exceptions per target. A crash or a timeout does not identify the target, so the source is retrained
    and evaluated: first on its own task, then on the targets that passed that check, and then by bisection.
    """
    outcomes = runner.collect_outcomes(
        [make_job(training, targets) for training in trainings], "Training and evaluating sources"
    )
    rows = [MatrixRow(outcome) for outcome in outcomes]
    for row in rows:
        if row.outcome.error is None:
            row.add_result(targets, row.outcome.value)

    title = "Finding the tasks that fail"
    killed = [(row, training) for row, training in zip(rows, trainings, strict=True) if _is_killed(row.outcome)]
    diagonal_outcomes = runner.collect_outcomes([make_job(training, [training.task]) for _, training in killed], title)
    task_errors = {}
    for (row, training), outcome in zip(killed, diagonal_outcomes, strict=True):
        row.outcome = outcome
        if outcome.error is not None:
            task_errors[training.task.name] = outcome
    remaining = [target for target in targets if target.name not in task_errors]
    pending = []
    for row, training in killed:
        if row.outcome.error is None:
            row.target_errors |= task_errors
            pending += [
                (row, training, subset) for subset in ([remaining] if task_errors else _split_in_half(remaining))
            ]
    while pending:
        completed = zip(
            pending,
            runner.collect_outcomes([make_job(training, subset) for _, training, subset in pending], title),
            strict=True,
        )
        pending = []
        for (row, training, subset), outcome in completed:
            if outcome.error is None:
                row.add_result(subset, outcome.value)
            elif len(subset) == 1:
                row.target_errors[subset[0].name] = outcome
            else:
                pending += [(row, training, half) for half in _split_in_half(subset)]
    return rows


def _is_killed(outcome: JobOutcome) -> bool:
    """Return whether the job ended by a crash or a timeout, which leave no traceback."""
    return outcome.error is not None and not outcome.traceback


def _split_in_half(targets: list[Task]) -> list[list[Task]]:
    middle = len(targets) // 2
    return [half for half in (targets[:middle], targets[middle:]) if half]
