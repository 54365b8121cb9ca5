import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from tasklib_benchmarks import reproduce
from tasklib_benchmarks.cli import main
from tasklib_benchmarks.experiments.base import Experiment, build_job_grid
from tasklib_benchmarks.experiments.reproduce import EXPERIMENTS
from tasklib_benchmarks.reporting.document import Section
from tasklib_envs import Task
from tasklib_similarity import TaskLibrary

TIMEOUT_SECONDS = 60


@dataclass
class InverseExperiment(Experiment):
    """Inverts each of `values` in a job, and stores the first output."""

    values: list[int]

    def build_jobs(self, context, outputs):
        axis = {index: {"value": value} for index, value in enumerate(self.values)}
        yield build_job_grid("inverting", lambda value: {"inverse": 1 / value}, {"value": axis})

    def summarize_results(self, context, outputs):
        return outputs[0]

    def build_report(self, results):
        return Section("Inverses")


class BlockingExperiment(Experiment):
    """Trains a library, and lists its entries once `may_read` is set."""

    def __init__(self):
        self.is_trained, self.may_read = threading.Event(), threading.Event()

    def build_jobs(self, context, outputs):
        return iter(())

    def summarize_results(self, context, outputs):
        library = context.train_library(
            "small", [Task("grid", "tasklib/SimpleGrid-v1", {"width": 4, "height": 4})], 2000
        )
        self.is_trained.set()
        assert self.may_read.wait(TIMEOUT_SECONDS)
        return {"entries": TaskLibrary(library.local_directory).names()}

    def build_report(self, results):
        return Section("Library entries")


def test_failed_experiment_is_reported_and_others_are_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(EXPERIMENTS, "failing", InverseExperiment([0, 1, 0]))
    monkeypatch.setitem(EXPERIMENTS, "passing", InverseExperiment([4]))
    with pytest.raises(SystemExit) as exit_info:
        main(["reproduce", "failing", "passing", "--workers", "1"])
    assert exit_info.value.code.splitlines() == [
        "tasklib: error: 1 of 2 experiments failed, and results/report.html has the rest",
        "inverting: 2 of 3 runs failed",
        "  run 1, run 3: ZeroDivisionError: division by zero",
    ]
    assert json.loads((tmp_path / "results/results.json").read_text())["experiments"] == {"passing": {"inverse": 0.25}}
    assert "division by zero" in (tmp_path / "results/report.html").read_text()


def test_concurrent_call_deletes_no_library_in_use_and_no_user_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(EXPERIMENTS, "blocking", experiment := BlockingExperiment())
    (user_file := tmp_path / "out/runs/libraries/notes.txt").parent.mkdir(parents=True)
    user_file.write_text("notes")
    with ThreadPoolExecutor() as pool:
        first_call = pool.submit(reproduce, "blocking", "out", workers=1, progress=False)
        assert experiment.is_trained.wait(TIMEOUT_SECONDS)
        second_call = pool.submit(reproduce, "blocking", "out", workers=1, progress=False)
        stderr, deadline = "", time.monotonic() + TIMEOUT_SECONDS / 2
        while "waiting" not in stderr and time.monotonic() < deadline:
            time.sleep(0.05)
            stderr += capsys.readouterr().err
        experiment.may_read.set()
    assert "waiting for another command to finish with out" in stderr
    assert (
        first_call.result()["experiments"] == second_call.result()["experiments"] == {"blocking": {"entries": ["grid"]}}
    )
    assert list(user_file.parent.iterdir()) == [user_file]
