"""The policy interface, and calling `predict` with the optional arguments that it declares."""

import inspect
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from tasklib_envs.arrays import Array


class Policy(Protocol):
    """An object with stable-baselines3's `predict`, such as any tasklib agent."""

    def predict(self, observation: Any, /) -> Any:
        """Select an action.

        The method may also declare `deterministic`, `state`, `episode_start` and sb3-contrib's `action_masks`, and
        then receives them.

        Args:
            observation: one observation, as the env returned it.

        Returns:
            The action, or the action and the next recurrent state.
        """


class PolicyRunner:
    """Selects a policy's deterministic actions within an episode, with its recurrent state and the action masks.

    Args:
        policy: an object whose `predict(observation)` returns an action or `(action, state)`. It receives those of
            stable-baselines3's and sb3-contrib's arguments `deterministic`, `state`, `episode_start` and
            `action_masks` that it declares.

    Attributes:
        accepts_action_masks: whether `predict` has the parameter `action_masks`.
        state: the recurrent state that the last call of `predict` returned, or None.
    """

    def __init__(self, policy: Any) -> None:
        self._predict = policy.predict
        parameters = _get_parameters(getattr(policy.predict, "__func__", policy.predict))
        accepts_any_keyword = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        self._options = {"deterministic": True} if accepts_any_keyword or "deterministic" in parameters else {}
        self._accepts_state = accepts_any_keyword or "state" in parameters
        self._declares_state = "state" in parameters
        self._declares_episode_start = "episode_start" in parameters
        self.accepts_action_masks = "action_masks" in parameters
        self.reset()

    def reset(self) -> None:
        """Start a new episode."""
        self.state: Any = None
        self._is_episode_start = True

    def select_action(self, observation: Any, action_mask: Array | None = None) -> Any:
        """Return the policy's action, and advance its recurrent state.

        Args:
            observation: one observation, as the env returned it.
            action_mask: `[actions]`, true for the legal actions, or None if all are legal.
        """
        options: dict[str, Any] = dict(self._options)
        if self._declares_state or (self._accepts_state and self.state is not None):
            options["state"] = self.state
        if self._declares_episode_start:
            options["episode_start"] = np.array([self._is_episode_start])
        if self.accepts_action_masks and action_mask is not None:
            options["action_masks"] = action_mask
        prediction = self._predict(observation, **options)
        self._is_episode_start = False
        if not isinstance(prediction, tuple):
            return prediction
        self.state = prediction[-1] if self._accepts_state and len(prediction) > 1 else None
        return prediction[0]


def _get_parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Return the parameters of `function`. Those of a plain function are cached, since episodes may be short."""
    return (_get_cached_signature if inspect.isfunction(function) else inspect.signature)(function).parameters


_get_cached_signature = lru_cache(maxsize=16)(inspect.signature)
