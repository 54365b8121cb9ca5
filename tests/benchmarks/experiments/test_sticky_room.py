import numpy as np
import pytest


@pytest.fixture(scope="module")
def quick_run(run_quick_experiments):
    return run_quick_experiments("sticky-room")


def get_later_task_costs(quick_run, agent, metric):
    """Return the costs in tasks 2 to 6 of the first sequence."""
    return quick_run.results["sticky-room"]["runs"][agent][metric][0][1:]


def test_tpm_reduces_regret(quick_run):
    tpm_regrets = get_later_task_costs(quick_run, "Sweeping + TPM", "regret")
    baseline_regrets = get_later_task_costs(quick_run, "Sweeping, tuned for regret", "regret")
    # In some 8×8 rooms the exploration phase starts within the episodes that regret counts, which raises the mean.
    assert np.median(tpm_regrets) < np.median(baseline_regrets) / 3
    assert np.mean(tpm_regrets) < np.mean(baseline_regrets)


def test_tpm_halves_steps_to_converge(quick_run):
    tpm_steps = get_later_task_costs(quick_run, "Sweeping + TPM", "converged")
    baseline_steps = get_later_task_costs(quick_run, "Sweeping, tuned to converge", "converged")
    assert np.mean(tpm_steps) < np.mean(baseline_steps) / 2


def test_report_contains_paper_figure(quick_run):
    assert "Figure 1(b)" in quick_run.report_html
