import gymnasium as gym

from tasklib_agents import ExperienceLog, QLearning, collect


class SelfTruncation(gym.Wrapper):
    def __init__(self, limit):
        super().__init__(gym.make("CliffWalking-v1"))
        self.limit = limit

    def reset(self, **options):
        self.step_count = 0
        return self.env.reset(**options)

    def step(self, action):
        self.step_count += 1
        return *self.env.step(0)[:3], self.step_count >= self.limit, {}


def test_collect_observes_a_time_limit_above_1000_steps():
    assert collect(SelfTruncation(1200), None, 1300)["episode_limit"] == 1200


def test_tabular_agent_observes_the_time_limit_and_keeps_it_when_loaded():
    state = QLearning(SelfTruncation(7), seed=0).learn(20).state_dict()
    assert state["episode_limit"] == 7
    assert QLearning.from_state_dict(state, SelfTruncation(7)).state_dict()["episode_limit"] == 7


def test_step_of_an_autoreset_wrapper_is_a_start():
    env = ExperienceLog(gym.wrappers.Autoreset(gym.make("CliffWalking-v1", max_episode_steps=2)))
    env.reset(seed=0)
    for _ in range(6):
        env.step(0)
    state = env.state_dict()
    assert (state["transitions"].tolist(), state["starts"][36]) == ([[24, 0, 12, 0], [36, 0, 24, 0]], 3)
