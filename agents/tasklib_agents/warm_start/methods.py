"""The transfer methods, which initialize an agent from the state dicts of source tasks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tasklib_agents.base.base_agent import unwrap_agent
from tasklib_agents.base.source_guidance import SourceGuidance
from tasklib_agents.base.tabular_agent import TabularAgent
from tasklib_envs import validators
from tasklib_envs.arrays import Array
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.task_map import TaskMap, as_task_map
from tasklib_similarity.data.transitions import read_transitions

type TransferMethod = Callable[..., object]  # (agent, sources, **options)


def transfer[A](
    agent: A,
    source: StateDict | Iterable[StateDict],
    method: str | TransferMethod = "direct",
    *,
    mapping: TaskMap | None = None,
    **options: Any,
) -> A:
    """Initialize an agent in place from one or more sources, which are not modified.

    A source that was learned with a different `gamma` has its values recomputed from its transitions, if it has any.

    Args:
        agent: a tabular agent, or any other agent with a method `transfer(sources)`, which replaces `method`.
        source: a state dict, an iterable of state dicts, or a library.
        method: a name in `TRANSFER_METHODS`, or a function `(agent, sources, **options)` that modifies the agent.
        mapping: maps the agent's states and actions to each source's. By default, they are matched by value.
        **options: keyword arguments of the method.

    Returns:
        `agent`.

    Raises:
        TypeError: `source` is not a state dict, `agent` supports no transfer, or `method` returns an array.
        ValueError: there is no source, a source does not match the agent's spaces, or `method`, `mapping` or
            `options` is invalid for this agent.
    """
    sources, agent_name = _to_source_list(source), type(agent).__name__
    if not isinstance(learner := unwrap_agent(agent), TabularAgent):
        if not hasattr(agent, "transfer"):
            raise TypeError(f"agent must be tabular or define transfer(sources), but a {agent_name} has no such method")
        if method != "direct" or options:
            raise ValueError(
                f"transfer methods are for tasklib's tabular agents: a {agent_name} has its own, "
                f"and takes neither method={method!r} nor options={options!r}"
            )
        if mapping is not None:
            raise ValueError(f"a {agent_name} takes no mapping: pass source=mapping.apply(agent.state_dict(), source)")
        agent.transfer(sources)
        return agent
    if not callable(method):
        method = validators.resolve_choice("transfer method", method, TRANSFER_METHODS)
    if isinstance(method(learner, _align_with_agent(learner, sources, as_task_map(mapping)), **options), np.ndarray):
        raise TypeError("the transfer method returned an array: it must pass the array to agent.set_q instead")
    return agent


def copy_values(agent: TabularAgent[Any], sources: Sequence[StateDict]) -> None:
    """Copy the source's action values."""
    agent.set_q(_get_single_q_table(sources))


def blend_values(agent: TabularAgent[Any], sources: Sequence[StateDict], weight: float = 0.5) -> None:
    """Interpolate between the agent's values and the source's, which get `weight`."""
    weight = validators.check_probability("weight", weight)
    agent.set_q(weight * _get_single_q_table(sources) + (1 - weight) * agent.q)


def attach_guide(
    agent: TabularAgent[Any], sources: Sequence[StateDict], weight: float = 0.5, half_life: float = 100_000
) -> None:
    """Keep the agent's values, but act on a blend with the source's, whose `weight` halves every `half_life` steps."""
    weight = validators.check_probability("weight", weight)
    half_life = validators.check_number("half_life", half_life, 1)
    agent.guidance = SourceGuidance.from_half_life(_get_single_q_table(sources), weight, half_life)


def copy_state_values(agent: TabularAgent[Any], sources: Sequence[StateDict], states: ArrayLike | None = None) -> None:
    """Copy the source's values in `states` (indices or a mask), where they remain trainable."""
    agent.set_q(np.where(_to_state_mask(agent, states)[:, None], _get_single_q_table(sources), agent.q))


def freeze_state_values(
    agent: TabularAgent[Any], sources: Sequence[StateDict], states: ArrayLike | None = None
) -> None:
    """Copy the source's values in `states` (indices or a mask), and freeze them."""
    copy_state_values(agent, sources, states)
    agent.freeze_states(_to_state_mask(agent, states), _get_single_q_table(sources))


def copy_mean_values(agent: TabularAgent[Any], sources: Sequence[StateDict]) -> None:
    """Copy the elementwise mean of the sources' values."""
    agent.set_q(sum((TabularData(state).q for state in sources), np.zeros(agent.q.shape)) / len(sources))


def copy_max_values(agent: TabularAgent[Any], sources: Sequence[StateDict]) -> None:
    """Copy the elementwise maximum of the sources' values (MaxQInit)."""
    max_values = TabularData(sources[0]).q.copy()
    for state in sources[1:]:
        np.maximum(max_values, TabularData(state).q, out=max_values)
    agent.set_q(max_values)


def transfer_model(agent: TabularAgent[Any], sources: Sequence[StateDict], strength: float = 1.0) -> None:
    """Transfer the sources' transitions, with a total pseudo-count of `strength` for each state-action pair.

    `LibraryAgent` and `TPMAgent` use them as a prior, which they validate. Prioritized sweeping and Dyna-Q add them to
    their counts.
    """
    if validators.check_number("strength", strength, 0) == 0:
        raise ValueError(f"strength must be above 0, not {strength}")
    for observed in [read_transitions(state) for state in sources]:
        agent.add_prior_transitions(
            observed, strength / len(sources) * observed.counts / observed.count_pair_visits(agent.n_actions)
        )


TRANSFER_METHODS: dict[str, TransferMethod] = {
    "direct": copy_values,
    "soft": blend_values,
    "memory-guided": attach_guide,
    "sub-fixed": freeze_state_values,
    "sub-dynamic": copy_state_values,
    "cluster-mean": copy_mean_values,
    "max-q-init": copy_max_values,
    "model": transfer_model,
}


def _to_source_list(source: StateDict | Iterable[StateDict]) -> list[StateDict]:
    if isinstance(source, Mapping):
        first_value = next(iter(source.values()), None)
        is_library = isinstance(first_value, Mapping) and not source.keys() & {"q", "policy", "transitions"}
        sources = list(source.values()) if is_library else [source]
    elif isinstance(source, Iterable) and not isinstance(source, str | np.ndarray):
        sources = list(source)
    else:
        raise TypeError(f"source must be a state dict, not a {type(source).__name__}: see state_dict and load_state")
    if not sources:
        raise ValueError("there is no source to transfer from: source is empty")
    return sources


def _align_with_agent(agent: TabularAgent[Any], sources: Sequence[StateDict], mapping: TaskMap) -> list[StateDict]:
    """Convert the sources to the agent's `gamma`, and then to its rows, since mapping may drop part of a model."""
    tasks = [TabularData(state) for state in sources]
    space = agent.allocate_source_states(tasks, mapping)
    for task in tasks:
        mapping.check_spaces(space, task.space)
    return [mapping.map_source(space, task.recompute_q_values(agent.gamma)).state for task in tasks]


def _get_single_q_table(sources: Sequence[StateDict]) -> Array:
    if len(sources) != 1:
        raise ValueError(f"this method takes one source, not {len(sources)}: try 'cluster-mean' or 'max-q-init'")
    return TabularData(sources[0]).q


def _to_state_mask(agent: TabularAgent[Any], states: ArrayLike | None) -> Array:
    if states is None:
        raise ValueError("sub-transfer needs states=: the indices of the states to copy, or a mask")
    states, n_states = np.asarray(states), len(agent.q)
    if states.dtype == bool and states.shape == (n_states,):
        return states.copy()
    if states.size and (states.dtype.kind not in "iu" or states.min() < 0 or states.max() >= n_states):
        raise ValueError(
            f"states must be indices from 0 to {n_states - 1}, or a mask of length {n_states}, "
            f"not {np.array2string(states, threshold=8)}"
        )
    return np.isin(np.arange(n_states), states)
