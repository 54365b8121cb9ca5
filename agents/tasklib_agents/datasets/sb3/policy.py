"""A stable-baselines3 policy on a task's raw observations."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.vec_env import VecTransposeImage

from tasklib_agents.base.protocols import Transferable
from tasklib_agents.datasets.recorded_spaces import are_spaces_equal, get_bounds
from tasklib_agents.datasets.sb3.internals import get_training_observations
from tasklib_agents.datasets.sb3.normalizers import (
    find_normalizers,
    get_network_scaling,
    normalize_observations,
    read_scaling,
)
from tasklib_agents.datasets.sb3.training_observations import RELIABLE_ROW_COUNT, TrainingObservations
from tasklib_envs.adapters.wrapper_inspection import find_outermost_layer
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array

_SAMPLED_START_COUNT = 50
_LIVE_ADVICE = {
    "statistics": "load the model with VecNormalize.load(statistics_path, envs) as its env",
    "raw": "pass collect an object of your own whose predict calls the model's",
}


@dataclass(frozen=True, eq=False)
class SB3Policy:
    """A policy, its normalization, and what is needed to check that it belongs to a task.

    Attributes:
        predictor: the object whose `predict` takes normalized observations.
        module: the torch policy behind it.
        scaling: the normalization, as `Network.scaling`, or None.
        training_observations: evidence of a normalization that is not in `scaling`, or None if there can be none.
        checks_observation_bounds: whether the policy's observation bounds must be the task's.
        may_lack_bounds: whether an unbounded observation space may stand for a bounded one.
        is_adapted: whether `predictor` is the user's own adapter, whose spaces may differ from those of `module`.
        advice: for error messages, how to supply "statistics", and how to assert "raw" observations.
    """

    predictor: Any
    module: BasePolicy
    scaling: Array | None = None
    training_observations: TrainingObservations | None = None
    checks_observation_bounds: bool = True
    may_lack_bounds: bool = False
    is_adapted: bool = False
    advice: Mapping[str, str] = field(default_factory=lambda: _LIVE_ADVICE)

    def normalize_observation(self, observation: Any) -> Any:
        """Return one raw observation as the policy receives it."""
        return observation if self.scaling is None else normalize_observations(observation, self.scaling)

    def absorb_normalization(self, env: Env) -> tuple[SB3Policy, Env]:
        """If the outermost wrapper normalizes, return the policy with its statistics, and the env inside it."""
        if self.is_adapted or self.scaling is not None or not isinstance(env, gym.wrappers.NormalizeObservation):
            return self, env
        return replace(self, scaling=read_scaling(env), training_observations=None), env.env

    def check_task(self, env: Env) -> None:
        """Raise a `ValueError` if the policy was trained on other observations or actions than those of `env`."""
        if self.is_adapted:
            return
        if hasattr(self.module, "lstm_actor"):
            raise ValueError("the policy is recurrent, and a state dict holds only a function of the observation")
        normalizer = find_outermost_layer(env, gym.wrappers.NormalizeObservation)
        if normalizer is not None and normalizer.obs_rms.count < 1:
            raise ValueError(
                "the task's NormalizeObservation has new statistics, and a model's file does not hold those of its "
                "training. Restore its obs_rms, or pass collect the live model and the env that it was trained in"
            )
        self._check_action_space(env.action_space)
        self._check_observation_space(env.observation_space)
        if self.training_observations is not None and self.training_observations.proves_normalization:
            raise self._make_normalization_error("was trained")

    def check_transitions(self, env: Env, observations: Array, next_observations: Array, starts: Array) -> None:
        """Raise a `ValueError` if these `[rows, size]` transitions of `env` show that statistics are missing."""
        evidence = self.training_observations
        if evidence is None or not evidence.implies_normalization(observations, next_observations, starts):
            return
        # Training may have stopped at a reset, to a start that is unlike the few seen so far.
        starts = np.vstack([starts, *(np.ravel(env.reset()[0]) for _ in range(_SAMPLED_START_COUNT))])
        if evidence.implies_normalization(observations, next_observations, starts):
            finding = "keeps an observation that this task cannot give, as if it was trained"
            error = self._make_normalization_error(finding)
            if len(observations) < RELIABLE_ROW_COUNT:
                raise ValueError(f"{error}, or take at least {RELIABLE_ROW_COUNT} steps, for a reliable check")
            raise error

    def _make_normalization_error(self, finding: str) -> ValueError:
        return ValueError(
            f"the model {finding} under VecNormalize, whose statistics it lacks: {self.advice['statistics']}. "
            f"If its observations were not normalized, {self.advice['raw']}"
        )

    def _check_action_space(self, task_space: gym.Space[Any]) -> None:
        model_space = self.module.action_space
        if are_spaces_equal(model_space, task_space):
            return
        cause = "it is of another task"
        if type(model_space) is type(task_space) is gym.spaces.Box and model_space.shape == task_space.shape:
            cause = "the action bounds differ. Wrap the task as in training, as with gymnasium.wrappers.RescaleAction"
        raise ValueError(f"the model's action space is {model_space}, but the task's is {task_space}: {cause}")

    def _check_observation_space(self, task_space: Any) -> None:
        model_space: Any = self.module.observation_space
        if is_image_space(task_space) and model_space.shape != task_space.shape:
            task_space = (
                task_space
                if is_image_space_channels_first(task_space)
                else VecTransposeImage.transpose_space(task_space)
            )
        if isinstance(model_space, gym.spaces.Dict) and isinstance(task_space, gym.spaces.Dict):
            if model_space.keys() == task_space.keys():
                return
        elif are_spaces_equal(model_space, task_space):
            return
        problem = f"the model's observation space is {model_space}, but the task's is {task_space}"
        if not (isinstance(model_space, gym.spaces.Box) and isinstance(task_space, gym.spaces.Box)):
            raise ValueError(f"{problem}: it is of another task")
        if model_space.shape != task_space.shape:
            raise ValueError(f"{problem}: {_explain_shapes(model_space.shape, task_space.shape)}")
        is_unbounded = np.isinf(get_bounds(model_space)).all()
        if self.checks_observation_bounds and not (is_unbounded and self.may_lack_bounds):
            if _has_repeated_bounds(model_space, task_space):
                return
            raise ValueError(
                f"{problem}: the observation bounds differ, as under a wrapper that normalizes or rescales. Wrap the "
                f"task as in training. If the observations are the same, as between versions of an env, "
                f"{self.advice['raw']}"
            )


def find_sb3_policy(policy: object, env: Env) -> SB3Policy | None:
    """Return the policy of a model, of its `.policy`, or of an object that has one as `.model`. None for any other."""
    if isinstance(policy, SB3Policy):
        return policy
    if isinstance(policy, BasePolicy):
        return SB3Policy(policy, policy)
    model = getattr(policy, "model", policy)
    if not isinstance(model, BaseAlgorithm):
        return None
    if model is not policy and not isinstance(policy, Transferable):  # its predict may preprocess observations itself
        return SB3Policy(policy, model.policy, is_adapted=True)
    normalizers = find_normalizers(model)
    has_wrapper_statistics = any(isinstance(normalizer, gym.Wrapper) for normalizer in normalizers)
    env_normalizes = find_outermost_layer(env, gym.wrappers.NormalizeObservation) is not None
    scaling = None if has_wrapper_statistics and env_normalizes else get_network_scaling(model)
    has_trained_here = isinstance(model, OffPolicyAlgorithm) and bool(
        model.replay_buffer and model.replay_buffer.size()
    )
    is_known = has_trained_here or bool(normalizers) or model.get_vec_normalize_env() is not None
    observations = None if is_known else get_training_observations(model)
    return SB3Policy(policy, model.policy, scaling, observations, may_lack_bounds=has_wrapper_statistics)


def _explain_shapes(model_shape: tuple[int, ...], task_shape: tuple[int, ...]) -> str:
    model_size, task_size = math.prod(model_shape), math.prod(task_shape)
    if model_size > task_size and model_size % task_size == 0:
        return (
            f"it is of another task, or was trained on a frame stack. For VecFrameStack, wrap the task in Gymnasium's "
            f'FrameStackObservation(env, {model_size // task_size}, padding_type="zero") and FlattenObservation'
        )
    if model_size == task_size + 1:
        return "it is of another task, or has an added input. Wrap the task as in training, as with TimeFeatureWrapper"
    return "it is of another task"


def _has_repeated_bounds(model_space: gym.spaces.Box, task_space: gym.spaces.Box) -> bool:
    """Return whether the bounds differ only as under `VecFrameStack`, which repeats each bound consecutively."""
    model_bounds, task_bounds = get_bounds(model_space), get_bounds(task_space)
    frame_counts = (count for count in range(2, model_space.low.size + 1) if model_space.low.size % count == 0)
    return any(
        np.array_equal(model_bounds, task_bounds.reshape(2, count, -1).mT.reshape(2, -1))
        and not np.ptp(task_bounds.reshape(2, count, -1).clip(-1e30, 1e30), axis=1).any()
        for count in frame_counts
    )
