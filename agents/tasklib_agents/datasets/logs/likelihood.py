"""How likely a log's observations are as the results of steps, of resets, or of gaps in the log.

All scores are natural logarithms of probabilities, so interpretations of the same log can be compared by their sums.
"""

from typing import Protocol

import numpy as np
import scipy

from tasklib_envs.arrays import Array
from tasklib_similarity.data.steps import Steps, select_evenly_spaced

_FITTED_ROW_COUNT = 20_000
_MIN_ROWS_PER_WEIGHT = 4
_INLIER_QUANTILE = 0.9
_RESOLUTION = 1e-6  # of a logged number, in standard deviations. It converts densities to probabilities.
_MIN_RESIDUAL_SCALE = 0.02  # as a fraction of the typical change in one step
_MIN_START_SCALE = 1e-3  # in standard deviations
_DEGREES_OF_FREEDOM = 3
_JUMP_LOG_ODDS = 3.0


class LogLikelihood(Protocol):
    """A simple model of one log.

    Attributes:
        reset_evidence: `[rows]`, the log-likelihood ratio of a reset to a step, as the cause of each next observation.
        is_jump: `[rows]`, true where the usual dynamics do not explain the next observation, but a reset would.
    """

    reset_evidence: Array
    is_jump: Array

    def score_steps(self, is_transition: Array, has_next_observation: Array) -> float:
        """Score the outcomes of the rows in the mask `is_transition`."""

    def score_starts(self, observations: Array) -> float:
        """Score observations as draws from one start distribution."""

    def score_gaps(self, rows: Array) -> float:
        """Score the observations that follow these row indices, as the results of steps that were not logged."""


def fit_log_likelihood(steps: Steps, done: Array) -> LogLikelihood:
    """Fit a model to chronological `steps`, of which those in the mask `done` are known to end an episode."""
    return FiniteLikelihood(steps) if steps.observations.ndim == 1 else ContinuousLikelihood(steps, done)


class FiniteLikelihood:
    """Categorical outcomes for each state and action, under Dirichlet process priors with concentration 1."""

    def __init__(self, steps: Steps) -> None:
        states, indices = np.unique([steps.observations, steps.next_observations], return_inverse=True)
        self._states, self._next_states = indices.reshape(2, -1)
        self._state_count, self._terminated = len(states), steps.terminated
        self._pairs = self._states * (steps.actions.max() + 1) + steps.actions
        self._frequencies = np.bincount(indices.ravel()) / indices.size
        # Leave-one-out estimates, each of which backs off to a coarser one.
        probabilities = self._frequencies[self._next_states]
        for contexts in (self._states, self._pairs):
            outcomes = contexts * self._state_count + self._next_states
            probabilities = (_count_equal(outcomes) - 1 + probabilities) / _count_equal(contexts)
        start_probabilities = ((self._next_states == self._states[0]) + self._frequencies[self._next_states]) / 2
        self.reset_evidence = np.log(start_probabilities / probabilities)
        self.is_jump = self.reset_evidence > _JUMP_LOG_ODDS

    def score_steps(self, is_transition: Array, has_next_observation: Array) -> float:
        rows = is_transition & (has_next_observation | self._terminated)
        unknown = 2 * self._state_count
        outcomes = np.where(has_next_observation, 2 * self._next_states + self._terminated, unknown)[rows]
        return self._score_draws(self._pairs[rows], outcomes, unknown)

    def score_starts(self, observations: Array) -> float:
        return self._score_draws(np.zeros(len(observations), int), observations, -1)

    def score_gaps(self, rows: Array) -> float:
        edges = np.sort(self._states * self._state_count + self._next_states)
        origins, arrivals = self._next_states[rows], self._states[rows + 1]
        skipped = origins * self._state_count + arrivals
        counts = edges.searchsorted(skipped, "right") - edges.searchsorted(skipped)
        one_step = counts / np.bincount(self._states, minlength=self._state_count)[origins].clip(1)
        return float(np.log((one_step + self._frequencies[arrivals]) / 2).sum())

    def _score_draws(self, contexts: Array, outcomes: Array, unknown_outcome: int) -> float:
        """Return the log marginal likelihood. A known outcome's first occurrence in a context is a uniform draw."""
        outcome_count = outcomes.max(initial=0) + 1
        cells, cell_counts = np.unique(contexts * outcome_count + outcomes, return_counts=True)
        context_counts = np.unique(contexts, return_counts=True)[1]
        first_draws = np.count_nonzero(cells % outcome_count != unknown_outcome) * np.log(self._state_count)
        return float(
            scipy.special.gammaln(cell_counts).sum() - scipy.special.gammaln(context_counts + 1).sum() - first_draws
        )


class ContinuousLikelihood:
    """Linear dynamics with heavy-tailed residuals and rare jumps. A jump or a reset may lead to any observation."""

    def __init__(self, steps: Steps, done: Array) -> None:
        observations = np.vstack([steps.observations, steps.next_observations])
        self._varies = np.ptp(observations, axis=0) > 0
        self._mean, self._deviation = observations.mean(axis=0), observations.std(axis=0)
        self._before = self._standardize_observations(steps.observations)
        self._after = self._standardize_observations(steps.next_observations)
        changes = self._after - self._before
        is_interior = ~(done | np.roll(done, 1))
        fitted_rows = np.flatnonzero(is_interior) if is_interior.any() else np.arange(steps.step_count)
        fitted_rows = fitted_rows[select_evenly_spaced(len(fitted_rows), _FITTED_ROW_COUNT)]
        self._step_scale = _compute_scale(changes[fitted_rows], _RESOLUTION)
        actions = steps.actions if steps.actions.ndim > 1 else np.eye(steps.actions.max() + 1)[steps.actions]
        inputs = np.hstack([self._before, actions, np.ones((steps.step_count, 1))])
        residuals = changes - self._predict_changes(inputs, changes, fitted_rows)
        residual_scale = _compute_scale(residuals[fitted_rows], _MIN_RESIDUAL_SCALE * self._step_scale)
        smooth_scores, jump_scores = _score_rows(residuals, residual_scale), _score_rows(self._after, 1)
        jump_rate = (np.count_nonzero(jump_scores > smooth_scores) + 1) / (steps.step_count + 2)
        self._step_scores = np.logaddexp(np.log1p(-jump_rate) + smooth_scores, np.log(jump_rate) + jump_scores)
        self.reset_evidence = jump_scores - self._step_scores
        is_repeat = ~changes.any(axis=1)  # a copy of the observation may stand in for the final one
        self.is_jump = (jump_scores - smooth_scores > _JUMP_LOG_ODDS) | is_repeat

    def score_steps(self, is_transition: Array, has_next_observation: Array) -> float:
        return float(self._step_scores[is_transition & has_next_observation].sum())

    def score_starts(self, observations: Array) -> float:
        starts = self._standardize_observations(observations)
        scale = starts.std(axis=0).clip(_MIN_START_SCALE)
        # The Bayesian information criterion, with the cost of locating a narrow distribution.
        penalty = (np.log(len(starts) + 1) - np.log(scale.clip(max=1))).sum()
        fitted_score = _score_rows(starts - starts.mean(axis=0), scale).sum() - penalty
        return float(max(_score_rows(starts, 1).sum(), fitted_score))

    def score_gaps(self, rows: Array) -> float:
        arrivals = self._before[rows + 1]
        near_scores = _score_rows(arrivals - self._after[rows], self._step_scale)
        return float((np.logaddexp(near_scores, _score_rows(arrivals, 1)) - np.log(2)).sum())

    def _standardize_observations(self, observations: Array) -> Array:
        return np.asarray((observations - self._mean)[:, self._varies] / self._deviation[self._varies])

    def _predict_changes(self, inputs: Array, changes: Array, rows: Array) -> Array:
        """Predict all changes by least squares on `rows`, excluding the largest changes, which may be resets."""
        sizes = np.linalg.norm(changes[rows] / self._step_scale, axis=1)
        inliers = rows[sizes <= np.quantile(sizes, _INLIER_QUANTILE)]
        if len(inliers) < _MIN_ROWS_PER_WEIGHT * inputs.shape[1]:
            return np.zeros_like(changes)
        return np.asarray(inputs @ np.linalg.lstsq(inputs[inliers], changes[inliers])[0])


def _compute_scale(values: Array, min_scale: Array | float) -> Array:
    return np.asarray(np.maximum(np.quantile(np.abs(values), _INLIER_QUANTILE, axis=0), min_scale))


def _score_rows(values: Array, scale: Array | float) -> Array:
    return np.asarray(
        (scipy.stats.t.logpdf(values, _DEGREES_OF_FREEDOM, scale=scale) + np.log(_RESOLUTION)).sum(axis=1)
    )


def _count_equal(values: Array) -> Array:
    _, indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(counts[indices])
