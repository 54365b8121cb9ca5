"""Q-learning (Watkins, 1989)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tasklib_agents.base.rule import iterate_records
from tasklib_agents.base.settings import LearnerSettings, declare_setting
from tasklib_agents.base.tabular_agent import TabularAgent
from tasklib_agents.choosing import select_epsilon_greedy
from tasklib_agents.learners.exploration import ExplorationPolicy, create_exploration_policy
from tasklib_envs import validators
from tasklib_envs.arrays import Array
from tasklib_envs.compiled import record
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.temporal_difference import DEFAULT_LEARNING_RATE, apply_td_update, compute_q_learning_target

# The update count at which the default learning rate is halved. A faster decay would retain early TD targets for too
# long on long paths.
_RATE_HALVING_COUNT = 100


@record
class QRule(NamedTuple):
    """The compiled rule of `QLearning`, which other rules can contain as a field.

    Args:
        q: action values `[n_states, n_actions]`.
        update_counts: `[n_states, n_actions]`, which decay the learning rate. It has 0 rows if the rate is constant.
        exploration_policy: overrides the ε-greedy action during exploration phases.
        random: a one-element array with the counter of the random stream.
        learning_rate: the initial or constant learning rate.
        gamma: the discount factor.
        epsilon: the probability of a random action.
    """

    q: Array
    update_counts: Array
    exploration_policy: ExplorationPolicy
    random: Array
    learning_rate: float
    gamma: float
    epsilon: float

    def act(self, state: int) -> int:
        """Select an action. Call it once per step.

        Args:
            state: the current state's row in `q`.

        Returns:
            The ε-greedy action, or that of `exploration_policy` during an exploration phase.
        """
        return self.exploration_policy.override_action(
            state, select_epsilon_greedy(self.q, state, self.epsilon, self.random)
        )

    def update(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool, truncated: bool
    ) -> bool:
        """Apply the Q-learning update for one transition.

        Args:
            state: the row of the state in which `action` was taken.
            action: the action's index.
            reward: the reward of the transition.
            next_state: the next state's row.
            terminated: whether the episode terminated, in which case the TD target is `reward`.
            truncated: unused, since a truncated transition still bootstraps.

        Returns:
            False. True would pause the loop and call the agent's `revise`.
        """
        self.move_toward(state, action, self.compute_td_target(reward, next_state, terminated))
        return False

    def compute_td_target(self, reward: float, next_state: int, terminated: bool) -> float:
        """Return `reward`, plus the discounted maximum value of `next_state` unless `terminated`."""
        return compute_q_learning_target(self.q, reward, next_state, terminated, self.gamma)

    def move_toward(self, state: int, action: int, value: float) -> None:
        """Apply a TD update to `q[state, action]`, and increment its update count.

        Args:
            state: a row of `q`.
            action: a column of `q`.
            value: the TD target.
        """
        self.apply_planning_update(state, action, value)
        if len(self.update_counts):
            self.update_counts[np.uint64(state), np.uint64(action)] += 1

    def apply_planning_update(self, state: int, action: int, td_target: float) -> None:
        """Apply a TD update without decaying the learning rate, since a simulated transition adds no data."""
        learning_rate = self.learning_rate
        if len(self.update_counts):
            update_count = self.update_counts[np.uint64(state), np.uint64(action)]
            learning_rate = learning_rate * _RATE_HALVING_COUNT / (_RATE_HALVING_COUNT + update_count)
        apply_td_update(self.q, state, action, td_target, learning_rate)


@dataclass(frozen=True, kw_only=True)
class QSettings(LearnerSettings):
    """The settings of `QLearning` and its subclasses."""

    learning_rate: float | None = declare_setting(None, validators.check_probability, optional=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.learning_rate == 0:
            raise ValueError(f"learning_rate must be above 0, not {self.learning_rate}")


class QLearning(TabularAgent[Any]):
    """Tabular Q-learning, whose TD target is the reward plus the discounted maximum value of the next state.

    Args:
        env: an env with finite observations and Discrete actions.
        seed: the seed of the agent and of `env`.
        learning_rate: a constant step size. The default is `30 / (100 + n)` after `n` updates of a value, so that
            values converge in a stochastic task.
        gamma: the discount factor, 0.99 by default.
        epsilon: the probability of a random action. The default is 0.3, with additional count-based exploration phases.
        initial_q: the initial value of every action, 0 by default. An optimistic value encourages exploration.

    Attributes:
        settings: the validated keyword arguments.

    Raises:
        TypeError: a keyword is not a setting.
        ValueError: a setting is out of range.
    """

    settings_type = QSettings
    settings: QSettings

    def __init__(self, env: gym.Env[Any, Any], seed: int | None = None, **settings: Any) -> None:
        super().__init__(env, seed, **settings)

    def rebuild_rule(self, q: Array, transitions: Transitions) -> None:
        """Initialize a new rule from a state dict that has no usable checkpoint.

        Args:
            q: action values `[n_states, n_actions]`.
            transitions: the observed transitions, whose counts become the update counts.
        """
        super().rebuild_rule(q, transitions)
        for rule in iterate_records(self.rule):
            if isinstance(rule, QRule) and len(rule.update_counts):
                np.add.at(rule.update_counts, (transitions.state, transitions.action), transitions.counts)

    def new_rule(self, n_states: int, n_edges: int) -> Any:
        """Create an untrained rule. A subclass overrides this to wrap the result in its own rule.

        Args:
            n_states: the capacity for states.
            n_edges: the capacity for distinct transitions, which Q-learning does not store.

        Returns:
            A `QRule`.
        """
        constant_rate = self.settings.learning_rate
        return QRule(
            q=self.new_table(n_states),
            update_counts=np.zeros((0 if constant_rate else n_states, self.n_actions), np.int64),
            exploration_policy=create_exploration_policy(
                n_states, self.n_actions, self.constraints, self.random, active=self.settings.epsilon is None
            ),
            random=self.random,
            learning_rate=constant_rate or DEFAULT_LEARNING_RATE,
            gamma=self.gamma,
            epsilon=self.epsilon,
        )
