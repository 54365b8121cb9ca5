"""The compiled and the Python learning loop. Both call the rule's `act` and `update` in the same order."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tasklib_agents.base.rule import Rule
from tasklib_envs.adapters.gymnasium_internals import get_max_episode_steps
from tasklib_envs.arrays import Array
from tasklib_envs.compiled import as_int, inline, kernel, specialize_kernel
from tasklib_envs.core.sampling import Tables, counter_to_uniform, draw_outcome, draw_start
from tasklib_envs.wrappers.recorder import EPISODE_DTYPE, UNREACHABLE_STEP
from tasklib_similarity.data.graph import TransitionGraph

if TYPE_CHECKING:
    from tasklib_agents.base.env_handle import CompilableEnv, EnvHandle

_NO_ACTION, _PAUSE, _INVALID_REWARD = -1, -2, -3


class LearnerState(NamedTuple):
    """A learning rule, and the statistics that every agent records.

    Attributes:
        rule: selects the actions and learns from the transitions.
        experience: the count and mean reward of each observed transition.
        start_counts: `[n_states]`, the number of episodes that started in each state.
        action_mask: `[n_states, n_actions]`, each state's latest action mask. It has no rows until the env gives one.
    """

    rule: Rule
    experience: TransitionGraph
    start_counts: Array
    action_mask: Array


def run_compiled_loop(
    learner: LearnerState, env_handle: EnvHandle, compilable_env: CompilableEnv, count_buffer: Array, max_steps: int
) -> tuple[int, bool]:
    """Take up to `max_steps` steps in compiled code. Return the step count, and whether the rule requested a pause."""
    env, recorder = compilable_env.env, compilable_env.recorder
    state, counter, elapsed_steps = compilable_env.position
    episodes = np.empty(max_steps, EPISODE_DTYPE)
    max_episode_steps = (
        UNREACHABLE_STEP if compilable_env.time_limit is None else get_max_episode_steps(compilable_env.time_limit)
    )
    total_reward = 0.0 if recorder is None else recorder.reward
    step_count, paused, state, next_counter, elapsed_steps, total_reward, episode_count = _run_steps(
        learner.rule,
        learner.start_counts,
        learner.action_mask,
        count_buffer,
        env.mdp.tables,
        env.mdp.slip,
        max_episode_steps,
        max_steps,
        state,
        np.uint64(counter),
        elapsed_steps,
        total_reward,
        episodes,
    )
    compilable_env.position = state, int(next_counter), elapsed_steps
    env_handle.state_index = state
    if recorder is not None:
        recorder.add_steps(step_count, total_reward, episodes[:episode_count])
    return step_count, paused


@kernel
def _run_steps(
    rule: Rule,
    start_counts: Array,
    action_mask: Array,
    count_buffer: Array,
    tables: Tables,
    slip: float,
    max_episode_steps: int,
    max_steps: int,
    state: int,
    counter: np.uint64,
    elapsed_steps: int,
    total_reward: float,
    episodes: Array,
) -> tuple[int, bool, int, np.uint64, int, float, int]:
    step_count, paused, episode_count = 0, False, 0
    while step_count < max_steps and not paused:
        action = rule.act(state)
        outcome = np.uint64(draw_outcome(tables, slip, state, action, counter_to_uniform(counter)))
        counter += np.uint64(1)
        next_state = as_int(tables.next_state[outcome])
        reward, terminated = tables.reward[outcome], tables.terminated[outcome]
        step_count += 1
        elapsed_steps += 1
        total_reward += reward
        count_buffer[outcome, np.uint64(action)] += 1
        _copy_action_mask(tables, action_mask, next_state)
        truncated = elapsed_steps >= max_episode_steps and not terminated
        paused = rule.update(state, action, reward, next_state, terminated, truncated)
        state = next_state
        if terminated or truncated:
            episode = episodes[episode_count]
            episode["step"], episode["reward"] = step_count, total_reward
            episode["success"] = tables.succeeded[outcome]
            episode_count += 1
            state = as_int(draw_start(tables, 0, len(tables.start_states), counter_to_uniform(counter)))
            counter += np.uint64(1)
            elapsed_steps = 0
            start_counts[state] += 1
            _copy_action_mask(tables, action_mask, state)
    return step_count, paused, state, counter, elapsed_steps, total_reward, episode_count


@inline
def _copy_action_mask(tables: Tables, action_mask: Array, state: int) -> None:
    """Write the env's `info["action_mask"]` for `state` into `action_mask[state]`."""
    if len(action_mask) and len(tables.legal):
        for action in range(tables.n_actions):
            action_mask[state, action] = tables.legal[state * tables.n_actions + action]


def run_python_loop(learner: LearnerState, env_handle: EnvHandle, max_steps: int) -> tuple[int, bool]:
    """Take up to `max_steps` steps through any env's `step` and `reset`. The result is that of `run_compiled_loop`."""
    rule, experience, start_counts, action_mask = learner
    update_and_act: Callable[..., int] = specialize_kernel(
        _update_and_act, rule, experience, 0, 0, 0.0, 0, False, False, 0, release_gil=False
    )
    step_env, encoder, first_action = env_handle.env.step, env_handle.encoder, env_handle.first_action
    append_action, index_cache = env_handle.episode_actions.append, encoder.index_cache
    state, action = env_handle.state_index, _NO_ACTION
    for remaining_steps in range(max_steps - 1, -1, -1):
        if action < 0:
            action = update_and_act(rule, experience, state, _NO_ACTION, 0.0, state, False, False, 0)
        observation, reward, terminated, truncated, info = step_env(action + first_action)
        append_action(action)
        if type(observation) is not int or (next_state := index_cache.get(observation)) is None:
            next_state = encoder.encode_observation(observation)
        if "action_mask" in info and env_handle.uses_action_masks:
            env_handle.pending_mask = info["action_mask"]
            if len(action_mask):
                env_handle.record_action_mask(action_mask, next_state, env_handle.pending_mask)
        step_budget = remaining_steps if env_handle.pending_mask is None else 0
        try:
            action = update_and_act(
                rule, experience, state, action, reward, next_state, terminated, truncated, step_budget
            )
        except TypeError:
            action = _INVALID_REWARD
        state = next_state
        if action < 0:
            if action == _INVALID_REWARD:
                raise ValueError(f"the env gave the reward {reward!r}: it must be one number, and not NaN or infinite")
            env_handle.state_index = state
            if terminated or truncated:
                env_handle.time_limits.add_episode(
                    len(env_handle.episode_actions), truncated and not env_handle.is_resumed_episode
                )
                state = env_handle.reset()
                start_counts[state] += 1
                if env_handle.pending_mask is not None and len(action_mask):
                    env_handle.record_action_mask(action_mask, state, env_handle.pending_mask)
            # After the env's first mask, the agent must allocate `action_mask`.
            if action == _PAUSE or env_handle.pending_mask is not None:
                return max_steps - remaining_steps, action == _PAUSE
    return max_steps, False


@kernel
def _update_and_act(
    rule: Rule,
    experience: TransitionGraph,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
    step_budget: int,
) -> int:
    """Learn from a transition, unless `action` is `_NO_ACTION`. Return the action for `next_state`, or a negative code.

    One kernel does both, because a call from Python costs more than either, and so that `act` is compiled only once.
    """
    if action != _NO_ACTION:
        if not math.isfinite(reward):
            return _INVALID_REWARD
        experience.add(state, action, next_state, terminated, 1.0, reward)
        if rule.update(state, action, reward, next_state, terminated, truncated and not terminated):
            return _PAUSE
        if terminated or truncated or not step_budget:
            return _NO_ACTION
    return rule.act(next_state)
