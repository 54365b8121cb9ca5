"""A low-rank model of sources whose transition probabilities differ in most states, as under another demand.

Source `j` has the log-probabilities `log p + basis @ z_j`, up to each pair's normalizer. A pair that few sources have
visited takes its row of `basis` from a regression on `TransitionFeatures`, which all pairs share.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from tasklib_envs.arrays import Array
from tasklib_similarity.data.columns import ACTION
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.dynamics.tabular.outcomes import (
    NOT_FOUND,
    KeyIndex,
    clear_terminations,
    compute_state_stride,
    drop_hypothesis_indices,
    encode_outcomes,
    get_state_features,
    normalize_by_group,
    sum_by_group,
)
from tasklib_similarity.dynamics.tabular.prediction import MAX_HYPOTHESES, TransitionPrediction
from tasklib_similarity.dynamics.tabular.transition_features import (
    TransitionFeatures,
    center_by_group,
    improve_coefficients,
    shift_probabilities,
)

MAX_FACTORED_OUTCOMES = 20_000  # in a prediction. The fit takes time in proportion to them.
_MAX_RANK, _MIN_VARIANCE_FRACTION = 3, 0.01  # a factor's variance is relative to the first one's
_ITERATIONS = 5
_MAX_VISITS = 1000.0  # a soft cap on one pair's visits, so that a source's on-policy pairs do not dominate the fit
_BASIS_SCALE = 0.3  # the prior standard deviation of a row of `basis` around its regression
_MIN_VISITS, _SIGNIFICANCE, _MIN_DIFFERING_FRACTION, _MIN_DIFFERING_COUNT = 5, 0.05, 0.3, 4
_MAX_TOTAL_VARIATION = 0.15  # beyond sampling noise, up to which the model describes a pair


class FactoredPrediction(NamedTuple):
    """`logit_basis` is `[outcomes, factors]`, and is 0 outside `factored_pairs`. The factors have unit variance."""

    prediction: TransitionPrediction
    logit_basis: Array
    factored_pairs: Array


def factor_sources(
    target: TabularData, prediction: TransitionPrediction, sources: Sequence[TabularData]
) -> FactoredPrediction:
    """Replace the hypotheses of each pair that the model describes with one: that of the sources' mean factors."""
    unchanged = FactoredPrediction(prediction, np.empty((len(prediction.sample_sizes), 0)), np.empty(0, np.int64))
    if len(sources) < 2 or len(prediction.sample_sizes) > MAX_FACTORED_OUTCOMES:
        return unchanged
    stride = compute_state_stride(prediction)
    sample = [source.transitions.select(source.transitions.state % stride == 0) for source in sources]
    if not _has_widespread_differences(*_tabulate_counts(target, prediction, sample)[1:]):
        return unchanged
    outcomes, groups, counts, visits = _tabulate_counts(target, prediction, [source.transitions for source in sources])
    pairs = outcomes.compute_pair_indices(target.shape[1])
    weighted = counts / (1 + visits / _MAX_VISITS)
    outcomes = outcomes._replace(counts=normalize_by_group(groups, weighted.sum(axis=1)))
    design = TransitionFeatures.fit(get_state_features(target), outcomes, groups).compute_design(outcomes, groups)
    probabilities, basis, factors = _fit_factors(groups, outcomes.counts, weighted, design)
    fitted = _compute_source_probabilities(groups, probabilities, basis @ factors.T)
    is_factored = _find_fitted_outcomes(groups, counts, visits, fitted)
    if 2 * is_factored.sum() < len(is_factored):
        return unchanged
    rows = outcomes.rows.copy()
    rows[:, ACTION] *= MAX_HYPOTHESES
    factored = Transitions(rows, probabilities, outcomes.rewards).select(is_factored)
    is_unfactored = ~np.isin(
        drop_hypothesis_indices(prediction.outcomes).compute_pair_indices(target.shape[1]), pairs[is_factored]
    )
    prediction = prediction._replace(
        outcomes=Transitions.concatenate([factored, prediction.outcomes.select(is_unfactored)]),
        sample_sizes=np.append(
            _compute_effective_sample_sizes(visits, factors)[is_factored], prediction.sample_sizes[is_unfactored]
        ),
    )
    basis = np.vstack([basis[is_factored], np.zeros((is_unfactored.sum(), basis.shape[1]))])
    return FactoredPrediction(prediction, basis, np.unique(pairs[is_factored]))


def _tabulate_counts(
    target: TabularData, prediction: TransitionPrediction, sources: Sequence[Transitions]
) -> tuple[Transitions, Array, Array, Array]:
    """Return the distinct outcomes of `sources` with the rewards of `prediction`, and three arrays.

    Those are each outcome's group (a dense index of its pair), and `[outcomes, sources]` outcome and visit counts.
    """
    observed = Transitions.concatenate(sources)
    source_indices = np.repeat(range(len(sources)), [len(source.rows) for source in sources])
    observed = clear_terminations(observed, prediction.terminates_by_location)
    keys, first_indices, indices = np.unique(
        encode_outcomes(observed, target.shape), return_index=True, return_inverse=True
    )
    cells = source_indices * len(keys) + indices
    counts = np.bincount(cells, observed.counts, len(sources) * len(keys)).reshape(len(sources), len(keys)).T
    outcomes, predicted = observed.select(first_indices), drop_hypothesis_indices(prediction.outcomes)
    matches = KeyIndex(encode_outcomes(predicted, target.shape)).find_indices(keys)
    rewards = np.where(matches == NOT_FOUND, outcomes.rewards, predicted.rewards[matches])
    groups = np.unique(outcomes.compute_pair_indices(target.shape[1]), return_inverse=True)[1]
    return outcomes._replace(rewards=rewards), groups, counts, sum_by_group(groups, counts)


def _has_widespread_differences(groups: Array, counts: Array, visits: Array) -> bool:
    """Return whether chi-squared tests distinguish any source from the first in many stochastic pairs."""
    for other_counts, other_visits in zip(counts.T[1:], visits.T[1:], strict=True):
        totals = counts[:, 0] + other_counts
        is_used = (totals > 0) & (np.minimum(visits[:, 0], other_visits) >= _MIN_VISITS)
        differences = (counts[:, 0] * other_visits - other_counts * visits[:, 0])[is_used]
        statistics = np.bincount(groups[is_used], differences**2 / (totals * visits[:, 0] * other_visits)[is_used])
        degrees_of_freedom = np.bincount(groups[is_used]) - 1
        has_shared_outcome = np.bincount(groups[is_used], (counts[:, 0] * other_counts)[is_used]) > 0
        is_tested = (degrees_of_freedom > 0) & has_shared_outcome
        differing_count = np.count_nonzero(chdtrc(degrees_of_freedom[is_tested], statistics[is_tested]) < _SIGNIFICANCE)
        if differing_count >= max(_MIN_DIFFERING_FRACTION * is_tested.sum(), _MIN_DIFFERING_COUNT):
            return True
    return False


def _fit_factors(groups: Array, probabilities: Array, counts: Array, design: Array) -> tuple[Array, Array, Array]:
    """Return the probabilities at the mean factors, `[outcomes, factors]` and `[sources, factors]`."""
    visits, coefficients = sum_by_group(groups, counts), np.zeros((counts.shape[1], design.shape[1]))
    for _ in range(_ITERATIONS):
        coefficients = _improve_factors(groups, probabilities, counts, design, coefficients)
        probabilities = _improve_probabilities(groups, probabilities, counts, visits, design @ coefficients.T)
    generic_logits = design @ coefficients.T
    expected = visits * _compute_source_probabilities(groups, probabilities, generic_logits)
    logits = generic_logits + np.log((counts + 1) / (expected + 1))
    logits -= logits.mean(axis=1, keepdims=True)
    variances, directions = np.linalg.eigh(logits.T @ (logits * np.sqrt(counts.sum(axis=1, keepdims=True))))
    rank = min(int(np.sum(variances > _MIN_VARIANCE_FRACTION * variances[-1])), _MAX_RANK)
    factors = directions[:, -rank:] * np.sqrt(len(directions) - 1)
    basis = prior_basis = generic_logits @ np.linalg.pinv(factors).T
    for _ in range(2 * _ITERATIONS):
        probabilities = _improve_probabilities(groups, probabilities, counts, visits, basis @ factors.T)
        expected = visits * _compute_source_probabilities(groups, probabilities, basis @ factors.T)
        # The intercept is in the Newton step too, since alternating updates converge slowly in rarely visited pairs.
        inputs = np.column_stack([np.ones(len(factors)), factors])
        precisions = np.append(_BASIS_SCALE**2, np.full(rank, _BASIS_SCALE**-2))
        hessians = np.einsum("oj,jk,jl->okl", np.maximum(expected, counts), inputs, inputs) + np.diag(precisions)
        gradients = (counts - expected) @ inputs - np.pad(basis - prior_basis, ((0, 0), (1, 0))) * precisions
        steps = np.linalg.solve(hessians, gradients[..., None])[..., 0].clip(-1, 1)
        probabilities = shift_probabilities(groups, probabilities, steps[:, 0])
        basis = center_by_group(groups, probabilities, basis + steps[:, 1:])
    return probabilities, basis, factors


def _improve_factors(groups: Array, probabilities: Array, counts: Array, design: Array, coefficients: Array) -> Array:
    """Take a Newton step for each source's row of `coefficients`, and center them on their mean."""
    improved = np.array(
        [
            improve_coefficients(groups, probabilities, source_counts, design, source_coefficients, 1.0)
            for source_counts, source_coefficients in zip(counts.T, coefficients, strict=True)
        ]
    )
    centered: Array = improved - improved.mean(axis=0)
    return centered


def _improve_probabilities(groups: Array, probabilities: Array, counts: Array, visits: Array, logits: Array) -> Array:
    """Take a step of iterative scaling."""
    expected = (visits * _compute_source_probabilities(groups, probabilities, logits)).sum(axis=1)
    return shift_probabilities(groups, probabilities, np.log(counts.sum(axis=1) / expected).clip(-2, 2))


def _compute_source_probabilities(groups: Array, probabilities: Array, logits: Array) -> Array:
    return np.column_stack([shift_probabilities(groups, probabilities, column) for column in logits.T])


def _find_fitted_outcomes(groups: Array, counts: Array, visits: Array, fitted: Array) -> Array:
    """Return for each outcome whether `fitted` is near the frequencies of every source that visited its pair."""
    distances = sum_by_group(groups, np.abs(counts - visits * fitted)) / 2
    noise = sum_by_group(groups, np.sqrt(visits * fitted * (1 - fitted))) + 1
    is_described: Array = (distances <= _MAX_TOTAL_VARIATION * visits + noise).all(axis=1)
    return is_described


def _compute_effective_sample_sizes(visits: Array, factors: Array) -> Array:
    """Return each pair's visits, discounted for extrapolating from the visiting sources' factors to a new task's."""
    totals = visits.sum(axis=1, keepdims=True)
    means = visits @ factors / totals
    precisions = (visits @ factors**2 - totals * means**2).clip(0) + _BASIS_SCALE**-2
    sample_sizes: Array = 1 / (1 / totals[:, 0] + ((1 + means**2) / precisions).mean(axis=1))
    return sample_sizes
