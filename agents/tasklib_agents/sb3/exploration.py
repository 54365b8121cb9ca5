"""Control of the initial exploration phase, which a trained model must not repeat."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from stable_baselines3 import DQN
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from tasklib_agents.sb3.networks import Model


@dataclass(frozen=True)
class _CappedSchedule:
    schedule: Callable[[float], float]
    max_rate: float

    def __call__(self, progress_remaining: float) -> float:
        return min(self.schedule(progress_remaining), self.max_rate)


def resume_exploration(model: Model, restart: bool) -> None:
    """Cap DQN's exploration schedule at its current rate, unless `restart` is true. Call this before `learn`.

    The schedule depends on the fraction of steps that remain, which each call of `learn` raises.
    """
    if not isinstance(model, DQN):
        return
    schedule = model.exploration_schedule
    # `exploration_rate` is 0 until the end of the first step, which a callback may have interrupted.
    is_rate_unset = model.exploration_rate == 0 and model.num_timesteps <= model.n_envs
    current_rate = schedule(1.0) if is_rate_unset else model.exploration_rate
    if isinstance(schedule, _CappedSchedule):
        schedule = schedule.schedule
    if restart or model.num_timesteps == 0:
        model.exploration_schedule = schedule
    else:
        model.exploration_schedule = _CappedSchedule(schedule, current_rate)


def skip_exploration(model: Model, explicit_settings: Collection[str] = ()) -> None:
    """Disable the initial random actions of DQN, SAC and TD3, except for the parameters in `explicit_settings`."""
    if isinstance(model, OffPolicyAlgorithm) and "learning_starts" not in explicit_settings:
        model.learning_starts = 0
    if not isinstance(model, DQN):
        return
    if "exploration_initial_eps" not in explicit_settings and "exploration_fraction" not in explicit_settings:
        model.exploration_initial_eps = rate = model.exploration_final_eps
        model.exploration_schedule = lambda _: rate
    model.exploration_rate = model.exploration_initial_eps
