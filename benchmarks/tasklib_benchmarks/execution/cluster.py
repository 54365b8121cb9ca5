"""Running jobs on a Dask cluster that shares no file system with the client."""

import shlex
import shutil
import sys
import threading
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from tasklib_benchmarks.execution.file_sets import UPLOAD_DIRECTORY_VARIABLE, FileSet
from tasklib_benchmarks.execution.workers import JobOutcome, WorkerPool
from tasklib_envs.extras import require_extra

with require_extra("cluster"):
    from distributed import Client, Reschedule, WorkerPlugin, as_completed, get_worker

_CONNECT_TIMEOUT_SECONDS = 15
_WORKER_POLL_SECONDS = 1


class Cluster:
    """A connection to the Dask scheduler at `address`."""

    def __init__(self, address: str) -> None:
        try:
            self._client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except OSError as error:
            raise ConnectionError(f"no Dask scheduler answers at {address}: {error}") from None
        self._name = f"tasklib-{uuid.uuid4().hex}"
        self._uploaded_directories: set[str] = set()
        self._pending_futures = as_completed(loop=self._client.loop)
        self._client.register_plugin(_WorkerPoolPlugin(self._name))
        self._closing = threading.Event()
        threading.Thread(target=self._report_missing_workers, args=(address,), daemon=True).start()

    def upload_files(self, file_sets: Iterable[FileSet]) -> None:
        """Upload `file_sets` to every worker, including those that join later."""
        for file_set in file_sets:
            if (directory := f"{self._name}/{file_set.checksum}") not in self._uploaded_directories:
                self._uploaded_directories.add(directory)
                files = {name: (file_set.root / name).read_bytes() for name in file_set.files}
                self._client.register_plugin(_FileUploadPlugin(directory, files))

    def run_jobs(
        self, payloads: Sequence[bytes], user_code: Sequence[tuple[str, ...]], timeout: float | None
    ) -> Iterator[tuple[int, JobOutcome]]:
        """Yield each job's index and outcome in completion order. Dask reruns the jobs of a lost worker."""
        futures = self._client.map(_run_job, payloads, user_code, plugin=self._name, timeout=timeout, pure=False)
        indices = {future.key: index for index, future in enumerate(futures)}
        self._pending_futures = as_completed(futures, with_results=True, raise_errors=False, loop=self._client.loop)
        del futures  # The cluster can then free each result once it is received.
        for future, result in self._pending_futures:
            lost_outcome = JobOutcome(error=f"the cluster lost the job: {result}")
            yield indices[future.key], result if isinstance(result, JobOutcome) else lost_outcome

    def close(self) -> None:
        """Cancel this client's jobs and delete its files. Errors from lost workers are ignored."""
        self._closing.set()
        with closing(self._client):
            if self._client.status == "running":
                self._client.cancel(list(self._pending_futures.futures))
            for name in [*self._uploaded_directories, self._name]:
                if self._client.status == "running":
                    with suppress(OSError):
                        self._client.unregister_worker_plugin(name)

    def _report_missing_workers(self, address: str) -> None:
        """Print a message whenever jobs are pending and there is no worker, since Dask waits silently."""
        was_waiting = False
        while not self._closing.wait(_WORKER_POLL_SECONDS):
            with suppress(Exception):  # The jobs report a lost scheduler.
                is_waiting = not self._pending_futures.is_empty() and not self._client.nthreads()
                if is_waiting and not was_waiting:
                    command = shlex.join(["dask", "worker", address])
                    print(f"tasklib: waiting for Dask workers. Start one with: {command}", file=sys.stderr)
                was_waiting = is_waiting


class _WorkerPoolPlugin(WorkerPlugin):  # type: ignore[misc]
    """One client's worker pool and uploaded files on a Dask worker. Dask itself cannot stop a running task."""

    def __init__(self, name: str) -> None:
        self.name = name

    def setup(self, worker: Any) -> None:
        self.upload_directory = Path(worker.local_directory, self.name)
        self.pool = WorkerPool({UPLOAD_DIRECTORY_VARIABLE: str(self.upload_directory)})

    def teardown(self, worker: Any) -> None:
        self.pool.close()
        shutil.rmtree(self.upload_directory, ignore_errors=True)


class _FileUploadPlugin(WorkerPlugin):  # type: ignore[misc]
    def __init__(self, directory: str, files: dict[str, bytes]) -> None:
        self.name, self.files = directory, files

    def setup(self, worker: Any) -> None:
        for name, contents in self.files.items():
            path = Path(worker.local_directory, self.name, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(contents)


def _run_job(payload: bytes, user_code: tuple[str, ...], plugin: str, timeout: float | None) -> JobOutcome:
    pool: WorkerPool = get_worker().plugins[plugin].pool
    outcome = pool.run_job(payload, user_code, timeout)
    if pool.is_closed:  # The Dask worker is shutting down, so the job has not failed.
        raise Reschedule
    return outcome
