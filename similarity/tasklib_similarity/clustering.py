"""Agglomerative clustering of tasks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tasklib_envs import validators
from tasklib_envs.arrays import Array
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.measures.registry import MeasureLike, pairwise_distances

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HEIGHT_COLUMN = 2  # of a linkage matrix: the distance at which two clusters merge


@dataclass(frozen=True, eq=False)
class Clustering:
    """A hierarchical clustering of tasks. Each argument is also an attribute.

    Args:
        names: the name of each task.
        distances: symmetric distances `[n_tasks, n_tasks]`.
        linkage: SciPy's linkage matrix `[n_tasks - 1, 4]`.
    """

    names: tuple[str, ...]
    distances: Array
    linkage: Array

    @classmethod
    def from_distances(cls, names: Sequence[str], distances: Array, method: str = "single") -> Clustering:
        """Cluster tasks from precomputed distances.

        Args:
            names: the name of each task.
            distances: `[n_tasks, n_tasks]`. The two directions of each pair are averaged.
            method: a method of `scipy.cluster.hierarchy.linkage`.

        Returns:
            The clustering.

        Raises:
            ValueError: there are fewer than two tasks, `names` and `distances` differ in length, a distance is
                negative or not finite, or `method` is unknown.
        """
        from scipy.cluster.hierarchy import linkage

        if len(names) < 2 or len(names) != len(distances):
            raise ValueError(
                f"clustering needs at least two tasks, each named: got {len(distances)} tasks, {len(names)} names"
            )
        symmetric = (distances + distances.T) / 2
        if (is_invalid := np.triu(~np.isfinite(symmetric) | (symmetric < 0), 1)).any():
            row, column = np.argwhere(is_invalid)[0]
            raise ValueError(
                f"the distance between {names[row]!r} and {names[column]!r} is negative, NaN or infinite: "
                f"{symmetric[row, column]}"
            )
        return cls(tuple(names), symmetric, linkage(symmetric[np.triu_indices(len(names), 1)], method))

    def labels(self, k: int) -> Array:
        """Cut the tree into `k` clusters.

        Args:
            k: the number of clusters.

        Returns:
            Cluster labels `[n_tasks]`, from 0 to `k - 1`.

        Raises:
            ValueError: `k` is not from 1 to the number of tasks.
        """
        from scipy.cluster.hierarchy import cut_tree

        # `cut_tree` sorts merges by height, which can tie, or decrease under centroid and median linkage.
        merges = self.linkage.copy()
        merges[:, _HEIGHT_COLUMN] = np.arange(len(merges))
        labels: Array = cut_tree(merges, validators.check_integer("k", k, 1, len(self.names))).ravel()
        return labels

    def representatives(self, k: int) -> list[str]:
        """Find each cluster's medoid: the task with the minimum total distance to the others in it.

        Args:
            k: the number of clusters.

        Returns:
            The names of the `k` medoids, in the order of their labels.

        Raises:
            ValueError: `k` is not from 1 to the number of tasks.
        """
        labels = self.labels(k)
        clusters = [np.flatnonzero(labels == label) for label in range(k)]
        return [self.names[tasks[self.distances[np.ix_(tasks, tasks)].sum(axis=1).argmin()]] for tasks in clusters]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the dendrogram.

        Args:
            ax: the matplotlib axes to draw on. By default, a new figure is created.

        Returns:
            The axes.
        """
        from scipy.cluster.hierarchy import dendrogram

        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(figsize=(6, 1 + 0.25 * len(self.names)), layout="constrained")[1]
        labels = [name.replace("$", r"\$") for name in self.names]  # an unescaped "$" starts mathtext
        dendrogram(self.linkage, labels=labels, orientation="right", leaf_font_size=9, ax=ax)
        ax.set_xlabel("distance")
        return ax


def cluster(
    states: Iterable[StateDict] | Mapping[str, StateDict],
    measure: MeasureLike = "q",
    *,
    method: str = "single",
    names: Sequence[str] | None = None,
    **options: Any,
) -> Clustering:
    """Cluster tasks agglomeratively, on the mean of each pair's distances in the two directions.

    Args:
        states: the tasks' state dicts, as an iterable or as a mapping by name.
        measure: a name in `MEASURES`, a `Measure`, or a function `(target, source) -> distance`.
        method: a method of `scipy.cluster.hierarchy.linkage`.
        names: the name of each task. The default is the keys of `states`, or else the indices.
        **options: keyword arguments of the measure.

    Returns:
        The clustering.

    Raises:
        TypeError: `measure` is not a measure, or it returns None.
        ValueError: `pairwise_distances` or `Clustering.from_distances` rejects its arguments.
    """
    if isinstance(states, Mapping):
        names, states = names or list(states), states.values()
    distances = pairwise_distances(states, measure, **options)
    return Clustering.from_distances(names or [str(index) for index in range(len(distances))], distances, method)
