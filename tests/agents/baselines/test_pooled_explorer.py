from dataclasses import replace

import pytest

from tasklib_agents import QLearning
from tasklib_agents.baselines.pooled_explorer import PooledExplorer
from tasklib_benchmarks.evaluation.evaluators import ModelEvaluator
from tasklib_envs import Recorder, TabularMDP, make_env


@pytest.fixture
def measure_slowdown(make_grid, sources):
    def train_and_evaluate(obstacles, seed, **settings):
        agent = PooledExplorer(make_grid((8, 3), obstacles), sources, seed, thorough=True, **settings)
        return ModelEvaluator(make_grid((8, 3), obstacles)).compute_slowdown(agent.learn(3000))

    return train_and_evaluate


@pytest.mark.parametrize("seed", range(3))
def test_policy_is_near_optimal_for_a_moved_goal(measure_slowdown, seed):
    assert measure_slowdown([(5, 5, 2, 2)], seed) < 1.1


@pytest.mark.parametrize("seed", range(3))
def test_new_wall_is_avoided_only_with_learns_walls(measure_slowdown, seed):
    assert measure_slowdown([(2, 5, 8, 2)], seed, learns_walls=True) < 1.5 < measure_slowdown([(2, 5, 8, 2)], seed)


def test_target_masks_apply_although_the_sources_have_none():
    mdp = TabularMDP.from_transitions(
        [[[(1.0, 1, 1.0, True)], [(1.0, 2, 0.0, False)]]] + 2 * [2 * [[(1.0, 1, 0.5, True)]]]
    )
    source = QLearning(make_env(mdp), 0).learn(200).state_dict()
    env = Recorder(make_env(replace(mdp, action_mask=[[False, True], [True, True], [True, True]])))
    agent = PooledExplorer(env, [source]).learn(20)
    assert (env.reward, agent.predict(0)[0]) == (10 * 0.5, 1)
