import pytest

from tasklib_agents import ObjectAgent
from tasklib_benchmarks.experiments.objects.rollouts import make_minigrid


@pytest.fixture(scope="session")
def door_key_agent():
    """An agent trained on DoorKey-8x8. Tests must not train it further."""
    return ObjectAgent(make_minigrid("DoorKey-8x8-v0"), seed=0).learn(500)
