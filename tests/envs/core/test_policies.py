import numpy as np

from tasklib_envs import greedy_policy


def test_greedy_policy_ignores_rounding_error():
    assert greedy_policy(np.array([[0.3, 0.1 + 0.2], [0.3, 0.31]])).tolist() == [0, 1]
