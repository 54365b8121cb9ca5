import numpy as np
import pytest

from tasklib_benchmarks.experiments.external.families import FAMILIES, OPERATIONS_FAMILIES, sample_case
from tasklib_envs import as_mdp

MOVING_GOAL_FAMILIES = {"dry-lake-goals", "slippery-lake-goals", "cliff", "slippery-cliff", "mountain-car"}
FIXED_GOAL_FAMILIES = FAMILIES.keys() - {"sticky-room", *OPERATIONS_FAMILIES, *MOVING_GOAL_FAMILIES}


@pytest.fixture(scope="module")
def cases():
    return {family: sample_case(family, seed=0, n_sources=2) for family in MOVING_GOAL_FAMILIES | FIXED_GOAL_FAMILIES}


def list_differing_pairs(first, second):
    pairs = np.ndindex(first.n_states, first.n_actions)
    return [pair for pair in pairs if set(first.get_outcomes(*pair)) != set(second.get_outcomes(*pair))]


@pytest.mark.parametrize("family", sorted(MOVING_GOAL_FAMILIES | FIXED_GOAL_FAMILIES))
def test_seed_determines_target(cases, family):
    assert sample_case(family, seed=0, n_sources=2).target_mdp.checksum == cases[family].target_mdp.checksum


@pytest.mark.parametrize("family", sorted(FIXED_GOAL_FAMILIES))
def test_related_sources_differ_in_at_most_a_tenth_of_pairs(cases, family):
    target = cases[family].target_mdp
    for make_source in cases[family].related:
        assert 0 < len(list_differing_pairs(target, as_mdp(make_source()))) <= target.n_states * target.n_actions / 10


@pytest.mark.parametrize("family", sorted(MOVING_GOAL_FAMILIES))
def test_related_sources_differ_only_at_goals(cases, family):
    target = cases[family].target_mdp
    for source in (as_mdp(make_source()) for make_source in cases[family].related):
        differing_pairs, is_goal = list_differing_pairs(target, source), target.success | source.success
        assert differing_pairs
        for state, action in differing_pairs:
            assert is_goal[[state, *(outcome[1] for outcome in target.get_outcomes(state, action))]].any()


def test_only_related_sticky_rooms_share_target_chemistry():
    case = sample_case("sticky-room", seed=0, n_sources=1)
    adhesives = np.indices((20, 20)).reshape(2, -1)
    target, related, misleading = (
        make_env().unwrapped.chemistry.get_chemical(*adhesives)
        for make_env in (case.target, *case.related, *case.misleading)
    )
    assert (target == related).all()
    assert (target != misleading).any()


def test_misleading_operations_task_has_reversed_actions():
    misleading = as_mdp(sample_case("machine-replacement", seed=0, n_sources=1).misleading[0]())
    _, modal_next_state, *_ = max(misleading.get_outcomes(19, 0))
    assert modal_next_state <= 1  # action 0 replaces the machine
