from tasklib_agents import PolicyImprovement
from tasklib_benchmarks.evaluation.evaluators import ModelEvaluator


def test_policy_is_near_optimal_if_a_source_has_the_target_goal(make_grid, sources):
    agent = PolicyImprovement(make_grid((10, 1)), sources, 0, epsilon=0.5, bonus=0.001).learn(50_000)
    assert ModelEvaluator(make_grid((10, 1))).compute_slowdown(agent) < 1.3
