"""The supported algorithms, and loading their files for a new run."""

import inspect
from typing import Any

import gymnasium as gym
import torch
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.utils import update_learning_rate

from tasklib_agents.datasets.recorded_spaces import SpacesOnlyEnv
from tasklib_agents.sb3.exploration import skip_exploration
from tasklib_agents.sb3.normalization import check_statistics_are_attached
from tasklib_envs import validators
from tasklib_envs.aliases import Env
from tasklib_envs.files import PathLike

ALGORITHMS: dict[str, Any] = {"DQN": DQN, "PPO": PPO, "A2C": A2C, "SAC": SAC, "TD3": TD3}


def warm_start(path: PathLike, env: Env, seed: int, algorithm: str = "DQN", **settings: object) -> Any:
    """Load a stable-baselines3 file for a new run, with a new seed and no initial exploration phase.

    Such files contain pickles, which can run code. Load only files that you trust.

    Args:
        path: the model's .zip file.
        env: the env to train in.
        seed: replaces the saved seed.
        algorithm: a key of `ALGORITHMS`.
        **settings: constructor arguments, such as `learning_rate`, which replace the saved ones.

    Returns:
        The stable-baselines3 model.

    Raises:
        TypeError: a setting is unknown, or cannot be changed in a saved model.
        ValueError: `algorithm` is unknown, or the model was trained under `VecNormalize` and `env` has none.
    """
    model_class = validators.resolve_choice("algorithm", algorithm, ALGORITHMS)
    mutable_settings = _list_mutable_settings(model_class)
    if unknown := sorted(settings.keys() - mutable_settings):
        raise TypeError(
            f"a saved {algorithm} has no setting {unknown[0]!r} to change: choose from {', '.join(mutable_settings)}"
        )
    has_buffer = issubclass(model_class, OffPolicyAlgorithm)
    if has_buffer and "n_steps" in settings:
        # stable-baselines3 selects the n-step buffer only if `replay_buffer_class` is None.
        settings = {"replay_buffer_class": None, "replay_buffer_kwargs": {}} | settings
    model = model_class.load(path, env, seed=seed, **settings)
    # `load` restores the optimizer's learning rate and an n-step buffer's discount from the file.
    for network in (model.actor, model.critic) if model_class in (SAC, TD3) else (model.policy,):
        update_learning_rate(network.optimizer, model.lr_schedule(1.0))
    if has_buffer and "gamma" in settings and "gamma" in model.replay_buffer_kwargs:
        model.replay_buffer.gamma = model.replay_buffer_kwargs["gamma"] = model.gamma
    skip_exploration(model, settings)
    check_statistics_are_attached(model)
    return model


def _list_mutable_settings(model_class: Any) -> list[str]:
    """Return the constructor parameters that are also attributes. `load` accepts and ignores any other name."""
    box = gym.spaces.Box(-1, 1, (1,))
    env = SpacesOnlyEnv(box, gym.spaces.Discrete(2) if model_class is DQN else box)
    options = {"buffer_size": 1} if issubclass(model_class, OffPolicyAlgorithm) else {}
    with torch.random.fork_rng(devices=[]):
        default_model = model_class("MlpPolicy", env, device="cpu", **options)
    attributes = [name for name in inspect.signature(model_class).parameters if hasattr(default_model, name)]
    return sorted({*attributes, "custom_objects", "force_reset", "print_system_info"} - {"env", "policy", "seed"})
