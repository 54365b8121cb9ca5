"""The immutable, sparse tabular MDP."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tasklib_envs import validators
from tasklib_envs.arrays import Array, make_read_only, to_read_only
from tasklib_envs.core.features import FeatureSpace
from tasklib_envs.core.model_formats import Outcomes, read_lists, read_matrices, to_real_array
from tasklib_envs.core.sampling import Tables
from tasklib_envs.core.success import infer_success_threshold

type Outcome = tuple[float, int, float, bool]
_SUM_TOLERANCE = 1e-6  # admits probabilities that were rounded to float32
_UNSET: Any = None  # the default of a field that `__post_init__` fills in
_DTYPES = {
    "next_state": np.int32,
    "reward": np.float64,
    "terminated": np.bool_,
    "start_states": np.int32,
    "succeeded": np.bool_,
    "success": np.bool_,
    "action_mask": np.bool_,
    "features": None,
    "offsets": np.int64,
    "probability": np.float64,
    "start_probability": np.float64,
}


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class TabularMDP:
    """An immutable, sparse Markov decision process. `from_transitions` and `from_arrays` are the usual constructors.

    The outcomes of state `s` and action `a` are the entries `offsets[i]:offsets[i + 1]` of `next_state`, `probability`,
    `reward` and `terminated`, where `i = s * n_actions + a`. Without `offsets` and `probability`, entry `i` is the only
    outcome. Each argument becomes a read-only attribute.

    Args:
        n_actions: the number of actions.
        next_state: `[n_outcomes]`, the next state of each outcome.
        reward: `[n_outcomes]`, the reward of each outcome.
        terminated: `[n_outcomes]`, whether each outcome terminates the episode.
        start_states: `[n_starts]`, the states in which an episode can start.
        features: `[n_states, n_features]`, integers within `feature_space`.
        feature_space: the ranges and roles of the features.
        succeeded: `[n_outcomes]`, whether each outcome terminates the episode in success.
        success: `[n_states]`, whether an episode can succeed by terminating in each state. Pass this or `succeeded`.
        offsets: `[n_states * n_actions + 1]`, the first outcome of each state-action pair.
        probability: `[n_outcomes]`, the probability of each outcome, given its state and executed action.
        start_probability: `[n_starts]`, the probability of each start state. The default is uniform.
        action_mask: `[n_states, n_actions]`, the legal actions. A row with no legal action allows all.
        slip: the probability that a uniformly sampled action is executed instead of the selected one.

    Raises:
        TypeError: `n_actions` is not an integer, or `slip` is not a number.
        ValueError: an array has the wrong shape, a value is out of range, or probabilities do not sum to 1.
    """

    n_actions: int
    next_state: Array
    reward: Array
    terminated: Array
    start_states: Array
    features: Array
    feature_space: FeatureSpace
    succeeded: Array = _UNSET
    success: Array = _UNSET
    offsets: Array | None = None
    probability: Array | None = None
    start_probability: Array | None = None
    action_mask: Array | None = None
    slip: float = 0.0

    def __post_init__(self) -> None:
        for name, dtype in _DTYPES.items():
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, to_read_only(values, dtype))
        object.__setattr__(self, "n_actions", validators.check_integer("n_actions", self.n_actions, 1))
        object.__setattr__(self, "slip", validators.check_probability("slip", self.slip))
        self._check_outcomes()
        self._check_states()
        self._complete_successes()
        self._complete_masks()

    @classmethod
    def from_transitions(
        cls,
        P: Any,
        start: int | ArrayLike = 0,
        features: ArrayLike | None = None,
        feature_space: FeatureSpace | None = None,
    ) -> Self:
        """Create an MDP from transition lists in Gymnasium's toy-text format.

        Successful terminations are inferred from the rewards, by `infer_success_threshold`.

        Args:
            P: `P[state][action]` is a list of `(probability, next_state, reward, terminated)`.
            start: the start state, or start probabilities `[n_states]`.
            features: integers `[n_states, n_features]`. By default a state's only feature is its index.
            feature_space: by default, the smallest that contains `features`.

        Returns:
            The MDP.

        Raises:
            TypeError: `P` is not in this format.
            ValueError: a probability, reward, state or feature is invalid.
        """
        return cls.from_outcomes(read_lists(P), start, features, feature_space)

    @classmethod
    def from_arrays(
        cls, transitions: Any, rewards: Any, start: int | ArrayLike = 0, terminal: ArrayLike | None = None
    ) -> Self:
        """Create an MDP from transition and reward matrices.

        Args:
            transitions: probabilities `[n_states, n_actions, n_states]`, or a list with one SciPy sparse matrix
                `[n_states, n_states]` for each action.
            rewards: `[n_states, n_actions]`, or in either format of `transitions`.
            start: the start state, or start probabilities `[n_states]`.
            terminal: the terminal states, as a list of indices or a boolean mask `[n_states]`. Their rows are ignored.

        Returns:
            The MDP.

        Raises:
            TypeError: `transitions` or `rewards` is a single sparse matrix.
            ValueError: an argument has the wrong shape or an invalid value.
        """
        return cls.from_outcomes(read_matrices(transitions, rewards, terminal), start)

    @classmethod
    def from_outcomes(
        cls,
        outcomes: Outcomes,
        start: int | ArrayLike,
        features: ArrayLike | None = None,
        feature_space: FeatureSpace | None = None,
    ) -> Self:
        """Create an MDP from a flat table of outcomes.

        Args:
            outcomes: the outcomes, sorted by state-action pair.
            start: the start state, or start probabilities `[n_states]`.
            features: integers `[n_states, n_features]`. By default a state's only feature is its index.
            feature_space: by default, the smallest that contains `features`.

        Returns:
            The MDP.

        Raises:
            ValueError: a probability, reward, state or feature is invalid.
        """
        n_states, n_actions = outcomes.n_states, outcomes.n_actions
        weights = to_real_array("start", start)
        if weights.ndim == 0:
            weights = np.zeros(n_states)
            weights[validators.check_integer("start", start, 0, n_states - 1)] = 1.0
        if weights.shape != (n_states,):
            raise ValueError(f"start needs a probability for each of {n_states} states, not {weights.shape}")
        feature_table = np.arange(n_states)[:, None] if features is None else np.asarray(features)
        return cls(
            n_actions=n_actions,
            offsets=np.searchsorted(outcomes.pair, np.arange(n_states * n_actions + 1)),
            probability=outcomes.probability,
            next_state=outcomes.next_state,
            reward=outcomes.reward,
            terminated=outcomes.terminated,
            succeeded=_find_successes(outcomes, weights),
            start_states=np.flatnonzero(weights),
            start_probability=weights[weights != 0],
            features=feature_table,
            feature_space=feature_space or FeatureSpace(tuple(np.atleast_1d(feature_table.max(axis=0) + 1))),
        )

    @property
    def n_states(self) -> int:
        """The number of states."""
        return len(self.features)

    @property
    def start(self) -> Array:
        """The start-state probabilities, `[n_states]`."""
        weights = self.start_probability
        if weights is None:
            weights = np.full(len(self.start_states), 1 / len(self.start_states))
        return np.bincount(self.start_states, weights, self.n_states)

    @property
    def outcome_pairs(self) -> Array:
        """The pair index `state * n_actions + action` of each outcome, `[n_outcomes]`."""
        pairs = np.arange(self.n_states * self.n_actions)
        return pairs if self.offsets is None else pairs.repeat(np.diff(self.offsets))

    @property
    def P(self) -> Mapping[int, Mapping[int, list[Outcome]]]:
        """`P[s][a]`, as in Gymnasium's toy-text envs, computed on demand."""
        return _TransitionView(self)

    def get_outcomes(self, state: int, action: int) -> list[Outcome]:
        """List the distinct outcomes of selecting `action` in `state`, including those of slips.

        Args:
            state: a state index.
            action: an action index.

        Returns:
            A `(probability, next_state, reward, terminated)` tuple for each outcome with a positive probability.

        Raises:
            TypeError: `state` or `action` is not an integer.
            ValueError: `state` or `action` is out of range.
        """
        state = validators.check_integer("state", state, 0, self.n_states - 1)
        action = validators.check_integer("action", action, 0, self.n_actions - 1)
        probability_by_result: dict[tuple[int, float, bool], float] = {}
        other_actions = [other for other in range(self.n_actions) if other != action]
        for executed_action in (action, *other_actions):
            action_probability = self.slip / self.n_actions
            if executed_action == action:
                action_probability += 1 - self.slip
            pair = state * self.n_actions + executed_action
            start, stop = (pair, pair + 1) if self.offsets is None else self.offsets[pair : pair + 2]
            for outcome in range(start, stop):
                result = int(self.next_state[outcome]), float(self.reward[outcome]), bool(self.terminated[outcome])
                probability = 1.0 if self.probability is None else float(self.probability[outcome])
                probability_by_result[result] = (
                    probability_by_result.get(result, 0.0) + action_probability * probability
                )
        return [(probability, *result) for result, probability in probability_by_result.items() if probability > 0]

    @cached_property
    def tables(self) -> Tables:
        """The flat arrays that the sampling functions and the solvers read."""
        empty = make_read_only(np.empty(0))
        weights = self.start_probability
        return Tables(
            self.n_actions,
            make_read_only(np.empty(0, np.int64)) if self.offsets is None else self.offsets,
            empty if self.probability is None else self.probability,
            self.next_state,
            self.reward,
            self.terminated,
            self.succeeded,
            self.start_states,
            empty if weights is None else make_read_only(np.cumsum(weights)),
            make_read_only(np.empty(0, bool)) if self.action_mask is None else self.action_mask.ravel(),
        )

    @cached_property
    def checksum(self) -> int:
        """A CRC-32 of the dynamics, rewards, start distribution and action masks."""
        checksum = zlib.crc32(repr((self.n_actions, self.slip)).encode())
        # Stored checksums cover `success` instead of `succeeded`, and must stay valid.
        _, *arrays = self.tables._replace(succeeded=self.success)
        for array in arrays:
            checksum = zlib.crc32(array, checksum)
        return checksum

    def __repr__(self) -> str:
        return f"TabularMDP({self.n_states} states, {self.n_actions} actions, slip={self.slip})"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore the fields, with the read-only flag that pickling drops."""
        for name, value in state.items():
            object.__setattr__(self, name, make_read_only(value) if isinstance(value, np.ndarray) else value)

    def _check_outcomes(self) -> None:
        n_pairs = self.n_states * self.n_actions
        if (self.offsets is None) != (self.probability is None):
            raise ValueError("offsets and probability must both be arrays or both be None")
        n_outcomes = n_pairs
        if self.offsets is not None:
            if self.offsets.shape != (n_pairs + 1,) or self.offsets[0] != 0:
                raise ValueError(f"offsets must start at 0 and have {n_pairs + 1} entries, not {self.offsets}")
            self._require_valid(np.diff(self.offsets) > 0, "has no outcomes", per_pair=True)
            n_outcomes = self.offsets[-1]
        for name in ("next_state", "reward", "terminated", "probability"):
            if (array := getattr(self, name)) is not None and array.shape != (n_outcomes,):
                raise ValueError(f"{name} needs {n_outcomes} entries, but has shape {array.shape}")
        is_valid_state = self.next_state.view(np.uint32) < self.n_states  # a negative index is out of range as uint32
        self._require_valid(is_valid_state, "leads to a state that does not exist")
        self._require_valid(np.isfinite(self.reward), "has a NaN or infinite reward")
        if self.offsets is not None and self.probability is not None:
            self._require_valid(self.probability >= 0, "has a negative or NaN probability")
            sums = np.add.reduceat(self.probability, self.offsets[:-1])
            is_normalized = np.abs(sums - 1) < _SUM_TOLERANCE
            self._require_valid(is_normalized, "has probabilities that do not sum to 1", per_pair=True)

    def _check_states(self) -> None:
        starts, weights = self.start_states, self.start_probability
        if not len(starts) or starts.min() < 0 or starts.max() >= self.n_states:
            raise ValueError(f"start_states must be one or more states from 0 to {self.n_states - 1}, not {starts}")
        if weights is not None and not (
            weights.shape == starts.shape and weights.min() >= 0 and abs(weights.sum() - 1) < _SUM_TOLERANCE
        ):
            raise ValueError(f"start probabilities must be non-negative and sum to 1, not {weights}")
        sizes = self.feature_space.sizes
        if self.features.shape != (self.n_states, len(sizes)) or self.features.dtype.kind not in "iu":
            raise ValueError(
                f"features must be integers of shape ({self.n_states}, {len(sizes)}), "
                f"not {self.features.dtype} of shape {self.features.shape}"
            )
        for feature, (column, size) in enumerate(zip(self.features.T, sizes, strict=True)):
            if column.min() < 0 or column.max() >= size:
                raise ValueError(
                    f"feature {feature} must be between 0 and {size - 1}, "
                    f"but ranges from {column.min()} to {column.max()}"
                )

    def _complete_successes(self) -> None:
        if self.succeeded is not None:
            if self.succeeded.shape != self.terminated.shape or (self.succeeded & ~self.terminated).any():
                raise ValueError(
                    f"succeeded must have the shape {self.terminated.shape}, and be True only where terminated is"
                )
            is_goal = np.bincount(self.next_state[self.succeeded], minlength=self.n_states) > 0
            object.__setattr__(self, "success", make_read_only(is_goal))
        elif self.success is not None and self.success.shape == (self.n_states,):
            object.__setattr__(self, "succeeded", make_read_only(self.terminated & self.success[self.next_state]))
        else:
            raise ValueError(f"pass succeeded of shape {self.terminated.shape}, or success of shape ({self.n_states},)")

    def _complete_masks(self) -> None:
        if (masks := self.action_mask) is not None:
            if masks.shape != (self.n_states, self.n_actions):
                raise ValueError(f"action_mask must be [{self.n_states}, {self.n_actions}], not {masks.shape}")
            object.__setattr__(self, "action_mask", make_read_only(masks | ~masks.any(axis=1, keepdims=True)))

    def _require_valid(self, is_valid: Array, message: str, per_pair: bool = False) -> None:
        if not is_valid.all():
            pair = int(np.argmin(is_valid))
            if self.offsets is not None and not per_pair:
                pair = int(np.searchsorted(self.offsets, pair, side="right")) - 1
            state, action = divmod(pair, self.n_actions)
            raise ValueError(f"state {state}, action {action} {message}")


def _find_successes(outcomes: Outcomes, start: Array) -> Array:
    """Return the success mask `[n_outcomes]`. States in which no action is ever taken, such as holes, are ignored."""
    states, terminated = outcomes.pair // outcomes.n_actions, outcomes.terminated
    entered_states = outcomes.next_state[~terminated & (outcomes.next_state != states)]
    is_reachable = (start[states] > 0) | np.isin(states, entered_states)
    threshold = infer_success_threshold(
        outcomes.reward[is_reachable & terminated], outcomes.reward[is_reachable & ~terminated]
    )
    successes: Array = is_reachable & terminated & (outcomes.reward >= threshold)
    return successes


@dataclass(frozen=True, eq=False)
class _TransitionView(Mapping[int, Mapping[int, list[Outcome]]]):
    mdp: TabularMDP

    def __getitem__(self, state: int) -> Mapping[int, list[Outcome]]:
        if not 0 <= state < len(self):
            raise KeyError(state)
        return MappingProxyType({action: self.mdp.get_outcomes(state, action) for action in range(self.mdp.n_actions)})

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return self.mdp.n_states
