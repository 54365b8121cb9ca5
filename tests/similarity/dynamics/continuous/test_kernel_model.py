import pytest

from tasklib_agents import collect
from tasklib_similarity import NoEvidenceWarning, forecast_returns
from tests.line_task import collect_source, make_line_env


def compute_exact_return(gain, strength, steps=20):
    return -sum((1 - gain * strength) ** (2 * step) for step in range(steps))


@pytest.mark.parametrize("gain", [0.15, 0.45])  # inside the library's range, and outside it
def test_forecast_matches_closed_form_return(make_integrator, integrator_library, gain):
    table = forecast_returns(collect(make_integrator(gain=gain), None, 200), integrator_library)
    assert table["mean"].tolist() == pytest.approx(
        [compute_exact_return(gain, float(name)) for name in table.index], rel=0.05
    )
    assert (table["low"] <= table["mean"]).all()
    assert (table["mean"] <= table["high"]).all()


def test_forecast_includes_the_cost_of_process_noise(make_integrator, integrator_library):
    gain, noise, decay = 0.2, 0.1, (1 - 0.2 * 1.5) ** 2
    noise_cost = sum(noise**2 * (1 - decay**step) / (1 - decay) for step in range(20))
    row = forecast_returns(collect(make_integrator(gain=gain, noise=noise), None, 1000), integrator_library).loc["1.5"]
    assert row["mean"] == pytest.approx(compute_exact_return(gain, 1.5) - noise_cost, abs=0.2)
    assert row["high"] - row["low"] > 0.05


def test_policy_that_leaves_the_support_has_no_forecast(make_integrator, integrator_library, make_feedback_network):
    diverging = collect(make_integrator(limit=2), make_feedback_network(0, push=2), 100)
    with pytest.warns(NoEvidenceWarning, match="policies of diverging: their rollouts leave the support"):
        table = forecast_returns(
            collect(make_integrator(limit=50), None, 200), integrator_library | {"diverging": diverging}
        )
    assert table.index[table["mean"].isna()].tolist() == ["diverging"]


def test_forecast_includes_rare_terminating_jumps():
    library = {"stationary": collect_source(0, 3000, jump_rate=0.03)}
    row = forecast_returns(collect(make_line_env(jump_rate=0.03), None, 200, seed=1), library).loc["stationary"]
    assert row["low"] <= -(1 - 0.97**40) / 0.03 <= row["high"] < row["low"] + 15
