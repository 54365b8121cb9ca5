import pytest

from tasklib_benchmarks.experiments.external.families import QUICK_FAMILIES
from tasklib_benchmarks.experiments.external.ranking import FORECAST, MIXED, RANKERS


@pytest.fixture(scope="module")
def quick_run(run_quick_experiments):
    return run_quick_experiments("field")


@pytest.mark.parametrize("family", QUICK_FAMILIES)
def test_empty_library_matches_learning_from_scratch(quick_run, family):
    runs = quick_run.results["field-race"]["races"][family]
    assert runs["LibraryAgent, empty"]["steps"] == runs["Sweeping alone"]["steps"]


@pytest.mark.parametrize("family", QUICK_FAMILIES)
def test_related_library_reduces_steps(quick_run, family):
    runs = quick_run.results["field-race"]["races"][family]
    assert sum(runs["LibraryAgent, related"]["steps"]) < sum(runs["Sweeping alone"]["steps"])


@pytest.mark.parametrize("experiment", ["field-ranking", "field-coverage"])
def test_results_have_one_target_per_family(quick_run, experiment):
    target_counts = {family: len(targets) for family, targets in quick_run.results[experiment].items()}
    assert target_counts == dict.fromkeys(QUICK_FAMILIES, 1)


def test_ranking_scores_every_ranker(quick_run):
    (target,) = quick_run.results["field-ranking"]["changed-costs"]
    assert target["rho"][MIXED].keys() == RANKERS.keys()


def test_forecast_correlates_with_transfer_cost(quick_run):
    (target,) = quick_run.results["field-ranking"]["changed-costs"]
    assert target["rho"][MIXED][FORECAST] > 0


@pytest.mark.parametrize("title", ["misleading or empty library", "forecast_returns against"])
def test_report_contains_table(quick_run, title):
    assert title in quick_run.report_html
