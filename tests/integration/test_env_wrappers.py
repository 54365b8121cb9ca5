import gymnasium as gym
import numpy as np
from gymnasium import wrappers

from tasklib_agents import ExperienceLog, QLearning
from tasklib_envs import Recorder, TabularMDP, make_env, solve

GRID_ID = "tasklib/SimpleGrid-v1"
CLIFF_WALKING_ID = next(name for name in gym.registry if name.startswith("CliffWalking-"))
SHARED_TERMINAL_P = [[[(0.25, 1, 1.0, True), (0.75, 1, -1.0, True)]], [[(1.0, 1, 0.0, True)]]]


def test_passive_wrappers_keep_model(tmp_path):
    from stable_baselines3.common.monitor import Monitor

    class PassiveWrapper(gym.Wrapper):
        only_watches = True

        def step(self, action):
            return self.env.step(action)

    env = gym.make(GRID_ID, layout=["S.G"], slip=0, render_mode="rgb_array")
    env = wrappers.RecordVideo(env, str(tmp_path / "videos"))
    for wrapper_class in (
        Recorder,
        ExperienceLog,
        wrappers.RecordEpisodeStatistics,
        Monitor,
        gym.Wrapper,
        PassiveWrapper,
    ):
        env = wrapper_class(env)
    assert solve(env, 0.5).start_value == 0.5


def test_cliff_walking_episodes_are_successes():
    env = Recorder(gym.make(CLIFF_WALKING_ID))
    QLearning(env, 0).learn(10_000)
    assert set(env.episodes["success"]) == {True}


def test_compiled_loop_distinguishes_outcomes_with_same_next_state():
    env = Recorder(make_env(TabularMDP.from_transitions(SHARED_TERMINAL_P)))
    QLearning(env, 0).learn(99)
    assert env.episodes["success"].tolist() == (np.diff(env.episodes["reward"], prepend=0) > 0).tolist()
