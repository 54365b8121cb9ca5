from pathlib import Path

import pytest

from tasklib_benchmarks.execution.runner import Runner
from tasklib_benchmarks.experiments.base import Experiment, build_job_grid, run_experiment, stack_outputs
from tasklib_benchmarks.experiments.context import ExperimentContext
from tasklib_benchmarks.reporting.document import Section


class TwoStageExperiment(Experiment):
    """Each job returns its own arguments. The second batch depends on an output of the first."""

    def build_jobs(self, context, outputs):
        axes = {"agent": {"fast": {"rate": 0.5}, "slow": {"rate": 0.1}}, "seed": [7, 3]}
        yield build_job_grid("grid", dict, axes, prefix=("grid",), steps=10)
        yield build_job_grid(
            "dependent", dict, {"rate": [2 * outputs["grid"]["slow"][3]["rate"]]}, prefix=("dependent",)
        )

    def summarize_results(self, context, outputs):
        return outputs

    def build_report(self, results):
        return Section("Two stages")


@pytest.fixture(scope="module")
def outputs():
    with Runner(workers=1, progress=False) as runner:
        return run_experiment(TwoStageExperiment(), ExperimentContext(runner, Path("unused")))


def test_job_grid_passes_axis_and_shared_arguments(outputs):
    assert outputs["grid"]["fast"][3] == {"rate": 0.5, "seed": 3, "steps": 10}


def test_stack_outputs_preserves_axis_order(outputs):
    assert stack_outputs(outputs["grid"]["slow"], ["seed", "rate"]) == {"seed": [7, 3], "rate": [0.1, 0.1]}


def test_later_batch_reads_earlier_outputs(outputs):
    assert outputs["dependent"] == {0.2: {"rate": 0.2}}
