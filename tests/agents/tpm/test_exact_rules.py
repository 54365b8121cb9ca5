import numpy as np
import pytest

from tasklib_agents.tpm.exact_rules import UNSEEN_GROUP, find_exact_rule


@pytest.fixture
def rule():
    return find_exact_rule(np.array([(0, 0, 0), (1, 1, 0), (0, 0, 1)]), np.array([5, 8, 5]), sizes=(3, 3, 3))


def test_rule_has_every_minimal_consistent_scope(rule):
    assert (list(rule.tables), rule.effects.tolist()) == ([(0,), (1,)], [5, 8])


def test_rule_predicts_only_where_all_tables_agree(rule):
    assert rule.predict_groups(np.array([(1, 1, 2), (0, 1, 0), (2, 0, 0)])).tolist() == [1, UNSEEN_GROUP, UNSEEN_GROUP]


def test_effect_that_depends_on_all_features_has_no_rule():
    features = np.indices((2, 2)).reshape(2, -1).T
    assert find_exact_rule(features, features.sum(axis=1) % 2, sizes=(2, 2)) is None
