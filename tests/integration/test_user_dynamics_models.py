"""A user's `DynamicsPrior` or `Planner`, in `forecast_returns`, `evaluate_sources` and `LibraryAgent`."""

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import DynamicProgrammingPlanner, LibraryAgent, Planner, collect, evaluate_sources
from tasklib_envs import episode_statistics, solve
from tasklib_similarity import (
    DynamicsPrior,
    NoEvidenceWarning,
    TabularDynamicsModel,
    TaskKind,
    Transitions,
    forecast_returns,
    read_task_data,
)
from tasklib_similarity.dynamics.continuous.model import ContinuousDynamicsModel
from tasklib_similarity.dynamics.continuous.rollouts import Outcome

HORIZON = 20


class SummedCountsPrior(DynamicsPrior):
    kind = TaskKind.TABULAR

    def fit(self, target, sources):
        parts = [target.transitions, *(source.transitions for source in sources.values())]
        return TabularDynamicsModel(target, Transitions.concatenate(parts))


class TablePolicy:
    def __init__(self, actions):
        self.actions = actions

    def predict(self, observation):
        return self.actions[observation]


def make_lake_env(success_rate=0.8):
    return gym.make("FrozenLake-v1", success_rate=success_rate)


@pytest.fixture(scope="module")
def lake_library():
    policies = {"optimal": solve(make_lake_env()).policy, "down": np.full(16, 1)}
    return {name: collect(make_lake_env(), TablePolicy(actions), 6000) for name, actions in policies.items()}


def test_tabular_interval_covers_the_exact_return(lake_library):
    table = forecast_returns(collect(make_lake_env(), None, 400), lake_library, prior=SummedCountsPrior())
    for name, state in lake_library.items():
        expected = episode_statistics(make_lake_env(), state["policy"]).total_reward
        assert table.loc[name, "low"] <= expected <= table.loc[name, "high"]
    assert table.loc["down", "high"] < table.loc["optimal", "low"]


def test_tabular_model_with_wrong_transitions_fails_validation(lake_library):
    reversed_lake = gym.wrappers.TransformAction(
        make_lake_env(), lambda action: (action + 2) % 4, gym.spaces.Discrete(4)
    )
    with pytest.warns(NoEvidenceWarning, match="held-out"):
        table = forecast_returns(collect(reversed_lake, None, 400), lake_library, prior=SummedCountsPrior())
    assert table.isna().all(axis=None)


def test_dynamic_programming_planner_finds_a_near_optimal_policy(lake_library):
    sources = {name: read_task_data(state) for name, state in lake_library.items()}
    model = SummedCountsPrior().fit(sources["down"], sources)
    policy = DynamicProgrammingPlanner().compute_policy(model, np.random.default_rng(0))
    optimal_return = episode_statistics(make_lake_env(), solve(make_lake_env()).policy).total_reward
    assert episode_statistics(make_lake_env(), policy).total_reward > 0.9 * optimal_return


def test_tabular_agent_plans_in_the_users_model(lake_library):
    agent = LibraryAgent(make_lake_env(), lake_library, seed=0, prior=SummedCountsPrior()).learn(100)
    assert agent.choices[-1]["method"] == "model"
    assert episode_statistics(make_lake_env(), agent.q.argmax(axis=1)).total_reward > 0.7


def test_load_requires_the_prior_again(lake_library):
    state = LibraryAgent(make_lake_env(), lake_library, prior=SummedCountsPrior()).state_dict()
    with pytest.raises(ValueError, match="pass it again as prior="):
        LibraryAgent.from_state_dict(state, make_lake_env(), library=lake_library)


class DriftEnv(gym.Env):
    """The position starts at 1, changes by `gain` times the action, and the reward is minus its absolute value."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), float)
    action_space = gym.spaces.Box(-1, 1, (1,), float)

    def __init__(self, gain):
        self.gain = gain

    def reset(self, *, seed=None, options=None):
        self.position = np.ones(1)
        return self.position, {}

    def step(self, action):
        self.position = self.position + self.gain * action
        return self.position, -abs(self.position[0]), False, False, {}


class GainModel(ContinuousDynamicsModel):
    def __init__(self, target, sources, gain):
        super().__init__(target, sources)
        self.gain = gain

    def step(self, states, actions, rng=None):
        next_states = states + self.gain * actions
        return Outcome(next_states, -np.abs(next_states[:, 0]), np.ones(len(states)))

    def sample_model(self, rng):
        return GainModel(self.target, self.sources, self.gain * rng.normal(1, 0.01))


class GainPrior(DynamicsPrior):
    kind = TaskKind.CONTINUOUS

    def __init__(self, bias=1.0):
        self.bias = bias

    def fit(self, target, sources):
        steps = target.steps
        gain = np.linalg.lstsq(steps.actions, steps.next_observations - steps.observations)[0].item()
        return GainModel(target, sources, self.bias * gain)


class ProportionalPolicy:
    def __init__(self, coefficient):
        self.coefficient = coefficient

    def predict(self, observation):
        return -self.coefficient * observation


def make_drift_env(gain):
    return gym.wrappers.TimeLimit(DriftEnv(gain), HORIZON)


@pytest.fixture(scope="module")
def drift_library():
    return {str(value): collect(make_drift_env(0.3), ProportionalPolicy(value), 600) for value in (0.3, 0.8)}


def test_continuous_forecast_is_the_geometric_sum(drift_library):
    table = forecast_returns(collect(make_drift_env(0.2), None, 100), drift_library, prior=GainPrior())
    expected = [-sum((1 - 0.2 * float(name)) ** step for step in range(1, HORIZON + 1)) for name in drift_library]
    assert table["mean"].tolist() == pytest.approx(expected, rel=0.05)  # the stored policies are fitted copies
    assert (table["low"] < table["mean"]).all()


def test_biased_continuous_model_fails_validation(drift_library):
    with pytest.warns(NoEvidenceWarning, match="held-out"):
        table = forecast_returns(collect(make_drift_env(0.2), None, 100), drift_library, prior=GainPrior(bias=3))
    assert table.isna().all(axis=None)


def test_evaluate_sources_starts_from_the_users_forecast(drift_library):
    table = evaluate_sources(make_drift_env(0.2), drift_library, 100, prior=GainPrior())
    assert table["method"].str.startswith("forecast").all()


def test_continuous_agent_plans_in_the_users_model(drift_library):
    agent = LibraryAgent(make_drift_env(0.2), drift_library, seed=0, prior=GainPrior()).learn(12)
    assert agent.choices[-1]["method"] == "model"
    assert agent.predict(np.array([0.6]))[0] == -1


def test_continuous_agent_follows_the_users_planner(drift_library):
    class DeadbeatPlanner(Planner):
        def compute_policy(self, model, rng):
            return lambda states: (-states / model.gain).clip(-1, 1)

    agent = LibraryAgent(make_drift_env(0.2), drift_library, 0, prior=GainPrior(), planner=DeadbeatPlanner()).learn(12)
    assert agent.predict(np.array([0.05]))[0] == pytest.approx(-0.25)


def test_prior_of_another_kind_is_rejected(drift_library):
    with pytest.raises(TypeError, match=r"SummedCountsPrior\.kind is TaskKind\.TABULAR"):
        LibraryAgent(make_drift_env(0.2), drift_library, prior=SummedCountsPrior())


@pytest.mark.parametrize(
    ("transform", "error", "message"),
    [
        (tuple, TypeError, "GainModel.step must return an Outcome"),
        (lambda outcome: outcome._replace(rewards=outcome.rewards[:, None]), ValueError, "rewards of shape"),
    ],
    ids=["tuple", "column"],
)
def test_malformed_step_result_is_rejected(drift_library, monkeypatch, transform, error, message):
    step = GainModel.step
    monkeypatch.setattr(GainModel, "step", lambda *arguments: transform(step(*arguments)))
    with pytest.raises(error, match=message):
        forecast_returns(collect(make_drift_env(0.2), None, 100), drift_library, prior=GainPrior())


def test_inverted_termination_flag_fails_validation(drift_library, monkeypatch):
    step = GainModel.step

    def step_with_termination_flags(self, states, *arguments):
        return step(self, states, *arguments)._replace(continuation_probabilities=np.zeros(len(states), bool))

    monkeypatch.setattr(GainModel, "step", step_with_termination_flags)
    with pytest.warns(NoEvidenceWarning, match="held-out"):
        forecast_returns(collect(make_drift_env(0.2), None, 100), drift_library, prior=GainPrior())


class RandomStartDriftEnv(DriftEnv):
    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        self.position = self.np_random.uniform(0, 1, 1)
        return self.position, {}


@pytest.mark.parametrize("prior", [None, GainPrior()], ids=["default", "user"])
def test_interval_allows_for_few_start_states(make_feedback_network, prior):
    """The return is linear in the start, whose mean is 1/2. Each forecast has seen eight starts."""
    env = gym.wrappers.TimeLimit(RandomStartDriftEnv(0.2), HORIZON)
    expected, covered_count = -sum(0.9**step for step in range(1, HORIZON + 1)) / 2, 0
    for seed in range(10):
        library = [collect(env, make_feedback_network(0.5), 90, seed)]
        ((_, low, high),) = forecast_returns(collect(env, None, 50, 100 + seed), library, prior=prior).to_numpy()
        covered_count += low <= expected <= high
    assert covered_count >= 8
