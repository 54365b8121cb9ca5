"""The vector env's compiled kernels, which run on the concatenated tables of its tasks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode

from tasklib_envs.arrays import Array, make_read_only
from tasklib_envs.compiled import inline, kernel, specialize_kernel
from tasklib_envs.core.mdp import TabularMDP
from tasklib_envs.core.sampling import Tables, counter_to_uniform, draw_outcome, draw_start

_NEXT_STEP, _SAME_STEP, _DISABLED = range(3)
AUTORESET_MODE_CODES = {
    AutoresetMode.NEXT_STEP: _NEXT_STEP,
    AutoresetMode.SAME_STEP: _SAME_STEP,
    AutoresetMode.DISABLED: _DISABLED,
}
_RUNNING, _DONE, _NOT_RESET = range(3)
_NO_ERROR, INVALID_ACTION, _NEEDS_RESET = range(3)
_FIRST, _STOP = range(2)  # the columns of `SubEnvArrays.start_span`
N_FLAGS = 5
TERMINATED, TRUNCATED, SUCCEEDED, STEPPED, AUTORESET = range(N_FLAGS)  # the rows of a step's `flags`


class SubEnvArrays(NamedTuple):
    """Arrays with one entry for each sub-environment: its episode state, its task's settings and its table offsets."""

    counter: Array
    elapsed: Array
    state: Array
    status: Array
    slip: Array
    limit: Array
    first_state: Array
    start_span: Array


def _concatenate_tables(mdps: Sequence[TabularMDP]) -> Tables:
    """Concatenate the tables of `mdps`. State indices stay local to each task."""
    if len(mdps) == 1:
        return mdps[0].tables
    task_tables = [mdp.tables for mdp in mdps]
    if any(mdp.offsets is not None for mdp in mdps):
        task_tables = [_add_offsets(tables) for tables in task_tables]
    if any(mdp.start_probability is not None for mdp in mdps):
        task_tables = [
            tables._replace(start_cumulative=np.cumsum(mdp.start[mdp.start_states]))
            for tables, mdp in zip(task_tables, mdps, strict=True)
        ]
    _, *arrays_by_field = zip(*task_tables, strict=True)
    concatenated = Tables(mdps[0].n_actions, *(make_read_only(np.concatenate(arrays)) for arrays in arrays_by_field))
    if len(concatenated.offsets):
        n_outcomes = np.concatenate([np.diff(tables.offsets) for tables in task_tables])
        concatenated = concatenated._replace(
            offsets=make_read_only(np.cumulative_sum(n_outcomes, include_initial=True))
        )
    return concatenated


def _add_offsets(tables: Tables) -> Tables:
    """Return `tables` with explicit `offsets` and `probability`, as in a stochastic task."""
    if len(tables.offsets):
        return tables
    return tables._replace(offsets=np.arange(len(tables.reward) + 1), probability=np.ones(len(tables.reward)))


class BatchStepper:
    """Steps all sub-environments. Sub-environment `i` runs the task `mdps[task_indices[i]]`."""

    def __init__(self, mdps: Sequence[TabularMDP], limits: Sequence[int], task_indices: Array) -> None:
        num_envs, start_offsets = len(task_indices), np.cumsum([0, *(len(mdp.start_states) for mdp in mdps)])
        self.tables = _concatenate_tables(mdps)
        self.sub_envs = SubEnvArrays(
            counter=np.zeros(num_envs, np.uint64),
            elapsed=np.zeros(num_envs, np.int64),
            state=np.zeros(num_envs, np.uint32),
            status=np.full(num_envs, _NOT_RESET, np.uint8),
            slip=np.array([mdp.slip for mdp in mdps])[task_indices],
            limit=np.array(limits, np.int64)[task_indices],
            first_state=task_indices * mdps[0].n_states,
            start_span=np.column_stack([start_offsets[task_indices], start_offsets[task_indices + 1]]),
        )
        self._bind_kernel()

    def _bind_kernel(self) -> None:
        integers, flags = np.empty(1, np.int64), np.empty((1, 1), bool)
        self._step_kernel = specialize_kernel(
            _step_batch, self.tables, self.sub_envs, integers, 0, integers, integers, np.empty(1), flags
        )

    def __getstate__(self) -> tuple[Tables, SubEnvArrays]:
        return self.tables, self.sub_envs

    def __setstate__(self, state: tuple[Tables, SubEnvArrays]) -> None:
        self.tables, self.sub_envs = state
        self._bind_kernel()

    def reset(self, mask: Array) -> None:
        _reset_batch(self.tables, self.sub_envs, mask)

    def step(self, actions: Array, mode: int, states: Array, final_states: Array, rewards: Array, flags: Array) -> int:
        """Write the result to the last four arrays. An invalid call changes nothing, and returns an error code."""
        return self._step_kernel(self.tables, self.sub_envs, actions, mode, states, final_states, rewards, flags)


@inline
def _reset_sub_env(tables: Tables, sub_envs: SubEnvArrays, i: int) -> None:
    uniform = counter_to_uniform(sub_envs.counter[i])
    sub_envs.state[i] = draw_start(tables, sub_envs.start_span[i, _FIRST], sub_envs.start_span[i, _STOP], uniform)
    sub_envs.counter[i] += np.uint64(1)
    sub_envs.elapsed[i], sub_envs.status[i] = 0, _RUNNING


@kernel
def _reset_batch(tables: Tables, sub_envs: SubEnvArrays, mask: Array) -> None:
    for i in range(len(mask)):
        if mask[i]:
            _reset_sub_env(tables, sub_envs, i)


@kernel
def _step_batch(
    tables: Tables,
    sub_envs: SubEnvArrays,
    actions: Array,
    mode: int,
    states: Array,
    final_states: Array,
    rewards: Array,
    flags: Array,
) -> int:
    """Step every sub-environment in separate passes that the compiler can vectorize. Only the last pass branches."""
    num_envs, max_action, status = len(actions), np.uint64(0), np.uint8(0)
    for i in range(num_envs):
        max_action = max(max_action, np.uint64(actions[i]))
        status |= sub_envs.status[i]
    if max_action >= np.uint64(tables.n_actions):
        return INVALID_ACTION
    if status & _NOT_RESET or (status and mode == _DISABLED):
        return _NEEDS_RESET
    uniforms, outcomes = rewards, states  # scratch space until the last pass
    for i in range(num_envs):
        uniforms[i] = counter_to_uniform(sub_envs.counter[i])
        sub_envs.counter[i] += np.uint64(1)
        sub_envs.elapsed[i] += 1
    flags[STEPPED] = True
    for i in range(num_envs):
        outcomes[i] = draw_outcome(
            tables, sub_envs.slip[i], sub_envs.first_state[i] + sub_envs.state[i], actions[i], uniforms[i]
        )
    for i in range(num_envs):
        outcome = np.uint64(outcomes[i])
        sub_envs.state[i] = states[i] = tables.next_state[outcome]
        rewards[i] = tables.reward[outcome]
        terminated, truncated = tables.terminated[outcome], sub_envs.elapsed[i] >= sub_envs.limit[i]
        if not (terminated | truncated | (sub_envs.status[i] == _DONE)):
            continue
        if sub_envs.status[i] == _DONE:  # next-step autoreset: discard the step, and reuse its random number
            sub_envs.counter[i] -= np.uint64(1)
            rewards[i], flags[STEPPED, i] = 0.0, False
        else:
            flags[TERMINATED, i], flags[TRUNCATED, i], sub_envs.status[i] = terminated, truncated, _DONE
            flags[SUCCEEDED, i] = tables.succeeded[outcome]
            if mode != _SAME_STEP:
                continue
            final_states[i] = states[i]
        _reset_sub_env(tables, sub_envs, i)
        states[i], flags[AUTORESET, i] = sub_envs.state[i], True
    return _NO_ERROR
