"""The action mask of an env's current state."""

import gymnasium as gym
import numpy as np

from tasklib_envs.adapters.wrapper_inspection import invalidates_action_masks, list_layers
from tasklib_envs.aliases import Env, Info
from tasklib_envs.arrays import Array


class ActionMaskReader:
    """Reads masks from sb3-contrib's `env.action_masks()`, or else from Gymnasium's `info["action_mask"]`.

    A mask that comes from below a wrapper that changes the actions does not describe `env`, and is ignored.
    """

    def __init__(self, env: Env) -> None:
        is_discrete = isinstance(env.action_space, gym.spaces.Discrete)
        self._reads_info = is_discrete and not invalidates_action_masks(env)
        self._get_masks = None
        for layer in list_layers(env) if is_discrete else ():
            self._get_masks = getattr(layer, "action_masks", None)
            if self._get_masks is not None or isinstance(layer, gym.ActionWrapper):
                break

    def read_mask(self, info: Info) -> Array | None:
        """Return the boolean `[actions]` mask of the state that `info` came with, or None if the env has no masks."""
        if callable(self._get_masks):
            return np.array(self._get_masks(), bool)
        return np.array(info["action_mask"], bool) if self._reads_info and "action_mask" in info else None
