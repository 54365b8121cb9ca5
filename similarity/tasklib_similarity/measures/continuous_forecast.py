"""The "forecast" measure for a continuous task: the return of each source's policy in a model of the target."""

import warnings
from collections.abc import Iterable, Sequence

import numpy as np

from tasklib_envs import validators
from tasklib_envs.arrays import Array
from tasklib_similarity.data.continuous import ContinuousData
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.dynamics.continuous.kernel_prior import KernelDynamicsPrior
from tasklib_similarity.dynamics.continuous.model import EPISODE_COUNT
from tasklib_similarity.exceptions import ModelValidationError, NoEvidenceWarning


def compute_forecast_distances(
    target_state: StateDict, source_states: Iterable[StateDict], episodes: int = EPISODE_COUNT, seed: int = 0
) -> Array:
    """Return 0 for a policy with the maximum return that the observed rewards allow, and 1 for the minimum."""
    rng = np.random.default_rng(validators.check_integer("seed", seed, 0))
    episodes = validators.check_integer("episodes", episodes, 1)
    sources: dict[str, ContinuousData] = {}
    is_readable = []
    for index, state in enumerate(source_states):
        try:
            sources[f"number {index}"] = ContinuousData(state)
            is_readable.append(True)
        except ValueError as error:
            is_readable.append(False)
            _warn_no_evidence(f"no forecast for source number {index}: {error}")
    distances = np.full(len(is_readable), np.nan)
    if not sources:
        return distances
    target = ContinuousData(target_state)
    try:
        model = KernelDynamicsPrior().fit_and_validate(target, sources.items())
    except ModelValidationError as error:
        _warn_no_evidence(f"no forecast: {error}. evaluate_sources measures the policies in the env instead")
        return distances
    policies = {name: source.build_policy(target, rng) for name, source in sources.items()}
    mean_returns = model.simulate_sources(policies, model.sample_starts(episodes, rng), rng).mean(axis=1)
    min_return, max_return = model.return_range
    distances[is_readable] = ((max_return - mean_returns) / (max_return - min_return or 1)).clip(0)
    return distances


def compute_pairwise_forecast_distances(states: Sequence[StateDict], **options: int) -> Array:
    """Return `[n_targets, n_sources]` for clustering, with the maximum distance where there is no forecast."""
    return np.nan_to_num([compute_forecast_distances(target, states, **options) for target in states], nan=1)


def _warn_no_evidence(message: str) -> None:
    warnings.warn(message, NoEvidenceWarning, stacklevel=5)
