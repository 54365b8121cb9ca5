"""Detection of the convention that a chronological log follows at the ends of episodes."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from tasklib_agents.datasets.logs.likelihood import LogLikelihood, fit_log_likelihood
from tasklib_envs.arrays import Array
from tasklib_similarity.data.steps import Steps

# Log-odds against an interpretation, before the observations are considered.
_AUTORESET_PENALTY = 1.5  # unless the arrays come from a vector env
_UNDECLARED_LIMIT_PENALTY = 2.0  # in addition to the cost of searching for the limit
_IGNORED_LIMIT_PENALTY = 2.0
_MIN_MARGIN = 1.0  # between the two autoreset modes
_MAX_RARE_GAP_RATE = 0.01
_VOTING_BREAK_COUNT = 20
_MIN_TIME_LIMIT = 10  # assumed of an env that declares none


class Convention(Enum):
    """What the next observation of an episode's last row is."""

    FINAL_OBSERVATION = auto()  # the final observation, and the following row starts the next episode
    REPEATED_OBSERVATION = auto()  # a copy of the row's own observation
    SAME_STEP_AUTORESET = auto()  # the first observation of the next episode
    NEXT_STEP_AUTORESET = auto()  # the final observation, and the following row only resets

    @property
    def is_autoreset(self) -> bool:
        return self in (Convention.SAME_STEP_AUTORESET, Convention.NEXT_STEP_AUTORESET)


@dataclass(frozen=True, eq=False)
class OrderedLog:
    """Chronological sequences of rows, one after another. All arrays are `[rows]`.

    Attributes:
        truncated: None if the log does not record truncations.
        is_first: true where a sequence begins.
        continues: true where the following row of the sequence starts from this row's next observation.
        repeats: true where the next observation equals the observation.
    """

    steps: Steps
    truncated: Array | None
    is_first: Array
    continues: Array
    repeats: Array

    @cached_property
    def is_last(self) -> Array:
        return np.roll(self.is_first, -1)

    @cached_property
    def likelihood(self) -> LogLikelihood:
        done = self.steps.terminated if self.truncated is None else self.steps.terminated | self.truncated
        return fit_log_likelihood(self.steps, done)


@dataclass(frozen=True, eq=False)
class Interpretation:
    """A log as read under one convention, with given or inferred `truncated` flags. All masks are `[rows]`."""

    log: OrderedLog
    convention: Convention
    truncated: Array
    penalty: float = 0

    @cached_property
    def done(self) -> Array:
        return np.asarray(self.log.steps.terminated | self.truncated)

    @cached_property
    def has_reset_reward(self) -> Array:
        """Rows with the usual reward of those that only reset. That is 0, unless a wrapper changes rewards."""
        rewards = self.log.steps.rewards
        values, counts = np.unique(rewards[np.roll(self.done & self.log.continues, 1)], return_counts=True)
        if self.convention is not Convention.NEXT_STEP_AUTORESET or not len(values):
            return np.zeros(len(rewards), bool)
        return np.asarray((rewards == values[counts.argmax()]) & ~self.done)

    @cached_property
    def is_autoreset_row(self) -> Array:
        return np.asarray(np.roll(self.done & self.log.continues, 1) & self.has_reset_reward)

    @cached_property
    def continues(self) -> Array:
        """As `log.continues`, but false where the autoreset row of an episode is missing."""
        if self.convention is not Convention.NEXT_STEP_AUTORESET:
            return self.log.continues
        return np.where(self.done, np.roll(self.is_autoreset_row, -1), self.log.continues)

    @cached_property
    def has_next_observation(self) -> Array:
        replaces_final = self.convention in (Convention.REPEATED_OBSERVATION, Convention.SAME_STEP_AUTORESET)
        return np.asarray(~(self.done & replaces_final))

    @cached_property
    def precedes_gap(self) -> Array:
        is_break = ~(self.continues | self.log.is_last)
        return np.asarray(is_break if self.convention.is_autoreset else is_break & ~self.done)

    @property
    def has_frequent_gaps(self) -> bool:
        """Whether rows are missing throughout, rather than between a few recordings."""
        return bool(self.precedes_gap.mean() > _MAX_RARE_GAP_RATE)

    @cached_property
    def leads_to_start(self) -> Array:
        """Rows whose next observation comes from a reset."""
        return self.done if self.convention is Convention.SAME_STEP_AUTORESET else self.is_autoreset_row

    @cached_property
    def follows_episode(self) -> Array:
        """Rows that start an episode unless rows are missing before them."""
        if self.convention.is_autoreset:
            return np.roll(self.leads_to_start & self.log.continues, 1)
        return np.asarray(np.roll(self.done, 1) & ~self.log.is_first)

    @property
    def is_possible(self) -> bool:
        if self.convention is Convention.FINAL_OBSERVATION:
            return True
        if self.convention is Convention.REPEATED_OBSERVATION:
            return bool(self.done.any() and self.log.repeats[self.done].all())
        followed = self.done & ~self.log.is_last
        has_gaps = (~self.log.continues & ~self.log.is_last).any()
        return bool(followed.any() and self.continues[followed].mean() >= (1 / 2 if has_gaps else 1))

    def compute_score(self) -> float:
        """Return the log-probability of the log's observations, less `penalty`."""
        steps, likelihood = self.log.steps, self.log.likelihood
        starts_row = self.log.is_first if self.convention.is_autoreset else self.log.is_first | self.follows_episode
        starts = np.concatenate([steps.observations[starts_row], steps.next_observations[self.leads_to_start]])
        score = likelihood.score_steps(~self.is_autoreset_row, self.has_next_observation) - self.penalty
        score += likelihood.score_starts(starts)
        if len(gaps := np.flatnonzero(self.precedes_gap)):
            score += likelihood.score_gaps(gaps) + len(gaps) * np.log(len(gaps) / steps.step_count)
        if reset_count := np.count_nonzero(self.is_autoreset_row):  # other conventions do not predict these rewards
            score -= reset_count * np.log(self.has_reset_reward.mean())
        return score


def interpret_log(
    log: OrderedLog, conventions: list[Convention], declared_limit: int | None, is_vector_log: bool
) -> Interpretation:
    """Return the likeliest interpretation of `log` under one of `conventions`.

    Raises:
        ValueError: the log fits none of them, or it is ambiguous.
    """
    candidates = []
    for convention in conventions:
        base_penalty = _AUTORESET_PENALTY * (convention is not Convention.FINAL_OBSERVATION and not is_vector_log)
        for truncated, penalty in _propose_truncations(log, convention, declared_limit):
            candidate = Interpretation(log, convention, truncated, base_penalty + penalty)
            if candidate.is_possible or (len(conventions) == 1 and not (candidate.done & ~log.is_last).any()):
                candidates.append(candidate)
    if not candidates:
        raise ValueError("the rows after the ends of episodes do not fit this autoreset_mode: omit it, to detect it")
    scores = np.array([candidate.compute_score() for candidate in candidates] if len(candidates) > 1 else [0])
    best = candidates[scores.argmax()]
    plausible_conventions = {
        candidates[index].convention for index in np.flatnonzero(scores > scores.max() - _MIN_MARGIN)
    }
    if all(convention.is_autoreset for convention in plausible_conventions) and len(plausible_conventions) > 1:
        raise ValueError(
            "each episode continues into the next, as under a vector env's autoreset, but the log is too short to "
            'show in which step the reset happens: pass autoreset_mode="next_step" or "same_step"'
        )
    if log.truncated is None:
        _check_for_unmarked_resets(best, declared_limit)
    return best


def count_steps_since(is_first: Array) -> Array:
    """Return for each row its index within its segment, where `is_first` marks the first row of each segment."""
    rows = np.arange(len(is_first))
    return np.asarray(rows - np.maximum.accumulate(np.where(is_first, rows, 0)))


def _propose_truncations(
    log: OrderedLog, convention: Convention, declared_limit: int | None
) -> Iterator[tuple[Array, float]]:
    """Yield candidate `truncated` flags, each with its penalty."""
    if log.truncated is not None:
        yield log.truncated, 0
        return
    has_autoreset_rows = convention is Convention.NEXT_STEP_AUTORESET
    ends_segment = log.steps.terminated | ~log.continues
    follows_termination = np.roll(log.steps.terminated & log.continues, 1)
    ages = count_steps_since(np.roll(ends_segment, 1) | (np.roll(follows_termination, 1) & has_autoreset_rows))
    reaches_limit = declared_limit is not None and ages.max() + 1 >= declared_limit
    yield np.zeros(len(ages), bool), _IGNORED_LIMIT_PENALTY * reaches_limit
    limits = {declared_limit: 0.0} if declared_limit and reaches_limit else {}
    if convention.is_autoreset:
        period = _find_reset_period(log.likelihood.reset_evidence, ages)
        observed_limit = period and period - has_autoreset_rows
    else:
        observed_limit = _find_segment_limit(log, ages)
    if observed_limit:
        limits.setdefault(observed_limit, _UNDECLARED_LIMIT_PENALTY + np.log(len(ages)))
    for limit, penalty in limits.items():
        yield ages % (limit + has_autoreset_rows) == limit - 1, penalty


def _find_reset_period(reset_evidence: Array, ages: Array) -> int | None:
    """Return the period whose multiples have the largest total evidence of resets, if that is positive."""
    evidence_by_age = np.bincount(ages, reset_evidence)
    # The period's first reset must be likely by itself, which leaves few periods to try.
    periods = np.flatnonzero(evidence_by_age[2:] > 0) + 3
    totals = np.array([evidence_by_age[period - 1 :: period].sum() for period in periods])
    return int(periods[totals.argmax()]) if len(periods) and totals.max() > 0 else None


def _find_segment_limit(log: OrderedLog, ages: Array) -> int | None:
    """Return the length of the longest segments, if what follows them looks more like resets than like missing rows."""
    is_longest = (ages == ages.max()) & ~log.continues & ~log.steps.terminated
    rows = np.flatnonzero(is_longest & ~log.is_last)
    if not len(rows):
        return None
    likelihood, observations = log.likelihood, log.steps.observations
    is_start = log.is_first | np.roll(log.steps.terminated, 1)
    start_score = likelihood.score_starts(np.concatenate([observations[is_start], observations[rows + 1]]))
    gap_score = likelihood.score_starts(observations[is_start]) + likelihood.score_gaps(rows)
    # One start that happens to lie next to the previous observation must not outweigh all the others.
    is_near = [
        likelihood.score_gaps(row) > likelihood.score_starts(observations[row + 1])
        for row in rows[:_VOTING_BREAK_COUNT, None]
    ]
    return int(ages.max()) + 1 if start_score > gap_score or np.mean(is_near) < 2 / 3 else None


def _check_for_unmarked_resets(interpretation: Interpretation, declared_limit: int | None) -> None:
    """Refuse signs of resets in a log without `truncated`, where counting steps cannot locate the timeouts."""
    log, gap_rate = interpretation.log, interpretation.precedes_gap.mean()
    is_finite = log.steps.observations.ndim == 1  # then a reset may look exactly like a step
    hides_resets = interpretation.convention is not Convention.FINAL_OBSERVATION
    if gap_rate and (hides_resets or (is_finite and gap_rate * min(declared_limit or 0, log.steps.step_count) > 1)):
        raise ValueError("rows are missing, so counting steps cannot locate the resets after timeouts: pass truncated")
    has_gaps = gap_rate or (not is_finite and np.count_nonzero(log.repeats & log.is_last & ~interpretation.done) > 1)
    is_step = ~(interpretation.done | interpretation.is_autoreset_row)
    max_length = count_steps_since(np.roll(~log.continues | ~is_step, 1)).max() + 1
    if not (has_gaps or max_length > (declared_limit or np.inf)):
        return
    jumps = np.flatnonzero(is_step & log.likelihood.is_jump)
    max_timeout_count = log.steps.step_count // (declared_limit or _MIN_TIME_LIMIT) + log.is_first.sum()
    if 0 < len(jumps) <= max_timeout_count - interpretation.truncated.sum():
        raise ValueError(
            f"{len(jumps)} rows jump as a reset does, but no flag ends an episode there, and counting steps to a "
            "time limit does not explain them: pass truncated, all false if they are real steps"
        )
