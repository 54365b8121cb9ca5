"""Validation of predicted rewards on the target's transitions, and a regression of their errors on outcome features."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.dynamics.tabular.outcomes import (
    NOT_FOUND,
    KeyIndex,
    drop_hypothesis_indices,
    encode_outcomes,
    select_visited_outcomes,
)
from tasklib_similarity.dynamics.tabular.prediction import TransitionPrediction
from tasklib_similarity.dynamics.tabular.regression import (
    CoefficientPosterior,
    CoefficientPrior,
    list_single_feature_priors,
)
from tasklib_similarity.dynamics.tabular.reward_features import compute_reward_features, is_close, list_reward_levels
from tasklib_similarity.dynamics.tabular.reward_noise import estimate_prior_count

_AGREEMENT_TOLERANCE = 0.05  # relative
_MAX_SCALING_ROWS = 5000  # of a prediction, from which the features' scales are taken
_RELATIVE_VARIANCES = np.geomspace(1e-8, 2, 24)  # of the residuals, over the mean squared error of the prediction
_MAX_ERROR_RATIO = 0.5  # a regression of sparse errors must reduce their leave-one-out L1 norm by this factor
_MAX_LOCAL_FRACTION = 0.25  # of the rewards, up to which errors are attributed to local changes
_MIN_PRIOR_COUNT = 0.1  # from which the regression weights outcomes by their counts
_SOURCE_SCALE = 1.5  # of the target's deviation from the sources' median, relative to a source's


class RewardCorrection(NamedTuple):
    """A linear function of `compute_reward_features` and of a prediction's `reward_basis`, as JSON data."""

    levels: list[float]
    coefficients: list[float]

    def apply(self, prediction: TransitionPrediction, target: TabularData) -> TransitionPrediction:
        design = np.hstack(_compute_design(prediction, slice(None), target, self.levels))
        return prediction.replace_outcomes(rewards=prediction.outcomes.rewards + design @ self.coefficients)


class RewardFit:
    """The errors of a prediction's rewards, on the distinct outcomes that it predicts and the target has observed.

    Attributes:
        errors: the observed rewards minus the predicted ones.
        agreement: the fraction of `errors` that are within 5% of the predicted reward.
        is_dense: whether most `errors` are nonzero, as under a change of prices or with random rewards.
        correction: the MAP regression of `errors`, or None if it does not predict held-out errors.
        residuals: the leave-one-out errors of `correction`, or `errors` if there is no correction.
        prior_count: the pseudo-count of a corrected reward, which is 0 unless rewards are random.
        observed: the target's rows to which `errors` belong.
    """

    def __init__(self, target: TabularData, prediction: TransitionPrediction) -> None:
        self._target, self._prediction, observed = target, prediction, target.transitions
        visited = np.flatnonzero(select_visited_outcomes(prediction, observed, target.shape))
        predicted_keys = encode_outcomes(drop_hypothesis_indices(prediction.outcomes.select(visited)), target.shape)
        indices = KeyIndex(predicted_keys).find_indices(encode_outcomes(observed, target.shape))
        self._indices, self.observed = visited[indices[indices != NOT_FOUND]], observed.select(indices != NOT_FOUND)
        rewards, predicted = self.observed.rewards, prediction.outcomes.rewards[self._indices]
        self.errors = self.residuals = np.where(is_close(rewards, predicted), 0.0, rewards - predicted)
        agrees = np.abs(self.errors) <= _AGREEMENT_TOLERANCE * np.abs(predicted)
        self.agreement = float(agrees.mean()) if len(agrees) else 1.0
        self.is_dense = bool(2 * np.count_nonzero(self.errors) > len(self.errors))
        self.correction: RewardCorrection | None = None
        self.prior_count, self._weights = 0.0, np.ones(len(self.errors))
        if self.errors.any():
            self._fit_correction()
        if self.is_dense:
            self.prior_count = estimate_prior_count(self.residuals, self.observed.counts)
        if self.prior_count > _MIN_PRIOR_COUNT:
            self._weights = (1 + self.prior_count) / (1 + self.prior_count / self.observed.counts)
            del self.posterior
            self._fit_correction()

    @property
    def is_widespread(self) -> bool:
        """Whether too many rewards are wrong to be local changes."""
        return bool(np.count_nonzero(self.errors) > max(_MAX_LOCAL_FRACTION * len(self.errors), 2))

    @property
    def is_reliable(self) -> bool:
        """Whether the corrected rewards predict an outcome's reward better than the mean observed reward does."""
        if not self.is_dense or self.prior_count >= 1:
            return True
        return bool(np.mean(self.residuals**2) <= np.var(self.observed.rewards) / 2)

    @property
    def relative_error(self) -> float:
        """The mean absolute value of `errors`, divided by that of the predicted and the observed rewards."""
        magnitude = np.abs(self.observed.rewards).sum() + np.abs(self.observed.rewards - self.errors).sum()
        return float(2 * np.abs(self.errors).sum() / magnitude) if magnitude else 0.0

    def correct_rewards(self, prediction: TransitionPrediction) -> TransitionPrediction:
        return prediction if self.correction is None else self.correction.apply(prediction, self._target)

    def compute_design(self, prediction: TransitionPrediction, indices: Array | slice = slice(None)) -> Array:
        """Return `[outcomes, coefficients]`, the features of these outcomes of `prediction`."""
        return np.hstack(self._compute_blocks(prediction, indices))

    @cached_property
    def posterior(self) -> CoefficientPosterior:
        sqrt_weights = np.sqrt(self._weights)
        design, errors = (
            self.compute_design(self._prediction, self._indices) * sqrt_weights[:, None],
            self.errors * sqrt_weights,
        )
        variances = _RELATIVE_VARIANCES * self._error_scale**2
        log_likelihoods = -(len(errors) * np.log(variances) + errors @ errors / variances) / 2
        return CoefficientPosterior(design.T @ design, errors @ design, self._list_priors(), variances, log_likelihoods)

    def _fit_correction(self) -> None:
        design, posterior = self.compute_design(self._prediction, self._indices), self.posterior
        leverages = self._weights * np.square(design @ posterior.covariance_factor).sum(axis=1)
        residuals = (self.errors - design @ posterior.mode) / (1 - leverages).clip(np.finfo(float).eps)
        is_predictive = np.abs(residuals).sum() < _MAX_ERROR_RATIO * np.abs(self.errors).sum()
        self.correction, self.residuals = None, self.errors
        if posterior.mode.any() and (self.is_dense or is_predictive):
            self.correction, self.residuals = RewardCorrection(self._levels, posterior.mode.tolist()), residuals

    def _list_priors(self) -> list[CoefficientPrior]:
        """Return the candidate priors: no feature, or the sources' deviations plus 0, 1, the linear or all features."""
        blocks = self._compute_blocks(self._prediction, self._scaling_rows)
        block_indices = np.repeat(range(len(blocks)), [block.shape[1] for block in blocks])
        feature_scales = np.sqrt(np.mean(np.hstack(blocks) ** 2, axis=0))
        is_source, is_linear = block_indices == 0, block_indices == 1
        sources = is_source * _SOURCE_SCALE / np.sqrt(max(is_source.sum(), 1))
        generic = np.divide(
            self._error_scale,
            feature_scales,
            out=np.zeros_like(feature_scales),
            where=(feature_scales > 0) & ~is_source,
        )
        is_affine = is_linear & (np.cumsum(is_linear) <= 2)  # the constant and the predicted reward
        pattern_probability = 0.8 if self.is_widespread else 0.1
        return [
            CoefficientPrior(np.zeros_like(feature_scales), 0.1 * (1 - pattern_probability)),
            CoefficientPrior(sources, 0.9 * (1 - pattern_probability)),
            *list_single_feature_priors(sources, generic, 0.3 * pattern_probability),
            CoefficientPrior(sources + 2 * generic * is_affine, 0.3 * pattern_probability),
            CoefficientPrior(sources + generic * is_linear, 0.2 * pattern_probability),
            CoefficientPrior(sources + generic * np.where(is_linear, 1, 0.1), 0.1 * pattern_probability),
            CoefficientPrior(sources + generic * np.where(is_linear, 1, 0.5), 0.1 * pattern_probability),
        ]

    def _compute_blocks(self, prediction: TransitionPrediction, indices: Array | slice) -> list[Array]:
        return _compute_design(prediction, indices, self._target, self._levels)

    @cached_property
    def _scaling_rows(self) -> slice:
        return slice(None, None, len(self._prediction.sample_sizes) // _MAX_SCALING_ROWS + 1)

    @cached_property
    def _levels(self) -> list[float]:
        return list_reward_levels(self._prediction.outcomes.rewards)

    @cached_property
    def _error_scale(self) -> float:
        """The root mean square of the nonzero errors, with one pseudo-error of a tenth of the typical reward."""
        rewards = self._prediction.outcomes.rewards
        squares = self.errors @ self.errors + 0.01 * (rewards @ rewards) / max(len(rewards), 1)
        return float(np.sqrt(squares / (np.count_nonzero(self.errors) + 1))) or np.finfo(np.float32).eps.item()


def _compute_design(
    prediction: TransitionPrediction, indices: Array | slice, target: TabularData, levels: list[float]
) -> list[Array]:
    """Return the sources' deviations, the linear features and the nonlinear features of these outcomes."""
    outcomes = drop_hypothesis_indices(prediction.outcomes.select(indices))
    basis = np.empty((len(outcomes.rows), 0)) if prediction.reward_basis is None else prediction.reward_basis[indices]
    return [basis, *compute_reward_features(outcomes, target, levels)]
