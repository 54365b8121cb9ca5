import numpy as np
import pytest

from tasklib_benchmarks.experiments.external.ranking import FORECAST, MIXED, RANKERS, RELATED
from tasklib_benchmarks.experiments.external.ranking_report import build_ranking_report

TRUE_RETURNS = list(range(10))


def build_target_scores(rho, mean, margin):
    """Build one target's stored scores. A `rho` of None stands for a forecast without evidence."""
    has_evidence = rho is not None
    forecast = {"mean": mean, "low": mean, "high": mean}
    if has_evidence:
        forecast |= {"low": np.subtract(mean, margin).tolist(), "high": np.add(mean, margin).tolist()}
    return {
        "steps": 100,
        "rho": dict.fromkeys((RELATED, MIXED), dict.fromkeys(RANKERS, 0.0) | {FORECAST: rho or 0.0}),
        "is_ranked": dict.fromkeys((RELATED, MIXED), has_evidence),
        "noise": 0.0,
        "censored": 0.0,
        "returns": TRUE_RETURNS,
        "forecast": forecast,
        "probe_only": TRUE_RETURNS,
    }


@pytest.fixture(scope="module")
def tables():
    accurate = build_target_scores(0.9, [*TRUE_RETURNS[:-1], 9.2], margin=0.1)
    unranked = build_target_scores(None, [None] * 10, margin=0)
    inverted = build_target_scores(-0.9, TRUE_RETURNS[::-1], margin=0.1)
    results = {
        "accurate": [accurate],
        "partly ranked": [accurate, unranked, unranked],
        "inverted": [inverted],
        "unranked": [unranked],
    }
    ranking_table, _, _, return_table = build_ranking_report(results).parts
    return {"ranking": ranking_table, "returns": return_table}


def test_target_without_evidence_counts_as_zero_correlation(tables):
    assert tables["ranking"].rows[1][:4] == ["partly ranked", "1 of 3", "0.90", "0.00"]


def test_ranking_table_highlights_missed_thresholds(tables):
    assert tables["ranking"].alerts == [(1, 3), (2, 3), (3, 3)]


def test_return_table_reports_coverage_and_scores(tables):
    assert tables["returns"].rows[0] == ["accurate", "1 of 1", "1", "1.00", "1.00", "90.0%", "0.4", "9"]


def test_return_table_highlights_missed_thresholds(tables):
    assert tables["returns"].alerts == [(1, 3), (2, 3), (2, 5), (2, 6), (3, 3)]
