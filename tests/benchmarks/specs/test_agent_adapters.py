"""Any object with a protocol's methods is accepted as an agent."""

import gymnasium as gym
import pytest

from tasklib_agents import Agent, LibraryAgent, QLearning, Storable, Transferable, transfer
from tasklib_benchmarks import compare
from tasklib_benchmarks.evaluation.evaluators import ModelEvaluator
from tasklib_benchmarks.specs.agent_adapters import has_explanation
from tasklib_envs import solve

pytestmark = pytest.mark.usefixtures("reuse_workers")
GRID = {"width": 4, "height": 4, "slip": 0.0}


def make_grid():
    return gym.make("tasklib/SimpleGrid-v0", **GRID)


def test_protocols_match_structurally():
    class TransferOnlyAgent:
        def transfer(self, sources): ...

    agent = QLearning(make_grid())
    assert (isinstance(agent, Agent), isinstance(agent, Storable)) == (True, True)
    assert (isinstance(TransferOnlyAgent(), Transferable), isinstance(TransferOnlyAgent(), Agent)) == (True, False)


def test_delegating_wrapper_receives_source():
    class InnerAgent(QLearning):
        def transfer(self, sources):
            transfer(self, sources)

    class DelegatingAgent:
        def __init__(self, env, seed):
            self.inner = InnerAgent(env, seed)

        def __getattr__(self, name):
            return getattr(self.inner, name)

    task, source = {"use": "tasklib/SimpleGrid-v0", "params": GRID}, {"q": solve(make_grid()).q}
    runs = compare(task, DelegatingAgent, 1, 10, source=source, workers=1).runs.set_index("protocol")
    assert runs.initial_return["source"] == pytest.approx(ModelEvaluator(make_grid()).model.optimum.total_reward)


@pytest.mark.parametrize(("agent_class", "expected"), [(QLearning, False), (LibraryAgent, True)])
def test_default_explain_is_not_an_explanation(agent_class, expected):
    assert has_explanation(agent_class(make_grid())) == expected
