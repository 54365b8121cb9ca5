import pytest

from tasklib_benchmarks.experiments.physics.equations import measure_true_return
from tasklib_benchmarks.experiments.physics.optimum import compute_optimal_return
from tasklib_envs import suite

CONTROLLERS = {
    "mountain-car": lambda observations: 2 * (observations[:, 1] > 0),
    "pendulum": lambda observations: -2 * observations[:, 1:2] - observations[:, 2:],
}


@pytest.mark.parametrize("family", CONTROLLERS)
def test_optimal_return_exceeds_heuristic_controller(family):
    task = suite(family).targets[2]
    assert measure_true_return(task, CONTROLLERS[family], 10, 0) < compute_optimal_return(task, 10, 0, points=91) < 0
