"""Separating a log's transitions, terminations, truncations and starts."""

from typing import NamedTuple

import numpy as np

from tasklib_agents.datasets.logs.arrays import ValidatedLog
from tasklib_agents.datasets.logs.conventions import Convention, Interpretation, OrderedLog, interpret_log
from tasklib_agents.datasets.logs.row_order import compute_observation_ids, find_row_order
from tasklib_agents.datasets.logs.starts import find_starts
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_envs.evaluation.time_limits import TimeLimitEstimator
from tasklib_similarity.data.steps import Steps

_MAX_COINCIDENCE = 0.01  # the probability below which terminations at every timeout are `done` flags


class LoggedEpisodes(NamedTuple):
    """What a log shows of the task.

    Attributes:
        steps: the real transitions, in the log's order.
        has_next_observation: `[steps]`, false for a termination whose final observation the log has replaced.
            Its next observation repeats its observation.
        starts: the observations that are known to start an episode.
    """

    steps: Steps
    has_next_observation: Array
    starts: Array
    time_limits: TimeLimitEstimator


def split_episodes(env: Env, log: ValidatedLog, conventions: list[Convention]) -> LoggedEpisodes:
    """Find the ends of episodes in `log`, which follows one of `conventions`.

    Raises:
        ValueError: resets cannot be distinguished from steps.
    """
    time_limits = TimeLimitEstimator(env)
    ids, next_ids = compute_observation_ids(log.steps)
    done = log.steps.terminated if log.truncated is None else log.steps.terminated | log.truncated
    order = find_row_order(ids, next_ids, done, log.env_count)
    if order is None:
        return _read_unordered_rows(log, ids, next_ids, done, conventions, time_limits)
    ids, next_ids = ids[order.rows], next_ids[order.rows]
    ordered = OrderedLog(
        log.steps.select(order.rows),
        None if log.truncated is None else log.truncated[order.rows],
        order.is_first,
        continues=(next_ids == np.roll(ids, -1)) & ~np.roll(order.is_first, -1),
        repeats=ids == next_ids,
    )
    interpretation = interpret_log(ordered, conventions, time_limits.declared_limit, log.env_count is not None)
    starts = find_starts(interpretation, order.is_reconstructed, time_limits)
    steps = ordered.steps._replace(terminated=_find_terminations(interpretation, ids))
    is_transition = ~_find_autoreset_rows(interpretation) & (interpretation.has_next_observation | steps.terminated)
    rows = np.flatnonzero(is_transition)[np.argsort(order.rows[is_transition])]
    steps, has_next_observation = steps.select(rows), interpretation.has_next_observation[rows]
    steps.next_observations[~has_next_observation] = steps.observations[~has_next_observation]
    return LoggedEpisodes(steps, has_next_observation, starts, time_limits)


def _find_autoreset_rows(interpretation: Interpretation) -> Array:
    """Return the mask of rows that only reset. If an episode's last row is missing, only the reward indicates one."""
    is_known, has_reset_reward = interpretation.is_autoreset_row, interpretation.has_reset_reward
    if not is_known.any():
        return is_known
    log, is_suspect = interpretation.log, np.roll(interpretation.precedes_gap, 1)
    expected_hidden_count = is_known.sum() * interpretation.precedes_gap.mean()
    if np.count_nonzero(has_reset_reward & ~(is_known | is_suspect | log.is_first)) <= 3 * np.ceil(
        expected_hidden_count
    ):
        return has_reset_reward  # no real step has that reward
    observations, is_finite = log.steps.observations, log.steps.observations.ndim == 1
    if interpretation.has_frequent_gaps:
        if is_finite:
            raise ValueError(
                "rows are missing from a log with next-step autoreset, and neither rewards nor observations "
                "distinguish the remaining reset rows from steps: remove the reset rows before any others"
            )
        return np.asarray(is_known | (is_suspect & has_reset_reward))
    is_suspect |= log.is_first
    if is_finite:  # a reset leads to a start, from a state that no other step leads there from
        leads_to_start = np.isin(log.steps.next_observations, log.steps.next_observations[is_known])
        regular_origins = observations[leads_to_start & ~is_known & ~is_suspect]
        is_reset_like = leads_to_start & ~np.isin(
            observations, [*regular_origins, *log.steps.next_observations[is_known]]
        )
    else:
        is_reset_like = log.likelihood.is_jump
    return np.asarray(is_known | (is_suspect & has_reset_reward & is_reset_like))


def _find_terminations(interpretation: Interpretation, ids: Array) -> Array:
    """Return the mask of terminations. If every timeout is flagged as terminated, the flags are `done` flags."""
    terminated, truncated = interpretation.log.steps.terminated, interpretation.truncated
    # A sequence may begin within an episode, whose timeout then comes early.
    earlier_end_count = terminated.cumsum() - terminated
    is_first_end = terminated & (
        earlier_end_count == np.maximum.accumulate(earlier_end_count * interpretation.log.is_first)
    )
    if truncated.any() and truncated[terminated & ~is_first_end].all() and interpretation.log.truncated is None:
        truncated = truncated | is_first_end
    termination_rate = (np.count_nonzero(terminated & ~truncated) + 1) / len(terminated)
    if not terminated[truncated].all() or termination_rate ** interpretation.truncated.sum() > _MAX_COINCIDENCE:
        return terminated
    is_finite = interpretation.log.steps.observations.ndim == 1
    observes_time = is_finite and not np.isin(ids[truncated], ids[~terminated]).any()
    return terminated if observes_time else np.asarray(terminated & ~truncated)


def _read_unordered_rows(
    log: ValidatedLog,
    ids: Array,
    next_ids: Array,
    done: Array,
    conventions: list[Convention],
    time_limits: TimeLimitEstimator,
) -> LoggedEpisodes:
    """Read shuffled rows whose observations recur. A start is an observation that is left more often than reached."""

    def count_surplus_departures(arrivals: Array) -> Array:
        id_count = max(ids.max(), next_ids.max()) + 1
        return np.bincount(ids, minlength=id_count) - np.bincount(arrivals, minlength=id_count)

    steps, limit = log.steps, time_limits.declared_limit
    is_repeat = done & (ids == next_ids)
    repeats_final = done.any() and is_repeat[done].all()
    may_have_timeouts = log.truncated is None and limit is not None and steps.step_count >= limit
    episode_count = max(int(done.sum()), 0 if limit is None else steps.step_count // limit) - is_repeat.sum()
    unreached_count = count_surplus_departures(next_ids[~is_repeat]).clip(0).sum() - is_repeat.sum()
    # Under next-step autoreset, each final observation starts a row whose reward is 0.
    is_unrewarded = steps.rewards == 0
    has_reset_rows = (
        0 < done.sum() - 1 <= np.isin(ids[is_unrewarded], next_ids[done]).sum() and is_unrewarded.sum() <= done.sum()
    )
    episodes_continue = unreached_count < episode_count / 2 or has_reset_rows or (repeats_final and may_have_timeouts)
    if episodes_continue and any(convention.is_autoreset for convention in conventions):
        raise ValueError(
            "the rows are not in chronological order, and the ends of episodes lead on to other rows, as under a "
            'vector env\'s autoreset. Pass the rows in order, or autoreset_mode="disabled" if none of them is a reset'
        )
    has_next_observation = ~(done & repeats_final)
    surplus = count_surplus_departures(next_ids[~done])
    is_complete = -surplus.clip(max=0).sum() <= 1  # only one episode is unfinished, so no row is missing
    start_ids, first_rows = np.unique(ids, return_index=True)
    starts = steps.observations[first_rows].repeat(surplus[start_ids].clip(0) * is_complete, axis=0)
    is_transition = has_next_observation | steps.terminated
    return LoggedEpisodes(steps.select(is_transition), has_next_observation[is_transition], starts, time_limits)
