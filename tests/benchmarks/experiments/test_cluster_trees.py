import pytest


@pytest.fixture(scope="module")
def quick_run(run_quick_experiments):
    return run_quick_experiments("clustering")


def test_first_split_matches_paper(quick_run):
    splits = quick_run.results["clustering"]["splits"]
    assert [splits[measure][0] for measure in "qpr"] == ["goal corner", "goal corner", "obstacle"]


def test_report_contains_paper_figure(quick_run):
    assert "Figure 13" in quick_run.report_html
