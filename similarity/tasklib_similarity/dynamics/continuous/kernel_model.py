"""The default continuous model: the sources' kernel regressions, blended and corrected on the target's steps."""

import copy
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np
import scipy

from tasklib_envs.arrays import Array
from tasklib_similarity.data.continuous import BatchPolicy, ContinuousData, mark_held_out_steps
from tasklib_similarity.data.steps import Steps
from tasklib_similarity.dynamics.base import INTERVAL_LEVEL, MIN_TARGET_STEPS
from tasklib_similarity.dynamics.continuous.model import EPISODE_COUNT, MAX_FITTED_STEPS, ContinuousDynamicsModel
from tasklib_similarity.dynamics.continuous.noise import NoisePosterior
from tasklib_similarity.dynamics.continuous.regression_model import RegressionModel
from tasklib_similarity.dynamics.continuous.rollouts import Outcome
from tasklib_similarity.dynamics.continuous.segments import SegmentErrors, measure_segment_errors
from tasklib_similarity.dynamics.continuous.source_models import compute_residuals, fit_source_models, get_source_models
from tasklib_similarity.dynamics.continuous.terminations import TerminationPosterior
from tasklib_similarity.dynamics.continuous.validation import validate_sources
from tasklib_similarity.dynamics.continuous.weight_posterior import fit_weights
from tasklib_similarity.exceptions import ModelValidationError, NoEvidenceWarning

_NOISE_SOURCE_COUNT = 4
_SAMPLED_MODEL_COUNT, _EPISODES_PER_MODEL = 8, 24
_MIN_RELATIVE_ERROR = 0.005  # the start distribution is estimated too, but is not sampled
_TOO_FEW_STEPS_MESSAGE = f"the model needs at least {MIN_TARGET_STEPS} steps of the target that do not terminate"


class KernelDynamicsModel(ContinuousDynamicsModel):
    """A posterior over `RegressionModel`s. With no sources, it is fitted to the target's steps alone.

    Attributes:
        regression: the most probable point estimate.
        source_errors: by name, from 0 if a source's model predicts the target's steps, through 1 if it is unrelated,
            to 2. It is empty if no source has enough steps for a model.

    Raises:
        ModelValidationError: the target has too few steps.
    """

    def __init__(self, target: ContinuousData, sources: Mapping[str, ContinuousData]) -> None:
        super().__init__(target, sources)
        library_models = get_source_models(tuple(sources.values())) if sources else None
        if (models := library_models or fit_source_models([target])) is None:
            raise ModelValidationError(_TOO_FEW_STEPS_MESSAGE)
        self._source_models = models
        self.reference_steps = models.reference_steps
        self.encoder = models.features.encoder
        self.geometry = models.geometry.fit_bounds(
            target.spaces, Steps.concatenate([models.reference_steps, target.steps])
        )
        steps = target.steps.select(self.geometry.is_smooth(target.steps)).subsample(MAX_FITTED_STEPS)
        if steps.step_count < MIN_TARGET_STEPS:
            raise ModelValidationError(_TOO_FEW_STEPS_MESSAGE)

        self._weight_posterior = posterior = fit_weights(models, library_models is not None, steps, self.geometry)
        residuals = posterior.noise_correction * compute_residuals(
            models.features, posterior.mean, target.steps, self.geometry
        )
        self.source_errors, self._source_noise, source_residuals = {}, np.zeros(posterior.mean.shape[1]), residuals[:0]
        if library_models is not None:
            names, self._source_noise = list(sources), models.noise_stds[posterior.source_order[0]]
            errors = posterior.normalized_errors.max(axis=1).tolist()
            self.source_errors = {
                names[index]: error for index, error in zip(models.source_indices, errors, strict=True)
            }
            source_residuals = np.vstack(
                [models.residuals[index] for index in posterior.source_order[:_NOISE_SOURCE_COUNT]]
            )
        self._noise = NoisePosterior.fit(residuals, source_residuals)
        self._terminations = TerminationPosterior.fit(
            models.termination_rules, len(models.source_indices), target.steps, models.reference_steps.next_observations
        )
        self.regression = RegressionModel(
            self.geometry,
            models.features,
            posterior.mean,
            self._noise.compute_expected_residuals(),
            self._terminations.map_estimate,
        )

    def step(self, states: Array, actions: Array, rng: np.random.Generator | None = None) -> Outcome:
        return self.regression.step(states, actions, rng)

    def predict_outputs(self, states: Array, actions: Array) -> Array:
        return self.regression.predict_outputs(states, actions)

    @property
    def has_new_terminations(self) -> bool:
        return bool(self.regression.terminations.corrections)

    @property
    def unreliable_sources(self) -> frozenset[str]:
        return frozenset(compress(self.sources, validate_sources(tuple(self.sources.values())).is_unreliable))

    @cached_property
    def held_out_errors(self) -> SegmentErrors:
        """The errors on every fourth segment of the target's steps, of weights that are fitted to the rest."""
        steps = self.target.steps.select(slice(-MAX_FITTED_STEPS, None))
        is_held_out = mark_held_out_steps(steps.step_count)
        training_steps = steps.select(~is_held_out & self.geometry.is_smooth(steps))
        if not training_steps.step_count:
            return measure_segment_errors(self, steps)
        weights = fit_weights(self._source_models, bool(self.source_errors), training_steps, self.geometry).mean
        return measure_segment_errors(replace(self.regression, weights=weights), steps.select(is_held_out))

    def sample_planning_model(self, rng: np.random.Generator) -> Self:
        """Sample only the weights, as if the sources' models were exact."""
        errors = np.column_stack([posterior.sample_error(rng) for posterior in self._weight_posterior.posteriors])
        return self._replace_regression(replace(self.regression, weights=self.regression.weights + errors))

    def sample_model(self, rng: np.random.Generator) -> Self:
        """Sample the weights, noise and terminations, and add a random function for the sources' model error.

        That function is at least as large as the error on the target's held-out steps.
        """
        regression, basis = self.sample_planning_model(rng).regression, self._source_models.random_function_basis
        errors = basis @ rng.standard_normal((basis.shape[1], len(self._source_noise)))
        weights = regression.weights + np.maximum(self._source_noise, self.held_out_errors.one_step_errors) * errors
        terminations = self._terminations.sample_terminations(rng)
        noise = self._noise.sample_residuals(rng)
        return self._replace_regression(replace(regression, weights=weights, noise=noise, terminations=terminations))

    def evaluate_policies(self, policies: Mapping[str, BatchPolicy], rng: np.random.Generator) -> Array:
        return np.asarray(self.simulate_sources(policies, self.sample_starts(EPISODE_COUNT, rng), rng).mean(axis=1))

    def simulate_sources(self, policies: Mapping[str, BatchPolicy], starts: Array, rng: np.random.Generator) -> Array:
        """Return `[n_policies, n_starts]`. A row is NaN, with a warning, if the model cannot evaluate that policy."""
        returns, names = self.simulate_returns(list(policies.values()), starts, rng), np.array(list(policies))
        is_unreliable = np.isin(names, list(self.unreliable_sources) if self.sources else [])
        _warn_unevaluated_policies(
            names[np.isnan(returns).any(axis=1) & ~is_unreliable],
            "their rollouts leave the support of the target's and the sources' data. "
            "Store more steps with the sources, or collect a longer probe",
        )
        _warn_unevaluated_policies(
            names[is_unreliable],
            "in a model of its own task, the stored policy does not have the return that was measured there",
        )
        returns[is_unreliable] = np.nan
        return returns

    def forecast_returns(self, policies: Mapping[str, BatchPolicy], rng: np.random.Generator) -> Array:
        """Pair the sampled models' episodes with the mean model's, and allow for unconfirmed terminations."""
        policy_list = list(policies.values())
        starts = self.sample_starts(_SAMPLED_MODEL_COUNT * _EPISODES_PER_MODEL, rng)
        returns = self.simulate_sources(policies, starts, rng)
        sampled_returns = [
            self.sample_model(rng).roll_out_policies(policy_list, model_starts, self.horizon, rng).returns
            for model_starts in np.split(starts, _SAMPLED_MODEL_COUNT)
        ]
        errors = dict(zip(self.sources, validate_sources(tuple(self.sources.values())).absolute_errors, strict=True))
        validation_errors = np.array([errors.get(name, 0.0) for name in policies])
        means = returns.mean(axis=1)
        other_variances = np.square(validation_errors) + self._compute_start_variances(returns)
        margins = _compute_margins(returns, np.stack(sampled_returns, 1), other_variances)
        low, high = means - margins, means + margins
        min_return, max_return = self.return_range
        if self._terminations.absence_probability > (1 - INTERVAL_LEVEL) / 2:
            regression = replace(self.regression, terminations=self._terminations.remove_unconfirmed())
            model = self._replace_regression(regression)
            rollouts = model.roll_out_policies(policy_list, starts[:_EPISODES_PER_MODEL], self.horizon, rng)
            alternative_means = rollouts.returns.mean(axis=1).clip(min_return, max_return)
            low, high = np.minimum(low, alternative_means), np.maximum(high, alternative_means)
        is_extrapolated = (high < min_return) | (low > max_return)  # beyond the observed rewards
        intervals = np.column_stack([means, low, high])
        return np.where(is_extrapolated[:, None], intervals, intervals.clip(min_return, max_return))

    def _replace_regression(self, regression: RegressionModel) -> Self:
        model = copy.copy(self)
        model.regression = regression
        return model


def _compute_margins(returns: Array, sampled_returns: Array, other_variances: Array) -> Array:
    """Return the intervals' half-widths, from the model and sampling errors and `other_variances`.

    `sampled_returns` is `[n_policies, n_models, n_episodes]`, from the same starts as `returns`.
    """
    means, episode_count = returns.mean(axis=1), returns.shape[1]
    model_variances = np.square((sampled_returns - returns.reshape(sampled_returns.shape)).mean(axis=2)).mean(axis=1)
    # Identical episodes do not rule out a rare one that is as bad as the worst episode of any policy.
    rare_episode_variances = np.square((means - np.fmin.reduce(returns, axis=None)) / (2 * episode_count))
    sampling_variances = np.maximum(returns.var(axis=1, ddof=1) / episode_count, rare_episode_variances)
    variances = model_variances + sampling_variances + np.square(_MIN_RELATIVE_ERROR * means)
    quantile = scipy.special.stdtrit(_SAMPLED_MODEL_COUNT, (1 + INTERVAL_LEVEL) / 2)
    return np.asarray(quantile * np.sqrt(variances + other_variances))


def _warn_unevaluated_policies(names: Array, reason: str) -> None:
    if len(names):
        warnings.warn(f"no forecast for the policies of {', '.join(names)}: {reason}", NoEvidenceWarning, stacklevel=5)
