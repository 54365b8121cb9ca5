"""Pruning and restoring while other threads and processes write to the library."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from filelock import FileLock

from tasklib_similarity import TaskLibrary

PRUNE_SCRIPT = """
import sys, tasklib_similarity
tasklib_similarity.TaskLibrary(sys.argv[1]).prune(1, lambda _, source: 9 - source["q"].mean(), delete=True)"""


def build_state(value):
    return {"q": np.full((2, 2), float(value))}


def get_source_value(target, source):
    return source["q"].mean()


@pytest.fixture
def library(tmp_path):
    library = TaskLibrary(tmp_path)
    for value, name in enumerate("abc", start=1):
        library.add(name, build_state(value))
    return library


def prune_during(library, operation, **options):
    """Keep the entry with the lowest value, and run `operation` after `prune` has read the entries."""
    pending = [operation]

    def measure(target, source):
        if pending:
            pending.pop()()
        return get_source_value(target, source)

    return library.prune(1, measure, **options)


def test_prune_keeps_the_entry_that_another_process_kept(library):
    command = [sys.executable, "-c", PRUNE_SCRIPT, library.path]
    assert prune_during(library, lambda: subprocess.run(command, check=True), delete=True) == list(library) == ["c"]


@pytest.mark.parametrize(
    ("operation", "expected_names"),
    [
        (lambda library: library.remove("a"), ["b"]),
        (lambda library: library.remove("c"), ["a"]),
        (lambda library: library.replace("c", build_state(0)), ["c"]),
        (lambda library: library.replace("a", build_state(9)), ["b"]),
        (lambda library: library.add("d", build_state(9)), ["a", "d"]),
    ],
)
def test_prune_and_concurrent_write_are_serializable(library, operation, expected_names):
    prune_during(library, lambda: operation(library), delete=True)
    assert list(library) == expected_names


def test_restore_during_prune_loses_no_entry(library):
    library.prune(2, get_source_value)
    prune_during(library, library.restore)
    library.restore()
    assert list(library) == ["a", "b", "c"]


@pytest.mark.parametrize(
    "operation", [TaskLibrary.restore, lambda library: library.remove("a"), lambda library: library.prune(1, "q")]
)
def test_write_waits_for_the_lock(library, operation):
    library.prune(2, get_source_value)
    names = list(library)
    with ThreadPoolExecutor() as executor:
        with FileLock(library.path / ".lock"):
            future = executor.submit(operation, library)
            wait([future], timeout=0.1)
            assert list(library) == names
        future.result()
    assert list(library) != names
