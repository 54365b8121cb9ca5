"""Agents and commands use real rollouts where a continuous model fails validation."""

import gymnasium as gym
import pytest

from tasklib_agents import LibraryAgent, evaluate_sources
from tasklib_benchmarks.cli.agents import transfer_best_source
from tasklib_envs import Recorder
from tasklib_similarity import NoEvidenceWarning
from tests.line_task import collect_inertial_library, collect_library, collect_source, make_line_env


@pytest.fixture(scope="module")
def library():
    return collect_library()


@pytest.fixture(scope="module")
def inertial_library():
    return collect_inertial_library()


def test_collect_measures_the_policy_without_random_actions(library):
    assert library["fast"]["policy_returns"].tolist() == [-11] * (200 // 11)


def test_evaluate_sources_uses_rollouts_when_validation_fails(inertial_library):
    table = evaluate_sources(make_line_env(inertia=0.9, goal=0.5), inertial_library, 300)
    # From rest, x after n steps is 0.1 n - 0.9 (1 - 0.9^n), which first exceeds 0.5 at n = 12.
    assert table.loc["fast", "mean"] == pytest.approx(-12, abs=1)
    assert (table["mean"].idxmax(), table.loc["fast", "method"]) == ("fast", "rollouts")


def test_evaluate_sources_uses_a_validated_forecast(library):
    table = evaluate_sources(make_line_env(), library, 200)
    assert table["mean"].tolist() == pytest.approx([-11, -27], abs=2)
    assert table["method"].str.contains("forecast").all()


def test_train_selects_source_by_counted_rollouts_when_validation_fails(inertial_library):
    class RecordingAgent:
        def transfer(self, sources):
            self.sources = sources

    learner, env = RecordingAgent(), Recorder(make_line_env(inertia=0.9))
    with pytest.warns(NoEvidenceWarning):
        transfer_best_source(learner, inertial_library, env, 100, 500, 0)
    assert learner.sources[0]["policy_returns"].tolist() == inertial_library["fast"]["policy_returns"].tolist()
    assert env.steps == 100 + 400 // 2


def test_agent_follows_the_best_source_when_validation_fails(inertial_library, tmp_path):
    agent = LibraryAgent(make_line_env(inertia=0.9), inertial_library, seed=0).learn(200)
    assert agent.choices[-1]["sources"] == {"fast": 1}
    assert "real episode" in agent.explain()
    agent.save(tmp_path / "agent.npz")
    loaded = LibraryAgent.load(tmp_path / "agent.npz", make_line_env(inertia=0.9), library=inertial_library)
    assert loaded.choices[-1] == agent.choices[-1]


def test_agent_reverts_to_its_source_when_the_planned_policy_fails(measure_return):
    class SpeedPenaltyWrapper(gym.Wrapper):
        """After three full-speed steps in a row, the episode terminates with a penalty."""

        def reset(self, **options):
            self.fast_step_count = 0
            return self.env.reset(**options)

        def step(self, action):
            self.fast_step_count = (self.fast_step_count + 1) * (action[0] > 0.9)
            observation, reward, terminated, truncated, info = self.env.step(action)
            is_penalized = self.fast_step_count >= 3 and self.np_random.random() < 0.5
            return observation, reward - 100 * is_penalized, terminated or is_penalized, truncated, info

    agent = LibraryAgent(SpeedPenaltyWrapper(make_line_env()), {"slow": collect_source(0.4)}, seed=0).learn(300)
    assert measure_return(SpeedPenaltyWrapper(make_line_env()), agent) >= -27
