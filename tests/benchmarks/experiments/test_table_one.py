import json
import sys
from copy import deepcopy

import numpy as np
import pytest
from scipy.stats import spearmanr

from tasklib_benchmarks.cli import main
from tasklib_benchmarks.experiments.table_one import build_table

PLUGIN_SOURCE = """
import numpy as np


def compute_max_difference(target, source):
    return float(np.abs(target["q"] - source["q"]).max())


def transfer_half(agent, sources):
    agent.set_q(sources[0]["q"] / 2)
"""


@pytest.fixture(scope="module")
def quick_run(run_quick_experiments):
    return run_quick_experiments("moving-goal", "expanding-obstacle", workers=2)


def test_correlation_is_computed_from_stored_runs(quick_run):
    results = quick_run.results["moving-goal"]
    mean_costs = np.mean(results["d_T"]["direct"]["costs"], axis=1)
    rho, low, high = results["rho"]["direct"]["fully"]["q"]
    assert rho == pytest.approx(spearmanr(results["distances"]["fully"]["q"], mean_costs).statistic)
    assert low <= rho <= high


def test_q_distance_predicts_transfer_cost(quick_run):
    assert quick_run.results["moving-goal"]["rho"]["direct"]["fully"]["q"][0] > 0.6


def test_table_highlights_disagreement_with_paper(quick_run):
    results = deepcopy(quick_run.results["moving-goal"])
    results["rho"]["direct"]["fully"]["q"][0] = 0.59
    table = build_table("", {"moving-goal": (results, "direct")})
    assert (table.rows[0][2], table.rows[0][3][0], (0, 3) in table.alerts) == ("✓ ✓ ✗", "✗", True)


@pytest.mark.parametrize("caption", ["Figures 1 and 2", "Figures 3 and 4", "Figure 5", "Figures 10 and 11"])
def test_report_contains_paper_figure(quick_run, caption):
    assert caption in quick_run.report_html


def test_libraries_are_deleted_after_run(quick_run):
    assert not (quick_run.output_directory / "runs" / "libraries").exists()


def test_one_worker_with_plugins_extends_results_of_two_workers(quick_run, tmp_path, monkeypatch, capsys):
    (tmp_path / "table_plugins.py").write_text(PLUGIN_SOURCE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    measure, method = "table_plugins.py:compute_max_difference", "table_plugins.py:transfer_half"
    with pytest.raises(SystemExit) as exit_info:
        main(["reproduce", "expanding-obstacle", "--quick", "--workers", "1", "--measure", measure, "--method", method])
    assert not exit_info.value.code
    results = json.loads((tmp_path / "results" / "results.json").read_text())["experiments"]["expanding-obstacle"]
    expected = quick_run.results["expanding-obstacle"]
    assert results["d_T"]["direct"] == expected["d_T"]["direct"]
    assert results["distances"]["fully"].items() > expected["distances"]["fully"].items()
    output = capsys.readouterr().out
    assert measure in output
    assert f"{method} transfer" in output
