import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv

from tasklib_envs import Recorder, episode_statistics, evaluate, make_env, make_vec_env, solve
from tasklib_envs.environments.simple_grid import SimpleGrid

GRID_ID = "tasklib/SimpleGrid-v1"


def make_lake(rewards=(1, 0, 0), rows=("HSFG",)):
    """`rewards` holds the rewards of the goal, a hole and any other step."""
    env = gym.make("FrozenLake-v1", desc=list(rows), is_slippery=False)
    tiles = env.unwrapped.desc.ravel()
    for state, actions in env.unwrapped.P.items():
        for action, ((_, next_state, _, terminated),) in actions.items():
            reward = 0 if tiles[state] in b"GH" else rewards[{b"G": 0, b"H": 1}.get(tiles[next_state], 2)]
            actions[action] = [(1.0, next_state, reward, terminated)]
    return env


class StepPenaltyLake(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward - 1, *rest


class ResetOverrideGrid(SimpleGrid):
    def reset(self, **arguments):
        return super().reset(**arguments)


class TwoStateEnv(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, P):
        self.P = P

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return action, float(action), False, False, {}


@pytest.mark.parametrize(
    ("env_factory", "message"),
    [
        (lambda: wrappers.TransformReward(make_lake(), lambda reward: -reward), "TransformReward"),
        (
            lambda: Recorder(wrappers.TransformAction(gym.make(GRID_ID), lambda action: 3 - action, None)),
            "TransformAction",
        ),
        (lambda: wrappers.FlattenObservation(make_lake()), "FlattenObservation"),
        (lambda: wrappers.Autoreset(make_lake()), "Autoreset"),
        (
            lambda: type("RecorderSubclass", (Recorder,), {"step": lambda self, action: None})(make_lake()),
            "RecorderSubclass",
        ),
        (StepPenaltyLake, "StepPenaltyLake"),
        (ResetOverrideGrid, "ResetOverrideGrid"),
        (lambda: TwoStateEnv(np.array([np.eye(2)] * 2)), "from_arrays"),
        (lambda: TwoStateEnv({(0, 0): [(1.0, 0, 0.0, False)]}), "must list"),
        (lambda: TwoStateEnv([[[(1.0, 0, 0.0)]] * 2] * 2), "must list"),
        (lambda: TwoStateEnv(0.3), "must list"),
        (lambda: TwoStateEnv([[[(1.0, 0, 0.0, False)], [(1.0, 1, 5.0, False)]]] * 2), "P does not list"),
    ],
)
def test_unreliable_model_is_rejected_with_its_cause(env_factory, message):
    for function in (
        solve,
        make_env,
        make_vec_env,
        lambda env: evaluate(env, [0]),
        lambda env: episode_statistics(env, [0]),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            function(env_factory())


def test_model_consistent_with_step_is_accepted():
    env = TwoStateEnv([[[(1.0, 0, 0.0, False)], [(1.0, 1, 1.0, False)]]] * 2)
    assert solve(env, 0.5).start_value == pytest.approx(2)


def test_env_without_model_is_rejected():
    with pytest.raises(TypeError, match="no model"):
        solve(gym.make("CartPole-v1"))


def test_model_with_nonzero_space_start_is_extracted():
    env = gym.Env()
    env.observation_space, env.action_space = gym.spaces.Discrete(2, start=1), gym.spaces.Discrete(2, start=5)
    env.P = {1: {5: [(1.0, 1, 0.0, False)], 6: [(1.0, 2, 0.0, False)]}, 2: {a: [(1.0, 1, 8.0, True)] for a in (5, 6)}}
    env.reset = lambda seed: (1, {})
    assert solve(env, 0.5).q[0] == pytest.approx([2, 4])
