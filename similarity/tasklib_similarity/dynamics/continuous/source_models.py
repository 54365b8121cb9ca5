"""The sources' kernel regressions, on shared features. They are the prior of a target's model."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from tasklib_envs.arrays import Array
from tasklib_similarity.data.continuous import ContinuousData
from tasklib_similarity.data.steps import Steps, select_evenly_spaced
from tasklib_similarity.dynamics.base import MIN_TARGET_STEPS
from tasklib_similarity.dynamics.continuous.features import InputEncoder, KernelFeatures, select_kernel_centers
from tasklib_similarity.dynamics.continuous.geometry import StateGeometry
from tasklib_similarity.dynamics.continuous.model import MAX_FITTED_STEPS, REFERENCE_STEP_COUNT
from tasklib_similarity.dynamics.continuous.regression import DesignMatrix, fit_regression
from tasklib_similarity.dynamics.continuous.terminations import TerminationRule, fit_library_rules

_STEPS_PER_FEATURE = 16  # raises a source's step limit above `MAX_FITTED_STEPS` if there are many features
_KERNEL_WIDTHS = (0.5, 1.0, 2.0, 4.0)
_SELECTION_TASK_COUNT, _SELECTION_STEP_COUNT = 2, 1000
_NEGLIGIBLE_ERROR = 1e-3  # as a fraction of the output's standard deviation
_MAX_ERROR_GROWTH = 1.1  # when an input is removed from the kernel
_MAX_ERROR_FOR_SELECTION = 0.05
_REWEIGHTING_COUNT = 2
_MAX_THREADS = 4  # each fits a source. BLAS's own threads gain little on matrices this small.
_MAX_POOLED_ERROR_RATIO = 2  # to the individual reward models' error, for the sources to share one reward model
_MIN_EIGENVALUE = 1e-12  # relative to the largest
_EPSILON = 1e-9


@dataclass(frozen=True, eq=False)
class SourceModels:
    """The regression model of each source, on shared features.

    Attributes:
        source_indices: `[n_models]`, the sources that have enough steps for a model.
        weights: `[n_models, n_features, n_outputs]`, for the outputs of `geometry`.
        noise_stds: `[n_models, n_outputs]`, the standard deviations of the residuals.
        residuals: for each model, the `[n_steps, n_outputs - 1]` residuals of its dynamics, including terminal steps.
        reference_steps: a sample of all the sources' steps.
        random_function_basis: `[n_features, n]`. Its product with a standard normal vector gives the weights of a
            random function whose expected mean square on the sources' steps is 1.
    """

    geometry: StateGeometry
    features: KernelFeatures
    source_indices: list[int]
    weights: Array
    noise_stds: Array
    residuals: list[Array]
    termination_rules: list[TerminationRule]
    reference_steps: Steps
    random_function_basis: Array


@lru_cache(maxsize=2)
def get_source_models(sources: tuple[ContinuousData, ...]) -> SourceModels | None:
    """Return `fit_source_models(sources)`, cached because one library serves many targets."""
    return fit_source_models(sources)


def fit_source_models(sources: Sequence[ContinuousData]) -> SourceModels | None:
    """Fit a model of each source that has enough steps. Return None if there is no such source."""
    if not any(source.steps.step_count >= MIN_TARGET_STEPS for source in sources):
        return None
    spaces = sources[0].spaces
    reference_steps = Steps.concatenate(source.steps for source in sources).subsample(REFERENCE_STEP_COUNT)
    geometry = StateGeometry.fit(spaces, reference_steps)
    smooth_steps = [source.steps.select(geometry.is_smooth(source.steps)) for source in sources]
    subsampled_steps = [steps.subsample(MAX_FITTED_STEPS) for steps in smooth_steps]
    source_indices = [index for index, steps in enumerate(subsampled_steps) if steps.step_count >= MIN_TARGET_STEPS]
    if not source_indices:
        return None
    task_steps = [subsampled_steps[index] for index in source_indices]
    encoder = InputEncoder.fit(spaces, geometry, reference_steps)
    pooled_steps = Steps.concatenate(task_steps).subsample(MAX_FITTED_STEPS)
    output_stds = geometry.compute_outputs(pooled_steps).std(axis=0) + _EPSILON
    features = _select_features(encoder, pooled_steps, task_steps, output_stds)
    design = DesignMatrix.from_features(features(pooled_steps.observations, pooled_steps.actions))
    outputs = geometry.compute_outputs(pooled_steps)
    pooled = fit_regression(design, outputs)
    weights, noise_stds = pooled.mean[None], pooled.noise_std[None]
    if len(task_steps) > 1:
        step_limit = max(MAX_FITTED_STEPS, _STEPS_PER_FEATURE * len(pooled.mean))
        task_steps = [smooth_steps[index].subsample(step_limit) for index in source_indices]
        with threadpool_limits(1), ThreadPoolExecutor(min(cpu_count(), _MAX_THREADS)) as executor:
            fits = list(
                executor.map(lambda steps: _fit_robust_weights(features, steps, output_stds, pooled.mean), task_steps)
            )
        weights, noise_stds = (np.array(column) for column in zip(*fits, strict=True))
    shares_rewards = (
        pooled.noise_std[-1] <= _MAX_POOLED_ERROR_RATIO * noise_stds[:, -1].mean() + _NEGLIGIBLE_ERROR * output_stds[-1]
    )
    if shares_rewards:
        weights[:, :, -1], noise_stds[:, -1] = pooled.mean[:, -1], pooled.noise_std[-1]
    rules = fit_library_rules(encoder, [source.steps for source in sources if source.steps.step_count])
    residuals = [
        compute_residuals(features, source_weights, sources[index].steps, geometry)
        for index, source_weights in zip(source_indices, weights, strict=True)
    ]
    return SourceModels(
        geometry,
        features,
        source_indices,
        weights,
        noise_stds,
        residuals,
        rules,
        reference_steps,
        _build_random_function_basis(design),
    )


def compute_residuals(features: KernelFeatures, weights: Array, steps: Steps, geometry: StateGeometry) -> Array:
    """Return the centred `[n_steps, n_outputs - 1]` residuals. They include terminations, which a jump may cause."""
    steps = steps.select(geometry.is_unsaturated(steps)).subsample(MAX_FITTED_STEPS)
    parts = zip(features.compute_parts(steps.observations, steps.actions), features.split_weights(weights), strict=True)
    residuals = (geometry.compute_outputs(steps) - sum(values @ part_weights for values, part_weights in parts))[:, :-1]
    return np.asarray(residuals - residuals[~steps.terminated].mean(axis=0))  # models are fitted to nonterminal steps


def _build_random_function_basis(design: DesignMatrix) -> Array:
    mask = design.eigenvalues > _MIN_EIGENVALUE * design.eigenvalues[-1]
    return np.asarray(
        design.eigenvectors[:, mask] * np.sqrt(len(design.features) / mask.sum() / design.eigenvalues[mask])
    )


def _select_features(
    encoder: InputEncoder, pooled_steps: Steps, task_steps: list[Steps], output_stds: Array
) -> KernelFeatures:
    """Select the kernel's width and inputs by marginal likelihood on a few tasks, ignoring negligible errors.

    Removing an input that has no nonlinear effect, such as a cart's position, lets a model extrapolate along it.
    """
    inputs = encoder(pooled_steps.observations, pooled_steps.actions)
    selection_steps = [
        task_steps[index].subsample(_SELECTION_STEP_COUNT)
        for index in select_evenly_spaced(len(task_steps), _SELECTION_TASK_COUNT)
    ]

    def compute_errors(features: KernelFeatures) -> Array:
        designs = (DesignMatrix.from_features(features(steps.observations, steps.actions)) for steps in selection_steps)
        fits = [
            fit_regression(design, encoder.geometry.compute_outputs(steps))
            for design, steps in zip(designs, selection_steps, strict=True)
        ]
        return np.array([fit.effective_errors / output_stds + _NEGLIGIBLE_ERROR for fit in fits])

    columns, centers = np.arange(inputs.shape[1]), select_kernel_centers(inputs)
    candidates = {width: KernelFeatures.from_centers(encoder, columns, centers, width) for width in _KERNEL_WIDTHS}
    errors = {width: compute_errors(features) for width, features in candidates.items()}
    width = min(errors, key=lambda width: np.log(errors[width]).sum())
    features, max_errors = candidates[width], _MAX_ERROR_GROWTH * errors[width]
    if (
        np.median(errors[width]) > _MAX_ERROR_FOR_SELECTION
        or min(steps.step_count for steps in selection_steps) < _SELECTION_STEP_COUNT / 2
    ):
        return features  # an input's effect is not detectable with high noise or few steps
    for column in np.setdiff1d(np.arange(len(encoder.mean)), encoder.geometry.angle_indices):
        columns = np.setdiff1d(features.kernel_columns, [column])
        reduced_features = KernelFeatures.from_centers(
            encoder, columns, select_kernel_centers(inputs[:, columns]), width
        )
        if (compute_errors(reduced_features) <= max_errors).all():
            features = reduced_features
    return features


def _fit_robust_weights(
    features: KernelFeatures, steps: Steps, output_stds: Array, center: Array
) -> tuple[Array, Array]:
    """Return one source's weights and residual standard deviations. Far from its data, the weights tend to `center`.

    Iteratively reweighted least squares, as for Cauchy noise, keeps a few outliers from dominating the fit.
    """
    feature_matrix = features(steps.observations, steps.actions)
    outputs = features.encoder.geometry.compute_outputs(steps)
    weights = fit_regression(DesignMatrix.from_features(feature_matrix), outputs, center).mean
    for _ in range(_REWEIGHTING_COUNT):
        errors = np.linalg.norm((feature_matrix @ weights - outputs)[:, :-1] / output_stds[:-1], axis=1, keepdims=True)
        if np.median(errors) < _NEGLIGIBLE_ERROR:
            break
        row_scales = 1 / np.hypot(1, errors / np.median(errors))
        weights = fit_regression(
            DesignMatrix.from_features(row_scales * feature_matrix), row_scales * outputs, center
        ).mean
    return weights, np.sqrt(np.square(feature_matrix @ weights - outputs).mean(axis=0))
