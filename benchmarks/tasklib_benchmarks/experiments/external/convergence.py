"""The external benchmark's convergence criterion: the steps until the greedy policy stays near-optimal."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tasklib_benchmarks.evaluation.evaluators import ModelEvaluator
from tasklib_benchmarks.evaluation.metrics import measure_steps_to_stay_within
from tasklib_benchmarks.experiments.external.families import EnvFactory
from tasklib_envs import Recorder, evaluate
from tasklib_envs.arrays import Array

CONVERGENCE_TOLERANCE = 0.02  # a fraction of the optimal discounted start value
OPTIMALITY_TOLERANCE = 0.001  # nonzero, since a finite sample cannot separate nearly tied actions
MAX_STEPS = 300_000
_FIRST_CHECK_STEP, _MIN_STEPS = 10, 2000
_EVALUATION_TOLERANCE = OPTIMALITY_TOLERANCE / 10


class ConvergenceResult(NamedTuple):
    """The result of one run. The field names are keys of results.json.

    Attributes:
        steps: the steps to convergence, or `max_steps` if the run is censored.
        censored: whether the run reached `max_steps` without converging.
        shortfall: the final policy's regret, as a fraction of the optimal start value.
    """

    steps: float
    censored: bool
    shortfall: float


class RelativeRegret:
    """Computes the regret of an agent's greedy policy, as a fraction of the optimal start value."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self.score = ModelEvaluator(env)
        self._cached_policy: Array = np.empty(0)
        self._cached_regret = np.nan

    def __call__(self, agent: Any) -> float:
        model, policy = self.score.model, self.score.compute_policy_table(agent)
        if not np.array_equal(policy, self._cached_policy):
            optimal_value = model.solution.start_value
            value = evaluate(
                model.mdp, policy, model.gamma, tolerance=_EVALUATION_TOLERANCE * abs(optimal_value)
            ).start_value
            self._cached_policy, self._cached_regret = (
                policy,
                max(optimal_value - value, 0.0) / (abs(optimal_value) or 1.0),
            )
        return self._cached_regret


def measure_steps_to_optimum(
    make_agent: Callable[[gym.Env[Any, Any]], Any],
    make_target: EnvFactory,
    max_steps: int = MAX_STEPS,
    min_steps: int = _MIN_STEPS,
) -> ConvergenceResult:
    """Train `make_agent(env)` until its regret has been within `CONVERGENCE_TOLERANCE` for two thirds of its steps.

    The first check is after 10 steps, so no result is lower. The run takes at least `min_steps` steps.
    """
    env, compute_regret = Recorder(make_target()), RelativeRegret(make_target())
    agent = make_agent(env).learn(_FIRST_CHECK_STEP)
    (cost,) = measure_steps_to_stay_within(
        agent, env, compute_regret, [CONVERGENCE_TOLERANCE], min_steps, max_steps, first_check=_FIRST_CHECK_STEP
    )
    return ConvergenceResult(cost.value, cost.censored, compute_regret(agent))
