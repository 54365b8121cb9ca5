"""The registry of measures, and the functions that apply them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np

from tasklib_envs import validators
from tasklib_envs.arrays import Array
from tasklib_similarity.data.state_dicts import MODEL_KEYS, SUMMARY_KEYS, StateDict, load_full_state
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.task_kind import TaskKind, detect_state_kind
from tasklib_similarity.data.task_map import DEFAULT_TASK_MAP, TaskMap, as_task_map
from tasklib_similarity.measures.table_distances import compute_policy_difference, compute_squared_difference

type States = Iterable[StateDict] | Mapping[str, StateDict]
type _Aligner = Callable[[TabularData, Iterable[TabularData]], tuple[TabularData, Iterator[TabularData]]]
type PairMeasure = Callable[[StateDict, StateDict], float]


@dataclass(frozen=True)
class Measure:
    """A distance from a target task to a source task. It needs `pair` or `many`, and `many` takes precedence.

    Args:
        pair: a function `(target, source) -> distance` of two state dicts.
        many: a function `(target, sources) -> distances` `[n_sources]`, for a measure that evaluates the sources
            jointly. It must iterate over `sources` only once, since they may be loaded lazily.
        matrix: a function `states -> distances` `[n_tasks, n_tasks]`, if that is faster than computing each row.
        keys: the keys that the measure reads from a source, so that a library loads no others. None means all.
        any_space: whether the measure takes unaligned tasks, which then need no state in common.
        find_mapping: a function `(target, source) -> TaskMap`, if the measure finds its own mapping.
        continuous: the measure that replaces this one on tasks with float Box observations.
    """

    pair: Callable[..., float] | None = None
    many: Callable[..., Array] | None = None
    matrix: Callable[..., Array] | None = None
    keys: tuple[str, ...] | None = None
    any_space: bool = False
    find_mapping: Callable[[StateDict, StateDict], TaskMap] | None = None
    continuous: Measure | None = None


type MeasureLike = str | Measure | PairMeasure


def _import_lazily(name: str, **options: Any) -> Callable[..., Any]:
    """Wrap the function `name`, deferring its import to the call, since numba and POT are slow to import."""
    return lambda *args, **kwargs: resolve_name(f"tasklib_similarity.{name}")(*args, **options, **kwargs)


def _adapt_to_state_dicts(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Wrap a function of `TabularData` arguments, so that it takes state dicts."""

    def apply_measure(*args: StateDict | Iterable[StateDict], **kwargs: Any) -> Any:
        tasks = [TabularData(arg) if isinstance(arg, Mapping) else map(TabularData, arg) for arg in args]
        return function(*tasks, **options, **kwargs)

    return apply_measure


def _make_table_measure(key: str) -> Measure:
    matrix = _adapt_to_state_dicts(_import_lazily("measures.all_pairs:compute_pairwise_squared_differences"), key=key)
    continuous = Measure(_import_lazily("measures.continuous_distances:compute_squared_difference", key=key))
    return Measure(
        _adapt_to_state_dicts(compute_squared_difference, key=key), matrix=matrix, keys=(key,), continuous=continuous
    )


MEASURES: dict[str, Measure | PairMeasure] = {
    "q": _make_table_measure("q"),
    "p": Measure(
        _adapt_to_state_dicts(compute_policy_difference),
        matrix=_adapt_to_state_dicts(_import_lazily("measures.all_pairs:compute_pairwise_policy_differences")),
        keys=("q", "policy"),
        continuous=Measure(_import_lazily("measures.continuous_distances:compute_policy_difference")),
    ),
    "r": _make_table_measure("r"),
    "forecast": Measure(
        many=_adapt_to_state_dicts(_import_lazily("measures.forecast:compute_forecast_distances")),
        keys=SUMMARY_KEYS,
        continuous=Measure(
            many=_import_lazily("measures.continuous_forecast:compute_forecast_distances"),
            matrix=_import_lazily("measures.continuous_forecast:compute_pairwise_forecast_distances"),
        ),
    ),
    "regret": Measure(
        many=_adapt_to_state_dicts(_import_lazily("measures.regret:compute_policy_regrets")), keys=("q", "policy")
    ),
    "effects": Measure(_import_lazily("measures.effects:compute_effects_distance"), any_space=True),
    "lipschitz": Measure(
        _adapt_to_state_dicts(_import_lazily("measures.lipschitz:compute_lipschitz_distance")), keys=MODEL_KEYS
    ),
    "bisimulation": Measure(
        _adapt_to_state_dicts(_import_lazily("measures.bisimulation:compute_bisimulation_distance")),
        keys=MODEL_KEYS,
        any_space=True,
    ),
    "analogy": Measure(
        many=_adapt_to_state_dicts(_import_lazily("measures.analogy:compute_analogy_distances")),
        keys=MODEL_KEYS,
        any_space=True,
        find_mapping=_import_lazily("analogy.api:find_analogy"),
    ),
}


def as_measure(measure: MeasureLike) -> Measure:
    """Convert a name in `MEASURES` or a function `(target, source) -> distance` to a `Measure`."""
    resolved = validators.resolve_choice("measure", measure, MEASURES) if isinstance(measure, str) else measure
    if not isinstance(resolved, Measure) and not callable(resolved):
        raise TypeError(f"measure must be a name or a function (target, source) -> distance, not {measure!r}")
    return resolved if isinstance(resolved, Measure) else Measure(resolved)


def distance(
    target_state: StateDict,
    source_state: StateDict,
    measure: MeasureLike = "q",
    *,
    mapping: TaskMap | None = None,
    **options: Any,
) -> float:
    """Compute the distance from a target task to one source task.

    Args:
        target_state: the target's state dict.
        source_state: the source's state dict.
        measure: a name in `MEASURES`, a `Measure`, or a function `(target, source) -> distance`.
        mapping: maps the target's states and actions to the source's. By default, they are matched by value.
        **options: keyword arguments of the measure.

    Returns:
        The distance. It is NaN, with a `NoEvidenceWarning`, if the measure has too little data.

    Raises:
        TypeError: `measure` is not a measure, or it returns None.
        ValueError: `measure` is an unknown name, the spaces cannot be aligned, or a key that the measure reads is
            missing or invalid.
    """
    return float(distances(target_state, [source_state], measure, mapping=mapping, **options)[0])


def distances(
    target_state: StateDict,
    sources: States,
    measure: MeasureLike = "q",
    *,
    mapping: TaskMap | None = None,
    **options: Any,
) -> Array:
    """Compute the distance from a target task to each of several source tasks.

    Args:
        target_state: the target's state dict.
        sources: the sources' state dicts, as an iterable or as a mapping by name.
        measure: a name in `MEASURES`, a `Measure`, or a function `(target, source) -> distance`.
        mapping: maps the target's states and actions to each source's. By default, they are matched by value.
        **options: keyword arguments of the measure.

    Returns:
        Distances `[n_sources]`, in the order of `sources`. They are NaN, with a `NoEvidenceWarning`, where the
        measure has too little data.

    Raises:
        TypeError: `measure` is not a measure, or it returns None.
        ValueError: `measure` is an unknown name, the spaces cannot be aligned, or a key that the measure reads is
            missing or invalid.
    """
    measure, target = _resolve_measure(measure, target_state), TabularData(load_full_state(target_state))
    if measure.any_space and mapping is None:
        align_tasks: _Aligner = _skip_alignment
        tasks: Iterator[TabularData] = map(TabularData, sources.values() if isinstance(sources, Mapping) else sources)
    else:
        mapping = as_task_map(mapping)
        align_tasks, tasks = mapping.align_tasks, _validate_sources(target, sources, mapping)
    if measure.many is not None:
        target, tasks = align_tasks(target, tasks)
        return np.asarray(measure.many(target.state, (source.state for source in tasks), **options), float)
    if measure.pair is None:
        raise TypeError("a Measure needs `pair` or `many`, but both are None")
    values = []
    for task in tasks:
        aligned_target, (source,) = align_tasks(target, [task])
        value: float | None = measure.pair(aligned_target.state, source.state, **options)
        if value is None:
            raise TypeError("the measure returned None: it must return a number")
        values.append(value)
    return np.array(values, float)


def pairwise_distances(states: States, measure: MeasureLike = "q", **options: Any) -> Array:
    """Compute the distances between all pairs of tasks.

    Args:
        states: the tasks' state dicts, as an iterable or as a mapping by name.
        measure: a name in `MEASURES`, a `Measure`, or a function `(target, source) -> distance`.
        **options: keyword arguments of the measure.

    Returns:
        Distances `[n_tasks, n_tasks]`, indexed by target and then by source. They need not be symmetric.

    Raises:
        TypeError: `measure` is not a measure, or it returns None.
        ValueError: `measure` is an unknown name, the spaces cannot be aligned, or a key that the measure reads is
            missing or invalid.
    """
    measure = as_measure(measure)
    states = dict(states) if isinstance(states, Mapping) else list(states)
    tasks = [TabularData(state) for state in (states.values() if isinstance(states, Mapping) else states)]
    if not tasks:
        return np.zeros((0, 0))
    if detect_state_kind(tasks[0].state) is TaskKind.CONTINUOUS:  # load each task once, not once per pair
        tasks = [TabularData(load_full_state(task.state)) for task in tasks]
        measure = _resolve_measure(measure, tasks[0].state)
    reference_space = next((task.space for task in tasks if not task.space.is_shape_only), tasks[0].space)
    if measure.any_space or not all(reference_space.equals(task.space) for task in tasks):
        return np.array([distances(target.state, states, measure, **options) for target in tasks])
    if reference_space.is_sparse:
        tasks = list(DEFAULT_TASK_MAP.align_tasks(tasks[0], tasks)[1])
    aligned_states = [task.state for task in tasks]
    if measure.matrix is not None:
        return measure.matrix(aligned_states, **options)
    return np.array([distances(target, aligned_states, measure, **options) for target in aligned_states])


def _resolve_measure(measure: MeasureLike, target_state: StateDict) -> Measure:
    """Return the variant of `measure` for the target's kind of task."""
    measure = as_measure(measure)
    if measure.continuous is not None and detect_state_kind(target_state) is TaskKind.CONTINUOUS:
        return measure.continuous
    return measure


def _skip_alignment(target: TabularData, sources: Iterable[TabularData]) -> tuple[TabularData, Iterator[TabularData]]:
    return target, iter(sources)


def _validate_sources(target: TabularData, sources: States, mapping: TaskMap) -> Iterator[TabularData]:
    """Yield each source, or raise a `ValueError` with its name or index if `mapping` does not apply to it."""
    for name, state in sources.items() if isinstance(sources, Mapping) else enumerate(sources):
        source = TabularData(state)
        try:
            mapping.check_spaces(target.space, source.space)
        except ValueError as error:
            raise ValueError(f"cannot use source {name!r}: {error}") from None
        yield source
