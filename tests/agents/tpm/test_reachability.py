import gymnasium as gym
import numpy as np

from tasklib_agents import TPMAgent


def test_every_move_into_visited_location_has_its_revealed_features():
    env = gym.make("tasklib/StickyRoom-v0", size=8).unwrapped  # a state's index is 2 * cell + is_sticky
    agent = TPMAgent(env, seed=0).learn(1500)
    classification, is_sticky = agent.prior.classification, env.adhesives.any(axis=2).ravel()
    is_visited = np.isin(np.arange(64), agent.unwrapped.get_transitions().rows[:, 2] // 2)
    states = np.flatnonzero(classification.is_predicted)
    successors = classification.successors[states, : len(agent.model.effects)]
    successors = successors[(successors // 2 != states[:, None] // 2) & is_visited[successors // 2]]
    assert is_sticky[successors // 2].sum() > 50
    np.testing.assert_array_equal(successors % 2, is_sticky[successors // 2])
