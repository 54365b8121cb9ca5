"""A forecast extrapolates the changes in a probe's few states to the unvisited states."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import binom

from tasklib_envs import TabularMDP, as_mdp, episode_statistics, greedy_policy
from tasklib_similarity import forecast_returns
from tasklib_similarity.dynamics.tabular.forecast import TabularForecast

STATE_COUNT, TIME_LIMIT = 16, 30
VISITED_STATES = range(6)


def build_ring(success_probability=0.5, price=1.0, action_cost=0.5, jump_probability=0.0, hazard=0.0):
    """Action `a` advances by a binomial count of `3 + a` trials. The reward depends on the state and action."""

    def list_outcomes(state, action):
        reward = price * np.sin(state) + 2 - action_cost * action
        steps = [
            (probability * (1 - jump_probability) * weight, (state + count) % STATE_COUNT, reward, terminated)
            for count, probability in enumerate(binom.pmf(range(4 + action), 3 + action, success_probability))
            for weight, terminated in ((1 - hazard, False), (hazard, True))
        ]
        return [outcome for outcome in [*steps, (jump_probability, 11, reward, False)] if outcome[0]]

    return TabularMDP.from_transitions([[list_outcomes(s, a) for a in range(2)] for s in range(STATE_COUNT)])


def compute_expected_rewards(mdp):
    return np.bincount(mdp.outcome_pairs, mdp.probability * mdp.reward)


def compute_transition_matrix(mdp):
    matrix = np.zeros((mdp.n_states * mdp.n_actions, mdp.n_states))
    np.add.at(matrix, (mdp.outcome_pairs, mdp.next_state), mdp.probability * ~mdp.terminated)
    return matrix


@pytest.mark.parametrize("change", [{"price": 2.0}, {"action_cost": 1.5}, {"price": -1.0, "action_cost": 0.0}])
def test_affine_reward_change_is_extrapolated(count_transitions, change):
    target = build_ring(**change)
    forecast = TabularForecast.from_state_dicts(
        count_transitions(target, states=VISITED_STATES), [count_transitions(build_ring())]
    )
    assert compute_expected_rewards(forecast.mdp) == pytest.approx(compute_expected_rewards(target), abs=0.01)


def test_rewards_follow_the_direction_in_which_sources_differ(count_transitions):
    ring, (base, direction) = build_ring(), np.random.default_rng(0).normal(size=(2, 2 * STATE_COUNT))
    target, *sources = (replace(ring, reward=(base + scale * direction)[ring.outcome_pairs]) for scale in (3, 0, 1, 2))
    forecast = TabularForecast.from_state_dicts(
        count_transitions(target, states=VISITED_STATES), map(count_transitions, sources)
    )
    assert compute_expected_rewards(forecast.mdp) == pytest.approx(base + 3 * direction, abs=0.01)


def test_single_changed_reward_is_not_extrapolated(count_transitions):
    ring = build_ring()
    target = replace(ring, reward=ring.reward - 5 * (ring.outcome_pairs == 3))
    forecast = TabularForecast.from_state_dicts(
        count_transitions(target, states=VISITED_STATES), [count_transitions(ring)]
    )
    assert compute_expected_rewards(forecast.mdp) == pytest.approx(compute_expected_rewards(target), abs=1e-6)


@pytest.mark.parametrize("change", [{"success_probability": 0.65}, {"jump_probability": 0.2}, {"hazard": 0.1}], ids=min)
def test_change_of_dynamics_is_extrapolated(count_transitions, change):
    target = build_ring(**change)
    forecast = TabularForecast.from_state_dicts(
        count_transitions(target, states=VISITED_STATES), [count_transitions(build_ring())]
    )
    errors = np.abs(compute_transition_matrix(forecast.mdp) - compute_transition_matrix(target))
    unadapted_errors = np.abs(compute_transition_matrix(build_ring()) - compute_transition_matrix(target))
    unvisited = slice(
        2 * len(VISITED_STATES), 2 * (STATE_COUNT - 4)
    )  # the pairs whose outcomes do not wrap around the ring
    assert errors[unvisited].sum() < unadapted_errors[unvisited].sum() / 3


@pytest.mark.parametrize("weight", [0.4, 0.9], ids=["between", "beyond"])
def test_dynamics_follow_the_direction_in_which_sources_differ(count_transitions, weight):
    base, direction = np.random.default_rng(0).normal(size=(2, 12, 2, 12))

    def build_task(weight):
        odds = np.exp(base / 2 + weight * direction)
        return TabularMDP.from_arrays(odds / odds.sum(axis=2, keepdims=True), np.ones((12, 2)))

    sources = [count_transitions(build_task(source_weight), 5000) for source_weight in (-0.6, -0.2, 0.1, 0.7)]
    forecast = TabularForecast.from_state_dicts(count_transitions(build_task(weight), states=range(4)), sources)
    errors = compute_transition_matrix(forecast.mdp) - compute_transition_matrix(build_task(weight))
    assert np.abs(errors).sum(axis=1).mean() < 0.08  # the nearest source is off by 0.15 or more


def test_slip_is_learned_from_deterministic_sources(count_transitions):
    source, target = (
        as_mdp(gym.make("FrozenLake-v1", desc=["SFFF", "FFFF", "FHFH", "FFFG"], success_rate=rate)) for rate in (1, 0.8)
    )
    library = [count_transitions(source, limit=TIME_LIMIT)] * 2  # an unreached goal needs two agreeing sources
    forecast = forecast_returns(count_transitions(target, 100, states=range(4), limit=TIME_LIMIT), library)
    expected = episode_statistics(target, greedy_policy(library[0]["q"]), TIME_LIMIT).total_reward
    assert expected < 0.9
    assert forecast["mean"].iloc[0] == pytest.approx(expected, abs=0.05)
