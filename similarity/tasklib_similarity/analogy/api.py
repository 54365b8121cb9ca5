"""The public entry point of the analogy search. It imports numba and SciPy only when called."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from tasklib_similarity.data.state_dicts import StateDict, load_full_state
from tasklib_similarity.data.tabular import TabularData

if TYPE_CHECKING:
    from tasklib_similarity.analogy.search import Analogy


def find_analogy(target_state: StateDict, source_state: StateDict) -> Analogy:
    """Infer a mapping from the target's states and actions to the source's, from the transitions of both.

    Args:
        target_state: the target's state dict. The target may be only partly explored.
        source_state: the state dict of one source.

    Returns:
        A `TaskMap` with the further attributes `fit` (0 to 1), `confident` and `equal_fits`. Unrelated tasks also
        get a mapping, so check `fit`, `confident` or its `str` before using it.

    Raises:
        TypeError: `source_state` is a library of several state dicts.
        ValueError: either state dict has no transitions.
    """
    from tasklib_similarity.analogy.search import AnalogySearch

    if _contains_state_dicts(source_state):
        raise TypeError('source_state must be one source, not a library: the measure "analogy" ranks several')
    analogy = AnalogySearch(TabularData(load_full_state(target_state))).find_best_analogy(TabularData(source_state))
    assert analogy is not None
    return analogy


def _contains_state_dicts(value: object) -> bool:
    return isinstance(value, Mapping) and any(isinstance(item, Mapping) and "q" in item for item in value.values())
