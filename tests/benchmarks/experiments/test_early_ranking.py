import numpy as np


def test_forecast_ranks_sources_at_last_stage(run_quick_experiments):
    rho = run_quick_experiments("forecast").results["forecast"]["moving-goal"]["rho"]["direct"]["forecast"]
    assert np.min(rho, axis=0)[-1] > 0.9
