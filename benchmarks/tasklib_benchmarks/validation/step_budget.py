"""Checking that an agent takes the requested number of env steps."""

from collections.abc import Iterator
from contextlib import contextmanager

from tasklib_envs import Recorder

MIN_BUDGET_FRACTION = 0.75  # An agent may round its steps down to whole batches or episodes.


@contextmanager
def require_steps(env: Recorder, requested_steps: int) -> Iterator[None]:
    """Raise a ValueError after the block if it took far fewer than `requested_steps` steps in `env`."""
    initial_steps = env.steps
    yield
    step_count = env.steps - initial_steps
    if step_count < MIN_BUDGET_FRACTION * requested_steps:
        raise ValueError(
            f"the agent took {step_count} of its budget of {requested_steps} steps in the env that it was given: "
            f"learn(total_timesteps) must take at least {MIN_BUDGET_FRACTION:.0%} of them there, and not in a copy"
        )
