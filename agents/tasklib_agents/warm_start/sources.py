"""Loading of a library's sources, aligned with an agent's state indices."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from tasklib_agents.base.experience import build_state_space
from tasklib_agents.base.tabular_agent import TabularAgent
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.task_map import DEFAULT_TASK_MAP, TaskMap
from tasklib_similarity.exceptions import warn_skipped_entry
from tasklib_similarity.sources import NamedSource, Sources, map_sources_to_target, open_sources


def read_sources(
    library: Sources,
    agent: TabularAgent[Any],
    keys: Collection[str] | None,
    mapping: TaskMap = DEFAULT_TASK_MAP,
    report: Callable[[str, Exception], str] = warn_skipped_entry,
) -> Iterator[NamedSource]:
    """Lazily yield each source's name with its aligned data, or with the reason why it was skipped.

    An agent with a sparse state space allocates rows for all the sources' states before this returns.

    Args:
        keys: the arrays that are loaded eagerly from a file. The others are loaded on first access.
        report: called with the name and the error of an unreadable entry. It returns the reason.
    """
    space = build_state_space(agent.encoder, agent.n_actions)
    sources: Iterable[NamedSource] = open_sources(library, TabularData, space, keys, mapping, report)
    if space.is_sparse:
        sources = list(sources)
        space = agent.allocate_source_states(
            [source for _, source in sources if isinstance(source, TabularData)], mapping
        )
    return map_sources_to_target(space, sources, mapping)


def require_sources(library: Sources, agent: TabularAgent[Any], keys: Collection[str]) -> dict[str, TabularData]:
    """Return the usable results of `read_sources` by name, or raise a `ValueError` if there are none."""
    results = dict(read_sources(library, agent, keys))
    sources = {name: source for name, source in results.items() if isinstance(source, TabularData)}
    if not sources:
        reason = f"{min(results)!r} was skipped because {results[min(results)]}" if results else "the library is empty"
        raise ValueError(f"{type(agent).__name__} needs a library with an entry of this env's state space: {reason}")
    return sources
