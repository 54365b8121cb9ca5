import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import PrioritizedSweeping, QLearning, transfer
from tasklib_envs import FeatureSpace, TabularMDP, episode_statistics, greedy_policy, make_env
from tasklib_similarity import TaskMap, distance, distances, pairwise_distances
from tasklib_similarity.data.tabular import TabularData


def make_grid_env(width, height, goal=(1, 1), env_name="SimpleGrid-v1"):
    return gym.make(f"tasklib/{env_name}", width=width, height=height, goals=[goal], slip=0.0)


def train_source(env):
    return PrioritizedSweeping(env, 0, gamma=0.9).learn(20_000).state_dict()


def train_on_lake(name):
    return QLearning(gym.make("FrozenLake-v1", map_name=name), 0).learn(100).state_dict()


class CounterEnv(gym.Env):
    """The observation is `(step_count, 0)`, and the reward is `step_count`."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, low, high):
        self.observation_space = gym.spaces.MultiDiscrete([high - low + 1, 2], start=[low, 0])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return np.array([0, 0]), {}

    def step(self, action):
        self.step_count += 1
        return np.array([self.step_count, 0]), float(self.step_count), self.step_count == 3, False, {}


@pytest.mark.parametrize("env_name", ["SimpleGrid-v1", "ComplexGrid-v0"])
@pytest.mark.parametrize("size", [(7, 5), (4, 3), (4, 6)])
def test_default_map_matches_states_across_grid_sizes(env_name, size):
    source_env, env = make_grid_env(5, 4, env_name=env_name), make_grid_env(*size, env_name=env_name)
    source = train_source(source_env)
    agent = transfer(QLearning(env, gamma=0.9), source)
    features = env.unwrapped.mdp.features
    is_shared = (features[:, 0] < 5) & (features[:, 1] < 4)
    assert np.array_equal(agent.q[is_shared], source["q"][source_env.unwrapped.index_of(features[is_shared])])
    assert not agent.q[~is_shared].any()
    assert distance(agent.state_dict(), source) == 0  # although the agent has visited no state


def test_transitions_that_leave_the_target_grid_are_dropped():
    env = make_grid_env(4, 3)
    target, source = TabularData(train_source(env)), train_source(make_grid_env(6, 5))
    mapped = TabularData(TaskMap().apply(target.state, source))
    features = env.unwrapped.mdp.features
    is_self_loop = target.modal_next_states == np.arange(12)[:, None]
    is_on_border = ((features[:, 0] == 3) | (features[:, 1] == 2))[:, None]
    is_mapped = mapped.modal_next_states >= 0
    assert np.array_equal(mapped.modal_next_states[is_mapped], target.modal_next_states[is_mapped])
    assert (is_self_loop & is_on_border)[~is_mapped & (target.modal_next_states >= 0)].all()
    assert np.count_nonzero(~is_mapped & is_self_loop) == 4 + 3
    state_without_summary = {key: value for key, value in mapped.state.items() if key != "usual_next"}
    assert np.array_equal(TabularData(state_without_summary).modal_next_states, mapped.modal_next_states)


def test_mirror_map_makes_mirrored_tasks_equal():
    env, source = make_grid_env(6, 4, goal=(4, 1)), train_source(make_grid_env(6, 4, goal=(1, 1)))
    north, east, south, west = range(4)
    mirror = TaskMap(states=lambda cell: (5 - cell[0], cell[1]), actions=[north, west, south, east])
    target = train_source(env)
    for measure in ("q", "r", "regret", "lipschitz"):
        assert distance(target, source, measure, mapping=mirror) == pytest.approx(0, abs=1e-4)
        assert distance(target, source, measure) > 0.01
    agent = transfer(QLearning(env, gamma=0.9), source, mapping=mirror)
    assert episode_statistics(env, greedy_policy(agent.q)).success_rate == pytest.approx(1)


def test_apply_matches_manual_calculation():
    source = {
        "q": np.array([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]),
        "policy": np.array([1, 0, 1]),
        "transitions": np.array([[0, 0, 1, 0], [0, 0, 2, 1], [0, 1, 1, 0], [0, 1, 2, 1], [1, 0, 1, 0]]),
        "transition_counts": np.array([9, 1, 1, 9, 4]),
        "transition_rewards": np.array([0.1, 0.2, 0.3, 0.4, 0.5]),
    }
    mapped = TaskMap(states=[1, 0, -1, 1], actions=[1, 0]).apply({"q": np.zeros((4, 2))}, source)
    assert mapped["q"].tolist() == [[4, 3], [2, 1], [0, 0], [4, 3]]
    assert mapped["policy"].tolist() == [[0, 1], [1, 0], [0.5, 0.5], [0, 1]]
    assert mapped["transitions"].tolist() == [[0, 1, 0, 0], [1, 1, 0, 0], [3, 1, 3, 0]]
    assert mapped["transition_counts"].tolist() == [4, 9, 4]
    assert mapped["transition_rewards"].tolist() == [0.5, 0.1, 0.5]


@pytest.mark.parametrize("source_range", [(-2, 4), (-3, 10**9)])
@pytest.mark.parametrize("target_range", [(-5, 7), (0, 10**8)])
def test_default_map_matches_offset_features_in_dense_and_sparse_spaces(source_range, target_range):
    source = QLearning(CounterEnv(*source_range), 0, gamma=0.0, learning_rate=1.0, epsilon=1.0).learn(300).state_dict()
    agent = transfer(QLearning(CounterEnv(*target_range), gamma=0.0), source)
    rows = agent.encoder.encode_batch(np.array([[0, 0], [1, 0], [2, 0]]))
    assert agent.q[rows].tolist() == [[1, 1], [2, 2], [3, 3]]


def test_distances_names_the_source_with_an_incompatible_space():
    with pytest.raises(ValueError, match=r"'large'.*16 states with 4 actions against 64 states"):
        distances(train_on_lake("4x4"), {"large": train_on_lake("8x8")})


def test_transfer_rejects_equal_table_shape_with_different_features():
    with pytest.raises(ValueError, match="4×4 states with 4 actions against 16 states"):
        transfer(QLearning(make_grid_env(4, 4)), train_on_lake("4x4"))


def test_pairwise_distances_rejects_incompatible_spaces():
    envs = make_grid_env(4, 4), make_grid_env(4, 4, env_name="ComplexGrid-v0")
    with pytest.raises(ValueError, match="state spaces differ"):
        pairwise_distances([QLearning(env).state_dict() for env in envs])


def test_state_function_maps_incompatible_spaces():
    mapping = TaskMap(states=lambda state: state // 4 * 8 + state % 4)
    assert distance(train_on_lake("4x4"), train_on_lake("8x8"), mapping=mapping) >= 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"actions": [0, 1]}, "lists 2 actions, but the target has 4"),
        ({"actions": [0, 1, 2, 4]}, "includes 4, but the source has only 4"),
        ({"actions": [0.5, 1, 2, 3]}, "must list an integer"),
        ({"states": [0, 1]}, "lists 2 states, but the target has 16"),
        ({"states": lambda cell: cell[0]}, "2 integers"),
        ({"states": lambda cell: cell + 100}, "none of the target's 16 states"),
    ],
)
def test_invalid_map_error_names_the_cause(arguments, message):
    state = QLearning(make_grid_env(4, 4)).state_dict()
    with pytest.raises(ValueError, match=message):
        distance(state, state, mapping=TaskMap(**arguments))


@pytest.mark.parametrize("cells", [[(0, 0), (0, 1), (1, 0), (1, 1)], [(0, 0), (1, 1), (1, 0), (0, 1)]])
def test_default_map_respects_custom_row_order(cells):
    self_loops = {state: {action: [(1.0, state, 0.0, False)] for action in range(4)} for state in range(4)}
    mdp = TabularMDP.from_transitions(self_loops, features=cells, feature_space=FeatureSpace((2, 2), place=(0, 1)))
    source_env = make_grid_env(3, 3)
    source = train_source(source_env)
    expected = source["q"][source_env.unwrapped.index_of(np.array(cells))]
    agent = transfer(QLearning(make_env(mdp), 0, gamma=0.9), source)
    assert np.array_equal(agent.q, expected)
    mapped = TaskMap().apply(agent.learn(1).state_dict(), source)["q"]
    is_matched = mapped.any(axis=1)
    assert is_matched[0]
    assert np.array_equal(mapped[is_matched], expected[is_matched])


def test_default_map_infers_unrecorded_row_order():
    target, source = QLearning(make_grid_env(6, 5), 0).learn(50).state_dict(), train_source(make_grid_env(4, 6))
    reduced_states = [
        {key: state[key] for key in state.keys() - {"row_order", "feature_offsets"}} for state in (target, source)
    ]
    assert np.array_equal(TaskMap().apply(*reduced_states)["q"], TaskMap().apply(target, source)["q"])
