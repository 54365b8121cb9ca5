from tasklib_benchmarks.experiments.external.coverage import PROBE_KINDS, build_coverage_report


def test_report_scores_only_targets_with_forecast():
    targets = [
        {"returns": [1.0, 5.0], "tables": {kind: {"20": table} for kind in PROBE_KINDS}}
        for table in ([[1, 0, 2], [3, 2, 4]], [[None] * 3] * 2)
    ]
    assert build_coverage_report({"family": targets}).parts[0].rows == [["family", "1; 50%; 12; 1.00"]]
