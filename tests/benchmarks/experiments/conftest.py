import json
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from tasklib_benchmarks import reproduce


class QuickRun(NamedTuple):
    results: dict[str, Any]  # by experiment, as results.json stores them
    report_html: str
    output_directory: Path


@pytest.fixture(scope="session")
def run_quick_experiments(tmp_path_factory):
    """A function that runs `reproduce --quick` for the named experiments, in a new output directory."""

    def run_experiments(*names, workers=1):
        directory = tmp_path_factory.mktemp(names[0])
        reproduce(names, directory, quick=True, workers=workers, progress=False)
        results = json.loads((directory / "results.json").read_text())["experiments"]
        return QuickRun(results, (directory / "report.html").read_text(), directory)

    return run_experiments
