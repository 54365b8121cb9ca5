"""Ranking a library by real rollouts, as the fallback after a failed forecast."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from tasklib_agents import evaluate_sources
from tasklib_envs.aliases import Env
from tasklib_similarity.data.state_dicts import StateDict

if TYPE_CHECKING:
    import pandas as pd

MAX_ROLLOUT_STEPS = 3000
_MAX_BUDGET_FRACTION = 1 / 2


def rank_by_rollouts(env: Env, library: Mapping[str, StateDict], remaining_steps: int, seed: int) -> pd.DataFrame:
    """Return the table of `evaluate_sources`, best first, from at most half of `remaining_steps` in `env`."""
    steps = max(min(MAX_ROLLOUT_STEPS, int(_MAX_BUDGET_FRACTION * remaining_steps)), 1)
    return evaluate_sources(env, library, steps, seed).sort_values("mean", ascending=False)
