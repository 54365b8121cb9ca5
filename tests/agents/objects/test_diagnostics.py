import gymnasium as gym
import pytest

from tasklib_agents import ObjectAgent
from tasklib_benchmarks.experiments.objects.rollouts import make_minigrid


@pytest.mark.parametrize(
    ("name", "expected_text"), [("Dynamic-Obstacles-16x16-v0", "move by themselves"), ("Fetch-5x5-N2-v0", "mission")]
)
def test_explain_reports_unsupported_task(door_key_agent, name, expected_text):
    agent = ObjectAgent(make_minigrid(name), seed=0, model=door_key_agent.model.copy()).learn(150)
    assert expected_text in agent.explain()


def test_explain_reports_missing_reward():
    env = gym.wrappers.TransformReward(make_minigrid("Empty-5x5-v0", max_steps=20), lambda reward: 0.0)
    assert "found no reward" in ObjectAgent(env, seed=0).learn(500).explain()


def test_explain_has_no_warning_on_supported_task(door_key_agent):
    assert "cannot" not in door_key_agent.explain()
