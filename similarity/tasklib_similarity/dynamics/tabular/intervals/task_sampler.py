"""Sampling of MDPs from the posterior of a finite target."""

import numpy as np

from tasklib_envs import TabularMDP
from tasklib_envs.arrays import Array
from tasklib_similarity.data.columns import ACTION, STATE
from tasklib_similarity.data.empirical_mdp import (
    IndexedTransitions,
    build_completed_mdp,
    estimate_step_reward,
    index_transitions,
)
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.dynamics.tabular.consensus import Consensus, round_up_pseudo_count
from tasklib_similarity.dynamics.tabular.intervals.local_changes import LocalChangeSampler
from tasklib_similarity.dynamics.tabular.intervals.reward_sampler import RewardSampler
from tasklib_similarity.dynamics.tabular.intervals.termination_sampler import TerminationSampler
from tasklib_similarity.dynamics.tabular.outcomes import sum_by_group

_SUBSTITUTE_PSEUDO_COUNT = 0.5  # the pseudo-count of another action's outcomes, as in Jeffreys' prior
# A shared change is fitted only approximately, with errors of one sign in many states that no test of pairs reveals.
_BIASED_FIT_PROBABILITY, _BIASED_FIT_PSEUDO_COUNT = 0.3, 8.0
_MIN_WEIGHT = 1e-100  # a small Dirichlet weight can give an exact 0
_MAX_WEIGHT_FOR_SUBSTITUTES = 100  # the weight of a pair, from which unobserved outcomes are negligible


class TaskSampler:
    """Draws each uncertain quantity once per task, so that a task's errors are correlated across states."""

    def __init__(self, consensus: Consensus) -> None:
        self._consensus, self._forecast = consensus, consensus.forecast
        self._rewards, self._terminations = RewardSampler(consensus), TerminationSampler(consensus)
        self._local_changes = LocalChangeSampler(consensus)
        # The more sources there are, the more probable it is that `LocalChangeSampler` covers every type of change.
        unchanged_odds = len(consensus.sources) / 5
        self._hyperparameters, self._probabilities = self._forecast.fit.compute_hyperparameter_posterior(unchanged_odds)
        model, action_count = self._forecast.model.transitions, self._forecast.n_actions
        probabilities = model.counts / model.count_pair_visits(action_count)
        self._gini_impurity = 1 - probabilities @ probabilities / np.count_nonzero(self._forecast.model.n_outcomes)

    def sample_task(self, quantile: float, rng: np.random.Generator) -> TabularMDP:
        """Return one task. `quantile` is uniform in (0, 1), and may be stratified: it determines whether goals move."""
        forecast, (state_count, action_count) = self._forecast, self._forecast.target.shape
        terminations = self._terminations.sample_predictions(quantile, rng)
        prediction = self._rewards.sample_prediction(rng)._replace(location_predictions=terminations)
        prediction = self._local_changes.apply_sample(self._consensus.library.adapt_prediction(prediction, rng), rng)
        pseudo_count, changed_fraction = rng.choice(self._hyperparameters, p=self._probabilities)
        if self._consensus.library.has_shared_change and rng.random() < _BIASED_FIT_PROBABILITY:
            pseudo_count = min(pseudo_count, _BIASED_FIT_PSEUDO_COUNT)
        model, uncertainty = forecast.compute_posterior_model(
            prediction, round_up_pseudo_count(pseudo_count), changed_fraction
        )
        outcomes = self._sample_outcomes(model, rng.random(uncertainty.size) < uncertainty.ravel(), rng)
        outcomes = self._rewards.add_noise(outcomes, rng)
        starts = _sample_weights(forecast.compute_start_weights(rng), rng)
        return build_completed_mdp(
            index_transitions(outcomes, state_count, action_count), action_count, starts, estimate_step_reward(model)
        )

    def _sample_outcomes(
        self, model: IndexedTransitions, is_mispredicted: Array, rng: np.random.Generator
    ) -> Transitions:
        """Sample each pair's probabilities from a Dirichlet distribution.

        A pair of the mask `is_mispredicted` keeps only the target's counts, plus another action's outcomes.
        In a stochastic task, the other pairs with a low total weight also get some of another action's outcomes.
        """
        observed, action_count = self._forecast.target.transitions, self._forecast.n_actions
        pairs = model.transitions.compute_pair_indices(action_count)
        is_sparse = np.bincount(pairs, model.counts, len(is_mispredicted)) < _MAX_WEIGHT_FOR_SUBSTITUTES
        weights = _SUBSTITUTE_PSEUDO_COUNT * np.where(is_mispredicted, 1.0, is_sparse * self._gini_impurity)
        target_outcomes = observed.select(is_mispredicted[observed.compute_pair_indices(action_count)])
        retained = Transitions.concatenate([model.transitions.select(~is_mispredicted[pairs]), target_outcomes])
        substitutes = _sample_substitute_outcomes(model, _sample_weights(weights, rng), action_count, rng)
        outcomes = Transitions.concatenate(
            [retained._replace(counts=_sample_weights(retained.counts, rng)), substitutes]
        )
        return outcomes.select(np.argsort(outcomes.compute_pair_indices(action_count), kind="stable"))


def _sample_weights(weights: Array, rng: np.random.Generator) -> Array:
    """Return gamma variates. Any group of them, divided by its sum, is a Dirichlet sample."""
    return np.where(weights > 0, rng.gamma(weights).clip(_MIN_WEIGHT), 0.0)


def _sample_substitute_outcomes(
    model: IndexedTransitions, pair_weights: Array, action_count: int, rng: np.random.Generator
) -> Transitions:
    """Give each pair with a weight the outcomes of a random known action in its state, or else in any state."""
    outcome_counts, pairs = model.n_outcomes, np.flatnonzero(pair_weights)
    same_state = (pairs - pairs % action_count)[:, None] + np.arange(action_count)
    choices = (rng.random(same_state.shape) + (outcome_counts[same_state] > 0)).argmax(axis=1)
    donor_pairs = same_state[np.arange(len(pairs)), choices]
    donor_pairs = np.where(
        outcome_counts[donor_pairs] > 0, donor_pairs, rng.choice(np.flatnonzero(outcome_counts), len(pairs))
    )
    recipient_indices = np.arange(len(pairs)).repeat(outcome_counts[donor_pairs])
    indices_in_pair = np.arange(len(recipient_indices)) - np.searchsorted(recipient_indices, recipient_indices)
    rows, weights, rewards = model.transitions.select(model.offsets[donor_pairs][recipient_indices] + indices_in_pair)
    rows[:, STATE], rows[:, ACTION] = np.divmod(pairs[recipient_indices], action_count)
    return Transitions(
        rows, pair_weights[pairs[recipient_indices]] * weights / sum_by_group(recipient_indices, weights), rewards
    )
