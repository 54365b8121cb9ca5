"""The runner, metrics, the papers' experiments, reports, speed benchmarks and the command line."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tasklib_agents import check_agent
    from tasklib_benchmarks.comparison.compare import compare
    from tasklib_benchmarks.comparison.results import Comparison
    from tasklib_benchmarks.evaluation.metrics import transfer_distance
    from tasklib_benchmarks.experiments.reproduce import reproduce
    from tasklib_benchmarks.source_selection.library_builder import build_chosen_library
    from tasklib_benchmarks.source_selection.sequential import choose_sources
    from tasklib_benchmarks.training.libraries import build_library
    from tasklib_benchmarks.transfer_matrices.computation import transfer_matrix
    from tasklib_benchmarks.transfer_matrices.results import TransferMatrix

__all__ = [
    "Comparison",
    "TransferMatrix",
    "build_chosen_library",
    "build_library",
    "check_agent",
    "choose_sources",
    "compare",
    "reproduce",
    "transfer_distance",
    "transfer_matrix",
]

# The module of each export. It is imported on first use, so that the command line starts quickly.
_EXPORT_MODULES = {
    "Comparison": "tasklib_benchmarks.comparison.results",
    "TransferMatrix": "tasklib_benchmarks.transfer_matrices.results",
    "build_chosen_library": "tasklib_benchmarks.source_selection.library_builder",
    "build_library": "tasklib_benchmarks.training.libraries",
    "check_agent": "tasklib_agents",
    "choose_sources": "tasklib_benchmarks.source_selection.sequential",
    "compare": "tasklib_benchmarks.comparison.compare",
    "reproduce": "tasklib_benchmarks.experiments.reproduce",
    "transfer_distance": "tasklib_benchmarks.evaluation.metrics",
    "transfer_matrix": "tasklib_benchmarks.transfer_matrices.computation",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_EXPORT_MODULES[name]), name)
