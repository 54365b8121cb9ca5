"""Estimation of a change of transition probabilities that all of the target's states share."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from tasklib_envs.arrays import Array
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.dynamics.tabular.outcomes import (
    NOT_FOUND,
    LikeliestOutcomes,
    compute_log_likelihoods,
    compute_state_stride,
    drop_hypothesis_indices,
    get_state_features,
    normalize_by_group,
    select_visited_outcomes,
    sum_by_group,
)
from tasklib_similarity.dynamics.tabular.prediction import MAX_HYPOTHESES, TransitionPrediction
from tasklib_similarity.dynamics.tabular.regression import (
    CoefficientPosterior,
    CoefficientPrior,
    list_single_feature_priors,
)
from tasklib_similarity.dynamics.tabular.transition_features import (
    TransitionFeatures,
    improve_coefficients,
    linearize_likelihood,
    shift_probabilities,
)

_NEWTON_STEPS = 4
_MIN_PREDICTED_FRACTION = 0.75  # of a pair's visits. With more unpredicted outcomes, it has changed in another way.
_MAX_TESTED_PAIRS, _MAX_SCALING_PAIRS = 1200, 200
_MIN_Z_SCORE = 2.5  # of some feature's score test, below which the shift is taken to be 0
# The candidate Dirichlet concentrations of one pair. A low one discounts the visits of a pair with a local change.
_PSEUDO_COUNTS, _PSEUDO_COUNT_PRIOR = np.array([1.0, 10.0, 100.0, 1000.0]), np.array([0.5, 0.5, 1.0, 2.0])
# The prior scales of the target's factors, in the sources' standard deviations: within their range, and outside it
_SOURCE_SCALES = 1.2, 3.0
_SINGLE_SCALE, _JOINT_SCALE = 0.5, 0.15  # of the coefficient of one generic feature alone, and of all together


class _RegressionData(NamedTuple):
    """A row for each predicted outcome of the tested pairs, with the pair's index in `groups`."""

    groups: Array
    probabilities: Array
    counts: Array
    sample_sizes: Array
    design: Array


class TransitionShift:
    """A multinomial regression of the target's outcomes, with the prediction as its offset.

    Args:
        observed: the target's transitions, with terminations as in `prediction`.
        logit_basis: `[outcomes, factors]`, how the sources' log-probabilities vary around the prediction's.
    """

    def __init__(
        self, target: TabularData, observed: Transitions, prediction: TransitionPrediction, logit_basis: Array
    ) -> None:
        self._prediction, self._basis, self._action_count = prediction, logit_basis, target.shape[1]
        # In a large task, most rows matter neither to the fit nor to the features' scales.
        is_needed = select_visited_outcomes(prediction, observed, target.shape)
        is_needed |= prediction.outcomes.state % compute_state_stride(prediction) == 0
        likeliest = LikeliestOutcomes.from_prediction(prediction.select_outcomes(is_needed), target.shape, observed)
        outcomes, pairs = likeliest.outcomes, likeliest.outcomes.compute_pair_indices(self._action_count)
        self._is_stochastic = bool((is_stochastic := outcomes.counts < 1).any())
        if not self._is_stochastic:
            return
        is_scaling = _subsample_pairs(pairs, is_stochastic, _MAX_SCALING_PAIRS)
        self._features = TransitionFeatures.fit(
            get_state_features(target), outcomes.select(is_scaling), pairs[is_scaling]
        )
        indices = likeliest.find_outcomes(observed)
        counts = np.bincount(indices[indices != NOT_FOUND], observed.counts[indices != NOT_FOUND], len(pairs))
        visits = np.bincount(
            observed.compute_pair_indices(self._action_count), observed.counts, len(likeliest.pair_rewards)
        )[pairs]
        is_predicted = is_stochastic & (sum_by_group(pairs, counts) > _MIN_PREDICTED_FRACTION * visits)
        is_tested = _subsample_pairs(pairs, is_predicted, _MAX_TESTED_PAIRS)
        tested, groups = outcomes.select(is_tested), np.unique(pairs[is_tested], return_inverse=True)[1]
        design = np.hstack(
            [logit_basis[is_needed][likeliest.indices[is_tested]], self._features.compute_design(tested, groups)]
        )
        self._data = _RegressionData(
            groups, tested.counts, counts[is_tested], likeliest.sample_sizes[is_tested], design
        )

    @cached_property
    def is_detected(self) -> bool:
        """Whether the MAP shift is nonzero. The fit is skipped if there are no factors and a score test fails."""
        if not (self._is_stochastic and (self._basis.shape[1] or _has_significant_score(self._data))):
            return False
        return bool(self._posterior.mode.any())

    def compute_weights(self, rng: np.random.Generator | None = None) -> Array:
        """Return the counts of the prediction's outcomes under the MAP shift, or with `rng` a sampled one."""
        weights = self._prediction.outcomes.counts
        if not (self.is_detected if rng is None else self._is_stochastic):
            return weights
        coefficients = self._posterior.mode if rng is None else self._posterior.sample_coefficients(rng)
        if not coefficients.any():
            return weights
        shifted = shift_probabilities(self._hypotheses, weights, self._design @ coefficients)
        shifted_weights: Array = shifted * sum_by_group(self._hypotheses, weights)
        return shifted_weights

    @cached_property
    def _posterior(self) -> CoefficientPosterior:
        return _fit_posterior(self._data, self._basis.shape[1], self._features.main_feature_count)

    @cached_property
    def _hypotheses(self) -> Array:
        return self._prediction.outcomes.compute_pair_indices(self._action_count * MAX_HYPOTHESES)

    @cached_property
    def _design(self) -> Array:
        outcomes = drop_hypothesis_indices(self._prediction.outcomes)
        outcomes = outcomes._replace(counts=normalize_by_group(self._hypotheses, outcomes.counts))
        return np.hstack([self._basis, self._features.compute_design(outcomes, self._hypotheses)])


def _subsample_pairs(pairs: Array, is_eligible: Array, max_count: int) -> Array:
    """Return a mask of the rows of evenly spaced eligible pairs."""
    eligible = np.unique(pairs[is_eligible])
    return np.isin(pairs, eligible[:: len(eligible) // max_count + 1])


def _has_significant_score(data: _RegressionData) -> bool:
    """Return whether the counts deviate from the prediction along any one feature significantly."""
    visits = sum_by_group(data.groups, data.counts)
    weights = 1 / (1 + visits / data.sample_sizes)
    scores = (weights * (data.counts - visits * data.probabilities)) @ data.design
    variances = (weights * visits * data.probabilities) @ data.design**2
    return bool((scores**2 > _MIN_Z_SCORE**2 * variances).any())


def _fit_posterior(data: _RegressionData, factor_count: int, main_feature_count: int) -> CoefficientPosterior:
    groups, probabilities, counts, sample_sizes, design = data
    coefficients, weighted = np.zeros(design.shape[1]), counts / (1 + sum_by_group(groups, counts) / _PSEUDO_COUNTS[1])
    for _ in range(_NEWTON_STEPS if len(groups) else 0):
        coefficients = improve_coefficients(groups, probabilities, weighted, design, coefficients, _SINGLE_SCALE)
        shifted = shift_probabilities(groups, probabilities, design @ coefficients)
        weighted = counts * _compute_visit_weights(groups, shifted, counts, sample_sizes)
    gram, moments = linearize_likelihood(groups, probabilities, weighted, design, coefficients)
    is_factor = np.arange(design.shape[1]) < factor_count
    narrow_scales, wide_scales = (scale * is_factor for scale in _SOURCE_SCALES)
    is_main = ~is_factor & (np.arange(design.shape[1]) < factor_count + main_feature_count)
    priors = [
        CoefficientPrior(narrow_scales, 0.65),
        CoefficientPrior(wide_scales, 0.1),
        *list_single_feature_priors(narrow_scales, _SINGLE_SCALE * is_main, 0.15),
        *list_single_feature_priors(narrow_scales, _SINGLE_SCALE * ~(is_factor | is_main), 0.05),
        CoefficientPrior(wide_scales + np.where(is_main, _SINGLE_SCALE, _JOINT_SCALE * ~is_factor), 0.05),
    ]
    posterior = CoefficientPosterior(gram, moments, priors, np.ones(1), np.zeros(1))
    if posterior.mode[~is_factor].any():
        shifted = shift_probabilities(groups, probabilities, design @ posterior.mode)
        before = _score_pairs(groups, probabilities, counts, sample_sizes).sum(axis=1)
        after = _score_pairs(groups, shifted, counts, sample_sizes).sum(axis=1)
        # Some feature always fits part of independent per-pair deviations, so it must gain more than overdispersion.
        if after[-2] - before[-2] < after.max() - after[-2]:
            return CoefficientPosterior(gram, moments, priors[:2], np.ones(1), np.zeros(1))
    return posterior


def _score_pairs(groups: Array, probabilities: Array, counts: Array, sample_sizes: Array) -> Array:
    """Return `[pseudo-counts, pairs]` log-likelihoods."""
    is_observed = counts > 0
    arguments = groups[is_observed], counts[is_observed], probabilities[is_observed]
    pseudo_counts = 1 / (1 / _PSEUDO_COUNTS[:, None] + 1 / sample_sizes[is_observed])
    return np.array([compute_log_likelihoods(*arguments, pseudo_count) for pseudo_count in pseudo_counts])


def _compute_visit_weights(groups: Array, probabilities: Array, counts: Array, sample_sizes: Array) -> Array:
    """Return for each row the weight of its pair's visits, which is below 1 if the pair is overdispersed."""
    pseudo_counts = 1 / (1 / _PSEUDO_COUNTS[:, None] + 1 / sample_sizes)
    log_likelihoods = _score_pairs(groups, probabilities, counts, sample_sizes)
    mixture = _PSEUDO_COUNT_PRIOR
    for _ in range(_NEWTON_STEPS):
        responsibilities = softmax(log_likelihoods + np.log(mixture)[:, None], axis=0)
        mixture = _PSEUDO_COUNT_PRIOR + responsibilities.sum(axis=1)
    weights = (pseudo_counts + 1) / (pseudo_counts + sum_by_group(groups, counts))
    expected_weights: Array = (responsibilities[:, groups] * weights).sum(axis=0)
    return expected_weights
