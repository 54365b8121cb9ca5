"""`TPMAgent` on Taxi's decoded features, with neither a goal nor feature roles from the env."""

import numpy as np

from tasklib_agents import TPMAgent
from tasklib_benchmarks.experiments.decoded_taxi import DecodedTaxi, TaxiVariant, measure_learning_steps


def make_taxi():
    return DecodedTaxi(TaxiVariant(has_masks=True))


def test_agent_solves_taxi_within_800_steps():
    assert measure_learning_steps("With its action masks", "tpm", seed=0)["steps"] <= 800


def test_agent_resumes_exactly_with_exact_rules():
    agent = TPMAgent(make_taxi(), seed=0).learn(150)
    resumed = TPMAgent.from_state_dict(agent.state_dict(), make_taxi())
    np.testing.assert_array_equal(resumed.learn(150).q, agent.learn(150).q)


def test_model_induces_pickup_effect():
    assert ("keep", "keep", "becomes 4", "keep") in TPMAgent(make_taxi(), seed=0).learn(300).model.effects
