"""The action masks that an agent is evaluated with: the task's, or those of a wrapper that the agent added."""

import io
import pickle
from collections import deque
from collections.abc import Mapping
from itertools import takewhile
from typing import Any, SupportsFloat

import cloudpickle
import gymnasium as gym
import numpy as np

from tasklib_benchmarks.evaluation.state_indices import get_state_index
from tasklib_benchmarks.evaluation.trivial_policies import RandomPolicy
from tasklib_envs import Recorder, TabularMDP
from tasklib_envs.adapters.wrapper_inspection import DEFAULT_EPISODE_LIMIT, list_layers
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_envs.evaluation.episodes import run_episodes
from tasklib_envs.solvers.graph_search import find_reachable_states

_STEPS_BETWEEN_CHECKS, _MAX_WALK_STEPS = 500, 100_000


def find_mask_wrapper(agent: object) -> gym.Wrapper[Any, Any, Any, Any] | None:
    """Return the wrapper with `action_masks`, such as an `ActionMasker`, that `agent` put around its training env."""
    env = getattr(agent, "env", None) or getattr(getattr(agent, "model", None), "env", None)
    if not isinstance(env, gym.Env):
        env = next(iter(getattr(env, "envs", ())), None)  # stable-baselines3 keeps a vector env.
    layers = list_layers(env) if isinstance(env, gym.Env) else []
    agent_layers = list(takewhile(lambda layer: not isinstance(layer, Recorder), layers))
    if len(agent_layers) == len(layers):  # Without the recorder, the agent's wrappers cannot be told from the task's.
        return None
    return next((layer for layer in agent_layers if callable(getattr(layer, "action_masks", None))), None)


def copy_mask_wrapper(wrapper: gym.Wrapper[Any, Any, Any, Any], env: Env) -> Env:
    """Return `env`, with its own rewards, in a copy of `wrapper`.

    A mask function may be a closure over the training env, so every reference to that env is replaced in the copy.
    """
    last_reward: deque[SupportsFloat] = deque(maxlen=1)

    def record_reward(reward: SupportsFloat) -> SupportsFloat:
        last_reward.append(reward)
        return reward

    inner_env = gym.wrappers.TransformReward(env, record_reward)
    replacements: dict[int, Env] = {id(layer): inner_env for layer in list_layers(wrapper.env)}
    replacements[id(wrapper.unwrapped)] = env.unwrapped
    _ReplacingPickler(buffer := io.BytesIO(), replacements).dump(wrapper)
    wrapper_copy = _ReplacingUnpickler(io.BytesIO(buffer.getvalue()), replacements).load()
    wrapper_copy.env = inner_env
    return gym.wrappers.TransformReward(wrapper_copy, lambda _: last_reward[0])


def tabulate_action_masks(env: Env, mdp: TabularMDP) -> Array | None:
    """Return the `[n_states, n_actions]` masks that a random walk in `env` observes.

    Returns None if a state showed two different masks, or if the mask of a reachable state remains unknown.
    """
    walk, step_count = _MaskRecordingPolicy(env, mdp), 0
    has_mask_method = any(hasattr(layer, "action_masks") for layer in list_layers(env))
    for max_steps in range(_STEPS_BETWEEN_CHECKS, _MAX_WALK_STEPS + 1, _STEPS_BETWEEN_CHECKS):
        while step_count < max_steps:
            step_count += run_episodes(env, walk, [step_count], DEFAULT_EPISODE_LIMIT)[0].length
        if not walk.is_consistent:
            return None
        if not has_mask_method and not walk.differs_from_model:  # The model has the masks of `info` for every state.
            return walk.masks
        executable = walk.masks | (mdp.slip > 0)
        if walk.visited[find_reachable_states(mdp, executable)[0]].all():
            return walk.masks
    return None


class _MaskRecordingPolicy:
    """A random policy that writes each mask that it receives over the model's mask for that state."""

    def __init__(self, env: Env, mdp: TabularMDP) -> None:
        self._env, self._policy = env, RandomPolicy(env.action_space)
        self.masks = np.ones((mdp.n_states, mdp.n_actions), bool)
        if mdp.action_mask is not None:
            self.masks &= mdp.action_mask
        self.visited = np.zeros(mdp.n_states, bool)
        self.is_consistent, self.differs_from_model = True, False

    def predict(self, observation: Any, action_masks: Array | None = None) -> tuple[Any, None]:
        state = get_state_index(self._env, observation)
        if action_masks is not None and action_masks.any() and (action_masks != self.masks[state]).any():
            self.is_consistent &= not self.visited[state]
            self.masks[state], self.differs_from_model = action_masks, True
        self.visited[state] = True
        return self._policy.predict(observation, action_masks)


class _ReplacingPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, replacements: Mapping[int, object]) -> None:
        super().__init__(file)
        self._replacements = replacements

    def persistent_id(self, value: object) -> int | None:
        return id(value) if id(value) in self._replacements else None


class _ReplacingUnpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, replacements: Mapping[int, object]) -> None:
        super().__init__(file)
        self._replacements = replacements

    def persistent_load(self, object_id: int) -> object:
        return self._replacements[object_id]
