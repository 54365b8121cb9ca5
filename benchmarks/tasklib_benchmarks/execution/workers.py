"""The pool of worker processes. A crash or a timeout fails only the job that caused it."""

import os
import pickle
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from traceback import format_exception
from typing import Any, NamedTuple

import cloudpickle

from tasklib_benchmarks.execution.loaded_code import SourceFile, hash_loaded_files
from tasklib_benchmarks.execution.processes import ProcessExitedError, WorkerProcess

_WARM_UP_SECONDS = 120  # added to the timeout for imports and compilation
_COMPILE_CACHE_VARIABLE = "TASKLIB_COMPILED"  # names the directory in which workers share compiled user rules


class JobOutcome(NamedTuple):
    """The result of a job.

    Attributes:
        value: the return value, or None if the job failed.
        error: a one-line error message, or None if the job succeeded.
        traceback: the formatted traceback. It is empty after a crash or a timeout.
        code: the user's source files that the job loaded.
    """

    value: Any = None
    error: str | None = None
    traceback: str = ""
    code: Sequence[SourceFile] = ()

    @classmethod
    def from_exception(cls, error: BaseException) -> JobOutcome:
        return cls(error=f"{type(error).__name__}: {error}", traceback="".join(format_exception(error)))


_INTERRUPTED = JobOutcome(error="the job was interrupted")


class Worker:
    """A process that runs one job at a time.

    Attributes:
        user_code: the `Job.user_code` of the jobs that it has run.
    """

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.user_code: tuple[str, ...] = ()
        self._process, self._is_stopped = WorkerProcess(environment), False

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive

    def run_job(self, payload: bytes, timeout: float | None) -> JobOutcome:
        """Run the result of `Job.serialize`. A crash or a timeout ends the worker's process."""
        try:
            outcome = self._run_stage(_run_warm_up, payload, None if timeout is None else timeout + _WARM_UP_SECONDS)
            return self._run_stage(_run_job, payload, timeout) if outcome.error is None else outcome
        except TimeoutError:
            return JobOutcome(error=f"the job exceeded the timeout of {timeout:g} s")
        except ProcessExitedError as error:
            return _INTERRUPTED if self._is_stopped else JobOutcome(error=f"the worker crashed with {error}")

    def close(self) -> None:
        self._is_stopped = True
        self._process.close()

    def _run_stage(self, stage: Callable[[bytes], JobOutcome], payload: bytes, timeout: float | None) -> JobOutcome:
        outcome: JobOutcome = pickle.loads(
            self._process.call_function(partial(_pickle_outcome, stage, payload), timeout)
        )
        return outcome


class WorkerPool:
    """Runs each calling thread's job in an idle worker, or in a new one with the variables in `environment`."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._compile_cache = TemporaryDirectory(prefix="tasklib-", ignore_cleanup_errors=True)
        self._environment = {**(environment or {}), _COMPILE_CACHE_VARIABLE: self._compile_cache.name}
        self._idle_workers: list[Worker] = []
        self._busy_workers: set[Worker] = set()
        self._lock = threading.Lock()
        self.is_closed = False

    def run_job(self, payload: bytes, user_code: tuple[str, ...], timeout: float | None) -> JobOutcome:
        with self._lock:
            if self.is_closed:
                return _INTERRUPTED
            worker = self._acquire_worker(user_code)
            worker.user_code = user_code
            self._busy_workers.add(worker)
        outcome = worker.run_job(payload, timeout)
        with self._lock:
            self._busy_workers.remove(worker)
            if worker.is_alive:
                self._idle_workers.append(worker)
        return outcome

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            for worker in (*self._idle_workers, *self._busy_workers):
                worker.close()
            self._idle_workers.clear()
            self._compile_cache.cleanup()

    def _acquire_worker(self, user_code: tuple[str, ...]) -> Worker:
        """Return a worker that has imported no other user code, since imported modules would leak between agents."""
        for expected in (user_code, ()):
            for worker in self._idle_workers:
                if worker.user_code == expected and worker.is_alive:
                    self._idle_workers.remove(worker)
                    return worker
        if self._idle_workers:
            self._idle_workers.pop().close()
        return Worker(self._environment)


def _get_compile_cache_directory() -> Path:
    directory = Path(os.environ[_COMPILE_CACHE_VARIABLE], hash_loaded_files())
    directory.mkdir(exist_ok=True)
    return directory


def _run_warm_up(payload: bytes) -> JobOutcome:
    from tasklib_envs.compiled import enable_user_code_cache

    enable_user_code_cache(_get_compile_cache_directory)
    cloudpickle.loads(payload).warm_up()
    return JobOutcome()


def _run_job(payload: bytes) -> JobOutcome:
    value, code = cloudpickle.loads(payload).run()
    return JobOutcome(value, code=code)


def _pickle_outcome(stage: Callable[[bytes], JobOutcome], payload: bytes) -> bytes:
    """Return the pickled outcome of `stage(payload)`. Any exception, also from pickling, is a failed outcome."""
    try:
        return pickle.dumps(stage(payload))
    except BaseException as error:
        return pickle.dumps(JobOutcome.from_exception(error))
