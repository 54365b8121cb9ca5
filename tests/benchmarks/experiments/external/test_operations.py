import numpy as np
import pytest

from tasklib_benchmarks.experiments.external.operations import (
    ScaleFactors,
    build_inventory,
    build_machine_replacement,
    build_queue,
)

FACTORS = ScaleFactors(price=1.25, cost=2.0, demand=0.5)


@pytest.mark.parametrize(
    ("build_task", "state", "action", "expected_next_state", "expected_reward"),
    [
        (build_inventory, 15, 2, 17 - 1.5, 5 * 1.5 - 6 - 0.8 * 17),
        (build_machine_replacement, 12, 2, 0.4, 6.25 - 80),
        (build_queue, 5, 3, 5 - 2.1 + 0.6, 7.5 * 2.1 - 5.4 - 0.8 * 5),
    ],
)
def test_mean_outcome_matches_closed_form(build_task, state, action, expected_next_state, expected_reward):
    probabilities, next_states, rewards, _ = np.transpose(build_task(FACTORS).get_outcomes(state, action))
    assert probabilities @ next_states == pytest.approx(expected_next_state)
    assert probabilities @ rewards == pytest.approx(expected_reward)
