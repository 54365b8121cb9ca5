import pytest

from tasklib_agents import PrioritizedSweeping, QLearning
from tasklib_envs import TabularMDP, make_env


def make_bandit():
    """Action 0 has the reward 1, and action 1 has -1."""
    return make_env(TabularMDP.from_transitions([[[(1.0, 0, 1.0, True)], [(1.0, 0, -1.0, True)]]]))


@pytest.mark.parametrize(
    ("agent_type", "settings"),
    [(QLearning, {"epsilon": 0}), (PrioritizedSweeping, {"initial_q": 0, "patience": 10**9})],
)
def test_explicit_exploration_setting_disables_exploration_phases(agent_type, settings):
    assert agent_type(make_bandit(), 0, **settings).learn(10_000).state_dict()["visits"][0, 1] <= 1


@pytest.mark.parametrize("agent_type", [QLearning, PrioritizedSweeping])
def test_exploration_phases_take_a_decreasing_fraction_of_the_steps(agent_type):
    agent = agent_type(make_bandit(), 0)
    early_fraction, late_fraction = (
        agent.learn(step_count).state_dict()["visits"][0, 1] / agent.steps for step_count in (50_000, 3_000_000)
    )
    assert 0.05 < late_fraction < early_fraction - 0.02
