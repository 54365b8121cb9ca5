import numpy as np

from tasklib_similarity import Transitions
from tasklib_similarity.dynamics.tabular.count_pooling import pool_transitions


def make_transitions(*rows):
    return Transitions(np.array(rows, np.int32), np.ones(len(rows), np.int64), np.zeros(len(rows)))


def test_pool_sums_counts_of_equal_transitions():
    pooled = pool_transitions([make_transitions([0, 0, 1, 0])] * 2)
    assert (pooled.rows.tolist(), pooled.counts.tolist()) == ([[0, 0, 1, 0]], [2])


def test_pool_drops_termination_where_another_task_continues():
    pooled = pool_transitions([make_transitions([0, 0, 1, 1]), make_transitions([0, 0, 1, 0], [1, 0, 2, 1])])
    assert pooled.rows.tolist() == [[0, 0, 1, 0], [1, 0, 2, 1]]
