"""The empirical MDP: transition counts that are indexed by state-action pair, and converted to a `TabularMDP`."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tasklib_envs import FeatureSpace, Solution, TabularMDP, solve
from tasklib_envs.arrays import Array, make_read_only
from tasklib_envs.core.success import infer_success_threshold
from tasklib_similarity.data.columns import ACTION, NEXT_STATE, STATE, TERMINATED
from tasklib_similarity.data.transitions import Transitions

MAX_SAFE_GAMMA = 0.9999  # keeps values finite if an incomplete model has cycles with nonzero reward
_MAX_UNDISCOUNTED_SWEEPS = 10_000
_TOLERANCE = 1e-7
_REWARD_SAMPLE_SIZE = 1000  # sufficient to estimate a median


class IndexedTransitions(NamedTuple):
    """`Transitions` in which pair `state * n_actions + action` has the rows `offsets[pair]:offsets[pair + 1]`."""

    rows: Array
    counts: Array
    rewards: Array
    offsets: Array

    @property
    def transitions(self) -> Transitions:
        return Transitions(self.rows, self.counts, self.rewards)

    @property
    def n_outcomes(self) -> Array:
        """`[n_states * n_actions]`, the number of rows of each pair, which is 0 for an unvisited pair."""
        return np.diff(self.offsets)


def index_transitions(transitions: Transitions, n_states: int, n_actions: int) -> IndexedTransitions:
    from tasklib_similarity.data.count_kernels import index_pairs

    offsets = np.zeros(n_states * n_actions + 1, np.int64)
    index_pairs(transitions.rows, n_actions, offsets)
    return IndexedTransitions(*transitions, offsets)


def estimate_step_reward(transitions: Transitions | IndexedTransitions) -> float:
    """Return the median reward of the nonterminal transitions, or 0 if there are none."""
    sample = sample_step_rewards(transitions)
    return float(np.median(sample)) if len(sample) else 0.0


def sample_step_rewards(transitions: Transitions | IndexedTransitions) -> Array:
    """Return the rewards of the nonterminal transitions in an evenly spaced sample."""
    stride = len(transitions.rewards) // _REWARD_SAMPLE_SIZE + 1
    sample: Array = transitions.rewards[::stride][transitions.rows[::stride, TERMINATED] == 0]
    return sample


def list_terminal_rewards(transitions: Transitions | IndexedTransitions) -> Array:
    rewards: Array = transitions.rewards[transitions.rows[:, TERMINATED] != 0]
    return rewards


def find_successes(transitions: Transitions | IndexedTransitions, extra_terminal_rewards: ArrayLike = ()) -> Array:
    """Return a mask of the successful terminations. `extra_terminal_rewards` also inform the reward threshold."""
    terminated = transitions.rows[:, TERMINATED] != 0
    threshold = infer_success_threshold(
        np.append(transitions.rewards[terminated], extra_terminal_rewards), transitions.rewards[~terminated]
    )
    mask: Array = terminated & (transitions.rewards >= threshold)
    return mask


def build_completed_mdp(
    model: IndexedTransitions, n_actions: int, starts: Array, self_loop_reward: float, action_mask: Array | None = None
) -> TabularMDP:
    """Convert `model` to an MDP in which each unvisited pair is a self-loop with `self_loop_reward`.

    In a state that is no start state, visited state or nonterminal next state, every action terminates with reward 0.
    """
    transitions, n_outcomes = model.transitions, model.n_outcomes
    n_states, terminated = len(n_outcomes) // n_actions, transitions.terminated
    is_reachable = n_outcomes.reshape(n_states, n_actions).any(axis=1) | (starts > 0)
    is_reachable[transitions.next_state[~terminated]] = True
    starts = starts if starts.any() else is_reachable

    # Insert one outcome for each unvisited pair.
    unvisited_pairs = np.flatnonzero(n_outcomes == 0)
    insertion_rows, is_self_loop = model.offsets[unvisited_pairs], is_reachable[unvisited_pairs // n_actions]
    n_outcomes = np.maximum(n_outcomes, 1)
    offsets = np.append(0, np.cumsum(n_outcomes))
    weights = np.insert(model.counts.astype(float), insertion_rows, 1.0)
    return TabularMDP(
        n_actions=n_actions,
        offsets=make_read_only(offsets),
        probability=make_read_only(weights / np.add.reduceat(weights, offsets[:-1]).repeat(n_outcomes)),
        next_state=make_read_only(np.insert(transitions.next_state, insertion_rows, unvisited_pairs // n_actions)),
        reward=make_read_only(np.insert(model.rewards, insertion_rows, np.where(is_self_loop, self_loop_reward, 0.0))),
        terminated=make_read_only(np.insert(terminated, insertion_rows, ~is_self_loop)),
        start_states=np.flatnonzero(starts),
        start_probability=starts[starts > 0] / starts.sum(),
        succeeded=make_read_only(np.insert(find_successes(model), insertion_rows, False)),
        action_mask=action_mask,
        features=np.arange(n_states)[:, None],
        feature_space=FeatureSpace((n_states,)),
    )


def extract_transitions(mdp: TabularMDP) -> Transitions:
    """Return the outcomes of a result of `build_completed_mdp`, with probabilities as counts."""
    assert mdp.offsets is not None
    assert mdp.probability is not None
    rows = np.empty((len(mdp.reward), 4), np.int32)
    pairs = np.arange(len(mdp.offsets) - 1, dtype=np.int32).repeat(np.diff(mdp.offsets))
    rows[:, STATE], rows[:, ACTION] = np.divmod(pairs, mdp.n_actions)
    rows[:, NEXT_STATE], rows[:, TERMINATED] = mdp.next_state, mdp.terminated
    return Transitions(rows, mdp.probability.copy(), mdp.reward.copy())


def solve_empirical_mdp(mdp: TabularMDP, gamma: float) -> Solution:
    """Solve `mdp` for `gamma`, or for `MAX_SAFE_GAMMA` if its undiscounted values do not converge."""
    if gamma == 1:
        with suppress(ValueError):
            solution = solve(mdp, gamma, tolerance=_TOLERANCE, max_sweeps=_MAX_UNDISCOUNTED_SWEEPS)
            if np.isfinite(solution.q).all():
                return solution
    return solve(mdp, min(gamma, MAX_SAFE_GAMMA), tolerance=_TOLERANCE)
