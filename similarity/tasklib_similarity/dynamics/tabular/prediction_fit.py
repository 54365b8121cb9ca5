"""The goodness of fit of a prediction to the target's observed next states and rewards."""

import math
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.compiled import kernel
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.dynamics.tabular.location_model import clear_statistics
from tasklib_similarity.dynamics.tabular.posterior import TransitionPosterior

_MAX_TESTED_PAIRS = 1200  # more would barely change the estimates
# The grid of the posterior's two hyperparameters, and its prior, which favors an accurate prediction
MAX_PSEUDO_COUNT = 300.0
_PSEUDO_COUNTS = np.array([0.3, 1.5, 8.0, 50.0, MAX_PSEUDO_COUNT])
_PSEUDO_COUNT_PRIOR = np.array([0.02, 0.03, 0.1, 0.25, 0.6])
_CHANGED_FRACTIONS = np.array([0.003, 0.01, 0.03, 0.06, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 0.95])
_CHANGED_FRACTION_PRIOR = np.array([0.15, 0.2, 0.2, 0.15, 0.1, 0.05, 0.03, 0.03, 0.03, 0.03, 0.03])
_NEGLIGIBLE_FRACTION = 1e-4
_LOW_REWARD_AGREEMENT = 0.85  # below which the description mentions the correction of rewards
_MAX_CHANGED_FRACTION, _MIN_PSEUDO_COUNT, _MIN_COVERAGE = 0.4, 2.0, 0.3  # of an accepted prediction


@dataclass(frozen=True)
class PredictionFit:
    """The accuracy of a prediction on the state-action pairs that the target has visited.

    Attributes:
        tested_count: the number of visited pairs with a prediction, in a sample of at most `_MAX_TESTED_PAIRS`.
        coverage: the fraction of the visited pairs that have a prediction.
        agreement: the fraction of the tested pairs that match the prediction, ignoring the walls and terminal
            locations that the target has observed.
        changed_fraction: the estimated fraction that do not match, given those walls and terminal locations.
        pseudo_count: the estimated concentration of the predicted distributions. It is low if the target is more or
            less stochastic than predicted.
        reward_agreement: the fraction of the predicted, observed outcomes whose reward was also predicted.
        log_likelihood: the mean over the visited pairs, which is the criterion for comparing predictions.
        log_ratios: `[tested_count, n_pseudo_counts]`, each pair's log Bayes factor for unchanged against changed.
    """

    tested_count: int
    coverage: float
    agreement: float
    changed_fraction: float
    pseudo_count: float
    reward_agreement: float
    log_likelihood: float
    log_ratios: Array = field(compare=False, repr=False)

    def compute_hyperparameter_posterior(self, unchanged_odds: float) -> tuple[Array, Array]:
        """Return `[n_candidates, 2]` pseudo-counts and changed fractions, and their posterior probabilities.

        `unchanged_odds` is the prior weight of an additional changed fraction that is close to 0.
        """
        fractions = np.append(_NEGLIGIBLE_FRACTION, _CHANGED_FRACTIONS)
        fraction_prior = np.append(unchanged_odds, _CHANGED_FRACTION_PRIOR)
        _, probabilities = _compute_grid_posterior(self.log_ratios, fractions, fraction_prior)
        return np.array(list(product(_PSEUDO_COUNTS, fractions))), probabilities.ravel()

    @property
    def rejection_reason(self) -> str | None:
        """The reason not to plan with the prediction, as a predicate for a sentence about it, or None."""
        if self.coverage < _MIN_COVERAGE:
            return f"covers only {self.coverage:.0%} of the visited state-action pairs"
        if self.changed_fraction > _MAX_CHANGED_FRACTION:
            return f"predicts the outcomes of only {self.agreement:.0%} of the {self.tested_count:,} actions tested"
        if self.pseudo_count < _MIN_PSEUDO_COUNT:
            return f"mispredicts the outcome probabilities (its pseudo-count is below {_MIN_PSEUDO_COUNT:g})"
        return None

    @property
    def is_accepted(self) -> bool:
        return self.rejection_reason is None

    def __str__(self) -> str:
        if self.rejection_reason is not None:
            return self.rejection_reason
        outcomes = f"predicts the outcomes of {self.agreement:.0%} of the {self.tested_count:,} actions tested"
        if 1 - self.agreement > _MAX_CHANGED_FRACTION:  # `agreement` alone would suggest a rejection
            outcomes += f" ({1 - self.changed_fraction:.0%} with the observed walls and terminal states)"
        correction = ", which real steps correct" if self.reward_agreement < _LOW_REWARD_AGREEMENT else ""
        return f"{outcomes}, and {self.reward_agreement:.0%} of their rewards{correction}"


class _PairScores(NamedTuple):
    """For each pair, log(Σ w_k L_k / L_0) at each pseudo-count (NaN without a prediction), and log L_0."""

    log_ratios: Array
    changed_log_likelihoods: Array


def measure_fit(posterior: TransitionPosterior, observed: Transitions, reward_agreement: float) -> PredictionFit:
    """Score the prediction in `posterior` on `observed`. The hyperparameters are posterior means over a grid."""
    pairs = np.unique(observed.compute_pair_indices(posterior.uncertainty.shape[1]))
    pairs = np.ascontiguousarray(pairs[:: len(pairs) // _MAX_TESTED_PAIRS + 1])
    scores = _score_pairs(posterior, pairs, _PSEUDO_COUNTS)
    is_predicted = ~np.isnan(scores.log_ratios[:, 0])
    log_likelihoods, probabilities = _compute_grid_posterior(
        scores.log_ratios[is_predicted], _CHANGED_FRACTIONS, _CHANGED_FRACTION_PRIOR
    )
    pseudo_count = math.exp(probabilities.sum(axis=1) @ np.log(_PSEUDO_COUNTS))
    unadapted = posterior._replace(location_model=clear_statistics(posterior.location_model))
    unadapted_scores = _score_pairs(unadapted, pairs[is_predicted], np.array([max(pseudo_count, _PSEUDO_COUNTS[-2])]))
    return PredictionFit(
        tested_count=int(is_predicted.sum()),
        coverage=float(is_predicted.mean()) if len(pairs) else 1.0,
        agreement=float((unadapted_scores.log_ratios > 0).mean()) if is_predicted.any() else 1.0,
        changed_fraction=float(probabilities.sum(axis=0) @ _CHANGED_FRACTIONS),
        pseudo_count=pseudo_count,
        reward_agreement=reward_agreement,
        log_likelihood=float(log_likelihoods.max() + scores.changed_log_likelihoods.sum()) / max(len(pairs), 1),
        log_ratios=scores.log_ratios[is_predicted],
    )


def _compute_grid_posterior(log_ratios: Array, fractions: Array, fraction_prior: Array) -> tuple[Array, Array]:
    """Return the log-likelihoods and the posterior probabilities, each `[n_pseudo_counts, n_fractions]`."""
    log_likelihoods = np.logaddexp(np.log(fractions), np.log1p(-fractions) + log_ratios[..., None]).sum(axis=0)
    weights = np.exp(log_likelihoods - log_likelihoods.max()) * np.outer(_PSEUDO_COUNT_PRIOR, fraction_prior)
    return log_likelihoods, weights / weights.sum()


def _score_pairs(posterior: TransitionPosterior, pairs: Array, pseudo_counts: Array) -> _PairScores:
    scores = _PairScores(np.empty((len(pairs), len(pseudo_counts))), np.empty(len(pairs)))
    _fill_scores(posterior, pairs, pseudo_counts, scores)
    return scores


@kernel
def _fill_scores(posterior: TransitionPosterior, pairs: Array, pseudo_counts: Array, scores: _PairScores) -> None:
    n_actions = posterior.uncertainty.shape[1]
    for i, pair in enumerate(pairs):
        n_outcomes = posterior.gather_outcomes(pair // n_actions, pair % n_actions)
        scores.changed_log_likelihoods[i] = posterior.compute_changed_log_likelihood(n_outcomes)
        for j, pseudo_count in enumerate(pseudo_counts):
            scores.log_ratios[i, j] = posterior.update_hypothesis_probabilities(n_outcomes, pseudo_count)
