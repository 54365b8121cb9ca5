"""The default tabular model: the sources' pooled transitions, tested and corrected on the target's."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr

from tasklib_envs import TabularMDP
from tasklib_envs.arrays import Array
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.task_kind import TaskKind
from tasklib_similarity.dynamics.base import DynamicsPrior
from tasklib_similarity.dynamics.tabular.consensus import Consensus
from tasklib_similarity.dynamics.tabular.evaluation_mdp import build_evaluation_mdp
from tasklib_similarity.dynamics.tabular.evidence import find_evidence_failure
from tasklib_similarity.dynamics.tabular.intervals.evaluation import evaluate_policies
from tasklib_similarity.dynamics.tabular.intervals.task_sampler import TaskSampler
from tasklib_similarity.dynamics.tabular.intervals.validation import validate_models
from tasklib_similarity.dynamics.tabular.model import TabularDynamicsModel
from tasklib_similarity.exceptions import ModelValidationError

SAMPLE_COUNT = 59
_BOUND_RANK = 4  # of each bound among the sorted sampled returns, counted from its end
_STANDARD_DEVIATIONS = 1.9
_EPISODES_PER_SAMPLE = 100  # for a Monte Carlo estimate, where the exact return is too costly
_MIN_RELATIVE_MARGIN = 1e-4  # for changes that are too rare to be sampled


class PooledDynamicsPrior(DynamicsPrior[TabularData]):
    """Pools the sources that best predict the target's transitions. Only those stay in memory."""

    kind = TaskKind.TABULAR

    def fit(self, target: TabularData, sources: Mapping[str, TabularData]) -> PooledDynamicsModel:
        return PooledDynamicsModel(Consensus(target, sources.items()))

    def fit_and_validate(self, target: TabularData, sources: Iterable[tuple[str, TabularData]]) -> PooledDynamicsModel:
        """Test the pooled prediction on all of the target's transitions, and the counts on the measured returns."""
        consensus = Consensus(target, sources)
        model = PooledDynamicsModel(consensus, target)
        if failure := model.validation.failure or find_evidence_failure(consensus.forecast):
            raise ModelValidationError(failure)
        return model


class PooledDynamicsModel(TabularDynamicsModel):
    """The most probable task, with a sampler of the changes that the target has not shown yet."""

    def __init__(self, consensus: Consensus, target: TabularData | None = None) -> None:
        self._consensus, forecast = consensus, consensus.forecast
        self.target, self.horizon = target or forecast.target, forecast.horizon
        self.transitions = forecast.model.transitions
        self.validation = validate_models(self.target, {source.name: source.record for source in consensus.sources})

    @cached_property
    def mdp(self) -> TabularMDP:
        return build_evaluation_mdp(self._consensus.forecast)

    @cached_property
    def _sampler(self) -> TaskSampler:
        return TaskSampler(self._consensus)

    def sample_model(self, rng: np.random.Generator) -> Self:
        return self._replace_mdp(self._sampler.sample_task(rng.random(), rng))

    def forecast_returns(self, policies: Mapping[str, Array], rng: np.random.Generator) -> Array:
        """Take the interval from stratified samples, and widen it by each source's validation error."""
        means, tables = self.evaluate_policies(policies, rng), list(policies.values())
        samples = [
            evaluate_policies(self._sampler.sample_task(quantile, rng), tables, self.horizon, _EPISODES_PER_SAMPLE, rng)
            for quantile in np.arange(1, SAMPLE_COUNT + 1) / (SAMPLE_COUNT + 1)
        ]
        low, high = _compute_interval(means, np.array(samples))
        margins = self.validation.compute_margins(list(policies))
        min_return, max_return = self.return_range
        low = np.minimum(low, np.maximum(low - margins, min_return))
        high = np.maximum(high, np.minimum(high + margins, max_return))
        return np.column_stack([means, low, high])


def _compute_interval(means: Array, samples: Array) -> tuple[Array, Array]:
    """Return each policy's bounds, from its mean and its returns in the sampled tasks, `[n_tasks, n_policies]`.

    Order statistics capture rare, large errors but are noisy, so the bounds also span a normal interval with the
    samples' central standard deviation. Noise in a model seldom raises a policy's return, so the samples are biased
    low. The mean comes from a noisy estimate of the target and may have the same bias, so the bounds allow for twice
    the difference.
    """
    ordered, (lower, median, upper) = np.sort(samples, axis=0), np.quantile(samples, ndtr([-1, 0, 1]), axis=0)
    half_width, bias = _STANDARD_DEVIATIONS * (upper - lower) / 2, 2 * (means - median)
    low = np.clip(median - half_width, ordered[0], ordered[_BOUND_RANK - 1])
    high = np.clip(median + half_width, ordered[-_BOUND_RANK], ordered[-1])
    low, high = np.clip(low + bias, samples.min(), low), np.clip(high + bias, high, samples.max())
    margins = _MIN_RELATIVE_MARGIN * np.abs(means)
    return np.minimum(low, means) - margins, np.maximum(high, means) + margins
