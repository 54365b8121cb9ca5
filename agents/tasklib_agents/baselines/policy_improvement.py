"""Generalized policy improvement over a library (Barreto and others, 2017)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tasklib_agents.base.settings import Settings, declare_setting
from tasklib_agents.base.tabular_agent import TabularAgent
from tasklib_agents.choosing import select_epsilon_greedy
from tasklib_agents.warm_start.sources import require_sources
from tasklib_envs import greedy_policy, validators
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_envs.compiled import kernel, record
from tasklib_similarity.data.state_dicts import TRANSITION_KEYS
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.sources import Sources

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SWEEP_COUNT = 8  # of policy evaluation. States are in decreasing order of value, so few are needed.
_MAX_POOLED_SOURCES = 8  # whose transition counts are summed
_MIN_STEPS_BETWEEN_REVISIONS = 100
_COUNT_EPSILON = 1e-9  # avoids division by 0 for an unvisited action


@record
class FixedTableRule(NamedTuple):
    """Acts ε-greedily on a Q-table that only `revise` changes."""

    q: Array
    random: Array
    epsilon: float

    def act(self, state: int) -> int:
        return select_epsilon_greedy(self.q, state, self.epsilon, self.random)

    def update(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool, truncated: bool
    ) -> bool:
        return False


@dataclass(frozen=True, kw_only=True)
class ImprovementSettings(Settings):
    gamma: float = declare_setting(0.95, validators.check_probability)
    epsilon: float = declare_setting(0.3, validators.check_probability)
    bonus: float = declare_setting(0.0, validators.check_number)
    own_policy: bool = declare_setting(True, lambda name, value: bool(value))
    growth: float = declare_setting(1.2, validators.check_number, 1)


class PolicyImprovement(TabularAgent[FixedTableRule]):
    """Evaluates each source's policy under the target's learned rewards, and acts greedily on their maximum.

    A reward is attributed to the next state, as with successor features, except on a self-transition. The dynamics are
    the target's counts plus the sources' pooled distribution, with a pseudo-count of 1 for each action.

    Args:
        env: an env with finite observations and Discrete actions, small enough to index every state.
        library: a `TaskLibrary` or its directory, state dicts by name, or a list of state dicts.
        seed: seeds the env and the agent.
        **settings: any of the following.

    Keyword Args:
        gamma: the discount factor, 0.95 by default.
        epsilon: the probability of a random action, 0.3 by default.
        bonus: the assumed reward for entering an unvisited state, 0 by default.
        own_policy: whether the agent's latest policy is evaluated too, as in the paper. It is True by default.
        growth: the ratio of the step counts at consecutive evaluations, 1.2 by default.

    Raises:
        TypeError: the spaces of `env` are unsupported, or a setting is unknown.
        ValueError: a setting is out of range, the state space is too large, or no source has this state space.
    """

    settings_type = ImprovementSettings
    settings: ImprovementSettings

    def __init__(self, env: Env, library: Sources, seed: int | None = None, **settings: Any) -> None:
        super().__init__(env, seed, **settings)
        if self.encoder.sparse:
            raise ValueError("PolicyImprovement needs an observation space that is small enough to index every state")
        sources = list(require_sources(library, self, ("q", *TRANSITION_KEYS)).values())
        self._policies = [_sort_greedy_pairs(source.q) for source in sources]
        pooled_counts = sum(
            self._build_count_matrix(source.transitions)
            for source in sources[:: len(sources) // _MAX_POOLED_SOURCES + 1]
        )
        self._pooled_probabilities = _normalize_counts(pooled_counts)
        self.next_revision = _MIN_STEPS_BETWEEN_REVISIONS

    def new_rule(self, n_states: int, n_edges: int) -> FixedTableRule:
        return FixedTableRule(np.zeros((n_states, self.n_actions)), self.random, self.settings.epsilon)

    def revise(self) -> None:
        self.next_revision = max(int(self.steps * self.settings.growth), self.steps + _MIN_STEPS_BETWEEN_REVISIONS)
        observed, n_states = self.get_transitions(), len(self.q)
        transition_matrix = _normalize_counts(self._pooled_probabilities + self._build_count_matrix(observed))
        offsets, next_states = transition_matrix.indptr.astype(np.int64), transition_matrix.indices.astype(np.int64)
        rewards = self._compute_expected_rewards(observed, transition_matrix)
        is_nonterminal = np.ones(n_states)
        is_nonterminal[observed.next_state[observed.terminated]] = 0.0
        transition_matrix.data *= self.gamma * is_nonterminal[transition_matrix.indices]
        max_values = np.full(n_states, -np.inf)
        policies = [*self._policies, _sort_greedy_pairs(self.q)] if self.settings.own_policy else self._policies
        for policy in policies:
            v = np.zeros(n_states)
            _evaluate_policy(policy, self.n_actions, rewards, offsets, next_states, transition_matrix.data, v)
            np.maximum(max_values, v, out=max_values)
        self.set_q((rewards + transition_matrix @ max_values).reshape(self.q.shape))

    def _compute_expected_rewards(self, observed: Transitions, transition_matrix: csr_array) -> Array:
        """Return `[n_states * n_actions]` expected rewards under the next-state probabilities `transition_matrix`."""
        has_moved = observed.next_state != observed.state
        entry_reward = np.full(len(self.q), self.settings.bonus)
        entry_reward[observed.next_state[has_moved]] = observed.rewards[has_moved]
        self_transition_reward = observed.rewards[~has_moved].mean() if (~has_moved).any() else 0.0
        pairs = np.arange(self.q.size).repeat(np.diff(transition_matrix.indptr))
        rewards = np.where(
            transition_matrix.indices == pairs // self.n_actions,
            self_transition_reward,
            entry_reward[transition_matrix.indices],
        )
        return np.bincount(pairs, transition_matrix.data * rewards, self.q.size)

    def _build_count_matrix(self, observed: Transitions) -> csr_array:
        from scipy.sparse import csr_array

        coordinates = observed.compute_pair_indices(self.n_actions), observed.next_state
        return csr_array((observed.counts.astype(float), coordinates), (self.q.size, len(self.q)))


def _normalize_counts(counts: csr_array) -> csr_array:
    return (counts / np.maximum(counts.sum(axis=1), _COUNT_EPSILON)[:, None]).tocsr()


def _sort_greedy_pairs(q: Array) -> Array:
    """Return the greedy state-action pairs by decreasing value, so that a state usually follows its next state."""
    states = np.argsort(-q.max(axis=1), kind="stable")
    pairs: Array = states * q.shape[1] + greedy_policy(q)[states]
    return pairs


@kernel
def _evaluate_policy(
    policy: Array, n_actions: int, rewards: Array, offsets: Array, next_states: Array, weights: Array, v: Array
) -> None:
    for _ in range(_SWEEP_COUNT):
        for pair in policy:
            value = rewards[pair]
            for i in range(offsets[pair], offsets[pair + 1]):
                value += weights[i] * v[next_states[i]]
            v[pair // n_actions] = value
