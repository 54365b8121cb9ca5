"""Adapting tasklib's callbacks and progress bar to the training loop of stable-baselines3."""

import inspect
from collections.abc import Callable
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback

from tasklib_agents.base.callbacks import TrainingMonitor
from tasklib_agents.sb3.networks import Model


def split_callbacks(callback_option: object) -> tuple[list[Any], list[BaseCallback]]:
    """Return the functions of the agent, and stable-baselines3's callbacks, including its two-argument functions."""
    if callback_option is None:
        return [], []
    callbacks = callback_option if isinstance(callback_option, list | tuple) else [callback_option]
    agent_callbacks, sb3_callbacks = [], []
    for callback in callbacks:
        if isinstance(callback, BaseCallback):
            sb3_callbacks.append(callback)
        elif callable(callback) and not _takes_one_argument(callback):
            sb3_callbacks.append(ConvertCallback(callback))
        else:
            agent_callbacks.append(callback)
    return agent_callbacks, sb3_callbacks


def make_progress_callback(monitor: TrainingMonitor, model: Model, first_step: int, total_steps: int) -> BaseCallback:
    """Return a callback that reports the step count to `monitor`, and stops the model if that returns False."""

    def report_progress(*scopes: object) -> bool:
        step_count = model.num_timesteps - first_step
        if step_count <= total_steps and (step_count % monitor.interval == 0 or step_count == total_steps):
            return monitor.report_progress(step_count)
        return True

    return ConvertCallback(report_progress)


def _takes_one_argument(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return False
    return True
