import gymnasium as gym
import pytest


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("env_id", "parameters"), [("StickyRoom-v0", {"size": 6}), ("ComplexGrid-v0", {"width": 6, "height": 6})]
)
def test_inferred_roles_equal_declared_roles(train_model_without_roles, env_id, parameters, seed):
    env = gym.make(f"tasklib/{env_id}", **parameters)
    assert train_model_without_roles(env, 5000, seed).predictor.functions.space == env.unwrapped.mdp.feature_space
