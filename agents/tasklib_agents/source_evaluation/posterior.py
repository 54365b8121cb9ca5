"""A Gaussian posterior over the sources' expected returns in the target.

With `x_i` the return of source `i` in its own task, the prior is

    return_i = mean(x) + shift + slope × (x_i − mean(x)) + deviation_i

where all three unknowns are normal. Real episodes, and forecasts that agree with them, are noisy observations.
"""

from collections import deque
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
import scipy

from tasklib_agents.source_evaluation.imputation import ReturnEstimate, impute_return
from tasklib_envs.arrays import Array
from tasklib_envs.evaluation.episodes import Episode

CONFIDENCE_LEVEL = 0.9
_SHIFT_SCALE, _DEVIATION_SCALE = 0.6, 0.3  # as fractions of the size of the returns
_UNMEASURED_DEVIATION_SCALE = 0.6  # of a source with no return in its own task
_SLOPE, _SLOPE_DEVIATION = 0.8, 0.3
_EPISODE_NOISE = 0.25  # before a source has two episodes, as a fraction of the size of its return
_PRIOR_EPISODE_COUNT = 2  # the weight of that assumption
_NOISE_FLOOR = 0.5  # a return near 0 varies as one of this fraction of the typical size does
_SHARED_NOISE_WEIGHT = 6  # in episodes, of the noise of all sources beside that of one
_OWN_TASK_WEIGHT, _OTHER_SOURCE_WEIGHT = 1.0, 1.0  # as donors, beside 1 for each episode of the same source
_MAX_DONOR_COUNT = 12  # in one group
_MAX_INTERRUPTED_COUNT = 12  # stored for each source
_PRIOR_DEGREES_OF_FREEDOM = 3
_MAX_FORECAST_CONFLICT = 3.0  # standard deviations from the real episodes
_MIN_VARIANCE = 1e-12  # relative


class SourceEvidence(NamedTuple):
    """What is known of one source's policy before it acts in the target.

    Attributes:
        own_return: its expected return in its own task, or NaN.
        own_episodes: its complete episodes there.
    """

    own_return: float
    own_episodes: Sequence[Episode] = ()

    @classmethod
    def from_episodes(cls, episodes: Sequence[Episode]) -> Self:
        return cls(float(np.mean([episode.rewards.sum() for episode in episodes])) if episodes else np.nan, episodes)


class ReturnPosterior(NamedTuple):
    """The posterior. All arrays are `[sources]`, except for `covariance`.

    Attributes:
        episode_variance: of the return of one episode.
        uses_forecast: whether the source's forecast is part of the evidence.
    """

    mean: Array
    covariance: Array
    episode_variance: Array
    degrees_of_freedom: Array
    uses_forecast: Array

    @property
    def deviation(self) -> Array:
        return np.asarray(np.sqrt(np.diag(self.covariance).clip(0)))

    def compute_margins(self) -> Array:
        """Return the half-width of each source's interval."""
        return np.asarray(scipy.special.stdtrit(self.degrees_of_freedom, (1 + CONFIDENCE_LEVEL) / 2) * self.deviation)


class ReturnEstimator:
    """Collects evidence about each source, by its index.

    Attributes:
        horizon: the target's time limit.
        returns: by source, those of its complete episodes in the target.
        step_counts: `[sources]`, the steps of all its episodes there.
        forecasts: `[sources, 3]`, the mean and the 90% interval of each forecast return, or NaN.
    """

    def __init__(self, sources: Sequence[SourceEvidence], horizon: int) -> None:
        self.sources, self.horizon = sources, horizon
        self.returns: list[list[float]] = [[] for _ in sources]
        self.step_counts = np.zeros(len(sources), int)
        self.forecasts = np.full((len(sources), 3), np.nan)
        self._donors: list[deque[Episode]] = [deque(maxlen=_MAX_DONOR_COUNT) for _ in sources]
        self._interrupted: list[deque[Episode]] = [deque(maxlen=_MAX_INTERRUPTED_COUNT) for _ in sources]
        self._imputed: dict[int, list[ReturnEstimate]] = {}
        self._can_terminate = any(episode.terminated for source in sources for episode in source.own_episodes)
        self._own_returns = np.array([source.own_return for source in sources])
        self._own_variances = np.array(
            [np.var([episode.rewards.sum() for episode in source.own_episodes] or [0]) for source in sources]
        )

    def add_episode(self, source: int, episode: Episode) -> None:
        """Record a complete or interrupted episode of this source's policy in the target."""
        self.step_counts[source] += len(episode.rewards)
        if episode.is_complete:
            self.returns[source].append(float(episode.rewards.sum()))
            self._donors[source].append(episode)
            self._can_terminate |= episode.terminated
            self._imputed.clear()
        else:
            self._interrupted[source].append(episode)
            self._imputed.pop(source, None)

    @property
    def typical_length(self) -> float:
        """The mean length of recent complete episodes, or else of those in the sources' own tasks."""
        episodes = [*chain(*self._donors)] or [episode for source in self.sources for episode in source.own_episodes]
        return float(np.mean([len(episode.rewards) for episode in episodes] or [self.horizon]))

    def compute_posterior(self, running: tuple[int, Episode] | None = None) -> ReturnPosterior:
        """Return the posterior given all evidence so far, and the source and steps of a `running` episode."""
        estimates = []
        for source, returns in enumerate(self.returns):
            if source not in self._imputed:
                self._imputed[source] = [self._impute_return(source, episode) for episode in self._interrupted[source]]
            imputed = self._imputed[source] + (
                [self._impute_return(*running)] if running and running[0] == source else []
            )
            estimates.append(np.vstack([np.column_stack([returns, np.zeros(len(returns))]), *imputed]))
        observed = np.array([rows[:, 0].mean() if len(rows) else np.nan for rows in estimates])
        prior_mean, prior_covariance, scale = self._build_prior(observed)
        noise = self._estimate_episode_noise(np.where(np.isnan(observed), prior_mean, observed), scale)
        measured = np.array([_combine_estimates(*pair) for pair in zip(estimates, noise, strict=True)])
        forecast, forecast_variance = self._weigh_forecasts(measured, scale)
        precision = 1 / measured[:, 1] + 1 / forecast_variance
        measured_indices = np.flatnonzero(precision)
        combined = (measured[:, 0] / measured[:, 1] + forecast / forecast_variance)[measured_indices] / precision[
            measured_indices
        ]
        # A forecast may be fitted to the same episodes, so the two are no more precise than the better one.
        variances = np.minimum(measured[:, 1], forecast_variance)[measured_indices]
        prior_covariance += np.diag(
            self._estimate_deviations(measured_indices, combined - prior_mean[measured_indices], variances, scale)
        )
        system = prior_covariance[np.ix_(measured_indices, measured_indices)] + np.diag(variances)
        gain = np.linalg.solve(system, prior_covariance[measured_indices]).T
        mean = prior_mean + gain @ (combined - prior_mean[measured_indices])
        covariance = prior_covariance - gain @ prior_covariance[measured_indices]
        degrees = _PRIOR_DEGREES_OF_FREEDOM + np.array(list(map(len, self.returns)))
        degrees = np.where(forecast_variance < measured[:, 1], np.inf, degrees)  # its interval is calibrated already
        return ReturnPosterior(mean, covariance, noise, degrees, np.isfinite(forecast_variance))

    def _impute_return(self, source: int, episode: Episode) -> ReturnEstimate:
        same_source, own_task = self._donors[source], self.sources[source].own_episodes[:_MAX_DONOR_COUNT]
        others = [donors[-1] for other, donors in enumerate(self._donors) if other != source and donors]
        groups = [(same_source, len(same_source)), (own_task, _OWN_TASK_WEIGHT), (others, _OTHER_SOURCE_WEIGHT)]
        return impute_return(episode, groups, self.horizon, self._can_terminate)

    def _build_prior(self, observed: Array) -> tuple[Array, Array, float]:
        """Return the mean, the covariance of the terms that all sources share, and the size of the returns."""
        own_returns, observed, forecasts = (
            values[np.isfinite(values)] for values in (self._own_returns, observed, self.forecasts)
        )
        scale = (
            max(np.sqrt(np.square(values).sum() / max(len(values), 1)) for values in (own_returns, observed, forecasts))
            or 1
        )
        center = own_returns.mean() if len(own_returns) else observed.sum() / max(len(observed), 1)
        offsets = np.nan_to_num(self._own_returns - center)
        shared = (_SHIFT_SCALE * scale) ** 2 + _SLOPE_DEVIATION**2 * np.outer(offsets, offsets)
        return center + _SLOPE * offsets, shared, float(scale)

    def _estimate_deviations(self, measured_indices: Array, residuals: Array, variances: Array, scale: float) -> Array:
        """Return the variance of each `deviation_i`. It has heavy tails, so an outlier is not shrunk to the others."""
        scales = np.where(np.isnan(self._own_returns), _UNMEASURED_DEVIATION_SCALE, _DEVIATION_SCALE)
        deviations: Array = np.square(scales * scale)
        if len(measured_indices):
            deviations[measured_indices] = np.maximum(
                deviations[measured_indices], np.square(residuals - np.median(residuals)) - variances
            )
        return deviations

    def _estimate_episode_noise(self, sizes: Array, scale: float) -> Array:
        """Return each source's sample variance, shrunk toward a common multiple of its squared return."""
        degrees = np.array([max(len(returns) - 1, 0) for returns in self.returns])
        squares = np.array([len(returns) * np.var(returns or [0]) for returns in self.returns])
        units = sizes**2 + (_NOISE_FLOOR * scale) ** 2
        shared = (_PRIOR_EPISODE_COUNT * _EPISODE_NOISE**2 + (squares / units).sum()) / (
            _PRIOR_EPISODE_COUNT + degrees.sum()
        )
        prior = np.max([shared * units, self._own_variances, self._estimate_termination_noise()], axis=0)
        return np.asarray((_SHARED_NOISE_WEIGHT * prior + squares) / (_SHARED_NOISE_WEIGHT + degrees))

    def _estimate_termination_noise(self) -> Array:
        """Return the variance that each source's reward rate has over episodes as varied in length as all so far.

        A source's few episodes may all be short by sampling error, so its next has the typical length with the
        probability that a Jeffreys prior gives.
        """
        lengths = [[len(episode.rewards) for episode in episodes] for episodes in self._donors]
        degrees = sum(len(group) - 1 for group in lengths if group)
        pooled_variance = sum(len(group) * np.var(group) for group in lengths if group) / max(degrees, 1)
        shortfalls = np.array([max(self.typical_length - max(group), 0) if group else 0 for group in lengths])
        probabilities = 0.5 / (np.array(list(map(len, lengths))) + 1)
        rates = [
            np.concatenate([episode.rewards for episode in group]).mean() if group else 0 for group in self._donors
        ]
        return np.asarray(np.square(rates) * (pooled_variance + probabilities * (1 - probabilities) * shortfalls**2))

    def _weigh_forecasts(self, measured: Array, scale: float) -> tuple[Array, Array]:
        """Return the forecasts' means and variances. If real episodes contradict any, all have infinite variance."""
        mean, low, high = self.forecasts.T
        variance = np.square(np.maximum(high - mean, mean - low) / scipy.special.ndtri((1 + CONFIDENCE_LEVEL) / 2))
        variance += _MIN_VARIANCE * scale**2
        is_contradicted = np.square(mean - measured[:, 0]) > _MAX_FORECAST_CONFLICT**2 * (variance + measured[:, 1])
        is_usable = np.isfinite(variance) & ~is_contradicted.any()
        return np.where(is_usable, mean, 0), np.where(is_usable, variance, np.inf)


def _combine_estimates(estimates: Array, episode_variance: float) -> ReturnEstimate:
    """Average one source's `[episodes, 2]` estimates. Imputations share donors, so their errors do not cancel."""
    if not len(estimates):
        return ReturnEstimate(0.0, np.inf)
    means, variances = estimates.T
    weights = 1 / (episode_variance + variances * np.count_nonzero(variances))
    return ReturnEstimate(float(weights @ means / weights.sum()), float(1 / weights.sum()))
