"""A wrapper that counts the transitions of any agent."""

from typing import Any

import numpy as np

from tasklib_agents.base.encoding import create_encoder
from tasklib_agents.base.experience import describe_experience
from tasklib_agents.base.transition_logger import TransitionLogger
from tasklib_envs.aliases import Env, Info
from tasklib_envs.arrays import Array
from tasklib_envs.evaluation.action_masks import ActionMaskReader
from tasklib_similarity.data.transitions import Transitions


class ExperienceLog(TransitionLogger):
    """A wrapper that counts the transitions of any agent that is trained in it.

    Args:
        env: an env with finite observations and Discrete actions.

    Attributes:
        encoder: maps observations to state indices.
        masks: by state index, the `[n_actions]` action mask of each visited state, if the env has action masks.

    Raises:
        TypeError: the observations of `env` are not finite, or its actions are not Discrete.
    """

    def __init__(self, env: Env) -> None:
        self.encoder = create_encoder(env)
        super().__init__(env)
        self._first_action, self.n_actions = int(env.action_space.start), int(env.action_space.n)  # type: ignore[attr-defined]
        self._edges: dict[tuple[int, int, int, bool], tuple[int, float]] = {}
        self._start_states: list[int] = []
        self.masks: dict[int, Array] = {}
        self._mask_reader = ActionMaskReader(env)
        self._state = 0

    def record_start(self, observation: Any, info: Info) -> None:
        self._enter_state(observation, info)
        self._start_states.append(self._state)

    def record_step(self, action: Any, observation: Any, reward: float, terminated: bool, info: Info) -> None:
        previous_state = self._state
        self._enter_state(observation, info)
        self.count_transition(previous_state, int(action) - self._first_action, self._state, terminated, reward)

    def _enter_state(self, observation: Any, info: Info) -> None:
        self._state = self.encoder.encode_observation(observation)
        if (mask := self._mask_reader.read_mask(info)) is not None:
            self.masks[self._state] = mask

    def count_transition(self, state: int, action: int, next_state: int, terminated: bool, reward: float) -> None:
        """Count one transition, and update its mean reward.

        Args:
            state: the index of the state.
            action: the index of the action, from 0.
            next_state: the index of the next state.
            terminated: whether the transition terminated the episode.
            reward: the reward.
        """
        edge = state, action, next_state, terminated
        count, mean_reward = self._edges.get(edge, (0, 0.0))
        self._edges[edge] = count + 1, mean_reward + (reward - mean_reward) / (count + 1)

    def state_dict(self) -> dict[str, Any]:
        """Copy the experience so far. With an agent's action values as "q", it is a complete state dict.

        Returns:
            The transitions with their counts and mean rewards, the `[n_states, n_actions]` tables "r" and "visits",
            the `[n_states]` start counts, and the description of the task and its spaces.
        """
        edges = sorted(self._edges)
        counts, rewards = np.array([self._edges[edge] for edge in edges]).reshape(-1, 2).T
        observed = Transitions(np.array(edges, np.int32).reshape(-1, 4), counts.astype(np.int64), rewards.copy())
        start_counts = np.bincount(np.array(self._start_states, int), minlength=self.encoder.n_rows)
        action_mask = np.zeros((self.encoder.n_rows if self.masks else 0, self.n_actions), bool)
        for state, mask in self.masks.items():
            action_mask[state] = mask
        return describe_experience(
            self.env, self.encoder, self.n_actions, observed, start_counts, action_mask, self.time_limits
        )
