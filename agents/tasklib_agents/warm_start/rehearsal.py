"""Simulation of each transfer in a predicted model of the target, which estimates d_T without real steps."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tasklib_agents.learners.q_learning import QLearning
from tasklib_agents.warm_start.cost import compute_required_goal_rate, measure_reward_cost, measure_time_cost
from tasklib_agents.warm_start.methods import transfer
from tasklib_envs import make_env, validators
from tasklib_similarity.data.state_dicts import DEFAULT_GAMMA, SUMMARY_KEYS, TRANSITION_KEYS, StateDict
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.dynamics.tabular.evidence import describe_missing_evidence
from tasklib_similarity.dynamics.tabular.forecast import TabularForecast
from tasklib_similarity.sources import Sources, align_sources, as_library, drop_skipped_sources
from tasklib_similarity.transfer_cost import CostLimits


class Rehearsal(NamedTuple):
    """The simulated cost of one transfer.

    Args:
        source: the source's name, or None for learning from scratch.
        method: the transfer method's name, or None for learning from scratch.
        cost: the mean d_T over the seeds. Lower is better.
        censored: the fraction of the runs that reached the cap.
    """

    source: str | None
    method: str | None
    cost: float
    censored: float


def rehearse(
    target_state: StateDict,
    library: Sources,
    methods: Sequence[str] = ("direct", "soft", "memory-guided"),
    *,
    learner: Callable[..., Any] | None = None,
    by: str = "time",
    steps: int | None = None,
    seeds: int = 2,
    seed: int = 0,
    max_episode_steps: int = 1000,
) -> list[Rehearsal]:
    """Estimate d_T for each source and transfer method, and from scratch, by learning in a model of the target.

    Args:
        target_state: the state dict of an agent that has taken some steps in the target.
        library: the sources, from which the model is also predicted.
        methods: names in `TRANSFER_METHODS`.
        learner: a factory `(env, seed=) -> agent`. The default is `QLearning` with the target's `gamma`, and with its
            other settings if the target's agent was a `QLearning`.
        by: "time" for the steps until half the optimal goal rate, or "reward" for the negative mean reward.
        steps: the cap by time, or the window by reward. The default is 200 per state by time, and 25 by reward.
        seeds: the number of runs for each transfer.
        seed: the seed from which those of the runs are derived.
        max_episode_steps: the time limit in the model.

    Returns:
        A result for each transfer, in ascending order of cost, so the first is the recommendation.

    Raises:
        ValueError: an argument is invalid, there is too little data for a model, or `by` is "time" and the model has
            no goal.
    """
    is_by_time = validators.resolve_choice("by", by, {"time": True, "reward": False})
    library, methods = as_library(library), [methods] if isinstance(methods, str) else methods
    target, sources = align_sources(library, TabularData(target_state), SUMMARY_KEYS)
    forecast = TabularForecast.from_library(target, drop_skipped_sources(sources))
    if reason := describe_missing_evidence(forecast):
        raise ValueError(f"rehearse needs a dynamics model of target_state, but {reason}")
    settings = target_state.get("settings", {}) if target_state.get("agent") == "QLearning" else {}
    make_learner: Any = learner or partial(QLearning, **{"gamma": target_state.get("gamma", DEFAULT_GAMMA), **settings})
    env = make_env(forecast.mdp, max_episode_steps=max_episode_steps)
    run_seeds = np.random.SeedSequence(seed).generate_state(validators.check_integer("seeds", seeds, 1)).tolist()
    limits = CostLimits.from_rehearsal_budget(forecast.n_states, steps)
    if is_by_time:
        prototype = make_learner(env, seed=0)
        rate = compute_required_goal_rate(env, prototype.gamma, prototype.epsilon)
        measure_cost = partial(measure_time_cost, rate=rate, window=limits.goal_window, cap=limits.cap)
    else:
        measure_cost = partial(measure_reward_cost, window=limits.reward_window)

    def simulate_transfer(name: str | None, source: StateDict | None, method: str | None) -> Rehearsal:
        def make_agent(run_seed: int, recorder: gym.Env[Any, Any]) -> Any:
            agent = make_learner(recorder, seed=run_seed)
            return agent if source is None or method is None else transfer(agent, source, method)

        costs = [measure_cost(env, partial(make_agent, run_seed)) for run_seed in run_seeds]
        return Rehearsal(name, method, *np.mean(costs, axis=0).tolist())

    results = [simulate_transfer(None, None, None)]
    for name, source in drop_skipped_sources(align_sources(library, target, None)[1]):
        # The source's space is omitted, since the model's observations are row indices.
        tables = {key: source.state[key] for key in ("q", "gamma", *TRANSITION_KEYS) if key in source.state}
        results += [simulate_transfer(name, tables, method) for method in methods]
    return sorted(results, key=lambda result: result.cost)
