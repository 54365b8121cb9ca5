"""Resuming a comparison from its output directory, and sharing that directory between commands."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tasklib_benchmarks import Comparison, compare
from tasklib_benchmarks.execution.runner import Runner
from tasklib_benchmarks.execution.workers import JobOutcome
from tasklib_similarity import TaskLibrary, save_state

pytestmark = pytest.mark.usefixtures("reuse_workers", "skip_figure_rendering")


@pytest.fixture(scope="module")
def uninterrupted_runs(tmp_path_factory, enter_project):
    """The runs of the interrupted command. They omit the pause, which only leaves time for the signal."""
    with enter_project(tmp_path_factory.mktemp("uninterrupted")):
        return compare("map.txt", {"mine.py:Mine(pause=0.3)": "mine.py:Mine"}, 8, 200).data["runs"]


def test_changed_setting_map_or_module_invalidates_cache(home):
    def run_and_list_cache(**changes):
        compare(
            **{"tasks": "map.txt", "agents": "mine.py:Mine", "seeds": 1, "steps": 50, "out": "out", "workers": 1}
            | changes
        )
        return {path.name: path.stat().st_mtime_ns for path in Path("out/runs").iterdir()}

    assert run_and_list_cache() == run_and_list_cache()
    assert len(run_and_list_cache(steps=60)) == 2
    Path("helper.py").write_text("RATE = 0.4\n")
    assert len(run_and_list_cache()) == 3
    Path("map.txt").write_text("S.G\n")
    assert len(run_and_list_cache()) == 4


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_interrupted_command_resumes_to_identical_results(uninterrupted_runs, home, tasklib, signal_number):
    command = "compare --task map.txt --agent mine.py:Mine(pause=0.3) --seeds 8 --steps 200 --workers 1 --out out"
    process = subprocess.Popen([sys.executable, "-m", "tasklib_benchmarks", *command.split()], stderr=subprocess.PIPE)
    while process.poll() is None and not list(home.glob("out/runs/*.npz")):
        time.sleep(0.02)
    process.send_signal(signal_number)
    stderr = process.communicate(timeout=30)[1].decode()
    assert "Traceback" not in stderr
    if signal_number == signal.SIGINT:
        assert process.returncode == 130
        assert stderr.splitlines()[-1].strip() == "tasklib " + command.replace(
            "mine.py:Mine(pause=0.3)", "'mine.py:Mine(pause=0.3)'"
        )
    cached_times = {path: path.stat().st_mtime_ns for path in home.glob("out/runs/*.npz")}
    assert 0 < len(cached_times) < 8
    tasklib(command)
    assert all(path.stat().st_mtime_ns == modified_time for path, modified_time in cached_times.items())
    assert Comparison.load("out").data["runs"] == uninterrupted_runs


def test_concurrent_discounts_use_separate_variant_libraries(home):
    def run_comparison(gamma):
        return compare("map.txt", f"q-learning(gamma={gamma})", 1, 500, variants=2, out="out", workers=1).data["runs"]

    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(run_comparison, (0.5, 0.9)))
    assert {row["status"] for rows in runs for row in rows} == {"ok"}
    libraries = map(TaskLibrary, Path("out").glob("library-*"))
    assert sorted([entry["gamma"] for entry in library.values()] for library in libraries) == [[0.5] * 2, [0.9] * 2]


def test_jobs_read_a_snapshot_of_the_library(home, monkeypatch):
    def modify_and_read_library(runner, jobs, title):
        np.savez("lib/only.npz", q=np.zeros((24, 4)))
        (sources,) = jobs[-1].file_sets
        observed_values.append(TaskLibrary(sources.local_directory)["only"]["q"].min())
        return [JobOutcome(error="not run")] * len(jobs)

    observed_values = []
    save_state({"q": np.ones((24, 4))}, "lib/only.npz")
    monkeypatch.setattr(Runner, "collect_outcomes", modify_and_read_library)
    compare("map.txt", seeds=1, library="lib")
    assert observed_values == [1]
