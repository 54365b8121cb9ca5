"""The search for a goal that differs from the sources' goals."""

import gymnasium as gym
import numpy as np

from tasklib_agents import LibraryAgent, PrioritizedSweeping


def test_search_for_a_moved_goal_enters_new_cells_although_sources_are_noisy():
    def make_grid(goal):
        return gym.make("tasklib/SimpleGrid-v1", width=14, height=14, goals=[goal], starts=[(0, 0)], slip=0.2)

    library = [PrioritizedSweeping(make_grid((x, 12)), x).learn(1500).state_dict() for x in (2, 7, 12)]
    agents = [LibraryAgent(make_grid((13, 13)), library, seed).learn(100) for seed in range(10)]
    # At most 80 of 100 moves do not slip. Testing the sources' actions instead would enter about 50 cells.
    assert np.mean([len(np.unique(agent.unwrapped.get_transitions().next_state)) for agent in agents]) >= 0.75 * 80


def test_no_evaluation_episode_interrupts_the_search_for_a_goal():
    def make_grid(goal):
        return gym.make(
            "tasklib/SimpleGrid-v1", width=24, height=24, goals=[goal], starts=[(0, 0)], max_episode_steps=100
        )

    library = [PrioritizedSweeping(make_grid((5, 5)), seed).learn(20_000).state_dict() for seed in range(2)]
    agent = LibraryAgent(make_grid((23, 23)), library, seed=0).learn(300)
    assert not agent.unwrapped.get_transitions().terminated.any()
    assert not agent.state_dict()["fallback"]["history"]["plan_episodes"]
