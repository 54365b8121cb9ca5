"""Source selection by the expected gain in coverage, estimated from the tasks' parameters.

With the observed returns scaled to [0, 1], the expected gain on target t from training source s is

    max(gap(t) − θ · distance(s, t), 0)

The gap is the estimated return from training on t, minus the best return on t so far. The distance is fitted to the
observed returns: a parameter's weight grows with its effect on them, and distances shrink in the direction in which
policies generalize further. The remaining budget is planned jointly, and the source with the largest gain is next.
"""

import math
from collections.abc import Mapping

import numpy as np
from scipy.optimize import nnls
from scipy.spatial.distance import cdist

from tasklib_envs.arrays import Array
from tasklib_similarity.coverage.selection import select_with_swaps

# These were tuned on the tuning matrices of `tasklib reproduce choosing`.
_SLOPE = 6.0  # θ
_WEIGHT_MIXING, _DIRECTION_MIXING = 0.7, 0.3  # interpolation from the Euclidean to the fitted distance
_KERNEL_BANDWIDTH = 0.4  # the bandwidth of the Gaussian kernel in the direction fit
_TREND_RIDGE = 0.1
_EPSILON = 1e-9
_CALIBRATION_SOURCE_COUNT = 2


class ExpectedGainSelector:
    def __init__(self, contexts: Array, rng: np.random.Generator) -> None:
        self.contexts = contexts

    def select_source(self, rows: Mapping[int, Array], budget: int) -> tuple[int, float]:
        if not rows:
            return int(cdist(self.contexts, self.contexts).sum(axis=1).argmin()), math.nan
        trained, gains = list(rows), self._estimate_gains(rows)
        planned = select_with_swaps(gains, budget, trained)[len(trained) :]
        source = max(planned, key=lambda source: gains[source].mean())
        return source, float(gains[source].mean()) * self._estimate_calibration(rows)

    def _estimate_calibration(self, rows: Mapping[int, Array]) -> float:
        """Return the ratio of realized to predicted gain for the latest sources. Uncalibrated gains are only ranks."""
        trained, predicted_gain, realized_gain = list(rows), 0.0, 0.0
        for position in range(max(len(trained) - _CALIBRATION_SOURCE_COUNT, 1), len(trained)):
            earlier_rows, source = {index: rows[index] for index in trained[:position]}, trained[position]
            predicted_gain += self._estimate_gains(earlier_rows)[source].mean()
            realized_gain += (rows[source] - np.max(list(earlier_rows.values()), axis=0)).clip(min=0).mean()
        return (
            float(realized_gain / predicted_gain)
            if predicted_gain > math.sqrt(_EPSILON) * np.ptp(list(rows.values()))
            else 1.0
        )

    def _estimate_gains(self, rows: Mapping[int, Array]) -> Array:
        """Return `[n_sources, n_targets]` expected gains, in the units of the returns."""
        trained, observed = list(rows), np.array(list(rows.values()))
        scale = float(np.ptp(observed)) or 1.0
        observed = (observed - observed.min()) / scale
        training_returns = observed[np.arange(len(trained)), trained]
        shifts, losses = self.contexts - self.contexts[trained, None], training_returns[:, None] - observed
        weighted = self.contexts * _fit_parameter_weights(shifts, losses)
        distances = cdist(weighted, weighted)
        gaps = (
            self._estimate_training_returns(trained, training_returns, distances[trained]) - observed.max(axis=0)
        ).clip(min=0)
        projections = self.contexts @ _fit_loss_direction(shifts, distances[trained], losses)
        directed = (distances + _DIRECTION_MIXING * (projections - projections[:, None])).clip(min=0)
        gains: Array = (gaps - _SLOPE * directed).clip(min=0)
        # Ties go to the task with the largest gap, and then to the one furthest from any source.
        gains[np.diag_indices_from(gains)] += _EPSILON * (gaps + _EPSILON**0.5 * distances[trained].min(axis=0))
        gains[trained] = 0
        return gains * scale

    def _estimate_training_returns(self, trained: list[int], training_returns: Array, distances: Array) -> Array:
        """Estimate each task's return from training on it: a ridge trend plus inverse-distance-weighted residuals."""
        centred = self.contexts[trained] - self.contexts[trained].mean(axis=0)
        ridge = _TREND_RIDGE * np.eye(centred.shape[1])
        trend = self.contexts @ np.linalg.solve(centred.T @ centred + ridge, centred.T @ training_returns)
        kernel_weights = 1 / (distances**2 + _EPSILON)
        expected: Array = trend + (training_returns - trend[trained]) @ kernel_weights / kernel_weights.sum(axis=0)
        return expected.clip(max=1)


def _fit_parameter_weights(shifts: Array, losses: Array) -> Array:
    """Fit each parameter's weight from its effect on the return. The mean square of the weights is 1."""
    absolute_shifts = np.abs(shifts).reshape(losses.size, -1)
    effects = nnls(np.column_stack([absolute_shifts, np.ones(losses.size)]), np.abs(losses).ravel())[0][:-1]
    weights = _WEIGHT_MIXING * effects / (effects.mean() or 1.0) + 1 - _WEIGHT_MIXING
    return np.asarray(weights / np.sqrt(np.mean(weights**2)))


def _fit_loss_direction(shifts: Array, distances: Array, losses: Array) -> Array:
    """Fit v, with norm at most 1, such that the loss near a source is proportional to distance + v · shift."""
    kernel_weights = np.exp(-((distances.ravel() / _KERNEL_BANDWIDTH) ** 2) / 2)
    terms = np.column_stack([shifts.reshape(losses.size, -1), distances.ravel()])
    fitted = np.linalg.lstsq(terms * kernel_weights[:, None], losses.ravel() * kernel_weights)[0]
    return np.asarray(fitted[:-1] / max(fitted[-1], float(np.linalg.norm(fitted[:-1])), _EPSILON))
