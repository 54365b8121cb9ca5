import numpy as np

from tasklib_agents.tpm.experience import EffectDataset
from tasklib_agents.tpm.terminations import TERMINATION_PREDICTORS, predict_terminations
from tasklib_envs import FeatureSpace

# A state is `(position, set_point)`. The second transition reaches the set point, and terminates with the reward 5.
EXPERIENCE = EffectDataset(
    features=np.array([(0, 2), (1, 2), (2, 2)]),
    xi=np.zeros(3),
    rows=np.array([(0, 0, 1, 0), (1, 0, 2, 1)]),
    counts=np.ones(2),
    rewards=np.array([-1.0, 5.0]),
)
SPACE, QUERIES = FeatureSpace((4, 4), place=(0,)), np.array([(3, 3), (2, 3)])


def test_feature_equality_generalizes_to_other_set_point():
    predictions = predict_terminations(QUERIES, None, EXPERIENCE, SPACE, TERMINATION_PREDICTORS)
    assert predictions[["termination_probability", "terminal_reward"]].tolist() == [(1, 5), (0, 5)]


def test_no_termination_is_predicted_without_predictors():
    assert not predict_terminations(QUERIES, None, EXPERIENCE, SPACE, [])["termination_probability"].any()


def test_goal_overrides_predictors():
    predictions = predict_terminations(QUERIES, [2, -1], EXPERIENCE, SPACE, TERMINATION_PREDICTORS)
    assert predictions["termination_probability"].tolist() == [0, 1]
