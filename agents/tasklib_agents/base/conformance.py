"""A conformance test for third-party agents."""

import copy
import random
import tempfile
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from tasklib_envs import Recorder, Task
from tasklib_envs.core.policies import find_best_actions
from tasklib_envs.suites.task import SIMPLE_GRID
from tasklib_similarity import TaskMap, save_state
from tasklib_similarity.data.state_dicts import read_table

_NETWORK_TOLERANCE = 1e-5  # relative: a float32 network may break a near tie differently
_STEP_LIMIT_FACTOR, _STEP_LIMIT_MARGIN = 5, 5000
_TASK = Task(
    "check", SIMPLE_GRID, {"layout": ["S...", ".#..", "...G"], "collision_reward": -1, "max_episode_steps": 50}
)


class _StepLimitExceeded(BaseException):
    """It derives from `BaseException`, because the agent might catch an `Exception`."""


def check_agent(factory: Callable[..., Any], steps: int = 3000) -> list[str]:
    """Train an agent on a small grid, and check its step count, seeding, predictions and state dict.

    Args:
        factory: a function or class that is called as `factory(env, seed)`.
        steps: the number of env steps in each training run.

    Returns:
        One message for each violation, including any exception that the agent raised. An empty list is a pass.
    """
    violations: list[str] = []
    calls: list[str] = []  # the calls so far, to report which one raised
    try:
        violations.extend(_find_violations(factory, steps, calls))
    except _StepLimitExceeded:
        violations.append(f"learn({steps}) was still going after {_compute_step_limit(steps)} steps")
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        violations.append(f"{calls[-1]} raised {type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})")
    return violations


def _find_violations(factory: Callable[..., Any], steps: int, calls: list[str]) -> Iterator[str]:
    def create_agent(seed: int) -> tuple[Any, Recorder]:
        calls.append("factory(env, seed)")
        env = Recorder(_TASK.make())
        env.reset(seed=0)
        env.requires_reset = True
        env.next_checkpoint, env.on_checkpoint = _compute_step_limit(steps), _raise_step_limit_exceeded
        return factory(env, seed), env

    def train_agent(agent: Any, env: Recorder) -> list[Any]:
        calls.append("learn(total_timesteps)")
        agent.learn(steps)
        return [env.reward, *env.episodes.tolist()]

    agent, env = create_agent(1)
    if missing_methods := [name for name in ("learn", "predict") if not callable(getattr(agent, name, None))]:
        yield f"the factory returned a {type(agent).__name__}, which has no {' or '.join(missing_methods)} method"
        return
    initial_random_state = _get_global_random_state()
    history = train_agent(agent, env)
    if env.steps != steps:
        yield f"learn({steps}) took {env.steps} steps in the env that it was given: comparisons stop it at the budget"
    if history != train_agent(*create_agent(1)):
        hint = (
            "it draws from a global generator"
            if initial_random_state != _get_global_random_state()
            else "use `seed` for all randomness"
        )
        yield f"two runs with one seed differ: {hint}"
    elif env.steps and history == train_agent(*create_agent(2)):
        yield "two runs with different seeds are identical: the seed is ignored"
    calls.append("predict(observation, deterministic=True)")
    states = range(env.observation_space.n)  # type: ignore[attr-defined]
    predictions = [[agent.predict(state, deterministic=True) for state in states] for _ in range(2)]
    if not all(isinstance(prediction, tuple) and len(prediction) == 2 for prediction in predictions[0]):
        yield f"predict must return (action, state), as in `return action, None`, not {predictions[0][0]!r}"
        return
    policy, repeated_policy = (np.array([prediction[0] for prediction in repetition]) for repetition in predictions)
    if policy.ndim != 1 or policy.dtype.kind not in "iu" or not all(map(env.action_space.contains, policy)):
        yield f"predict must give an integer action in {env.action_space}, but gave {policy.tolist()}"
        return
    if not np.array_equal(policy, repeated_policy):
        yield "predict(deterministic=True) gives different actions for the same observation"
    if hasattr(agent, "state_dict"):
        calls.append("state_dict()")
        yield from _find_state_dict_violations(agent, env, policy)
        if hasattr(agent, "transfer"):
            source = copy.deepcopy(agent.state_dict())
            source_copy = copy.deepcopy(source)
            target_agent, target_env = create_agent(3)
            calls.append("transfer(sources)")
            target_agent.transfer([source])
            train_agent(target_agent, target_env)
            if not np.array_equal(source["q"], source_copy["q"]):
                yield "learning after transfer(sources) changed the source: copy its arrays"


def _find_state_dict_violations(agent: Any, env: gym.Env[Any, Any], policy: Any) -> Iterator[str]:
    state = agent.state_dict()
    q = read_table(state)
    TaskMap().apply({"q": np.zeros((len(policy), env.action_space.n))}, state)  # type: ignore[attr-defined]
    if not find_best_actions(q, _NETWORK_TOLERANCE)[np.arange(len(q)), policy].all():
        yield 'predict(deterministic=True) does not follow the greedy policy of state_dict()["q"]'
    if np.shares_memory(q, read_table(agent.state_dict())):
        yield "state_dict() returns the agent's own table, which later learning would change: return a copy"
    with tempfile.TemporaryDirectory() as directory:
        save_state(state, Path(directory, "state.npz"))


def _compute_step_limit(requested_steps: int) -> int:
    """Return a limit that allows rounding up to whole batches, and stops an agent that never returns."""
    return _STEP_LIMIT_FACTOR * requested_steps + _STEP_LIMIT_MARGIN


def _raise_step_limit_exceeded() -> int:
    raise _StepLimitExceeded


def _get_global_random_state() -> Any:
    return random.getstate(), repr(np.random.get_state())  # noqa: NPY002 (only read)
