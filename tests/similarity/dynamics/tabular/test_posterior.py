"""The expected values are computed by hand from the equations in `posterior.py`."""

import numpy as np
import pytest

from tasklib_similarity.data.graph import add_transitions
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.dynamics.tabular.posterior import create_posterior, set_prediction
from tasklib_similarity.dynamics.tabular.prediction import create_empty_prediction

N_STATES = 4
# Rows are `(hypothesis, next_state, count, reward)`, for action 0 in state 0.
ONE_HYPOTHESIS = [(0, 1, 0.75, -1.0), (0, 2, 0.25, -2.0)]
TWO_HYPOTHESES = [(0, 1, 0.9, 0.0), (1, 2, 0.1, 0.0)]


def build_transitions(rows):
    columns, next_states, counts, rewards = np.reshape(rows, (-1, 4)).T
    zeros = np.zeros(len(counts))
    rows = np.column_stack([zeros, columns, next_states, zeros]).astype(np.int32)
    return Transitions(rows, counts.copy(), rewards.copy())


def compute_outcomes(predicted, observed):
    """Return the probabilities and rewards by next state, with κ = 1 / (1/4 + 1/4) = 2 and ε = 0.1."""
    predicted, observed = build_transitions(predicted), build_transitions(observed)
    prediction = create_empty_prediction(N_STATES)._replace(
        states=np.arange(N_STATES), outcomes=predicted, sample_sizes=np.full(len(predicted.counts), 4.0)
    )
    posterior = create_posterior(N_STATES, 1, 8, 8)
    add_transitions(posterior.observed, observed)
    set_prediction(posterior, prediction, observed, np.zeros(N_STATES))
    posterior.hyperparameters[0] = 4.0, 0.1, True
    outcomes = posterior.outcomes[: posterior.compute_outcome_weights(0, 0)]
    probabilities, next_states = outcomes["weight"] / outcomes["weight"].sum(), (outcomes["outcome"] // 2).tolist()
    return dict(zip(next_states, probabilities, strict=True)), dict(zip(next_states, outcomes["reward"], strict=True))


def test_unvisited_pair_equals_prediction():
    probabilities, rewards = compute_outcomes(ONE_HYPOTHESIS, [])
    assert probabilities == pytest.approx({1: 0.75, 2: 0.25})
    assert rewards == {1: -1, 2: -2}


def test_predicted_outcome_adds_one_count_to_concentration():
    changed_weight, unchanged_weight = 0.1 * 0.05, 0.9 * (2 * 0.75 + 0.12 / 20) / 2.12  # θ = 0.12 and b = 1/20
    changed = changed_weight / (changed_weight + unchanged_weight)
    probabilities, _ = compute_outcomes(ONE_HYPOTHESIS, [(0, 1, 1, -5.0)])
    assert probabilities == pytest.approx({1: changed + (1 - changed) * 2.5 / 3, 2: (1 - changed) * 0.5 / 3})


def test_observed_reward_replaces_predicted_reward():
    assert compute_outcomes(ONE_HYPOTHESIS, [(0, 1, 1, -5.0)])[1] == {1: -5, 2: -2}


def test_unpredicted_outcome_favors_changed_hypothesis():
    changed_weight, unchanged_weight = 0.1 * 0.05, 0.9 * (0.12 / 20) / 2.12
    unchanged = unchanged_weight / (changed_weight + unchanged_weight)
    probabilities, _ = compute_outcomes(ONE_HYPOTHESIS, [(0, 3, 1, 0.0)])
    assert unchanged == pytest.approx(0.3375, abs=1e-4)
    assert probabilities == pytest.approx({1: unchanged * 1.5 / 3, 2: unchanged * 0.5 / 3, 3: 1 - unchanged * 2 / 3})


def test_unvisited_pair_mixes_hypotheses_by_prior():
    assert compute_outcomes(TWO_HYPOTHESES, [])[0] == pytest.approx({1: 0.9, 2: 0.1})


def test_one_visit_selects_between_deterministic_hypotheses():
    assert compute_outcomes(TWO_HYPOTHESES, [(0, 2, 1, 0.0)])[0][2] == pytest.approx(1, abs=0.005)


def test_large_counts_override_prediction():
    probabilities, _ = compute_outcomes(ONE_HYPOTHESIS, [(0, 1, 1000, 0.0), (0, 2, 9000, 0.0)])
    assert probabilities == pytest.approx({1: 0.1, 2: 0.9}, abs=2e-4)
