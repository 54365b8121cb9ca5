"""Models of where episodes terminate, and of the terminal reward."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from tasklib_envs.arrays import Array
from tasklib_similarity.data.steps import Steps
from tasklib_similarity.dynamics.continuous.features import InputEncoder

_MAX_ROWS_PER_CLASS = 4000
_MAX_QUADRATIC_SIZE = 12  # the largest observation size for which the score has quadratic terms
_REGULARIZATION = 1e-3
_MAX_LEAF_COUNT = 32
# An inexact boundary makes some errors in any task. A rule is contradicted by this many errors near its boundary or by
# one far from it, if they are also this fraction of the terminations.
_MIN_BOUNDARY_ERRORS, _MAX_ERROR_FRACTION = 3, 0.3


@dataclass(frozen=True, eq=False)
class TerminationRule:
    """A decision tree that predicts termination from the next state.

    A tree approximates an oblique or curved boundary by a staircase. It therefore has as an extra input the score of a
    logistic regression on the state's components and their products, unless a tree without that input is smaller.

    Attributes:
        quadratic_form: `[observation_size + 1, observation_size + 1]`, the matrix of that score.
        outcomes: `[n_nodes, 2]`, the probability of termination and the mean terminal reward.
    """

    encoder: InputEncoder
    quadratic_form: Array
    tree: DecisionTreeRegressor
    outcomes: Array

    @classmethod
    def fit(cls, encoder: InputEncoder, steps: Steps, rng: np.random.Generator | None = None) -> Self:
        """Return the smallest rule that fits `steps`. With `rng`, its split thresholds are random."""
        terminal_steps = steps.select(steps.terminated).subsample(_MAX_ROWS_PER_CLASS)
        nonterminal_steps = steps.select(~steps.terminated).subsample(_MAX_ROWS_PER_CLASS)
        nonterminal_states = np.vstack([terminal_steps.observations, nonterminal_steps.next_observations])
        states = _append_constant(
            encoder.standardize(np.vstack([terminal_steps.next_observations, nonterminal_states]))
        )
        terminated = np.arange(len(states)) < terminal_steps.step_count
        rewards = np.pad(terminal_steps.rewards, (0, len(nonterminal_states)))
        targets = np.column_stack([terminated, rewards / (np.abs(rewards).max() or 1)])
        options = {"random_state": 0} if rng is None else {"splitter": "random", "random_state": rng.integers(2**31)}
        fitted_form, rules = _fit_quadratic_form(states, terminated), []
        for quadratic_form in (fitted_form, np.zeros_like(fitted_form)):
            columns = _compute_tree_inputs(states, quadratic_form)
            tree = DecisionTreeRegressor(max_leaf_nodes=_MAX_LEAF_COUNT, **options).fit(columns, targets)
            leaves = tree.apply(columns)
            visit_counts, terminal_counts = np.bincount(leaves), np.bincount(leaves, terminated)
            total_rewards = np.bincount(leaves, rewards)
            outcomes = np.column_stack(
                [terminal_counts / visit_counts.clip(1), total_rewards / terminal_counts.clip(1)]
            )
            rules.append(cls(encoder, quadratic_form, tree, outcomes))
        return min(rules, key=lambda rule: len(rule.outcomes))

    def __call__(self, states: Array) -> Array:
        """Return the `[n, 2]` rows of `outcomes` for `states`."""
        if len(self.outcomes) == 1:
            return self.outcomes.repeat(len(states), axis=0)
        columns = _compute_tree_inputs(_append_constant(self.encoder.standardize(states)), self.quadratic_form)
        return np.asarray(self.outcomes[self.tree.tree_.apply(columns)])

    @property
    def can_terminate(self) -> bool:
        return bool(self.outcomes[:, 0].any())

    def predict_terminated(self, states: Array) -> Array:
        return np.asarray(self(states)[:, 0] > 1 / 2)

    def find_contradictions(self, steps: Steps) -> list[bool]:
        """Return the predictions, True for terminal and False for nonterminal, that `steps` contradict."""
        predicted = self.predict_terminated(steps.next_observations)
        change = steps.next_observations - steps.observations
        # An error is far from the boundary if a shift by one more step would not correct it.
        shifted = np.where(steps.terminated[:, None], steps.next_observations + change, steps.observations)
        is_far = self.predict_terminated(shifted) == predicted
        contradictions = []
        for prediction in (True, False):
            is_error = (predicted == prediction) & (steps.terminated != prediction)
            is_frequent = is_error.sum() > _MAX_ERROR_FRACTION * (is_error | (predicted & steps.terminated)).sum()
            if is_frequent and (is_error.sum() >= _MIN_BOUNDARY_ERRORS or (is_error & is_far).any()):
                contradictions.append(prediction)
        return contradictions


@dataclass(frozen=True, eq=False)
class TerminationModel:
    """A termination rule of the library, corrected where the target's steps contradict it.

    Attributes:
        corrections: for each contradicted prediction of `rule`, the rule that replaces it.
        reward_shift: the mean difference between the target's terminal rewards and those of `rule`.
    """

    rule: TerminationRule
    corrections: dict[bool, TerminationRule]
    reward_shift: float = 0

    @classmethod
    def correct_rule(cls, rule: TerminationRule, steps: Steps, rng: np.random.Generator | None = None) -> Self:
        """Correct `rule` with the target's `steps`. With `rng`, the corrections have random split thresholds."""
        predicted = rule.predict_terminated(steps.next_observations)
        corrections = {
            prediction: TerminationRule.fit(rule.encoder, steps.select(predicted == prediction), rng)
            for prediction in rule.find_contradictions(steps)
        }
        confirmed = steps.select(predicted & steps.terminated)
        shift = np.mean(confirmed.rewards - rule(confirmed.next_observations)[:, 1]) if confirmed.step_count else 0
        return cls(rule, corrections, float(shift))

    def __call__(self, states: Array) -> tuple[Array, Array]:
        """Return the `[n]` termination probabilities and the `[n]` terminal rewards of the next `states`."""
        outcomes = self.rule(states) + np.array([0, self.reward_shift])
        predicted = outcomes[:, :1] > 1 / 2
        for prediction, correction in self.corrections.items():
            outcomes = np.where(predicted == prediction, correction(states), outcomes)
        return outcomes[:, 0], outcomes[:, 1]


@dataclass(frozen=True, eq=False)
class TerminationPosterior:
    """The termination rules that are consistent with the target's steps.

    Attributes:
        map_estimate: the maximum a posteriori model.
        rules: the library's rules with the fewest contradictions, in order of their agreement with the others.
        absence_probability: the probability that the target lacks the terminal states that only sources have reached.
    """

    map_estimate: TerminationModel
    rules: list[TerminationRule]
    steps: Steps
    absence_probability: float

    @classmethod
    def fit(cls, library_rules: Sequence[TerminationRule], source_count: int, steps: Steps, states: Array) -> Self:
        """Select among the `library_rules` of `source_count` sources by `steps`, and rank them on `states`."""
        counts = [len(rule.find_contradictions(steps)) for rule in library_rules]
        rules = [rule for rule, count in zip(library_rules, counts, strict=True) if count == min(counts)]
        if len(rules) > 1:
            predictions = np.array([rule.predict_terminated(states) for rule in rules])
            rules = [rules[index] for index in np.abs(predictions - predictions.mean(axis=0)).sum(axis=1).argsort()]
        map_estimate = TerminationModel.correct_rule(rules[0], steps)
        is_visited = rules[0].predict_terminated(steps.next_observations).any()
        # Jeffreys' estimate that a new task differs from all sources, or 1/2 if the target already contradicts them.
        probability = 1 / 2 if map_estimate.corrections else 1 / 2 / (source_count + 1)
        return cls(map_estimate, rules, steps, probability if rules[0].can_terminate and not is_visited else 0)

    def sample_terminations(self, rng: np.random.Generator) -> TerminationModel:
        if len(self.rules) == 1 and not self.map_estimate.corrections:
            return self.map_estimate
        return TerminationModel.correct_rule(self.rules[rng.integers(len(self.rules))], self.steps, rng)

    def remove_unconfirmed(self) -> TerminationModel:
        """Return a model with only the terminations that occur in the target's steps."""
        return replace(self.map_estimate, rule=TerminationRule.fit(self.rules[0].encoder, self.steps), corrections={})


def fit_library_rules(encoder: InputEncoder, source_steps: Sequence[Steps]) -> list[TerminationRule]:
    """Return one rule for all sources, or one for each source that terminates if they contradict the shared one."""
    shared = TerminationRule.fit(encoder, Steps.concatenate(source_steps))
    if len(source_steps) == 1 or not any(shared.find_contradictions(steps) for steps in source_steps):
        return [shared]
    return [TerminationRule.fit(encoder, steps) for steps in source_steps if steps.terminated.any()]


def _append_constant(states: Array) -> Array:
    return np.hstack([states, np.ones((len(states), 1))])


def _compute_tree_inputs(states: Array, quadratic_form: Array) -> Array:
    return np.column_stack([states[:, :-1], ((states @ quadratic_form) * states).sum(axis=1)]).astype(np.float32)


def _fit_quadratic_form(states: Array, terminated: Array) -> Array:
    size = states.shape[1]
    quadratic_form = np.zeros((size, size))
    if terminated.any():
        rows, columns = np.triu_indices(size)
        if size - 1 > _MAX_QUADRATIC_SIZE:
            rows, columns = np.arange(size), np.full(size, size - 1)
        regression = LogisticRegression(alpha=_REGULARIZATION, solver="newton-cholesky", fit_intercept=False)
        quadratic_form[rows, columns] = regression.fit(states[:, rows] * states[:, columns], terminated).coef_[0]
    return quadratic_form
