"""State dicts, the distances between them, clustering, and the task library."""

from tasklib_similarity.analogy.api import find_analogy
from tasklib_similarity.clustering import Clustering, cluster
from tasklib_similarity.data.storage import StateFileError, load_state, save_state
from tasklib_similarity.data.task_data import TaskData
from tasklib_similarity.data.task_kind import TaskKind
from tasklib_similarity.data.task_map import TaskMap
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.data.views import read_task_data
from tasklib_similarity.dynamics.base import DynamicsModel, DynamicsPrior
from tasklib_similarity.dynamics.tabular.model import TabularDynamicsModel
from tasklib_similarity.exceptions import ModelValidationError, NoEvidenceWarning, SkippedEntryWarning
from tasklib_similarity.library.task_library import TaskLibrary
from tasklib_similarity.measures.registry import MEASURES, Measure, distance, distances, pairwise_distances
from tasklib_similarity.returns import forecast_returns

__all__ = [
    "MEASURES",
    "Clustering",
    "DynamicsModel",
    "DynamicsPrior",
    "Measure",
    "ModelValidationError",
    "NoEvidenceWarning",
    "SkippedEntryWarning",
    "StateFileError",
    "TabularDynamicsModel",
    "TaskData",
    "TaskKind",
    "TaskLibrary",
    "TaskMap",
    "Transitions",
    "cluster",
    "distance",
    "distances",
    "find_analogy",
    "forecast_returns",
    "load_state",
    "pairwise_distances",
    "read_task_data",
    "save_state",
]
