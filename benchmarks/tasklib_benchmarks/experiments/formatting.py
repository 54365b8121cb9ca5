"""Formatting of step counts, shared by the experiments' reports."""

from collections.abc import Iterable

from numpy.typing import ArrayLike

from tasklib_benchmarks.reporting.statistics import estimate_median


def format_median_steps(steps: ArrayLike, censored: Iterable[float]) -> str:
    """Format the median of `steps` with its confidence interval, and the number of censored runs."""
    return estimate_median(steps).format(",.0f") + format_censored_suffix(censored)


def format_censored_suffix(censored: Iterable[float]) -> str:
    """Format the number of true flags in `censored`, or return "" if there are none."""
    count = int(sum(censored))
    return f", {count} censored" if count else ""
