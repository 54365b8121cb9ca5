"""Failing agents are reported, and do not affect other runs."""

import csv
from pathlib import Path
from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.usefixtures("reuse_workers", "skip_figure_rendering")
FAULTS = ["", "(fault=throw)", "(fault=crash)", "(fault=greedy)", "(fault=lazy)", "(pause=99)"]


@pytest.fixture(scope="module")
def output(tmp_path_factory, enter_project, run_command):
    agents = " ".join(f"--agent mine.py:Mine{fault}" for fault in FAULTS)
    options = "--seeds 1 --steps 500 --timeout 4 --out out"
    with enter_project(tmp_path_factory.mktemp("faults")):
        error, stdout = run_command(f"compare --task map.txt {agents} --agent sarsa {options}")
        rows = list(csv.DictReader(Path("out/results.csv").read_text().splitlines()))
        return SimpleNamespace(error=error, stdout=stdout, rows=rows, html=Path("out/report.html").read_text())


def test_csv_has_a_row_for_every_agent(output):
    assert list(output.rows[0])[:6] == ["task", "agent", "seed", "status", "error", "steps"]
    assert [row["agent"] for row in output.rows] == [*(f"mine.py:Mine{fault}" for fault in FAULTS), "sarsa"]


def test_only_faulty_runs_fail(output):
    expected = ["500", "failed", "failed", "500", "failed", "failed", "500"]
    assert [row["steps"] or row["status"] for row in output.rows] == expected


def test_unused_budget_is_reported(output):
    assert "took 10 of its budget of 500 steps" in output.rows[4]["error"]


@pytest.mark.parametrize("message", ["RuntimeError: &lt;script&gt;no", "crashed with SIGKILL", "timeout of 4 s"])
def test_report_has_each_error(output, message):
    assert message in output.html


def test_command_prints_failure_count(output):
    assert "4 of 7 runs failed" in output.error
    assert "4 runs failed" in output.stdout
