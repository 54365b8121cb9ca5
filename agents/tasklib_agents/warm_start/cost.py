"""Measurement of d_T with any agent in an env. `tasklib_similarity.transfer_cost` defines the criteria."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym

from tasklib_envs import Recorder, as_mdp, solve, validators
from tasklib_envs.adapters.wrapper_inspection import get_episode_limit
from tasklib_similarity.transfer_cost import TABLE_I_LIMITS, compute_goal_threshold, to_goal_count

type WarmStartFactory = Callable[[gym.Env[Any, Any]], Any]  # creates an agent in an env, and applies its transfer


class Cost(NamedTuple):
    """A learning cost, where lower is better.

    Args:
        value: a step count, or a negative mean reward.
        censored: whether the run reached its cap, in which case `value` is the cap and a lower bound.
    """

    value: float
    censored: bool = False


def compute_required_goal_rate(env: gym.Env[Any, Any], gamma: float, epsilon: float) -> float:
    """Return the goals per step at which d_T by time ends: half the rate of the ε-greedy optimal policy."""
    mdp = as_mdp(env)
    if not mdp.succeeded.any():
        raise ValueError(
            'the task has no goal, since no terminal reward counts as a success: measure d_T with by="reward", or '
            'pass rate= and have the env set info["is_success"]'
        )
    return compute_goal_threshold(mdp, solve(mdp, gamma).policy, epsilon, get_episode_limit(env))


def measure_time_cost(
    env: gym.Env[Any, Any],
    make_agent: WarmStartFactory,
    rate: float,
    window: int = TABLE_I_LIMITS.goal_window,
    cap: int = TABLE_I_LIMITS.cap,
) -> Cost:
    """Return the step count at which the last `window` steps first have `rate` goals per step, censored at `cap`."""
    recorder, goal_count = Recorder(env), to_goal_count(rate * validators.check_integer("window", window, 1))
    agent = make_agent(recorder)
    while recorder.steps < validators.check_integer("cap", cap, 1):
        agent.learn(min(2 * window, cap - recorder.steps))
        goal_steps = recorder.episodes["step"][recorder.episodes["success"]]
        if len(goal_steps) < goal_count:
            continue
        first_steps, last_steps = goal_steps[: len(goal_steps) - goal_count + 1], goal_steps[goal_count - 1 :]
        is_within_window = last_steps - first_steps < window
        if is_within_window.any():
            return Cost(float(last_steps[is_within_window.argmax()]))
    return Cost(float(cap), censored=True)


def measure_reward_cost(
    env: gym.Env[Any, Any], make_agent: WarmStartFactory, window: int = TABLE_I_LIMITS.reward_window
) -> Cost:
    """Return the negative mean reward of the first `window` steps."""
    recorder = Recorder(env)
    make_agent(recorder).learn(validators.check_integer("window", window, 1))
    return Cost(-recorder.reward / recorder.steps)
