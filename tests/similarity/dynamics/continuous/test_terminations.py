import numpy as np
import pytest

from tasklib_agents import collect
from tasklib_similarity import forecast_returns
from tasklib_similarity.data.continuous import ContinuousData
from tasklib_similarity.dynamics.continuous.kernel_model import KernelDynamicsModel
from tests.line_task import collect_library, collect_source, make_line_env


@pytest.fixture(scope="module")
def library():
    return collect_library()


def test_termination_absent_from_sources_is_learned_from_the_probe(make_integrator, integrator_library):
    target = ContinuousData(collect(make_integrator(edge=1.3), None, 400))
    model = KernelDynamicsModel(target, {name: ContinuousData(state) for name, state in integrator_library.items()})
    _, rewards, continuation_probabilities = model.step(np.array([[1.2], [1.2]]), np.array([[2.0], [-2.0]]))
    assert continuation_probabilities.tolist() == [0, 1]
    assert rewards == pytest.approx([-5, -1.44], abs=0.02)


def test_unconfirmed_termination_widens_the_interval(library):
    probe = collect(make_line_env(goal=np.inf), None, 20)
    row = forecast_returns(probe, library).loc["fast"]
    assert row["mean"] == pytest.approx(-11, abs=1)
    assert row["low"] == pytest.approx(-40)


def test_confirmed_termination_gives_a_narrow_interval(library):
    row = forecast_returns(collect_source(1, 100), library).loc["fast"]
    assert row.tolist() == pytest.approx([-11] * 3, abs=1)


def test_moved_goal_is_learned_from_one_termination(library):
    probe = collect_source(1, 12, goal=0.65) | {"policy": None}
    assert probe["terminated"].sum() == 1
    assert forecast_returns(probe, library).loc["fast", "mean"] == pytest.approx(-7, abs=1)
