"""A tabular agent's env, with the position in the current episode and its restoration after a load."""

import json
from array import array
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from tasklib_agents.base.encoding import create_encoder
from tasklib_envs import Recorder, TabularEnv
from tasklib_envs.adapters.gymnasium_internals import get_elapsed_steps, set_elapsed_steps
from tasklib_envs.adapters.wrapper_inspection import (
    find_outermost_layer,
    invalidates_action_masks,
    list_layers,
    list_time_limit_wrappers,
)
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_envs.core.seeding import get_generator_state, reset_with_seed, set_generator_state
from tasklib_envs.evaluation.time_limits import TimeLimitEstimator
from tasklib_similarity.data.storage import to_json_value

_COMPILABLE_WRAPPERS = (TimeLimit, OrderEnforcing, PassiveEnvChecker, Recorder)


@dataclass
class CompilableEnv:
    """A `TabularEnv` under only those wrappers whose effect the compiled loop reproduces."""

    env: TabularEnv
    time_limit: TimeLimit[Any, Any] | None
    recorder: Recorder | None

    @property
    def position(self) -> tuple[int, int, int]:
        """The state index, the env's random counter, and the elapsed steps of the episode."""
        elapsed_steps = None if self.time_limit is None else get_elapsed_steps(self.time_limit)
        return self.env.state or 0, self.env.counter, elapsed_steps or 0

    @position.setter
    def position(self, position: tuple[int, int, int]) -> None:
        self.env.state, self.env.counter, elapsed_steps = position
        if self.time_limit is not None:
            set_elapsed_steps(self.time_limit, elapsed_steps)


class EnvHandle:
    """Tracks the current episode of one agent's env.

    Attributes:
        state_index: the current state, or −1 between episodes.
        reset_info: the `info` of the latest `reset`.
        pending_mask: the current state's `info["action_mask"]`, until the agent has recorded it.
        episode_actions: the actions of this episode, for envs that can only be restored by replaying them.
        is_resumed_episode: whether this episode began before a load, so that `episode_actions` lacks its first steps.
        time_limits: infers the time limit of an env that truncates its own episodes.
    """

    def __init__(self, env: Env, seed: int) -> None:
        self.encoder = create_encoder(env)
        self.env, self.seed = env, seed
        self.n_actions = int(env.action_space.n)  # type: ignore[attr-defined]
        self.first_action = int(env.action_space.start)  # type: ignore[attr-defined]
        self.state_index = -1
        self.reset_info: dict[str, Any] = {}
        self.pending_mask: Any = None
        self.uses_action_masks = not invalidates_action_masks(env)
        self.episode_actions = array("i")
        self.is_resumed_episode = False
        self.time_limits = TimeLimitEstimator(env)
        self._base_env = env.unwrapped
        self._episode_generator_state: Any = None
        self._saved_position: Any = None

    def find_compilable_env(self) -> CompilableEnv | None:
        """Return None if the compiled loop would bypass a user's wrapper or override, or human rendering."""
        *wrappers, env = layers = list_layers(self.env)
        wrapper_types = [type(wrapper) for wrapper in wrappers]
        if (
            not isinstance(env, TabularEnv)
            or not all(wrapper_type in _COMPILABLE_WRAPPERS for wrapper_type in wrapper_types)
            or len(set(wrapper_types)) < len(wrapper_types)
            or Recorder in wrapper_types[1:]
            or (type(env).step, type(env).reset) != (TabularEnv.step, TabularEnv.reset)
            or any({"step", "reset"} & vars(layer).keys() for layer in layers)
            or env.render_mode == "human"
        ):
            return None
        return self._build_compilable_env(env)

    def reset(self, seed: int | None = None) -> int:
        if not isinstance(self._base_env, TabularEnv):
            self._episode_generator_state = None if seed is not None else get_generator_state(self._base_env.np_random)
        del self.episode_actions[:]
        self.is_resumed_episode = False
        observation, self.reset_info = self.env.reset() if seed is None else reset_with_seed(self.env, seed)
        self.state_index = self.encoder.encode_observation(observation)
        self.pending_mask = self.reset_info.get("action_mask") if self.uses_action_masks else None
        return self.state_index

    def record_action_mask(self, action_masks: Array, state_index: int, mask: Any) -> None:
        """Write `mask` to `action_masks[state_index]`, and clear `pending_mask`."""
        if np.shape(mask) != (self.n_actions,):
            raise ValueError(f'info["action_mask"] needs an entry for each of {self.n_actions} actions, not {mask!r}')
        action_masks[state_index], self.pending_mask = mask, None

    def resume_episode(self) -> bool:
        """Prepare to step, even if other code has used the env since `save_position`. Return whether it was reset."""
        if self._saved_position is None:
            self.reset(self.seed)
            return True
        if self.state_index >= 0 and self._get_env_position() == self._saved_position:
            return False
        if self.state_index >= 0 and (compilable_env := self.find_compilable_env()) is not None:
            compilable_env.position = tuple(self._saved_position)
            return False
        self.reset()
        return True

    def save_position(self, is_valid: bool) -> None:
        """Record the env's position. Unless `is_valid`, as after an exception, the episode is abandoned."""
        self._saved_position = self._get_env_position()
        if not is_valid:
            self.state_index = -1

    def state_dict(self) -> dict[str, Any]:
        is_tabular_env = isinstance(self._base_env, TabularEnv)
        return {
            "row": self.state_index,
            "position": self._saved_position,
            "inner_elapsed": [get_elapsed_steps(time_limit) for time_limit in list_time_limit_wrappers(self.env)[1:]],
            "task": self._base_env.mdp.checksum if isinstance(self._base_env, TabularEnv) else None,
            "random": json.loads(json.dumps(self._episode_generator_state, default=to_json_value)),
            "actions": [] if is_tabular_env else self.episode_actions.tolist(),
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Restore the env's position in an episode. If the task differs, the next `learn` starts a new episode."""
        if saved["position"] is None:
            return
        base_env = self._base_env
        self.reset(self.seed)
        if isinstance(base_env, TabularEnv):
            is_in_range = 0 <= saved["position"][0] < base_env.mdp.n_states and 0 <= saved["row"] < self.encoder.n_rows
            is_restored = is_in_range and saved["task"] == base_env.mdp.checksum
            if is_restored:
                self.is_resumed_episode = True
                self._build_compilable_env(base_env).position, self.state_index = tuple(saved["position"]), saved["row"]
                for time_limit, elapsed_steps in zip(
                    list_time_limit_wrappers(self.env)[1:], saved.get("inner_elapsed", ()), strict=False
                ):
                    set_elapsed_steps(time_limit, elapsed_steps)
        else:
            is_restored = saved["task"] is None and self._replay_episode(saved) and self.state_index == saved["row"]
        self.pending_mask = None  # the state dict already includes this mask
        self.save_position(is_valid=is_restored)

    def _replay_episode(self, saved: dict[str, Any]) -> bool:
        if saved["random"] is not None:
            set_generator_state(self._base_env.np_random, saved["random"])
            self.reset()
        for action in saved["actions"]:
            observation, _, terminated, truncated, _ = self.env.step(action + self.first_action)
            self.episode_actions.append(action)
            self.state_index = self.encoder.encode_observation(observation)
            if terminated or truncated:
                return False
        return True

    def _build_compilable_env(self, env: TabularEnv) -> CompilableEnv:
        return CompilableEnv(env, find_outermost_layer(self.env, TimeLimit), find_outermost_layer(self.env, Recorder))

    def _get_env_position(self) -> list[Any]:
        if isinstance(self._base_env, TabularEnv):
            return list(self._build_compilable_env(self._base_env).position)
        time_limit = find_outermost_layer(self.env, TimeLimit)
        elapsed_steps = None if time_limit is None else get_elapsed_steps(time_limit)
        return [json.dumps(get_generator_state(self._base_env.np_random), default=to_json_value), elapsed_steps]
