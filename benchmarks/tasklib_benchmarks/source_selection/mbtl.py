"""Model-Based Transfer Learning (Cho, Jayawardana, Li and Wu, 2024), as a baseline.

A Gaussian process predicts each task's return when trained on itself, as μ ± σ. A policy loses θ for each unit of
distance between contexts. The next source is the one with the highest

    mean over targets t of max(μ(s) + √β σ(s) − θ |x_s − x_t| − best return so far on t, 0)

The paper's contexts have one parameter. With more, the distance is Euclidean, with each parameter scaled to [0, 1].
"""

import math
import warnings
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from tasklib_envs.arrays import Array

_NOISE_VARIANCE = 0.01  # with returns scaled to [0, 1]
# The authors' contexts are task indices, of which most of their families have 100. Ours are scaled to [0, 1].
_INITIAL_LENGTH_SCALE, _LENGTH_SCALE_BOUNDS = 0.01, (1e-4, 1.0)
_AMPLITUDE_BOUNDS, _OPTIMIZER_RESTARTS = (1e-3, 1e3), 9


@dataclass(frozen=True)
class ModelBasedTransfer:
    """The defaults are the best of a grid on the tuning matrices. `AuthorsTransfer` follows the authors' code.

    Attributes:
        slope: θ, with the returns observed so far scaled to [0, 1]. With None, a slope is fitted to each trained
            source's returns, and a candidate takes that of the nearest trained source.
        exploration: √β is this times √log(k + 1) after k sources.
        length_scale: the RBF kernel's length scale. With None it is fitted, as is its amplitude.
        fits_best_return: fit the Gaussian process to the best return on each source's task once that source was
            trained, which may be an earlier source's. Otherwise it is fitted to each source's own return.
    """

    contexts: Array
    rng: np.random.Generator | None = None
    _: KW_ONLY
    slope: float | None = 5.0
    exploration: float = 0.6
    length_scale: float | None = 3.0
    fits_best_return: bool = False

    def select_source(self, rows: Mapping[int, Array], budget: int) -> tuple[int, float]:
        trained, distances = list(rows), cdist(self.contexts, self.contexts)
        if not rows:
            return int(distances.sum(axis=1).argmin()), math.nan
        returns = np.array(list(rows.values()))
        returns = (returns - returns.min()) / (np.ptp(returns) or 1.0)
        observed = np.maximum.accumulate(returns) if self.fits_best_return else returns
        mean, standard_deviation = self._predict_training_returns(trained, observed[np.arange(len(trained)), trained])
        upper_bound = mean + self.exploration * math.sqrt(math.log(len(rows) + 1)) * standard_deviation
        slopes = fit_slopes(distances, trained, returns)[:, None] if self.slope is None else self.slope
        margins = upper_bound[:, None] - slopes * distances - returns.max(axis=0)
        gains = margins.clip(min=0).mean(axis=1)
        gains[trained] = -np.inf
        if gains.max() == 0:  # No candidate has a positive gain, so take the one with the largest margin.
            gains = np.where(gains == 0, margins.max(axis=1), -np.inf)
        return int(gains.argmax()), math.nan

    def _predict_training_returns(self, trained: list[int], returns: Array) -> tuple[Array, Array]:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.gaussian_process import GaussianProcessRegressor
        from sklearn.gaussian_process.kernels import RBF, ConstantKernel

        if self.length_scale is None:
            kernel = ConstantKernel(1.0, _AMPLITUDE_BOUNDS) * RBF(_INITIAL_LENGTH_SCALE, _LENGTH_SCALE_BOUNDS)
        else:
            kernel = RBF(self.length_scale, "fixed")
        process = GaussianProcessRegressor(
            kernel, alpha=_NOISE_VARIANCE, n_restarts_optimizer=_OPTIMIZER_RESTARTS, random_state=0
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # A few points often hit a bound.
            process.fit(self.contexts[trained], returns)
        mean, standard_deviation = process.predict(self.contexts, return_std=True)
        return mean, standard_deviation


AuthorsTransfer = partial(ModelBasedTransfer, slope=None, exploration=1.0, length_scale=None, fits_best_return=True)
AUTHORS_FIXED_SLOPE = 0.5  # Their experiments mostly set 0.005 for each task index, in place of the fitted slopes.


def fit_slopes(distances: Array, trained: list[int], returns: Array) -> Array:
    """Return each task's slope: that of |return − own return| on distance, for its nearest trained source.

    Args:
        distances: `[n_tasks, n_tasks]`.
        trained: the indices of the trained sources.
        returns: `[n_trained, n_tasks]`.
    """
    gaps = np.abs(returns - returns[np.arange(len(trained)), trained, None])
    centered = distances[trained] - distances[trained].mean(axis=1, keepdims=True)
    variances = (centered**2).sum(axis=1)
    slopes = (centered * gaps).sum(axis=1) / np.where(variances > 0, variances, 1)
    return np.asarray(slopes[distances[trained].argmin(axis=0)])
