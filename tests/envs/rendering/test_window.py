import gymnasium as gym
import numpy as np


def test_window_shows_rgb_frame(env_name, small_env_parameters):
    import pygame

    human_env, rgb_env = (
        gym.make(env_name, render_mode=mode, **small_env_parameters) for mode in ("human", "rgb_array")
    )
    human_env.reset(seed=0), rgb_env.reset(seed=0)
    np.testing.assert_array_equal(
        pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1), rgb_env.render()
    )
    human_env.close()
