"""Deeply nested input is rejected with its cause."""

import json
from pathlib import Path

import pytest

from tasklib_benchmarks.specs.plugins import split_parameters

MESSAGE = "nested too deeply"


@pytest.mark.parametrize(
    "text",
    ["tasks = " + "[" * 5000 + "]" * 5000, "tasks = " + "[" * 100 + "]" * 100, "tasks" + ".key" * 500 + " = 1"],
    ids=["beyond the parser", "within the parser", "dotted keys"],
)
def test_nested_toml_is_rejected(home, tasklib, text):
    Path("study.toml").write_text(text)
    assert MESSAGE in tasklib("compare study.toml")


@pytest.mark.parametrize("depth", [2000, 200_000])
def test_nested_results_file_is_rejected(home, tasklib, depth):
    data = json.loads((Path(__file__).parents[2] / "compatibility" / "matrix-1.json").read_text())
    text = json.dumps(data | {"versions": "PLACEHOLDER"})
    Path("results.json").write_text(text.replace('"PLACEHOLDER"', "[" * depth + "]" * depth))
    assert MESSAGE in tasklib("report results.json")


@pytest.mark.parametrize(
    "value",
    ["[" * 100 + "]" * 100, "(" * 5000 + ")" * 5000, "-" * 20_000 + "1", "1+" * 20_000 + "1"],
    ids=["lists", "parentheses", "unary operators", "binary operators"],
)
def test_nested_parameter_is_rejected(value):
    with pytest.raises(ValueError, match=f"a parameter of 'sarsa' is {MESSAGE}"):
        split_parameters(f"sarsa(gamma={value})")


def test_shallow_parameter_is_parsed():
    assert split_parameters("map(goals=[[1, 2]], legend={a: [3]})") == (
        "map",
        {"goals": [[1, 2]], "legend": {"a": [3]}},
    )
