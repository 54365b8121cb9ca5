import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist, squareform

from tasklib_similarity import Clustering, cluster

RNG = np.random.default_rng(0)
TASK_COUNT = 12
DISTANCES = {
    "distinct": squareform(pdist(RNG.normal(size=(TASK_COUNT, 8)))),
    "tied": squareform(pdist(RNG.integers(3, size=(TASK_COUNT, 2)), "cityblock")),
    "equal": 1 - np.eye(TASK_COUNT),
    "zero": np.zeros((TASK_COUNT, TASK_COUNT)),
}
METHODS = ["single", "complete", "average", "weighted", "centroid", "median", "ward"]
POINTS = [0.0, 0.1, 5.0, 5.3, 5.4]


def build_clustering(distances_name, method):
    return Clustering.from_distances([str(task) for task in range(TASK_COUNT)], DISTANCES[distances_name], method)


def compute_asymmetric_distance(target, source):
    return abs(target["q"] - source["q"]) * (1.5 if target["q"] > source["q"] else 0.5)


@pytest.fixture
def point_clustering():
    return cluster({f"${point}": {"q": point} for point in POINTS}, compute_asymmetric_distance)


@pytest.mark.parametrize("distances_name", DISTANCES)
@pytest.mark.parametrize("method", METHODS)
def test_labels_follow_merge_order(method, distances_name):
    clustering = build_clustering(distances_name, method)
    clusters = {task: [task] for task in range(TASK_COUNT)}
    for merge_index, k in enumerate(range(TASK_COUNT, 0, -1)):
        labels = clustering.labels(k)
        assert [np.flatnonzero(labels == label).tolist() for label in range(k)] == sorted(clusters.values())
        if k > 1:
            left, right = clustering.linkage[merge_index, :2].astype(int)
            clusters[TASK_COUNT + merge_index] = sorted(clusters.pop(left) + clusters.pop(right))


@pytest.mark.parametrize("distances_name", DISTANCES)
@pytest.mark.parametrize("method", METHODS)
def test_representatives_are_in_label_order(method, distances_name):
    clustering = build_clustering(distances_name, method)
    for k in range(1, TASK_COUNT + 1):
        labels = clustering.labels(k)
        assert [labels[int(name)] for name in clustering.representatives(k)] == list(range(k))


def test_cluster_matches_scipy_on_symmetrized_distances(point_clustering):
    np.testing.assert_allclose(point_clustering.linkage, linkage(np.array(POINTS)[:, None], "single"))
    assert point_clustering.labels(2).tolist() == [0, 0, 1, 1, 1]


def test_representative_is_medoid(point_clustering):
    assert point_clustering.representatives(2)[1] == "$5.3"


def test_plot_labels_each_task(point_clustering):
    assert len(point_clustering.plot().get_yticklabels()) == len(POINTS)
