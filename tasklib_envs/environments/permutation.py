"""Isomorphic copies of a task, with permuted actions and optionally permuted states."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from tasklib_envs import validators
from tasklib_envs.adapters.model_extraction import as_mdp
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_envs.core.env import TabularEnv
from tasklib_envs.core.features import FeatureSpace
from tasklib_envs.core.mdp import TabularMDP


def relabel(task: Env | TabularMDP, states: ArrayLike | None = None, actions: ArrayLike | None = None) -> TabularMDP:
    """Permute the states and the actions of a task.

    If `states` is given, each state's only feature becomes its new index, since the original features would reveal the
    permutation.

    Args:
        task: a `TabularMDP`, or any env that `as_mdp` accepts.
        states: `[n_states]`, the original index of each new state. The default is the identity.
        actions: `[n_actions]`, the original index of each new action. The default is the identity.

    Returns:
        The permuted MDP.

    Raises:
        TypeError: `task` has no model.
        ValueError: `states` or `actions` is not a permutation.
    """
    mdp = as_mdp(task)
    old_states, old_actions = (
        _validate_permutation("states", states, mdp.n_states),
        _validate_permutation("actions", actions, mdp.n_actions),
    )
    old_pairs = (old_states[:, None] * mdp.n_actions + old_actions).ravel()
    outcomes, offsets = old_pairs, None
    if mdp.offsets is not None:
        outcome_counts = np.diff(mdp.offsets)[old_pairs]
        offsets = np.append(0, np.cumsum(outcome_counts))
        outcomes = np.arange(offsets[-1]) + (mdp.offsets[old_pairs] - offsets[:-1]).repeat(outcome_counts)
    new_states = np.argsort(old_states)
    if states is not None:
        mdp = replace(mdp, features=np.arange(mdp.n_states)[:, None], feature_space=FeatureSpace((mdp.n_states,)))
    return replace(
        mdp,
        offsets=offsets,
        probability=None if mdp.probability is None else mdp.probability[outcomes],
        next_state=new_states[mdp.next_state[outcomes]],
        reward=mdp.reward[outcomes],
        terminated=mdp.terminated[outcomes],
        succeeded=mdp.succeeded[outcomes],
        success=mdp.success[old_states],
        start_states=new_states[mdp.start_states],
        action_mask=None if mdp.action_mask is None else mdp.action_mask[np.ix_(old_states, old_actions)],
    )


class Relabelled(TabularEnv):
    """A copy of `gym.make(env_id, **params)` with randomly permuted actions and, optionally, states.

    Args:
        env_id: the id of an env that has a model.
        params: its parameters.
        order_seed: seeds the permutations. With several actions, their permutation is never the identity.
        renumber: whether to permute the states too.
        observation: "index", "features" or "vector".
        render_mode: must be None.

    Attributes:
        original_states: `[n_states]`, the original index of each state.
        original_actions: `[n_actions]`, the original index of each action.

    Raises:
        TypeError: the env has no model.
        ValueError: a parameter is invalid.
    """

    def __init__(
        self,
        env_id: str = "FrozenLake-v1",
        params: Mapping[str, Any] | None = None,
        order_seed: int = 0,
        renumber: bool = False,
        observation: str = "index",
        render_mode: str | None = None,
    ) -> None:
        mdp = as_mdp(gym.make(env_id, **(params or {})))
        rng = np.random.default_rng(validators.check_integer("order_seed", order_seed, 0))
        self.original_actions = rng.permutation(mdp.n_actions)
        while mdp.n_actions > 1 and np.array_equal(self.original_actions, np.arange(mdp.n_actions)):
            self.original_actions = rng.permutation(mdp.n_actions)
        self.original_states = rng.permutation(mdp.n_states) if renumber else np.arange(mdp.n_states)
        states = self.original_states if renumber else None
        super().__init__(relabel(mdp, states, self.original_actions), observation, render_mode)


def _validate_permutation(name: str, values: ArrayLike | None, size: int) -> Array:
    permutation = np.arange(size) if values is None else np.asarray(values)
    if (
        permutation.dtype.kind not in "iu"
        or permutation.ndim != 1
        or not np.array_equal(np.sort(permutation), np.arange(size))
    ):
        raise ValueError(f"{name}= must list each of the numbers 0 to {size - 1} once, not {permutation}")
    return permutation
