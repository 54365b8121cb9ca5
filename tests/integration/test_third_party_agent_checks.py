import random

import numpy as np
import pytest

from tasklib_agents import check_agent


class ValidAgent:
    def __init__(self, env, seed):
        self.env, self.rng, self.q = env, np.random.default_rng(seed), np.zeros((env.observation_space.n, 4))

    def select_action(self):
        return self.rng.integers(4)

    def learn(self, steps):
        for _ in range(steps):
            self.q[0, 0] += 1
            if any(self.env.step(self.select_action())[2:4]):
                self.env.reset()

    def predict(self, observation, deterministic=False):
        return 0, None

    def state_dict(self):
        return {"q": self.q.copy()}


def test_check_agent_accepts_valid_agent():
    assert check_agent(ValidAgent) == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"select_action": lambda self: random.randrange(4)}, "global generator"),
        ({"select_action": lambda self: 1}, "seed is ignored"),
        ({"learn": lambda self, steps: ValidAgent.learn(self, steps + 1)}, "took 3001 steps"),
        ({"learn": lambda self, steps: ValidAgent.learn(self, 10**9)}, "still going"),
        ({"predict": lambda self, observation, deterministic: 0}, "(action, state)"),
        ({"predict": lambda self, observation: (0, None)}, "deterministic"),
        ({"predict": lambda self, observation, deterministic: (0.5, None)}, "integer action"),
        ({"predict": lambda self, observation, deterministic: (1, None)}, "greedy policy"),
        ({"state_dict": lambda self: {"q": self.q}}, "return a copy"),
        ({"state_dict": lambda self: {"q": self.q.copy(), "rng": self.rng}}, "cannot store 'rng'"),
        ({"transfer": lambda self, sources: setattr(self, "q", sources[0]["q"])}, "changed the source"),
        ({"predict": None}, "no predict"),
    ],
)
def test_check_agent_reports_each_violation(changes, message):
    (fault,) = check_agent(type("Faulty", (ValidAgent,), changes))
    assert message in fault
