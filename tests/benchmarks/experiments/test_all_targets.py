import numpy as np


def test_goal_distance_ranks_sources_of_learned_targets(run_quick_experiments):
    rho = run_quick_experiments("all-targets").results["all-targets"]["moving-goal"]["rho"]["goal"]
    assert np.median(rho, axis=0)[-1] > 0.6
