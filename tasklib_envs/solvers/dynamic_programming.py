"""Gauss-Seidel value iteration, with states ordered by their distance to termination."""

from collections.abc import Iterator

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.compiled import inline, inline_early, kernel
from tasklib_envs.core.mdp import TabularMDP
from tasklib_envs.core.policies import demote_masked_actions
from tasklib_envs.core.sampling import Tables, get_outcome_probability, get_outcome_span, is_legal
from tasklib_envs.solvers.graph_search import (
    ALL_ACTIONS,
    compute_distances,
    find_reachable_states,
    find_reaching_policy,
    find_zero_reward_outcomes,
)

_BACKUP_RTOL = 4 * float(np.finfo(float).eps)
_TIE_RTOL = 100 * _BACKUP_RTOL  # the rounding error that accumulates over the backups of a long path
_OPTIMAL_POLICY = np.empty((0, 0))  # as `action_probabilities`, it selects the Bellman optimality backup
_UNDISCOUNTED_THRESHOLD_FACTOR = 1e-3  # replaces 1 − γ, since γ = 1 gives no error bound
_MAX_UNDISCOUNTED_BACKUPS = 2_000_000_000  # bounds the run time when undiscounted values diverge
_MIN_UNDISCOUNTED_SWEEPS = 1000
_BAND_WIDTH, _BAND_OVERLAP = 16, 8  # in steps to termination
_MAX_BAND_SWEEPS = 20
_BAND_THRESHOLD_DIVISOR = 10  # a band's convergence threshold is a tenth of that of full sweeps
_INITIAL_ROUND_SWEEPS = 16  # full sweeps before the unconverged states are swept separately


def compute_optimal_values(
    mdp: TabularMDP, gamma: float, tolerance: float, max_sweeps: int
) -> tuple[Array, Array, Array]:
    """Return the optimal `q` `[n_states, n_actions]`, `v` `[n_states]`, and a policy `[n_states]` that attains them."""
    q, v = iterate_values(mdp, _OPTIMAL_POLICY, gamma, tolerance, max_sweeps)
    policy, is_unresolved = _extract_terminating_policy(mdp, q, v, gamma, tolerance)
    if gamma == 1 and mdp.slip == 0 and (overestimates := v[is_unresolved & (v > 0)]).size:
        # A zero-reward cycle retains any overestimate from an early sweep, so solve again from a lower bound.
        lower_bound = np.nan_to_num(v) - overestimates.max()
        has_zero_reward_policy = compute_distances(mdp, find_zero_reward_outcomes(mdp)) == 1
        lower_bound[has_zero_reward_policy] = lower_bound[has_zero_reward_policy].clip(min=0)
        q, v = iterate_values(mdp, _OPTIMAL_POLICY, gamma, tolerance, max_sweeps, lower_bound)
        policy, _ = _extract_terminating_policy(mdp, q, v, gamma, tolerance)
    return q, v, policy


def iterate_values(
    mdp: TabularMDP,
    action_probabilities: Array,
    gamma: float,
    tolerance: float,
    max_sweeps: int,
    initial_values: Array | None = None,
) -> tuple[Array, Array]:
    """Return `q` and `v` of the policy with `action_probabilities`, which include slips.

    If `action_probabilities` is `_OPTIMAL_POLICY`, return the optimal values.
    """
    tables, threshold = mdp.tables, _compute_convergence_threshold(gamma, tolerance)
    executable_actions = _find_executable_actions(mdp, action_probabilities)
    distances = compute_distances(mdp, mdp.terminated, executable_actions)
    order = np.argsort(distances, kind="stable").astype(np.uint32)
    v = np.zeros(mdp.n_states) if initial_values is None else initial_values
    if gamma < 1:
        # From a lower bound, backups select already updated successors, so one sweep propagates along a whole path.
        v[distances < mdp.n_states] = min(_compute_min_max_reward(tables, mdp.n_states) / (1 - gamma), 0.0)
    else:
        is_nonterminating = _find_nonterminating_states(mdp, executable_actions, distances)
        order = order[~is_nonterminating[order]]
        max_sweeps = min(max_sweeps, max(_MAX_UNDISCOUNTED_BACKUPS // len(mdp.next_state), _MIN_UNDISCOUNTED_SWEEPS))
    bands, band_sweeps = _split_into_bands(distances[order], mdp.n_states), min(max_sweeps, _MAX_BAND_SWEEPS)
    _sweep_until_converged(
        tables, mdp.slip, action_probabilities, gamma, order, bands, v, threshold / _BAND_THRESHOLD_DIVISOR, band_sweeps
    )
    residual = _sweep_in_rounds(mdp, action_probabilities, gamma, order, v, threshold, max_sweeps)
    if residual:
        hint = "they may be unbounded, so try gamma < 1" if gamma == 1 else "raise max_sweeps or tolerance"
        raise ValueError(f"the values did not converge in {max_sweeps} sweeps (last change {residual:.3g}): {hint}")
    q = np.empty((mdp.n_states, mdp.n_actions))
    _compute_action_values(tables, mdp.slip, gamma, v, q)
    if mdp.action_mask is not None:
        q = demote_masked_actions(q, mdp.action_mask)
    if gamma == 1:
        q[is_nonterminating] = v[is_nonterminating] = np.nan
    return q, v


def _find_executable_actions(mdp: TabularMDP, action_probabilities: Array) -> Array:
    """Return a mask `[n_states, n_actions]`, or `ALL_ACTIONS`. A slip can execute any action, even an illegal one."""
    if len(action_probabilities):
        return action_probabilities > 0
    return ALL_ACTIONS if mdp.slip or mdp.action_mask is None else mdp.action_mask


def _split_into_bands(distances: Array, n_states: int) -> Array:
    """Return `[n_bands, 2]` overlapping spans of the sorted `distances`.

    Solving the bands in order first takes fewer backups on long paths than full sweeps do.
    """
    max_distance = distances[distances <= n_states].max(initial=0)
    band_starts = np.arange(1, max_distance + 1, _BAND_WIDTH)
    return np.searchsorted(distances, np.column_stack([band_starts, band_starts + _BAND_WIDTH + _BAND_OVERLAP]))


def _sweep_in_rounds(
    mdp: TabularMDP,
    action_probabilities: Array,
    gamma: float,
    order: Array,
    v: Array,
    threshold: float,
    max_sweeps: int,
) -> float:
    """Sweep `order` until convergence, with extra sweeps of the unconverged states after each round.

    States that cannot terminate converge only at the rate γ, long after the others. The result is that of
    `_sweep_until_converged`.
    """

    def sweep_subset(states: Array, sweep_count: int) -> float:
        spans = np.array([[0, len(states)]])
        return _sweep_until_converged(
            mdp.tables, mdp.slip, action_probabilities, gamma, states, spans, v, threshold, sweep_count
        )

    round_sweeps = _INITIAL_ROUND_SWEEPS
    while max_sweeps > 2 * round_sweeps:
        if not sweep_subset(order, round_sweeps - 1):
            return 0.0
        previous_values = v[order]
        sweep_subset(order, 1)
        unconverged_states = order[np.abs(v[order] - previous_values) > threshold]
        if 0 < len(unconverged_states) < len(order) / 2:
            sweep_subset(unconverged_states, round_sweeps * len(order) // len(unconverged_states))
        max_sweeps, round_sweeps = max_sweeps - round_sweeps, 2 * round_sweeps
    return sweep_subset(order, max_sweeps)


def _compute_convergence_threshold(gamma: float, tolerance: float) -> float:
    """Return the maximum Bellman residual at which the values are within `tolerance` of the fixed point."""
    return tolerance * (1 - gamma if gamma < 1 else _UNDISCOUNTED_THRESHOLD_FACTOR)


def _extract_terminating_policy(
    mdp: TabularMDP, q: Array, v: Array, gamma: float, tolerance: float
) -> tuple[Array, Array]:
    """Apply `find_reaching_policy` to the actions that tie for the maximum within the solver's precision.

    Selecting the first tied action could give a cycle, at γ = 1 or where the goal's discounted value is below the
    rounding error.
    """
    scale = min(float(np.nanmax(np.abs(v))), 1.0)
    is_tied = np.empty(q.shape, bool)
    _mark_ties(q, 2 * _compute_convergence_threshold(gamma, tolerance) * scale, is_tied)
    if mdp.action_mask is not None:
        is_tied &= mdp.action_mask

    def iterate_target_masks() -> Iterator[Array]:
        yield mdp.succeeded
        yield mdp.terminated
        if gamma == 1:  # a non-terminating episode must at least reach a zero-reward cycle
            yield find_zero_reward_outcomes(mdp) & (np.abs(v) <= tolerance * scale)[mdp.next_state]

    return find_reaching_policy(mdp, is_tied, iterate_target_masks())


def _find_nonterminating_states(mdp: TabularMDP, executable_actions: Array, distances: Array) -> Array:
    """Return a mask of the unreachable states that cannot terminate, whose undiscounted value is not computed.

    Raises:
        ValueError: there are reachable states that cannot terminate, and each of them has a non-zero reward.
    """
    cannot_terminate: Array = distances > mdp.n_states
    is_reachable, has_reward = find_reachable_states(mdp, executable_actions)
    has_reward &= cannot_terminate
    if has_reward.any() and has_reward.sum() == (is_reachable & cannot_terminate).sum():
        raise ValueError(
            f"with gamma = 1 the values are unbounded: episodes never end from state {has_reward.argmax()}"
        )
    return np.asarray(cannot_terminate & ~is_reachable)


@kernel
def _mark_ties(q: Array, tie_tolerance: float, is_tied: Array) -> None:
    for state in range(len(q)):
        max_value = -np.inf
        for action in range(q.shape[1]):
            max_value = max(max_value, q[state, action])
        for action in range(q.shape[1]):
            is_tied[state, action] = q[state, action] >= max_value - tie_tolerance - _TIE_RTOL * abs(max_value)


@inline
def _compute_outcome_value(tables: Tables, gamma: float, v: Array, outcome: np.uint64) -> float:
    next_value = v[np.uint32(tables.next_state[outcome])]
    return float(tables.reward[outcome] + (0.0 if tables.terminated[outcome] else gamma) * next_value)


@inline
def _back_up_pair(tables: Tables, gamma: float, v: Array, pair: int) -> float:
    """Return the value of `pair` without slip. Unsigned indices avoid numba's check for negative indices."""
    if len(tables.offsets) == 0:
        return _compute_outcome_value(tables, gamma, v, np.uint64(pair))
    total = 0.0
    for outcome in range(tables.offsets[pair], tables.offsets[pair + 1]):
        total += tables.probability[np.uint64(outcome)] * _compute_outcome_value(tables, gamma, v, np.uint64(outcome))
    return total


@inline_early
def _sweep_states(
    tables: Tables, slip: float, action_probabilities: Array, gamma: float, states: Array, v: Array
) -> float:
    """Back up each of `states` once, and return the maximum Bellman residual."""
    n_actions, residual = tables.n_actions, 0.0
    for state in states:
        max_value, total = -np.inf, 0.0
        for action in range(n_actions):
            if len(action_probabilities) and action_probabilities[state, action] == 0:
                continue
            value = _back_up_pair(tables, gamma, v, state * n_actions + action)
            if is_legal(tables, state * n_actions + action):
                max_value = max(max_value, value)
            total += value * action_probabilities[state, action] if len(action_probabilities) else value
        value = total if len(action_probabilities) else (1 - slip) * max_value + slip / n_actions * total
        residual = max(residual, abs(value - v[state]) - _BACKUP_RTOL * abs(value))
        v[state] = value
    return residual


@kernel
def _sweep_until_converged(
    tables: Tables,
    slip: float,
    action_probabilities: Array,
    gamma: float,
    order: Array,
    spans: Array,
    v: Array,
    threshold: float,
    max_sweeps: int,
) -> float:
    """Sweep each span of `order` in sequence, until no value changes by more than `threshold`.

    Returns:
        0 if the last span converged, and otherwise the residual of its last sweep.
    """
    residual = 0.0
    for span in range(len(spans)):
        for _ in range(max_sweeps):
            residual = _sweep_states(
                tables, slip, action_probabilities, gamma, order[spans[span, 0] : spans[span, 1]], v
            )
            if residual <= threshold:
                residual = 0.0
                break
    return residual


@kernel
def _compute_action_values(tables: Tables, slip: float, gamma: float, v: Array, q: Array) -> None:
    n_actions = tables.n_actions
    for state in range(len(v)):
        total = 0.0
        for action in range(n_actions):
            q[state, action] = _back_up_pair(tables, gamma, v, state * n_actions + action)
            total += q[state, action]
        for action in range(n_actions):
            q[state, action] = (1 - slip) * q[state, action] + slip / n_actions * total


@kernel
def _compute_min_max_reward(tables: Tables, n_states: int) -> float:
    """Return the minimum over states of the maximum expected reward of a legal action."""
    min_value = np.inf
    for state in range(n_states):
        max_value = -np.inf
        for pair in range(state * tables.n_actions, (state + 1) * tables.n_actions):
            start, stop = get_outcome_span(tables, pair)
            expected_reward = 0.0
            for outcome in range(start, stop):
                expected_reward += get_outcome_probability(tables, outcome) * tables.reward[outcome]
            if is_legal(tables, pair):
                max_value = max(max_value, expected_reward)
        min_value = min(min_value, max_value)
    return min_value
