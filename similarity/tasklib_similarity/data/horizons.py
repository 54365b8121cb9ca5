"""The number of steps over which a target's episodes are evaluated."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from tasklib_envs.adapters.wrapper_inspection import DEFAULT_EPISODE_LIMIT
from tasklib_similarity.data.state_dicts import StateDict


class TimeLimitEvidence(NamedTuple):
    """The evidence in a state dict about its task's time limit.

    Attributes:
        limit: in steps. It is None if the env has no `TimeLimit`, and has not truncated an episode.
        is_observed: whether `limit` comes from the env's own truncations.
        mean_length: the mean episode length, which is a lower bound on the limit.
    """

    limit: int | None = None
    is_observed: bool = False
    mean_length: float = 0

    @classmethod
    def from_state_dict(cls, state: StateDict) -> Self:
        start_count = len(state.get("start_observations", ())) or np.sum(state.get("starts", 0))
        mean_length = state.get("steps", 0) / start_count if start_count else 0
        return cls(read_episode_limit(state), bool(state.get("episode_limit_observed")), float(mean_length))


def read_episode_limit(state: StateDict) -> int | None:
    """Return the time limit that `state` records, or None if there is none or it is unknown."""
    parameters = (state.get("task") or {}).get("params") or {}
    limit = state.get("episode_limit", parameters.get("max_episode_steps"))
    return None if limit is None or limit < 0 else int(limit)


def list_possible_horizons(target: TimeLimitEvidence, sources: Iterable[TimeLimitEvidence]) -> list[int]:
    """Return the target's time limit, or in increasing order those that it may have, if the sources' limits differ.

    An env that truncates by itself shows its limit only in a whole episode, so a short probe takes the sources' limit.
    A task that shows no limit at all is evaluated over `DEFAULT_EPISODE_LIMIT` steps.
    """
    source_limits = {source.limit for source in sources if source.is_observed and source.limit}
    candidates = sorted(limit for limit in source_limits if target.mean_length <= limit < (target.limit or np.inf))
    return candidates if candidates and not target.is_observed else [target.limit or DEFAULT_EPISODE_LIMIT]


def describe_unknown_horizon(horizons: list[int]) -> str:
    """Return why no return can be forecast for a target that may have any of these time limits."""
    return (
        f"the target's time limit is unknown, and the sources' range from {horizons[0]:,} to {horizons[-1]:,} steps. "
        "Probe until the target truncates an episode, or wrap it in TimeLimit"
    )
