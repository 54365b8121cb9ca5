"""Action masks and frozen action values, for any learning rule.

Both are enforced in the Q-table. A masked action's value is kept just below the minimum over the legal actions, so a
rule that maximizes over a row excludes it without reading the mask.
"""

import math
from typing import NamedTuple

import numpy as np

from tasklib_agents.base.rule import Rule
from tasklib_agents.choosing import sample_uniform
from tasklib_envs.arrays import Array
from tasklib_envs.compiled import inline, kernel, record
from tasklib_envs.core.policies import subtract_tie_margin

inline(subtract_tie_margin)


@record
class Constraints(NamedTuple):
    """The arrays have 0 rows while unused. An all-False row of `action_mask`, its initial value, masks nothing."""

    action_mask: Array  # [n_states, n_actions], the latest `info["action_mask"]` of each state
    is_frozen: Array  # [n_states]
    frozen_q: Array  # [n_states, n_actions]
    random: Array

    def count_legal_actions(self, state: int) -> int:
        legal_count = 0
        if len(self.action_mask):
            for action in range(self.action_mask.shape[1]):
                legal_count += self.action_mask[state, action]
        return legal_count

    def is_masked(self, state: int, action: int) -> bool:
        return len(self.action_mask) > 0 and not self.action_mask[state, action] and self.count_legal_actions(state) > 0

    def replace_masked_action(self, state: int, action: int) -> int:
        """Return `action` if it is legal in `state`, and otherwise a uniformly random legal action."""
        if not self.is_masked(state, action):
            return action
        skip_count = int(sample_uniform(self.random) * self.count_legal_actions(state))
        for candidate in range(self.action_mask.shape[1]):
            skip_count -= self.action_mask[state, candidate]
            if skip_count < 0:
                return candidate
        return action

    def lower_masked_values(self, table: Array, state: int) -> None:
        if self.count_legal_actions(state) == 0:
            return
        min_value = math.inf
        for action in range(table.shape[1]):
            if self.action_mask[state, action]:
                min_value = min(min_value, table[state, action])
        for action in range(table.shape[1]):
            if not self.action_mask[state, action]:
                table[state, action] = subtract_tie_margin(min_value)

    def enforce_in_state(self, q: Array, state: int) -> None:
        """Restore the frozen values and lower the masked values of `q[state]`. Call this after changing that row."""
        if len(self.is_frozen) and self.is_frozen[state]:
            for action in range(q.shape[1]):
                q[state, action] = self.frozen_q[state, action]
        self.lower_masked_values(q, state)


@record
class ConstrainedRule(NamedTuple):
    """Enforces the constraints in both states of a step. A rule that updates other rows must enforce them there."""

    rule: Rule
    q: Array
    constraints: Constraints

    def act(self, state: int) -> int:
        self.constraints.enforce_in_state(self.q, state)
        return self.constraints.replace_masked_action(state, self.rule.act(state))

    def update(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool, truncated: bool
    ) -> bool:
        self.constraints.enforce_in_state(self.q, next_state)
        paused = self.rule.update(state, action, reward, next_state, terminated, truncated)
        self.constraints.enforce_in_state(self.q, state)
        return paused


def create_constraints(
    n_states: int, n_actions: int, random: Array, has_masks: bool, has_frozen_states: bool
) -> Constraints:
    n_masked, n_frozen = n_states if has_masks else 0, n_states if has_frozen_states else 0
    action_mask = np.zeros((n_masked, n_actions), bool)
    return Constraints(action_mask, np.zeros(n_frozen, bool), np.zeros((n_frozen, n_actions)), random)


@kernel
def enforce_in_all_states(constraints: Constraints, q: Array) -> None:
    for state in range(len(q)):
        constraints.enforce_in_state(q, state)
