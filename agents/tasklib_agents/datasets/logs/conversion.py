"""The state dict of logged transitions."""

from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike

from tasklib_agents.base.experience_log import ExperienceLog
from tasklib_agents.datasets.logs.arrays import read_log_arrays
from tasklib_agents.datasets.logs.conventions import Convention
from tasklib_agents.datasets.logs.episodes import LoggedEpisodes, split_episodes
from tasklib_agents.datasets.network_policy import clone_policy
from tasklib_agents.datasets.step_log import MAX_STORED_STEPS, StepLog, describe_steps, make_experience_log
from tasklib_agents.datasets.tabular import add_optimal_values
from tasklib_envs import validators
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_similarity.data.continuous import ContinuousData
from tasklib_similarity.data.continuous_spaces import ContinuousSpaces
from tasklib_similarity.data.steps import Steps, select_evenly_spaced
from tasklib_similarity.exceptions import ModelValidationError

_CONVENTIONS_BY_MODE = {
    "next_step": [Convention.NEXT_STEP_AUTORESET],
    "same_step": [Convention.SAME_STEP_AUTORESET],
    "disabled": [Convention.FINAL_OBSERVATION, Convention.REPEATED_OBSERVATION],
}


def from_log(
    env: Env,
    observations: Any,
    actions: ArrayLike,
    rewards: ArrayLike,
    next_observations: Any,
    terminated: ArrayLike,
    truncated: ArrayLike | None = None,
    *,
    autoreset_mode: AutoresetMode | str | None = None,
) -> dict[str, Any]:
    """Return the state dict of logged transitions. It takes no step in `env`.

    Each array has the leading shape `[rows]`, or `[steps, envs]` as a vector env returns it. Flat rows may be
    chronological, interleaved from parallel envs, shuffled or incomplete. Resets are never stored as transitions.

    Args:
        env: one Gymnasium env, which gives the task's spaces and its `TimeLimit`.
        observations, actions, rewards, next_observations: the values that `env.step` took and returned.
        terminated: true where the task itself ended an episode.
        truncated: true where a time limit did. If it is omitted, truncations are inferred.
        autoreset_mode: "next_step" if the row after an episode's end only resets, "same_step" if that end has the
            reset observation as its next observation, or "disabled" if neither. By default it is detected.

    Returns:
        A state dict. A finite task's policy is the optimal one for the logged transitions. A continuous task's is a
        network fitted to the logged actions, and "policy_agreement" is the fraction of held-out ones it reproduces.

    Raises:
        TypeError: the spaces of `env` have no state dict.
        ValueError: a value is invalid or far outside its space, or resets cannot be distinguished from steps.
    """
    arrays = observations, actions, rewards, next_observations, terminated, truncated
    state = describe_log(env, *arrays, autoreset_mode=autoreset_mode)
    state["agent"] = "log"
    if "transitions" in state:
        return add_optimal_values(state)
    return state | clone_policy(ContinuousSpaces.from_state_dict(state), state["observations"], state["actions"])


def describe_log(env: Env, *arrays: Any, autoreset_mode: AutoresetMode | str | None = None) -> dict[str, Any]:
    """Return a state dict without values or a policy. `arrays` are the six of `from_log`."""
    if isinstance(autoreset_mode, AutoresetMode):
        autoreset_mode = autoreset_mode.name.lower()
    conventions = list(Convention)
    if autoreset_mode is not None:
        conventions = validators.resolve_choice("autoreset_mode", autoreset_mode, _CONVENTIONS_BY_MODE)
    experience = make_experience_log(env)
    encoder = None if isinstance(experience, StepLog) else experience.encoder
    episodes = split_episodes(env, read_log_arrays(env, encoder, *arrays), conventions)
    if not episodes.steps.step_count:
        raise ValueError("the log has no transitions: every row is a reset, or lacks its final observation")
    if isinstance(experience, StepLog):
        return _describe_continuous_episodes(env, experience.spaces, episodes)
    return _describe_finite_episodes(experience, episodes)


def _describe_finite_episodes(experience: ExperienceLog, episodes: LoggedEpisodes) -> dict[str, Any]:
    columns = (column.tolist() for column in episodes.steps)
    for state, action, reward, next_state, terminated in zip(*columns, strict=True):
        experience.count_transition(state, action, next_state, terminated, reward)
    experience.time_limits = episodes.time_limits
    return experience.state_dict() | {"starts": np.bincount(episodes.starts, minlength=experience.encoder.n_rows)}


def _describe_continuous_episodes(env: Env, spaces: ContinuousSpaces, episodes: LoggedEpisodes) -> dict[str, Any]:
    stored_rows = select_evenly_spaced(episodes.steps.step_count, MAX_STORED_STEPS)
    steps, is_estimated = episodes.steps.select(stored_rows), ~episodes.has_next_observation[stored_rows]
    if is_estimated.any():
        _estimate_final_observations(spaces, steps, is_estimated)
    state = describe_steps(env, steps, episodes.starts, episodes.time_limits) | {"steps": episodes.steps.step_count}
    return state | ({"next_observation_estimated": is_estimated} if is_estimated.any() else {})


def _estimate_final_observations(spaces: ContinuousSpaces, steps: Steps, is_estimated: Array) -> None:
    """Fill in the missing final observations, in place, from a model of the other steps."""
    from tasklib_similarity.dynamics.continuous.kernel_model import (
        KernelDynamicsModel,  # imports scikit-learn, which is slow
    )

    complete_steps = steps.select(~is_estimated)
    with suppress(ModelValidationError):
        model = KernelDynamicsModel(ContinuousData.from_steps(spaces, complete_steps, steps.observations[:1]), {})
        outcome = model.step(steps.observations[is_estimated], steps.actions[is_estimated])
        steps.next_observations[is_estimated] = outcome.states
