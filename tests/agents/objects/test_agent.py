import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import FilterObservation

from tasklib_agents import ObjectAgent
from tasklib_benchmarks.experiments.objects.rollouts import (
    make_minigrid,
    measure_success_rate,
    reaches_success_threshold,
)
from tasklib_envs import Recorder
from tasklib_envs.evaluation.episodes import run_episode
from tasklib_similarity import save_state


class PermutedMiniGrid(gym.Env):
    """MiniGrid with permuted actions and cell codes, whose `unwrapped` does not expose the original env."""

    def __init__(self, name, seed=0):
        self._env, rng = make_minigrid(name), np.random.default_rng(seed)
        self.observation_space, self.action_space = self._env.observation_space, self._env.action_space
        self._actions = rng.permutation(7)
        self._codes = np.array([[0, *1 + rng.permutation(19)], rng.permutation(20), rng.permutation(20)])

    def _permute_codes(self, observation):
        return observation | {"image": self._codes[np.arange(3), observation["image"]].astype(np.uint8)}

    def reset(self, *, seed=None, options=None):
        return self._permute_codes(self._env.reset(seed=seed)[0]), {}

    def step(self, action):
        observation, *step_results = self._env.step(self._actions[action])
        return self._permute_codes(observation), *step_results


def serialize_state(state, path):
    save_state(state, path)
    return path.read_bytes()


def test_agent_learns_door_key_in_500_steps(door_key_agent):
    assert reaches_success_threshold(door_key_agent, make_minigrid("DoorKey-8x8-v0"), 20, seed=1)


def test_door_key_model_generalizes_to_larger_map(door_key_agent):
    large_env = make_minigrid("DoorKey-16x16-v0")
    assert reaches_success_threshold(ObjectAgent(large_env, model=door_key_agent.model), large_env, 10, seed=1)


def test_untrained_agent_fails_most_episodes():
    env = make_minigrid("MultiRoom-N4-S5-v1")
    assert measure_success_rate(ObjectAgent(env), env, 5, seed=1) < 0.5


def test_agent_learns_with_permuted_codes_and_actions():
    agent = ObjectAgent(PermutedMiniGrid("DoorKey-8x8-v0"), seed=0).learn(500)
    assert reaches_success_threshold(agent, PermutedMiniGrid("DoorKey-8x8-v0"), 20, seed=1)


@pytest.mark.parametrize(
    ("name", "steps"), [("LavaCrossingS11N5-v0", 300), ("BlockedUnlockPickup-v0", 800), ("ObstructedMaze-2Dlh-v0", 800)]
)
def test_agent_learns_other_families_after_door_key(door_key_agent, name, steps):
    agent = ObjectAgent(make_minigrid(name), seed=0, model=door_key_agent.model.copy()).learn(steps)
    assert reaches_success_threshold(agent, make_minigrid(name), 10, seed=1)


def test_predict_does_not_change_step_counts_or_learning(tmp_path):
    env, test_env = Recorder(make_minigrid("DoorKey-5x5-v0")), make_minigrid("DoorKey-5x5-v0")
    interrupted = ObjectAgent(env, seed=3).learn(40)
    run_episode(test_env, interrupted, 0)
    interrupted.learn(110)
    uninterrupted = ObjectAgent(test_env, seed=3).learn(150)
    assert env.steps == interrupted.steps == interrupted.model.steps == 150
    assert serialize_state(interrupted.state_dict(), tmp_path / "a") == serialize_state(
        uninterrupted.state_dict(), tmp_path / "b"
    )


@pytest.fixture
def loaded_agent(door_key_agent, tmp_path):
    door_key_agent.save(tmp_path / "agent.npz")
    return ObjectAgent.load(tmp_path / "agent.npz", make_minigrid("DoorKey-8x8-v0"))


def test_loaded_agent_repeats_the_episode_of_the_saved_one(door_key_agent, loaded_agent):
    actual, expected = (run_episode(loaded_agent.env, agent, 5) for agent in (loaded_agent, door_key_agent))
    assert actual.rewards.tolist() == expected.rewards.tolist()


def test_loaded_agent_continues_its_task(loaded_agent):
    assert (loaded_agent.learn(10).steps, len(loaded_agent.model.tasks)) == (510, 1)


def test_evaluate_policy_passes_recurrent_state_per_env(door_key_agent):
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    envs = make_vec_env(lambda: FilterObservation(make_minigrid("DoorKey-8x8-v0"), ["image", "direction"]), 3, seed=0)
    assert evaluate_policy(door_key_agent, envs, n_eval_episodes=9)[0] > 0.9


def test_constructor_rejects_model_with_other_interface(door_key_agent):
    with pytest.raises(ValueError, match="4 headings, but this one has 1 channels"):
        ObjectAgent(gym.make("tasklib/SimpleGrid-v1", observation="grid"), model=door_key_agent.model)


def test_constructor_rejects_path_as_model():
    with pytest.raises(TypeError, match="model must be an ObjectModel"):
        ObjectAgent(make_minigrid("DoorKey-5x5-v0"), model="model.npz")


def test_predict_rejects_invalid_state(door_key_agent):
    with pytest.raises(TypeError, match="memory that predict last returned"):
        door_key_agent.predict(make_minigrid("DoorKey-5x5-v0").reset()[0], state=3)
