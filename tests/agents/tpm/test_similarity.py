import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import QLearning, effect_distributions, functional_distance, similar_groups, xi_for_value_error


@pytest.fixture(scope="module")
def effect_counts():
    env = gym.make("tasklib/SimpleGrid-v0", layout=["...", "..G"], slip=0.2)
    return effect_distributions(QLearning(env, 0, epsilon=1).learn(200_000).state_dict(), action=1)


def get_distribution(effect_counts, state):
    return effect_counts.distributions[effect_counts.states.tolist().index(state)]


def test_effect_distribution_matches_slip_probability(effect_counts):
    probability = get_distribution(effect_counts, [0, 0])[effect_counts.effects.index(("+1", "keep"))]
    assert probability == pytest.approx(0.85, abs=0.02)


def test_functional_distance_separates_free_and_blocked_states(effect_counts):
    distance = functional_distance(get_distribution(effect_counts, [0, 0]), get_distribution(effect_counts, [2, 0]))
    assert distance == pytest.approx(1.7, abs=0.04)


def test_similar_groups_recovers_groups_from_noisy_counts():
    rng, true_labels = np.random.default_rng(0), np.arange(200) % 2
    labels = similar_groups([rng.multinomial(12, [[0.8, 0.1, 0.1], [0.02, 0.08, 0.9]][label]) for label in true_labels])
    assert np.mean(labels == labels[true_labels]) > 0.97
    assert labels[0] != labels[1]


@pytest.mark.parametrize(("xi", "group_count"), [(0.19, 2), (0.21, 1)])
def test_similar_groups_merges_exact_distributions_within_xi(xi, group_count):
    assert len(set(similar_groups([[0.8, 0.2], [0.7, 0.3]], xi, exact=True))) == group_count


def test_xi_for_value_error_matches_formula():
    assert xi_for_value_error(0.9, gamma=0.9, value_span=10) == pytest.approx(0.2)
