"""A library's prediction: for each state-action pair, sources with similar outcomes are pooled into one hypothesis."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.compiled import inline, kernel
from tasklib_similarity.data.columns import ACTION, NEXT_STATE, STATE, TERMINATED
from tasklib_similarity.data.empirical_mdp import IndexedTransitions, estimate_step_reward
from tasklib_similarity.data.graph import get_next_state, is_terminal_edge
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.dynamics.tabular.arrivals import count_arrivals
from tasklib_similarity.dynamics.tabular.location_rules import LocationEvidence, LocationRule, PoolingOptions
from tasklib_similarity.dynamics.tabular.outcomes import get_state_features
from tasklib_similarity.dynamics.tabular.prediction import (
    LOCATION_PREDICTION,
    MAX_HYPOTHESES,
    TransitionPrediction,
    create_empty_prediction,
    index_locations,
)
from tasklib_similarity.dynamics.tabular.shortlist import SHORTLIST_LENGTH, ScoredSource

# Two distributions are merged if their L1 distance is at most the base plus a multiple of their sampling noise.
_BASE_MERGE_DISTANCE, _NOISE_FACTOR, _MAX_MERGE_DISTANCE = 0.1, 1.2, 1.5
_ALL_SOURCES = -1  # as a bit mask
_OUTCOME = np.dtype(
    [
        ("outcome", np.int64),  # encoded as in `Graph`
        ("reward", np.float64),  # of the source with the highest weight that has one
        ("source_counts", np.float64, SHORTLIST_LENGTH),
        ("hypothesis_counts", np.float64, MAX_HYPOTHESES),
    ]
)
_HYPOTHESIS = np.dtype([(name, np.float64) for name in ("prior", "count", "sample_size", "first_weight")])


class _PoolingInputs(NamedTuple):
    """The sources' weights, the fields of `PoolingOptions`, and the reward of an outcome that has none."""

    weights: Array
    visiting_sources: Array
    terminates_by_location: bool
    default_reward: float


class _PoolingOutputs(NamedTuple):
    """Two fields of `TransitionPrediction`, and one of `LocationEvidence`."""

    outcomes: Transitions
    sample_sizes: Array
    blocked_sources: Array


class _PairBuffers(NamedTuple):
    """Scratch buffers for one pair: the outcomes of all sources, each source's visit count, and the hypotheses."""

    outcomes: Array
    visit_counts: Array
    hypotheses: Array


def pool_sources(
    target: TabularData, sources: Sequence[ScoredSource], rules: Sequence[LocationRule]
) -> TransitionPrediction:
    """Pool a shortlist that is sorted by decreasing weight, and is in the target's state and action indices."""
    n_states, n_actions = target.shape
    if not sources:
        return create_empty_prediction(n_states)
    locations = _find_locations(target, sources)
    arrivals = [count_arrivals(source.record, locations) for source in sources]
    options = PoolingOptions(np.full(n_states, _ALL_SOURCES), terminates_by_location=False)
    for rule in rules:
        options = rule.configure_pooling(options, arrivals, locations)
    weights = np.array([source.weight for source in sources])
    pooled = _pool_models([source.record.indexed_transitions for source in sources], weights, n_actions, options)
    evidence = LocationEvidence(
        count_arrivals(target, locations),
        arrivals,
        weights,
        pooled.blocked_sources,
        locations,
        get_state_features(target),
    )
    location_predictions = np.zeros(n_states, LOCATION_PREDICTION)
    for rule in rules:
        rule.predict_locations(location_predictions, evidence)
    return TransitionPrediction(
        states=np.arange(n_states),
        outcomes=pooled.outcomes,
        sample_sizes=pooled.sample_sizes,
        locations=locations,
        location_predictions=location_predictions[locations],
        terminates_by_location=options.terminates_by_location,
    )


def _find_locations(target: TabularData, sources: Sequence[ScoredSource]) -> Array:
    space = target.feature_space
    if space is None or not space.place:
        return np.arange(target.shape[0], dtype=np.int32)
    records = [target, *(source.record for source in sources)]
    features = np.maximum.reduce([record.features for record in records if record.feature_space is not None])
    return index_locations(features, space.place)


def _pool_models(
    models: Sequence[IndexedTransitions], weights: Array, n_actions: int, options: PoolingOptions
) -> _PoolingOutputs:
    n_states, n_padding = len(options.visiting_sources), SHORTLIST_LENGTH - len(models)
    inputs = _PoolingInputs(np.append(weights, np.zeros(n_padding)), *options, estimate_step_reward(models[0]))
    capacity = sum(len(model.rows) for model in models)
    outcomes = Transitions(np.empty((capacity, 4), np.int32), np.empty(capacity), np.empty(capacity))
    outputs = _PoolingOutputs(outcomes, np.empty(capacity), np.zeros(n_states, np.int64))
    buffers = _PairBuffers(
        np.zeros(2 * n_states + 1, _OUTCOME), np.zeros(SHORTLIST_LENGTH), np.zeros(MAX_HYPOTHESES, _HYPOTHESIS)
    )
    # Padding with empty models gives the tuple a fixed length, so the kernel is compiled only once.
    empty_model = models[0]._replace(offsets=np.zeros_like(models[0].offsets))
    n_rows = _pool_outcomes((*models, *[empty_model] * n_padding), n_actions, inputs, buffers, outputs)
    outcomes = Transitions(*(column[:n_rows] for column in outcomes))
    return outputs._replace(outcomes=outcomes, sample_sizes=outputs.sample_sizes[:n_rows])


@kernel
def _pool_outcomes(
    models: tuple[IndexedTransitions, ...],
    n_actions: int,
    inputs: _PoolingInputs,
    buffers: _PairBuffers,
    outputs: _PoolingOutputs,
) -> int:
    """Fill `outputs`, and return the number of rows written."""
    n_rows = 0
    for pair in range(len(models[0].offsets) - 1):
        state, n_outcomes = pair // n_actions, 0
        for k in range(SHORTLIST_LENGTH):
            n_outcomes = _add_source_outcomes(models[k], k, pair, inputs, buffers, n_outcomes)
        _exclude_blocked_sources(state, n_outcomes, inputs, buffers, outputs)
        for h in range(_build_hypotheses(n_outcomes, inputs, buffers)):
            hypothesis = buffers.hypotheses[h]
            for i in range(n_outcomes):
                entry = buffers.outcomes[i]
                count, reward = entry["hypothesis_counts"][h], entry["reward"]
                if count > 0:
                    row = outputs.outcomes.rows[n_rows]
                    row[STATE], row[ACTION] = state, (pair - state * n_actions) * MAX_HYPOTHESES + h
                    row[NEXT_STATE], row[TERMINATED] = get_next_state(entry), is_terminal_edge(entry)
                    outputs.outcomes.counts[n_rows] = hypothesis["prior"] * count / hypothesis["count"]
                    outputs.outcomes.rewards[n_rows] = inputs.default_reward if math.isnan(reward) else reward
                    outputs.sample_sizes[n_rows] = hypothesis["sample_size"]
                    n_rows += 1
    return n_rows


@inline
def _add_source_outcomes(
    model: IndexedTransitions, k: int, pair: int, inputs: _PoolingInputs, buffers: _PairBuffers, n_outcomes: int
) -> int:
    """Add source `k`'s counts of `pair` to `buffers`, and return the new `n_outcomes`."""
    buffers.visit_counts[k] = 0.0
    for j in range(model.offsets[pair], model.offsets[pair + 1]):
        is_cleared = inputs.terminates_by_location and model.rows[j, TERMINATED] != 0
        outcome = 2 * model.rows[j, NEXT_STATE] + (0 if is_cleared else model.rows[j, TERMINATED])
        i = 0
        while i < n_outcomes and buffers.outcomes[i]["outcome"] != outcome:
            i += 1
        entry = buffers.outcomes[i]
        if i == n_outcomes:
            n_outcomes += 1
            entry["outcome"], entry["reward"] = outcome, math.nan
            for source in range(SHORTLIST_LENGTH):
                entry["source_counts"][source] = 0.0
            for h in range(MAX_HYPOTHESES):
                entry["hypothesis_counts"][h] = 0.0
        if math.isnan(entry["reward"]) and not is_cleared:
            entry["reward"] = model.rewards[j]
        entry["source_counts"][k] += model.counts[j]
        buffers.visit_counts[k] += model.counts[j]
    return n_outcomes


@inline
def _exclude_blocked_sources(
    state: int, n_outcomes: int, inputs: _PoolingInputs, buffers: _PairBuffers, outputs: _PoolingOutputs
) -> None:
    """Exclude each source that has a self-loop, and has never visited a location that other sources move to.

    Such a source is recorded in `outputs.blocked_sources`. If `visiting_sources` has all bits set, there is none.
    """
    visiting_all, self_loop_index = _ALL_SOURCES, -1
    for i in range(n_outcomes):
        next_state = get_next_state(buffers.outcomes[i])
        visiting_all &= inputs.visiting_sources[next_state]
        if next_state == state:
            self_loop_index = i
    if self_loop_index < 0:
        return
    blocked, has_unblocked_source = 0, False
    for k in range(SHORTLIST_LENGTH):
        if buffers.outcomes[self_loop_index]["source_counts"][k] > 0 and not visiting_all >> k & 1:
            blocked |= 1 << k
        elif buffers.visit_counts[k] > 0:
            has_unblocked_source = True
    if not has_unblocked_source:
        return
    for k in range(SHORTLIST_LENGTH):
        if blocked >> k & 1:
            for i in range(n_outcomes):
                next_state = get_next_state(buffers.outcomes[i])
                outputs.blocked_sources[next_state] |= ~inputs.visiting_sources[next_state] & 1 << k
            buffers.visit_counts[k] = 0.0


@inline
def _build_hypotheses(n_outcomes: int, inputs: _PoolingInputs, buffers: _PairBuffers) -> int:
    """Merge each source into the first similar hypothesis, or else a new one. Return the number of hypotheses."""
    n_hypotheses = 0
    for k in range(SHORTLIST_LENGTH):
        visit_count, weight = buffers.visit_counts[k], inputs.weights[k]
        if visit_count == 0:
            continue
        h = 0
        while h < min(n_hypotheses, MAX_HYPOTHESES - 1) and not _is_similar(k, h, n_outcomes, buffers):
            h += 1
        hypothesis = buffers.hypotheses[h]
        if h == n_hypotheses:
            n_hypotheses += 1
            hypothesis["prior"], hypothesis["count"], hypothesis["sample_size"] = 0.0, 0.0, 0.0
            hypothesis["first_weight"] = weight
        hypothesis["prior"] += weight * visit_count / (visit_count + 1)
        hypothesis["count"] += weight * visit_count
        hypothesis["sample_size"] += visit_count * weight / hypothesis["first_weight"]
        for i in range(n_outcomes):
            buffers.outcomes[i]["hypothesis_counts"][h] += weight * buffers.outcomes[i]["source_counts"][k]
    return n_hypotheses


@inline
def _is_similar(k: int, h: int, n_outcomes: int, buffers: _PairBuffers) -> bool:
    """Return whether the distribution of source `k` is within the merge distance of that of hypothesis `h`."""
    hypothesis, visit_count, distance = buffers.hypotheses[h], buffers.visit_counts[k], 0.0
    for i in range(n_outcomes):
        entry = buffers.outcomes[i]
        distance += abs(entry["source_counts"][k] / visit_count - entry["hypothesis_counts"][h] / hypothesis["count"])
    noise = _NOISE_FACTOR * math.sqrt(n_outcomes * (1 / visit_count + 1 / hypothesis["sample_size"]))
    return distance <= min(_BASE_MERGE_DISTANCE + noise, _MAX_MERGE_DISTANCE)
