"""Runs in third-party envs."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

from tasklib_agents import QLearning
from tasklib_benchmarks import Comparison, compare
from tasklib_envs import rooms, to_text

pytestmark = pytest.mark.usefixtures("reuse_workers", "skip_figure_rendering")

COIN_SOURCE = '''
import random
import gymnasium as gym
import numpy as np


class Coin(gym.Env):
    """One toss an episode, which action 1 wins more often. `seeding` selects the generator."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    P = np.ones((1, 2, 1))

    def __init__(self, seeding):
        self.seeding = seeding
        self.rng = np.random.RandomState(np.random.randint(1000) if seeding == "derived" else None)

    def reset(self, *, seed=None, options=None):
        if seed is not None and self.seeding == "seeds_numpy":
            np.random.seed(seed)
        if seed is not None and self.seeding == "random_state":
            self.np_random = np.random.RandomState(seed)
        if seed is not None and self.seeding == "python_generator":
            self.np_random = random.Random(seed)
        return 0, {}

    def step(self, action):
        generators = {"seeds_numpy": np.random, "numpy": np.random, "python": random, "derived": self.rng}
        generator = generators.get(self.seeding, self.np_random)
        return 0, float(generator.random() < 0.1 + 0.8 * action), True, False, {}


gym.register("Coin-v0", Coin)
'''

SEEDING_METHODS = ["seeds_numpy", "numpy", "python", "derived", "random_state", "python_generator", "drops_the_seed"]


def test_runs_are_reproducible_for_any_seeding_method(home):
    Path("coin.py").write_text(COIN_SOURCE)
    tasks = [f"coin.py:Coin-v0(seeding={seeding})" for seeding in SEEDING_METHODS]
    first, parallel, checkpointed = (
        compare(tasks, seeds=3, steps=2000, checkpoints=checkpoints, workers=workers).runs
        for checkpoints, workers in ((1, 1), (1, 2), (5, 1))
    )
    assert first.status.tolist() == ["ok"] * 21
    assert first.total_reward.tolist() == parallel.total_reward.tolist() == checkpointed.total_reward.tolist()
    assert first.final_return.tolist() == parallel.final_return.tolist()
    assert first.groupby("task").total_reward.nunique().min() > 1


@pytest.mark.parametrize("seeding", ["random_state", "python_generator"])
def test_agent_resumes_exactly_with_custom_env_generator(seeding):
    exec(COIN_SOURCE.rpartition("gym.register")[0], module := {})
    make_env = partial(module["Coin"], seeding)
    resumed = QLearning.from_state_dict(QLearning(make_env(), 0).learn(100).state_dict(), make_env())
    np.testing.assert_array_equal(resumed.learn(100).q, QLearning(make_env(), 0).learn(200).q)


def test_wrapped_rewards_are_evaluated_by_rollouts(home):
    Path("costly.py").write_text(
        "import gymnasium as gym\n"
        "def make(): return gym.wrappers.TransformReward(\n"
        "    gym.make('tasklib_envs:tasklib/SimpleGrid-v1', layout=['S.G'], slip=0), lambda reward: reward - 0.25)\n"
        "gym.register('Costly-v0', make)"
    )
    (run,) = compare("costly.py:Costly-v0", seeds=1, steps=2000, workers=1).runs.itertuples()
    assert (run.final_return, np.isnan(run.regret)) == (0.5, True)


class TableAgent:
    def __init__(self, policy):
        self.policy = policy

    def predict(self, observation, deterministic=False):
        return self.policy[observation], None


def test_agent_without_reset_fails(home):
    class NoResetAgent(TableAgent):
        def __init__(self, env, seed):
            self.env, self.policy = env, np.ones(2, int)

        def learn(self, total_timesteps):
            for _ in range(total_timesteps):
                self.env.step(1)

    Path("row.txt").write_text("SG")
    assert "must call reset()" in compare("row.txt", NoResetAgent, 1, 100, workers=1).runs.error[0]


def test_commands_warn_if_optimal_policy_avoids_goal(home, tasklib, recwarn):
    Path("rooms.txt").write_text(to_text(rooms(25, 25, seed=1)))
    for task, expected in (("rooms.txt", 0), ("rooms.txt(collision_reward=-20)", 1)):
        for command in (
            f"train --task {task} --steps 100 --out agent.npz",
            f"compare --task {task} --seeds 1 --steps 100 --out out",
            f"show {task} --solve",
        ):
            recwarn.clear()
            tasklib(command)
            assert sum("does not go to the goal" in str(warning.message) for warning in recwarn) == expected
    assert "does not go to the goal" in Path("out/report.html").read_text()
    assert Comparison.load("out").runs.status.tolist() == ["ok"]
