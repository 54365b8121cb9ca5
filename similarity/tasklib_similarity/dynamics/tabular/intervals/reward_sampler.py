"""Sampling of the rewards of unobserved outcomes, and of the estimation error in the rewards of observed ones."""

from functools import cached_property

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.dynamics.tabular.change_rates import sample_change_rate
from tasklib_similarity.dynamics.tabular.consensus import Consensus
from tasklib_similarity.dynamics.tabular.outcomes import NOT_FOUND, KeyIndex, drop_hypothesis_indices, encode_outcomes
from tasklib_similarity.dynamics.tabular.prediction import TransitionPrediction
from tasklib_similarity.dynamics.tabular.reward_features import is_close
from tasklib_similarity.dynamics.tabular.source_rewards import tabulate_rewards

_EXPECTED_ERROR_RATE = 0.05  # of outcomes, once any reward has been wrong


class RewardSampler:
    """Samples the regression's coefficients, and resamples its held-out residuals."""

    def __init__(self, consensus: Consensus) -> None:
        self._prediction, self._fit = consensus.prediction, consensus.forecast.reward_fit
        self._target = consensus.forecast.target
        outcomes = drop_hypothesis_indices(self._prediction.outcomes)
        # A residual may belong to a pair, a state, a next state, or all outcomes of one action and predicted reward.
        reward_classes = outcomes.action + self._target.shape[1] * np.unique(outcomes.rewards, return_inverse=True)[1]
        groupings = [
            outcomes.compute_pair_indices(self._target.shape[1]),
            outcomes.state,
            outcomes.next_state,
            reward_classes,
        ]
        self._observed_index = KeyIndex(encode_outcomes(self._target.transitions, self._target.shape))
        # Any error that observed outcomes share is in the regression already, so each is its own group.
        is_observed = self._observed_index.find_indices(encode_outcomes(outcomes, self._target.shape)) != NOT_FOUND
        self._groupings = [
            np.where(is_observed, groups.max(initial=0) + np.cumsum(is_observed), groups) for groups in groupings
        ]
        fit, counts = self._fit, self._fit.observed.counts
        # A residual is the error of the predicted mean plus the noise of the observed one.
        self._residuals = fit.residuals / np.sqrt(1 + fit.prior_count / counts)
        self._noise_variance = fit.prior_count * float(np.mean(self._residuals**2)) if fit.prior_count else 0.0
        if fit.errors.any() and not fit.is_dense and self._prediction.reward_basis is None:
            rewards = tabulate_rewards(self._target, fit.observed, consensus.sources)
            match_counts = is_close(rewards, fit.observed.rewards - fit.errors).sum(axis=0)
            is_random = 2 * match_counts < np.isfinite(rewards).sum(axis=0)
            self._residuals = self._residuals[~is_random]

    def sample_prediction(self, rng: np.random.Generator) -> TransitionPrediction:
        """Return the consensus's prediction with sampled rewards."""
        fit, rewards = self._fit, self._prediction.outcomes.rewards
        if fit.correction is not None or fit.is_dense or fit.is_widespread or not fit.errors.any():
            coefficients = fit.posterior.sample_coefficients(rng)
            rewards = rewards + self._design @ coefficients if coefficients.any() else rewards
        if len(residuals := self._residuals[self._residuals != 0]):
            rate = sample_change_rate(len(residuals), len(self._residuals), _EXPECTED_ERROR_RATE, rng)
            groups = self._groupings[rng.integers(len(self._groupings))]
            group_count = groups.max() + 1
            rewards = rewards + (rng.choice(residuals, group_count) * (rng.random(group_count) < rate))[groups]
        return self._prediction.replace_outcomes(rewards=rewards)

    def add_noise(self, outcomes: Transitions, rng: np.random.Generator) -> Transitions:
        """Perturb each reward that the target has observed by its standard error."""
        if not self._noise_variance:
            return outcomes
        counts = self._target.transitions.counts
        errors = rng.normal(0, np.sqrt(self._noise_variance / (counts + self._fit.prior_count)))
        indices = self._observed_index.find_indices(encode_outcomes(outcomes, self._target.shape))
        return outcomes._replace(rewards=outcomes.rewards + np.where(indices == NOT_FOUND, 0.0, errors[indices]))

    @cached_property
    def _design(self) -> Array:
        return self._fit.compute_design(self._prediction)
