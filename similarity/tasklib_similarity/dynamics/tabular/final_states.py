"""Imputation of the final states that a log lacks. Such a log stores each terminated step as a self-loop."""

from collections.abc import Sequence

import numpy as np

from tasklib_similarity.data.columns import NEXT_STATE
from tasklib_similarity.data.state_dicts import load_full_state
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.transitions import Transitions, replace_transitions
from tasklib_similarity.dynamics.tabular.outcomes import NOT_FOUND, KeyIndex

_NONTERMINAL_WEIGHT = 1e-3  # of another task's non-terminal outcome as a candidate, where a terminal one has 1


def align_final_states(target: TabularData, sources: Sequence[TabularData]) -> tuple[TabularData, list[TabularData]]:
    """Return the tasks with imputed final states, or all with terminal self-loops if no source has final states."""
    terminating = [source.transitions for source in sources if source.transitions.terminated.any()]
    if not terminating or not all(map(_has_only_terminal_self_loops, terminating)):
        return _restore_final_states(target, sources), [_restore_final_states(source, sources) for source in sources]
    observed, rows = target.transitions, target.transitions.rows.copy()
    rows[observed.terminated, NEXT_STATE] = observed.state[observed.terminated]
    return _replace_transitions(target, observed._replace(rows=rows)), list(sources)


def _restore_final_states(task: TabularData, other_tasks: Sequence[TabularData]) -> TabularData:
    """If every termination of `task` is a self-loop, redirect each to its modal next state in `other_tasks`.

    Only states from which `task` never continued are candidates. A step with no candidate remains a self-loop.
    """
    observed = task.transitions
    if not (other_tasks and _has_only_terminal_self_loops(observed)):
        return task
    candidates = Transitions.concatenate(other.transitions for other in other_tasks).merge_duplicates()
    continued_states = np.union1d(observed.state, observed.next_state)
    candidates = candidates.select(~np.isin(candidates.next_state, continued_states))
    weights = candidates.counts * np.where(candidates.terminated, 1.0, _NONTERMINAL_WEIGHT)
    candidates = candidates.select(np.argsort(-weights, kind="stable"))
    action_count = task.shape[1]
    indices = KeyIndex(candidates.compute_pair_indices(action_count)).find_indices(
        observed.compute_pair_indices(action_count)
    )
    is_restored, rows = observed.terminated & (indices != NOT_FOUND), observed.rows.copy()
    rows[is_restored, NEXT_STATE] = candidates.next_state[indices[is_restored]]
    return _replace_transitions(task, observed._replace(rows=rows))


def _replace_transitions(task: TabularData, observed: Transitions) -> TabularData:
    return TabularData(replace_transitions(load_full_state(task.state), observed.merge_duplicates()))


def _has_only_terminal_self_loops(observed: Transitions) -> bool:
    terminal = observed.select(observed.terminated)
    return len(terminal.rows) > 0 and bool((terminal.state == terminal.next_state).all())
