"""A task of your own, written as a table, with the compiled loop and the exact solver for free."""

import gymnasium as gym

from tasklib_agents import QLearning
from tasklib_envs import TabularEnv, TabularMDP, evaluate, greedy_policy, solve


def river(length=12, current=0.3):
    """Swim upstream to the spring. Action 0 drifts down, and action 1 fights the current."""
    P = []
    for here in range(length):
        down, up = max(here - 1, 0), min(here + 1, length - 1)
        arrives = up == length - 1
        P.append([[(1.0, down, 0.0, False)], [(1 - current, up, float(arrives), arrives), (current, down, 0.0, False)]])
    return TabularEnv(TabularMDP.from_transitions(P, start=0))


# This lets `tasklib compare --task "examples/own_env.py:River-v0(current=0.4)"` find it.
gym.register("River-v0", river, max_episode_steps=1000)

if __name__ == "__main__":
    env = gym.make("River-v0", current=0.4)
    agent = QLearning(env, seed=0).learn(1_000_000)
    learned = evaluate(env, greedy_policy(agent.q)).start_value
    print(f"The learned policy is worth {learned:.4f}, and the best {solve(env).start_value:.4f}.")
