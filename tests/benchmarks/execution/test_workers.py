"""Jobs are isolated in worker processes."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import gymnasium as gym
import psutil
import pytest

from tasklib_benchmarks.execution.jobs import Job
from tasklib_benchmarks.execution.runner import Runner


def run_jobs(*jobs, timeout=None):
    with Runner(workers=1, timeout=timeout, progress=False) as runner:
        return runner.collect_outcomes(jobs, "")


def run_function(function, timeout=None, **arguments):
    return run_jobs(Job(function, **arguments), timeout=timeout)[0]


def wait_until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_job_can_start_subprocesses():
    def run_job():
        return {"starts": gym.make_vec("FrozenLake-v1", 2, "async").reset()[0].tolist()}

    assert run_function(run_job).value == {"starts": [0, 0]}


@pytest.mark.parametrize(("exit_code", "message"), [(3, "exit code 3"), (0, "exit code 0"), (None, "timeout of 2 s")])
def test_failed_job_is_detected_and_its_subprocesses_are_killed(exit_code, message, tmp_path):
    def run_job(pid_file):
        child = subprocess.Popen(["sleep", "600"], close_fds=False)
        Path(pid_file).write_text(str(child.pid))
        if exit_code is None:
            time.sleep(600)
        os._exit(exit_code)

    with Runner(workers=1, timeout=2 if exit_code is None else None, progress=False) as runner:
        failed, next_outcome = runner.collect_outcomes(
            [Job(run_job, pid_file=str(tmp_path / "pid")), Job(lambda: {"answer": 42})], ""
        )
        assert message in failed.error
        assert next_outcome.value == {"answer": 42}
        wait_until(lambda: has_exited(int((tmp_path / "pid").read_text())))


def test_warm_up_is_excluded_from_timeout():
    def warm_up():
        time.sleep(2.5)
        os.environ["WARM"] = "yes"

    job = Job(lambda: {"warm": os.environ["WARM"]}).with_warm_up(warm_up)
    assert run_jobs(job, timeout=2)[0].value == {"warm": "yes"}


def test_job_timeout_error_is_an_ordinary_error_and_keeps_worker():
    def raise_timeout():
        raise TimeoutError("no reply")

    pid_job = Job(lambda: {"pid": os.getpid()})
    first, failed, last = run_jobs(pid_job, Job(raise_timeout), pid_job, timeout=60)
    assert failed.error == "TimeoutError: no reply"
    assert first.value == last.value != {"pid": os.getpid()}


def test_unpicklable_result_fails_only_its_job():
    failed, next_outcome = run_jobs(Job(lambda: {"lock": threading.Lock()}), Job(lambda: {"answer": 42}))
    assert "cannot pickle" in failed.error
    assert next_outcome.value == {"answer": 42}


SCRIPT_WITHOUT_MAIN_GUARD = """
import os, pathlib, subprocess, time
from tasklib_benchmarks.execution.jobs import Job
from tasklib_benchmarks.execution.runner import Runner

def job():
    child = subprocess.Popen(["sleep", "600"])
    pathlib.Path("draft").write_text(f"{os.getpid()} {child.pid}")
    pathlib.Path("draft").rename("pids")
    time.sleep(600)

print("started", flush=True)
with Runner(workers=1, progress=False) as runner:
    runner.collect_outcomes([Job(job)], "")
"""


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_unguarded_script_runs_once_and_leaves_no_process(home, signal_number):
    Path("script.py").write_text(SCRIPT_WITHOUT_MAIN_GUARD)
    with subprocess.Popen([sys.executable, "script.py"], stdout=subprocess.PIPE, text=True) as script:
        wait_until(Path("pids").exists, timeout=60)
        script.send_signal(signal_number)
        assert script.communicate(timeout=30)[0] == "started\n"
    wait_until(lambda: all(has_exited(int(pid)) for pid in Path("pids").read_text().split()))


def test_output_of_a_killed_job_is_not_lost(capfd, monkeypatch):
    def run_job():
        print("printed before the kill")
        os.kill(os.getpid(), signal.SIGKILL)

    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    run_function(run_job)
    assert "printed before the kill" in capfd.readouterr().out


def test_job_that_reads_stdin_gets_end_of_file():
    assert run_function(lambda: {"text": sys.stdin.read()}).value == {"text": ""}


def test_crash_is_detected_while_forked_child_holds_the_pipe():
    def run_job():
        if os.fork() == 0:
            time.sleep(600)
        os._exit(3)

    assert run_function(run_job).error == "the worker crashed with exit code 3"
