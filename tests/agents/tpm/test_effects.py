import pytest

from tasklib_agents import FeatureFunctions
from tasklib_envs import FeatureSpace


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ((1, 7, 0, 0), (0, 0, 40, 50), ("-1", "+1", "keep", "keep")),
        ((3, 0, 1, 37), (3, 7, 0, 0), ("keep", "-1", "zero", "zero")),
        ((4, 2, 0, 0), (2, 2, 0, 0), ("?", "keep", "keep", "keep")),
    ],
)
def test_effect_names_first_matching_function_of_each_feature(before, after, expected):
    functions = FeatureFunctions(FeatureSpace((5, 8, 100, 100), wraps=(1,), place=(0,), revealed=(2, 3)))
    assert functions.name(functions.effects(before, after)[0]) == expected
