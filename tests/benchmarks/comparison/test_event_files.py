"""Exporting curves for TensorBoard."""

from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tasklib_benchmarks.comparison.event_files import write_curves

STEPS = [0, 10, 20, 30, 40]


@pytest.mark.parametrize("agent", ["mine", ".."])
def test_rewriting_curves_does_not_duplicate_events(tmp_path, make_comparison, agent):
    for _ in range(2):
        write_curves(tmp_path / "logs", make_comparison(agent).runs)
    (run_directory,) = Path(tmp_path, "logs").glob("*/scratch/seed-1")
    events = EventAccumulator(str(run_directory)).Reload().Scalars("far/greedy_return")
    assert [(event.step, event.value) for event in events] == list(
        zip(STEPS, [-200, -200, -150, -125, -100], strict=True)
    )
