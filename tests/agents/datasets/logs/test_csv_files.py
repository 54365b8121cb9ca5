import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from tasklib_agents import collect
from tasklib_agents.datasets.logs.csv_files import read_csv_log
from tasklib_benchmarks.cli.library_add import add
from tasklib_similarity import TaskLibrary

KEYS = ("observations", "actions", "rewards", "next_observations", "terminated")
FEATURE_NAMES = ("x", "speed", "angle", "spin")


def make_cartpole():
    return gym.make("CartPole-v1", max_episode_steps=14)


@pytest.fixture(autouse=True)
def skip_policy_fit(monkeypatch):
    monkeypatch.setattr("tasklib_agents.datasets.logs.conversion.clone_policy", lambda *_: {})


@pytest.fixture(scope="module")
def expected():
    return collect(make_cartpole(), None, 80)


@pytest.fixture
def table(expected):
    names = [*(f"obs_{i}" for i in range(4)), "action", "reward", *(f"next_obs_{i}" for i in range(4)), "terminated"]
    table = pd.DataFrame(np.column_stack([expected[key] for key in KEYS]), columns=names)
    return table.astype({"terminated": bool, "action": int})


def assert_same_steps(state, expected):
    for key in (*KEYS, "start_observations"):
        np.testing.assert_allclose(state[key], expected[key], rtol=1e-6)


def name_features(table):
    return table.rename(columns=lambda name: name[:-1] + FEATURE_NAMES[int(name[-1])] if "obs_" in name else name)


def replace_terminated_with_done(table):
    done = (table.obs_0.shift(-1) != table.next_obs_0) & (table.index < len(table) - 1) | table.terminated
    return table.assign(done=done, truncated=done & ~table.terminated).drop(columns="terminated")


def pack_observations(table):
    packed = {name: list(map(str, table.filter(regex=f"^{name}_").to_numpy().tolist())) for name in ("obs", "next_obs")}
    return table[["action", "reward", "terminated"]].assign(**packed)


VARIANTS = {
    "reversed columns": lambda table: table[table.columns[::-1]].rename(columns=str.title).to_csv(index=False),
    "windows": lambda table: "\ufeff" + table.to_csv(index=False, sep=";", lineterminator="\r\n\r\n"),
    "extra columns": lambda table: table.assign(action_prob=0.5, obs_time=1, next_obs_time=2, state="ok").to_csv(),
    "decimal commas": lambda table: table.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": lambda table: table.to_csv(index=False, decimal=","),
    "title": lambda table: "Run of 3 May, rig 2\n\n" + table.to_csv(index=False, sep="\t"),
    "sep line": lambda table: "sep=|\n" + table.to_csv(index=False, sep="|"),
    "done beside truncated": lambda table: replace_terminated_with_done(table).to_csv(index=False),
    "arrays in cells": lambda table: pack_observations(table).to_csv(index=False),
    "concatenated files": lambda table: table[:30].to_csv(index=False) + table[30:].to_csv(index=False),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_reads_as_the_clean_file(variant, table, expected, tmp_path):
    (path := tmp_path / "log.csv").write_bytes(VARIANTS[variant](table).encode())
    assert_same_steps(read_csv_log(path, make_cartpole()), expected)


def test_named_columns_need_their_order(table, expected, tmp_path):
    named = name_features(table)
    named[sorted(named.columns)].to_csv(path := tmp_path / "log.csv", index=False)
    task = "CartPole-v1(max_episode_steps=14)"
    with pytest.raises(ValueError, match=r"order of the columns .* --observation-columns"):
        add(tmp_path / "library", path, task=task)
    add(tmp_path / "library", path, task=task, observation_columns=",".join(f"obs_{name}" for name in FEATURE_NAMES))
    assert_same_steps(TaskLibrary(tmp_path / "library")["log"], expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="reward"), "no column for rewards"),
        (lambda table: table.rename(columns={"terminated": "done"}), "may include time limits"),
        (lambda table: table.drop(columns="next_obs_2"), "no column next_obs_2"),
        (lambda table: table.drop(columns=["obs_2", "next_obs_2"]), "not numbered consecutively"),
        (lambda table: table.drop(columns=["obs_3", "next_obs_3"]), "has 3 columns, but an observation .* has 4"),
        (lambda table: table.assign(reward="1,5"), "column reward in row 2 is '1,5'"),
        (lambda table: table.assign(obs_2=table.obs_2.mask(table.index == 5, 12)), "column obs_2 in row 7 is 12, far"),
        (lambda table: table.assign(obs_0="#DIV/0!"), "column obs_0 in row 2 is '#DIV/0!'"),
        (lambda table: table.assign(reward="(1.5)"), r"column reward in row 2 is '\(1.5\)'"),
        (lambda table: table[:0], "no transitions"),
    ],
)
def test_invalid_file_is_refused_with_its_cause(table, tmp_path, change, message):
    change(table).to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(ValueError, match=message):
        read_csv_log(tmp_path / "log.csv", make_cartpole())


def test_comma_that_may_mark_thousands_is_refused(tmp_path):
    (path := tmp_path / "log.csv").write_text("obs;action;reward;next_obs;terminated\n0;1;1,250;4;0\n")
    with pytest.raises(ValueError, match="decimals or thousands"):
        read_csv_log(path, gym.make("FrozenLake-v1"))
