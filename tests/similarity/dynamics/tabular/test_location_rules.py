import numpy as np
import pytest

from tasklib_envs import TabularMDP
from tasklib_similarity import forecast_returns
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.dynamics.tabular.forecast import TabularForecast
from tasklib_similarity.dynamics.tabular.library_prediction import LibraryPrediction
from tasklib_similarity.dynamics.tabular.location_rules import TerminalLocationRule, WallRule
from tasklib_similarity.dynamics.tabular.shortlist import ScoredSource

SHARED_STATE = 2


def build_ring(is_blocked=False, is_terminal=False):
    """Build a ring of 4 states in which the actions move by +1 and −1. The flags apply to `SHARED_STATE`."""

    def list_outcomes(state, action):
        next_state = (state + 1 - 2 * action) % 4
        is_entering = next_state == SHARED_STATE
        return [(1.0, state if is_entering and is_blocked else next_state, -1.0, is_entering and is_terminal)]

    return TabularMDP.from_transitions([[list_outcomes(state, action) for action in range(2)] for state in range(4)])


@pytest.fixture
def predict_unvisited_pair(count_transitions):
    """Return a function that forecasts the move from state 3 to state 2, after a probe of the states 0 and 1."""

    def compute_outcome_probabilities(mdp, rules):
        target, source = (
            TabularData(count_transitions(mdp, states=[0, 1])),
            TabularData(count_transitions(build_ring())),
        )
        prediction = LibraryPrediction(target, [ScoredSource("source", source, 1.0)], rules=rules).predict()
        outcomes = TabularForecast(target, prediction, [source], rules).mdp.get_outcomes(3, 1)
        return {(next_state, terminated): probability for probability, next_state, _, terminated in outcomes}

    return compute_outcome_probabilities


def test_wall_rule_generalizes_collision_to_other_direction(predict_unvisited_pair):
    assert predict_unvisited_pair(build_ring(is_blocked=True), [WallRule()])[3, False] == pytest.approx(1)


def test_terminal_location_rule_generalizes_termination_to_other_direction(predict_unvisited_pair):
    outcomes = predict_unvisited_pair(build_ring(is_terminal=True), [TerminalLocationRule()])
    assert outcomes[SHARED_STATE, True] == pytest.approx(1)


@pytest.mark.parametrize("change", ["is_blocked", "is_terminal"])
def test_forecast_without_rules_keeps_source_outcome(predict_unvisited_pair, change):
    assert predict_unvisited_pair(build_ring(**{change: True}), []) == pytest.approx({(SHARED_STATE, False): 1})


def build_line(threshold):
    """Build a chain of 20 states that terminates from `threshold`. Action 0 advances by 1, and action 1 by 4."""
    next_states = [[min(state + 1 + 3 * action, 19) for action in range(2)] for state in range(20)]
    return TabularMDP.from_transitions(
        [[[(1.0, next_state, -1.0, next_state >= threshold)] for next_state in row] for row in next_states]
    )


def test_terminal_threshold_rule_extrapolates_terminal_region(count_transitions):
    probe = count_transitions(build_line(7), states=range(4))
    library = [count_transitions(build_line(threshold)) | {"policy": np.ones(20, int)} for threshold in (11, 13, 16)]
    assert forecast_returns(probe, library)["mean"].tolist() == pytest.approx([-2] * 3)
