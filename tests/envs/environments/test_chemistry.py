import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tasklib_envs.environments.chemistry import Chemistry


@given(st.integers(0, 10**6))
def test_each_group_has_five_blocks(seed):
    assert np.bincount(Chemistry(seed).blocks.ravel()).tolist() == [5] * 5


@given(st.integers(0, 10**6))
def test_each_group_has_distinct_neutralizer(seed):
    assert len(set(Chemistry(seed).neutralizers)) == 5
