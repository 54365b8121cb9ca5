"""The typed view of each kind of task."""

from tasklib_similarity.data.continuous import ContinuousData
from tasklib_similarity.data.objects import ObjectData
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.task_data import TaskData
from tasklib_similarity.data.task_kind import TaskKind, detect_state_kind

DATA_TYPES: dict[TaskKind, type[TaskData]] = {
    data_type.kind: data_type for data_type in (TabularData, ContinuousData, ObjectData)
}


def read_task_data(state: StateDict) -> TaskData:
    """Open a state dict in the typed view for its kind of task.

    Args:
        state: the state dict of any agent, log or library entry.

    Returns:
        A `TabularData`, `ContinuousData` or `ObjectData`.

    Raises:
        TypeError: `state` is not a mapping.
        ValueError: a key of a continuous task's `state` is missing or malformed.
    """
    return DATA_TYPES[detect_state_kind(state)](state)
