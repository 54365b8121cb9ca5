import gymnasium as gym
import numpy as np
import pytest

from tasklib_envs import as_mdp, relabel, solve


def test_relabel_preserves_optimal_values():
    taxi = as_mdp(gym.make("Taxi-v4", is_rainy=True))
    rng = np.random.default_rng(0)
    states, actions = rng.permutation(taxi.n_states), rng.permutation(taxi.n_actions)
    solution, permuted_solution = solve(taxi), solve(relabel(taxi, states, actions))
    np.testing.assert_allclose(permuted_solution.q, solution.q[np.ix_(states, actions)], atol=1e-6)
    assert permuted_solution.start_value == pytest.approx(solution.start_value)


def test_relabel_rejects_non_permutation():
    with pytest.raises(ValueError, match="actions= must list each of the numbers 0 to 5 once"):
        relabel(gym.make("Taxi-v4"), actions=[0, 0, 1, 2, 3, 4])
