"""Validating the sources' models against the sources' own transitions and measured returns."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.continuous import ContinuousData
from tasklib_similarity.data.horizons import list_possible_horizons
from tasklib_similarity.data.steps import select_evenly_spaced
from tasklib_similarity.dynamics.base import MAX_MEDIAN_RETURN_ERROR, describe_return_failure
from tasklib_similarity.dynamics.continuous.regression_model import RegressionModel, roll_out_pairs
from tasklib_similarity.dynamics.continuous.segments import measure_segment_errors
from tasklib_similarity.dynamics.continuous.source_models import SourceModels, get_source_models
from tasklib_similarity.dynamics.continuous.terminations import TerminationModel, TerminationRule

MAX_SEGMENT_ERROR = 0.2
MAX_RETURN_ERROR = 0.5  # of any one source
_SEGMENT_SOURCE_COUNT, _SEGMENT_STEP_COUNT = 5, 3000
_EPISODE_COUNT = 16  # of each source


@dataclass(frozen=True, eq=False)
class SourceValidation:
    """The accuracy of the sources' models in the sources' own tasks.

    Attributes:
        failure: the reason why the models are unusable, or None.
        return_errors: `[n_sources]`, the error of the policy's simulated return beyond sampling noise, as a fraction of
            `return_scales`. It is NaN for a source with no measured episodes.
        return_scales: `[n_sources]`, the mean over episodes of the sum of absolute rewards.
    """

    failure: str | None
    return_errors: Array
    return_scales: Array

    @property
    def is_unreliable(self) -> Array:
        """`[n_sources]`, whether the error is too large for any forecast of that policy."""
        return np.asarray(self.return_errors > MAX_RETURN_ERROR)

    @property
    def absolute_errors(self) -> Array:
        """`[n_sources]`, in units of return. A source with no measured episodes has the median of the others'."""
        errors = self.return_errors * self.return_scales
        return np.where(np.isnan(errors), np.nanmedian(errors) if np.isfinite(errors).any() else 0, errors)


@lru_cache(maxsize=2)
def validate_sources(sources: tuple[ContinuousData, ...]) -> SourceValidation:
    """Test the models first on segments of their data, which is fast, and then against their policies' returns."""
    source_models = get_source_models(sources)
    errors, scales = np.full((2, len(sources)), np.nan)
    if source_models is None:
        return SourceValidation("no source has enough steps for a model", errors, scales)
    model_indices = select_evenly_spaced(len(source_models.source_indices), _SEGMENT_SOURCE_COUNT)
    segment_errors = [
        measure_segment_errors(
            _build_model(source_models, sources, index),
            sources[source_models.source_indices[index]].steps.select(slice(-_SEGMENT_STEP_COUNT, None)),
        )
        for index in model_indices.tolist()
    ]
    median_errors = sorted(segment_errors, key=lambda result: result.relative_error)[len(segment_errors) // 2]
    if median_errors.relative_error > MAX_SEGMENT_ERROR:
        return SourceValidation(
            f"the model cannot represent these dynamics, as happens with contacts or hidden state. In the sources' own "
            f"tasks, {median_errors}",
            errors,
            scales,
        )
    for (horizon, *_), models in _group_models(source_models, sources).items():
        rng = np.random.default_rng(0)
        policies = [sources[index].build_policy(sources[index], rng) for index in models]
        starts = np.array([sources[index].starts[_select_episodes(sources[index])] for index in models])
        simulated = roll_out_pairs(list(models.values()), policies, starts, horizon, rng).returns
        for index, returns in zip(models, simulated, strict=True):
            errors[index], scales[index] = _compare_returns(returns, sources[index])
    failure, finite_errors = None, errors[np.isfinite(errors)]
    if len(finite_errors) and np.median(finite_errors) > MAX_MEDIAN_RETURN_ERROR:
        failure = describe_return_failure(float(np.median(finite_errors)))
    return SourceValidation(failure, errors, scales)


def _build_model(source_models: SourceModels, sources: Sequence[ContinuousData], model_index: int) -> RegressionModel:
    """Build the model of the source `source_models.source_indices[model_index]` in its own task."""
    source, rules = sources[source_models.source_indices[model_index]], source_models.termination_rules
    rule = rules[0] if len(rules) == 1 else TerminationRule.fit(source_models.features.encoder, source.steps)
    geometry, bounds = source_models.geometry, (source.spaces.observation_low, source.spaces.observation_high)
    if not np.array_equal(bounds, (sources[0].spaces.observation_low, sources[0].spaces.observation_high)):
        geometry = geometry.fit_bounds(source.spaces, source.steps)
    return RegressionModel(
        geometry,
        source_models.features,
        source_models.weights[model_index],
        source_models.residuals[model_index],
        TerminationModel(rule, {}),
    )


def _group_models(
    source_models: SourceModels, sources: Sequence[ContinuousData]
) -> dict[tuple[int, object, object], dict[int, RegressionModel]]:
    """Return the models of the sources with measured episodes, by source index, in groups that can share a batch."""
    groups: defaultdict[tuple[int, object, object], dict[int, RegressionModel]] = defaultdict(dict)
    for model_index, index in enumerate(source_models.source_indices):
        if (source := sources[index]).policy is not None and source.episodes and len(source.starts):
            model = _build_model(source_models, sources, model_index)
            (horizon,) = list_possible_horizons(source.time_limit, ())
            groups[horizon, model.geometry, model.terminations.rule][index] = model
    return groups


def _select_episodes(source: ContinuousData) -> Array:
    """Return for each simulated episode the index of the measured episode with the same start state."""
    return np.arange(_EPISODE_COUNT) % min(len(source.episodes), len(source.starts))


def _compare_returns(simulated: Array, source: ContinuousData) -> tuple[float, float]:
    """Return the relative error of the `simulated` returns beyond sampling noise, and its scale."""
    indices = _select_episodes(source)
    measured = np.array([source.episodes[index].rewards.sum() for index in indices])
    scale = float(np.mean([np.abs(source.episodes[index].rewards).sum() for index in indices])) or 1.0
    differences = simulated - measured
    # Cap the variance, so that a diverging model's error is not attributed to sampling noise.
    variance = min(differences.var(), (scale / 2) ** 2 + 2 * measured.var()) / (indices.max() + 1)
    return float(np.sqrt(max(differences.mean() ** 2 - 2 * variance, 0)) / scale), scale
