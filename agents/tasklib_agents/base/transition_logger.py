"""The base of the wrappers that record an agent's transitions."""

from abc import ABC, abstractmethod
from typing import Any, SupportsFloat

import gymnasium as gym

from tasklib_envs.adapters.wrapper_inspection import find_outermost_layer
from tasklib_envs.aliases import Env, Info
from tasklib_envs.evaluation.time_limits import TimeLimitEstimator


class TransitionLogger(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs, ABC):
    """Separates starts from transitions, also where an `Autoreset` wrapper resets within `step`.

    Attributes:
        time_limits: infers the env's time limit from the episodes so far.
    """

    only_watches = True

    def __init__(self, env: Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self.time_limits = TimeLimitEstimator(env)
        self._has_autoreset = find_outermost_layer(env, gym.wrappers.Autoreset) is not None
        self._episode_length, self._next_step_resets = 0, False

    @abstractmethod
    def record_start(self, observation: Any, info: Info) -> None:
        """Record the first observation of an episode.

        Args:
            observation: the result of `reset`.
            info: the info dict that came with it.
        """

    @abstractmethod
    def record_step(self, action: Any, observation: Any, reward: float, terminated: bool, info: Info) -> None:
        """Record a transition from the previous observation to `observation`.

        Args:
            action: the action that was passed to `step`.
            observation: the next observation.
            reward: the step's reward.
            terminated: the step's termination flag.
            info: the step's info dict.
        """

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._start_episode(observation, info)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        observation, reward, terminated, truncated, info = result = self.env.step(action)
        if self._next_step_resets:
            self._start_episode(observation, info)
            return result
        self.record_step(action, observation, float(reward), bool(terminated), info)
        self._episode_length += 1
        self.time_limits.add_episode(self._episode_length, bool(truncated))
        self._next_step_resets = self._has_autoreset and bool(terminated or truncated)
        return result

    def _start_episode(self, observation: Any, info: Info) -> None:
        self._episode_length, self._next_step_resets = 0, False
        self.record_start(observation, info)


class TimeLimitLogger(TransitionLogger):
    """Infers the env's time limit, and records no transitions."""

    def record_start(self, observation: Any, info: Info) -> None:
        pass

    def record_step(self, action: Any, observation: Any, reward: float, terminated: bool, info: Info) -> None:
        pass
