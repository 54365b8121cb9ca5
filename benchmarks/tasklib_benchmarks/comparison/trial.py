"""One run of a comparison. tasklib wraps the env, so step counts and curves do not rely on the agent."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from tasklib_agents import Agent
from tasklib_benchmarks.comparison.settings import RunBudget
from tasklib_benchmarks.evaluation.evaluators import Evaluation, ModelEvaluator, make_env_and_evaluator
from tasklib_benchmarks.specs.agent_adapters import BudgetExhausted
from tasklib_benchmarks.validation.step_budget import require_steps
from tasklib_envs import Recorder, Task


class ComparisonTrial:
    """A recorded env that evaluates the agent at each checkpoint, and stops it at the end of the budget.

    Attributes:
        checkpoints: the steps at which the agent is evaluated, from 0 to the budget.
        evaluations: the greedy policy's evaluation at each checkpoint so far.
        rewards: the cumulative training reward at each checkpoint so far.
        extra_columns: additional items of the run's row of results.
    """

    def __init__(self, task: Task, seed: int, budget: RunBudget) -> None:
        env, self.evaluator = make_env_and_evaluator(task, seed, budget.gamma, budget.threshold)
        self.env, self.budget, self.seed = Recorder(env), budget, seed
        self.env.requires_reset = True
        evenly_spaced = np.linspace(0, budget.steps, budget.checkpoints + 1)
        self.checkpoints = np.unique(evenly_spaced.round().astype(int)).tolist()
        self.evaluations: list[Evaluation] = []
        self.rewards: list[float] = []
        self.extra_columns: dict[str, object] = {}

    def run(self, agent: Agent, prepare: Callable[[], None] = lambda: None) -> dict[str, object]:
        """Train `agent`, and return its row of results. Steps that `prepare` takes in `env` count toward the budget."""
        env = self.env
        env.next_checkpoint, env.on_checkpoint = 0, lambda: self._evaluate_checkpoint(agent)
        with suppress(BudgetExhausted):
            prepare()
            self.extra_columns["initial_return"] = self.evaluator.compute_return(agent)
            remaining_steps = self.budget.steps - env.steps
            with require_steps(env, remaining_steps):
                agent.learn(remaining_steps)
        final_evaluation, missing_count = (
            self.evaluator.evaluate_agent(agent),
            len(self.checkpoints) - len(self.evaluations),
        )
        self.evaluations += [final_evaluation] * missing_count
        self.rewards += [env.reward] * missing_count
        returns = [evaluation.mean_return for evaluation in self.evaluations]
        return {
            "steps": env.steps,
            "final_return": final_evaluation.mean_return,
            "total_reward": env.reward,
            "regret": self.evaluator.compute_regret(agent),
            "optimum": self.evaluator.model.optimum.total_reward
            if isinstance(self.evaluator, ModelEvaluator)
            else None,
            **self._compute_time_to_threshold(),
            **self.extra_columns,
            "caution": self.evaluator.warning,
            "curve": {"steps": self.checkpoints, "return": returns, "reward": self.rewards},
        }

    def _evaluate_checkpoint(self, agent: Agent) -> int:
        """Evaluate `agent`, and return the step of the next checkpoint."""
        if self.env.steps >= self.budget.steps:
            raise BudgetExhausted
        self.evaluations.append(self.evaluator.evaluate_agent(agent))
        self.rewards.append(self.env.reward)
        return int(self.checkpoints[len(self.evaluations)])

    def _compute_time_to_threshold(self) -> dict[str, object]:
        threshold = self.evaluator.threshold
        if threshold is None:
            return {}
        below_indices = np.flatnonzero([not evaluation.reaches_threshold for evaluation in self.evaluations])
        first_stable_index = below_indices[-1] + 1 if len(below_indices) else 0
        return {
            "threshold": threshold,
            "time_to_threshold": self.checkpoints[min(first_stable_index, len(self.checkpoints) - 1)],
            "censored": bool(first_stable_index == len(self.checkpoints)),
        }
