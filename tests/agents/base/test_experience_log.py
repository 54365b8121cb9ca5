import gymnasium as gym

from tasklib_agents import ExperienceLog
from tasklib_envs import Recorder


def test_wrappers_are_reconstructed_from_the_spec(make_grid):
    env = gym.make(ExperienceLog(Recorder(make_grid((9, 3)))).spec)
    assert (type(env), type(env.env)) == (ExperienceLog, Recorder)
