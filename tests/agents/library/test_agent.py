"""On a tabular task, `LibraryAgent` supports the documented operations of every tabular agent."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import LibraryAgent, PrioritizedSweeping, transfer
from tasklib_agents.model_based.transferred_prior import TransferredPrior


def make_env():
    return gym.make("tasklib/SimpleGrid-v1", layout=["S....", ".##..", "....G"], slip=0)


@pytest.fixture(scope="module")
def source():
    return PrioritizedSweeping(make_env(), 0).learn(1000).state_dict()


def test_settings_are_readable():
    agent = LibraryAgent(make_env(), {}, seed=0, gamma=0.9, epsilon=0.2)
    assert (agent.gamma, agent.epsilon, agent.settings.gamma, dict(agent.settings)["epsilon"]) == (0.9, 0.2, 0.9, 0.2)


def test_assigned_epsilon_is_used_by_predict():
    agent = LibraryAgent(make_env(), {}, seed=0)
    agent.set_q(np.tile([1.0, 0, 0, 0], (15, 1)))
    assert set(agent.predict(np.zeros(100, int))[0]) == {0}
    agent.epsilon = 1.0
    assert set(agent.predict(np.zeros(100, int))[0]) == {0, 1, 2, 3}


def test_callback_receives_the_library_agent():
    agent, callback_arguments = LibraryAgent(make_env(), {}, seed=0), []
    agent.learn(20, callback=lambda argument: callback_arguments.append((argument, argument.steps)), callback_every=10)
    assert callback_arguments == [(agent, 10), (agent, 20)]


def test_transfer_sets_q_and_returns_the_library_agent(source):
    agent = LibraryAgent(make_env(), {}, seed=0)
    assert transfer(agent, source) is agent
    np.testing.assert_array_equal(agent.q, source["q"])


@pytest.mark.parametrize(
    "copy_agent", [copy.deepcopy, lambda agent: pickle.loads(pickle.dumps(agent))], ids=["deepcopy", "pickle"]
)
def test_copy_continues_independently_and_identically(source, copy_agent):
    agent = LibraryAgent(make_env(), [source], seed=0).learn(20)
    agent_copy = copy_agent(agent).learn(40)
    assert agent.steps == 20
    np.testing.assert_array_equal(agent_copy.q, agent.learn(40).q)


def test_appended_prior_is_tested_and_explained(source):
    class CustomPrior(TransferredPrior):
        method, subject = "custom", "the custom prior"

    agent = LibraryAgent(make_env(), {}, seed=0)
    prior, transitions = (
        CustomPrior(agent.unwrapped),
        PrioritizedSweeping.from_state_dict(source, make_env()).get_transitions(),
    )
    prior.add_transitions(transitions, transitions.counts.astype(float))
    agent.priors.append(prior)
    assert agent.learn(30).choices[-1]["method"] == "custom"
    assert "the custom prior predicts" in agent.explain()
