"""The observations that start a chronological log's episodes, and the time limit that the episodes show."""

import numpy as np
import scipy

from tasklib_agents.datasets.logs.conventions import Interpretation, count_steps_since
from tasklib_envs.arrays import Array
from tasklib_envs.evaluation.time_limits import TimeLimitEstimator

_MIN_REFERENCE_COUNT = 3  # of known starts, for testing a candidate
_TEST_LEVEL = 1e-3


def find_starts(interpretation: Interpretation, is_reconstructed: bool, time_limits: TimeLimitEstimator) -> Array:
    """Return the observations that start episodes, and add the episodes' lengths to `time_limits`.

    Args:
        is_reconstructed: whether the log's sequences were pieced together from shuffled rows.
    """
    log, is_autoreset_row = interpretation.log, interpretation.is_autoreset_row
    ends_segment = interpretation.done | is_autoreset_row | ~log.continues
    last_rows = np.flatnonzero(ends_segment & ~is_autoreset_row)
    lengths = count_steps_since(np.roll(ends_segment, 1))[last_rows] + 1
    first_rows = last_rows - lengths + 1
    is_first, follows_episode = log.is_first[first_rows], interpretation.follows_episode[first_rows]
    is_truncated = interpretation.truncated[last_rows]

    # A recording may begin or end within an episode, so a truncation there is weak evidence of the time limit.
    at_end_of_recording = log.is_last[last_rows] & (not is_reconstructed)
    is_complete = follows_episode | is_first
    if time_limits.declared_limit is not None:
        is_complete &= ~at_end_of_recording & (follows_episode | is_reconstructed)
    elif log.steps.terminated.any():
        is_complete &= ~at_end_of_recording
    # Each missing row leaves one more unfinished segment.
    has_gaps = np.count_nonzero(~interpretation.done[last_rows]) > (1 if is_reconstructed else log.is_first.sum())
    if has_gaps and np.count_nonzero(is_truncated & is_complete & (lengths == lengths.max())) < 2:
        is_complete[:] = False  # an episode may lack its first rows
    time_limits.add_episodes(lengths, is_truncated & is_complete)

    is_finite = log.steps.observations.ndim == 1
    if is_reconstructed:
        is_certain, is_candidate = is_first & (not has_gaps), np.zeros_like(is_first)
    else:
        is_certain, is_candidate = follows_episode & (not interpretation.has_frequent_gaps), is_first.copy()
    if (limit := time_limits.limit) is not None:
        began_within_episode = is_first & is_truncated & (lengths < limit) & ~at_end_of_recording
        # Where states recur, a segment with gaps may reach the limit by coincidence, unless a flag confirms it.
        is_full_length = is_truncated & (lengths == limit) & (log.truncated is not None or not is_finite)
        is_full_length &= follows_episode | is_first | (not is_finite)
        is_certain = (is_certain & ~began_within_episode) | is_full_length
        is_candidate &= ~began_within_episode & ~is_certain
    observations = log.steps.observations[first_rows]
    reset_results = log.steps.next_observations[interpretation.leads_to_start]
    if interpretation.convention.is_autoreset:
        is_certain &= ~follows_episode  # those are among the results of resets
    known_starts = np.concatenate([observations[is_certain], reset_results])
    is_start = is_certain.copy()
    is_start[is_candidate] = _is_plausible_start(observations[is_candidate], known_starts)
    if is_finite and not interpretation.has_frequent_gaps:  # another recording may begin after a gap
        is_start |= np.roll(interpretation.precedes_gap, 1)[first_rows] & np.isin(observations, known_starts)
    return np.concatenate([observations[is_start], reset_results])


def _is_plausible_start(observations: Array, starts: Array) -> Array:
    """Return whether each observation could be one more draw from the distribution of `starts`."""
    count = len(starts)
    if count < _MIN_REFERENCE_COUNT:
        return np.ones(len(observations), bool)
    if starts.ndim == 1:
        has_rare_starts = (np.unique(starts, return_counts=True)[1] == 1).any()
        return np.asarray(np.isin(observations, starts) | has_rare_starts)
    factor = scipy.stats.t.isf(_TEST_LEVEL / (2 * starts.shape[1]), count - 1) * np.sqrt(1 + 1 / count)
    margin = factor * starts.std(axis=0, ddof=1)
    return np.asarray(np.isclose(observations, starts.mean(axis=0), atol=margin).all(axis=1))
