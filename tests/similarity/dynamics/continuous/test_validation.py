import pytest

from tasklib_agents import collect
from tasklib_similarity import NoEvidenceWarning, forecast_returns
from tests.line_task import collect_inertial_library, collect_library, collect_source, make_line_env


def test_hidden_state_gives_no_forecast():
    inertial_library = collect_inertial_library()
    with pytest.warns(NoEvidenceWarning, match="cannot represent these dynamics"):
        table = forecast_returns(collect(make_line_env(inertia=0.9), None, 200), inertial_library)
    assert table.isna().all(axis=None)


def test_policy_that_contradicts_its_measured_return_has_no_forecast():
    library = collect_library()
    mislabelled = library["slow"] | {key: value for key, value in library["fast"].items() if key.startswith("policy.")}
    with pytest.warns(NoEvidenceWarning, match="policies of mislabelled: in a model of its own task"):
        table = forecast_returns(collect_source(1, 100), library | {"mislabelled": mislabelled})
    assert table.index[table["mean"].isna()].tolist() == ["mislabelled"]
