"""Fitting and validating the default continuous model."""

from collections.abc import Iterable, Mapping

from tasklib_similarity.data.continuous import ContinuousData
from tasklib_similarity.data.horizons import describe_unknown_horizon
from tasklib_similarity.data.task_kind import TaskKind
from tasklib_similarity.dynamics.base import MAX_HELD_OUT_ERROR, DynamicsPrior
from tasklib_similarity.dynamics.continuous.kernel_model import KernelDynamicsModel
from tasklib_similarity.dynamics.continuous.validation import validate_sources
from tasklib_similarity.exceptions import ModelValidationError

MAX_SOURCE_ERROR = 0.5  # the normalized error of a source whose changes are 3.7 times too large or too small


class KernelDynamicsPrior(DynamicsPrior[ContinuousData]):
    """Blends the sources' kernel regressions. They are fitted and validated once for each library."""

    kind = TaskKind.CONTINUOUS

    def fit(self, target: ContinuousData, sources: Mapping[str, ContinuousData]) -> KernelDynamicsModel:
        return KernelDynamicsModel(target, sources)

    def fit_and_validate(
        self, target: ContinuousData, sources: Iterable[tuple[str, ContinuousData]]
    ) -> KernelDynamicsModel:
        sources_by_name = dict(sources)
        if not sources_by_name:
            raise ModelValidationError("the library has no source for this task")
        if failure := self.find_library_failure(sources_by_name):
            raise ModelValidationError(failure)
        model = self.fit(target, sources_by_name)
        if len(model.possible_horizons) > 1:
            raise ModelValidationError(describe_unknown_horizon(model.possible_horizons))
        if min(model.source_errors.values(), default=0) > MAX_SOURCE_ERROR:
            raise ModelValidationError(
                "the target is unlike every source, since none of their models predicts its steps"
            )
        if failure := find_held_out_failure(model):
            raise ModelValidationError(failure)
        return model

    def find_library_failure(self, sources: Mapping[str, ContinuousData]) -> str | None:
        return validate_sources(tuple(sources.values())).failure if sources else None


def find_held_out_failure(model: KernelDynamicsModel) -> str | None:
    """Return the cause of `model`'s failure on the target's held-out segments, or None if it passes."""
    if (errors := model.held_out_errors).relative_error > MAX_HELD_OUT_ERROR:
        return f"the model does not predict the target's held-out steps: {errors}"
    return None
