from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from scipy.stats import chisquare

from tasklib_envs import make_env, make_vec_env


def test_make_vec_env_samples_from_source_model():
    lake = gym.make("FrozenLake-v1")
    envs = make_vec_env(lake, 30_000)
    envs.reset(seed=0)
    counts = Counter(envs.step(np.ones(30_000, int))[0].tolist())
    assert counts.keys() == {outcome[1] for outcome in lake.unwrapped.P[0][1]}
    assert chisquare(list(counts.values())).pvalue > 1e-3


@pytest.mark.parametrize(("limit", "truncation_steps"), [(None, [999]), (-1, [])])
def test_max_episode_steps_has_same_meaning_for_single_and_vector_envs(limit, truncation_steps):
    params = {"layout": ["S.G"], "slip": 0}
    model = gym.make("tasklib/SimpleGrid-v0", **params).unwrapped.mdp
    for envs in (
        gym.make_vec("tasklib/SimpleGrid-v0", max_episode_steps=limit, **params),
        make_vec_env(model, max_episode_steps=limit),
        SyncVectorEnv([lambda: make_env(model, max_episode_steps=limit)]),
    ):
        envs.reset()
        assert [step for step in range(1100) if envs.step([0])[3][0]] == truncation_steps
