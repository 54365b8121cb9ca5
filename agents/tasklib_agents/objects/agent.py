"""The agent that plans in an object model."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np

from tasklib_agents.base.base_agent import BaseAgent
from tasklib_agents.objects.assumptions import AssumptionMonitor
from tasklib_agents.objects.diagnostics import TaskDiagnostics
from tasklib_agents.objects.episode_map import ObservedStep
from tasklib_agents.objects.experience import TaskExperience
from tasklib_agents.objects.geometry import HEADING
from tasklib_agents.objects.memory import EpisodeMemory
from tasklib_agents.objects.model import ObjectModel, get_task_prefix
from tasklib_agents.objects.observations import Observation, detect_interface, is_batch, split_batch
from tasklib_agents.objects.online_predictor import OnlineObjectPredictor
from tasklib_agents.objects.planner import PlanningBudget, SearchScheduler
from tasklib_agents.objects.policy import ObjectPolicy, create_memory
from tasklib_agents.objects.predictor import ObjectPredictor
from tasklib_agents.objects.rule_formatter import Names, RuleFormatter
from tasklib_envs import validators
from tasklib_envs.aliases import Env
from tasklib_envs.core.seeding import SEED_LIMIT
from tasklib_similarity.data.state_dicts import StateDict, load_full_state, require_key
from tasklib_similarity.data.task_kind import OBJECTS_KEY, has_full_map


class ObjectAgent(BaseAgent):
    """Maps each episode, learns the effects of its actions on nearby cells, and plans a path to a reward.

    `learn` raises a `ValueError` for a reward that is not a finite number, and does not record that step. It also
    raises one if the steps show an unsupported env: pixels, a map from above in place of a view, actions that set an
    absolute heading, or a positive reward on every step. In the last three cases it removes this task's steps from
    `model`.

    Args:
        env: an env with Discrete actions, and MiniGrid's observation or a full map.
        seed: seeds the env and the agent's random actions.
        model: the experience of other tasks. The agent adds this task to it, in place.
        budget: the limit on the search for a plan.

    Attributes:
        model: the `ObjectModel`.
        budget: the `PlanningBudget`.

    Raises:
        TypeError: `env` has unsupported spaces or wrappers, or `model` or `budget` has another type.
        ValueError: an observation space has an invalid shape, or `model` has other channel or heading counts.
    """

    def __init__(
        self,
        env: Env,
        seed: int | None = None,
        *,
        model: ObjectModel | None = None,
        budget: PlanningBudget | None = None,
    ) -> None:
        if not isinstance(model, ObjectModel | None):
            raise TypeError(f"model must be an ObjectModel, not {model!r}")
        if not isinstance(budget, PlanningBudget | None):
            raise TypeError(f"budget must be a PlanningBudget, not {budget!r}")
        self.model, self.budget = model or ObjectModel(), budget or PlanningBudget()
        self.seed = None if seed is None else validators.check_integer("seed", seed, 0)
        self._rng, self._predict_rng = np.random.default_rng(self.seed).spawn(2)
        self.set_env(env)

    @property
    def steps(self) -> int:  # type: ignore[override]
        """The number of env steps taken in this task."""
        return self.task.steps

    def set_env(self, env: Env) -> None:
        """Start another task with the same model.

        Args:
            env: the new task.

        Raises:
            TypeError: `env` has unsupported spaces or wrappers.
            ValueError: `env` has other channel or heading counts than the model.
        """
        interface = detect_interface(env)
        self.model.check_interface(interface)
        self.env, self.interface, self.task = env, interface, TaskExperience()
        self._has_view = not has_full_map(env.observation_space)
        self._first_action = int(getattr(env.action_space, "start", 0))
        self._scheduler, self._diagnostics = SearchScheduler(self.budget), TaskDiagnostics()
        self._monitor = AssumptionMonitor(self.task, self._has_view)
        self._memory: EpisodeMemory | None = None
        self._env_seed: int | None = int(self._rng.integers(SEED_LIMIT))
        self._online_predictor: OnlineObjectPredictor | None = None
        self._predictor: ObjectPredictor | None = None
        # The step counts at which the two predictors were fitted. A predictor is refitted when its count is stale.
        self._fitted_source_steps = self._fitted_total_steps = 0

    def predict(
        self, observation: Observation, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Any, Any]:
        """Select an action by planning in the model, without updating the model.

        Args:
            observation: one Dict observation, or a batch with a leading axis on each value.
            state: the recurrent state from the previous call in this episode, or None to start an episode.
            episode_start: whether to ignore `state`, for one observation or for each of a batch.
            deterministic: whether the random actions that it takes without a plan have a fixed seed.

        Returns:
            The action and the recurrent state. For a batch, `[batch_size]` actions and a tuple of states.

        Raises:
            TypeError: `state` is not None or a result of `predict`.
            ValueError: `observation` lacks the keys or the shape of the env's observations.
        """
        if not is_batch(observation, self.env.observation_space):
            return self._predict_one(observation, None if np.any(episode_start) else state, deterministic)
        rows = split_batch(observation)
        starts = np.broadcast_to(True if state is None else np.asarray(episode_start, bool), len(rows))
        results = [
            self._predict_one(row, None if starts[index] else state[index], deterministic)
            for index, row in enumerate(rows)
        ]
        actions, memories = zip(*results, strict=True)
        return np.array(actions), memories

    def transfer(self, sources: Sequence[StateDict]) -> None:
        """Add the experience of other object agents to the model.

        Args:
            sources: their state dicts.

        Raises:
            ValueError: a source has no object model, or has other channel or heading counts.
        """
        for source in sources:
            self.model.update(load_full_state(source))

    def explain(self, names: Names | None = None) -> str:
        """Describe the step counts, the rewarded events, and any evidence that the task is unsupported.

        Args:
            names: display names for the actions and cell values.

        Returns:
            Text with one statement on each line.
        """
        source_step_count = self.model.steps - self.steps
        lines = [f"It has taken {self.steps:,} steps here. Its model has {source_step_count:,} from other tasks."]
        rewards = list(RuleFormatter(names or Names(), self.interface.n_headings > 1).format_rewards(self.task))
        lines += ["Rewards and terminations:", *rewards] if rewards else ["It has observed no reward or termination."]
        lines += self._diagnostics.iterate_warnings(self.task)
        if self._scheduler.truncated_search_count:
            lines.append(f"{self._scheduler.truncated_search_count:,} searches stopped at the planning budget.")
        return "\n".join(lines)

    def state_dict(self) -> dict[str, Any]:
        """Copy the experience of all tasks in the model, without the episode in progress.

        Returns:
            Arrays and JSON data by key. This task is the last one in the stored model.
        """
        model = ObjectModel(xi=self.model.xi)
        for task in (*self._list_source_tasks(), self.task):
            model.add_task(task, self.interface)
        rules = self._get_predictor().dynamics.rules.items()
        scopes = [[*trigger.to_row(), sorted(rule.scope)] for trigger, rule in rules]
        metadata = {"task": get_task_prefix(len(model.tasks) - 1), "scopes": scopes, "budget": asdict(self.budget)}
        return {
            OBJECTS_KEY: metadata,
            "agent": type(self).__name__,
            "seed": self.seed,
            "steps": self.steps,
            **model.state_dict(),
        }

    @classmethod
    def read_arguments(cls, state: StateDict, overrides: dict[str, Any]) -> dict[str, Any]:
        budget = PlanningBudget(**require_key(state, OBJECTS_KEY)["budget"])
        return {"seed": state["seed"], "budget": budget} | overrides | {"model": ObjectModel.from_state_dict(state)}

    def load_state_dict(self, state: StateDict) -> None:
        """Continue the model's last task from a new episode, for `from_state_dict`.

        Args:
            state: the result of `state_dict`, whose model `read_arguments` has already restored.
        """
        self.task = self.model.tasks[-1]
        self._env_seed = int(np.random.default_rng([self._env_seed or 0, self.steps]).integers(SEED_LIMIT))

    def take_steps(self, step_count: int) -> None:
        for _ in range(step_count):
            self._take_step()

    def _take_step(self) -> None:
        predictor = self._get_online_predictor()
        if self._memory is None:
            observation, _ = self.env.reset(seed=self._env_seed)
            self._memory, self._env_seed = create_memory(predictor, observation, self._scheduler, self._rng), None
            self._diagnostics.record_start(observation)
            self._monitor.record_reset(observation)
        memory, self._memory = self._memory, None  # if the step raises, the next call starts a new episode
        local_view = memory.episode_map.get_local_view(memory.episode_map.pose)
        action = self._select_action(memory, predictor)
        observation, reward, terminated, truncated, _ = self.env.step(action + self._first_action)
        reward = _check_reward(reward)
        step = memory.observe(observation)
        self.task.steps += 1
        self._diagnostics.record_step(memory.last_prediction, step)
        if step.is_certain or terminated:
            predictor.learn_dynamics(action, local_view, step, memory.episode_map)
            predictor.learn_reward(action, local_view, step, reward, bool(terminated))
        self._monitor.record_step(action, step.pose[HEADING], memory.episode_map.pose[HEADING], observation)
        if violation := self._monitor.find_violation():
            self.model.tasks[:] = self._list_source_tasks()
            self.set_env(self.env)
            raise ValueError(f"{violation}. This task's steps have been removed from the model")
        self._finish_step(memory, step)
        if not (terminated or truncated):
            self._memory = memory

    def _select_action(self, memory: EpisodeMemory, predictor: ObjectPredictor) -> int:
        return memory.select_action(predictor)

    def _finish_step(self, memory: EpisodeMemory, step: ObservedStep) -> None:
        """Do nothing. Subclasses override this hook, which runs after the model update of each step."""

    def _predict_one(self, observation: Observation, state: Any, deterministic: bool) -> tuple[int, Any]:
        return self._get_policy().predict(observation, state, deterministic)

    def _get_policy(self) -> ObjectPolicy:
        return ObjectPolicy(self._get_predictor(), self.budget, self._predict_rng, self._first_action)

    def _set_source_tasks(self, tasks: Sequence[TaskExperience]) -> None:
        self.model.tasks[:], self.model.interface = [*tasks, self.task], self.interface
        self._online_predictor = self._predictor = None

    def _list_source_tasks(self) -> list[TaskExperience]:
        return [task for task in self.model.tasks if task is not self.task]

    def _get_online_predictor(self) -> OnlineObjectPredictor:
        if not any(task is self.task for task in self.model.tasks):
            self.model.add_task(self.task, self.interface)
        source_steps = self.model.steps - self.steps
        if self._online_predictor is None or self._fitted_source_steps != source_steps:
            self._online_predictor = OnlineObjectPredictor(
                self.interface, self.task, self._list_source_tasks(), self.model.xi, self._has_view
            )
            self._fitted_source_steps = source_steps
        return self._online_predictor

    def _get_predictor(self) -> ObjectPredictor:
        """Return the predictor of `predict`. It is separate from that of `learn`, so evaluation changes no learning."""
        if self._predictor is None or self._fitted_total_steps != self.model.steps:
            self.model.check_interface(self.interface)
            self._predictor = ObjectPredictor(
                self.interface, self.task, self._list_source_tasks(), self.model.xi, self._has_view
            )
            self._fitted_total_steps = self.model.steps
        return self._predictor


def _check_reward(reward: Any) -> float:
    with suppress(TypeError, ValueError):
        if math.isfinite(reward):
            return float(reward)
    raise ValueError(f"the env returned the reward {reward!r}: it must be one finite number, not NaN or infinite")
