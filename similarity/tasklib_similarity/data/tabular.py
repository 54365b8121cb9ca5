"""The typed view of a tabular task's state dict."""

from functools import cached_property
from typing import Self

import numpy as np

from tasklib_envs import FeatureSpace, TabularMDP, greedy_policy
from tasklib_envs.arrays import Array
from tasklib_envs.core.policies import favor_policy_actions, find_best_actions, to_action_probabilities
from tasklib_similarity.data.empirical_mdp import (
    IndexedTransitions,
    build_completed_mdp,
    estimate_step_reward,
    index_transitions,
    solve_empirical_mdp,
)
from tasklib_similarity.data.spaces import NO_ROW
from tasklib_similarity.data.state_dicts import StateDict, get_table_shape, read_table, require_key
from tasklib_similarity.data.task_data import HELD_OUT_PERIOD, TaskData
from tasklib_similarity.data.task_kind import TaskKind
from tasklib_similarity.data.transitions import Transitions, read_transitions, replace_transitions

POLICY_TOLERANCE = 1e-6  # the relative difference in Q-value within which actions tie with the best


class TabularData(TaskData):
    """The tables and transition counts of a task with finite observations. Each part is validated on first use.

    Reading a part that the state dict lacks raises a `ValueError` that names it, unless the part may be None.

    Args:
        state: a state dict.
    """

    kind = TaskKind.TABULAR

    def _get_state_with_key(self, key: str) -> StateDict:
        """Return the loaded part of the state dict if it has `key`, and otherwise the full state dict."""
        return self.state if key in self.state else self.full_state

    @cached_property
    def shape(self) -> tuple[int, int]:
        """`(n_states, n_actions)`."""
        if self.space.is_shape_only or not self.space.table_shape:
            return get_table_shape(self._get_state_with_key("q"))
        n_states, n_actions = self.space.table_shape
        return n_states, n_actions

    @cached_property
    def q(self) -> Array:
        """`[n_states, n_actions]`, the Q-values."""
        return self.get_table("q")

    def get_table(self, key: str, check_finite: bool = True) -> Array:
        """Return one of the state dict's tables.

        Args:
            key: the table's key, such as "q" or "r".
            check_finite: whether to reject NaN and infinite values.

        Returns:
            `[n_states, n_actions]` float64 values, which may share memory with the state dict.

        Raises:
            ValueError: the table is missing, is not two-dimensional, or fails `check_finite`.
        """
        return read_table(self._get_state_with_key(key), key, check_finite)

    @property
    def has_values(self) -> bool:
        """Whether the state dict has Q-values."""
        return "q" in self._get_state_with_key("q")

    @property
    def stored_policy(self) -> Array | None:
        """`[n_states]` actions or `[n_states, n_actions]` probabilities, or None if the policy is greedy in `q`."""
        return np.asarray(self.state["policy"]) if "policy" in self.state else None

    def compute_action_probabilities(self, n_actions: int) -> Array:
        """Compute the action probabilities of the stored policy, or else uniform ones over the greedy actions.

        Args:
            n_actions: the number of actions, which a stored list of actions does not determine.

        Returns:
            `[n_states, n_actions]` probabilities.

        Raises:
            ValueError: the stored policy is invalid, or there is neither a policy nor `q`.
        """
        if (policy := self.stored_policy) is not None:
            return to_action_probabilities(policy, len(policy), n_actions)
        is_best = find_best_actions(self.q, POLICY_TOLERANCE)
        probabilities: Array = is_best / is_best.sum(axis=1, keepdims=True)
        return probabilities

    def build_policy(self, target: Self, rng: np.random.Generator) -> Array:
        """Return the policy in the form that a tabular dynamics model evaluates.

        Args:
            target: unused, because a source is already mapped to the target's states and actions.
            rng: unused.

        Returns:
            The result of `get_policy_table`.
        """
        return self.get_policy_table()

    def get_policy_table(self) -> Array:
        """Return the stored policy, or else the greedy one.

        Returns:
            `[n_states]` actions if it is deterministic, and otherwise `[n_states, n_actions]` probabilities.
        """
        if (policy := self.stored_policy) is None:
            return greedy_policy(self.q)
        probabilities = to_action_probabilities(policy, *self.shape)
        return probabilities.argmax(axis=1) if (probabilities.max(axis=1) == 1).all() else probabilities

    @property
    def step_count(self) -> int:
        """The sum of the transition counts."""
        return int(self.transitions.counts.sum()) if self.has_transitions else 0

    def split_transitions(self) -> tuple[Self, Self]:
        """Hold out a seeded random quarter of the counted steps.

        Returns:
            The training set and the held-out set.
        """
        transitions, rng = self.transitions, np.random.default_rng(0)
        held_out_counts = rng.multivariate_hypergeometric(transitions.counts, self.step_count // HELD_OUT_PERIOD)
        training, held_out = (
            type(self)(replace_transitions(self.full_state, transitions._replace(counts=counts).select(counts > 0)))
            for counts in (transitions.counts - held_out_counts, held_out_counts)
        )
        return training, held_out

    @property
    def has_transitions(self) -> bool:
        """Whether the state dict has at least one transition."""
        return len(self._get_state_with_key("transitions").get("transitions", ())) > 0

    @cached_property
    def transitions(self) -> Transitions:
        """The transitions, with their counts and mean rewards."""
        return read_transitions(self._get_state_with_key("transitions"))

    @cached_property
    def indexed_transitions(self) -> IndexedTransitions:
        """The transitions, indexed by state and action."""
        return index_transitions(self.transitions, *self.shape)

    @cached_property
    def mdp(self) -> TabularMDP:
        """The maximum-likelihood MDP, in which an unvisited state-action pair is a self-loop."""
        if not len(self.transitions.rows):
            raise ValueError("the state dict has no transitions: its agent has taken no step")
        return build_completed_mdp(
            self.indexed_transitions,
            self.shape[1],
            self.starts,
            estimate_step_reward(self.indexed_transitions),
            self.action_mask,
        )

    def recompute_q_values(self, gamma: float) -> TabularData:
        """Recompute the Q-values of the visited states for another discount factor, by solving `mdp`.

        Args:
            gamma: the discount factor.

        Returns:
            A view with the new `q`, or this one if it records no different `gamma` or lacks Q-values or transitions.
        """
        if self.state.get("gamma", gamma) == gamma or not (self.has_values and self.has_transitions):
            return self
        q, visited_states = self.q.copy(), np.unique(self.transitions.state)
        solution = solve_empirical_mdp(self.mdp, gamma)
        q[visited_states] = (favor_policy_actions(solution.q, solution.policy) if gamma == 1 else solution.q)[
            visited_states
        ]
        return TabularData({**self.full_state, "q": q, "gamma": gamma})

    @cached_property
    def modal_next_states(self) -> Array:
        """`[n_states, n_actions]`, the most frequent next state, or −1. It is about 5% of the transitions' size."""
        if "usual_next" in self.state:
            return np.asarray(self.state["usual_next"])
        from tasklib_similarity.data.count_kernels import find_modal_next_states

        next_states = np.full(self.shape, NO_ROW, np.int32)
        if self.has_transitions:
            find_modal_next_states(
                self.transitions.rows, self.transitions.counts, np.zeros(self.shape, np.int64), next_states
            )
        return next_states

    @cached_property
    def starts(self) -> Array:
        """`[n_states]`, the number of episodes that started in each state."""
        return np.asarray(self._get_state_with_key("starts").get("starts", np.zeros(self.shape[0], np.int64)))

    @property
    def action_mask(self) -> Array | None:
        """`[n_states, n_actions]`, the legal actions, or None. The row of an unvisited state is all false."""
        return self._get_state_with_key("action_mask").get("action_mask")

    @cached_property
    def features(self) -> Array:
        """`[n_states, n_features]`, with −1 in the rows of unvisited states, which `space.features` infers."""
        return np.asarray(require_key(self._get_state_with_key("features"), "features"))

    @property
    def feature_space(self) -> FeatureSpace | None:
        """The recorded feature space, or None."""
        return self.space.feature_space if "feature_space" in self.state else None
