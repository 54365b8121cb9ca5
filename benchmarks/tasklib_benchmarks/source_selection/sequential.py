"""Sequential source selection, in which each choice uses the earlier sources' returns on every task."""

from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from tasklib_benchmarks.source_selection.baselines import KMedoidsSelector, RandomSelector
from tasklib_benchmarks.source_selection.expected_gain import ExpectedGainSelector
from tasklib_benchmarks.source_selection.mbtl import ModelBasedTransfer
from tasklib_benchmarks.specs.task_parameters import scale_to_unit_range
from tasklib_envs import validators
from tasklib_envs.arrays import Array

MAX_TASKS = 5000
_MAX_INITIAL_FAILURES = 5  # If the first trainings all fail, the cause is unlikely to be in their tasks.


class AllTasksFailedError(ValueError):
    """Every attempted training failed."""


class SourceSelector(Protocol):
    def select_source(self, rows: Mapping[int, Array], budget: int) -> tuple[int, float]:
        """Return the index of an untrained task, and its expected gain in coverage or NaN.

        `rows` maps each trained source to its `[n_tasks]` returns. `budget` includes those sources.
        """


type SelectorFactory = Callable[
    [Array, np.random.Generator], SourceSelector
]  # The array holds the contexts, scaled to [0, 1].

SELECTION_METHODS: dict[str, SelectorFactory] = {
    "expected-gain": ExpectedGainSelector,
    "mbtl": ModelBasedTransfer,
    "spread": KMedoidsSelector,
    "random": RandomSelector,
}


class ChosenSources(list[int]):
    """The indices of the tasks that were trained, in order.

    Attributes:
        returns: `[n_sources, n_tasks]`, in the same order, with NaN where an evaluation failed.
        failed: the indices of the tasks that were excluded, because their training or every evaluation on them failed.
        next_source: the task to train with a budget of one more, or None if no task is left.
        next_gain: that task's expected gain in coverage, or NaN if the method makes no estimate.
    """

    def __init__(self, rows: Mapping[int, Array], failed: list[int], next_source: int | None, next_gain: float) -> None:
        super().__init__(rows)
        self.returns, self.failed = np.array(list(rows.values())), failed
        self.next_source, self.next_gain = next_source, next_gain

    @property
    def coverage(self) -> list[float]:
        """After each source, the mean over the valid tasks of the best return so far."""
        returns = _fill_missing(np.delete(self.returns, self.failed, axis=1))
        return [float(best.mean()) for best in np.maximum.accumulate(returns)]


def choose_sources(
    contexts: ArrayLike,
    train: Callable[[int], ArrayLike],
    budget: int = 5,
    seed: int = 0,
    *,
    method: str | SelectorFactory = "expected-gain",
) -> ChosenSources:
    """Select `budget` tasks to train, to maximize the mean over all tasks of the best source's return.

    Args:
        contexts: `[n_tasks, n_parameters]` or `[n_tasks]`. Each parameter is scaled to [0, 1].
        train: trains task `i`, and returns its policy's `[n_tasks]` returns, with NaN for a failed evaluation. It is
            called `budget` times, and once more for each task whose own return is NaN.
        budget: the number of tasks to train.
        seed: the seed of a random method.
        method: "expected-gain", or one of the baselines "mbtl", "spread" and "random".

    Returns:
        A list of the selected indices in order, with the attributes `returns` (`[budget, n_tasks]`), `coverage`,
            `failed`, `next_source` and `next_gain`.

    Raises:
        ValueError: an argument or a row of returns is invalid, or the first five trainings all fail.
    """
    scaled_contexts, seed = scale_to_unit_range(_validate_contexts(contexts)), validators.check_integer("seed", seed, 0)
    selector_factory = (
        validators.resolve_choice("method", method, SELECTION_METHODS) if isinstance(method, str) else method
    )
    return select_sources(
        lambda indices: selector_factory(scaled_contexts[indices], np.random.default_rng(seed)),
        len(scaled_contexts),
        train,
        budget,
    )


def select_sources(
    make_selector: Callable[[list[int]], SourceSelector],
    n_tasks: int,
    train: Callable[[int], ArrayLike],
    budget: int,
    initial_sources: Iterable[int] = (),
) -> ChosenSources:
    """Train the `initial_sources`, which count toward `budget`, and then the tasks that a selector returns.

    `make_selector` creates a selector over the tasks with the given indices. It is called again when a task fails.
    """
    budget, pending = check_budget(budget, n_tasks), list(initial_sources)
    rows: dict[int, Array] = {}
    failed_sources: set[int] = set()
    indices = list(range(n_tasks))
    selector = make_selector(indices)

    def select_next_source(total_budget: int) -> tuple[int, float]:
        returns = _fill_missing(np.array([row[indices] for row in rows.values()])) if rows else ()
        valid_rows = dict(zip(map(indices.index, rows), returns, strict=True))
        position, gain = selector.select_source(valid_rows, min(total_budget, len(indices)))
        return indices[position], gain

    while pending or len(rows) < min(budget, len(indices)):
        source = pending.pop(0) if pending else select_next_source(budget)[0]
        row = _validate_row(source, train(source), n_tasks)
        if np.isnan(row[source]):
            failed_sources.add(source)
        else:
            rows[source] = row
        is_valid = np.isfinite(list(rows.values())).any(axis=0) if rows else np.full(n_tasks, True)
        is_valid[list(failed_sources)] = False
        if not rows and len(failed_sources) == min(n_tasks, _MAX_INITIAL_FAILURES):
            raise AllTasksFailedError(f"train(i) gave NaN for task i itself for each i in {sorted(failed_sources)}")
        if (valid_indices := np.flatnonzero(is_valid).tolist()) != indices:
            indices, selector = valid_indices, make_selector(valid_indices)
    failed = sorted(set(range(n_tasks)) - set(indices))
    if len(rows) == len(indices):
        return ChosenSources(rows, failed, None, 0.0)
    return ChosenSources(rows, failed, *select_next_source(len(rows) + 1))


def _fill_missing(returns: Array) -> Array:
    """Replace the NaN of each failed evaluation by the minimum return."""
    return np.nan_to_num(returns, nan=np.nanmin(returns))


def check_budget(budget: int, n_tasks: int) -> int:
    if n_tasks > MAX_TASKS:
        raise ValueError(f"sources can be chosen among at most {MAX_TASKS:,} tasks, not {n_tasks:,}")
    if validators.check_integer("budget", budget, 1) > n_tasks:
        raise ValueError(f"budget is {budget}, but there are only {n_tasks} tasks")
    return int(budget)


def _validate_contexts(contexts: ArrayLike) -> Array:
    try:
        values = np.asarray(contexts, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"contexts must be a table of numbers, [tasks, parameters]: {error}") from None
    if values.ndim not in (1, 2) or values.size == 0:
        raise ValueError(f"contexts must be [tasks, parameters], with at least one of each, not {values.shape}")
    if not np.isfinite(values).all():
        raise ValueError(f"the context of task {np.argwhere(~np.isfinite(values))[0, 0]} is NaN or infinite")
    return values.reshape(len(values), -1)


def _validate_row(source: int, returns: ArrayLike, n_tasks: int) -> Array:
    row = np.array(returns, float)
    if row.shape != (n_tasks,):
        raise ValueError(f"train({source}) must give a return for each of the {n_tasks} tasks, not shape {row.shape}")
    if np.isinf(row).any():
        raise ValueError(f"train({source}) gave an infinite return for task {np.isinf(row).argmax()}")
    return row
