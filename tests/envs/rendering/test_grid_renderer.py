import re

import gymnasium as gym
from PIL import ImageColor

from tasklib_envs.rendering import grid_renderer


def test_ansi_frame_shows_map_and_heading():
    env = gym.make("tasklib/ComplexGrid-v0", layout=["S#G", "..H"], render_mode="ansi").unwrapped
    env.state = env.index_of([0, 1, 2])
    assert re.sub(r"\x1b\[[\d;]*m", "", env.render()) == "S # G\n→ . H\n"


def test_every_state_has_distinct_frame(env_name, small_env_parameters):
    env = gym.make(env_name, render_mode="rgb_array", **small_env_parameters).unwrapped
    frames = []
    for state in range(env.mdp.n_states):
        env.state = state
        frames.append(env.render())
    assert len({frame.tobytes() for frame in frames}) == env.mdp.n_states


def test_frame_has_colours_of_special_cells(env_name, small_env_parameters):
    env = gym.make(env_name, render_mode="rgb_array", **small_env_parameters).unwrapped
    env.state = 0
    colours = {tuple(pixel) for pixel in env.render().reshape(-1, 3).tolist()}
    expected_colours = grid_renderer.GROUP_COLOURS if "Sticky" in env_name else [grid_renderer.HOLE]
    assert ImageColor.getrgb(grid_renderer.GOAL) in colours
    assert colours & set(map(ImageColor.getrgb, expected_colours))
