import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import AGENTS, PrioritizedSweeping, QLearning, transfer
from tasklib_similarity import distance


class CorridorEnv(gym.Env):
    """The agent moves from x = 1 to x = 6. The spaces have offsets, and constant features with `width` values."""

    def __init__(self, width):
        self.observation_space = gym.spaces.Tuple(
            [gym.spaces.Discrete(6, start=1), gym.spaces.MultiDiscrete([width] * 2)]
        )
        self.action_space = gym.spaces.Discrete(2, start=5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = int(self.np_random.integers(1, 6))
        return (self.x, np.array([1, 1])), {}

    def step(self, action):
        self.x = max(self.x + {5: -1, 6: 1}[action], 1)
        return (self.x, np.array([1, 1])), float(self.x == 6), self.x == 6, False, {}


class StatePermutation(gym.Wrapper):
    def reset(self, **arguments):
        state, info = self.env.reset(**arguments)
        return -state % 36, info

    def step(self, action):
        state, *other_results = self.env.step(action)
        return -state % 36, *other_results


@pytest.mark.parametrize("observation", ["features", "vector", "image"])
def test_state_index_is_the_same_in_every_observation_mode(
    env_name, small_env_parameters, observation, get_learned_state
):
    index_agent = QLearning(gym.make(env_name, observation="index", **small_env_parameters), 0).learn(500)
    env = gym.Wrapper(gym.make(env_name, observation=observation, **small_env_parameters))
    agent = QLearning(env, 0).learn(500)
    np.testing.assert_equal(get_learned_state(index_agent), get_learned_state(agent))
    prediction = agent.predict(env.reset()[0], deterministic=True)
    assert prediction == index_agent.predict(env.unwrapped.state, deterministic=True)


@pytest.mark.parametrize("agent_name", ["q-learning", "dyna-q", "prioritized-sweeping", "tpm", "library"])
@pytest.mark.parametrize(("width", "expected_state_count"), [(2, 24), (10**9, 6)], ids=["dense", "sparse"])
def test_spaces_with_offsets_are_learned_and_resumed(
    agent_name, width, expected_state_count, get_learned_state, tmp_path
):
    agent_type, arguments = AGENTS[agent_name], {}
    if agent_name == "library":
        arguments["library"] = [QLearning(CorridorEnv(width), 7).learn(500).state_dict()]
    agent_type(CorridorEnv(width), seed=0, **arguments).learn(1500).save(tmp_path / "agent")
    agent = agent_type.load(tmp_path / "agent", CorridorEnv(width), **arguments).learn(1500)
    assert [agent.predict((x, np.array([1, 1])), deterministic=True)[0] for x in range(1, 6)] == [6] * 5
    assert len(agent.q) == expected_state_count
    uninterrupted = agent_type(CorridorEnv(width), seed=0, **arguments).learn(3000)
    np.testing.assert_equal(get_learned_state(agent), get_learned_state(uninterrupted))


def test_sparse_states_are_matched_by_their_features():
    first, second = (PrioritizedSweeping(CorridorEnv(10**9), seed).learn(1000).state_dict() for seed in (0, 3))
    assert first["features"].tolist() != second["features"].tolist()
    assert distance(first, second, "p") == 0
    assert distance(transfer(QLearning(CorridorEnv(10**9), 1), second).state_dict(), second, "q") == 0


@pytest.mark.parametrize(
    ("wrap_env", "expected_feature_count"),
    [
        (StatePermutation, 1),
        (lambda env: gym.wrappers.TransformObservation(env, lambda state: 35 - state, env.observation_space), 1),
        (lambda env: gym.wrappers.StickyAction(env, 0.1), 2),
    ],
)
def test_inner_features_are_used_only_if_observations_are_unchanged(wrap_env, expected_feature_count):
    env = wrap_env(gym.make("tasklib/SimpleGrid-v1", width=6, height=6, starts=[(0, 0)]))
    assert QLearning(env, 0).learn(100).state_dict()["features"].shape[1] == expected_feature_count
