"""Extraction of an env's transition model, validated against the env's `step` and `reset`."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from tasklib_envs.adapters.mask_extraction import extract_action_masks
from tasklib_envs.adapters.wrapper_inspection import describe_modifying_layer, has_gymnasium_step
from tasklib_envs.aliases import Env
from tasklib_envs.core.mdp import TabularMDP
from tasklib_envs.core.model_formats import read_lists
from tasklib_envs.core.seeding import SEED_LIMIT, reseed_env, seed_global_generators
from tasklib_envs.core.success import REWARD_RTOL

_VALIDATION_RESETS, _VALIDATION_STEPS = 100, 1000


def as_mdp(task: Env | TabularMDP) -> TabularMDP:
    """Return the transition model of `task`.

    Args:
        task: a `TabularMDP`, a tasklib env, or any env whose `unwrapped.P` describes its dynamics.

    Returns:
        The model. A third-party env's `P` is first validated on a copy of the env, where the env can be copied.

    Raises:
        TypeError: `task` has no model, or its `P` is not in Gymnasium's toy-text format.
        ValueError: `P` is invalid or contradicts `step`, the start distribution is unknown, or a wrapper or subclass
            may modify `step` or `reset`.
    """
    if isinstance(task, TabularMDP):
        return task
    env = getattr(task, "unwrapped", task)
    mdp = getattr(env, "mdp", None)
    if not isinstance(mdp, TabularMDP) and not hasattr(env, "P"):
        raise TypeError(f"{task} has no model: expected a TabularMDP or an env with `unwrapped.P`")
    if modifying_layer := describe_modifying_layer(task):
        raise ValueError(
            f"{modifying_layer} may change rewards, actions or observations, so the env's P is not a model of "
            "this task. If it modifies none of them, set `only_watches = True` on its class"
        )
    return mdp if isinstance(mdp, TabularMDP) else _extract_model(env)


def try_get_model(env: Env) -> TabularMDP | None:
    """Return `as_mdp(env)`, or None if `env` has no valid model."""
    try:
        return as_mdp(env)
    except TypeError, ValueError:
        return None


def _extract_model(env: Any) -> TabularMDP:
    if getattr(env, "fickle_passenger", False):
        raise ValueError("Taxi's P omits the fickle passenger, so it is not a model of fickle_passenger=True")
    first_state = int(getattr(env.observation_space, "start", 0))
    first_action = int(getattr(env.action_space, "start", 0))
    outcomes = read_lists(env.P, first_state, first_action)
    start = getattr(env, "initial_state_distrib", None)
    with seed_global_generators(0):
        mdp = TabularMDP.from_outcomes(
            outcomes, _find_deterministic_start(env) - first_state if start is None else start
        )
        return _validate_model_and_add_masks(env, mdp) if isinstance(env.observation_space, spaces.Discrete) else mdp


def _validate_model_and_add_masks(env: Any, mdp: TabularMDP) -> TabularMDP:
    """Validate `mdp` on a copy of `env`, and return it with the action masks that the copy reports."""
    if (env.observation_space.n, env.action_space.n) != (mdp.n_states, mdp.n_actions):
        raise ValueError(
            f"{env} has other spaces than its P: {env.observation_space} and {env.action_space}, "
            f"but P has {mdp.n_states} states and {mdp.n_actions} actions"
        )
    if type(env).step is gym.Env.step:
        return mdp
    try:
        env_copy = _copy_env(env)
    except TypeError:
        return mdp  # `env` holds an uncopyable object, such as an open file, so P is accepted unvalidated
    if not has_gymnasium_step(env):  # Gymnasium's own envs sample their transitions from P
        _validate_on_random_walk(env_copy, mdp)
    masks = extract_action_masks(env_copy, mdp, _copy_env)
    return mdp if masks is None else replace(mdp, action_mask=masks)


def _copy_env(env: Any, rng: np.random.Generator | None = None) -> Any:
    """Return a copy of `env` that shares `P`, holds no pygame objects and, with `rng`, is reseeded from it."""
    shared_objects = {id(env.P): env.P}
    pygame_objects = {id(value): None for value in vars(env).values() if type(value).__module__.startswith("pygame")}
    env_copy = deepcopy(env, shared_objects | pygame_objects)
    env_copy.render_mode = None
    if rng is not None:
        reseed_env(env_copy, int(rng.integers(SEED_LIMIT)))
    return env_copy


def _find_deterministic_start(env: Env) -> int:
    env_copy = _copy_env(env)
    starts = {int(env_copy.reset(seed=seed)[0]) for seed in range(_VALIDATION_RESETS)}
    if len(starts) > 1:
        raise ValueError(f"{env} has a random start state: set its `initial_state_distrib`, of shape [n_states]")
    return starts.pop()


def _validate_on_random_walk(env: Any, mdp: TabularMDP) -> None:
    """Raise ValueError if a short random walk in `env` has a transition that `mdp` does not list."""
    first_state, first_action = int(env.observation_space.start), int(env.action_space.start)
    state, info = env.reset(seed=0)
    rng = np.random.default_rng(0)
    for _ in range(_VALIDATION_STEPS):
        legal_actions = np.flatnonzero(info.get("action_mask", ()))
        action = first_action + int(rng.choice(legal_actions) if len(legal_actions) else rng.integers(mdp.n_actions))
        next_state, reward, terminated, truncated, info = env.step(action)
        model_outcomes = mdp.get_outcomes(int(state) - first_state, action - first_action)
        observed = (next_state - first_state, terminated)
        rewards = [
            model_reward
            for _, model_next_state, model_reward, model_terminated in model_outcomes
            if (model_next_state, model_terminated) == observed
        ]
        if not np.isclose(rewards, reward, rtol=REWARD_RTOL, atol=0).any():
            raise ValueError(
                f"the P of {env} is not a model of it: action {action} in state {state} gave "
                f"(next_state, reward, terminated) = {next_state, reward, terminated}, which P does not list"
            )
        state, info = env.reset() if terminated or truncated else (next_state, info)
