"""The model-based agent, from which `TPMAgent` and the tabular learner of `LibraryAgent` derive."""

import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tasklib_agents.base import rule as rules
from tasklib_agents.learners.sweeping import PrioritizedSweeping
from tasklib_agents.model_based.choices import Choice, format_choice, record_choice
from tasklib_agents.model_based.evaluation import create_evaluation_episode
from tasklib_agents.model_based.explorer import create_explorer
from tasklib_agents.model_based.prior import TransitionPrior
from tasklib_agents.model_based.rule import STATUS, ModelBasedRule, plan_from_state, write_posterior_to_model
from tasklib_agents.model_based.transferred_prior import TransferredPrior
from tasklib_envs.arrays import Array
from tasklib_similarity.data.empirical_mdp import extract_transitions
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.dynamics.tabular.forecast import MAX_OUTCOMES_PER_PREDICTION, TabularForecast
from tasklib_similarity.dynamics.tabular.posterior import TransitionPosterior, create_posterior, set_prediction
from tasklib_similarity.dynamics.tabular.reward_fit import RewardCorrection

_MAX_FULL_PLANNING_STATES = 1000  # predicted states, up to which a new prediction triggers planning to convergence
_MIN_LOG_LIKELIHOOD_GAIN = 0.05  # for each action, since a later prior may have been fitted to the tested steps
_MIN_COVERAGE_RATIO = 1.1  # of predicted pairs, above which a later prior with a similar fit is preferred
_MIN_DELAY_AGREEMENT = 0.85  # on both outcomes and rewards, from which exploration is delayed


@dataclass(frozen=True)
class PriorTestSchedule:
    """When the priors are tested.

    Attributes:
        first_step: the step count at the first test.
        growth_factor: the ratio of the step counts at consecutive tests.
        delays_exploration: whether the explorer waits, if the prior fits well, for the minimum number of steps that
            learning the predicted transitions from scratch would take. Its allowance accumulates meanwhile.
    """

    first_step: int
    growth_factor: float
    delays_exploration: bool


class _Candidate(NamedTuple):
    prior: TransitionPrior
    forecast: TabularForecast


class ModelBasedAgent(PrioritizedSweeping):
    """Prioritized sweeping in the posterior of the best-fitting prior, with directed exploration.

    While no prior fits the observed steps, it is identical to `PrioritizedSweeping`.

    Args:
        env: an env with finite observations and Discrete actions.
        seed: seeds the env and the agent.
        schedule: when the priors are tested.
        **settings: those of `PrioritizedSweeping`.

    Attributes:
        priors: the `TransitionPrior` objects to test, in order of preference.
        choices: every change of method or sources, the current one last.

    Raises:
        TypeError: the spaces of `env` are unsupported, or a setting is unknown.
        ValueError: a setting is out of range.
    """

    def __init__(self, env: gym.Env[Any, Any], seed: int | None, schedule: PriorTestSchedule, **settings: Any) -> None:
        super().__init__(env, seed, **settings)
        self._transferred = TransferredPrior(self)
        self.priors: list[TransitionPrior] = [self._transferred]
        self.choices = [Choice(step=0, method="alone", sources={}, reason="it has seen too little to judge by")]
        self.schedule, self.next_revision = schedule, schedule.first_step
        self._reward_correction: RewardCorrection | None = None
        self._task_data_cache: tuple[tuple[int, int], TabularData] | None = None

    def new_rule(self, n_states: int, n_edges: int) -> ModelBasedRule:
        sweeper = super().new_rule(n_states, n_edges)
        posterior = create_posterior(n_states, self.n_actions, n_edges, n_edges)
        explorer, evaluation = create_explorer(n_states), create_evaluation_episode(n_states)
        return ModelBasedRule(sweeper.q, sweeper, posterior, explorer, np.zeros(1, STATUS), evaluation)

    @property
    def planned_q(self) -> Array:
        """The `[n_states, n_actions]` values of the agent's own plan, even if a subclass overrides `q`."""
        return super().q

    @property
    def task_data(self) -> TabularData:
        """A view of the agent's values and experience, which is cached until the next step or new state."""
        cache_key = self.steps, self.encoder.n_rows
        if self._task_data_cache is None or self._task_data_cache[0] != cache_key:
            self._task_data_cache = cache_key, TabularData(self.build_task_state())
        return self._task_data_cache[1]

    @property
    def has_prior(self) -> bool:
        """Whether the agent currently plans with a prior."""
        return bool(self.rule.status[0]["has_prior"])

    def explain(self) -> str:
        """Describe each change of method or sources, with its step and its reason.

        Returns:
            Text with one change on each line.
        """
        return "\n".join(map(format_choice, self.choices))

    def add_prior_transitions(self, transitions: Transitions, weights: Array) -> None:
        """Add transitions to the transferred prior, and plan with that until the next test.

        Args:
            transitions: the transitions, with their mean rewards.
            weights: `[n_transitions]` pseudo-counts.
        """
        prior = self._transferred
        prior.add_transitions(transitions, weights)
        if (prediction := prior.predict(None)) is not None:
            self._plan_with(prior, TabularForecast(self.task_data, prediction))
            self.log_choice(prior.method, prior.weights, "it has yet to test that")
            self.next_revision = min(self.next_revision, self.steps + self.schedule.first_step)

    def revise(self) -> None:
        is_due = self.steps >= self.next_revision
        if is_due:
            self.next_revision = max(int(self.steps * self.schedule.growth_factor) + 1, self.schedule.first_step)
        if is_due or self.rule.status[0]["goal_changed"]:
            self.select_prior()
        elif self.rule.status[0]["generalizes"]:
            self._extend_prediction()

    def select_prior(self) -> None:
        """Test the priors on all observed transitions, and plan with the best accepted one, or with none."""
        best: _Candidate | None = None
        rejection_reasons = []
        for prior in self.priors:
            if (prediction := prior.predict(None if best is None else best.forecast.fit)) is None:
                continue
            forecast = TabularForecast(self.task_data, prediction, prior.records)
            if not forecast.fit.is_accepted:
                rejection_reasons.append(f"{prior.subject} {forecast.fit}")
            elif best is None or _is_better(forecast, best.forecast):
                best = _Candidate(prior, forecast)
        if best is None:
            self.continue_without_prior("; ".join(rejection_reasons))
        else:
            self._plan_with(*best)
            reason = f"at its last test, {best.prior.subject} {best.forecast.fit}"
            self.log_choice(best.prior.method, best.prior.weights, reason)
        self._task_data_cache = None

    def continue_without_prior(self, reason: str) -> None:
        """Continue without a prior, after a test that accepted none.

        Args:
            reason: why the priors were rejected, for `choices`. It is empty if none made a prediction.
        """
        if self.has_prior:
            self.rebuild_from_counts()
        self.log_choice("alone", {}, reason or "there is no model to go on")

    def rebuild_from_counts(self, q: Array | None = None) -> None:
        """Rebuild the model from the observed counts only, and plan in it.

        Args:
            q: `[n_states, n_actions]`, values for the unvisited actions.
        """
        self.rule.status[:], self.spare_edges = 0, 0
        observed = self.task_data.transitions
        self.replace_model(observed, observed.counts.astype(float), q=q)
        self.plan_to_convergence()

    def log_choice(self, method: str, sources: dict[str, float], reason: str) -> None:
        """Record in `choices` that `method` with the weights `sources` is used from this step."""
        record_choice(self.choices, Choice(step=self.steps, method=method, sources=sources, reason=reason))

    def _plan_with(self, prior: TransitionPrior, forecast: TabularForecast) -> None:
        # Unless the prior generalizes, unpredicted actions are self-loops. Optimism would attract the policy to each.
        transitions = forecast.model.transitions if prior.generalizes else extract_transitions(forecast.mdp)
        self.spare_edges = MAX_OUTCOMES_PER_PREDICTION * int(forecast.posterior.predicted.edge_count[0])
        self.replace_model(transitions, transitions.counts, forecast.solution.v)
        # Without a goal most values are near 0, and refining them is slow and changes no action.
        if forecast.mdp.succeeded.any() or not self.is_nearly_converged:
            self.plan_to_convergence()
        self._allocate_posterior()
        rules.restore_arrays(self.rule.posterior, "", dict(rules.iterate_arrays(forecast.posterior, "")))
        self._reward_correction = forecast.reward_fit.correction
        observed, location_predictions = forecast.target.transitions, forecast.posterior.location_model.predictions
        status = self.rule.status[0]
        status["has_prior"], status["generalizes"], status["goal_changed"] = True, prior.generalizes, False
        status["max_terminal_reward"] = observed.rewards[observed.terminated].max(initial=-np.inf)
        goal_rewards = location_predictions["terminal_reward"][location_predictions["termination_probability"] > 0]
        status["predicted_goal_reward"] = goal_rewards.max(initial=-np.inf)
        self._configure_explorer(forecast)

    def _allocate_posterior(self) -> None:
        previous: TransitionPosterior = self.rule.posterior
        posterior = create_posterior(
            len(previous.is_predicted),
            self.n_actions,
            len(previous.observed.edges) - 1,
            len(previous.predicted.edges) - 1,
        )
        self.rule = self.rule._replace(posterior=posterior)

    def _configure_explorer(self, forecast: TabularForecast) -> None:
        explorer_status, fit = self.rule.explorer.status[0], forecast.fit
        explorer_status["predicted_pair_count"] = max(forecast.n_predicted_pairs, 1)
        explorer_status["has_goal"] = forecast.mdp.succeeded.any()
        fits_well = min(1 - fit.changed_fraction, fit.reward_agreement) >= _MIN_DELAY_AGREEMENT
        explorer_status["start_step"] = (
            _estimate_sample_complexity(forecast) if self.schedule.delays_exploration and fits_well else 0
        )
        explorer_status["search_id"] += 1

    def _extend_prediction(self) -> None:
        prior = next(prior for prior in self.priors if prior.method == self.choices[-1]["method"])
        observed = self.get_transitions()
        if (prediction := prior.extend(observed, self.start_counts)) is None:
            return
        self.spare_edges += MAX_OUTCOMES_PER_PREDICTION * len(prediction.sample_sizes)
        self.reserve_capacity()
        if self._reward_correction is not None:
            prediction = self._reward_correction.apply(prediction, self.task_data)
        posterior: TransitionPosterior = self.rule.posterior
        set_prediction(posterior, prediction, observed, self.start_counts)
        self.spare_edges = MAX_OUTCOMES_PER_PREDICTION * int(posterior.predicted.edge_count[0])
        write_posterior_to_model(self.rule, prediction.states)
        explorer_status = self.rule.explorer.status[0]
        if explorer_status["is_exploring"] or not explorer_status["has_goal"]:
            return  # the explorer needs no values, so the backups of later steps suffice
        if np.count_nonzero(posterior.is_predicted) <= _MAX_FULL_PLANNING_STATES:
            self.plan_to_convergence()
        else:
            is_deferred = np.zeros(len(posterior.is_predicted), bool)
            plan_from_state(self.sweeper, self.env_handle.state_index, self.max_planning_backups, is_deferred)

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict() | {"choices": copy.deepcopy(self.choices)}
        if self._reward_correction is not None:
            state["reward_correction"] = copy.deepcopy(self._reward_correction._asdict())
        for prior in self.priors:
            state |= prior.state_dict()
        return state

    def restore_state(self, state: StateDict) -> None:
        super().restore_state(state)
        is_exact = self.can_resume_exactly(state)
        for prior in self.priors:
            prior.restore(state, is_exact)
        self.choices = copy.deepcopy(state.get("choices", self.choices))
        if is_exact and "reward_correction" in state:
            self._reward_correction = RewardCorrection(**state["reward_correction"])


def _is_better(later: TabularForecast, earlier: TabularForecast) -> bool:
    """Return whether `later` fits clearly better than `earlier`, or similarly and for clearly more pairs."""
    gain = later.fit.log_likelihood - earlier.fit.log_likelihood
    is_wider = later.n_predicted_pairs > _MIN_COVERAGE_RATIO * earlier.n_predicted_pairs
    return gain > _MIN_LOG_LIKELIHOOD_GAIN or (gain > -_MIN_LOG_LIKELIHOOD_GAIN and is_wider)


def _estimate_sample_complexity(forecast: TabularForecast) -> int:
    """Return the sum over actions of (Σ √p)², about the visits that a rough estimate of probabilities `p` takes."""
    transitions = forecast.model.transitions
    pairs = transitions.compute_pair_indices(forecast.n_actions)
    probabilities = transitions.counts / transitions.count_pair_visits(forecast.n_actions)
    return int(np.square(np.bincount(pairs, np.sqrt(probabilities))).sum())
