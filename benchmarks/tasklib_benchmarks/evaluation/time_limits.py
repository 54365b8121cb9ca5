"""Finding the time limit that an env applies. Its wrappers may not declare it: MiniGrid truncates by itself."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tasklib_benchmarks.evaluation.state_indices import get_first_value, get_state_index
from tasklib_benchmarks.evaluation.trivial_policies import RandomPolicy, make_trivial_policies
from tasklib_envs import TabularEnv, TabularMDP, episode_statistics, solve
from tasklib_envs.adapters.wrapper_inspection import (
    DEFAULT_EPISODE_LIMIT,
    get_episode_limit,
    has_gymnasium_step,
    list_layers,
)
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_envs.evaluation.episodes import Episode, run_episodes
from tasklib_envs.evaluation.policy_runner import Policy
from tasklib_envs.evaluation.time_limits import TimeLimitEstimator

MAX_UNDECLARED_LIMIT = 50_000  # An episode of this many steps without truncation shows that an env has no time limit.
# In an env with a model, each probe policy runs until it reaches one of these counts.
_PROBE_EPISODES, _PROBE_STEPS, _PROBE_TRUNCATIONS = 200, 5000, 3
_NEGLIGIBLE_PROBABILITY = 1e-6
_KNOWN_WRAPPER_PACKAGES = ("gymnasium.", "tasklib_envs.")

_truncation_cache: dict[tuple[type, str], bool | None] = {}


class EpisodeHorizon:
    """Interrupts episodes at `DEFAULT_EPISODE_LIMIT`, but only once `env` is shown not to truncate them.

    Nothing is probed until an episode outlasts the declared or default limit. The probe uses trivial policies, so that
    the horizon does not depend on the policy that is evaluated.

    Args:
        env: an env that is used only for evaluation.
        time_limit: the horizon, if it is already known.
    """

    def __init__(self, env: Env, time_limit: int | None = None) -> None:
        self._env = env
        self._max_steps = time_limit or get_episode_limit(env)
        self._fallback_steps = max(self._max_steps, DEFAULT_EPISODE_LIMIT)
        self._is_probed = self._is_decided = time_limit is not None

    def run_episode(self, env: Env, policy: Policy, seed: int) -> Episode:
        """Roll out `policy` in `env`, which is this horizon's env or a wrapper of it."""
        (episode,) = run_episodes(env, policy, [seed], self._max_steps)
        if not episode.is_complete and not self._is_probed:
            truncates = _detect_truncation(self._env)
            self._is_probed, self._is_decided = True, truncates is not None
            self._max_steps = max(self._fallback_steps, 0 if truncates is False else MAX_UNDECLARED_LIMIT)
            if self._max_steps > episode.length:
                (episode,) = run_episodes(env, policy, [seed], self._max_steps)
        if self._is_decided or episode.length <= self._fallback_steps:
            return episode
        # Every trivial policy terminates early, so only this policy's episode can show a time limit.
        if episode.truncated:
            self._is_decided = True
            return episode
        if not episode.terminated:
            self._is_decided, self._max_steps = True, self._fallback_steps
        elif self._limit_after_termination is not None:
            return episode
        return Episode(episode.rewards[: self._fallback_steps], terminated=False, truncated=False)

    @cached_property
    def _limit_after_termination(self) -> int | None:
        return _find_limit_past_termination(self._env)


def find_model_time_limit(env: Env, mdp: TabularMDP, make_env: Callable[[], Env]) -> int | None:
    """Return the horizon of an env with the model `mdp`, or None if its truncations are not at one episode length.

    Args:
        env: the env, which is not stepped.
        mdp: its model.
        make_env: returns an equal env that may be stepped.
    """
    if _is_truncated_only_by_wrapper(env):
        return get_episode_limit(env)
    env = make_env()
    estimator = TimeLimitEstimator(env)
    max_steps = min(estimator.declared_limit or MAX_UNDECLARED_LIMIT, MAX_UNDECLARED_LIMIT)
    survival_actions = solve(replace(mdp, reward=(~mdp.terminated).astype(float))).policy
    for policy in (_TablePolicy(env, survival_actions), RandomPolicy(env.action_space)):
        step_count = truncation_count = 0
        for seed in range(_PROBE_EPISODES):
            (episode,) = run_episodes(env, policy, [seed], max_steps)
            estimator.add_episode(episode.length, episode.truncated)
            step_count += episode.length
            truncation_count += episode.truncated
            if step_count >= _PROBE_STEPS or truncation_count >= _PROBE_TRUNCATIONS:
                break
    if estimator.truncation_counts:
        return estimator.limit if list(estimator.truncation_counts) == [estimator.max_length] else None
    if estimator.declared_limit is not None or estimator.max_length == max_steps:
        return get_episode_limit(env)
    length_at_limit, length_past_limit = (
        episode_statistics(mdp, survival_actions, DEFAULT_EPISODE_LIMIT + extra).length for extra in (0, 1)
    )
    if (
        length_past_limit - length_at_limit < _NEGLIGIBLE_PROBABILITY
    ):  # No policy reaches step 1,001, so a longer limit has no effect.
        return DEFAULT_EPISODE_LIMIT
    return _find_limit_past_termination(env) or DEFAULT_EPISODE_LIMIT


@dataclass(frozen=True)
class _TablePolicy:
    env: Env
    actions: Array

    def predict(self, observation: Any) -> tuple[int, None]:
        return self.actions[get_state_index(self.env, observation)] + get_first_value(self.env.action_space), None


def _is_truncated_only_by_wrapper(env: Env) -> bool:
    """Whether `TimeLimit` is the only source of truncations in an env that has a model."""
    *wrappers, base_env = list_layers(env)
    has_known_wrappers = all(type(wrapper).__module__.startswith(_KNOWN_WRAPPER_PACKAGES) for wrapper in wrappers)
    return has_known_wrappers and (isinstance(base_env, TabularEnv) or has_gymnasium_step(base_env))


def _detect_truncation(env: Env) -> bool | None:
    """Return whether `env` truncates long episodes, or None if all trivial policies end their episodes early."""
    key = type(env.unwrapped), repr(env.spec)
    if env.spec is None or key not in _truncation_cache:
        results = (_detect_truncation_with_policy(env, policy) for policy in make_trivial_policies(env.action_space))
        _truncation_cache[key] = next((result for result in results if result is not None), None)
    return _truncation_cache[key]


def _detect_truncation_with_policy(env: Env, policy: Policy) -> bool | None:
    with suppress(Exception):  # An env may refuse actions that no agent takes.
        (episode,) = run_episodes(env, policy, [0], MAX_UNDECLARED_LIMIT)
        if episode.length > DEFAULT_EPISODE_LIMIT and (episode.truncated or not episode.terminated):
            return episode.truncated
    return None


def _find_limit_past_termination(env: Env) -> int | None:
    """Return the step at which `env` truncates if it is stepped past termination, or None if it never does.

    Gymnasium leaves such steps undefined, so this is the last resort, and an env may refuse them. It is then not shown
    to have no limit, and the result is `MAX_UNDECLARED_LIMIT`.
    """
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            policy = RandomPolicy(env.action_space)
            (episode,) = run_episodes(env, policy, [0], MAX_UNDECLARED_LIMIT, ignore_termination=True)
    except Exception:
        return MAX_UNDECLARED_LIMIT
    if not episode.truncated:
        return None
    return episode.length if episode.length > DEFAULT_EPISODE_LIMIT else MAX_UNDECLARED_LIMIT
