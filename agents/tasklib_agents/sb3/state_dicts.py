"""The state dict of a stable-baselines3 model."""

from typing import Any

import gymnasium as gym
from stable_baselines3.common.vec_env import VecEnv

from tasklib_agents.base.encoding import create_encoder
from tasklib_agents.datasets.sb3.normalizers import find_normalizers
from tasklib_agents.datasets.sb3.policy import SB3Policy
from tasklib_agents.sb3.continuous import build_continuous_state_dict
from tasklib_agents.sb3.networks import Model
from tasklib_agents.sb3.normalization import check_model_has_normalizer, check_statistics_are_attached
from tasklib_agents.sb3.tabular import build_tabular_state_dict
from tasklib_agents.sb3.vec_envs import get_raw_env
from tasklib_envs.aliases import Env
from tasklib_envs.evaluation.policy_runner import PolicyRunner
from tasklib_similarity.data.continuous_spaces import ContinuousSpaces
from tasklib_similarity.data.task_kind import TaskKind, detect_env_kind

# An object task has Dict observations, which `check_not_dict_space` rejects.
_STATE_DICT_BUILDERS = {TaskKind.TABULAR: build_tabular_state_dict, TaskKind.CONTINUOUS: build_continuous_state_dict}


def check_not_dict_space(space: gym.Space[Any]) -> None:
    if isinstance(space, gym.spaces.Dict):
        raise TypeError(f"a network on {space} has no state dict: flatten the observations into one array")


def check_storable(env: Env) -> None:
    """Raise the `TypeError` that `state_dict_of` would raise for the spaces of `env`."""
    check_not_dict_space(env.observation_space)
    if detect_env_kind(env := get_raw_env(env)) is TaskKind.CONTINUOUS:
        ContinuousSpaces.from_spaces(env.observation_space, env.action_space)
        return
    try:
        create_encoder(env)
    except TypeError as error:
        spaces = f"the observations {env.observation_space} with the actions {env.action_space}"
        raise TypeError(
            f"a deep agent can learn this task, but cannot be stored: {spaces} have no state dict"
        ) from error


def state_dict_of(model: Model, env: Env | VecEnv) -> dict[str, Any]:
    """Build the state dict of a trained DQN, PPO, A2C, SAC or TD3, including its weights.

    Args:
        model: the stable-baselines3 model.
        env: the env that it was trained in. Transitions come from an `ExperienceLog` around it, or else from the
            model's replay buffer.

    Returns:
        A state dict. On a finite task it has counts and `[n_states, n_actions]` values "q". PPO and A2C have no action
        values, so their "q" is the state's value plus each action's log-probability relative to the greedy one. On a
        task with float Box observations it has steps instead of counts, and a network instead of tables.

    Raises:
        TypeError: the spaces have no state dict, or the model's policy cannot be read.
        ValueError: the model was trained on other spaces, or lacks its normalization statistics.
    """
    check_not_dict_space(env.observation_space)
    check_model_has_normalizer(model, env)
    check_statistics_are_attached(model)
    env = get_raw_env(env)
    if PolicyRunner(model).accepts_action_masks:
        raise TypeError(f"state_dict_of cannot read the policy of {type(model).__name__}: use collect(env, model)")
    advice = {"raw": "pass the env that the model was trained in"}
    SB3Policy(model, model.policy, may_lack_bounds=bool(find_normalizers(model)), advice=advice).check_task(env)
    return _STATE_DICT_BUILDERS[detect_env_kind(env)](model, env)
