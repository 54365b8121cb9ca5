import gymnasium as gym
import pytest

from tasklib_envs.evaluation.episodes import run_episode, run_episodes

UP, RIGHT, DOWN = 0, 1, 2


class ShortestPathPolicy:
    """Crosses CliffWalking in 13 steps, with the step index as its recurrent state."""

    def predict(self, observation, state=None):
        index = state or 0
        return [UP, *[RIGHT] * 11, DOWN, DOWN, DOWN][index], index + 1


def test_recurrent_state_is_reset_for_each_episode():
    episodes = run_episodes(gym.make("CliffWalking-v1"), ShortestPathPolicy(), [0, 1])
    assert [(episode.compute_return(), episode.terminated, episode.truncated) for episode in episodes] == [
        (-13, True, False)
    ] * 2


def test_time_limit_is_a_truncation():
    (episode,) = run_episodes(gym.make("CliffWalking-v1", max_episode_steps=5), ShortestPathPolicy(), [0])
    assert (episode.length, episode.terminated, episode.truncated) == (5, False, True)


def test_max_steps_leaves_the_episode_incomplete():
    (episode,) = run_episodes(gym.make("CliffWalking-v1"), ShortestPathPolicy(), [0], max_steps=5)
    assert (episode.length, episode.is_complete) == (5, False)


def test_ignore_termination_continues_to_max_steps():
    (episode,) = run_episodes(gym.make("CliffWalking-v1"), ShortestPathPolicy(), [0], 15, ignore_termination=True)
    assert episode.length == 15


def test_should_interrupt_stops_the_episode():
    env, policy = gym.make("CliffWalking-v1"), ShortestPathPolicy()
    assert run_episode(env, policy, 0, should_interrupt=lambda rewards: sum(rewards) <= -3).length == 3


def test_discounted_return_is_the_geometric_sum():
    episode = run_episode(gym.make("CliffWalking-v1"), ShortestPathPolicy(), 0)
    assert episode.compute_return(horizon=4, gamma=0.5) == pytest.approx(-(1 - 0.5**4) / (1 - 0.5))
