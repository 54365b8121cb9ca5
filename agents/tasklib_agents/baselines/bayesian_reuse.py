"""Bayesian policy reuse (Rosman, Hawasly and Ramamoorthy, 2016)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tasklib_agents.base.settings import declare_setting
from tasklib_agents.learners.q_learning import QLearning, QSettings
from tasklib_agents.warm_start.sources import require_sources
from tasklib_envs import greedy_policy, validators
from tasklib_envs.aliases import Env
from tasklib_envs.wrappers.recorder import UNREACHABLE_STEP
from tasklib_similarity.data.state_dicts import TRANSITION_KEYS, StateDict, require_key
from tasklib_similarity.dynamics.tabular.shortlist import EXACT_MATCH, compute_source_log_likelihood
from tasklib_similarity.sources import Sources

_MIN_STEPS_BETWEEN_REVISIONS = 200
_GROWTH_BETWEEN_REVISIONS = 0.25  # as a fraction of the steps taken


@dataclass(frozen=True, kw_only=True)
class BayesianSettings(QSettings):
    sharpness: float = declare_setting(0.1, validators.check_number, 0)
    patience: int = declare_setting(30_000, validators.check_integer, 0)


class BayesianPolicyReuse(QLearning):
    """Keeps a posterior over the library's tasks, and uses the source with the highest expected utility.

    The posterior is computed from the observed transitions and rewards. The agent continues Q-learning from the
    selected source's values, so that it can also solve a task that is not in the library.

    Args:
        env: an env with finite observations and Discrete actions, small enough to index every state.
        library: a `TaskLibrary` or its directory, state dicts by name, or a list of state dicts.
        seed: seeds the env and the agent.
        **settings: those of `QLearning`, and the following.

    Keyword Args:
        sharpness: the factor of the log-likelihood, 0.1 by default. Below 1 it tolerates errors in the models.
        patience: the step count after which the selection is final, 30,000 by default.

    Attributes:
        posterior: `[n_sources]`, the probability of each source's task.
        selected_index: the index of the selected source.

    Raises:
        TypeError: the spaces of `env` are unsupported, or a setting is unknown.
        ValueError: a setting is out of range, the state space is too large, or no source has this state space.
    """

    settings_type = BayesianSettings
    settings: BayesianSettings

    def __init__(self, env: Env, library: Sources, seed: int | None = None, **settings: Any) -> None:
        super().__init__(env, seed, **settings)
        if self.encoder.sparse:
            raise ValueError("BayesianPolicyReuse needs an observation space that is small enough to index every state")
        self.sources = require_sources(library, self, ("q", "starts", *TRANSITION_KEYS))
        self._models = [source.indexed_transitions for source in self.sources.values()]
        tables = [source.q for source in self.sources.values()]
        pairs = np.stack([greedy_policy(q) for q in tables]) + np.arange(len(tables[0])) * self.n_actions
        # The performance model, `[task, policy]`: the mean advantage of the policy's actions in the task's values.
        self._utility = np.array([np.ravel(q)[pairs].mean(axis=1) - q.max(axis=1).mean() for q in tables])
        self.selected_index = -1
        self.revise()

    def revise(self) -> None:
        from scipy.special import softmax

        observed = self.get_transitions()
        log_likelihoods = np.array(
            [compute_source_log_likelihood(observed, model, self.n_actions, EXACT_MATCH) for model in self._models]
        )
        self.posterior = softmax(self.settings.sharpness * log_likelihoods)
        if (best_index := int((self.posterior @ self._utility).argmax())) != self.selected_index:
            self.selected_index = best_index
            self.set_q(list(self.sources.values())[best_index].recompute_q_values(self.gamma).q)
        interval = max(_MIN_STEPS_BETWEEN_REVISIONS, int(self.steps * _GROWTH_BETWEEN_REVISIONS))
        self.next_revision = self.steps + interval
        if self.next_revision > self.settings.patience:
            self.next_revision = UNREACHABLE_STEP

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"chosen": self.selected_index}

    def restore_state(self, state: StateDict) -> None:
        super().restore_state(state)
        self.selected_index = require_key(state, "chosen")
        if self.steps > self.settings.patience:
            self.next_revision = UNREACHABLE_STEP
