from tasklib_agents import ObjectAgent, PlanningBudget
from tasklib_benchmarks.experiments.objects.rollouts import make_minigrid


def test_search_stops_at_planning_budget(door_key_agent):
    env, budget = make_minigrid("BlockedUnlockPickup-v0"), PlanningBudget(per_step=1, saved_steps=1)
    agent = ObjectAgent(env, seed=0, model=door_key_agent.model.copy(), budget=budget).learn(150)
    assert "stopped at the planning budget" in agent.explain()
