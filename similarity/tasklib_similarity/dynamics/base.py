"""The interfaces of dynamics models, with the validation and the intervals that any model gets by default."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import scipy

from tasklib_envs.arrays import Array
from tasklib_similarity.data.task_data import TaskData
from tasklib_similarity.data.task_kind import TaskKind
from tasklib_similarity.exceptions import ModelValidationError, NoEvidenceWarning

INTERVAL_LEVEL = 0.9
MAX_HELD_OUT_ERROR = 0.3
MAX_MEDIAN_RETURN_ERROR = 0.25  # relative to the sum of an episode's absolute rewards
MIN_TARGET_STEPS = 10
_SAMPLED_MODEL_COUNT = 12
_VALIDATED_SOURCE_COUNT = 3


class DynamicsModel[D: TaskData, PolicyT](ABC):
    """A posterior over the dynamics and rewards of one target.

    To add a model, subclass `TabularDynamicsModel` or `ContinuousDynamicsModel`, which implement the rollouts.

    Attributes:
        return_error: the relative error in returns that validation found. It widens the intervals.
    """

    return_error = 0.0

    @abstractmethod
    def score_transitions(self, data: D) -> float:
        """Measure the prediction error on real transitions, beyond the error that noise explains.

        Args:
            data: the transitions.

        Returns:
            0 for an exact model, and about 1 for one that predicts nothing.
        """

    @abstractmethod
    def evaluate_policies(self, policies: Mapping[str, PolicyT], rng: np.random.Generator) -> Array:
        """Compute each policy's expected undiscounted episode return in the model.

        Args:
            policies: by source name, the results of `TaskData.build_policy`.
            rng: the generator of Monte Carlo rollouts.

        Returns:
            `[n_policies]`, with NaN for a policy that the model cannot evaluate.
        """

    @abstractmethod
    def sample_model(self, rng: np.random.Generator) -> Self:
        """Sample a model from the posterior. The variation among samples sets the width of the intervals.

        Args:
            rng: the generator to sample with.

        Returns:
            A model that is as plausible as this one, given the data.
        """

    def forecast_returns(self, policies: Mapping[str, PolicyT], rng: np.random.Generator) -> Array:
        """Compute each policy's expected return, with a 90% interval from sampled models and `return_error`.

        Args:
            policies: by source name, the results of `TaskData.build_policy`.
            rng: the generator of the samples and rollouts.

        Returns:
            `[n_policies, 3]`: the mean, the lower bound and the upper bound. A row is NaN, with a
            `NoEvidenceWarning`, if the model cannot evaluate that policy.
        """
        means = self.evaluate_policies(policies, rng)
        samples = [self.sample_model(rng).evaluate_policies(policies, rng) for _ in range(_SAMPLED_MODEL_COUNT)]
        model_variances = np.ma.masked_invalid(np.square(samples - means)).mean(axis=0).filled(np.nan)
        deviations = np.sqrt(
            model_variances + self._estimate_start_variances(policies, rng) + np.square(self.return_error * means)
        )
        margins = scipy.special.stdtrit(_SAMPLED_MODEL_COUNT, (1 + INTERVAL_LEVEL) / 2) * deviations
        if names := [name for name, margin in zip(policies, margins, strict=True) if np.isnan(margin)]:
            message = f"no forecast for the policies of {', '.join(names)}: the model cannot evaluate them"
            warnings.warn(message, NoEvidenceWarning, stacklevel=3)
        min_return, max_return = self.return_range
        low, high = (means - margins).clip(min=min_return), (means + margins).clip(max=max_return)
        means = np.where(np.isnan(margins), np.nan, means)
        return np.column_stack([means, np.minimum(low, means), np.maximum(high, means)])

    @property
    def return_range(self) -> tuple[float, float]:
        """The minimum and maximum return of an episode, which bound the intervals."""
        return -np.inf, np.inf

    def _estimate_start_variances(self, policies: Mapping[str, PolicyT], rng: np.random.Generator) -> Array:
        """Return the variance of each mean return due to the estimated start distribution, unless samples have it."""
        return np.zeros(len(policies))


class DynamicsPrior[D: TaskData](ABC):
    """A method that fits a `DynamicsModel` of a target from its sources.

    A subclass sets `kind` and implements `fit`. Pass an instance as `prior=` to `forecast_returns`,
    `evaluate_sources` or `LibraryAgent`.

    Attributes:
        kind: the kind of task that it models.
    """

    kind: ClassVar[TaskKind]

    @abstractmethod
    def fit(self, target: D, sources: Mapping[str, D]) -> DynamicsModel[D, Any]:
        """Fit a model of the target.

        Args:
            target: the target's transitions so far.
            sources: by name, in the target's states and actions.

        Returns:
            The model.

        Raises:
            ModelValidationError: the data do not allow a model.
        """

    def fit_and_validate(self, target: D, sources: Iterable[tuple[str, D]]) -> DynamicsModel[D, Any]:
        """Fit a model, provided that the method predicts held-out transitions and the sources' measured returns.

        Args:
            target: the target's transitions so far.
            sources: `(name, source)` pairs, which can be iterated once.

        Returns:
            The model, with its `return_error`.

        Raises:
            ModelValidationError: there are too few data, or one of the two tests fails.
        """
        if not (sources_by_name := dict(sources)):
            raise ModelValidationError("the library has no source for this task")
        if target.step_count < MIN_TARGET_STEPS:
            raise ModelValidationError(f"the target has {target.step_count} steps, and needs {MIN_TARGET_STEPS}")
        training, held_out = target.split_transitions()
        if not isinstance(model := self.fit(training, sources_by_name), DynamicsModel):
            raise TypeError(f"{type(self).__name__}.fit must return a DynamicsModel, not a {type(model).__name__}")
        if not (error := model.score_transitions(held_out)) <= MAX_HELD_OUT_ERROR:
            raise ModelValidationError(
                f"the model does not predict the target's held-out steps: its error is {error:.0%}, "
                f"and the limit is {MAX_HELD_OUT_ERROR:.0%}"
            )
        return_errors = self._measure_return_errors(sources_by_name) or [0.0]
        if (median_error := np.median(return_errors)) > MAX_MEDIAN_RETURN_ERROR:
            raise ModelValidationError(describe_return_failure(float(median_error)))
        model = self.fit(target, sources_by_name)
        model.return_error = max(error, float(np.sqrt(np.square(return_errors).mean())))
        return model

    def find_library_failure(self, sources: Mapping[str, D]) -> str | None:
        """Test whether the method can model these sources at all, before any step is spent on the target.

        Args:
            sources: by name.

        Returns:
            The cause of a failure, or None. The default implementation has no such test.
        """
        return None

    def _measure_return_errors(self, sources: Mapping[str, D]) -> list[float]:
        """Return the relative errors of a few sources' modelled returns in their own tasks, beyond sampling noise."""
        errors, rng = [], np.random.default_rng(0)
        measured_sources = [(name, source) for name, source in sources.items() if len(source.episodes) > 1]
        for name, source in measured_sources[:_VALIDATED_SOURCE_COUNT]:
            (modelled,) = self.fit(source, sources).evaluate_policies({name: source.build_policy(source, rng)}, rng)
            returns = [episode.compute_return() for episode in source.episodes]
            scale = np.mean([np.abs(episode.rewards).sum() for episode in source.episodes]) or 1
            excess_variance = (modelled - np.mean(returns)) ** 2 - 2 * np.var(returns, ddof=1) / len(returns)
            if np.isfinite(excess_variance):
                errors.append(float(np.sqrt(max(excess_variance, 0)) / scale))
        return errors


def describe_return_failure(median_error: float) -> str:
    return (
        "the model does not reproduce the returns that the sources' policies had in their own tasks. "
        f"The median error is {median_error:.0%}"
    )
