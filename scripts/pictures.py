"""Redraw the images of the envs and map generators in docs/images."""

from pathlib import Path

import gymnasium as gym

from tasklib_benchmarks.reporting.document import open_figure
from tasklib_envs import maze, rooms, scattered, solve
from tasklib_envs.plots import plot_map, plot_policy, plot_values

IMAGE_DIRECTORY = Path(__file__).resolve().parents[1] / "docs" / "images"
ENV_SETTINGS = {
    "complex-grid": (
        "ComplexGrid",
        {"width": 16, "height": 16, "obstacles": [(6, 5, 4, 6)], "holes": [(12, 5), (3, 9)], "goals": [(13, 2)]},
    ),
    "simple-grid": ("SimpleGrid", {"layout": rooms(17, 17, seed=2), "holes": [(8, 8)], "collision_reward": 0}),
    "sticky-room": ("StickyRoom", {}),
}


def draw_frame(env, ax, title):
    env.reset(seed=4)
    for action in (1, 2):
        env.step(action)
    ax.imshow(env.render())
    ax.set_title(title)
    ax.set_axis_off()


envs = {
    name: gym.make(f"tasklib/{env_name}-v0", render_mode="rgb_array", **params)
    for name, (env_name, params) in ENV_SETTINGS.items()
}
for name, env in envs.items():
    with open_figure((11, 3.5)) as figure:
        frame_axes, value_axes, policy_axes = figure.subplots(1, 3)
        draw_frame(env, frame_axes, "rgb_array")
        plot_values(env, solve(env, 0.95).v, value_axes).set_title("optimal values")
        plot_policy(env, solve(env, 0.95).policy, policy_axes).set_title("optimal policy")
        figure.savefig(IMAGE_DIRECTORY / f"{name}.png", dpi=90)

with open_figure((10, 3.7)) as figure:
    for ax, (name, env) in zip(figure.subplots(1, 3), envs.items(), strict=True):
        draw_frame(env, ax, ENV_SETTINGS[name][0])
    figure.savefig(IMAGE_DIRECTORY / "worlds.png", dpi=90)

with open_figure((10, 3.7)) as figure:
    for ax, generate_map in zip(figure.subplots(1, 3), (rooms, maze, scattered), strict=True):
        plot_map(generate_map(seed=1), ax).set_title(generate_map.__name__)
    figure.savefig(IMAGE_DIRECTORY / "generators.png", dpi=90)
