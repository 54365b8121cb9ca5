"""The default dynamics prior of each kind of task."""

from pkgutil import resolve_name
from typing import Any

from tasklib_similarity.data.task_kind import TaskKind
from tasklib_similarity.dynamics.base import DynamicsPrior

# The priors are imported on first use, because numba and scikit-learn are slow to import.
DEFAULT_PRIORS = {
    TaskKind.TABULAR: "tasklib_similarity.dynamics.tabular.pooled_model:PooledDynamicsPrior",
    TaskKind.CONTINUOUS: "tasklib_similarity.dynamics.continuous.kernel_prior:KernelDynamicsPrior",
}


def resolve_prior(prior: DynamicsPrior[Any] | None, kind: TaskKind) -> DynamicsPrior[Any]:
    """Return `prior` if it is valid for a task of `kind`, or the default prior if it is None."""
    if prior is None:
        if kind not in DEFAULT_PRIORS:
            raise ValueError(
                "an object model predicts single steps and not layouts, so it cannot forecast returns: "
                "use evaluate_sources, which measures the policies in the env"
            )
        default_prior: DynamicsPrior[Any] = resolve_name(DEFAULT_PRIORS[kind])()
        return default_prior
    if not isinstance(prior, DynamicsPrior):
        raise TypeError(f"prior must be an instance of a DynamicsPrior subclass, not {prior!r}")
    if (prior_kind := getattr(prior, "kind", None)) is not kind:
        description = prior_kind if isinstance(prior_kind, TaskKind) else repr(prior_kind)
        raise TypeError(f"the target is of {kind}, but {type(prior).__name__}.kind is {description}")
    return prior
