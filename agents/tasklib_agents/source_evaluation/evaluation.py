"""Estimating the return of each source within a budget of real steps."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from tasklib_agents.base.callbacks import validate_step_count
from tasklib_agents.base.experience_log import ExperienceLog
from tasklib_agents.base.transition_logger import TransitionLogger
from tasklib_agents.datasets.collect import collect
from tasklib_agents.datasets.step_log import StepLog
from tasklib_agents.source_evaluation.allocation import select_by_knowledge_gradient, should_interrupt
from tasklib_agents.source_evaluation.policies import POLICY_READERS
from tasklib_agents.source_evaluation.posterior import ReturnEstimator, SourceEvidence
from tasklib_envs import validators
from tasklib_envs.aliases import Env
from tasklib_envs.core.seeding import SEED_LIMIT, seed_global_generators
from tasklib_envs.evaluation.episodes import Episode, run_episode
from tasklib_envs.evaluation.policy_runner import Policy
from tasklib_similarity import NoEvidenceWarning, SkippedEntryWarning, forecast_returns
from tasklib_similarity.data.horizons import TimeLimitEvidence, list_possible_horizons
from tasklib_similarity.data.task_kind import detect_env_kind
from tasklib_similarity.data.task_map import TaskMap, as_task_map
from tasklib_similarity.dynamics.base import DynamicsPrior
from tasklib_similarity.dynamics.registry import DEFAULT_PRIORS, resolve_prior
from tasklib_similarity.sources import Sources, as_library, iterate_metadata

if TYPE_CHECKING:
    import pandas as pd

_PROBE_STEPS, _MAX_PROBE_FRACTION = 200, 0.5
_FIRST_CHECK, _CHECK_GROWTH = 20, 1.3  # the steps of an episode at which it may be interrupted
_MIN_BATCH_FRACTION = 0.005  # of the budget. Short episodes are repeated for that long, to save decisions.


def evaluate_sources(
    env: Env,
    library: Sources,
    steps: int = 3000,
    seed: int | None = 0,
    *,
    mapping: TaskMap | None = None,
    prior: DynamicsPrior[Any] | None = None,
) -> pd.DataFrame:
    """Estimate the undiscounted return of each source's policy in `env`, from at most `steps` real steps.

    The prior is each source's return in its own task. On a tabular or continuous task, a forecast from a dynamics model
    of `env` is added where it passes validation. The steps then go to the episodes that best separate the leading
    sources, so other sources may get none.

    On an object task, such as MiniGrid's, the sources are state dicts of `ObjectAgent`. Each plans in its own rules,
    and does not learn. There is no forecast and no stored return, so only real episodes separate the sources. A source
    with wrong rules may use a whole time limit, so allow at least that many steps for each source.

    Args:
        env: the target. Only its `reset` and `step` are used.
        library: a `TaskLibrary` or its directory, state dicts by name, or a list of state dicts. Entries of another
            kind of task, or of other spaces, are skipped with a `SkippedEntryWarning`.
        steps: the budget of env steps.
        seed: seeds the env and the allocation.
        mapping: from a tabular target's states and actions to the sources'.
        prior: fits the dynamics model of the forecast, instead of the default for a tabular or continuous task.

    Returns:
        A row for each usable source, by name. `mean` is its expected return, and `low` and `high` bound a 90% interval.
        `step_count` is the number of steps that its policy took. `method` names its evidence: "rollouts", "forecast",
        "forecast and rollouts", or "prior" if there are only its own task and the other sources' results.

    Raises:
        TypeError: the spaces of `env` are unsupported, or `prior` is not for this kind of task.
        ValueError: `library` is empty, no source has the spaces of `env`, or `mapping` is given for a task that is not
            tabular.
    """
    library, steps = as_library(library), validate_step_count("steps", steps, 1)
    rng = np.random.default_rng(None if seed is None else validators.check_integer("seed", seed, 0))
    kind = detect_env_kind(env, iterate_metadata(library))
    if prior is not None and kind not in DEFAULT_PRIORS:
        raise TypeError(f"prior must be None on an object task, which has no forecast of returns, not {prior!r}")
    log, policies, sources = POLICY_READERS[kind](env, library, as_task_map(mapping), rng)
    if not policies and not len(library):
        raise ValueError("library is empty, so there is no source to evaluate")
    if not policies:
        raise ValueError("no source is readable and has this task's observations and actions")
    estimator = ReturnEstimator([SourceEvidence.from_episodes(source.episodes) for source in sources.values()], 1)
    can_forecast = kind in DEFAULT_PRIORS and resolve_prior(prior, kind).find_library_failure(sources) is None

    def update_forecasts() -> None:
        with warnings.catch_warnings(action="ignore", category=NoEvidenceWarning):
            warnings.simplefilter("ignore", SkippedEntryWarning)  # reading the policies has warned already
            assert isinstance(log, StepLog | ExperienceLog)
            forecast_seed = int(rng.integers(SEED_LIMIT))
            table = forecast_returns(log.state_dict(), library, mapping=mapping, seed=forecast_seed, prior=prior)
        # An earlier forecast may be a source's only evidence, so it is retained if the new one is NaN.
        rows = table.reindex(list(policies)).to_numpy()
        estimator.forecasts = np.where(np.isnan(rows), estimator.forecasts, rows)

    with seed_global_generators(int(rng.integers(SEED_LIMIT))):
        probe_steps = min(_PROBE_STEPS, int(_MAX_PROBE_FRACTION * steps)) * can_forecast
        if probe_steps:
            collect(log, None, probe_steps, int(rng.integers(SEED_LIMIT)))
            update_forecasts()
        time_limits = [source.time_limit for source in sources.values()]
        _run_rollouts(log, list(policies.values()), time_limits, estimator, steps - probe_steps, rng)
        if can_forecast:
            update_forecasts()
    return _build_table(list(policies), estimator)


def _run_rollouts(
    log: TransitionLogger,
    policies: list[Policy],
    source_time_limits: list[TimeLimitEvidence],
    estimator: ReturnEstimator,
    steps: int,
    rng: np.random.Generator,
) -> None:
    """Spend `steps` on episodes. Every source's `n`th episode has the same seed, as common random numbers."""
    first_seed, episode_counts = int(rng.integers(SEED_LIMIT)), np.zeros(len(policies), int)
    remaining, batch_end, source = steps, float(steps), 0
    next_check = 0.0

    def is_interrupted(rewards: list[float]) -> bool:
        nonlocal next_check
        if len(rewards) < next_check:
            return False
        next_check *= _CHECK_GROWTH
        posterior = estimator.compute_posterior((source, Episode(np.array(rewards))))
        return should_interrupt(
            posterior, source, len(rewards), remaining - len(rewards), estimator.typical_length, rng
        )

    while remaining:
        limits = log.time_limits
        target_limit = TimeLimitEvidence(limits.limit, limits.limit != limits.declared_limit, limits.max_length)
        estimator.horizon = list_possible_horizons(target_limit, source_time_limits)[-1]
        if remaining <= batch_end:
            source = select_by_knowledge_gradient(estimator.compute_posterior())
            batch_end = remaining - _MIN_BATCH_FRACTION * steps
        next_check = max(_FIRST_CHECK, _MIN_BATCH_FRACTION * steps)
        episode_seed = first_seed + int(episode_counts[source])
        max_steps = min(remaining, estimator.horizon)
        episode = run_episode(log, policies[source], episode_seed, max_steps, should_interrupt=is_interrupted)
        if len(episode.rewards) == estimator.horizon and not episode.terminated:
            episode = episode._replace(truncated=True)
        estimator.add_episode(source, episode)
        episode_counts[source] += 1
        remaining -= len(episode.rewards)


def _build_table(names: list[str], estimator: ReturnEstimator) -> pd.DataFrame:
    import pandas as pd

    posterior = estimator.compute_posterior()
    margins, has_rollouts = posterior.compute_margins(), estimator.step_counts > 0
    methods = np.array(["prior", "rollouts", "forecast", "forecast and rollouts"])[
        has_rollouts + 2 * posterior.uses_forecast
    ]
    columns = {"mean": posterior.mean, "low": posterior.mean - margins, "high": posterior.mean + margins}
    return pd.DataFrame(
        columns | {"step_count": estimator.step_counts, "method": methods}, pd.Index(names, name="source")
    )
