import gymnasium as gym
import pytest
from sklearn.ensemble import RandomForestClassifier

from tasklib_agents import TPMAgent, TransitionPredictionModel

HEADING_OFFSETS = [(0, -1), (1, -1), (1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1)]


@pytest.mark.parametrize("options", [{}, {"classifier": RandomForestClassifier(20)}, {"value_error": 0.01}])
def test_model_predicts_moves_and_turns_for_every_heading(options):
    model = TransitionPredictionModel(**options)
    TPMAgent(gym.make("tasklib/ComplexGrid-v0", width=20, height=20), model=model, seed=0, epsilon=0.8).learn(4000)
    for heading, (dx, dy) in enumerate(HEADING_OFFSETS):
        assert next(iter(model.predict((9, 9, heading), 0).next_states)) == (9 + dx, 9 + dy, heading)
        assert next(iter(model.predict((9, 9, heading), 3).next_states)) == (9, 9, (heading + 1) % 8)
