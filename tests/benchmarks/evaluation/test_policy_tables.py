"""An agent with memory is not evaluated as a table. Each agent here moves west once and then east, to the goal."""

import numpy as np
import pytest

from tasklib_benchmarks.evaluation.evaluators import make_env_and_evaluator
from tasklib_envs import layout_task, parse_map

EAST, WEST = 1, 3
TASK = layout_task("row", parse_map(".S.G"), slip=0, step_reward=-0.125)


class RecurrentAgent:
    def predict(self, observation, state=None, deterministic=True):
        return WEST if state is None else EAST, "started"


class InternalStateAgent:
    def predict(self, observation, episode_start=None, deterministic=True):
        return WEST if episode_start[0] else EAST, None


@pytest.mark.parametrize("agent", [RecurrentAgent(), InternalStateAgent()])
def test_agent_with_memory_is_rolled_out(agent):
    assert make_env_and_evaluator(TASK, 0)[1].compute_return(agent) == 1 - 3 * 0.125


def test_agent_with_memory_has_no_regret():
    assert np.isnan(make_env_and_evaluator(TASK, 0)[1].compute_regret(RecurrentAgent()))


def test_agent_that_declares_an_unused_state_is_a_table():
    class StatelessAgent:
        def predict(self, observation, state=None, episode_start=None, deterministic=True):
            return EAST, None

    assert make_env_and_evaluator(TASK, 0)[1].find_policy_table(StatelessAgent()).tolist() == [EAST] * 4
