import gymnasium as gym
import numpy as np
import pytest

from tasklib_envs import plots, solve


@pytest.fixture
def grid_env():
    return gym.make("tasklib/SimpleGrid-v0", layout=["..G", ".#."], slip=0)


def test_plot_values_shows_value_of_each_cell(grid_env):
    image = plots.plot_values(grid_env, solve(grid_env, 0.5).q).images[-1]
    assert image.get_array().tolist() == [[0.5, 1, None], [0.25, None, 1]]


def test_plot_visits_shows_count_of_each_visited_cell(grid_env):
    image = plots.plot_visits(grid_env, np.arange(6)).images[-1]
    assert image.get_array().tolist() == [[None, 1, None], [3, None, 5]]


def test_plot_policy_shows_move_of_each_cell(grid_env):
    arrows = plots.plot_policy(grid_env, solve(grid_env, 0.5).policy).collections[0]
    expected = [[0, 0, 1, 0], [1, 0, 1, 0], [0, 1, 0, -1], [2, 1, 0, -1]]
    assert np.column_stack([arrows.X, arrows.Y, arrows.U, arrows.V]).tolist() == expected


def test_plot_values_rejects_wrong_shape(grid_env):
    with pytest.raises(ValueError, match="6 states"):
        plots.plot_values(grid_env, np.zeros(7))
