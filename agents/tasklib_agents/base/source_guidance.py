"""Memory-guided transfer: acting on a weighted mean of the agent's and a source's action values."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tasklib_agents.base.rule import Rule
from tasklib_agents.choosing import select_epsilon_greedy
from tasklib_envs.arrays import Array
from tasklib_envs.compiled import record
from tasklib_similarity.data.state_dicts import StateDict, require_key

_WEIGHT, _DECAY = range(2)  # indices into `schedule`
_MIN_WEIGHT = 1e-12  # a weight at or below this is set to 0
_SOURCE_Q_KEY, _SCHEDULE_KEY = "extras.guide", "extras.fading"


@record
class GuidedRule(NamedTuple):
    """Wraps any rule, and selects ε-greedy actions from the weighted mean until the source's weight is 0."""

    rule: Rule
    q: Array
    source_q: Array
    schedule: Array
    mixed_q: Array
    random: Array
    epsilon: float

    def act(self, state: int) -> int:
        weight = self.schedule[_WEIGHT]
        if weight == 0:
            return self.rule.act(state)
        for action in range(self.q.shape[1]):
            self.mixed_q[0, action] = weight * self.source_q[state, action] + (1 - weight) * self.q[state, action]
        return select_epsilon_greedy(self.mixed_q, 0, self.epsilon, self.random)

    def update(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool, truncated: bool
    ) -> bool:
        weight = self.schedule[_WEIGHT]
        self.schedule[_WEIGHT] = weight * self.schedule[_DECAY] if weight > _MIN_WEIGHT else 0.0
        return self.rule.update(state, action, reward, next_state, terminated, truncated)


@dataclass(eq=False)
class SourceGuidance:
    """A source's action values with an exponentially decaying weight.

    Attributes:
        source_q: `[n_states, n_actions]`.
        schedule: `[2]`, the current weight and its decay factor for each step.
    """

    source_q: Array
    schedule: Array

    @classmethod
    def from_half_life(cls, source_q: Array, weight: float, half_life: float) -> SourceGuidance:
        return cls(source_q.copy(), np.array([weight, 0.5 ** (1 / half_life)]))

    @classmethod
    def from_state_dict(cls, state: StateDict) -> SourceGuidance | None:
        if _SOURCE_Q_KEY not in state:
            return None
        return cls(np.array(state[_SOURCE_Q_KEY]), np.array(require_key(state, _SCHEDULE_KEY)))

    @property
    def weight(self) -> float:
        return float(self.schedule[_WEIGHT])

    def state_dict(self) -> dict[str, Array]:
        return {_SOURCE_Q_KEY: self.source_q.copy(), _SCHEDULE_KEY: self.schedule.copy()}

    def wrap_rule(self, rule: Rule, random: Array, epsilon: float) -> GuidedRule:
        n_states, n_actions = rule.q.shape
        if n_states > len(self.source_q):
            self.source_q = np.pad(self.source_q, [(0, n_states - len(self.source_q)), (0, 0)])
        return GuidedRule(rule, rule.q, self.source_q, self.schedule, np.zeros((1, n_actions)), random, epsilon)
