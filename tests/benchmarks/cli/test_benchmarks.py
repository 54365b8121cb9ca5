"""The `tasklib speed` command."""

import json
import sys
from pathlib import Path


def test_speed_reports_missing_peer(home, tasklib, monkeypatch):
    monkeypatch.setitem(sys.modules, "quantecon.markov", None)
    stdout = tasklib("speed Taxi sweeping d_Q d_P maze --quick --out new/speed.json")
    timings = json.loads(Path("new/speed.json").read_text())["duels"]
    assert ["ratio" in timing for timing in timings] == [True, True, False, True, True, True, True]
    assert "missing: quantecon" in stdout


def test_speed_rejects_unknown_row(home, tasklib):
    assert "contains 'typo'" in tasklib("speed Taxi typo")
