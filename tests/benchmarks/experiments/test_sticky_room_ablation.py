import numpy as np
import pytest

from tasklib_benchmarks.experiments.sticky_room_ablation import measure_regrets


@pytest.fixture(scope="module")
def quick_run(run_quick_experiments):
    return run_quick_experiments("sticky-hints")


def compute_mean_regret(quick_run, agent, extra_seeds=()):
    """Average tasks 2 to 6 over the quick run's sequence, and a further sequence for each of `extra_seeds`."""
    extra_sequences = [measure_regrets(agent, seed, size=8, min_steps=3000)["regret"] for seed in extra_seeds]
    return np.array([*quick_run.results["sticky-hints"]["regret"][agent], *extra_sequences])[:, 1:].mean()


def test_earlier_rooms_reduce_regret(quick_run):
    ablated_regret = compute_mean_regret(quick_run, "TPM, without the earlier rooms")
    assert compute_mean_regret(quick_run, "TPM, given everything") < ablated_regret / 1.5


def test_tpm_without_goal_or_feature_space_halves_regret(quick_run):
    extra_seeds = (1, 2)  # one room can dominate the mean of a single sequence
    baseline_regret = compute_mean_regret(quick_run, "Sweeping, tuned for regret", extra_seeds)
    assert compute_mean_regret(quick_run, "TPM, without the goal or the meanings", extra_seeds) < baseline_regret / 2
