"""Policy reuse in Q-learning (Fernández and Veloso, 2006)."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tasklib_agents.base.settings import declare_setting
from tasklib_agents.choosing import sample_uniform
from tasklib_agents.learners.q_learning import QLearning, QRule, QSettings
from tasklib_agents.warm_start.sources import require_sources
from tasklib_envs import greedy_policy, validators
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_envs.compiled import record
from tasklib_similarity.sources import Sources

_POLICY_INDEX, _REUSE_PROBABILITY, _DISCOUNT, _RETURN, _INVERSE_TEMPERATURE = range(5)  # indices into `episode_state`


@record
class PolicyReuseRule(NamedTuple):
    """Q-learning that follows the episode's selected source with a decaying probability."""

    q: Array
    base: QRule
    policies: Array  # [n_states, n_sources], the greedy actions
    mean_returns: Array  # the mean discounted return of each source, then of the new policy
    episode_counts: Array  # the number of episodes in each of those means
    episode_state: Array
    psi: float
    nu: float
    warming: float

    def act(self, state: int) -> int:
        policy_index = int(self.episode_state[_POLICY_INDEX])
        if (
            0 <= policy_index < self.policies.shape[1]
            and sample_uniform(self.base.random) < self.episode_state[_REUSE_PROBABILITY]
        ):
            return int(self.policies[state, policy_index])
        return self.base.act(state)

    def update(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool, truncated: bool
    ) -> bool:
        episode_state = self.episode_state
        episode_state[_RETURN] += episode_state[_DISCOUNT] * reward
        episode_state[_DISCOUNT] *= self.base.gamma
        episode_state[_REUSE_PROBABILITY] *= self.nu
        if terminated or truncated:
            self.select_episode_policy()
        return self.base.update(state, action, reward, next_state, terminated, truncated)

    def select_episode_policy(self) -> None:
        episode_state, policy_index = self.episode_state, int(self.episode_state[_POLICY_INDEX])
        self.episode_counts[policy_index] += 1
        self.mean_returns[policy_index] += (
            episode_state[_RETURN] - self.mean_returns[policy_index]
        ) / self.episode_counts[policy_index]
        episode_state[_INVERSE_TEMPERATURE] += self.warming
        episode_state[_REUSE_PROBABILITY], episode_state[_DISCOUNT], episode_state[_RETURN] = self.psi, 1.0, 0.0
        max_score = -math.inf
        for candidate in range(len(self.mean_returns)):  # Gumbel noise makes the maximum a softmax draw
            noise = -math.log(-math.log(sample_uniform(self.base.random)))
            score = episode_state[_INVERSE_TEMPERATURE] * self.mean_returns[candidate] + noise
            if score > max_score:
                max_score, episode_state[_POLICY_INDEX] = score, candidate

    def _is_valid(self) -> bool:
        has_valid_actions = ((self.policies >= 0) & (self.policies < self.q.shape[1])).all()
        return bool(has_valid_actions and 0 <= self.episode_state[_POLICY_INDEX] < len(self.mean_returns))


@dataclass(frozen=True, kw_only=True)
class PolicyReuseSettings(QSettings):
    psi: float = declare_setting(1.0, validators.check_probability)
    nu: float = declare_setting(0.95, validators.check_probability)
    warming: float = declare_setting(0.05, validators.check_number, 0)


class PRQL(QLearning):
    """Selects a source or its own policy for each episode, by a softmax over their mean returns.

    On the steps on which it does not follow the source, it acts as `QLearning` does.

    Args:
        env: an env with finite observations and Discrete actions.
        library: a `TaskLibrary` or its directory, state dicts by name, or a list of state dicts.
        seed: seeds the env and the agent.
        **settings: those of `QLearning`, and the following.

    Keyword Args:
        psi: the probability of following the source at the first step of an episode, 1 by default.
        nu: the decay of that probability, which is `psi * nu ** h` at step `h`. It is 0.95 by default.
        warming: the increase in the softmax's inverse temperature after each episode, 0.05 by default.

    Raises:
        TypeError: the spaces of `env` are unsupported, or a setting is unknown.
        ValueError: a setting is out of range, or no source has this state space.
    """

    settings_type = PolicyReuseSettings
    settings: PolicyReuseSettings

    def __init__(self, env: Env, library: Sources, seed: int | None = None, **settings: Any) -> None:
        self._policies = np.zeros((0, 0), np.int16)
        super().__init__(env, seed, **settings)
        sources = require_sources(library, self, ("q",))
        self._policies = np.column_stack([greedy_policy(source.q).astype(np.int16) for source in sources.values()])
        self.rule = self.new_rule(len(self.rule.q), 0)

    def new_rule(self, n_states: int, n_edges: int) -> PolicyReuseRule:
        base, (source_state_count, n_sources) = super().new_rule(n_states, n_edges), self._policies.shape
        policies = np.pad(self._policies, [(0, n_states - source_state_count), (0, 0)])
        return PolicyReuseRule(
            q=base.q,
            base=base,
            policies=policies,
            mean_returns=np.zeros(n_sources + 1),
            episode_counts=np.zeros(n_sources + 1),
            episode_state=np.array([n_sources, self.settings.psi, 1.0, 0.0, 0.0]),
            psi=self.settings.psi,
            nu=self.settings.nu,
            warming=self.settings.warming,
        )
