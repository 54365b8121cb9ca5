"""These tests fail if a release of stable-baselines3 changes a private name that datasets/sb3/internals.py uses."""

import json
import zipfile

import numpy as np
import pytest
from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from tasklib_agents.datasets.sb3.internals import (
    TRAINING_OBSERVATION_KEYS,
    clear_original_observation,
    get_training_observations,
)


@pytest.fixture
def normalized_model():
    envs = VecNormalize(make_vec_env("CartPole-v1", seed=0))
    return A2C("MlpPolicy", envs, seed=0, policy_kwargs={"net_arch": []}).learn(5)


@pytest.mark.parametrize("name", TRAINING_OBSERVATION_KEYS)
def test_model_has_private_attribute(normalized_model, name):
    value = getattr(normalized_model, name, None)
    assert isinstance(value, np.ndarray), f"stable-baselines3 no longer sets {name}: update internals.py"


@pytest.mark.parametrize("name", TRAINING_OBSERVATION_KEYS)
def test_saved_file_has_private_attribute(normalized_model, name, tmp_path):
    normalized_model.save(tmp_path / "model.zip")
    with zipfile.ZipFile(tmp_path / "model.zip") as archive:
        settings = json.loads(archive.read("data"))
    assert name in settings, f"stable-baselines3 no longer saves {name}: update internals.py"


def test_original_observation_is_set_only_under_vec_normalize(normalized_model):
    raw_model = A2C("MlpPolicy", "CartPole-v1", seed=0, policy_kwargs={"net_arch": []}).learn(5)
    assert get_training_observations(normalized_model).proves_normalization
    assert not get_training_observations(raw_model).proves_normalization


def test_clear_original_observation_removes_evidence_of_normalization(normalized_model):
    clear_original_observation(normalized_model)
    assert not get_training_observations(normalized_model).proves_normalization
