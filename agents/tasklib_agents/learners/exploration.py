"""Count-based exploration phases, in which a learner ignores its Q-table and seeks the least recently taken actions.

Random actions rarely reach distant states, and optimism ends after the first visits. A few unlucky outcomes, or a small
nearby reward, can therefore hide a better path permanently. A phase ignores rewards, so their scale is irrelevant.

`novelty` is the Q-table of a task with a reward of −1 for every step and no termination:

    novelty[s, a] += 0.5 * (max(novelty[s']) - 1 - novelty[s, a])

Each visit lowers an entry, so the greedy policy leads to the actions with the fewest recent visits. Phase `k` lasts
`100 k` steps, after an interval of `100 k ** 1.25 + 200` steps, so the phases take a decreasing fraction of the steps.
"""

from typing import NamedTuple

import numpy as np

from tasklib_agents.base.constraints import Constraints
from tasklib_agents.choosing import best_value, select_epsilon_greedy
from tasklib_envs.arrays import Array
from tasklib_envs.compiled import record

_NOVELTY_LEARNING_RATE = 0.5
_FIRST_PHASE_LENGTH, _MIN_INTERVAL = 100, 200  # steps
_INTERVAL_EXPONENT = 0.25
_STEP_COUNT, _PHASE_NUMBER, _PHASE_START, _LAST_STATE, _LAST_ACTION = range(5)  # indices into `counters`


@record
class ExplorationPolicy(NamedTuple):
    """Overrides a learner's actions during exploration phases.

    Attributes:
        novelty: `[n_states, n_actions]`, or 0 rows unless `active`.
        counters: the step count, the next phase's number and first step, and the previous state and action.
    """

    novelty: Array
    counters: Array
    constraints: Constraints
    random: Array
    active: bool

    def override_action(self, state: int, action: int) -> int:
        """Return `action`, or during a phase the exploratory action. Call this exactly once for each step."""
        if not self.active:
            return action
        counters = self.counters
        self.constraints.lower_masked_values(self.novelty, state)
        if counters[_STEP_COUNT]:
            last_pair = np.uint64(counters[_LAST_STATE]), np.uint64(counters[_LAST_ACTION])
            self.novelty[last_pair] += _NOVELTY_LEARNING_RATE * (
                best_value(self.novelty, state) - 1 - self.novelty[last_pair]
            )
        counters[_STEP_COUNT] += 1
        if counters[_STEP_COUNT] > counters[_PHASE_START]:
            action = select_epsilon_greedy(self.novelty, state, 0.0, self.random)
            if counters[_STEP_COUNT] >= counters[_PHASE_START] + _FIRST_PHASE_LENGTH * counters[_PHASE_NUMBER]:
                counters[_PHASE_NUMBER] += 1
                counters[_PHASE_START] = (
                    counters[_STEP_COUNT]
                    + _MIN_INTERVAL
                    + int(_FIRST_PHASE_LENGTH * counters[_PHASE_NUMBER] ** (1 + _INTERVAL_EXPONENT))
                )
        action = self.constraints.replace_masked_action(state, action)
        counters[_LAST_STATE], counters[_LAST_ACTION] = state, action
        return action

    def get_step_count(self) -> int:
        return int(self.counters[_STEP_COUNT])

    def _is_valid(self) -> bool:
        n_states, n_actions = self.novelty.shape
        return bool(0 <= self.counters[_LAST_STATE] < max(n_states, 1) and 0 <= self.counters[_LAST_ACTION] < n_actions)


def create_exploration_policy(
    n_states: int, n_actions: int, constraints: Constraints, random: Array, active: bool
) -> ExplorationPolicy:
    counters = np.zeros(5, np.int64)
    counters[_PHASE_NUMBER], counters[_PHASE_START] = 1, _MIN_INTERVAL + _FIRST_PHASE_LENGTH
    return ExplorationPolicy(np.zeros((n_states if active else 0, n_actions)), counters, constraints, random, active)
