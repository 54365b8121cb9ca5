"""`LibraryAgent` on tasks with float Box observations."""

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import LibraryAgent, collect
from tasklib_agents.datasets.step_log import StepLog
from tasklib_envs import Recorder


@pytest.mark.parametrize(("gain", "has_library"), [(0.25, True), (0.25, False), (-0.25, True)])
def test_return_is_near_optimal_with_valid_empty_or_misleading_library(
    make_integrator, integrator_library, measure_return, gain, has_library
):
    env = Recorder(make_integrator(gain=gain))
    agent = LibraryAgent(env, integrator_library if has_library else {}, seed=0).learn(100)
    assert env.steps == agent.steps == 100
    assert measure_return(make_integrator(gain=gain), agent) == pytest.approx(-1.25, abs=0.1)  # from 1 to 0.5 to 0
    assert ("no source's model predicts" in agent.explain()) == (gain < 0)
    assert agent.choices[-1]["method"] == ("model" if has_library and gain > 0 else "alone")


def test_split_learn_calls_equal_single_call(make_integrator, integrator_library):
    single_call, split_calls = (LibraryAgent(StepLog(make_integrator()), integrator_library, seed=3) for _ in range(2))
    callback_steps = []
    single_call.learn(40)
    split_calls.learn(10).predict(np.ones(1))
    split_calls.learn(30, callback=lambda agent: callback_steps.append(agent.steps), callback_every=15)
    assert callback_steps == [25, 40]
    assert np.array_equal(single_call.env.steps.actions, split_calls.env.steps.actions)


@pytest.fixture(scope="module")
def saved_agent_path(make_integrator, tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "agent.npz"
    LibraryAgent(make_integrator(gain=0.25), {}, seed=0).learn(100).save(path)
    return path


def test_loaded_agent_retains_steps_and_return(make_integrator, measure_return, saved_agent_path):
    loaded = LibraryAgent.load(saved_agent_path, make_integrator(gain=0.25))
    assert loaded.steps == 100
    assert measure_return(make_integrator(gain=0.25), loaded) > -1.4


def test_saved_agent_serves_as_source(make_integrator, measure_return, saved_agent_path):
    agent = LibraryAgent(make_integrator(gain=0.25), saved_agent_path.parent)
    assert measure_return(make_integrator(gain=0.25), agent) > -1.5


def test_tabular_env_with_vector_observations_uses_tabular_learner():
    env = gym.make("tasklib_envs:tasklib/SimpleGrid-v1", layout=["S.G"], observation="vector")
    assert LibraryAgent(env, {}).state_dict()["q"].shape == (3, 4)


def test_agent_explores_if_every_source_has_minimum_return(measure_return):
    class NoOpPolicy:
        def predict(self, observation):
            return 1

    env = gym.make("tasklib/MountainCar-v0", force=0.003)
    agent = LibraryAgent(env, {"idle": collect(env, NoOpPolicy(), 200)}, seed=0).learn(400)
    assert "so it explores" in agent.explain()
    assert measure_return(env, agent) > -200
