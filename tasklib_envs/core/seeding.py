"""Seeding, saving and restoring the random generators of third-party envs and agents."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from tasklib_envs.aliases import Env, Info

SEED_LIMIT = 2**31  # exclusive upper bound of the seeds that every supported generator accepts


@contextmanager
def seed_global_generators(seed: int) -> Iterator[None]:
    """Seed the global generators of Python, NumPy and (if imported) torch, and restore their states on exit."""
    with ExitStack() as exit_stack:
        exit_stack.callback(random.setstate, random.getstate())
        exit_stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed % SEED_LIMIT)  # noqa: NPY002
        if (torch := sys.modules.get("torch")) is not None:
            exit_stack.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed % SEED_LIMIT)
        yield


def reset_with_seed(env: Env, seed: int) -> tuple[Any, Info]:
    """Call `env.reset(seed=seed)`, after seeding `np_random` for envs whose `reset` ignores `seed`."""
    seed %= SEED_LIMIT
    reseed_env(env, seed)
    return env.reset(seed=seed)


def reseed_env(env: Env, seed: int) -> None:
    generator: Any = env.unwrapped.np_random
    if isinstance(generator, np.random.Generator):
        env.unwrapped.np_random = np.random.default_rng(seed)
    else:
        generator.seed(seed)


def get_generator_state(generator: Any) -> Any:
    """Return the state of a `Generator`, a `RandomState` or a `random.Random`."""
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, random.Random) or generator is random:
        return generator.getstate()
    return generator.get_state(legacy=False)


def set_generator_state(generator: Any, state: Any) -> None:
    """Restore a `state` from `get_generator_state`, which may have been converted to JSON and back."""
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, random.Random) or generator is random:
        version, internal_state, cached_gaussian = state
        generator.setstate((version, tuple(internal_state), cached_gaussian))
    else:
        generator.set_state(state)
