"""The default classifier: a support vector machine whose inputs and hyperparameters are chosen on held-out data.

The kernel is Laplacian, exp(−γ·L1), which fits axis-aligned class boundaries better than an RBF kernel does.
"""

from itertools import product
from typing import Any, NotRequired, TypedDict

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import log_softmax, softmax
from sklearn.svm import SVC

from tasklib_agents.tpm.unique_rows import find_unique_rows
from tasklib_envs.arrays import Array

_PENALTIES, _GAMMAS = (1.0, 3.0, 20.0), (2.0, 5.0)
_INVERSE_TEMPERATURES = (0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
_BINARY_HYPERPARAMETERS = (3.0, 1.0)  # C and γ for inputs that are all 0 or 1, on which both have little influence
_N_FOLDS, _MAX_TUNING_ROWS, _MAX_SELECTION_ROWS = 3, 600, 2000
_MIN_LOG_LIKELIHOOD = -5  # of one held-out label, which limits the influence of mislabeled examples
_NEIGHBOR_WEIGHTS = np.array([0.03, 0.02, 0.015])  # of the nearest points' votes, where an equal example has 1
_EPSILON = 1e-9  # keeps a quotient finite
# A column is dropped if the error without it is at most this ratio times the current error, plus `_ERROR_TOLERANCE`.
_MAX_ORDINAL_ERROR_RATIO, _MAX_BINARY_ERROR_RATIO, _ERROR_TOLERANCE = 1.1, 1.02, 0.5
_BATCH_SIZE = 500  # rows of the kernel matrix


class SVMHyperparameters(TypedDict):
    """The keys are stored in the TPM's state dict."""

    columns: list[int]  # the indices of the selected inputs
    C: float
    gamma: float
    sharpness: float  # the inverse temperature of the softmax over the decision function
    rows: int  # the number of examples at the time of tuning
    width: NotRequired[int]  # the number of inputs at the time of tuning


class TunedSVM:
    """A one-vs-one SVM with fixed hyperparameters, and with scikit-learn's classifier methods."""

    def __init__(self, hyperparameters: SVMHyperparameters) -> None:
        self.hyperparameters = hyperparameters

    def fit(self, inputs: Array, labels: Array) -> TunedSVM:
        """Fit to the unique examples, weighted by their counts. There are often only a few."""
        examples = find_unique_rows(np.column_stack([inputs[:, self.hyperparameters["columns"]], labels]))
        points, point_labels = examples.rows[:, :-1], examples.rows[:, -1].astype(int)
        # Without `random_state`, SVC draws from NumPy's global generator.
        svc = SVC(C=self.hyperparameters["C"], kernel="precomputed", random_state=0)
        svc.fit(self._compute_kernel(points, points), point_labels, sample_weight=examples.counts)
        self.classes_, self.support_vectors = svc.classes_, points[svc.support_]
        # Each binary classifier separates one class (+1) from a class with a higher index (−1).
        first, second = np.triu_indices(len(self.classes_), 1)
        self.pair_signs = np.eye(len(self.classes_))[first] - np.eye(len(self.classes_))[second]
        classes, coefficients = np.arange(len(self.classes_)).repeat(svc.n_support_)[:, None], svc.dual_coef_
        self.weights = coefficients[second - 1].T * (classes == first) + coefficients[first].T * (classes == second)
        self.bias = svc.intercept_
        return self

    def decision_function(self, inputs: Array) -> Array:
        """Return `[n, n_classes]` scores as `SVC` does, without its input validation, which dominates for small `n`."""
        rows = inputs[:, self.hyperparameters["columns"]]
        batches = [rows[start : start + _BATCH_SIZE] for start in range(0, len(rows), _BATCH_SIZE)]
        scores = np.vstack([self._compute_kernel(batch, self.support_vectors) @ self.weights for batch in batches])
        scores += self.bias
        if len(self.classes_) == 2:
            return np.column_stack([np.zeros(len(scores)), scores])
        votes = (np.where(scores < 0, -1, 1) @ self.pair_signs + len(self.classes_) - 1) / 2
        margins = scores @ self.pair_signs
        return np.asarray(votes + margins / (3 * (np.abs(margins) + 1)))  # below 1/3, so margins only break ties

    def predict_proba(self, inputs: Array) -> Any:
        return softmax(self.hyperparameters["sharpness"] * self.decision_function(inputs), axis=1)

    def _compute_kernel(self, rows: Array, other_rows: Array) -> Any:
        return np.exp(-self.hyperparameters["gamma"] * cdist(rows, other_rows, "cityblock"))


def tune_hyperparameters(inputs: Array, labels: Array, seed: int) -> SVMHyperparameters:
    """Select the inputs, and run a cross-validated grid search on the log-likelihood of the held-out labels."""
    n_rows = len(labels)
    order = np.random.default_rng(seed).permutation(n_rows)
    columns = _select_columns(inputs[order[:_MAX_SELECTION_ROWS]], labels[order[:_MAX_SELECTION_ROWS]])
    inputs, labels = inputs[order[:_MAX_TUNING_ROWS]], labels[order[:_MAX_TUNING_ROWS]]
    folds = np.argsort(np.argsort(labels, kind="stable")) % _N_FOLDS
    is_binary = len(np.unique(inputs[:, columns])) <= 2
    candidates = []
    for penalty, gamma in [_BINARY_HYPERPARAMETERS] if is_binary else product(_PENALTIES, _GAMMAS):
        hyperparameters = SVMHyperparameters(
            columns=columns, C=penalty, gamma=gamma, sharpness=1.0, rows=n_rows, width=inputs.shape[1]
        )
        scores = np.zeros(len(_INVERSE_TEMPERATURES))
        for is_train in (folds != fold for fold in range(_N_FOLDS)):
            is_test = ~is_train & np.isin(labels, labels[is_train])
            if len(np.unique(labels[is_train])) > 1 and is_test.any():
                svm = TunedSVM(hyperparameters).fit(inputs[is_train], labels[is_train])
                is_true_class = labels[is_test, None] == svm.classes_
                logits = np.multiply.outer(_INVERSE_TEMPERATURES, svm.decision_function(inputs[is_test]))
                scores += log_softmax(logits, axis=2)[:, is_true_class].clip(_MIN_LOG_LIKELIHOOD).sum(axis=1)
        hyperparameters["sharpness"] = _INVERSE_TEMPERATURES[scores.argmax()]
        candidates.append((scores.max(), hyperparameters))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _select_columns(inputs: Array, labels: Array) -> list[int]:
    """Run backward elimination on a nearest-neighbor error, since each irrelevant column adds noise to the kernel."""
    ordinal = [column for column in range(inputs.shape[1]) if len(np.unique(inputs[:, column])) > 2]
    binary = [column for column in range(inputs.shape[1]) if column not in ordinal and np.ptp(inputs[:, column])]
    selected = sorted(ordinal + binary) or [0]
    for candidates, max_ratio in ((ordinal, _MAX_ORDINAL_ERROR_RATIO), (binary, _MAX_BINARY_ERROR_RATIO)):
        current_error = _compute_neighbor_brier_score(inputs[:, selected], labels)
        while len(selected) > 1 and (remaining := [column for column in candidates if column in selected]):
            subsets = {column: [other for other in selected if other != column] for column in remaining}
            error, dropped_column = min(
                (_compute_neighbor_brier_score(inputs[:, subsets[column]], labels), column) for column in remaining
            )
            if error > max_ratio * current_error + _ERROR_TOLERANCE:
                break
            current_error, selected = error, subsets[dropped_column]
    return selected


def _compute_neighbor_brier_score(inputs: Array, labels: Array) -> float:
    """Return the summed leave-one-out Brier score of a vote among equal examples and the nearest other points."""
    points, point_indices, _ = find_unique_rows(inputs)
    label_counts = np.zeros((len(points), labels.max() + 1))
    np.add.at(label_counts, (point_indices, labels), 1)
    n_neighbors = min(len(_NEIGHBOR_WEIGHTS), len(points) - 1)
    neighbors = KDTree(points).query(points, k=[*range(1, n_neighbors + 2)])[1][:, 1:]  # excludes the point itself
    frequencies = (label_counts / label_counts.sum(axis=1, keepdims=True))[neighbors]
    neighbor_votes = np.einsum("pkg,k->pg", frequencies, _NEIGHBOR_WEIGHTS[:n_neighbors])
    votes = (label_counts + neighbor_votes)[point_indices] + _EPSILON
    votes[np.arange(len(labels)), labels] -= 1
    one_hot_labels = np.eye(label_counts.shape[1])[labels]
    return float(np.square(votes / votes.sum(axis=1, keepdims=True) - one_hot_labels).sum() / 2)
