"""Validation of the keywords of `compare`."""

from dataclasses import fields

import pytest

from tasklib_benchmarks import compare
from tasklib_benchmarks.comparison.settings import (
    KEYWORDS,
    ComparisonSettings,
    RunBudget,
    RunnerSettings,
    TransferSettings,
)


def test_every_keyword_is_a_settings_field():
    groups, ungrouped = (RunBudget, TransferSettings, RunnerSettings), {"seed", "tensorboard"}
    assert {field.name for group in groups for field in fields(group)} - {"steps"} | ungrouped == set(KEYWORDS)


def test_keywords_are_assigned_to_their_groups():
    settings = ComparisonSettings.from_keywords(3, 50, {"gamma": 0.5, "nearest": 2, "timeout": 9, "seed": 4})
    assert (settings.budget.gamma, settings.transfer.nearest, settings.runner.timeout, settings.seed) == (0.5, 2, 9, 4)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"worker": 1}, "no setting 'worker'"),
        ({"variants": 2, "lifelong": True}, "choose one of variants and lifelong"),
        ({"nearest": 0}, "nearest must be at least 1"),
    ],
)
def test_invalid_keyword_is_named(keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        compare("FrozenLake-v1", **keywords)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--task nowhere.txt", "unknown task 'nowhere.txt'"),
        ("--task StickyRoom-v0", "did you mean tasklib/StickyRoom-v0"),
        ("--task map.txt --agent mine.py", "as mine.py:NAME"),
        ("--task map.txt(slip=7)", "slip must be"),
        ("--task map.txt --agent q-lerning", "unknown agent 'q-lerning'"),
        ("--task map.txt --agent gone.py:Mine", "no file gone.py"),
        ("--task map.txt --agent mine.py:Yours", "has no 'Yours'"),
        ("--task map.txt --agent sarsa(gamma=print(1))", "cannot read the parameters"),
        ("--task map.txt --agent prql", "cannot learn without sources"),
        ("--task map.txt --seeds 0", "seeds must be at least 1"),
        ("--task map.txt --library nothing", "missing or empty"),
        ("map.txt", "not UTF-8 TOML"),
    ],
)
def test_invalid_option_is_reported_without_traceback(home, tasklib, arguments, message):
    assert message in tasklib(f"compare {arguments}")
