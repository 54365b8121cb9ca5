"""Transfer metrics: Carroll and Seppi's d_T, and the steps to convergence."""

from collections.abc import Callable, Sequence
from functools import partial

from tasklib_agents import Agent, QLearning, transfer
from tasklib_agents.warm_start.cost import Cost, compute_required_goal_rate, measure_reward_cost, measure_time_cost
from tasklib_benchmarks.evaluation.evaluators import ModelEvaluator
from tasklib_envs import Recorder, validators
from tasklib_envs.aliases import Env
from tasklib_similarity.data.state_dicts import DEFAULT_GAMMA, StateDict

_FIRST_CHECK_STEP, _CHECK_GROWTH = 100, 1.12
_STABILITY_FACTOR = 3  # A policy that converges at step n must stay within its limit until this multiple of n.


def transfer_distance(
    env: Env,
    source: StateDict | None,
    by: str = "time",
    *,
    learner: Callable[..., Agent] = QLearning,
    method: str | Callable[..., None] = "direct",
    seed: int = 0,
    rate: float | None = None,
    **limits: int,
) -> Cost:
    """Measure d_T, the cost of learning `env` from `source`.

    Args:
        env: the target task.
        source: a state dict to transfer from, or None to learn from scratch.
        by: "time" measures the steps until the agent reaches `rate` goals per step. "reward" measures the negated mean
            reward of the first `window` steps.
        learner: a factory `(env, seed)` of the agent.
        method: the transfer method, as for `transfer`.
        seed: the agent's seed.
        rate: the required goals per step. By default it is half that of the optimal policy with the learner's ε.
        **limits: for "time", `window` (50,000) is the number of steps over which the rate is measured, and the run is
            censored at `cap` (12,000,000) steps. For "reward", `window` is 500,000 by default.

    Returns:
        The cost's `value`, and whether it is `censored`.

    Raises:
        ValueError: `by` or `method` is unknown, or the default `rate` is needed and `env` has no goal.
    """

    def create_learner(recorded_env: Env) -> Agent:
        agent = learner(recorded_env, seed)
        return agent if source is None else transfer(agent, source, method)

    validators.resolve_choice("by", by, dict.fromkeys(("time", "reward")))
    if by == "reward":
        return measure_reward_cost(env, create_learner, **limits)
    if rate is None:
        agent = learner(env, seed)
        rate = compute_required_goal_rate(env, getattr(agent, "gamma", DEFAULT_GAMMA), getattr(agent, "epsilon", 0.0))
    return measure_time_cost(env, create_learner, rate, **limits)


def measure_steps_to_converge(
    agent: Agent,
    recorder: Recorder,
    evaluator: ModelEvaluator,
    slowdowns: Sequence[float],
    min_steps: int,
    max_steps: int,
) -> list[Cost]:
    """Return, for each of `slowdowns`, the step after which the greedy policy's slowdown stays within it."""
    return measure_steps_to_stay_within(
        agent, recorder, partial(evaluator.compute_slowdown, limits=slowdowns), slowdowns, min_steps, max_steps
    )


def measure_steps_to_stay_within(
    agent: Agent,
    recorder: Recorder,
    compute_loss: Callable[[Agent], float],
    limits: Sequence[float],
    min_steps: int,
    max_steps: int,
    first_check: int = _FIRST_CHECK_STEP,
) -> list[Cost]:
    """Return, for each of `limits`, the step after which `compute_loss(agent)` stays at or below it.

    The loss is evaluated whenever the step count has grown by 12%. A loss that is within a limit at step `n` must
    remain so until step `3 n`. The run takes at least `min_steps` steps, and a limit that is exceeded at `max_steps`
    gives a censored result.
    """
    start_steps: list[int | None] = [None] * len(limits)
    while True:
        loss = compute_loss(agent)
        for index, limit in enumerate(limits):
            if loss > limit:
                start_steps[index] = None
            elif start_steps[index] is None:
                start_steps[index] = recorder.steps
        has_converged = all(
            start_step is not None and recorder.steps >= max(min_steps, _STABILITY_FACTOR * start_step)
            for start_step in start_steps
        )
        if has_converged or recorder.steps >= max_steps:
            return [
                Cost(max_steps, censored=True) if start_step is None else Cost(start_step) for start_step in start_steps
            ]
        next_check = max(int(recorder.steps * _CHECK_GROWTH), first_check)
        agent.learn(min(next_check, max_steps) - recorder.steps)
