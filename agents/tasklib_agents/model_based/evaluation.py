"""Real episodes in which a fixed policy acts without exploration, to measure its return."""

from typing import NamedTuple

import numpy as np

from tasklib_agents.model_based.explorer import NO_ACTION
from tasklib_envs.arrays import Array
from tasklib_envs.compiled import record

IDLE, SCHEDULED, READY, RUNNING, FINISHED = range(5)
_STATUS = np.dtype([("phase", np.int64), ("steps_left", np.int64), ("length", np.int64), ("total_reward", np.float64)])


@record
class EvaluationEpisode(NamedTuple):
    """The rule's state of one evaluation. The agent schedules it, starts it when it is ready, and reads the result.

    Attributes:
        actions: `[n_states]`, the evaluated policy. It is `NO_ACTION` where the agent selects the action as usual.
        status: `[1]`, the phase, the steps until the next phase, and the episode's length and return.
    """

    actions: Array
    status: Array

    def get_policy_action(self, state: int) -> int:
        return int(self.actions[state]) if self.status[0]["phase"] == RUNNING else NO_ACTION

    def count_step(self, reward: float, is_episode_end: bool) -> bool:
        """Return whether the agent must be called, because an evaluation can start or has finished."""
        status = self.status[0]
        status["steps_left"] -= 1
        if status["phase"] == SCHEDULED and is_episode_end and status["steps_left"] <= 0:
            status["phase"] = READY
        elif status["phase"] == RUNNING:
            status["length"] += 1
            status["total_reward"] += reward
            if is_episode_end or status["steps_left"] <= 0:
                status["phase"] = FINISHED
        return bool(status["phase"] == READY or status["phase"] == FINISHED)


def schedule_evaluation(episode: EvaluationEpisode, delay: int) -> None:
    """Make `episode` ready at the first end of an episode after `delay` more steps."""
    episode.status[0] = SCHEDULED, delay, 0, 0.0


def start_evaluation(episode: EvaluationEpisode, actions: Array, horizon: int) -> None:
    episode.actions[: len(actions)] = actions
    episode.status[0] = RUNNING, horizon, 0, 0.0


def create_evaluation_episode(n_states: int) -> EvaluationEpisode:
    return EvaluationEpisode(np.full(n_states, NO_ACTION, np.int32), np.zeros(1, _STATUS))
