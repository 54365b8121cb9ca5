"""The job runner that every benchmark command uses."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any, Self

from joblib import cpu_count
from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from tasklib_benchmarks.execution.failures import raise_failures
from tasklib_benchmarks.execution.file_sets import FileSet
from tasklib_benchmarks.execution.jobs import Job
from tasklib_benchmarks.execution.loaded_code import CODE_KEY, CodeValidator, SourceFile, compute_file_checksum
from tasklib_benchmarks.execution.module_discovery import find_module_file
from tasklib_benchmarks.execution.workers import JobOutcome, WorkerPool
from tasklib_benchmarks.validation.output_guard import check_state_file
from tasklib_envs import validators
from tasklib_envs.files import PathLike
from tasklib_similarity import StateFileError, load_state, save_state

_MIN_TIMEOUT = 1e-3  # seconds


class Runner:
    """Runs jobs in worker processes, locally or on a Dask cluster. Use it as a context manager.

    Args:
        directory: the result cache, with one file per job key, or None to cache nothing.
        workers: the number of local worker processes. By default it is the CPU count.
        scheduler: the address of a Dask scheduler, or None to run locally.
        timeout: the maximum seconds for each job.
        progress: whether to show a progress bar.
    """

    def __init__(
        self,
        directory: PathLike | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        timeout: float | None = None,
        progress: bool = True,
    ) -> None:
        self.directory = None if directory is None else Path(directory)
        self.workers = cpu_count() if workers is None else validators.check_integer("workers", workers, 1)
        self.timeout = None if timeout is None else validators.check_number("timeout", timeout, _MIN_TIMEOUT)
        self._progress, self._pool, self._cluster = progress, WorkerPool(), None
        self._threads = ThreadPoolExecutor(self.workers)
        self._expected_checksums: dict[Path, str] = {}
        self._verified_files: set[SourceFile] = set()
        if scheduler is not None:
            from tasklib_benchmarks.execution.cluster import Cluster

            self._cluster = Cluster(scheduler)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.close()
        self._threads.shutdown(cancel_futures=True)
        if self._cluster is not None:
            self._cluster.close()

    @property
    def is_local(self) -> bool:
        """Whether the workers share this machine's file system."""
        return self._cluster is None

    def iterate_outcomes(
        self, jobs: Sequence[Job], title: str, cached_count: int = 0
    ) -> Iterator[tuple[int, JobOutcome]]:
        """Yield each job's index and outcome in completion order, without caching. The bar starts at `cached_count`."""
        if not jobs:
            return
        # Jobs are grouped by user code, since a change of code needs a new process.
        order = sorted(range(len(jobs)), key=lambda index: jobs[index].user_code)
        completed_jobs = self._start_jobs([jobs[index] for index in order])
        columns = *Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn()
        with Progress(
            *columns, console=Console(stderr=True), disable=not self._progress, redirect_stdout=False
        ) as progress:
            bar = progress.add_task(escape(f"{title:<44}"), total=cached_count + len(jobs), completed=cached_count)
            for position, outcome in completed_jobs:
                yield order[position], self._check_code_version(outcome)
                progress.advance(bar)

    def collect_outcomes(self, jobs: Sequence[Job], title: str) -> list[JobOutcome]:
        """Return each job's outcome in order, from the cache where possible.

        Failed outcomes, and results with a non-empty "failures" item, are not cached, so that a rerun retries them.
        """
        code_validator = CodeValidator()
        outcomes = {
            index: cached
            for index, job in enumerate(jobs)
            if (cached := self._load_cached_outcome(job, code_validator))
        }
        pending_indices = [index for index in range(len(jobs)) if index not in outcomes]
        for position, outcome in self.iterate_outcomes(
            [jobs[index] for index in pending_indices], title, len(outcomes)
        ):
            outcomes[pending_indices[position]] = outcome
            if outcome.error is None and self.directory is not None and not outcome.value.get("failures"):
                save_state(
                    {**outcome.value, CODE_KEY: outcome.code},
                    self.directory / f"{jobs[pending_indices[position]].key}.npz",
                )
        return [outcomes[index] for index in range(len(jobs))]

    def collect_results(self, jobs: Sequence[Job], title: str) -> list[dict[str, Any]]:
        """Return each job's result in order, as `collect_outcomes` does, but raise a `JobError` if any job failed."""
        outcomes = self.collect_outcomes(jobs, title)
        raise_failures(title, {f"run {number}": outcome for number, outcome in enumerate(outcomes, 1)})
        return [dict(outcome.value) for outcome in outcomes]

    def _start_jobs(self, jobs: Sequence[Job]) -> Iterator[tuple[int, JobOutcome]]:
        if self._cluster is None:
            futures = {
                self._threads.submit(self._pool.run_job, job.serialize(), job.user_code, self.timeout): index
                for index, job in enumerate(jobs)
            }
            return ((futures.pop(future), future.result()) for future in as_completed(futures))
        packages: dict[tuple[str, ...], list[FileSet]] = {}
        for job in jobs:
            if job.user_code not in packages:
                packages[job.user_code] = job.list_packages_to_upload()
                self._record_expected_code(packages[job.user_code])
            self._cluster.upload_files([*job.file_sets, *packages[job.user_code]])
        payloads = [job.serialize(packages[job.user_code]) for job in jobs]
        return self._cluster.run_jobs(payloads, [job.user_code for job in jobs], self.timeout)

    def _record_expected_code(self, packages: Sequence[FileSet]) -> None:
        """Record the local checksums of `packages`, which a remote worker's own copies must match."""
        for package in packages:
            for name in package.files:
                self._expected_checksums.setdefault(
                    (package.root / name).resolve(), compute_file_checksum(package.root / name)
                )

    def _check_code_version(self, outcome: JobOutcome) -> JobOutcome:
        """Return `outcome`, or a failure if it loaded another version of a file than an earlier job did."""
        for file in set(outcome.code) - self._verified_files:
            path = self._resolve_local_copy(file)
            if self._expected_checksums.setdefault(path, file.checksum) != file.checksum:
                cause = "changed while the command ran" + ("" if self.is_local else ", or a worker has another version")
                return JobOutcome(error=f"{path} {cause}")
            self._verified_files.add(file)
        return outcome

    def _resolve_local_copy(self, file: SourceFile) -> Path:
        module_file = None if self.is_local or file.module is None else find_module_file(file.module)
        return (module_file or Path(file.path)).resolve()

    def _load_cached_outcome(self, job: Job, code_validator: CodeValidator) -> JobOutcome | None:
        if self.directory is None:
            return None
        check_state_file(path := self.directory / f"{job.key}.npz", "a saved run")
        try:
            value = load_state(path)
        except FileNotFoundError, StateFileError:
            return None
        if (code := code_validator.get_unchanged_code(value)) is None:
            return None
        del value[CODE_KEY]
        return self._check_code_version(JobOutcome(value, code=code))
