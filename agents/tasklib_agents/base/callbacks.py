"""The callbacks and the progress bar of `learn`, for any agent."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

import numpy as np

from tasklib_envs import validators

type Callback = Callable[[Any], object]

_DEFAULT_CALLBACK_COUNT = 100


class CallbackOptions(TypedDict, total=False):
    """The keyword arguments of every agent's `learn`. None of them affects what is learned.

    Attributes:
        callback: a function of the agent, or a list of them. Learning stops if one returns False.
        callback_every: the number of steps between calls. The default is `total_timesteps / 100`.
        progress_bar: whether to show the step count and the remaining time on standard error.
    """

    callback: Callback | Sequence[Callback] | None
    callback_every: int | None
    progress_bar: bool


@dataclass(frozen=True)
class TrainingMonitor:
    """An agent with its own loop calls `report_progress` after every `interval` steps, and after the last step."""

    agent: object
    interval: int
    callbacks: Sequence[Callback]
    update_progress_bar: Callable[[int], None]

    def report_progress(self, completed_steps: int) -> bool:
        """Update the progress bar, call the callbacks, and return whether learning should continue."""
        self.update_progress_bar(completed_steps)
        results = [callback(self.agent) for callback in self.callbacks]
        return not any(result is False or result is np.False_ for result in results)


def learn_with_callbacks(
    agent: object, take_steps: Callable[[int], object], total_timesteps: float, **options: Unpack[CallbackOptions]
) -> None:
    """Call `take_steps` once for each callback interval, or only once without callbacks and a progress bar."""
    total_steps = validate_step_count("total_timesteps", total_timesteps, 0)
    with monitor_training(agent, total_steps, **options) as monitor:
        if total_steps == 0:
            take_steps(0)
        for completed_steps in range(0, total_steps, monitor.interval):
            steps = min(monitor.interval, total_steps - completed_steps)
            take_steps(steps)
            if not monitor.report_progress(completed_steps + steps):
                break


@contextmanager
def monitor_training(agent: object, total_steps: int, **options: Unpack[CallbackOptions]) -> Iterator[TrainingMonitor]:
    if unknown_names := options.keys() - CallbackOptions.__optional_keys__:
        raise TypeError(
            f"learn has no argument {min(unknown_names)!r}: choose from {', '.join(CallbackOptions.__annotations__)}"
        )
    callbacks, shows_bar = _to_callback_list(options.get("callback")), options.get("progress_bar", False)
    interval = total_steps
    if (callback_every := options.get("callback_every")) is not None:
        interval = validate_step_count("callback_every", callback_every, 1)
    elif callbacks or shows_bar:
        interval = math.ceil(total_steps / _DEFAULT_CALLBACK_COUNT)
    interval = max(interval, 1)
    if not shows_bar:
        yield TrainingMonitor(agent, interval, callbacks, lambda completed_steps: None)
        return

    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as progress:
        bar = progress.add_task(type(agent).__name__, total=total_steps)
        yield TrainingMonitor(
            agent, interval, callbacks, lambda completed_steps: progress.update(bar, completed=completed_steps)
        )


def validate_step_count(name: str, steps: float, minimum: int) -> int:
    """Return `steps` as an int of at least `minimum`. A whole float such as 1e6 is accepted."""
    if isinstance(steps, float) and steps.is_integer():
        steps = int(steps)
    return validators.check_integer(name, steps, minimum)


def _to_callback_list(argument: Callback | Sequence[Callback] | None) -> list[Callback]:
    if argument is None:
        return []
    callbacks: list[Any] = list(argument) if isinstance(argument, list | tuple) else [argument]
    for callback in callbacks:
        if not callable(callback):
            raise TypeError(f"callback must be a function of the agent, or a list of them, not {callback!r}")
    return callbacks
