import gc
import weakref
from dataclasses import FrozenInstanceError

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import DynaQ, PolicyImprovement, QLearning


def make_lake():
    return gym.make("FrozenLake-v1")


def test_settings_are_frozen_and_stored_as_plain_data():
    agent = DynaQ(make_lake(), gamma=np.float32(0.5), planning_steps=np.int64(3))
    assert (agent.settings.gamma, agent.settings["planning_steps"]) == (0.5, 3)
    stored_settings = agent.state_dict()["settings"]
    assert stored_settings == {
        "gamma": 0.5,
        "epsilon": None,
        "initial_q": 0.0,
        "learning_rate": None,
        "planning_steps": 3,
    }
    assert (type(stored_settings), type(stored_settings["gamma"]), type(stored_settings["planning_steps"])) == (
        dict,
        float,
        int,
    )
    with pytest.raises(FrozenInstanceError):
        agent.settings.gamma = 0.9


def test_subclass_may_name_a_setting_only_in_its_constructor(tmp_path):
    class BonusAgent(QLearning):
        def __init__(self, env, seed=None, *, bonus=0.1, **settings):
            super().__init__(env, seed, bonus=bonus, **settings)

    BonusAgent(make_lake(), bonus=0.7).save(tmp_path / "agent.npz")
    assert BonusAgent.load(tmp_path / "agent.npz", make_lake()).settings["bonus"] == 0.7
    with pytest.raises(TypeError, match="BonusAgent has no setting 'bonsu'"):
        BonusAgent(make_lake(), bonsu=0.7)


def test_unused_setting_is_rejected():
    with pytest.raises(TypeError, match="PolicyImprovement has no setting 'initial_q'"):
        PolicyImprovement(make_lake(), [QLearning(make_lake()).state_dict()], initial_q=1.0)


def test_tables_are_freed_without_the_cycle_collector():
    agent = QLearning(make_lake())
    q_reference = weakref.ref(agent.rule.q)
    gc.disable()
    try:
        del agent
        assert q_reference() is None
    finally:
        gc.enable()
