"""A failing task loses only its own entries of a transfer matrix."""

from types import SimpleNamespace

import numpy as np

from tasklib_benchmarks.execution.workers import JobOutcome
from tasklib_benchmarks.transfer_matrices.rows import evaluate_in_batches, run_rows

TASKS = [SimpleNamespace(name=name) for name in "abcd"]

TIMEOUT = JobOutcome(error="the job exceeded the timeout")


class InlineRunner:
    """A runner whose jobs are their own outcomes."""

    def collect_outcomes(self, jobs, title):
        return jobs


def run_rows_with_hang(hangs):
    """Return the evaluated and the failed targets of each row, if a job hangs where `hangs(source, target)`."""

    def make_job(training, targets):
        if any(hangs(training.task.name, target.name) for target in targets):
            return TIMEOUT
        return JobOutcome({"returns": [1] * len(targets), "failures": []})

    rows = run_rows(InlineRunner(), make_job, [SimpleNamespace(task=task) for task in TASKS], TASKS)
    return [("".join(sorted(row.returns)), "".join(row.target_errors)) for row in rows]


def test_task_that_hangs_loses_its_row_and_column():
    expected = [("acd", "b"), ("", ""), ("acd", "b"), ("acd", "b")]
    assert run_rows_with_hang(lambda source, target: target == "b") == expected


def test_pair_that_hangs_loses_one_entry():
    expected = [("abd", "c"), ("abcd", ""), ("abcd", ""), ("abcd", "")]
    assert run_rows_with_hang(lambda source, target: (source, target) == ("a", "c")) == expected


def test_failed_batch_loses_only_its_failing_target():
    def make_job(batch):
        names = [target.name for target in batch]
        return TIMEOUT if "b" in names else JobOutcome({"returns": np.array(names)})

    outcomes = evaluate_in_batches(InlineRunner(), make_job, TASKS, 3, "")
    assert {name: outcome.error or outcome.value for name, outcome in outcomes.items()} == {
        "a": "a",
        "b": TIMEOUT.error,
        "c": "c",
        "d": "d",
    }
