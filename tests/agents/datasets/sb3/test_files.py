"""A stored policy selects the actions of the model that was saved, or its file is refused with the cause."""

import base64
import contextlib
import io
import json
import pickle
import zipfile

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from tasklib_agents import collect
from tasklib_agents.datasets.sb3 import archive
from tasklib_agents.datasets.sb3.files import read_sb3_policy
from tasklib_similarity.data.continuous import ContinuousData


def make_model(algorithm, env, policy="MlpPolicy", policy_options=None, **options):
    """Return an untrained model with random parameters that are large enough for its actions to vary."""
    if algorithm in (DQN, SAC, TQC, QRDQN, CrossQ):
        options = {"buffer_size": 500, "learning_starts": 500} | options
    layers = {} if policy == "LinearPolicy" else {"net_arch": [8, 8]}
    model = algorithm(policy, env, seed=0, policy_kwargs=layers | (policy_options or {}), **options)
    for values in model.policy.state_dict().values():
        if values.is_floating_point() and values.ndim:
            values.copy_(torch.randn_like(values) / 2 if values.ndim > 1 else torch.rand_like(values) + 0.1)
    return model


@pytest.fixture
def store_model(tmp_path):
    def store(model, env, steps=40, **options):
        model.save(tmp_path / "model.zip")
        return collect(env, read_sb3_policy(tmp_path / "model.zip", **options), steps)

    return store


def replace_members(path, **members):
    with zipfile.ZipFile(path) as original:
        contents = {name: original.read(name) for name in original.namelist()} | members
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as changed:
        for name, content in contents.items():
            changed.writestr(name, content)


def assert_same_actions(state, model, normalize=lambda observations: observations):
    expected_actions = model.predict(normalize(state["observations"]), deterministic=True)[0]
    assert state["policy_origin"] == "weights"
    np.testing.assert_allclose(ContinuousData(state).policy(state["observations"]), expected_actions, atol=1e-4)


@pytest.mark.parametrize(
    ("algorithm", "env_id", "options"),
    [
        (TQC, "Pendulum-v1", {}),
        (CrossQ, "Pendulum-v1", {}),
        (QRDQN, "Acrobot-v1", {"policy_options": {"n_quantiles": 5}}),
        (ARS, "Pendulum-v1", {}),
        (ARS, "Pendulum-v1", {"policy": "LinearPolicy"}),
        (ARS, "CartPole-v1", {}),
        (SAC, "Pendulum-v1", {"use_sde": True, "policy_options": {"clip_mean": 0.3}}),
        (SAC, "Pendulum-v1", {"use_sde": True, "policy_options": {"clip_mean": 0}}),
        (PPO, "Pendulum-v1", {"use_sde": True, "policy_options": {"squash_output": True}}),
        *(
            (TRPO, "Pendulum-v1", {"policy_options": {"activation_fn": getattr(torch.nn, name)}})
            for name in ("GELU", "SiLU", "Mish", "Sigmoid", "Softplus", "ReLU6")
        ),
    ],
)
def test_file_is_stored_exactly(algorithm, env_id, options, store_model):
    model = make_model(algorithm, env_id, **options)
    assert_same_actions(store_model(model, gym.make(env_id)), model)


def test_legacy_torch_format_is_read(tmp_path):
    model, legacy = make_model(SAC, "Pendulum-v1"), io.BytesIO()
    model.save(path := tmp_path / "model.zip")
    torch.save(model.policy.state_dict(), legacy, _use_new_zipfile_serialization=False)
    replace_members(path, **{"policy.pth": legacy.getvalue()})
    assert_same_actions(collect(gym.make("Pendulum-v1"), read_sb3_policy(path), 40), model)


def test_images_are_preprocessed_as_in_training(store_model):
    env = gym.make("tasklib_envs:tasklib/SimpleGrid-v1", layout=["S..", ".#.", "..G"], observation="image")
    model = DQN("MlpPolicy", env, seed=0, buffer_size=1, policy_kwargs={"net_arch": [8]})
    images = env.unwrapped.observer.encode_states(np.arange(9))
    np.testing.assert_array_equal(store_model(model, env)["policy"], model.predict(images, deterministic=True)[0])


def test_other_action_bounds_are_refused(store_model):
    env = gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), np.float32(-1), np.float32(1))
    with pytest.raises(ValueError, match=r"action bounds differ.*RescaleAction"):
        store_model(model := make_model(PPO, env), gym.make("Pendulum-v1"))
    assert_same_actions(store_model(model, env), model)


def test_other_observation_bounds_are_refused(store_model):
    model = make_model(PPO, gym.wrappers.NormalizeObservation(gym.make("MountainCar-v0")))
    with pytest.raises(ValueError, match=r"observation bounds differ.*--raw-observations"):
        store_model(model, gym.make("MountainCar-v0"))
    assert_same_actions(store_model(model, gym.make("MountainCar-v0"), raw_observations=True), model)


def test_frame_stack_is_refused_with_an_equivalent_wrapper(store_model):
    model = make_model(PPO, envs := VecFrameStack(make_vec_env("CartPole-v1", seed=0), 3))
    with pytest.raises(ValueError, match=r"FrameStackObservation\(env, 3"):
        store_model(model, gym.make("CartPole-v1"))
    env = gym.wrappers.FlattenObservation(
        gym.wrappers.FrameStackObservation(gym.make("CartPole-v1"), 3, padding_type="zero")
    )
    np.testing.assert_array_equal(envs.reset()[0], env.reset(seed=0)[0])
    assert_same_actions(store_model(model, env), model)


@pytest.mark.parametrize(("algorithm", "env_id"), [(SAC, "Pendulum-v1"), (DQN, "CartPole-v1")])
def test_off_policy_model_needs_its_normalization_statistics(algorithm, env_id, store_model, tmp_path):
    model = make_model(algorithm, envs := VecNormalize(make_vec_env(env_id, seed=0))).learn(250)
    with pytest.raises(ValueError, match="VecNormalize"):
        store_model(model, gym.make(env_id), 300)
    envs.save(path := tmp_path / "statistics.pkl")
    assert_same_actions(store_model(model, gym.make(env_id), vec_normalize=path), model, envs.normalize_obs)


@pytest.mark.parametrize("training_steps", [130, 200], ids=["within an episode", "at a reset"])
def test_off_policy_model_without_normalization_is_accepted(training_steps, store_model):
    model = make_model(SAC, "Pendulum-v1").learn(training_steps)
    assert_same_actions(store_model(model, gym.make("Pendulum-v1"), 300), model)


def test_recurrent_policy_is_refused(store_model):
    with pytest.raises(ValueError, match="recurrent"):
        store_model(make_model(RecurrentPPO, "CartPole-v1", "MlpLstmPolicy"), gym.make("CartPole-v1"))


def test_custom_feature_extractor_is_refused_whatever_its_name(store_model):
    class NegatedFlattenExtractor(FlattenExtractor):
        def forward(self, observations):
            return -super().forward(observations)

    model = make_model(PPO, "CartPole-v1", policy_options={"features_extractor_class": NegatedFlattenExtractor})
    with pytest.raises(ValueError, match="feature extractor of its own"):
        store_model(model, gym.make("CartPole-v1"))


def test_model_of_another_task_is_refused(store_model):
    with pytest.raises(ValueError, match="of another task"):
        store_model(make_model(PPO, "CartPole-v1"), gym.make("Acrobot-v1"))


def test_size_limit_applies_to_the_inner_archive(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_BYTES", 2**20)
    model, inner_path = make_model(PPO, "CartPole-v1"), tmp_path / "policy.pth"
    model.save(path := tmp_path / "model.zip")
    torch.save(model.policy.state_dict() | {"padding": torch.zeros(2**19)}, inner_path)
    replace_members(inner_path)
    replace_members(path, **{"policy.pth": inner_path.read_bytes()})
    with pytest.raises(ValueError, match="over the limit of 1 MiB"):
        read_sb3_policy(path)


def test_options_of_a_larger_network_than_the_file_holds_are_refused(tmp_path):
    make_model(PPO, "CartPole-v1").save(path := tmp_path / "model.zip")
    settings = json.loads(zipfile.ZipFile(path).read("data")) | {"policy_kwargs": {"net_arch": [10**6, 10**6]}}
    replace_members(path, data=json.dumps(settings))
    with pytest.raises(ValueError, match="larger network"):
        read_sb3_policy(path)


class FileCreator:
    """Unpickling it creates a file."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


@pytest.mark.parametrize(
    "member", ["lr_schedule", "policy_kwargs", "observation_space", "_last_obs", "policy.pth", "statistics"]
)
def test_no_pickle_is_run(member, tmp_path):
    make_model(PPO, "CartPole-v1").save(path := tmp_path / "model.zip")
    payload = pickle.dumps(FileCreator(marker := tmp_path / "marker"), 2)
    (statistics := tmp_path / "statistics.pkl").write_bytes(payload)
    settings = json.loads(zipfile.ZipFile(path).read("data")) | {
        member: {":serialized:": base64.b64encode(payload).decode()}
    }
    replace_members(path, **({member: payload} if member == "policy.pth" else {"data": json.dumps(settings)}))
    with contextlib.suppress(ValueError):
        read_sb3_policy(path, statistics if member == "statistics" else None)
    assert not marker.exists()
