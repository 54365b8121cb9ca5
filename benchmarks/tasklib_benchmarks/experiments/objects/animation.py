"""An animation of one agent: its first steps in DoorKey, then an episode in each of three harder tasks."""

import io
from collections.abc import Iterator
from itertools import islice
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from tasklib_agents import ObjectAgent
from tasklib_benchmarks.experiments.objects.minigrid_tasks import SOURCE_STEPS, SOURCE_TASK
from tasklib_benchmarks.experiments.objects.rollouts import iterate_rewards, make_minigrid
from tasklib_envs.aliases import Env

_RECORDED_TRAINING_STEPS = 150
_TRAINING_STEPS_BY_TASK = {"DoorKey-16x16-v0": 0, "BlockedUnlockPickup-v0": 1000, "KeyCorridorS3R3-v0": 500}
_IMAGE_SIZE, _CAPTION_HEIGHT, _FONT_SIZE = 320, 44, 15  # in pixels
_CAPTION_POSITION = (6, 3)
_BRIEF_FRAME_COUNT = 10
_FRAME_MILLISECONDS = 90


def record_gif(seed: int = 0, is_brief: bool = False) -> bytes:
    first_frame, *other_frames = islice(_render_frames(seed), _BRIEF_FRAME_COUNT if is_brief else None)
    first_frame.save(
        buffer := io.BytesIO(), "GIF", save_all=True, append_images=other_frames, duration=_FRAME_MILLISECONDS, loop=0
    )
    return buffer.getvalue()


def _render_frames(seed: int) -> Iterator[Image.Image]:
    env = make_minigrid(SOURCE_TASK, render_mode="rgb_array")
    agent = ObjectAgent(env, seed)
    while agent.steps < _RECORDED_TRAINING_STEPS:
        agent.learn(1)
        yield _render_frame(env, f"{SOURCE_TASK}\nLearning from nothing: step {agent.steps}")
    agent.learn(SOURCE_STEPS - agent.steps)
    for name, steps in _TRAINING_STEPS_BY_TASK.items():
        agent.set_env(env := make_minigrid(name, render_mode="rgb_array"))
        for _ in iterate_rewards(agent.learn(steps), env, seed):
            yield _render_frame(env, f"{name}\nA new layout, after {steps:,} steps here")


def _render_frame(env: Env, caption: str) -> Image.Image:
    pixels: Any = env.render()
    image = Image.fromarray(pixels)
    scale = _IMAGE_SIZE / max(image.size)
    image = image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.BOX)
    frame = Image.new("RGB", (_IMAGE_SIZE, _IMAGE_SIZE + _CAPTION_HEIGHT))
    frame.paste(image, ((_IMAGE_SIZE - image.width) // 2, _CAPTION_HEIGHT + (_IMAGE_SIZE - image.height) // 2))
    ImageDraw.Draw(frame).text(_CAPTION_POSITION, caption, "white", ImageFont.load_default(_FONT_SIZE))
    return frame
