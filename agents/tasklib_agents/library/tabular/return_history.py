"""The choice between the agent's plan and a source's policy, from their returns in evaluation episodes."""

from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np

_MIN_EPISODES = 3  # of each policy, before they are compared
_PLAN_WINDOW = 5  # the plan changes, so only its latest episodes count
_MIN_T_STATISTIC = 2.5
_MIN_RELATIVE_ERROR = 0.05  # of the predicted return, above which the model is contradicted


class PlanEpisode(TypedDict):
    """A measured return `real`, with the mean and the variance that the agent's model predicted for it."""

    real: float
    predicted: float
    variance: float


@dataclass
class ReturnHistory:
    """The evaluation episodes so far. The field names are stored keys.

    Attributes:
        followed: the source whose policy the agent follows, or None for its own plan.
        pending: the source whose episode is running, or None for the plan.
        prediction: the predicted mean and variance of the plan's pending episode.
        confirmation_count: the number of consecutive evaluations that agreed with the model.
    """

    plan_episodes: list[PlanEpisode] = field(default_factory=list)
    source_returns: dict[str, list[float]] = field(default_factory=dict)
    followed: str | None = None
    pending: str | None = None
    prediction: tuple[float, float] = (0.0, 0.0)
    confirmation_count: int = 0
    is_plan_turn: bool = True

    @property
    def plan_returns(self) -> list[float]:
        return [episode["real"] for episode in self.plan_episodes]

    @property
    def contradicts_model(self) -> bool:
        """Whether the plan's latest returns differ significantly from the predicted ones."""
        error = abs(sum(episode["real"] - episode["predicted"] for episode in self.plan_episodes))
        deviation = np.sqrt(sum(episode["variance"] for episode in self.plan_episodes))
        scale = sum(abs(episode["predicted"]) for episode in self.plan_episodes)
        return bool(error > max(_MIN_T_STATISTIC * deviation, _MIN_RELATIVE_ERROR * scale))

    def add_return(self, total_reward: float, failed_validation: bool) -> None:
        """Record the pending episode, and update `followed`. A tie goes to the plan only if its model is valid."""
        if self.pending is None:
            mean, variance = self.prediction
            episode = PlanEpisode(real=total_reward, predicted=mean, variance=variance)
            self.plan_episodes = [*self.plan_episodes, episode][-_PLAN_WINDOW:]
        else:
            self.source_returns.setdefault(self.pending, []).append(total_reward)
        self.is_plan_turn = self.pending is not None
        measured = {name: returns for name, returns in self.source_returns.items() if len(returns) >= _MIN_EPISODES}
        if not measured or len(self.plan_episodes) < _MIN_EPISODES:
            return
        best_source = max(measured, key=lambda name: float(np.mean(measured[name])))
        advantage = np.mean(self.plan_returns[-_MIN_EPISODES:]) - np.mean(measured[best_source])
        if advantage > 0 or (advantage == 0 and not (failed_validation or self.contradicts_model)):
            self.followed = None
        elif self.followed is not None or _is_significantly_higher(measured[best_source], self.plan_returns):
            self.followed = best_source

    def select_source(self, names: list[str]) -> str | None:
        """Return the source to evaluate next, or None to evaluate the plan."""
        if not names or self.is_plan_turn:
            return None
        returns = {name: self.source_returns.get(name, []) for name in names}
        best_source = max(names, key=lambda name: float(np.mean(returns[name])) if returns[name] else -np.inf)
        exceeds_plan = bool(returns[best_source]) and np.mean(returns[best_source]) > np.mean(self.plan_returns)
        if exceeds_plan and len(returns[best_source]) < _MIN_EPISODES:
            return best_source
        unevaluated = [name for name in names if not returns[name]]
        if unevaluated:
            return unevaluated[0]
        return best_source if exceeds_plan or len(returns[best_source]) < _MIN_EPISODES else None


def _is_significantly_higher(first: list[float], second: list[float]) -> bool:
    """Apply Student's two-sample t-test. Any positive difference passes if both samples have zero variance."""
    sum_of_squares = np.var(first) * len(first) + np.var(second) * len(second)
    variance = sum_of_squares / (len(first) + len(second) - 2) * (1 / len(first) + 1 / len(second))
    return bool(np.mean(first) - np.mean(second) > _MIN_T_STATISTIC * np.sqrt(variance))
