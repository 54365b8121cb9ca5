"""The policies that need no learning: constant actions and uniform random actions."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from tasklib_envs.arrays import Array

_MAX_CONSTANT_POLICIES = 32


@dataclass(frozen=True)
class ConstantPolicy:
    """Takes `action`, or the first legal action where `action` is masked."""

    action_space: gym.Space[Any]
    action: Any

    def predict(self, observation: object, action_masks: Array | None = None) -> tuple[Any, None]:
        space = self.action_space
        if action_masks is None or not isinstance(space, gym.spaces.Discrete):
            return self.action, None
        return self.action if action_masks[self.action - space.start] else space.start + action_masks.argmax(), None


class RandomPolicy:
    """Samples uniformly among the legal actions, from a generator of its own."""

    def __init__(self, action_space: gym.Space[Any]) -> None:
        self._action_space = deepcopy(action_space)
        self._action_space.seed(0)

    def predict(self, observation: object, action_masks: Array | None = None) -> tuple[Any, None]:
        return self._action_space.sample(None if action_masks is None else action_masks.astype(np.int8)), None


def make_trivial_policies(action_space: gym.Space[Any]) -> list[ConstantPolicy | RandomPolicy]:
    """Return the constant policies, and last the random one. A Box's constants are its center and its bounds."""
    actions: list[Any] = []
    if isinstance(action_space, gym.spaces.Discrete):
        actions = [action_space.start + index for index in range(min(action_space.n, _MAX_CONSTANT_POLICIES))]
    elif isinstance(action_space, gym.spaces.Box) and action_space.is_bounded():
        low, high = action_space.low, action_space.high
        actions = [(low / 2 + high / 2).astype(action_space.dtype), low.copy(), high.copy()]
    return [*(ConstantPolicy(action_space, action) for action in actions), RandomPolicy(action_space)]
