import pytest

from tasklib_agents import PrioritizedSweeping, QLearning, check_agent


@pytest.mark.parametrize("agent_type", [QLearning, PrioritizedSweeping])
def test_check_agent_passes_builtin_agents(agent_type):
    assert check_agent(agent_type) == []
