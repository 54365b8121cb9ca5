"""Jobs on a Dask cluster on the loopback interface."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
from distributed import Client, LocalCluster

from tasklib_agents import QLearning
from tasklib_benchmarks import compare
from tasklib_benchmarks.execution.file_sets import FileSet
from tasklib_benchmarks.execution.jobs import Job
from tasklib_benchmarks.execution.runner import Runner
from tasklib_benchmarks.specs.plugins import resolve_plugin
from tasklib_benchmarks.specs.tasks import resolve_tasks
from tasklib_similarity import TaskLibrary


class DaskProcesses:
    """A real scheduler and its workers on loopback, started outside the user's project directory."""

    def __init__(self, directory):
        self.directory, self.workers = directory, {}
        self.scheduler = self._start_process("scheduler --port 0")

    def start_missing_workers(self):
        for name in "ab":
            if name not in self.workers or self.workers[name].poll() is not None:
                self.workers[name] = self._start_process(f"worker --no-nanny --nthreads 1 --local-directory {name}")

    def read_address(self):
        file, deadline = self.directory / "s.json", time.monotonic() + 60
        while not (file.exists() and file.stat().st_size) and time.monotonic() < deadline:
            time.sleep(0.1)
        return json.loads(file.read_text())["address"]

    def close(self):
        for process in (self.scheduler, *self.workers.values()):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _start_process(self, command):
        loopback = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file s.json"
        arguments = [Path(sys.executable).with_name("dask"), *command.split(), *loopback.split()]
        return subprocess.Popen(arguments, cwd=self.directory, start_new_session=True, stderr=subprocess.DEVNULL)


@pytest.fixture(scope="module")
def dask_processes(tmp_path_factory):
    with closing(DaskProcesses(tmp_path_factory.mktemp("cluster"))) as processes:
        yield processes


@pytest.fixture
def cluster(dask_processes):
    """The address of a shared scheduler that has two workers, and the process of one worker."""
    dask_processes.start_missing_workers()
    return dask_processes.read_address(), dask_processes.workers["a"]


def test_runner_exit_kills_jobs_and_deletes_uploads(home, cluster):
    def run_job(code, seconds):
        (code.root / f"{seconds}.pid").write_text(f"{os.getpid()} {code.local_directory}")
        while seconds == 0 and not (code.root / "600.pid").exists():
            time.sleep(0.05)
        time.sleep(seconds + 0.2)
        return {}

    with Client(cluster[0], set_as_default=False) as client:
        client.wait_for_workers(2)
    code = FileSet.from_files(home, [home / "helper.py"])
    with Runner(scheduler=cluster[0], progress=False) as runner:
        jobs = [Job(run_job, code=code, seconds=seconds) for seconds in (600, 0)]
        assert next(runner.iterate_outcomes(jobs, ""))[0] == 1
        pid, directory = Path("600.pid").read_text().split()
        assert (psutil.pid_exists(int(pid)), Path(directory, "helper.py").exists()) == (True, True)
    assert (psutil.pid_exists(int(pid)), Path(directory).exists()) == (False, False)


def test_uploaded_package_tracks_edits_and_rejects_other_version(home, cluster, dask_processes):
    def run_rate_job():
        job = Job(
            lambda plugin: {"rate": plugin.load()(), "pid": os.getpid()},
            plugin=resolve_plugin("measure", "far.a:rate", {}),
        )
        with Runner("runs", scheduler=cluster[0], progress=False) as runner:
            return runner.collect_outcomes([job], "")[0]

    Path("far").mkdir()
    Path("far/a.py").write_text("def rate():\n    import helper\n    return helper.RATE\n")
    first = run_rate_job().value
    assert (first["rate"], run_rate_job().value) == (0.5, first)
    Path("helper.py").write_text("RATE = 0.4\n")
    assert run_rate_job().value["rate"] == 0.4
    Path("helper.py").write_text("RATE = 0.3\n")
    with Client(cluster[0], set_as_default=False) as client:
        client.wait_for_workers(2)
        client.run(lambda: Path("helper.py").write_text("RATE = 0.9\n"))
        client.run(lambda: sys.path.insert(0, str(Path.cwd())))
        try:
            assert "helper.py changed while the command ran, or a worker has another version" in run_rate_job().error
        finally:  # other tests use these workers
            client.run(lambda: sys.path.pop(0))
            (dask_processes.directory / "helper.py").unlink()


def test_results_are_equal_locally_and_after_worker_loss(home, cluster):
    address, killed_worker = cluster
    for task in resolve_tasks(["map.txt(slip=0)", "map.txt(goals=[(0,3)])"]):
        TaskLibrary("library").add(task.name, QLearning(task.make(), 0).learn(5000).state_dict())
    agents = {
        "q-learning": "q-learning",
        "mine": "mine.py:Mine",
        "crashing": "mine.py:Mine(fault=crash_after_transfer)",
    }
    settings = {"tasks": "map.txt", "agents": agents, "seeds": 2, "steps": 1000, "library": "library"}
    serial_runs, parallel_runs = (compare(**settings, workers=workers).data["runs"] for workers in (1, 2))
    agents["mine"] = "mine.py:Mine(pause=0.3)"  # The pause leaves time to kill a worker.
    with ThreadPoolExecutor() as pool:
        remote = pool.submit(compare, **settings, scheduler=address, out="out")
        while not remote.done() and len(list(home.glob("out/runs/*.npz"))) < 3:
            time.sleep(0.02)
        assert not remote.done()
        os.killpg(killed_worker.pid, signal.SIGKILL)
        killed_worker.wait()
        for name in ("mine.py", "helper.py", "map.txt", "library"):  # The workers must not read the client's files.
            Path(name).rename(f"{name}.gone")
        assert serial_runs == parallel_runs == remote.result(timeout=120).data["runs"]
    assert [run["status"] for run in serial_runs] == ["ok"] * 10 + ["failed"] * 2


def test_missing_workers_are_reported_once_until_one_joins(capsys):
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **loopback) as empty_cluster,
        ThreadPoolExecutor() as pool,
        Runner(scheduler=empty_cluster.scheduler_address, progress=False) as runner,
    ):
        future = pool.submit(runner.collect_results, [Job(dict, answer=42)], "")
        stderr, deadline = "", time.monotonic() + 30
        while "waiting" not in stderr and time.monotonic() < deadline:
            time.sleep(0.1)
            stderr += capsys.readouterr().err
        empty_cluster.scale(1)
        assert future.result(timeout=60) == [{"answer": 42}]
        assert (stderr + capsys.readouterr().err).count("waiting for Dask workers") == 1
