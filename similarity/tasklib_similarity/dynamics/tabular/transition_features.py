"""Log-linear changes of transition probabilities, and the features in which they are linear."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from tasklib_envs.arrays import Array
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.dynamics.tabular.outcomes import normalize_by_group, sum_by_group

_DISPLACEMENT_COUNT = 8  # the most probable differences of state indices each get an indicator
_MIN_VARIANCE = 1e-9
_MAX_LOGIT = 30.0


class TransitionFeatures(NamedTuple):
    """Features of outcomes, centered within each distribution and scaled to a mean variance of 1 within them.

    A coefficient on the displacement changes the rate of a Poisson or binomial count, and one on the log-probability
    makes outcomes more or less random.
    """

    state_features: Array
    displacements: Array
    scales: Array | float

    @property
    def main_feature_count(self) -> int:
        """The number of leading features for the most common changes: of entropy, and of each feature's mean."""
        return 1 + int(self.state_features.shape[1])

    @classmethod
    def fit(cls, state_features: Array, outcomes: Transitions, groups: Array) -> Self:
        """Choose displacements and scales. The counts of `outcomes` are probabilities that sum to 1 by `groups`."""
        probabilities = outcomes.counts
        displacements, indices = np.unique(outcomes.next_state - outcomes.state, return_inverse=True)
        variances = np.bincount(indices, probabilities * (1 - probabilities))
        unscaled = cls(state_features, displacements[np.argsort(-variances)[:_DISPLACEMENT_COUNT]], 1.0)
        variances = probabilities @ unscaled.compute_design(outcomes, groups) ** 2
        variances = variances / max(probabilities[probabilities < 1].sum(), 1)
        return unscaled._replace(scales=(variances > _MIN_VARIANCE) / np.sqrt(variances.clip(_MIN_VARIANCE)))

    def compute_design(self, outcomes: Transitions, groups: Array) -> Array:
        """Return `[outcomes, features]`, for arguments as in `fit`."""
        next_features = self.state_features[outcomes.next_state].astype(float)
        change = next_features - self.state_features[outcomes.state]
        design = np.column_stack(
            [
                np.log(outcomes.counts),
                *(_compute_quantile_scores(groups, outcomes.counts, values) for values in next_features.T),
                *(
                    change,
                    np.abs(change),
                    change > 0,
                    next_features == 0,
                    next_features == self.state_features.max(axis=0),
                ),
                (outcomes.next_state - outcomes.state)[:, None] == self.displacements,
                *(outcomes.rewards, outcomes.terminated),
            ]
        )
        scaled: Array = center_by_group(groups, outcomes.counts, design) * self.scales
        return scaled


def _compute_quantile_scores(groups: Array, probabilities: Array, values: Array) -> Array:
    """Return the derivatives of the log-probabilities if `values` are bins of a normal variable whose mean changes.

    Unlike the values themselves, these are correct for a bin that holds a whole tail, such as a stock of 0.
    """
    keys, indices = np.unique(groups * (int(values.max(initial=0)) + 1) + values.astype(np.int64), return_inverse=True)
    masses, bin_groups = np.bincount(indices, probabilities), keys // (int(values.max(initial=0)) + 1)
    mass_below = np.cumsum(masses) - masses
    mass_below -= mass_below[np.searchsorted(bin_groups, bin_groups)]
    lower, upper = (np.exp(-(ndtri(bound.clip(0, 1)) ** 2) / 2) for bound in (mass_below, mass_below + masses))
    scores: Array = ((lower - upper) / masses.clip(_MIN_VARIANCE**0.5))[indices]
    return scores


def center_by_group(groups: Array, probabilities: Array, design: Array) -> Array:
    """Subtract from each row of `design` the expected row of its group."""
    centered: Array = design - sum_by_group(groups, probabilities[:, None] * design)
    return centered


def shift_probabilities(groups: Array, probabilities: Array, logits: Array) -> Array:
    """Multiply `probabilities` by `exp(logits)`, and normalize each group."""
    return normalize_by_group(groups, probabilities * np.exp(logits.clip(-_MAX_LOGIT, _MAX_LOGIT)))


def linearize_likelihood(
    groups: Array, probabilities: Array, counts: Array, design: Array, coefficients: Array
) -> tuple[Array, Array]:
    """Return the Gram matrix and moments of the least-squares problem that approximates a multinomial regression.

    The approximation is at `coefficients`, so solving it is one step of Newton's method.
    """
    shifted = shift_probabilities(groups, probabilities, design @ coefficients)
    centered = center_by_group(groups, shifted, design)
    gram = centered.T @ (centered * (shifted * sum_by_group(groups, counts))[:, None])
    return gram, counts @ centered + gram @ coefficients


def improve_coefficients(
    groups: Array, probabilities: Array, counts: Array, design: Array, coefficients: Array, prior_scale: float
) -> Array:
    """Take one step of Newton's method under a Gaussian prior, changing the logits by at most 1 on average."""
    gram, moments = linearize_likelihood(groups, probabilities, counts, design, coefficients)
    step = np.linalg.solve(gram + np.eye(len(gram)) / prior_scale**2, moments) - coefficients
    weights = probabilities * sum_by_group(groups, counts) + counts
    step_size = np.sqrt(weights @ (design @ step) ** 2 / max(weights.sum(), 1))
    improved: Array = coefficients + step / max(step_size, 1)
    return improved
