"""Frames of the physics envs: Gymnasium's own, corrected where they assume the default lengths."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.envs.classic_control import AcrobotEnv, CartPoleEnv, MountainCarEnv, PendulumEnv

from tasklib_envs.arrays import Array

_BLACK, _WHITE = 0, 255
_CARTPOLE_CLEARANCE = 115  # pixels of the frame's height that the pole cannot use: those below its axle, and a margin
_TRACK_LIMIT_ROWS = slice(-110, -90)  # around the track, which is 100 pixels above the bottom
_MAX_PENDULUM_LENGTH = 2.0  # the longest rod that fits the frame
_ACROBOT_MARGIN = 0.2  # metres from the fully extended tip to the frame's edge


def draw_cartpole(env: CartPoleEnv) -> Array:
    """Zoom out if the pole would leave the frame, and then mark the positions at which an episode terminates."""
    half_width = env.length * env.screen_width / (env.screen_height - _CARTPOLE_CLEARANCE)
    frame = _render_with_gymnasium(CartPoleEnv, env, x_threshold=max(half_width, env.x_threshold))
    if half_width > env.x_threshold:
        column = int(env.screen_width / 2 * (1 - env.x_threshold / half_width))
        frame[_TRACK_LIMIT_ROWS, [column, -1 - column]] = _BLACK
    return frame


def draw_pendulum(env: PendulumEnv) -> Array:
    """Scale the rod to its length, and point the arrow in the direction of the applied torque."""
    from PIL import Image

    torque = None if env.last_u is None else env.last_u * np.sign(env.m)
    frame = _render_with_gymnasium(PendulumEnv, env, last_u=torque)
    if env.l == 1:
        return frame
    radius = env.screen_dim / 2 / min(env.l, _MAX_PENDULUM_LENGTH)
    low, high = env.screen_dim / 2 - radius, env.screen_dim / 2 + radius
    image = Image.fromarray(frame)
    extent = (low, low, high, high)
    return np.array(
        image.transform(image.size, Image.Transform.EXTENT, extent, Image.Resampling.BILINEAR, fillcolor="white")
    )


def draw_mountain_car(env: MountainCarEnv) -> Array:
    """Return Gymnasium's frame, since no parameter changes the geometry."""
    return _render_with_gymnasium(MountainCarEnv, env)


def draw_acrobot(env: AcrobotEnv) -> Array:
    """Move the goal line, so that the tip is above it exactly in the terminal states.

    Termination depends on the angles alone: a + b > 1, where a and b are the heights that the links gain per unit of
    length. The tip's height is l₁a + l₂b, so the line is at l₁a + l₂(1 − a). It is constant if l₁ = l₂.
    """
    assert env.state is not None
    frame = _render_with_gymnasium(AcrobotEnv, env)
    upper_length, lower_length = env.LINK_LENGTH_1, env.LINK_LENGTH_2
    if upper_length == lower_length == 1:
        return frame
    upper_gain = max(-np.cos(env.state[0]), 0)  # with a < 0, no state is terminal and the tip is below l₂
    height = upper_length * upper_gain + lower_length * (1 - upper_gain)
    row = -1 - int(len(frame) / 2 * (1 + height / (upper_length + lower_length + _ACROBOT_MARGIN)))
    frame[(frame == _BLACK).all(axis=2)] = _WHITE  # only Gymnasium's line is black
    frame[row, (frame[row] == _WHITE).all(axis=1)] = _BLACK
    return frame


def _render_with_gymnasium(env_class: Callable[[], Any], env: object, **overrides: object) -> Array:
    """Render a temporary `env_class` that has the attributes of `env`, except for `overrides`."""
    renderer = env_class()
    vars(renderer).update(vars(env), render_mode="rgb_array", screen=None, **overrides)
    frame: Array = renderer.render()
    return frame
