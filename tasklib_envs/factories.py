"""Factories of single and vector envs for a user's own model, with the compiled loops of the built-in envs."""

from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from tasklib_envs.adapters.model_extraction import as_mdp
from tasklib_envs.adapters.wrapper_inspection import get_episode_limit
from tasklib_envs.aliases import Env
from tasklib_envs.core.mdp import TabularMDP


def make_env(task: Env | TabularMDP, *, max_episode_steps: int | None = None, **options: Any) -> Env:
    """Create a Gymnasium env from a transition model.

    Args:
        task: a `TabularMDP`, or any env that `as_mdp` accepts.
        max_episode_steps: the time limit, or -1 for none. The default is the limit of `task` or, without one, 1,000.
        **options: passed to `gym.make`, such as `observation`.

    Returns:
        A `TabularEnv`, inside a `TimeLimit` unless `max_episode_steps` is -1.

    Raises:
        TypeError: `task` has no model.
        ValueError: the model of `task` or an option is invalid.
    """
    return gym.make(_build_env_spec(task), max_episode_steps, **options)


def make_vec_env(
    task: Env | TabularMDP, num_envs: int = 1, *, max_episode_steps: int | None = None, **options: Any
) -> gym.vector.VectorEnv[Any, Any, Any]:
    """Create a compiled vector env from a transition model.

    Args:
        task: a `TabularMDP`, or any env that `as_mdp` accepts.
        num_envs: the number of sub-environments.
        max_episode_steps: the time limit, or -1 for none. The default is the limit of `task` or, without one, 1,000.
        **options: passed to `gym.make_vec`, such as `observation`, `tasks` or `autoreset_mode`.

    Returns:
        A vector env whose rewards and flags have the shape `[num_envs]`.

    Raises:
        TypeError: `task` has no model.
        ValueError: the model of `task`, `num_envs` or an option is invalid.
    """
    limit = get_episode_limit(task) if max_episode_steps is None else max_episode_steps
    return gym.make_vec(_build_env_spec(task), num_envs, max_episode_steps=limit, **options)


def _build_env_spec(task: Env | TabularMDP) -> EnvSpec:
    return EnvSpec(
        "tasklib/Tabular-v0",
        "tasklib_envs.core.env:TabularEnv",
        vector_entry_point="tasklib_envs.vector:tabular",
        kwargs={"mdp": as_mdp(task)},
        max_episode_steps=get_episode_limit(task),
        order_enforce=False,
        disable_env_checker=True,
    )
