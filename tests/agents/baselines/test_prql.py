from tasklib_agents import PRQL


def test_source_with_the_target_goal_has_the_highest_mean_return(make_grid, sources):
    agent = PRQL(make_grid((10, 1)), sources, 0, gamma=0.9, nu=0.99).learn(30_000)
    assert list(sources)[agent.rule.mean_returns[:4].argmax()] == "north-east"
