"""Statistics of runs with 95% confidence intervals. Resampling is seeded, so reports are reproducible."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from tasklib_envs.arrays import Array

# At a failure rate of 0.3, 8% of samples of 7 runs have no failure, so their intervals miss the true value.
MIN_RUNS = 8
_UPPER_QUANTILE = 0.975
_RESAMPLE_COUNT = 2000
_DEFAULT_FORMAT = ".3g"


class Estimate(NamedTuple):
    """A value and its 95% interval. The bounds are NaN if the sample is too small or has zero variance."""

    value: Any
    low: Any
    high: Any

    def format(self, spec: str = _DEFAULT_FORMAT) -> str:
        value, low, high = np.array(self, float)  # A results file stores NaN as None.
        text = format_number(value, spec)
        if np.isnan([value, low, high]).any():
            return text
        return f"{text} [{format_number(low, spec)}, {format_number(high, spec)}]"


def format_number(value: float, spec: str = _DEFAULT_FORMAT) -> str:
    """Format `value`, or return a dash for NaN. The default `spec` writes 1,000 and above without an exponent."""
    if math.isnan(value):
        return "–"
    if spec == _DEFAULT_FORMAT and abs(value) >= 1000:
        return f"{value:,.0f}"
    return format(value + 0.0, spec)  # Adding 0.0 converts −0.0 to 0.0.


def estimate_interquartile_mean(values: ArrayLike, seed: int = 0) -> Estimate:
    """Estimate the 25% trimmed mean over the last axis."""
    return _bootstrap_statistic(partial(stats.trim_mean, proportiontocut=0.25), values, seed=seed)


def estimate_pooled_interquartile_mean(scores: ArrayLike) -> Estimate:
    """Estimate the interquartile mean of all `[n_tasks, n_seeds]` scores. NaN marks a missing run.

    The bootstrap resamples whole seeds, since the runs of one lifelong agent are correlated.
    """
    table = np.asarray(scores, float)

    def compute_statistic(seeds: Array, axis: int) -> Any:
        resampled = np.moveaxis(table[:, seeds.astype(int)], 0, -1)  # [n_resamples, n_seeds, n_tasks]
        sorted_scores = np.sort(resampled.reshape(*seeds.shape[:-1], -1))  # NaN sorts last.
        counts, ranks = np.isfinite(sorted_scores).sum(axis=-1, keepdims=True), np.arange(sorted_scores.shape[-1])
        return sorted_scores.mean(axis=-1, where=(ranks >= counts // 4) & (ranks < counts - counts // 4))

    return _bootstrap_statistic(compute_statistic, np.arange(table.shape[1]), seed=0)


def estimate_performance_profile(scores: ArrayLike, levels: Array) -> Estimate:
    """Estimate, for each of `levels`, the fraction of the `[n_tasks, n_seeds]` scores that are at least that high."""
    table = np.asarray(scores, float)
    counts = (table >= levels[:, None, None]).sum(axis=1)
    return estimate_ratio_of_means(counts, np.broadcast_to(np.isfinite(table).sum(axis=0), counts.shape))


def estimate_median(values: ArrayLike, seed: int = 0) -> Estimate:
    return _bootstrap_statistic(np.median, values, seed=seed)


def estimate_mean(values: ArrayLike) -> Estimate:
    """Estimate the mean over the last axis, with Student's interval extended in the direction of the skew."""
    sample = np.asarray(values, float)
    if sample.shape[-1] == 0:
        return Estimate(math.nan, math.nan, math.nan)
    value = sample.mean(axis=-1)
    lower_margin, upper_margin = _compute_mean_margins(sample)
    return _make_estimate(value, value - lower_margin, value + upper_margin)


def estimate_ratio_of_means(numerators: ArrayLike, denominators: ArrayLike, seed: int = 0) -> Estimate:
    """Estimate the ratio of the means of two paired samples, such as runs with the same seeds."""

    def compute_ratio(numerator_sample: Array, denominator_sample: Array, axis: int) -> Any:
        return numerator_sample.mean(axis) / denominator_sample.mean(axis)

    return _bootstrap_statistic(compute_ratio, numerators, denominators, seed=seed)


def estimate_ratio_of_medians(numerators: ArrayLike, denominators: ArrayLike, seed: int = 0) -> Estimate:
    """Estimate the ratio of the medians of two paired samples, such as runs with the same seeds."""

    def compute_ratio(numerator_sample: Array, denominator_sample: Array, axis: int) -> Any:
        return np.median(numerator_sample, axis) / np.median(denominator_sample, axis)

    return _bootstrap_statistic(compute_ratio, numerators, denominators, seed=seed)


def compute_spearman(first: ArrayLike, second: ArrayLike, axis: int = -1) -> Array:
    """Compute Spearman's ρ. It is 0 if either sample is constant or contains NaN."""
    ranks = [stats.rankdata(values, axis=axis) for values in (first, second)]
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(np.nan_to_num(stats.pearsonr(*ranks, axis=axis).statistic))


def estimate_rank_correlation(first: ArrayLike, second: ArrayLike) -> Estimate:
    """Estimate Spearman's ρ over the last axis, with Fisher's interval and the variance of Bonett and Wright (2000)."""
    rho, sample_size = compute_spearman(first, second)[()], np.shape(first)[-1]
    if sample_size < MIN_RUNS:
        return _make_estimate(rho, math.nan, math.nan)
    margin = stats.norm.ppf(_UPPER_QUANTILE) * np.sqrt((1 + rho**2 / 2) / (sample_size - 3))
    # Fisher's transform is infinite at ±1, so ρ is clipped to its value after one adjacent swap.
    max_rho = 1 - 12 / (sample_size**3 - sample_size)
    center = np.arctanh(np.clip(rho, -max_rho, max_rho))
    low, high = np.tanh(center - margin), np.tanh(center + margin)
    is_defined = _has_variation(first) & _has_variation(second)
    return _make_estimate(rho, np.where(is_defined, np.minimum(low, rho), math.nan), np.maximum(high, rho))


def estimate_improvement_probability(first: ArrayLike, second: ArrayLike) -> Estimate:
    """Estimate the probability that a run of `first` exceeds one of `second` on a random task, as in rliable.

    Each sample is `[n_runs]` or `[n_runs, n_tasks]`, with NaN for a missing run. All pairs of runs on a task are
    compared, and a tie counts 0.5. Tasks without runs of both agents are excluded. The interval is Wilson's, for the
    number of Bernoulli trials that has the same variance.
    """
    win_matrices = [
        _compute_pairwise_wins(first_runs, second_runs)
        for first_runs, second_runs in _group_runs_by_task(first, second)
    ]
    if not win_matrices:
        return Estimate(math.nan, math.nan, math.nan)
    value = float(np.mean([wins.mean() for wins in win_matrices]))
    run_counts = np.array([min(wins.shape) for wins in win_matrices])
    # Tasks have equal weights, so those with the fewest runs dominate the variance.
    effective_runs = len(win_matrices) ** 2 / np.sum(1 / run_counts)
    if run_counts.min() < 2 or round(effective_runs) < MIN_RUNS:
        return Estimate(value, math.nan, math.nan)
    # Nearly disjoint samples understate the variance, so its floor is the variance with one pair reversed.
    min_variance = max(1 / (wins.size * min(wins.shape)) for wins in win_matrices)
    variance = max(sum(_compute_delong_variance(wins) for wins in win_matrices), min_variance) / len(win_matrices) ** 2
    # For any distributions, a run is at least as informative as one Bernoulli trial.
    trials = max(value * (1 - value) / variance, effective_runs)
    quantile = stats.t.ppf(_UPPER_QUANTILE, np.sum(run_counts - 1))
    return Estimate(value, *_compute_wilson_interval(value, trials, quantile))


def _has_variation(values: ArrayLike) -> Array:
    values = np.asarray(values, float)
    return np.asarray(values.max(axis=-1) > values.min(axis=-1))


def _group_runs_by_task(first: ArrayLike, second: ArrayLike) -> list[tuple[Array, Array]]:
    samples = [np.asarray(sample, float) for sample in (first, second)]
    first_scores, second_scores = (sample[:, None] if sample.ndim == 1 else sample for sample in samples)
    if first_scores.ndim != 2 or second_scores.ndim != 2 or first_scores.shape[1] != second_scores.shape[1]:
        raise ValueError(
            "scores must be [runs] or [runs, tasks], with the same tasks for both agents, "
            f"but have shapes {samples[0].shape} and {samples[1].shape}"
        )
    tasks = []
    for first_runs, second_runs in zip(first_scores.T, second_scores.T, strict=True):
        first_runs, second_runs = first_runs[~np.isnan(first_runs)], second_runs[~np.isnan(second_runs)]
        if len(first_runs) and len(second_runs):
            tasks.append((first_runs, second_runs))
    return tasks


def _compute_pairwise_wins(first_runs: Array, second_runs: Array) -> Array:
    """Return 1 for each pair in which `first_runs` is higher, and 0.5 for a tie. The sum is the Mann-Whitney U."""
    return np.asarray(np.greater.outer(first_runs, second_runs) + np.equal.outer(first_runs, second_runs) / 2)


def _compute_delong_variance(wins: Array) -> float:
    """Return DeLong's variance of `wins.mean()`: the sum of the squared standard errors of the row and column means."""
    return float(
        sum(np.var(fractions, ddof=1) / len(fractions) for fractions in (wins.mean(axis=0), wins.mean(axis=1)))
    )


def _compute_wilson_interval(fraction: float, trials: float, quantile: float) -> tuple[float, float]:
    """Return Wilson's interval for a proportion. SciPy's version needs an integer `trials`."""
    weight = quantile**2 / trials
    center = (fraction + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * fraction * (1 - fraction) + weight**2 / 4) / (1 + weight)
    return max(center - margin, 0.0), min(center + margin, 1.0)


def _compute_mean_margins(sample: Array) -> tuple[Any, Any]:
    """Return the lower and upper margins of the mean. Each is the larger of Student's and Hall's (1992)."""
    sample_size = sample.shape[-1]
    if sample_size < MIN_RUNS:
        return math.nan, math.nan
    with warnings.catch_warnings(action="ignore"):  # Constant samples are valid input.
        standard_error = stats.sem(sample, axis=-1)
        skew = stats.skew(sample, axis=-1, bias=False) / (6 * math.sqrt(sample_size))
    t_quantile = stats.t.ppf(_UPPER_QUANTILE, sample_size - 1)

    def correct_quantile(quantile: float) -> Any:
        # The root t of t + 2·skew·t² + 4·skew²·t³/3 + skew = quantile, in a form that holds at zero skew.
        root = np.cbrt(1 + 6 * skew * (quantile - skew))
        return 3 * (quantile - skew) / (root**2 + root + 1)

    return standard_error * np.maximum(t_quantile, correct_quantile(t_quantile)), standard_error * np.maximum(
        t_quantile, -correct_quantile(-t_quantile)
    )


def _bootstrap_statistic(statistic: Callable[..., Any], *samples: ArrayLike, seed: int) -> Estimate:
    """Bootstrap `statistic(*samples, axis=)` over the last axis, and resample paired samples together.

    Percentile intervals are too narrow for small samples, so this uses Hesterberg's expanded percentile interval.
    """
    arrays = [np.asarray(sample, float) for sample in samples]
    if len({array.shape for array in arrays}) > 1:
        raise ValueError(f"paired samples need the same shape, not {' and '.join(str(a.shape) for a in arrays)}")
    sample_size = arrays[0].shape[-1]
    if sample_size == 0:
        return Estimate(math.nan, math.nan, math.nan)
    with warnings.catch_warnings(action="ignore"):  # Constant samples are valid input.
        value = statistic(*arrays, axis=-1)
        if sample_size < MIN_RUNS:
            return _make_estimate(value, math.nan, math.nan)
        tail = stats.norm.sf(math.sqrt(sample_size / (sample_size - 1)) * stats.t.ppf(_UPPER_QUANTILE, sample_size - 1))
        result = stats.bootstrap(
            arrays,
            statistic,
            paired=True,
            axis=-1,
            method="percentile",
            confidence_level=1 - 2 * tail,
            n_resamples=_RESAMPLE_COUNT,
            rng=seed,
        )
    return _make_estimate(value, *result.confidence_interval)


def _make_estimate(value: Any, low: Any, high: Any) -> Estimate:
    """Return an `Estimate`, with NaN in place of a zero-width interval: equal runs do not imply zero variance."""
    has_width = np.broadcast_to(low < high, np.shape(value))
    return Estimate(value, np.where(has_width, low, math.nan)[()], np.where(has_width, high, math.nan)[()])
