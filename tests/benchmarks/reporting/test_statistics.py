"""Point estimates and confidence intervals."""

import numpy as np
import pytest
from scipy import stats

from tasklib_benchmarks.reporting import statistics
from tasklib_benchmarks.reporting.statistics import (
    MIN_RUNS,
    Estimate,
    compute_spearman,
    estimate_improvement_probability,
    estimate_interquartile_mean,
    estimate_mean,
    estimate_median,
    estimate_performance_profile,
    estimate_pooled_interquartile_mean,
    estimate_rank_correlation,
    estimate_ratio_of_means,
    estimate_ratio_of_medians,
)

QUANTILES = (np.arange(10_000) + 0.5) / 10_000

POPULATIONS = {
    "normal": stats.norm(6).ppf(QUANTILES),
    "skewed": stats.expon().ppf(QUANTILES),
    "tied": stats.poisson(4, loc=1).ppf(QUANTILES),
    "3 in 10 fail": QUANTILES + 10 * (QUANTILES > 0.3),
}


def test_point_estimates_match_hand_computation():
    assert estimate_interquartile_mean([-1000, 0, 1, 2, 3, 6, 7, 1000]).value == 3
    assert estimate_improvement_probability([1, 5, 3, 9], [0, 5, 4, 8]).value == (1 + 2.5 + 1 + 4) / 16
    assert (
        estimate_ratio_of_means([1, 2, 9], [1, 1, 4]).value
        == estimate_ratio_of_medians([1, 2, 90], [1, 1, 4]).value
        == 2
    )


def test_spearman_matches_scipy():
    x, y = np.random.default_rng(0).integers(5, size=(2, 30))
    assert compute_spearman(x, y) == pytest.approx(stats.spearmanr(x, y).statistic)


def test_spearman_is_zero_for_nan_or_constant_sample():
    assert compute_spearman([np.nan] * 3, [1, 2, 3]) == compute_spearman([1, 1, 1], [1, 2, 3]) == 0


@pytest.fixture
def reduce_resamples(monkeypatch):
    """Bootstrap with a quarter of the resamples, which makes the bounds noisier and coverage no easier."""
    monkeypatch.setattr(statistics, "_RESAMPLE_COUNT", 500)


def assert_coverage(low, high, true_value):
    """Assert 95% coverage, with a tolerance for the sampling error of 500 samples."""
    has_interval = ~np.isnan(low)
    assert has_interval.mean() > 0.85
    assert np.mean((low <= true_value) & (true_value <= high), where=has_interval) > 0.88


@pytest.mark.parametrize("run_count", [MIN_RUNS, 20])
@pytest.mark.parametrize("name", POPULATIONS)
def test_intervals_cover_true_value(reduce_resamples, name, run_count):
    population = POPULATIONS[name]
    first, second = np.random.default_rng(0).choice(population, (2, 500, run_count))
    assert_coverage(*estimate_interquartile_mean(first)[1:], stats.trim_mean(population, 0.25))
    assert_coverage(*estimate_mean(first)[1:], population.mean())
    assert_coverage(*estimate_median(first)[1:], np.median(population))
    assert_coverage(*estimate_ratio_of_means(2 * first, second)[1:], 2)


@pytest.mark.parametrize("run_count", [MIN_RUNS, 20])
def test_two_sample_intervals_cover_true_value(reduce_resamples, run_count):
    first, second = np.random.default_rng(0).normal(size=(2, 500, run_count))
    _, low, high = np.transpose(
        [estimate_improvement_probability(x + 1, y) for x, y in zip(first, second, strict=True)]
    )
    assert_coverage(low, high, stats.norm.cdf(1 / np.sqrt(2)))
    assert_coverage(*estimate_ratio_of_medians(2 * np.exp(first), np.exp(second))[1:], 2)
    assert_coverage(*estimate_rank_correlation(first, 0.6 * first + 0.8 * second)[1:], 6 / np.pi * np.arcsin(0.6 / 2))


def test_interval_widths_match_theory():
    sample = stats.norm.ppf((np.arange(200) + 0.5) / 200)
    assert estimate_mean(sample)[1:] == pytest.approx(stats.ttest_1samp(sample, 0).confidence_interval())
    # n times the asymptotic variance is 1.2 for a normal's interquartile mean, and 1/6 for U under the null.
    assert estimate_interquartile_mean(sample).high == pytest.approx(1.96 * np.sqrt(1.2 / 200), rel=0.15)
    assert estimate_improvement_probability(sample, sample).high - 0.5 == pytest.approx(
        1.96 / np.sqrt(6 * 200), rel=0.05
    )


@pytest.mark.parametrize("sample", [[1], [2, 3, 4], np.arange(1, MIN_RUNS), [0.1] * 20])
def test_small_or_constant_sample_has_no_interval(sample):
    unpaired = [estimator(sample) for estimator in (estimate_interquartile_mean, estimate_mean, estimate_median)]
    paired = [estimator(sample, sample) for estimator in (estimate_ratio_of_means, estimate_ratio_of_medians)]
    for estimate in unpaired + paired:
        assert np.isfinite(estimate.value)
        assert np.isnan([estimate.low, estimate.high]).all()
    assert estimate_interquartile_mean([sample, sample]).low.shape == (2,)


def test_estimate_formats_null_bounds():
    assert Estimate(0.5, None, None).format() == "0.5"
    assert Estimate(0.5, 0.25, 2000).format() == "0.5 [0.25, 2,000]"


def test_perfect_rank_correlation_has_interval():
    value, low, high = estimate_rank_correlation(np.arange(17), np.arange(17))
    assert 0.9 < low < value == high == pytest.approx(1)


def test_undefined_rank_correlation_has_no_interval():
    for measure in ([1] * 17, [np.nan] * 17):
        assert estimate_rank_correlation(measure, np.arange(17)).format(".2f") == "0.00"


def test_improvement_probability_is_mean_mann_whitney_statistic():
    rng = np.random.default_rng(0)
    first, second = rng.integers(4, size=(5, 4)).astype(float), rng.integers(4, size=(7, 4)).astype(float)
    first[:2, 1] = second[:, 3] = np.nan
    tasks = [(first[:, 0], second[:, 0]), (first[2:, 1], second[:, 1]), (first[:, 2], second[:, 2])]
    fractions = [stats.mannwhitneyu(x, y).statistic / (len(x) * len(y)) for x, y in tasks]
    value, low, high = estimate_improvement_probability(first, second)
    assert value == pytest.approx(np.mean(fractions))
    assert estimate_improvement_probability(second, first) == pytest.approx((1 - value, 1 - high, 1 - low))


def test_improvement_probability_handles_small_empty_and_disjoint_samples():
    assert estimate_improvement_probability([2, 3, 4], [1, 2, 3]).format(".2f") == "0.78"
    assert estimate_improvement_probability([], [1]).format() == "–"
    assert 0.5 < estimate_improvement_probability([1] * 10, [0] * 10).low < 0.8


def test_improvement_probability_rejects_different_task_counts():
    with pytest.raises(ValueError, match="the same tasks"):
        estimate_improvement_probability(np.zeros((5, 4)), np.zeros((7, 2)))


def test_pooled_statistics_match_scipy_without_missing_runs():
    scores = np.random.default_rng(0).random((3, 10))
    scores[1, 4] = np.nan
    finite_scores = scores[np.isfinite(scores)]
    value, low, high = estimate_pooled_interquartile_mean(scores)
    assert low < value < high
    assert value == pytest.approx(stats.trim_mean(finite_scores, 0.25))
    levels = np.array([0, 0.3, 0.8])
    assert estimate_performance_profile(scores, levels).value == pytest.approx(
        stats.ecdf(finite_scores).sf.evaluate(levels)
    )
