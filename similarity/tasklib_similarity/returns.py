"""Forecasting the return of each source's policy in the target."""

import warnings
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tasklib_envs import validators
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.data.task_data import TaskData
from tasklib_similarity.data.task_map import TaskMap, as_task_map
from tasklib_similarity.dynamics.base import DynamicsPrior
from tasklib_similarity.dynamics.registry import resolve_prior
from tasklib_similarity.exceptions import ModelValidationError, NoEvidenceWarning
from tasklib_similarity.sources import Sources, drop_skipped_sources, read_target_and_sources

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ["mean", "low", "high"]


def forecast_returns(
    target_state: StateDict,
    library: Sources,
    *,
    mapping: TaskMap | None = None,
    seed: int = 0,
    prior: DynamicsPrior[Any] | None = None,
) -> pd.DataFrame:
    """Forecast the undiscounted episode return of each source's policy, unchanged, in the target.

    Episodes have the target's time limit, or 1,000 steps if it has none.

    Args:
        target_state: the state dict of a probe of the target.
        library: a `TaskLibrary` or its directory, state dicts by name, or a list of state dicts.
        mapping: from a tabular target's states and actions to the sources'.
        seed: seeds the models that are sampled for the intervals.
        prior: fits the dynamics model. The default depends on the kind of task.

    Returns:
        A row for each source, by name. `mean` is the expected return in the model, and `low` and `high` bound a 90%
        interval for the true expected return. All rows are NaN if the model lacks evidence or fails validation, and
        one row is NaN if the model cannot evaluate that policy. A `NoEvidenceWarning` then gives the cause.

    Raises:
        TypeError: `prior` is for another kind of task than the target.
        ValueError: `target_state` is malformed, or is an object agent's and `prior` is None.
    """
    import pandas as pd

    rng = np.random.default_rng(validators.check_integer("seed", seed, 0))
    target, sources = read_target_and_sources(target_state, library, as_task_map(mapping))
    policies: dict[str, Any] = {}

    def iterate_sources() -> Iterator[tuple[str, TaskData]]:
        """Keep only each source's policy, so that a large library need not fit in memory."""
        for name, source in drop_skipped_sources(sources):
            policies[name] = source.build_policy(target, rng)
            yield name, source

    try:
        model = resolve_prior(prior, target.kind).fit_and_validate(target, iterate_sources())
    except ModelValidationError as error:
        deque(iterate_sources(), maxlen=0)
        if policies:
            message = f"no forecast: {error}. evaluate_sources measures the policies in the env instead"
            warnings.warn(message, NoEvidenceWarning, stacklevel=2)
        rows = np.full((len(policies), len(_COLUMNS)), np.nan)
    else:
        rows = model.forecast_returns(policies, rng)
    return pd.DataFrame(rows, pd.Index(list(policies), name="source"), _COLUMNS)
