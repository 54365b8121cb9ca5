"""ReturnValidation of a task's count-based model against the measured return of the task's stored policy.

Counts alone cannot reveal partial observability: under the behavior policy, their Markov model always reproduces their
state frequencies, and therefore their mean reward and episode length. Episodes of a different policy can reveal it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtri

from tasklib_envs import episode_statistics
from tasklib_envs.adapters.wrapper_inspection import DEFAULT_EPISODE_LIMIT
from tasklib_envs.arrays import Array
from tasklib_envs.solvers.monte_carlo import sample_episodes
from tasklib_similarity.data.state_dicts import load_full_state
from tasklib_similarity.data.tabular import TabularData

_SIMULATED_EPISODES = 200
_MIN_ENTRY_EPISODES = 10  # the minimum number of episodes behind the "return" of a library entry
_MAX_UNKNOWN_STEPS = 0.2  # expected per episode. Above this, an error indicates missing data, not a wrong model.
_MIN_RELATIVE_STANDARD_ERROR = 0.01  # the minimum standard error, relative to `ReturnCheck.scale`
_SIGNIFICANCE = 0.05
_MAX_RELATIVE_ERROR = 0.5
_NORMAL_QUANTILE = float(ndtri(0.95))


class ReturnCheck(NamedTuple):
    """A policy's measured and modeled return. `scale` bounds both, and the modeled sum of absolute rewards."""

    measured: float
    modeled: float
    standard_error: float
    scale: float

    @property
    def error(self) -> float:
        return self.measured - self.modeled


class ReturnValidation(NamedTuple):
    """The checks of the tasks that have measured returns, by source name. The target's is under None."""

    checks: dict[str | None, ReturnCheck]

    @property
    def error_deviation(self) -> float:
        """The root mean square of the errors beyond sampling noise, or 0 if they are not significant."""
        if not self.checks:
            return 0.0
        errors, deviations = np.transpose([(check.error, check.standard_error) for check in self.checks.values()])
        scores = errors / deviations
        p_values = chdtrc([len(scores), 1], [scores @ scores, scores.sum() ** 2 / len(scores)])
        if p_values.min() > _SIGNIFICANCE / 2:
            return 0.0
        return float(np.sqrt(max(np.mean(errors**2 - deviations**2), errors.mean() ** 2)))

    @property
    def relative_error(self) -> float:
        """`error_deviation`, over the root mean square of the checks' scales."""
        squares = [check.scale**2 for check in self.checks.values()]
        return self.error_deviation / float(np.sqrt(np.mean(squares))) if squares else 0.0

    def get_measured_return(self, name: str) -> float:
        return self.checks[name].measured if name in self.checks else -np.inf

    @property
    def failure(self) -> str | None:
        """The reason why the models are too inaccurate for a forecast, or None."""
        if self.relative_error <= _MAX_RELATIVE_ERROR:
            return None
        name, worst = max(self.checks.items(), key=lambda item: abs(item[1].error))
        return (
            f"the model fails validation: the policy of {'the probe' if name is None else repr(name)} has a "
            f"measured return of {worst.measured:.4g} in its own task, but a return of {worst.modeled:.4g} in the "
            "model of that task's transitions. The task is probably partially observable"
        )

    def compute_margins(self, names: Sequence[str]) -> Array:
        """Return how far each source's interval must be widened at both ends."""
        deviation = self.error_deviation
        source_errors = [abs(self.checks[name].error) if deviation and name in self.checks else 0.0 for name in names]
        margins: Array = _NORMAL_QUANTILE * np.maximum(source_errors, deviation)
        return margins


def validate_models(target: TabularData | None, sources: Mapping[str, TabularData]) -> ReturnValidation:
    tasks = [*sources.items(), *([] if target is None else [(None, target)])]
    return ReturnValidation({name: check for name, task in tasks if (check := check_return(task)) is not None})


def check_return(task: TabularData) -> ReturnCheck | None:
    """Compare measured and modeled returns. Return None without a measured return, or enough data to model one."""
    returns = _get_measured_returns(task)
    if not (len(returns) and task.has_transitions and task.starts.any()):
        return None
    mdp, policy, horizon = task.mdp, task.get_policy_table(), task.episode_limit or DEFAULT_EPISODE_LIMIT
    is_unknown = (task.indexed_transitions.n_outcomes == 0)[mdp.outcome_pairs]
    unknown_step_mdp = replace(mdp, reward=is_unknown.astype(float), terminated=mdp.terminated | is_unknown)
    if policy.ndim == 2 or episode_statistics(unknown_step_mdp, policy, horizon).total_reward > _MAX_UNKNOWN_STEPS:
        return None
    mdp = replace(mdp, terminated=mdp.terminated | is_unknown)
    simulated = sample_episodes(mdp, policy, horizon, _SIMULATED_EPISODES)
    absolute = sample_episodes(replace(mdp, reward=np.abs(mdp.reward)), policy, horizon, _SIMULATED_EPISODES)
    measured, scale = float(returns.mean()), max(float(np.abs(returns).mean()), absolute.mean_return)
    modeled_variance = simulated.standard_error**2 * _SIMULATED_EPISODES
    variance = np.mean([modeled_variance, returns.var(ddof=1)]) if len(returns) > 1 else modeled_variance
    variance /= len(returns) if "policy_returns" in load_full_state(task.state) else _MIN_ENTRY_EPISODES
    standard_error = np.sqrt(variance + simulated.standard_error**2 + (_MIN_RELATIVE_STANDARD_ERROR * scale) ** 2)
    return ReturnCheck(measured, simulated.mean_return, float(standard_error), scale) if scale else None


def _get_measured_returns(task: TabularData) -> Array:
    """Return the episode returns that `collect` stored, or else the mean return that `build_library` stored."""
    state = load_full_state(task.state)
    returns = np.ravel(np.asarray(state.get("policy_returns", state.get("return", ())), float))
    return returns[np.isfinite(returns)]
