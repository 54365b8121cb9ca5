import pytest

from tasklib_agents import QLearning, TransitionPredictionModel


@pytest.fixture
def train_model_without_roles():
    """Return a function that trains a TPM on random actions, with the env's declared feature roles removed."""

    def train_model(env, step_count, seed):
        state = QLearning(env, seed, epsilon=1).learn(step_count).state_dict()
        model = TransitionPredictionModel()
        model.update(state | {"feature_space": {"sizes": state["feature_space"]["sizes"]}})
        return model

    return train_model
