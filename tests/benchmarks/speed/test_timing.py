from types import SimpleNamespace

import pytest

from tasklib_benchmarks.speed import timing
from tasklib_benchmarks.speed.timing import TimingPair, check_agreement, make_workload, measure_rates


def test_measure_rates_reports_tasklib_and_fastest_peer(monkeypatch):
    durations = []
    monkeypatch.setattr(timing, "time", SimpleNamespace(sleep=durations.append, perf_counter=lambda: sum(durations)))

    def make_timed_workload(seconds):
        return make_workload(lambda: durations.append(seconds), unit_count=100)

    pair = TimingPair(make_timed_workload(1), [make_timed_workload(10), make_timed_workload(4)])
    assert measure_rates(pair, round_count=3) == pytest.approx((100, 25))


def test_check_agreement_names_differing_quantity():
    with pytest.raises(RuntimeError, match="disagree: optimal values"):
        check_agreement(False, "optimal values")
