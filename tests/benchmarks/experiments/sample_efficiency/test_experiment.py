import numpy as np
import pytest


@pytest.fixture(scope="module")
def quick_run(run_quick_experiments):
    return run_quick_experiments("race")


@pytest.mark.parametrize("agent", ["LibraryAgent", "Pooled explorer"])
def test_library_reduces_steps_to_a_third_of_sweeping(quick_run, agent):
    runs = quick_run.results["race"]["races"]["moving-goal"]
    assert np.median(runs[agent]["steps"][0]) < np.median(runs["Prioritized sweeping"]["steps"][0]) / 3
