"""A target network selects its source's actions, for any algorithms, architectures and normalization."""

from functools import cache
from itertools import product

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.wrappers import NormalizeObservation
from scipy.special import softmax
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from tasklib_agents import QLearning, transfer
from tasklib_agents.sb3 import SB3Agent, state_dict_of, warm_start
from tasklib_agents.sb3.tabular import SAMPLE_KEYS, SCALING_KEYS
from tasklib_envs import greedy_policy, solve
from tasklib_similarity import TaskLibrary

pytestmark = pytest.mark.filterwarnings("error::UserWarning:tasklib_agents")
SMALL_SETTINGS = {"DQN": {"buffer_size": 500}, "PPO": {"n_steps": 64, "n_epochs": 1}, "A2C": {}}
STATES = np.arange(12)


def make_grid_env(observation="vector", layout=("S...", ".#..", "...G"), **params):
    return gym.make("tasklib/SimpleGrid-v0", layout=list(layout), observation=observation, **params)


def make_normalized_env(**options):
    return VecNormalize(DummyVecEnv([make_grid_env]), **options)


ENV_FACTORIES = {
    "raw": make_grid_env,
    "VecNormalize": make_normalized_env,
    "NormalizeObservation": lambda: NormalizeObservation(make_grid_env()),
}


def make_agent(algorithm, env=None, seed=0, **policy_kwargs):
    return SB3Agent(env or make_grid_env(), seed, algorithm, policy_kwargs=policy_kwargs, **SMALL_SETTINGS[algorithm])


def predict_all_actions(agent, observation="vector"):
    """Return the greedy actions from `predict`, with the normalization of the agent's env."""
    observations = make_grid_env(observation).unwrapped.observer.encode_states(STATES)
    if isinstance(agent.env, VecNormalize):
        observations = agent.env.normalize_obs(observations)
    elif isinstance(agent.env, NormalizeObservation):
        observations = (observations - agent.env.obs_rms.mean) / np.sqrt(agent.env.obs_rms.var + agent.env.epsilon)
    return agent.predict(observations, deterministic=True)[0].tolist()


@cache
def train_source(algorithm, normalization):
    """Return a shared agent, which tests must not modify."""
    return make_agent(algorithm, ENV_FACTORIES[normalization]()).learn(100)


def has_equal_weights(first, second):
    return all(np.array_equal(first[key], second[key]) for key in first if key.startswith("weights."))


class NegatedExtractor(FlattenExtractor):
    def forward(self, observations):
        return -super().forward(observations)


@pytest.mark.parametrize(("source_type", "target_type"), list(product(SMALL_SETTINGS, SMALL_SETTINGS)))
def test_transfer_between_algorithms_preserves_actions(source_type, target_type):
    source = make_agent(source_type)
    target = transfer(make_agent(target_type, seed=1), source.state_dict())
    assert predict_all_actions(target) == predict_all_actions(source)
    if "DQN" not in (source_type, target_type):
        assert has_equal_weights(source.state_dict(), target.state_dict())


@pytest.mark.parametrize("algorithm", ["DQN", "PPO"])
@pytest.mark.parametrize(
    "network", [{"activation_fn": torch.nn.Softsign}, {"features_extractor_class": NegatedExtractor}]
)
def test_transfer_between_equally_shaped_networks_preserves_actions(algorithm, network):
    source = make_agent(algorithm, **network)
    assert predict_all_actions(transfer(make_agent(algorithm, seed=1), source.state_dict())) == predict_all_actions(
        source
    )


@pytest.mark.parametrize("algorithm", ["DQN", "A2C"])
@pytest.mark.parametrize(("source_type", "target_type"), list(product(ENV_FACTORIES, ENV_FACTORIES)))
def test_transfer_across_normalizations_preserves_values(algorithm, source_type, target_type, tmp_path):
    source = train_source(algorithm, source_type)
    TaskLibrary(tmp_path).add("source", source.state_dict())
    state = TaskLibrary(tmp_path)["source"]
    target = transfer(make_agent(algorithm, ENV_FACTORIES[target_type](), seed=1), state)
    assert predict_all_actions(target) == predict_all_actions(source) == state["q"].argmax(axis=1).tolist()
    target.env.reset()  # this would overwrite running statistics with a low count
    assert target.state_dict()["q"] == pytest.approx(state["q"], abs=0.01)


def test_transfer_from_clipped_observations_preserves_actions():
    source = make_agent("DQN", make_normalized_env(clip_obs=0.5)).learn(100)
    assert predict_all_actions(transfer(make_agent("DQN", seed=1), source.state_dict())) == predict_all_actions(source)


def test_set_env_without_normalization_preserves_values():
    agent = make_agent("A2C", make_normalized_env()).learn(100)
    before = agent.state_dict()["q"]
    agent.set_env(make_grid_env())
    assert agent.state_dict()["q"] == pytest.approx(before, abs=1e-4)


@pytest.mark.parametrize("source_type", ["raw", "VecNormalize"])
def test_transfer_reads_state_dict_of_release_0_1_0(source_type):
    source = make_agent("PPO", ENV_FACTORIES[source_type]()).learn(64)
    state = {key: value for key, value in source.state_dict().items() if key not in SAMPLE_KEYS + SCALING_KEYS}
    target = transfer(make_agent("PPO", seed=1), state)
    assert predict_all_actions(target) == predict_all_actions(source)
    assert has_equal_weights(state, target.state_dict()) == (source_type == "raw")


@pytest.mark.parametrize("algorithm", ["DQN", "PPO"])
def test_transfer_prefers_policy_to_q(algorithm):
    state = make_agent(algorithm, make_grid_env("index")).state_dict()
    policy = (state["q"].argmax(axis=1) + STATES) % 4
    for source in (state | {"policy": policy}, {"policy": policy}):
        assert (
            predict_all_actions(transfer(make_agent(algorithm, make_grid_env("index"), seed=1), source), "index")
            == policy.tolist()
        )


def test_transfer_preserves_action_probabilities():
    expected = np.array([np.roll([0.5, 0.3, 0.15, 0.05], state) for state in STATES])
    first = transfer(make_agent("PPO", make_grid_env("index")), {"policy": expected})
    second = transfer(make_agent("A2C", make_grid_env("index"), net_arch=[32]), first.state_dict())
    assert softmax(second.state_dict()["q"], axis=1) == pytest.approx(expected, abs=0.03)


def test_transfer_fits_large_values_under_normalization():
    q = 1000 * solve(make_grid_env(step_reward=-1)).q
    target = transfer(make_agent("DQN", make_normalized_env()), {"q": q})
    is_nonzero = q.any(axis=1)
    assert (np.array(predict_all_actions(target)) == greedy_policy(q))[is_nonzero].all()
    assert np.abs(target.state_dict()["q"] - q)[is_nonzero].mean() < 0.1 * q[is_nonzero].std()


def test_transfer_copies_cnn_weights_to_other_layout():
    source = make_agent("A2C", make_grid_env("image"), ortho_init=False).state_dict()
    target = transfer(
        make_agent("A2C", make_grid_env("image", ("S..G", "..#.", "....")), seed=1, ortho_init=False), source
    )
    assert has_equal_weights(source, target.state_dict())


def test_transfer_updates_dqn_target_network():
    target = transfer(make_agent("DQN", seed=1), make_agent("DQN").learn(200).state_dict()).model
    assert all(map(torch.equal, target.q_net.parameters(), target.q_net_target.parameters(), strict=False))


def test_transfer_warns_if_network_is_too_small(monkeypatch):
    monkeypatch.setattr("tasklib_agents.sb3.distillation._MAX_ROUNDS", 1)
    with pytest.warns(UserWarning, match="give it more units"):
        transfer(make_agent("DQN", net_arch=[]), {"policy": STATES % 2})


def test_loaded_model_requires_normalization_statistics(tmp_path):
    source = make_agent("PPO", make_normalized_env()).learn(64)
    source.model.save(path := tmp_path / "ppo")
    with pytest.raises(ValueError, match=r"VecNormalize\.load"):
        warm_start(path, make_grid_env(), 0, "PPO")
    with pytest.raises(ValueError, match="set_env"):
        state_dict_of(PPO.load(path), source.env)
    assert state_dict_of(warm_start(path, source.env, 0, "PPO"), make_grid_env())[
        "policy"
    ].tolist() == predict_all_actions(source)


def test_state_dict_of_normalized_dqn_has_counts():
    model = DQN("MlpPolicy", make_normalized_env(), seed=0, **SMALL_SETTINGS["DQN"]).learn(100)
    assert state_dict_of(model, make_grid_env())["steps"] == 100


def test_transfer_maps_table_of_smaller_grid():
    small, large = (gym.make("tasklib/SimpleGrid-v1", width=width, height=3, goals=[(0, 0)]) for width in (3, 4))
    source = QLearning(small, 0, gamma=0.9).learn(20_000).state_dict()
    target = transfer(SB3Agent(large, 0, "DQN", gamma=0.9), source)
    for cell in [(1, 0), (2, 0), (0, 1), (0, 2)]:
        expected = source["q"][small.unwrapped.index_of(cell)].argmax()
        assert target.predict(large.unwrapped.index_of(cell), deterministic=True)[0] == expected
