"""The sizes of a report's figures."""

from pathlib import Path

from tasklib_benchmarks.experiments.reproduce import EXPERIMENTS
from tasklib_benchmarks.reporting.document import PAGE_WIDTH, Plot
from tasklib_benchmarks.reporting.results_file import read_results


def test_experiment_figures_fit_page_width():
    results = read_results(Path(__file__).parents[2] / "compatibility" / "format-1" / "reproduce.json")["experiments"]
    parts = [part for name, data in results.items() for part in EXPERIMENTS[name].build_report(data).parts]
    assert max(part.size[0] for part in parts if isinstance(part, Plot)) <= PAGE_WIDTH
