import inspect

import pytest

from tasklib_agents import AGENTS

LEARNED_KEYS = "q", "r", "visits", "transitions", "transition_counts", "transition_rewards", "starts", "steps"


@pytest.fixture(params=AGENTS)
def agent_type(request):
    return AGENTS[request.param]


@pytest.fixture(scope="session")
def build_library_arguments():
    """A function that returns the keyword argument `library` for those agent types that have it."""

    def build_arguments(agent_type, library):
        return {"library": library} if "library" in inspect.signature(agent_type).parameters else {}

    return build_arguments


@pytest.fixture
def library_arguments(agent_type, sources, build_library_arguments):
    return build_library_arguments(agent_type, sources)


@pytest.fixture(scope="session")
def get_learned_state():
    """A function that returns an agent's action values and experience."""

    def get_state(agent):
        state = agent.state_dict()
        return {key: state[key] for key in LEARNED_KEYS}

    return get_state
