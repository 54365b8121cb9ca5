"""Recording the transitions of a continuous task."""

from typing import Any

import gymnasium as gym
import numpy as np

from tasklib_agents.base.experience import describe_task, describe_time_limit
from tasklib_agents.base.experience_log import ExperienceLog
from tasklib_agents.base.transition_logger import TransitionLogger
from tasklib_agents.datasets.recorded_spaces import has_float_parts
from tasklib_envs import TabularEnv
from tasklib_envs.aliases import Env, Info
from tasklib_envs.arrays import Array
from tasklib_envs.evaluation.time_limits import TimeLimitEstimator
from tasklib_similarity.data.continuous_spaces import ContinuousSpaces
from tasklib_similarity.data.steps import Steps, select_evenly_spaced
from tasklib_similarity.data.task_kind import TaskKind, detect_env_kind

MAX_STORED_STEPS = 20_000  # steps, and starts


class StepLog(TransitionLogger):
    """Records the transitions of any agent. `state_dict()` has every key of a state dict except the policy.

    Beyond `MAX_STORED_STEPS` steps, it retains a uniform sample of the whole run.
    """

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.spaces = ContinuousSpaces.from_spaces(env.observation_space, env.action_space)
        self.n_steps = 0
        self._rows: list[tuple[Any, ...]] = []
        self._starts: list[Array] = []
        self._observation = np.empty(0)
        self._sampler = np.random.default_rng(0)

    def record_start(self, observation: Any, info: Info) -> None:
        self._observation = np.array(observation, float).ravel()
        if len(self._starts) < MAX_STORED_STEPS:
            self._starts.append(self._observation)

    def record_step(self, action: Any, observation: Any, reward: float, terminated: bool, info: Info) -> None:
        applied_action = self.spaces.clip_actions(from_env_actions(self.action_space, [action]))[0]
        previous_observation, self._observation = self._observation, np.array(observation, float).ravel()
        if not np.isfinite(self._observation.sum() + reward):
            raise ValueError(f"the env's step {self.n_steps} gave the observation {observation} and reward {reward}")
        row = previous_observation, applied_action, reward, self._observation, terminated
        self.n_steps += 1
        if len(self._rows) < MAX_STORED_STEPS:
            self._rows.append(row)
        elif (index := self._sampler.integers(self.n_steps)) < MAX_STORED_STEPS:  # reservoir sampling
            self._rows[index] = row

    def restore(self, steps: Steps, starts: Array, n_steps: int) -> None:
        self._rows, self._starts, self.n_steps = list(zip(*steps, strict=True)), list(starts), n_steps

    @property
    def steps(self) -> Steps:
        if not self._rows:
            return create_empty_steps(self.spaces)
        return Steps(*map(np.array, zip(*self._rows, strict=True)))

    @property
    def starts(self) -> Array:
        return np.reshape(self._starts, (-1, len(self.spaces.observation_low)))

    def state_dict(self) -> dict[str, Any]:
        return describe_steps(self.env, self.steps, self.starts, self.time_limits) | {"steps": self.n_steps}


def make_experience_log(env: Env) -> StepLog | ExperienceLog:
    """Wrap `env` in the recorder for its kind of task. Raises a `TypeError` if its spaces have no state dict."""
    if not isinstance(env, gym.Env):
        raise TypeError(f"expected one Gymnasium env, such as gym.make() returns, not a {type(env).__name__}")
    if detect_env_kind(env) is TaskKind.CONTINUOUS:
        return StepLog(env)
    if has_float_parts(env.observation_space) and not isinstance(env.unwrapped, TabularEnv):
        raise TypeError(
            f"the observations {env.observation_space} hold floats in several parts: "
            "wrap the env in gymnasium.wrappers.FlattenObservation"
        )
    if not isinstance(env.action_space, gym.spaces.Discrete):
        raise TypeError(
            f"the actions {env.action_space} have no state dict with the observations {env.observation_space}: "
            "actions must be Discrete, unless both spaces are float Boxes"
        )
    return ExperienceLog(env)


def create_empty_steps(spaces: ContinuousSpaces) -> Steps:
    states = np.empty((0, len(spaces.observation_low)))
    actions = np.empty((0, *spaces.action_shape), int if spaces.n_discrete_actions else float)
    return Steps(states, actions, np.empty(0), states, np.empty(0, bool))


def describe_steps(env: Env, steps: Steps, starts: Array, time_limits: TimeLimitEstimator) -> dict[str, Any]:
    """Return a continuous task's state dict, with no policy."""
    return {
        **ContinuousSpaces.from_spaces(env.observation_space, env.action_space).state_dict(),
        **steps.subsample(MAX_STORED_STEPS)._asdict(),
        "start_observations": starts[select_evenly_spaced(len(starts), MAX_STORED_STEPS)],
        "policy": None,
        "task": describe_task(env),
        **describe_time_limit(time_limits),
        "steps": steps.step_count,
    }


def from_env_actions(space: gym.Space[Any], actions: Any) -> Array:
    """Convert a batch of env actions to `[n]` indices from 0, or to `[n, action_size]` floats."""
    if isinstance(space, gym.spaces.Discrete):
        return np.asarray(np.array(actions, int).reshape(len(actions)) - int(space.start))
    return np.array(actions, float).reshape(len(actions), -1)


def to_env_actions(space: gym.Space[Any], actions: Array) -> Array:
    """Convert a batch of actions to the env's offset, shape and dtype, which inverts `from_env_actions`."""
    if isinstance(space, gym.spaces.Discrete):
        return actions + int(space.start)
    return actions.reshape(len(actions), *space.shape or ()).astype(space.dtype)
