"""Reading a target and a library of sources as `TaskData`."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

from tasklib_envs.files import PathLike
from tasklib_similarity.data.spaces import StateSpace, read_state_space
from tasklib_similarity.data.state_dicts import SUMMARY_KEYS, StateDict, load_full_state
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.task_data import TaskData
from tasklib_similarity.data.task_map import DEFAULT_TASK_MAP, TaskMap
from tasklib_similarity.data.views import read_task_data
from tasklib_similarity.exceptions import warn_skipped_entry
from tasklib_similarity.library.task_library import TaskLibrary

type Sources = Mapping[str, StateDict] | Iterable[StateDict] | PathLike
type NamedSource[D = TabularData] = tuple[str, D | str]  # a source, or the reason why it was skipped
type SkipReporter = Callable[[str, Exception], str]  # from a source's name and its error to the reason


def read_target_and_sources(
    target_state: StateDict, library: Sources, mapping: TaskMap
) -> tuple[TaskData, Iterator[NamedSource[Any]]]:
    """Return the target, and an iterator over the sources in the target's states and actions."""
    target = read_task_data(target_state)
    if isinstance(target, TabularData):
        return align_sources(library, target, SUMMARY_KEYS, mapping)
    return target, open_unmapped_sources(library, type(target), target.space, mapping)


def as_library(library: Sources) -> Mapping[str, StateDict]:
    """Convert a `TaskLibrary`, its directory, state dicts by name or a list of state dicts to a mapping."""
    if isinstance(library, str | os.PathLike):
        if not (stored_library := TaskLibrary(library)).path.exists():
            raise FileNotFoundError(f"there is no library at {library}")
        return stored_library
    expected_types = (
        "a library is a TaskLibrary or its directory, a list of state dicts, or a mapping from names to state dicts"
    )
    if not isinstance(library, Iterable):
        raise TypeError(f"{expected_types}, not a {type(library).__name__}. An empty one is {{}}")
    if not isinstance(library, Mapping):
        library = {str(index): state for index, state in enumerate(library)}
    if not isinstance(library, TaskLibrary) and not all(isinstance(state, Mapping) for state in library.values()):
        raise TypeError(f"{expected_types}: call state_dict() on each agent")
    return library


def align_sources(
    library: Sources, target: TabularData, keys: Collection[str] | None, mapping: TaskMap = DEFAULT_TASK_MAP
) -> tuple[TabularData, Iterator[NamedSource]]:
    """Return a tabular target, and each source in the target's rows.

    Use the target that is returned, because a sparse one gains rows for the sources' states.
    """
    target = TabularData(load_full_state(target.state))
    sources: Iterable[NamedSource] = open_sources(library, TabularData, target.space, keys, mapping)
    if target.space.is_sparse:
        sources = list(sources)
        target = mapping.extend_sparse_target(
            target, [source for _, source in sources if isinstance(source, TabularData)]
        )
    return target, map_sources_to_target(target.space, sources, mapping)


def open_sources[D: TaskData](
    library: Sources,
    data_type: type[D],
    target_space: StateSpace,
    keys: Collection[str] | None,
    mapping: TaskMap,
    report_skipped: SkipReporter = warn_skipped_entry,
) -> Iterator[NamedSource[D]]:
    """Yield each source in its own rows, or the reason why it is unreadable or `mapping` does not apply to it.

    A `TaskLibrary` loads the arrays in `keys` at once, and the others on first use.
    """
    library = as_library(library)
    for name in library:
        try:
            if isinstance(library, TaskLibrary):
                state = library.load_lazily(name, keys, target_space, mapping)
            else:
                mapping.check_spaces(target_space, read_state_space(state := library[name]))
            source = data_type(state)
        except KeyError:
            continue  # another process has removed the entry
        except (ValueError, OSError) as error:
            yield name, report_skipped(name, error)
        else:
            yield name, source


def open_unmapped_sources[D: TaskData](
    library: Sources, data_type: type[D], target_space: StateSpace, mapping: TaskMap = DEFAULT_TASK_MAP
) -> Iterator[NamedSource[D]]:
    """Call `open_sources` for a kind of task that takes no `TaskMap`."""
    if not mapping.is_identity(target_space, target_space):
        raise ValueError("a TaskMap maps only finite tasks")
    return open_sources(library, data_type, target_space, None, mapping)


def open_readable_tables(
    library: Mapping[str, StateDict], names: Iterable[str], keys: Collection[str] | None
) -> Iterator[tuple[str, TabularData]]:
    """Yield those of the entries `names` that exist and have tables, whatever their state spaces."""
    for name in names:
        try:
            source = TabularData(library.load_lazily(name, keys) if isinstance(library, TaskLibrary) else library[name])
            _ = source.shape
        except KeyError, ValueError, OSError:
            continue  # `open_sources` reports the error
        yield name, source


def iterate_metadata(library: Mapping[str, StateDict]) -> Iterator[StateDict]:
    """Yield the state dict of each readable entry. Those of a `TaskLibrary` have no arrays."""
    for name in library:
        try:
            yield library.load(name, ()) if isinstance(library, TaskLibrary) else library[name]
        except KeyError, ValueError, OSError:
            continue  # `open_sources` reports the error


def map_sources_to_target(
    target_space: StateSpace, sources: Iterable[NamedSource], mapping: TaskMap
) -> Iterator[NamedSource]:
    """Yield each tabular source in the rows and columns of `target_space`."""
    for name, source in sources:
        try:
            mapped_source = source if isinstance(source, str) else mapping.map_source(target_space, source)
        except ValueError as error:
            mapped_source = warn_skipped_entry(name, error)
        yield name, mapped_source


def drop_skipped_sources[D](sources: Iterable[NamedSource[D]]) -> Iterator[tuple[str, D]]:
    return ((name, source) for name, source in sources if not isinstance(source, str))
