"""`TPMAgent`, and the models that it trains. The Sticky Room tests share one costly training run."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import PrioritizedSweeping, QLearning, TPMAgent, TransitionPredictionModel
from tasklib_envs import Recorder, episode_statistics, greedy_policy, solve, suite

NEUTRALIZE_EFFECT = ("keep", "keep", "zero", "zero")
FIRST_CHEMICAL_ACTION = 4
DOUBLING_FUNCTIONS = {"+1": lambda values: values + 1, "double": lambda values: 2 * values}


def compute_optimal_length(env):
    return episode_statistics(env, solve(env, 1.0).policy).length


def compute_greedy_length(env, agent):
    return episode_statistics(env, greedy_policy(agent.q)).length


def measure_regret(make_agent, task):
    """Return the steps of the first 100 episodes, minus those of the optimal policy."""
    env = Recorder(task.make())
    agent = make_agent(env).learn(20_000)
    while len(env.episodes) < 100:
        agent.learn(2000)
    return env.episodes["step"][99] - 100 * compute_optimal_length(env)


def copy_model(model):
    return TransitionPredictionModel.from_state_dict(model.state_dict())


@pytest.fixture(scope="module")
def sticky_tasks():
    return suite("sticky-room", seed=7)


@pytest.fixture(scope="module")
def training_run(sticky_tasks):
    """A model that was trained on the six tasks in sequence, and the regret in each."""
    model = TransitionPredictionModel()
    return model, [measure_regret(partial(TPMAgent, model=model, seed=0), task) for task in sticky_tasks]


@pytest.fixture(scope="module")
def trained_model(training_run):
    return training_run[0]


@pytest.fixture(scope="module")
def loaded_model(trained_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("tpm") / "model"
    trained_model.save(path)
    return TransitionPredictionModel.load(path)


@pytest.fixture(scope="module")
def chemistry(sticky_tasks):
    return sticky_tasks[0].make().unwrapped.chemistry


@pytest.fixture(scope="module")
def baseline_regrets(sticky_tasks):
    make_agent = partial(PrioritizedSweeping, seed=0, initial_q=-10, patience=30)
    return [measure_regret(make_agent, task) for task in sticky_tasks]


def test_regret_in_first_task_is_below_baseline(training_run, baseline_regrets):
    assert training_run[1][0] < baseline_regrets[0]


def test_transfer_reduces_regret_tenfold(training_run, baseline_regrets):
    assert np.mean(training_run[1][1:]) < min(800, np.mean(baseline_regrets[1:]) / 10)


def test_model_predicts_chemicals_of_unseen_adhesives(loaded_model, chemistry):
    adhesives = chemistry.sample_adhesives(np.random.default_rng(0), range(5), 500)
    states, effect = np.column_stack([np.full((500, 2), 8), adhesives]), loaded_model.effects.index(NEUTRALIZE_EFFECT)
    actions = range(FIRST_CHEMICAL_ACTION, FIRST_CHEMICAL_ACTION + 8)
    predicted = np.argmax([loaded_model.effect_probabilities(states, action)[:, effect] for action in actions], axis=0)
    assert np.mean(predicted == chemistry.get_chemical(*adhesives.T)) > 0.85


def test_model_predicts_neutralization_probability_with_confidence(trained_model, chemistry):
    prediction = trained_model.predict((8, 8, 50, 50), FIRST_CHEMICAL_ACTION + int(chemistry.get_chemical(50, 50)))
    assert prediction.next_states[8, 8, 0, 0] == pytest.approx(0.8 + 0.2 / 12, abs=0.1)
    assert prediction.confidence > 0.8


def test_loaded_model_predicts_as_saved_model(trained_model, loaded_model, chemistry):
    action = FIRST_CHEMICAL_ACTION + int(chemistry.get_chemical(50, 50))
    assert loaded_model.predict((8, 8, 50, 50), action) == trained_model.predict((8, 8, 50, 50), action)


def test_agent_with_wrong_model_reaches_optimal_policy(trained_model):
    env = gym.make("tasklib/StickyRoom-v0", size=8, chemistry_seed=99, walls=[(3, 0, 1, 6)])
    agent = TPMAgent(env, model=copy_model(trained_model), seed=0).learn(30_000)
    assert compute_greedy_length(env, agent) < 1.05 * compute_optimal_length(env)


@pytest.fixture(scope="module")
def large_env():
    """A task with over 1,000 predicted states, in which the agent replans only the values ahead of it."""
    return gym.make("tasklib/StickyRoom-v0", size=34, chemistry_seed=7)


@pytest.fixture(scope="module")
def large_run(trained_model, large_env):
    """The action values after 20,000 steps, and the agent after 60,000."""
    agent = TPMAgent(large_env, model=copy_model(trained_model), seed=0).learn(20_000)
    assert agent.prior.classification.is_predicted.sum() > 34 * 34
    return agent.q.copy(), agent.learn(40_000)


def test_agent_reaches_optimal_policy_in_large_task(large_env, large_run):
    assert compute_greedy_length(large_env, large_run[1]) < 1.05 * compute_optimal_length(large_env)


def test_agent_resumes_exactly_in_large_task(trained_model, large_env, large_run):
    state = TPMAgent(large_env, model=copy_model(trained_model), seed=0).learn(700).state_dict()
    np.testing.assert_array_equal(TPMAgent.from_state_dict(state, large_env).learn(19_300).q, large_run[0])


class DoublingEnv(gym.Env):
    """The goal is to reach 200 by adding 1 or doubling, which the default functions cannot express."""

    observation_space, action_space = gym.spaces.MultiDiscrete([256]), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.value = 3
        return np.array([3]), {"goal": (200,)}

    def step(self, action):
        result = self.value * 2 if action else self.value + 1
        self.value = result if result < 256 else self.value
        return np.array([self.value]), -1.0, self.value == 200, self.value > 200, {}


@pytest.fixture(scope="module")
def doubling_run(tmp_path_factory):
    """The recorder of an agent with custom functions, and the path of the saved agent."""
    env, path = Recorder(DoublingEnv()), tmp_path_factory.mktemp("tpm") / "agent"
    TPMAgent(env, model=TransitionPredictionModel(functions=DOUBLING_FUNCTIONS), seed=0).learn(120).save(path)
    return env, path


def test_agent_plans_with_custom_functions(doubling_run):
    assert np.diff(doubling_run[0].episodes["step"])[-1] <= 10  # the optimum is 7, and most states are unvisited


def test_load_requires_custom_functions(doubling_run):
    with pytest.raises(ValueError, match="pass functions= again"):
        TPMAgent.load(doubling_run[1], DoublingEnv())


def test_loaded_agent_predicts_with_custom_functions(doubling_run):
    agent = TPMAgent.load(doubling_run[1], DoublingEnv(), functions=DOUBLING_FUNCTIONS)
    assert next(iter(agent.model.predict([77], 1).next_states)) == (154,)


def test_agent_rejects_model_of_other_spaces():
    model = TPMAgent(DoublingEnv()).model
    with pytest.raises(ValueError, match="but this task has"):
        TPMAgent(gym.make("tasklib/StickyRoom-v0"), model=model)


def test_unexplained_effects_give_warning_and_low_confidence():
    agent = TPMAgent(DoublingEnv(), seed=0).learn(2000)
    agent.model.update(QLearning(DoublingEnv(), 0, epsilon=1).learn(2000).state_dict())
    with pytest.warns(UserWarning, match="explain only"):
        assert agent.model.predict([20], 1).confidence < 0.5


class CounterPairEnv(gym.Env):
    """Each action increments one of the first two features. The episode terminates, with reward 1, at a first of 3."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, n_features, max_value):
        self.observation_space = gym.spaces.Box(0, max_value, (n_features,), np.int64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.counters = np.zeros(self.observation_space.shape, np.int64)
        return self.counters.copy(), {}

    def step(self, action):
        self.counters[action] = min(self.counters[action] + 1, 3)
        return self.counters.copy(), float(self.counters[0] == 3), bool(self.counters[0] == 3), False, {}


@pytest.mark.parametrize(("n_features", "max_value"), [(2, 3), (100, 3), (2, 2**60)])
def test_agent_learns_with_many_or_large_features(n_features, max_value):
    env = CounterPairEnv(n_features, max_value)
    agent = TPMAgent(env, seed=0).learn(100)
    assert agent.predict(env.reset()[0], deterministic=True)[0] == 0
