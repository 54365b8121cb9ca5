"""The numeric parameters in which the tasks of a family differ."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np

from tasklib_envs import Task
from tasklib_envs.arrays import Array
from tasklib_envs.maps import as_layout


class TaskParameters(NamedTuple):
    """The parameters' `names`, and their `values` as `[n_tasks, n_parameters]`."""

    names: list[str]
    values: Array


def extract_task_parameters(tasks: Sequence[Task]) -> TaskParameters | None:
    """Return the numbers that vary between `tasks`: in their `params`, and their maps' goals, starts and holes.

    The result is None if the tasks differ in anything else, since a seed or a wall layout does not measure similarity.
    """
    flat_params = [dict(_iterate_leaves("", _describe_task(task))) for task in tasks]
    if any(leaves.keys() != flat_params[0].keys() for leaves in flat_params):
        return None
    columns = {name: [leaves[name] for leaves in flat_params] for name in flat_params[0]}
    varying = {name: values for name, values in columns.items() if len(set(map(repr, values))) > 1}
    if not varying or not all(_is_numeric_parameter(name, values) for name, values in varying.items()):
        return None
    return TaskParameters([name.removeprefix(".") for name in varying], np.array(list(varying.values()), float).T)


def scale_to_unit_range(values: Array) -> Array:
    """Min-max scale each column of `values` to [0, 1]. A constant column becomes 0."""
    ranges = np.ptp(values, axis=0)
    scaled: Array = (values - values.min(axis=0)) / np.where(ranges > 0, ranges, 1)
    return scaled


def _describe_task(task: Task) -> dict[str, object]:
    description = {**task.params, "env id": task.env_id}
    if task.params.get("layout") is not None and "tasklib/" in task.env_id:
        layout = as_layout(task.params["layout"], task.params.get("legend"))
        cells = {"goals": layout.goals, "starts": layout.starts, "holes": layout.holes}
        if np.any(layout.walls):
            description["layout"] = {"walls": (layout.walls.tobytes(), str(layout.walls.shape)), **cells}
        else:
            description["layout"] = {"size": layout.walls.shape, **cells}
    return description


def _iterate_leaves(path: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _iterate_leaves(f"{path}.{key}", item)
    elif isinstance(value, list | tuple | np.ndarray):
        for index, item in enumerate(value):
            yield from _iterate_leaves(f"{path}[{index}]", item)
    else:
        yield path, value


def _is_numeric_parameter(name: str, values: Sequence[object]) -> bool:
    return "seed" not in name.lower() and all(isinstance(value, Real) and np.isfinite(float(value)) for value in values)
