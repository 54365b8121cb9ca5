"""Short figure labels."""

import pytest

from tasklib_benchmarks.reporting.labels import make_tick_labels, shorten_names


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a/b/office.txt(slip=0.1)", "examples/own.py:Mine", "sb3:DQN"], ["office(slip=0.1)", "Mine", "sb3:DQN"]),
        (["x/old.py:Mine", "x/new.py:Mine"], ["old.py:Mine", "new.py:Mine"]),
        (["/long/old/map.txt", "/long/new/map.txt"], ["old/map.txt", "new/map.txt"]),
    ],
)
def test_short_names_are_unique(names, expected):
    assert list(shorten_names(names).values()) == expected


def test_tick_labels_omit_common_prefix():
    assert make_tick_labels(["office-goal-17-12", "office-goal-1-7"]) == ["17-12", "1-7"]
