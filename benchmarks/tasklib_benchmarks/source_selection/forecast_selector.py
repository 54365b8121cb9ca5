"""Source selection from a forecast transfer matrix, for tasks without numeric parameters."""

from collections.abc import Mapping

import numpy as np

from tasklib_benchmarks.source_selection.sequential import SourceSelector
from tasklib_envs.arrays import Array
from tasklib_similarity.coverage.selection import compute_coverage, select_with_swaps


class ForecastSelector:
    """Selects the sources with the best coverage in a forecast. A trained source's real returns replace its row.

    Args:
        forecast: `[n_sources, n_targets]` predicted returns.
        fallback: selects instead while the real returns refute the forecast.
    """

    def __init__(self, forecast: Array, fallback: SourceSelector) -> None:
        self.forecast, self.fallback = forecast, fallback

    def select_source(self, rows: Mapping[int, Array], budget: int) -> tuple[int, float]:
        if len(rows) > 1 and not self._is_forecast_valid(rows):
            return self.fallback.select_source(rows, budget)
        table, trained = self.forecast.copy(), list(rows)
        for source, row in rows.items():
            table[source] = row
        planned = select_with_swaps(table, budget, trained)[len(trained) :]
        source = max(planned, key=lambda source: compute_coverage(table, [*trained, source]))
        if not trained:
            return source, np.nan
        return source, compute_coverage(table, [*trained, source]) - compute_coverage(table, trained)

    def _is_forecast_valid(self, rows: Mapping[int, Array]) -> bool:
        """Return whether the forecast's residuals vary no more between the trained sources than their returns do."""
        returns, forecast = np.array(list(rows.values())), self.forecast[list(rows)]
        return bool((returns - forecast).var(axis=0).mean() <= returns.var(axis=0).mean())
