"""SARSA (Rummery and Niranjan, 1994)."""

from typing import NamedTuple

import numpy as np

from tasklib_agents.base.constraints import Constraints
from tasklib_agents.choosing import select_epsilon_greedy
from tasklib_agents.learners.q_learning import QLearning, QRule
from tasklib_envs.arrays import Array
from tasklib_envs.compiled import record

_EPSILON_HALVING_STEPS = 10_000
_STATE, _ACTION = range(2)  # indices into `next_pair`
_NO_STATE = -1


@record
class SarsaRule(NamedTuple):
    q: Array
    base: QRule
    constraints: Constraints
    next_pair: Array  # the state and action from which the last update bootstrapped

    def act(self, state: int) -> int:
        expected_state, self.next_pair[_STATE] = self.next_pair[_STATE], _NO_STATE
        action = int(self.next_pair[_ACTION]) if expected_state == state else self.select_policy_action(state)
        return self.base.exploration_policy.override_action(state, action)

    def select_policy_action(self, state: int) -> int:
        """Select an ε-greedy action. An explicit `epsilon` disables the step counter, and so does not decay."""
        base = self.base
        step_count = base.exploration_policy.get_step_count()
        epsilon = base.epsilon * (_EPSILON_HALVING_STEPS / (_EPSILON_HALVING_STEPS + step_count))
        return self.constraints.replace_masked_action(state, select_epsilon_greedy(self.q, state, epsilon, base.random))

    def update(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool, truncated: bool
    ) -> bool:
        td_target = reward
        if not terminated:
            next_action = self.select_policy_action(next_state)
            td_target += self.base.gamma * self.q[next_state, next_action]
            self.next_pair[_STATE] = _NO_STATE if truncated else next_state
            self.next_pair[_ACTION] = next_action
        self.base.move_toward(state, action, td_target)
        return False

    def _is_valid(self) -> bool:
        return bool(0 <= self.next_pair[_ACTION] < self.q.shape[1])


class SARSA(QLearning):
    """On-policy TD control, which learns the values of its own ε-greedy policy.

    By default, ε decays from 0.3 toward 0, so that the policy converges to an optimal one. Each step of an exploration
    phase is an exploring start: it bootstraps from the action that the ε-greedy policy would take next.

    Args:
        env: an env with finite observations and Discrete actions.
        seed: the seed of the agent and of `env`.
        **settings: `learning_rate`, `gamma`, `epsilon` and `initial_q`, as for `QLearning`.

    Raises:
        TypeError: a keyword is not a setting.
        ValueError: a setting is out of range.
    """

    def new_rule(self, n_states: int, n_edges: int) -> SarsaRule:
        """Create an untrained rule.

        Args:
            n_states: the capacity for states.
            n_edges: the capacity for distinct transitions, which SARSA does not store.

        Returns:
            A `SarsaRule`.
        """
        base = super().new_rule(n_states, n_edges)
        return SarsaRule(base.q, base, self.constraints, np.array([_NO_STATE, 0]))
