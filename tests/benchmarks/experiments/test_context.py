import json
from pathlib import Path

from tasklib_benchmarks.experiments.context import ExperimentScale

STORED_RESULTS = Path(__file__).parents[2] / "compatibility" / "format-1" / "reproduce.json"


def test_scale_is_stored_under_released_keys():
    released_keys = json.loads(STORED_RESULTS.read_text())["settings"].keys() - {"quick", "seed", "learner"}
    assert ExperimentScale().to_stored_settings().keys() == released_keys
