"""One Gymnasium env that describes the task behind a `VecEnv`."""

import gymnasium as gym
from gymnasium.wrappers import NormalizeObservation, TimeLimit, TransformObservation
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper, VecNormalize, VecTransposeImage

from tasklib_agents.datasets.recorded_spaces import SpacesOnlyEnv, are_spaces_equal
from tasklib_envs.adapters.gymnasium_internals import TIME_LIMIT_ATTRIBUTE
from tasklib_envs.adapters.wrapper_inspection import find_outermost_layer
from tasklib_envs.aliases import Env


def get_raw_env(env: Env | VecEnv) -> Env:
    """Return an env with the task's spaces and time limit, whose observations are not normalized.

    Raises:
        ValueError: a `VecEnv` wrapper changes the spaces, so that no single env has them.
    """
    if isinstance(env, VecEnv):
        _check_wrappers(env)
        inner = env.unwrapped
        env = inner.envs[0] if isinstance(inner, DummyVecEnv) else _describe_remote_env(inner)
    wrapper = find_outermost_layer(env, NormalizeObservation)
    raw_env: Env = env if wrapper is None else wrapper.env
    return raw_env


def _check_wrappers(envs: VecEnv) -> None:
    while isinstance(envs, VecEnvWrapper):
        inner = envs.venv
        keeps_observations = are_spaces_equal(envs.observation_space, inner.observation_space)
        keeps_actions = are_spaces_equal(envs.action_space, inner.action_space)
        if not (keeps_actions and (keeps_observations or isinstance(envs, VecNormalize | VecTransposeImage))):
            raise ValueError(
                f"the wrapper {type(envs).__name__} changes the spaces of the envs inside it, so the model has no "
                "state dict for them. Wrap each env instead. For VecFrameStack, the equivalent is Gymnasium's "
                'FrameStackObservation(env, n_stack, padding_type="zero") and FlattenObservation'
            )
        envs = inner


def _describe_remote_env(envs: VecEnv) -> Env:
    """Return the wrappers of an env in another process may hold files or lambdas, so only their effects are copied."""
    env: Env = SpacesOnlyEnv(envs.observation_space, envs.action_space)
    if envs.has_attr("unwrapped"):
        env = envs.get_attr("unwrapped", 0)[0]
    if envs.env_is_wrapped(gym.ObservationWrapper, 0)[0] or env.observation_space != envs.observation_space:
        env = TransformObservation(env, lambda observation: observation, envs.observation_space)
    if env.action_space != envs.action_space:
        env = gym.wrappers.TransformAction(env, lambda action: action, envs.action_space)
    if envs.has_attr(TIME_LIMIT_ATTRIBUTE):
        env = TimeLimit(env, envs.get_attr(TIME_LIMIT_ATTRIBUTE, 0)[0])
    return env
