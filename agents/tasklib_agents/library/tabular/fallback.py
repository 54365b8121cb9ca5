"""Evaluation of the agent's plan in real episodes, with a fallback to a source's policy that has a higher return."""

from dataclasses import asdict
from typing import Any

import numpy as np

from tasklib_agents.library.tabular.prior import LibraryPrior
from tasklib_agents.library.tabular.return_history import ReturnHistory
from tasklib_agents.model_based import evaluation
from tasklib_agents.model_based.explorer import NO_ACTION
from tasklib_envs import greedy_policy
from tasklib_envs.adapters.wrapper_inspection import DEFAULT_EPISODE_LIMIT
from tasklib_envs.arrays import Array
from tasklib_envs.core.policies import favor_policy_actions
from tasklib_envs.solvers.monte_carlo import sample_episodes
from tasklib_similarity.data.empirical_mdp import (
    build_completed_mdp,
    estimate_step_reward,
    find_successes,
    index_transitions,
)
from tasklib_similarity.data.graph import to_transitions
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.dynamics.tabular.intervals.validation import validate_models

_STEPS_PER_EVALUATED_STEP = 9  # training steps while the model is trusted, multiplied after each confirmation
_STEPS_PER_EVALUATED_STEP_IF_UNVALIDATED = 3
_MAX_RELATIVE_ERROR = 0.1  # of the sources' models on their own tasks, up to which a plan is trusted at first
_SIMULATED_EPISODES = 100
_STATE_KEY, _ACTIONS_KEY = "fallback", "fallback.actions"


class SourceFallback:
    """Runs evaluation episodes for a decreasing fraction of the steps.

    While the model predicts the plan's returns, only the plan is evaluated, which costs no reward. Otherwise, or if
    the model has failed validation, episodes of the shortlisted sources alternate with those of the plan.
    """

    def __init__(self, library_prior: LibraryPrior) -> None:
        self._library_prior, self._agent = library_prior, library_prior.agent
        self.history = ReturnHistory()
        self._source_actions: Array = np.empty(0, np.int64)  # the policy of the followed source
        self._validated_sources: list[str] = []
        self._failed_validation = False

    def override_values(self, q: Array) -> Array:
        """Return `q`, or while a source is followed a copy in which the source's actions are greedy."""
        return (
            q
            if self.history.followed is None
            else favor_policy_actions(q, self._complete_policy(self._source_actions, q))
        )

    def check_sources(self) -> None:
        """Validate a new shortlist, and schedule the first evaluation. Call this after each test of the priors."""
        sources, history = self._library_prior.sources, self.history
        if set(sources) - set(self._validated_sources):
            self._validated_sources, validation = list(sources), validate_models(None, sources)
            self._failed_validation = validation.relative_error > _MAX_RELATIVE_ERROR
            if self._failed_validation and not history.source_returns:
                history.followed = max(sources, key=validation.get_measured_return)
                self._source_actions = self._read_actions(history.followed)
        is_idle = self._agent.rule.evaluation.status[0]["phase"] == evaluation.IDLE
        if is_idle and sources and not self._is_searching_for_goal():
            mean_length = self._agent.steps / self._agent.start_counts.sum()
            evaluation.schedule_evaluation(self._agent.rule.evaluation, self._compute_delay(mean_length))

    def advance_evaluation(self) -> None:
        """Start an evaluation that is ready, or record one that has finished."""
        history, status = self.history, self._agent.rule.evaluation.status[0]
        if status["phase"] in (evaluation.READY, evaluation.RUNNING) and self._is_searching_for_goal():
            status["phase"] = evaluation.IDLE  # the plan no longer has a goal, and would run until the time limit
        elif status["phase"] == evaluation.READY:
            self._start_evaluation()
        elif status["phase"] == evaluation.FINISHED:
            length, followed = int(status["length"]), history.followed
            history.add_return(float(status["total_reward"]), self._failed_validation)
            if history.followed is not None and history.followed != followed:
                self._source_actions = self._read_actions(history.followed)
            if history.pending is None:
                is_confirmed = history.followed is None and not history.contradicts_model
                history.confirmation_count = history.confirmation_count + 1 if is_confirmed else 0
            evaluation.schedule_evaluation(self._agent.rule.evaluation, self._compute_delay(length))

    def cancel_evaluation(self) -> None:
        """Call this when an episode has been abandoned."""
        if self._agent.rule.evaluation.status[0]["phase"] != evaluation.IDLE:
            evaluation.schedule_evaluation(self._agent.rule.evaluation, 0)

    def describe_choice(self) -> str | None:
        history = self.history
        if history.followed is None:
            return None
        returns = history.source_returns.get(history.followed)
        if not (returns and history.plan_returns):
            reason = "the sources' models do not reproduce their measured returns, and its own plan is not measured yet"
        else:
            reason = f"it earned {np.mean(returns):.4g} here, and its own plan {np.mean(history.plan_returns):.4g}"
        return f"It acts by the policy of {history.followed}: {reason}."

    def state_dict(self) -> dict[str, Any]:
        metadata = {
            "history": asdict(self.history),
            "validated": list(self._validated_sources),
            "failed": self._failed_validation,
        }
        return {_STATE_KEY: metadata, _ACTIONS_KEY: self._source_actions.copy()}

    def restore_state(self, state: StateDict) -> None:
        if metadata := state.get(_STATE_KEY):
            self.history = ReturnHistory(**asdict(ReturnHistory(**metadata["history"])))
            self._validated_sources, self._failed_validation = list(metadata["validated"]), metadata["failed"]
            self._source_actions = np.array(state[_ACTIONS_KEY])

    @property
    def _is_model_unvalidated(self) -> bool:
        has_no_prior = self._agent.choices[-1]["method"] == "alone"
        history = self.history
        return has_no_prior or self._failed_validation or history.contradicts_model or history.followed is not None

    def _compute_delay(self, episode_length: float) -> int:
        ratio = _STEPS_PER_EVALUATED_STEP_IF_UNVALIDATED if self._is_model_unvalidated else _STEPS_PER_EVALUATED_STEP
        return int(episode_length * ratio * (1 + self.history.confirmation_count))

    def _is_searching_for_goal(self) -> bool:
        """Return whether the sources have goals and the plan has none, so that evaluating it would be uninformative."""
        has_goals = any(
            find_successes(source.indexed_transitions).any() for source in self._library_prior.sources.values()
        )
        return has_goals and self._agent.has_prior and not self._agent.rule.explorer.status[0]["has_goal"]

    def _start_evaluation(self) -> None:
        agent, history = self._agent, self.history
        history.pending = history.select_source(self._library_prior.shortlist) if self._is_model_unvalidated else None
        actions = np.empty(0, np.int64) if history.pending is None else self._read_actions(history.pending)
        policy = self._complete_policy(actions, agent.planned_q)
        horizon = agent.env_handle.time_limits.limit or DEFAULT_EPISODE_LIMIT
        if history.pending is None:
            history.prediction = self._predict_return(policy, horizon)
        evaluation.start_evaluation(agent.rule.evaluation, policy, horizon)

    def _predict_return(self, policy: Array, horizon: int) -> tuple[float, float]:
        """Return the mean and the variance of an episode's return in the model that the agent plans with."""
        agent, transitions = self._agent, to_transitions(self._agent.sweeper.model, np.float64)
        model = index_transitions(transitions.select(transitions.counts > 0), len(policy), agent.n_actions)
        mdp = build_completed_mdp(
            model, agent.n_actions, agent.start_counts[: len(policy)], estimate_step_reward(model)
        )
        sample = sample_episodes(mdp, policy, horizon, _SIMULATED_EPISODES)
        return sample.mean_return, sample.standard_error**2 * _SIMULATED_EPISODES

    def _read_actions(self, name: str) -> Array:
        """Return the source's most probable actions, with `NO_ACTION` for no preference. Empty if it is unreadable."""
        source: TabularData | None = dict(self._library_prior.load_sources([name])).get(name)
        if source is None:
            return np.empty(0, np.int64)
        policy = source.get_policy_table()
        actions = policy if policy.ndim == 1 else policy.argmax(axis=1)
        return actions if source.stored_policy is not None else np.where(source.q.any(axis=1), actions, NO_ACTION)

    def _complete_policy(self, actions: Array, q: Array) -> Array:
        """Return `actions`, with the greedy action wherever they have none or an illegal one."""
        policy, action_mask = greedy_policy(q), self._agent.constraints.action_mask
        states = np.flatnonzero(actions[: len(q)] != NO_ACTION)
        if len(action_mask):
            states = states[action_mask[states, actions[states]] | ~action_mask[states].any(axis=1)]
        policy[states] = actions[states]
        return policy
