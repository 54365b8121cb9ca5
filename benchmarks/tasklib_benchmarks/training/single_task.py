"""Training one agent on one task."""

from tasklib_agents import Agent
from tasklib_benchmarks.evaluation.evaluators import Evaluator, make_env_and_evaluator
from tasklib_benchmarks.specs.agent_adapters import as_storable
from tasklib_benchmarks.specs.agents import create_agent
from tasklib_benchmarks.specs.plugins import Plugin
from tasklib_benchmarks.validation.step_budget import require_steps
from tasklib_envs import Recorder, Task
from tasklib_envs.aliases import Env
from tasklib_envs.core.seeding import seed_global_generators


def train_agent(
    task: Task, agent: Plugin, steps: int, seed: int, *, require_state_dict: bool = False
) -> tuple[Agent, Env, Evaluator]:
    """Train a new agent from scratch, and return it with its env and the task's evaluator.

    With `require_state_dict`, an agent that cannot be saved raises an error before it trains.
    """
    env, evaluator = make_env_and_evaluator(task, seed)
    recorder = Recorder(env)
    with seed_global_generators(seed):
        learner = create_agent(agent, recorder, seed)
        if require_state_dict:
            as_storable(learner, agent.label)
        with require_steps(recorder, steps):
            learner.learn(steps)
    return learner, env, evaluator
