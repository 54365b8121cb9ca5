"""A command with failed jobs keeps the other results, and groups the errors."""

from pathlib import Path

import pytest

from tasklib_similarity import TaskLibrary

pytestmark = pytest.mark.usefixtures("reuse_workers", "skip_figure_rendering")

FAILING_AGENT_SOURCE = """
from mine import Mine

def make(env, seed):
    if env.observation_space.n < 10:
        raise ValueError(f"{env.observation_space.n} states are too few")
    return Mine(env, seed)
"""

OPTIONS = "--task 3.txt --task 4.txt --task map.txt --task 5.txt --task 6.txt --agent failing.py:make --workers 1"


def write_agent_and_maps():
    Path("failing.py").write_text(FAILING_AGENT_SOURCE)
    for length in range(3, 7):
        Path(f"{length}.txt").write_text("S" + "." * (length - 2) + "G\n")


def test_compare_groups_similar_errors(home, tasklib, capsys):
    write_agent_and_maps()
    assert "8 of 10 runs failed" in tasklib(f"compare {OPTIONS} --seeds 2 --steps 50 --out out")
    (line,) = [line for line in capsys.readouterr().out.splitlines() if "too few" in line]
    expected = "8 3.txt, 4.txt, 5.txt and 1 more make 0, 1 ValueError: 3 states are too few (the numbers vary)"
    assert line.split() == expected.split()
    assert Path("out/results.csv").read_text().count(",ok,") == 2


def test_library_build_stores_successful_tasks(home, tasklib):
    write_agent_and_maps()
    assert tasklib(f"library build lib {OPTIONS} --steps 50").splitlines() == [
        "tasklib: error: Training the library: 4 of 5 runs failed",
        "  3.txt, 4.txt, 5.txt and 1 more: ValueError: 3 states are too few (the numbers vary)",
    ]
    assert TaskLibrary("lib").names() == ["map.txt"]


def test_library_build_stops_training_at_timeout(home, tasklib):
    error = tasklib("library build lib --task map.txt --agent mine.py:Mine(pause=99) --timeout 0.2 --workers 1")
    assert "map.txt: the job exceeded the timeout of 0.2 s" in error
