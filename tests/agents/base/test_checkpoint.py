import copy
import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import AGENTS, PrioritizedSweeping, QLearning
from tasklib_agents.base.base_agent import unwrap_agent
from tasklib_envs import episode_statistics, greedy_policy

# The keys in released files. After renaming a rule's field, add an entry to `STORED_NAMES`, and do not edit these.
# They are in a JSON file so that a search-and-replace over the Python files cannot rename them too.
CHECKPOINT_KEYS = json.loads(Path(__file__).with_name("checkpoint_keys.json").read_text())


@pytest.mark.parametrize("agent_name", AGENTS)
def test_checkpoint_keys_equal_the_released_keys(agent_name, build_library_arguments):
    source = {
        "q": np.ones((16, 4)),
        "transitions": np.array([[0, 0, 1, 0]]),
        "transition_counts": np.array([1]),
        "transition_rewards": np.array([0.0]),
    }
    arguments = build_library_arguments(AGENTS[agent_name], [source])
    state = AGENTS[agent_name](gym.make("FrozenLake-v1"), seed=0, **arguments).state_dict()
    assert {key for key in state if key.startswith("rule.")} == set(CHECKPOINT_KEYS[agent_name])
    assert state.keys() >= {"checkpoint", "episode", "next_revision", "spare_edges"}


def test_incompatible_checkpoint_keeps_values_and_experience(
    agent_type, library_arguments, get_learned_state, make_grid
):
    env = make_grid((10, 2))
    saved_agent = agent_type(env, seed=1, gamma=0.9, **library_arguments).learn(20_000)
    state = saved_agent.state_dict()
    renamed_state = {key.replace("rule.", "rule.former_"): value for key, value in state.items()}
    newer_state = state | {"checkpoint": state["checkpoint"] + 1}
    for incompatible_state in (renamed_state, newer_state):
        agent = agent_type.from_state_dict(incompatible_state, make_grid((10, 2)), **library_arguments)
        assert not unwrap_agent(agent).can_resume_exactly(incompatible_state)
        np.testing.assert_equal(get_learned_state(agent), get_learned_state(saved_agent))
    # Both states are loaded without their checkpoints, so further training is tested once.
    agent.learn(300_000 if isinstance(agent, QLearning) else 20_000)
    saved_success_rate = episode_statistics(env, greedy_policy(saved_agent.q), 100).success_rate
    assert episode_statistics(env, greedy_policy(agent.q), 100).success_rate > max(saved_success_rate - 0.1, 0.5)


@pytest.fixture(scope="module")
def sweeping_state(make_grid):
    return PrioritizedSweeping(make_grid((9, 3)), 0).learn(100).state_dict()


@pytest.mark.parametrize(
    "key", ["rule.model.first", "rule.model.edges.outcome", "rule.edges.state", "rule.last_into", "rule.queue.slot"]
)
def test_load_rejects_an_index_out_of_bounds(key, sweeping_state, make_grid):
    damaged_state = copy.deepcopy(sweeping_state)
    damaged_state[key].flat[1] = 10**9
    with pytest.raises(ValueError, match="damaged"):
        PrioritizedSweeping.from_state_dict(damaged_state, make_grid((9, 3)))
