import numpy as np
import pytest


@pytest.fixture(scope="session")
def make_state():
    """A factory of state dicts with `gamma` 0.5, from rows of `[state, action, next_state, terminated]`."""

    def make_state_dict(rows, rewards, q, counts=None):
        return {
            "q": np.array(q, float),
            "transitions": np.array(rows),
            "transition_counts": np.array(counts or [1] * len(rows)),
            "transition_rewards": np.array(rewards, float),
            "gamma": 0.5,
        }

    return make_state_dict
