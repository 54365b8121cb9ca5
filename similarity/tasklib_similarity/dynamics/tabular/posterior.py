"""The posterior of a target's transitions, given a prediction and the target's counts. Forecasts and agents share it.

For one state-action pair, let outcome `o` have the count `n_o` in `n` visits. The prediction's hypothesis `k` has the
prior probability `w_k`, gives `o` the probability `p_ko`, and was estimated from `m_k` visits. It defines a Dirichlet
distribution:

    κ_k = 1 / (1 / pseudo_count + 1 / m_k)      the concentration
    α_ko = κ_k p_ko + θ_k b                     θ_k is the pseudo-count of the outcomes that `k` lacks
    L_k = Γ(κ_k + θ_k) / Γ(κ_k + θ_k + n) × Π_o Γ(α_ko + n_o) / Γ(α_ko)

An additional hypothesis, with the index 0, is that the pair has changed: κ_0 = 0. With `ε = changed_fraction`:

    π_0 ∝ ε L_0,   π_k ∝ (1 − ε) w_k L_k
    P(o) = Σ_k π_k (κ_k p_ko + n_o) / (κ_k + n)

An unvisited pair has π_0 = 0. An outcome's reward is the mean of its observed rewards and of the predicted reward,
which has the weight `reward_prior_count`. That weight is 0 unless rewards are random.

Before these equations apply, a `LocationModel` may turn part of each `p_ko` into a self-loop or a termination. All
assumptions about the structure of a task are in that model.
"""

import math
from typing import NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.compiled import as_int, kernel, record
from tasklib_similarity.data.graph import TransitionGraph, create_graph, get_next_state, is_terminal_edge, read_row
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.dynamics.tabular.location_model import LocationModel, create_location_model, reset_locations
from tasklib_similarity.dynamics.tabular.prediction import MAX_HYPOTHESES, TransitionPrediction

BASE_PROBABILITY = 0.05  # b, the base measure of one particular unpredicted outcome
UNSEEN_PSEUDO_COUNT_IF_CHANGED = 0.5  # θ_0
# θ_k grows with the number of outcomes, since a hypothesis with more outcomes is more likely to lack one.
MIN_UNSEEN_PSEUDO_COUNT, _UNSEEN_PSEUDO_COUNT_PER_OUTCOME = 0.02, 0.1
_MIN_HYPOTHESIS_PROBABILITY = 0.005  # up to which a hypothesis contributes no outcomes
_HYPERPARAMETERS = np.dtype(
    [("pseudo_count", np.float64), ("changed_fraction", np.float64), ("uses_predicted_rewards", np.bool_)], align=True
)
_OUTCOME = np.dtype(
    [
        ("outcome", np.int64),  # encoded as in `TransitionGraph`
        ("count", np.float64),  # n_o
        ("reward", np.float64),
        ("weight", np.float64),
        ("probabilities", np.float64, MAX_HYPOTHESES),  # p_ko
    ]
)
_HYPOTHESIS = np.dtype([(name, np.float64) for name in ("prior", "sample_size", "unseen_pseudo_count", "posterior")])


@record
class TransitionPosterior(NamedTuple):
    """The data of the posterior, and the compiled methods that evaluate it for one state-action pair at a time.

    Attributes:
        observed: the target's counts.
        predicted: the prediction, with a column for each action and hypothesis as in `TransitionPrediction`.
        sample_sizes: `[n_states, n_actions * MAX_HYPOTHESES]`, m_k.
        is_predicted: `[n_states]`, the states that a prediction has covered.
        hyperparameters: `[1]` of `_HYPERPARAMETERS`.
        reward_prior_count: `[1]`.
        uncertainty: `[n_states, n_actions]`, the probability that the most probable hypothesis is wrong, as of the
            last `compute_outcome_weights`. It is 1 for a pair with neither a prediction nor a visit.
        outcomes, hypotheses: scratch buffers, which describe the pair of the last `gather_outcomes`.
    """

    observed: TransitionGraph
    predicted: TransitionGraph
    sample_sizes: Array
    is_predicted: Array
    location_model: LocationModel
    hyperparameters: Array
    reward_prior_count: Array
    uncertainty: Array
    outcomes: Array
    hypotheses: Array

    def update_location_model(
        self, state: int, action: int, next_state: int, terminated: bool, count: float, reward: float
    ) -> int:
        """Record a transition in `location_model`, and return a state of the location that it is evidence about."""
        return self.location_model.update_location_statistics(
            self.predicted, state, action, next_state, terminated, count, reward
        )

    def gather_outcomes(self, state: int, action: int) -> int:
        """Fill `outcomes` with the pair's observed and predicted outcomes, and return their number."""
        location_model, n_outcomes = self.location_model, 0
        edge_index = self.observed.first_edge[state, action]
        while edge_index:
            edge = self.observed.edges[edge_index]
            n_outcomes = self.accumulate_outcome(n_outcomes, as_int(edge["outcome"]), 0, 0.0, edge["reward"])
            self.outcomes[n_outcomes - 1]["count"] = edge["weight"]
            edge_index = edge["sibling"]
        for k in range(MAX_HYPOTHESES):
            hypothesis, column = self.hypotheses[k], action * MAX_HYPOTHESES + k
            hypothesis["prior"] = self.predicted.compute_total_weight(state, column)
            hypothesis["sample_size"] = self.sample_sizes[state, column]
            hypothesis["unseen_pseudo_count"] = MIN_UNSEEN_PSEUDO_COUNT - _UNSEEN_PSEUDO_COUNT_PER_OUTCOME
            edge_index = self.predicted.first_edge[state, column]
            while edge_index:
                edge = self.predicted.edges[edge_index]
                edge_index = edge["sibling"]
                if edge["weight"] == 0:
                    continue
                hypothesis["unseen_pseudo_count"] += _UNSEEN_PSEUDO_COUNT_PER_OUTCOME
                outcome, next_state = as_int(edge["outcome"]), get_next_state(edge)
                probability, reward = edge["weight"] / hypothesis["prior"], edge["reward"]
                loop_fraction, loop_reward = location_model.predict_self_loop(state, next_state, reward)
                if loop_fraction > 0:
                    loop_probability = probability * loop_fraction
                    n_outcomes = self.accumulate_outcome(n_outcomes, 2 * state, k, loop_probability, loop_reward)
                probability *= 1 - loop_fraction
                terminal_fraction, terminal_reward = location_model.predict_termination(next_state, reward)
                if terminal_fraction > 0:
                    terminal_probability = probability * terminal_fraction
                    n_outcomes = self.accumulate_outcome(
                        n_outcomes, outcome | 1, k, terminal_probability, terminal_reward
                    )
                if terminal_fraction < 1:
                    probability *= 1 - terminal_fraction
                    n_outcomes = self.accumulate_outcome(n_outcomes, outcome, k, probability, reward)
        return n_outcomes

    def accumulate_outcome(self, n_outcomes: int, outcome: int, k: int, probability: float, reward: float) -> int:
        """Add `probability` to p_ko, appending `outcome` if it is new. Return the new `n_outcomes`.

        Until `compute_outcome_weights` overwrites it, "weight" is the total weight of an unobserved outcome's
        predicted rewards. For an observed outcome, it flags that the mean reward has been shrunk to the prediction.
        """
        i = 0
        while i < n_outcomes and self.outcomes[i]["outcome"] != outcome:
            i += 1
        entry = self.outcomes[i]
        if i == n_outcomes:
            entry["outcome"], entry["count"], entry["reward"], entry["weight"] = outcome, 0.0, reward, 0.0
            for j in range(MAX_HYPOTHESES):
                entry["probabilities"][j] = 0.0
        if probability > 0 and entry["count"] == 0:
            weight = probability * self.hypotheses[k]["prior"]
            entry["weight"] += weight
            entry["reward"] += (reward - entry["reward"]) * (weight / entry["weight"])
        elif probability > 0 and entry["weight"] == 0:
            entry["weight"], prior_count = 1.0, self.reward_prior_count[0]
            entry["reward"] += (reward - entry["reward"]) * (prior_count / (prior_count + entry["count"]))
        entry["probabilities"][k] += probability
        return max(n_outcomes, i + 1)

    def compute_concentration(self, k: int, pseudo_count: float) -> float:
        """Return κ_k."""
        return float(1 / (1 / pseudo_count + 1 / self.hypotheses[k]["sample_size"]))

    def compute_hypothesis_log_likelihood(
        self, n_outcomes: int, k: int, concentration: float, unseen_pseudo_count: float
    ) -> float:
        """Return log L_k of the gathered pair."""
        visit_count = log_likelihood = 0.0
        for i in range(n_outcomes):
            entry = self.outcomes[i]
            if entry["count"] > 0:
                alpha = concentration * entry["probabilities"][k] + unseen_pseudo_count * BASE_PROBABILITY
                log_likelihood += math.lgamma(alpha + entry["count"]) - math.lgamma(alpha)
                visit_count += entry["count"]
        if not visit_count:
            return 0.0
        alpha_sum = concentration + unseen_pseudo_count
        return log_likelihood + math.lgamma(alpha_sum) - math.lgamma(alpha_sum + visit_count)

    def compute_changed_log_likelihood(self, n_outcomes: int) -> float:
        """Return log L_0 of the gathered pair. With a concentration of 0, the hypothesis index has no effect."""
        return self.compute_hypothesis_log_likelihood(n_outcomes, 0, 0.0, UNSEEN_PSEUDO_COUNT_IF_CHANGED)

    def update_hypothesis_probabilities(self, n_outcomes: int, pseudo_count: float) -> float:
        """Set each hypothesis's "posterior", conditional on an unchanged pair.

        Returns:
            log(Σ w_k L_k / L_0), or NaN if the gathered pair has no prediction.
        """
        max_log_likelihood, total_prior = -math.inf, 0.0
        for k in range(MAX_HYPOTHESES):
            hypothesis = self.hypotheses[k]
            hypothesis["posterior"] = -math.inf
            if hypothesis["prior"] > 0:
                hypothesis["posterior"] = self.compute_hypothesis_log_likelihood(
                    n_outcomes, k, self.compute_concentration(k, pseudo_count), hypothesis["unseen_pseudo_count"]
                )
                max_log_likelihood = max(max_log_likelihood, hypothesis["posterior"])
                total_prior += hypothesis["prior"]
        if total_prior == 0:
            return math.nan
        normalizer = 0.0
        for k in range(MAX_HYPOTHESES):
            hypothesis = self.hypotheses[k]
            hypothesis["posterior"] = hypothesis["prior"] * math.exp(hypothesis["posterior"] - max_log_likelihood)
            normalizer += hypothesis["posterior"]
        for k in range(MAX_HYPOTHESES):
            self.hypotheses[k]["posterior"] /= normalizer
        log_likelihood = max_log_likelihood + math.log(normalizer / total_prior)
        return log_likelihood - self.compute_changed_log_likelihood(n_outcomes)

    def compute_outcome_weights(self, state: int, action: int) -> int:
        """Set the "weight" of `outcomes` to P(o) × (n + Σ π_k κ_k), which may be 0. Return the number of outcomes."""
        hyperparameters, n_outcomes = self.hyperparameters[0], self.gather_outcomes(state, action)
        visit_count = self.observed.compute_total_weight(state, action)
        log_ratio = self.update_hypothesis_probabilities(n_outcomes, hyperparameters["pseudo_count"])
        unchanged_probability = 1 - hyperparameters["changed_fraction"]
        if math.isnan(log_ratio):
            unchanged_probability = 0.0
        elif visit_count:
            unchanged_probability /= unchanged_probability + hyperparameters["changed_fraction"] * math.exp(-log_ratio)
        max_probability, total_weight = 1 - unchanged_probability if visit_count else 0.0, visit_count
        for i in range(n_outcomes):
            entry = self.outcomes[i]
            entry["weight"] = (1 - unchanged_probability) * entry["count"] / visit_count if visit_count else 0.0
        for k in range(MAX_HYPOTHESES if unchanged_probability else 0):
            probability = self.hypotheses[k]["posterior"]
            max_probability = max(max_probability, unchanged_probability * probability)
            probability *= unchanged_probability if visit_count else 1.0
            if probability > _MIN_HYPOTHESIS_PROBABILITY:
                concentration = self.compute_concentration(k, hyperparameters["pseudo_count"])
                total_weight += probability * concentration
                for i in range(n_outcomes):
                    entry = self.outcomes[i]
                    count = concentration * entry["probabilities"][k] + entry["count"]
                    entry["weight"] += probability * count / (concentration + visit_count)
        for i in range(n_outcomes):
            self.outcomes[i]["weight"] *= total_weight
        if visit_count and not hyperparameters["uses_predicted_rewards"]:
            self.impute_unobserved_rewards(n_outcomes, visit_count)
        min_uncertainty = 0.0
        if not visit_count:
            min_uncertainty = self.location_model.compute_location_uncertainty(self.predicted, state, action)
        self.uncertainty[state, action] = max(1 - max_probability, min_uncertainty)
        return n_outcomes

    def impute_unobserved_rewards(self, n_outcomes: int, visit_count: float) -> None:
        """Set the reward of each unobserved, non-terminal outcome to the pair's mean observed reward."""
        mean_reward = 0.0
        for i in range(n_outcomes):
            mean_reward += self.outcomes[i]["reward"] * self.outcomes[i]["count"] / visit_count
        for i in range(n_outcomes):
            entry = self.outcomes[i]
            if entry["count"] == 0 and not is_terminal_edge(entry):
                entry["reward"] = mean_reward


def create_posterior(n_states: int, n_actions: int, n_observed: int, n_predicted: int) -> TransitionPosterior:
    """Allocate a posterior with capacity for `n_observed` and `n_predicted` distinct transitions."""
    return TransitionPosterior(
        observed=create_graph(n_states, n_actions, n_observed),
        predicted=create_graph(n_states, n_actions * MAX_HYPOTHESES, n_predicted),
        sample_sizes=np.zeros((n_states, n_actions * MAX_HYPOTHESES), np.float32),
        is_predicted=np.zeros(n_states, bool),
        location_model=create_location_model(n_states),
        hyperparameters=np.zeros(1, _HYPERPARAMETERS),
        reward_prior_count=np.zeros(1),
        uncertainty=np.ones((n_states, n_actions), np.float32),
        outcomes=np.zeros(2 * n_states + 1, _OUTCOME),
        hypotheses=np.zeros(MAX_HYPOTHESES, _HYPOTHESIS),
    )


def set_prediction(
    posterior: TransitionPosterior, prediction: TransitionPrediction, observed: Transitions, starts: Array
) -> Array:
    """Replace the predictions of `prediction.states`, and recompute the location statistics from `observed`.

    Returns:
        For each row of `observed`, the affected state that `update_location_model` returned.
    """
    _replace_predictions(posterior, prediction.states, prediction.outcomes, prediction.sample_sizes)
    reset_locations(posterior.location_model, prediction.locations, prediction.location_predictions)
    affected_states = np.empty(len(observed.counts), np.int64)
    _record_transitions(posterior, observed, np.flatnonzero(starts), affected_states)
    return affected_states


@kernel
def _replace_predictions(
    posterior: TransitionPosterior, states: Array, outcomes: Transitions, sample_sizes: Array
) -> None:
    predicted = posterior.predicted
    for state in states:
        posterior.is_predicted[state] = True
        for column in range(predicted.first_edge.shape[1]):
            predicted.clear_pair(state, column)
    for i in range(len(sample_sizes)):
        state, column, next_state, terminated = read_row(outcomes.rows, i)
        predicted.add(state, column, next_state, terminated, outcomes.counts[i], outcomes.rewards[i])
        posterior.sample_sizes[state, column] = sample_sizes[i]


@kernel
def _record_transitions(
    posterior: TransitionPosterior, observed: Transitions, start_states: Array, affected_states: Array
) -> None:
    for state in start_states:
        posterior.location_model.record_arrival(state, False, 1.0, 0.0)
    for i in range(len(observed.counts)):
        state, action, next_state, terminated = read_row(observed.rows, i)
        affected_states[i] = posterior.update_location_model(
            state, action, next_state, terminated, float(observed.counts[i]), observed.rewards[i]
        )
