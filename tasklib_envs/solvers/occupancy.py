"""Exact expectations over one episode, computed by propagating the state occupancy under a policy.

For a policy that rarely terminates, propagation costs the time limit times the state count, and both grow with the map.
After the fast transients have decayed, the remaining steps are therefore extrapolated: the Markov chain is projected on
a small shift-and-invert Krylov subspace, in which a matrix power is cheap. The result is accepted only if a larger
subspace gives the same totals within a tolerance.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.compiled import kernel, record
from tasklib_envs.core.mdp import TabularMDP
from tasklib_envs.core.sampling import Tables, get_outcome_probability, get_outcome_span

_N_TOTALS = 4
REWARD, LENGTH, SUCCESSES, STEPS_AFTER_SUCCESS = range(_N_TOTALS)
_MIN_TOTAL_MASS, _MIN_STATE_MASS = 1e-12, 1e-22  # smaller probabilities are dropped
_INITIAL_SEGMENT_LENGTH = 1000  # steps that are propagated before the first attempt to extrapolate
_EXTRAPOLATION_COST = 200  # in visits per state; extrapolation is tried only after propagation has cost as much
_NO_LIMIT = 2**62  # in steps; discounting ends the loop much earlier
_MAX_SUBSPACE_DIMENSION, _CONVERGENCE_CHECK_INTERVAL = 60, 5
_SHIFT = 10  # the shifted inverse has a horizon of about a tenth of the remaining steps
_CONVERGENCE_TOLERANCE, _BREAKDOWN_RTOL = 1e-9, 1e-13


def compute_episode_totals(mdp: TabularMDP, action_probabilities: Array, limit: int) -> Array:
    """Return the expected totals of an episode, indexed by REWARD, LENGTH, SUCCESSES and STEPS_AFTER_SUCCESS.

    `action_probabilities` is `[n_states, n_actions]` and includes slips. `limit` is the time limit.
    """
    mass, totals, chain = mdp.start, np.zeros(_N_TOTALS), _MarkovChain(mdp, action_probabilities)
    remaining_steps, segment_length, visit_count = limit, _INITIAL_SEGMENT_LENGTH, 0
    while True:
        segment_steps = remaining_steps if remaining_steps <= 2 * segment_length else segment_length
        visit_count += _propagate_occupancy(
            mdp.tables,
            action_probabilities,
            1.0,
            _create_distribution(mass),
            _create_distribution(np.zeros(mdp.n_states)),
            segment_steps,
            totals,
        )
        remaining_steps, segment_length = remaining_steps - segment_steps, 2 * segment_length
        remaining_totals: Array | None = None
        if not remaining_steps or mass.sum() < _MIN_TOTAL_MASS:
            remaining_totals = np.zeros(_N_TOTALS)
        elif visit_count >= _EXTRAPOLATION_COST * mdp.n_states:
            remaining_totals = chain.extrapolate_totals(remaining_steps, mass)
        if remaining_totals is not None:
            totals[STEPS_AFTER_SUCCESS] += remaining_steps * totals[SUCCESSES]
            return np.asarray(totals + remaining_totals)


def compute_start_value(mdp: TabularMDP, action_probabilities: Array, gamma: float) -> float:
    """Return the expected discounted return for `gamma` < 1, visiting only the states that the policy reaches."""
    totals = np.zeros(_N_TOTALS)
    _propagate_occupancy(
        mdp.tables,
        action_probabilities,
        gamma,
        _create_distribution(mdp.start),
        _create_distribution(np.zeros(mdp.n_states)),
        _NO_LIMIT,
        totals,
    )
    return float(totals[REWARD])


@record
class _SparseDistribution(NamedTuple):
    """The probability `mass` of each state, and its support `states[: size[0]]`, which is small on a large map."""

    mass: Array
    states: Array
    size: Array

    def add_mass(self, state: np.uint32, amount: float) -> None:
        if amount > 0:
            if self.mass[state] == 0:
                self.states[self.size[0]] = state
                self.size[0] += 1
            self.mass[state] += amount


def _create_distribution(mass: Array) -> _SparseDistribution:
    support, states = np.flatnonzero(mass), np.empty(len(mass), np.uint32)
    states[: len(support)] = support
    return _SparseDistribution(mass, states, np.array([len(support)]))


class _MarkovChain:
    """The policy's Markov chain as a lazily built sparse matrix."""

    def __init__(self, mdp: TabularMDP, action_probabilities: Array) -> None:
        self.mdp, self.action_probabilities = mdp, action_probabilities

    @cached_property
    def _matrices(self) -> tuple[Any, Array]:
        """The non-terminal transition matrix `[next_state, state]`, and the per-step increments `[3, n_states]`."""
        from scipy.sparse import csc_array

        mdp, n_states = self.mdp, self.mdp.n_states
        pairs = mdp.outcome_pairs
        states = pairs // mdp.n_actions
        probabilities = self.action_probabilities.ravel()[pairs] * (1.0 if mdp.probability is None else mdp.probability)
        is_continuing = ~mdp.terminated & (probabilities > 0)
        transition_matrix = csc_array(
            (probabilities[is_continuing], (mdp.next_state[is_continuing], states[is_continuing])), (n_states, n_states)
        )
        increments = [
            np.bincount(states, probabilities * increment, n_states) for increment in (mdp.reward, 1.0, mdp.succeeded)
        ]
        return transition_matrix, np.array(increments)

    def extrapolate_totals(self, step_count: int, mass: Array) -> Array | None:
        """Return the totals of `step_count` further steps from `mass`, or None if the projections do not converge."""
        transition_matrix, increments = self._matrices
        next_mass = transition_matrix @ mass
        survival_probability = next_mass.sum() / mass.sum()
        # `mass` is quasi-stationary, and decays geometrically.
        if np.abs(next_mass - survival_probability * mass).sum() * step_count < _CONVERGENCE_TOLERANCE:
            return _sum_in_subspace(np.array([[survival_probability]]), increments @ mass[:, None], step_count)
        previous, scale = None, np.array([np.abs(increments[REWARD]).max() * step_count, step_count, 1, step_count])
        with np.errstate(all="ignore"):  # a small subspace can overflow, and then fails the convergence test
            for projected_matrix, basis, is_exact in _iterate_arnoldi_projections(transition_matrix, mass, step_count):
                totals = np.linalg.norm(mass) * _sum_in_subspace(projected_matrix, increments @ basis.T, step_count)
                if is_exact or (
                    previous is not None and (np.abs(totals - previous) <= _CONVERGENCE_TOLERANCE * scale).all()
                ):
                    return np.asarray(totals)
                previous = totals
        return None


def _iterate_arnoldi_projections(
    transition_matrix: Any, mass: Array, step_count: int
) -> Iterator[tuple[Array, Array, bool]]:
    """Yield `(projected_matrix, basis, is_exact)` for Krylov subspaces of growing dimension, by Arnoldi iteration."""
    from scipy.sparse import eye_array
    from scipy.sparse.linalg import splu

    discount = 1 - _SHIFT / step_count
    factorization = splu(eye_array(len(mass), format="csc") - discount * transition_matrix)
    basis, hessenberg = (
        np.zeros((_MAX_SUBSPACE_DIMENSION + 1, len(mass))),
        np.zeros((_MAX_SUBSPACE_DIMENSION + 1, _MAX_SUBSPACE_DIMENSION)),
    )
    basis[0] = mass / np.linalg.norm(mass)
    for dimension in range(1, _MAX_SUBSPACE_DIMENSION + 1):
        vector = factorization.solve(basis[dimension - 1])
        initial_norm = np.linalg.norm(vector)
        for _ in range(2):  # reorthogonalize, to remove the rounding error of the first pass
            coefficients = basis[:dimension] @ vector
            vector -= coefficients @ basis[:dimension]
            hessenberg[:dimension, dimension - 1] += coefficients
        hessenberg[dimension, dimension - 1] = np.linalg.norm(vector)
        is_exact = bool(hessenberg[dimension, dimension - 1] <= _BREAKDOWN_RTOL * initial_norm)
        if is_exact or dimension % _CONVERGENCE_CHECK_INTERVAL == 0:
            yield (
                (np.eye(dimension) - np.linalg.pinv(hessenberg[:dimension, :dimension])) / discount,
                basis[:dimension],
                is_exact,
            )
        basis[dimension] = vector / hessenberg[dimension, dimension - 1]


def _sum_in_subspace(transition_matrix: Array, increments: Array, step_count: int) -> Array:
    """Return the totals of `step_count` steps from the first basis vector, accumulated in four extra coordinates."""
    dimension = len(transition_matrix)
    augmented_matrix = np.eye(dimension + _N_TOTALS)
    augmented_matrix[:dimension, :dimension], augmented_matrix[dimension : dimension + len(increments), :dimension] = (
        transition_matrix,
        increments,
    )
    augmented_matrix[dimension + STEPS_AFTER_SUCCESS, dimension + SUCCESSES] = 1
    return np.asarray(np.linalg.matrix_power(augmented_matrix, step_count)[dimension:, 0])


@kernel
def _propagate_occupancy(
    tables: Tables,
    action_probabilities: Array,
    gamma: float,
    occupancy: _SparseDistribution,
    buffer: _SparseDistribution,
    step_count: int,
    totals: Array,
) -> int:
    """Propagate `occupancy.mass` in place for `step_count` steps, and add the expectations to `totals`.

    Returns:
        The number of state visits, as a measure of cost.
    """
    current, successor, visit_count = occupancy, buffer, 0
    for step in range(step_count):
        reward = active_mass = successes = 0.0
        for i in range(current.size[0]):
            state = current.states[i]
            state_mass, current.mass[state] = current.mass[state], 0.0
            if state_mass < _MIN_STATE_MASS:
                continue
            active_mass += state_mass
            for action in range(tables.n_actions):
                start, stop = get_outcome_span(tables, state * tables.n_actions + action)
                for signed_outcome in range(start, stop):
                    outcome = np.uint64(signed_outcome)
                    flow = (
                        state_mass
                        * action_probabilities[state, action]
                        * get_outcome_probability(tables, signed_outcome)
                    )
                    reward += flow * tables.reward[outcome]
                    if not tables.terminated[outcome]:
                        successor.add_mass(np.uint32(tables.next_state[outcome]), gamma * flow)
                    elif tables.succeeded[outcome]:
                        successes += flow
        visit_count += current.size[0]
        current.size[0] = 0
        current, successor = successor, current
        totals[STEPS_AFTER_SUCCESS] += totals[SUCCESSES]
        totals[REWARD] += reward
        totals[LENGTH] += active_mass
        totals[SUCCESSES] += successes
        if active_mass < _MIN_TOTAL_MASS:
            totals[STEPS_AFTER_SUCCESS] += (step_count - step - 1) * totals[SUCCESSES]
            break
    for state in range(len(current.mass)):
        occupancy.mass[state] = current.mass[state]
    return int(visit_count)
