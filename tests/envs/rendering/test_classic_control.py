import gymnasium as gym
import numpy as np
import pygame
import pytest

POLE_COLOR, ROD_COLOR = (202, 152, 101), (204, 77, 77)


def render_state(name, state, **parameters):
    env = gym.make(f"tasklib/{name}-v0", render_mode="rgb_array", **parameters).unwrapped
    env.reset(seed=0)
    env.state = np.array(state, float)
    return env.render()


def find_rows(frame, color):
    return np.flatnonzero((frame == color).all(axis=2).any(axis=1))


@pytest.mark.parametrize("gymnasium_id", ["CartPole-v1", "Pendulum-v1", "MountainCar-v0", "Acrobot-v1"])
def test_default_frame_matches_gymnasium(gymnasium_id):
    frames = []
    for env_id in (gymnasium_id, f"tasklib/{gymnasium_id.partition('-')[0]}-v0"):
        env = gym.make(env_id, render_mode="rgb_array")
        env.reset(seed=0)
        env.action_space.seed(0)
        env.step(env.action_space.sample())
        frames.append(env.render())
    np.testing.assert_array_equal(*frames)


@pytest.mark.parametrize(("upper_length", "lower_length"), [(0.3, 0.3), (1.6, 1.6), (0.6, 1.6), (1.6, 0.6)])
@pytest.mark.parametrize("upper_gain", [0.2, 0.8])
def test_acrobot_tip_is_on_the_goal_line_at_the_termination_boundary(upper_length, lower_length, upper_gain):
    upper_angle, lower_angle = np.arccos(-upper_gain), np.arccos(upper_gain - 1)  # the negated cosines sum to 1
    state = [upper_angle, lower_angle - upper_angle, 0, 0]
    frame = render_state("Acrobot", state, upper_length=upper_length, lower_length=lower_length)
    pixels_per_metre = 250 / (upper_length + lower_length + 0.2)
    tip_height = -upper_length * np.cos(upper_angle) - lower_length * np.cos(lower_angle)
    assert find_rows(frame, 0).tolist() == [pytest.approx(250 - tip_height * pixels_per_metre, abs=1)]


@pytest.mark.parametrize("length", [0.6, 1.4])
def test_pendulum_rod_is_drawn_to_scale(length):
    rod_height = 250 - find_rows(render_state("Pendulum", [0, 0], length=length), ROD_COLOR)[0]
    assert rod_height == pytest.approx(1.1 * length * 500 / 4.4, abs=3)  # its round end adds a tenth


def test_pendulum_arrow_shows_the_applied_torque():
    frames = []
    for sign in (1, -1):
        env = gym.make("tasklib/Pendulum-v0", torque=sign, render_mode="rgb_array")
        env.reset(seed=0)
        env.step(np.array([2 * sign], np.float32))
        frames.append(env.render())
    np.testing.assert_array_equal(*frames)


@pytest.mark.parametrize("length", [1.2, 3])
def test_long_cartpole_pole_fits_the_frame(length):
    assert find_rows(render_state("CartPole", [0, 0, 0, 0], length=length), POLE_COLOR)[0] > 0


def test_human_mode_shows_the_corrected_frame():
    with gym.make("tasklib/Acrobot-v0", upper_length=0.6, render_mode="human") as env:
        env.reset(seed=0)
        window_frame = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    np.testing.assert_array_equal(window_frame, render_state("Acrobot", env.unwrapped.state, upper_length=0.6))
