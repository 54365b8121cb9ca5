import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from tasklib_agents import collect, evaluate_sources
from tasklib_benchmarks.cli.library import evaluate
from tasklib_envs import Recorder, episode_statistics
from tasklib_similarity import TaskLibrary


class ConstantPolicy:
    def __init__(self, action):
        self.action = action

    def predict(self, observation):
        return self.action, None


def make_cliff(**options):
    return gym.make("CliffWalking-v1", max_episode_steps=20, **options)


@pytest.fixture(scope="module")
def cliff_library():
    return {name: collect(make_cliff(), ConstantPolicy(action), 600) for action, name in enumerate(("up", "right"))}


def test_returns_on_a_finite_task_are_those_of_its_model(cliff_library):
    table = evaluate_sources(env := make_cliff(is_slippery=True), cliff_library, 1500)
    for action, (_, row) in enumerate(table.iterrows()):
        assert row["low"] <= episode_statistics(env, np.full(48, action)).total_reward <= row["high"]
    assert table["mean"].idxmax() == "up"


@pytest.mark.parametrize("steps", [1, 7, 333])
def test_step_budget_is_exact_and_every_source_has_an_interval(cliff_library, steps):
    table = evaluate_sources(env := Recorder(make_cliff()), cliff_library, steps)
    assert table["step_count"].sum() <= env.steps == steps
    assert (table["low"] <= table["mean"]).all()
    assert (table["mean"] <= table["high"]).all()


def test_same_seed_gives_the_same_table(cliff_library):
    first, second = (evaluate_sources(make_cliff(is_slippery=True), cliff_library, 100, seed=4) for _ in range(2))
    assert first.equals(second)


def test_masked_actions_are_not_taken():
    class MaskCheck(gym.Wrapper):
        only_watches = True

        def step(self, action):
            assert self.unwrapped.action_mask(self.unwrapped.s)[action]
            return self.env.step(action)

    taxi_id = max(env_id for env_id in gym.registry if env_id.startswith("Taxi-"))
    library = {"drop off": collect(gym.make(taxi_id), None, 10) | {"policy": np.full(500, 5)}}
    assert evaluate_sources(MaskCheck(gym.make(taxi_id)), library, 400).loc["drop off", "step_count"] == 200


@pytest.mark.filterwarnings("ignore")
def test_library_without_a_matching_source_is_refused(cliff_library):
    with pytest.raises(ValueError, match="no source"):
        evaluate_sources(gym.make("CartPole-v1"), cliff_library)


def test_command_lists_the_best_source_first(cliff_library, tmp_path, capsys):
    for name, state in cliff_library.items():
        TaskLibrary(tmp_path).add(name, state)
    evaluate(tmp_path, task="CliffWalking-v1(max_episode_steps=20)", steps=200)
    output = capsys.readouterr().out
    assert output.index("up") < output.index("right")


def test_empty_library_is_refused():
    with pytest.raises(ValueError, match="library is empty"):
        evaluate_sources(make_cliff(), {})


def test_first_forecast_is_retained_if_the_final_one_fails(cliff_library, monkeypatch):
    rows = iter([[[-20, -21, -19], [-2000, -2001, -1999]], np.full((2, 3), np.nan)])
    monkeypatch.setattr(
        "tasklib_agents.source_evaluation.evaluation.forecast_returns",
        lambda *arguments, **options: pd.DataFrame(next(rows), ["up", "right"], dtype=float),
    )
    assert evaluate_sources(make_cliff(), cliff_library, 100)["method"].str.startswith("forecast").all()
