"""The "forecast" measure: its ranking, the model that it ranks in, and the evidence that it requires."""

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import QLearning
from tasklib_envs import TabularMDP, as_mdp, episode_statistics, solve
from tasklib_similarity import NoEvidenceWarning, distance, distances, forecast_returns
from tasklib_similarity.dynamics.tabular.forecast import TabularForecast

LEFT = 0
MOVED_GOAL = (9, 3)


@pytest.fixture
def count_task(count_transitions):
    """Return a function that gives the optimal values, and 100 visits of each pair in `states`."""

    def build_state_dict(mdp, states=None):
        return count_transitions(mdp, 100, states, 50) | {"q": solve(mdp).q}

    return build_state_dict


@pytest.fixture
def count_lake(count_task):
    def build_state_dict(*rows, states=None):
        return count_task(as_mdp(gym.make("FrozenLake-v1", desc=list(rows), is_slippery=False)), states)

    return build_state_dict


@pytest.fixture
def misleading_sources(count_lake):
    """Two sources with the same wrong policy, with small and with large values, and then the target itself."""
    target, wrong_q = count_lake("SG"), np.eye(4)[[LEFT, LEFT]]
    return [target | {"q": 0.01 * wrong_q}, target | {"q": 1e6 * wrong_q}, target]


@pytest.fixture(scope="module", params=range(3))
def moved_goal_probe(request, make_grid):
    """A probe that continues until its first goal, since no fixed step count reaches it with every seed."""
    agent = QLearning(make_grid(MOVED_GOAL), request.param, gamma=0.9).learn(2000)
    while not agent.unwrapped.get_transitions().terminated.any():
        agent.learn(500)
    return agent.state_dict()


def test_distance_increases_with_value_error_for_equal_policies(misleading_sources):
    small_error, large_error, no_error = distances(misleading_sources[-1], misleading_sources, "forecast")
    assert 0 <= no_error < small_error < large_error <= 1


def test_distance_without_simulation_depends_only_on_policy(misleading_sources):
    small_error, large_error, no_error = distances(
        misleading_sources[-1], misleading_sources, "forecast", practice_steps=0
    )
    assert no_error < small_error == large_error


def test_distance_rejects_negative_practice_steps(misleading_sources):
    with pytest.raises(ValueError, match="practice_steps"):
        distances(misleading_sources[-1], misleading_sources, "forecast", practice_steps=-1)


@pytest.mark.parametrize("row", [[0, 0, 9, 0], [-1, 0, 0, 0], [0, 7, 0, 0]])
def test_distance_rejects_out_of_range_transitions(make_state, row):
    with pytest.raises(ValueError, match="out of range"):
        distance(make_state([row], [0], [[0]]), make_state([row], [0], [[0]]), "forecast")


def test_distances_rank_sources_by_moved_goal(moved_goal_probe, sources):
    ranking = [list(sources)[index] for index in np.argsort(distances(moved_goal_probe, sources.values(), "forecast"))]
    assert (ranking[0], ranking[-1]) == ("north-east", "south-west")


def test_model_solves_target_with_moved_goal(moved_goal_probe, make_grid, sources):
    env, forecast = make_grid(MOVED_GOAL), TabularForecast.from_state_dicts(moved_goal_probe, sources.values())
    optimal_steps = episode_statistics(env, solve(env, 0.9).policy).steps_to_goal
    assert episode_statistics(env, forecast.solution.policy).steps_to_goal < 1.05 * optimal_steps


def test_model_drops_source_goals(moved_goal_probe, make_grid, sources):
    transitions = TabularForecast.from_state_dicts(moved_goal_probe, sources.values()).model.transitions
    features = make_grid(MOVED_GOAL).unwrapped.features_of(transitions.next_state[transitions.terminated])
    assert {tuple(cell) for cell in features[:, :2].tolist()} == {MOVED_GOAL}


@pytest.mark.parametrize(("hole_count", "expected"), [(1, 1), (4, 0)])
def test_model_predicts_hole_only_if_majority_of_sources_has_it(count_lake, hole_count, expected):
    library = [count_lake("SFHFG", "FFFFF")] * hole_count + [count_lake("SFFFG", "FFFFF")] * (5 - hole_count)
    probe = count_lake("SFFFG", "FFFFF", states=[0])
    assert forecast_returns(probe, library)["mean"].iloc[-1] == pytest.approx(expected)


@pytest.mark.parametrize("penalized_step", [1, 2])
def test_model_ignores_penalty_that_only_first_source_has(count_task, penalized_step):
    def make_chain(costs):
        outcomes = [[[(1.0, state + 1, -cost, state == 2)]] for state, cost in enumerate(costs)]
        return TabularMDP.from_transitions([*outcomes, [[(1.0, 3, 0.0, True)]]])

    chain, penalized_chain = make_chain([1, 1, 1]), make_chain(1 + 5 * np.eye(3)[penalized_step])
    library = [count_task(mdp, states=range(3)) for mdp in (penalized_chain, chain, chain)]
    assert forecast_returns(count_task(chain, states=[0]), library)["mean"].tolist() == pytest.approx([-3] * 3)


def test_distances_need_no_observed_goal_if_sources_agree(count_lake):
    probe = count_lake("SFFG", "FFFF", states=[0])
    assert not np.isnan(distances(probe, [count_lake("SFFG", "FFFF")] * 2, "forecast")).any()


@pytest.mark.parametrize("other_layouts", [[], [("SFFF", "FFFG"), ("SFFF", "FFGF")]], ids=["one_source", "conflict"])
def test_distances_are_nan_without_observed_or_agreed_goal(count_lake, other_layouts):
    library = (count_lake(*layout) for layout in [("SFFG", "FFFF"), *other_layouts])
    with pytest.warns(NoEvidenceWarning, match="not reached a goal"):
        assert np.isnan(distances(count_lake("SFFG", "FFFF", states=[0]), library, "forecast")).all()


def test_distances_warn_if_probe_contradicts_agreed_goal(count_lake):
    probe = count_lake("SFFF", "GFFF", states=[1, 2, 3])
    with pytest.warns(NoEvidenceWarning, match="not reached a goal"):
        distances(probe, [count_lake("SFFG", "FFFF")] * 2, "forecast")


def test_distances_are_nan_for_short_probe_next_to_hole(make_grid, sources):
    probe = QLearning(make_grid(MOVED_GOAL, starts=[(0, 11)], holes=[(1, 11)]), 1).learn(8).state_dict()
    with pytest.warns(NoEvidenceWarning, match="not reached a goal"):
        assert np.isnan(distances(probe, sources.values(), "forecast")).all()


def test_distance_is_nan_without_source_transitions(sources):
    target = sources["north-east"]
    with pytest.warns(NoEvidenceWarning, match="no source has transition counts"):
        assert np.isnan(distance(target, {"q": np.zeros_like(target["q"])}, "forecast"))


@pytest.mark.parametrize("seed", range(5))
def test_unrelated_library_is_ranked_only_after_target_is_explored(count_task, seed):
    rng = np.random.default_rng(seed)
    target, source = (
        TabularMDP.from_arrays(np.eye(40)[rng.integers(40, size=(40, 2))], rng.random((40, 2))) for _ in range(2)
    )
    library = [count_task(source, states=range(40))]
    with pytest.warns(NoEvidenceWarning, match="predicts the outcomes of only.*tried only 25%"):
        assert np.isnan(distances(count_task(target, states=range(10)), library, "forecast")).all()
    assert 0 <= distances(count_task(target, states=range(40)), library, "forecast").item() <= 1
