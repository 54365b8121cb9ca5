"""Extraction of the per-state action masks of an env that has a transition model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tasklib_envs.adapters.wrapper_inspection import has_gymnasium_step
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_envs.core.mdp import TabularMDP

_ATTEMPTS_FACTOR = 30  # an outcome of probability p gets 30 / p attempts, so it is missed with probability < 1e-13
_MAX_ATTEMPTS = 100_000


def extract_action_masks(
    env: Any, mdp: TabularMDP, copy_env: Callable[[Env, np.random.Generator], Env]
) -> Array | None:
    """Return the `[n_states, n_actions]` action masks, or None if `env` gives no `info["action_mask"]`.

    `env` is reset, so the caller must pass a copy. `copy_env(env, rng)` must return a reseeded copy of its argument.
    """
    if "action_mask" not in env.reset(seed=0)[1]:
        return None
    first_state, first_action = int(env.observation_space.start), int(env.action_space.start)
    if has_gymnasium_step(env):  # Taxi is the only such env, and it computes the mask of any state
        return np.array([env.action_mask(state) for state in range(mdp.n_states)], bool)

    # Other envs report only the current state's mask, so copies visit each state that legal actions reach.
    masks = np.ones((mdp.n_states, mdp.n_actions), bool)
    visited: set[int] = set()
    frontier: list[tuple[int, Env]] = []
    rng = np.random.default_rng(0)

    def visit_state(expected_state: int, probability: float, origin_env: Env, action: int | None) -> None:
        """Step copies of `origin_env` (reset them if `action` is None) until one is in `expected_state`."""
        for _ in range(min(int(_ATTEMPTS_FACTOR / probability), _MAX_ATTEMPTS)):
            if expected_state in visited:
                return
            env_copy = copy_env(origin_env, rng)
            observation, *_, info = env_copy.reset() if action is None else env_copy.step(action + first_action)
            if (state := int(observation) - first_state) not in visited:
                visited.add(state)
                masks[state] = info.get("action_mask", True)
                frontier.append((state, env_copy))
        if expected_state not in visited:
            raise ValueError(
                f"{env} never reached state {expected_state}, which its P lists as reachable, "
                "so the action mask of that state is unknown"
            )

    for start, probability in zip(mdp.start_states.tolist(), mdp.start[mdp.start_states], strict=True):
        visit_state(start, probability, env, None)
    while frontier:
        state, env_in_state = frontier.pop()
        for action in np.flatnonzero(masks[state]).tolist():
            for probability, next_state, _, terminated in mdp.get_outcomes(state, action):
                if not terminated:
                    visit_state(next_state, probability, env_in_state, action)
    return masks
