from tasklib_agents import BayesianPolicyReuse


def test_source_with_the_target_goal_is_selected(make_grid, sources):
    agent = BayesianPolicyReuse(make_grid((10, 1)), sources, 0, gamma=0.9).learn(20_000)
    assert list(sources)[agent.selected_index] == "north-east"
