import pytest

from tasklib_agents import collect
from tasklib_similarity import NoEvidenceWarning, forecast_returns


@pytest.mark.parametrize(
    ("gain", "steps", "reason"), [(-0.2, 200, "unlike every source"), (0.2, 5, "at least 10 steps")]
)
def test_dissimilar_or_short_probe_gives_no_forecast(make_integrator, integrator_library, gain, steps, reason):
    with pytest.warns(NoEvidenceWarning, match=reason):
        table = forecast_returns(collect(make_integrator(gain=gain), None, steps), integrator_library)
    assert table.shape == (3, 3)
    assert table.isna().all(axis=None)
