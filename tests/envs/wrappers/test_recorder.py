import gymnasium as gym
import pytest
from gymnasium import wrappers

from tasklib_envs import Recorder, make_env


def make_lake(rewards=(1, 0, 0), rows=("HSFG",)):
    """`rewards` holds the rewards of the goal, a hole and any other step."""
    env = gym.make("FrozenLake-v1", desc=list(rows), is_slippery=False)
    tiles = env.unwrapped.desc.ravel()
    for state, actions in env.unwrapped.P.items():
        for action, ((_, next_state, _, terminated),) in actions.items():
            reward = 0 if tiles[state] in b"GH" else rewards[{b"G": 0, b"H": 1}.get(tiles[next_state], 2)]
            actions[action] = [(1.0, next_state, reward, terminated)]
    return env


@pytest.mark.parametrize("rewards", [(1, 0, 0), (0, -1, 0), (0, -1, -1), (-1, -100, -1), (10, -1, -1), (1, 0, -0.01)])
@pytest.mark.parametrize("wrap", [lambda env: env, make_env, lambda env: wrappers.TransformReward(env, float)])
def test_lake_goal_is_success_and_hole_is_failure(rewards, wrap):
    env = Recorder(wrap(make_lake(rewards)))
    for actions in ([0], [2, 2], [2, 0, 0]):
        env.reset()
        for action in actions:
            env.step(action)
    assert env.episodes["success"].tolist() == [False, True, False]


def test_cartpole_terminations_are_failures():
    env = Recorder(gym.make("CartPole-v1"))
    for _ in range(3):
        env.reset()
        while not env.step(0)[2]:
            pass
    assert env.episodes["success"].tolist() == [False] * 3
