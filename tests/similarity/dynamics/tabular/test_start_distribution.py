import numpy as np
import pytest

from tasklib_envs import TabularMDP
from tasklib_similarity import forecast_returns


def test_probe_without_starts_uses_source_starts(count_transitions):
    steps = [[[(1.0, state + 1, -1.0, state == 3)]] for state in range(4)]
    source = count_transitions(TabularMDP.from_transitions([*steps, [[(1, 4, 0, True)]]]))
    assert forecast_returns(source | {"starts": np.zeros(5, int)}, [source])["mean"].item() == pytest.approx(-4)
