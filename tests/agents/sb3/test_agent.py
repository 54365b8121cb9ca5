import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from tasklib_agents import QLearning, transfer
from tasklib_agents.sb3 import SB3Agent, state_dict_of, warm_start
from tasklib_envs import Recorder, evaluate, solve
from tasklib_similarity import TaskLibrary, distance

SMALL_SETTINGS = {"DQN": {"buffer_size": 1000}, "PPO": {"n_steps": 64, "n_epochs": 1}, "A2C": {}}


def make_grid_env(**params):
    return gym.make("tasklib/SimpleGrid-v0", layout=["S..", ".#.", "..G"], max_episode_steps=30, **params)


@pytest.mark.parametrize("observation", ["index", "features"])
@pytest.mark.parametrize("algorithm", SMALL_SETTINGS)
def test_state_dict_supports_library_distance_and_transfer(algorithm, observation, tmp_path):
    env = Recorder(make_grid_env(observation=observation))
    agent = SB3Agent(env, 0, algorithm, **SMALL_SETTINGS[algorithm]).learn(320)
    TaskLibrary(tmp_path).add("deep", agent.state_dict())
    state, tabular = TaskLibrary(tmp_path)["deep"], QLearning(make_grid_env(), 0).learn(5000).state_dict()
    actions = agent.predict(env.unwrapped.observer.encode_states(np.arange(9)), deterministic=True)[0]
    assert state["q"].argmax(axis=1).tolist() == actions.tolist()
    assert (state["visits"].sum(), (state["r"] * state["visits"]).sum()) == pytest.approx((env.steps, env.reward))
    assert 0 < distance(tabular, state, "p") <= 1
    target_agent = transfer(
        SB3Agent(make_grid_env(observation=observation), 1, algorithm, **SMALL_SETTINGS[algorithm]), state
    )
    assert distance(target_agent.state_dict(), state, "q") == 0


@pytest.mark.parametrize("algorithm", ["DQN", "PPO"])
def test_transfer_from_q_table_gives_optimal_policy(algorithm):
    solution = solve(make_grid_env())
    agent = transfer(SB3Agent(make_grid_env(), 0, algorithm, **SMALL_SETTINGS[algorithm]), {"q": solution.q})
    assert evaluate(make_grid_env(), agent.predict(np.arange(9), deterministic=True)[0]).start_value == pytest.approx(
        solution.start_value
    )


def test_state_dict_of_dqn_counts_replay_buffer():
    model = DQN("MlpPolicy", env := Recorder(make_grid_env()), seed=0, **SMALL_SETTINGS["DQN"]).learn(200)
    state = state_dict_of(model, make_grid_env())
    assert (state["visits"].sum(), (state["r"] * state["visits"]).sum()) == pytest.approx((200, env.reward))


def test_warm_start_is_determined_by_its_seed(tmp_path):
    model = DQN("MlpPolicy", make_grid_env(), seed=0, **SMALL_SETTINGS["DQN"]).learn(200)
    model.save(tmp_path / "dqn")
    runs = [warm_start(tmp_path / "dqn", make_grid_env(), seed).learn(200) for seed in (1, 2, 1)]
    tables = [state_dict_of(run, make_grid_env())["q"].tobytes() for run in runs]
    assert tables[0] == tables[2] != tables[1]
    assert runs[0].exploration_schedule(1.0) == model.exploration_final_eps


def test_dqn_is_greedy_from_first_step_after_transfer():
    solution = solve(make_grid_env())
    agent = transfer(
        SB3Agent(make_grid_env(), 0, exploration_final_eps=0, learning_starts=999, buffer_size=999), {"q": solution.q}
    )
    visits = agent.learn(40).state_dict()["visits"]
    assert visits[solution.q < solution.v[:, None] - 0.01].sum() == 0


def test_state_dict_of_normalized_model_has_its_policy():
    envs = VecNormalize(DummyVecEnv([lambda: make_grid_env(observation="vector")]))
    model, env = PPO("MlpPolicy", envs, seed=0, **SMALL_SETTINGS["PPO"]).learn(64), make_grid_env(observation="vector")
    observations = envs.normalize_obs(env.unwrapped.observer.encode_states(np.arange(9)))
    assert state_dict_of(model, env)["policy"].tolist() == model.predict(observations, deterministic=True)[0].tolist()


def test_set_env_is_seeded_and_records_only_real_transitions():
    def collect_transitions():
        agent = SB3Agent(make_grid_env(), 0, "A2C").learn(10)
        agent.set_env(env := make_grid_env(slip=0, starts=[(0, 0), (2, 0), (0, 2)]))
        for _ in range(20):
            agent.learn(5)
            env.reset()
        return agent.state_dict()["transitions"].tolist()

    assert (transitions := collect_transitions()) == collect_transitions()
    assert all(
        make_grid_env(slip=0).unwrapped.P[state][action][0][1] == target for state, action, target, _ in transitions
    )


def test_action_space_with_nonzero_start_is_rejected():
    (env := make_grid_env()).action_space = gym.spaces.Discrete(4, start=1)
    with pytest.raises(ValueError, match="counts from 0"):
        SB3Agent(env)


def test_learn_warns_if_budget_is_below_one_rollout():
    with pytest.warns(UserWarning, match="learns nothing"):
        SB3Agent(make_grid_env(), 0, "PPO", **SMALL_SETTINGS["PPO"]).learn(10)


def make_dict_env(start=0):
    space = gym.spaces.Dict({"cell": gym.spaces.Discrete(3, start=start)})
    return gym.wrappers.TransformObservation(
        gym.make("tasklib/SimpleGrid-v0", layout=["S.G"]), lambda cell: {"cell": cell + start}, space
    )


@pytest.mark.parametrize("algorithm", SMALL_SETTINGS)
def test_dict_observations_are_learned(algorithm):
    agent = SB3Agent(env := make_dict_env(), 0, algorithm, **SMALL_SETTINGS[algorithm]).learn(128)
    agent.set_env(make_dict_env())
    assert agent.learn(64).predict(env.reset()[0])[0] in env.action_space


@pytest.mark.parametrize("algorithm", SMALL_SETTINGS)
def test_dict_observation_with_nonzero_start_is_rejected(algorithm):
    with pytest.raises(ValueError, match="counts from 0"):
        SB3Agent(make_dict_env(start=1), 0, algorithm)
