"""A stable-baselines3 model behind tasklib's agent interface."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

import gymnasium as gym
import numpy as np
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space

from tasklib_agents.base.callbacks import monitor_training, validate_step_count
from tasklib_agents.base.experience_log import ExperienceLog
from tasklib_agents.datasets.sb3.internals import clear_original_observation
from tasklib_agents.datasets.step_log import StepLog
from tasklib_agents.sb3.algorithms import ALGORITHMS
from tasklib_agents.sb3.callbacks import make_progress_callback, split_callbacks
from tasklib_agents.sb3.continuous_transfer import initialize_from_continuous
from tasklib_agents.sb3.exploration import resume_exploration, skip_exploration
from tasklib_agents.sb3.flat_observations import (
    FlatDictObservation,
    has_text_mission,
    has_unsupported_part,
    is_small_image,
)
from tasklib_agents.sb3.networks import update_target_network
from tasklib_agents.sb3.normalization import convert_scaling, get_model_scaling, initialize_statistics
from tasklib_agents.sb3.state_dicts import check_not_dict_space, check_storable, state_dict_of
from tasklib_agents.sb3.tabular_transfer import initialize_from_tabular
from tasklib_agents.sb3.vec_envs import get_raw_env
from tasklib_envs import validators
from tasklib_envs.aliases import Env
from tasklib_envs.core.seeding import SEED_LIMIT
from tasklib_similarity.data.state_dicts import StateDict, load_full_state
from tasklib_similarity.data.task_kind import TaskKind, detect_env_kind, detect_state_kind

_INITIALIZERS = {TaskKind.TABULAR: initialize_from_tabular, TaskKind.CONTINUOUS: initialize_from_continuous}


class SB3Agent:
    """A stable-baselines3 model that records its transitions, and has tasklib's agent interface.

    Args:
        env: a Gymnasium env or a `VecEnv`. Dict observations that stable-baselines3 cannot read are flattened.
        seed: seeds the model and the env.
        algorithm: a key of `ALGORITHMS`.
        **params: arguments of the algorithm's constructor. By default, `policy` follows from the observation space.

    Attributes:
        model: the stable-baselines3 model.
        env: the wrapped env that the model learns in.

    Raises:
        ValueError: `algorithm` is unknown, or a Discrete space does not start at 0.
    """

    def __init__(self, env: Env, seed: int | None = None, algorithm: str = "DQN", **params: object) -> None:
        self.seed = seed
        policy_options = params.get("policy_kwargs")
        policy_options = dict(policy_options) if isinstance(policy_options, dict) else {}  # some algorithms modify it
        self._has_default_network = (
            params.get("policy", "MlpPolicy") == "MlpPolicy" and "features_extractor_class" not in policy_options
        )
        self._wrap_env(env)
        policy = params.pop("policy", None)
        if policy is None and self._has_default_network and is_small_image(self.env.observation_space):
            policy = "MlpPolicy"
            policy_options.setdefault("normalize_images", False)  # it holds integer codes, not intensities
        if policy_options:
            params["policy_kwargs"] = policy_options
        policy = policy or _select_policy_name(self.env.observation_space)
        self.model = validators.resolve_choice("algorithm", algorithm, ALGORITHMS)(
            policy, self.env, seed=seed, **params
        )
        if not (self.model.verbose or self.model.tensorboard_log):
            self.model.set_logger(Logger(None, []))  # else each `learn` creates a temporary directory

    def learn(
        self,
        total_timesteps: float,
        callback: object = None,
        *,
        callback_every: int | None = None,
        progress_bar: bool = False,
        **kwargs: Any,
    ) -> Self:
        """Train the model, starting from a new episode.

        A later call retains the weights, and DQN's exploration rate never exceeds its value after the previous call.

        Args:
            total_timesteps: the number of env steps, which is rounded up to whole rollouts.
            callback: a function of the agent, a stable-baselines3 callback, or a list of either kind.
            callback_every: the steps between calls of a function of the agent, by default a hundredth of the total.
            progress_bar: whether to show a progress bar.
            **kwargs: arguments of the model's `learn`, such as `log_interval`. `reset_num_timesteps` defaults to False.

        Returns:
            The agent.

        Raises:
            ValueError: `total_timesteps` is negative.
        """
        total_timesteps = validate_step_count("total_timesteps", total_timesteps, 0)
        if not isinstance(self.model, OffPolicyAlgorithm) and total_timesteps < self.model.n_steps:
            warnings.warn(
                f"{type(self.model).__name__} first learns after n_steps={self.model.n_steps}, so it learns nothing "
                f"within a budget of {total_timesteps}",
                stacklevel=2,
            )
        self.model.set_env(self.model.get_env(), force_reset=True)  # the env may have been stepped since the last call
        restart = kwargs.pop("reset_num_timesteps", False)
        resume_exploration(self.model, restart)
        agent_callbacks, sb3_callbacks = split_callbacks(callback)
        with monitor_training(
            self, total_timesteps, callback=agent_callbacks, callback_every=callback_every, progress_bar=progress_bar
        ) as monitor:
            first_step = 0 if restart else self.model.num_timesteps
            sb3_callbacks.append(make_progress_callback(monitor, self.model, first_step, total_timesteps))
            self.model.learn(total_timesteps, sb3_callbacks, reset_num_timesteps=restart, **kwargs)
        return self

    def predict(
        self, observation: Any, state: object = None, episode_start: object = None, deterministic: bool = False
    ) -> Any:
        """Select an action with the model's `predict`, after flattening a Dict observation if necessary.

        Args:
            observation: one observation of the env, or a batch.
            state: the recurrent state from the previous call, or None.
            episode_start: whether to ignore `state`.
            deterministic: whether to select the greedy action.

        Returns:
            The action or a batch of actions, and the next recurrent state.
        """
        if self._flattened_env is not None and isinstance(observation, Mapping):
            observation = self._flattened_env.flatten_batch(observation)
        return self.model.predict(observation, state, episode_start, deterministic)

    def state_dict(self) -> dict[str, Any]:
        """Copy the model's weights, policy and transitions.

        Returns:
            The result of `state_dict_of`.

        Raises:
            TypeError: the env's spaces have no state dict.
        """
        return state_dict_of(self.model, self.env)

    def check_storable(self) -> None:
        """Check before training that `state_dict` supports the env.

        Raises:
            TypeError: the env's spaces have no state dict, as with the images of a third-party env.
        """
        check_storable(self.env)

    def set_env(self, env: Env) -> None:
        """Start another task with the same weights, an empty replay buffer, and no initial exploration phase.

        Args:
            env: the new task, with the same spaces.

        Raises:
            ValueError: the spaces differ, or the network cannot be adjusted to the normalization of `env`.
        """
        scaling = get_model_scaling(self.model)
        self._wrap_env(env)
        self.model.set_env(self.env)
        clear_original_observation(self.model)
        if scaling is not None:
            initialize_statistics(self.model, scaling)
        if not convert_scaling(self.model, scaling):
            raise ValueError("this network needs observations normalized as in its last task: wrap the env likewise")
        if scaling is not None or get_model_scaling(self.model) is not None:
            update_target_network(self.model)
        if self.seed is not None:
            rng = np.random.default_rng([self.seed, self.model.num_timesteps])
            self.model.env.seed(int(rng.integers(SEED_LIMIT)))
        self.model.num_timesteps = 0
        if isinstance(self.model, OffPolicyAlgorithm) and self.model.replay_buffer is not None:
            self.model.replay_buffer.reset()
        skip_exploration(self.model)

    def transfer(self, sources: Sequence[StateDict]) -> None:
        """Initialize the network from the first source.

        The source's weights are copied if they reproduce its actions. Otherwise the network is fitted to its policy.

        Args:
            sources: state dicts, of which only the first is used.

        Raises:
            TypeError: the env's spaces have no state dict, and the source's weights cannot be copied.
            ValueError: `sources` is empty, or the source has other spaces or no policy.
        """
        if not sources:
            raise ValueError("sources is empty, so there is no source to transfer from")
        source = load_full_state(sources[0])
        if (kind := detect_state_kind(source)) not in _INITIALIZERS:
            raise ValueError(f"a network cannot be initialized from a source whose task is of the kind {kind.value!r}")
        _INITIALIZERS[kind](self.model, get_raw_env(self.env), source, np.random.default_rng(self.seed))
        skip_exploration(self.model)

    def _wrap_env(self, env: Env) -> None:
        """Flatten a Dict observation that stable-baselines3 cannot read, and record the steps where possible."""
        space = env.observation_space
        needs_flattening = has_text_mission(space) or (self._has_default_network and has_unsupported_part(space))
        self._flattened_env = FlatDictObservation(env) if needs_flattening else None
        self.env = _wrap_in_log(self._flattened_env or env)


def _select_policy_name(space: gym.Space[Any]) -> str:
    if isinstance(space, gym.spaces.Dict):
        return "MultiInputPolicy"
    return "CnnPolicy" if is_image_space(space) else "MlpPolicy"


def _wrap_in_log(env: Env) -> Env:
    """Return `env` in the wrapper that records its transitions, or unchanged if its spaces have no state dict."""
    observation_space = env.observation_space
    parts = observation_space.spaces.values() if isinstance(observation_space, gym.spaces.Dict) else [observation_space]
    for space in (*parts, env.action_space):
        if np.any(getattr(space, "start", 0)):
            raise ValueError(f"stable-baselines3 counts from 0, but the env has the space {space}")
    with suppress(TypeError):  # images and Dict spaces have no state dict, but can still be learned
        check_not_dict_space(observation_space)
        if detect_env_kind(env) is TaskKind.CONTINUOUS and get_raw_env(env) is env:
            return StepLog(env)
        return ExperienceLog(env)
    return env
