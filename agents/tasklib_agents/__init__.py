"""Tabular learners, transfer methods, the transition prediction model, and agents that use a task library."""

from collections.abc import Callable

from tasklib_agents.base.base_agent import BaseAgent
from tasklib_agents.base.conformance import check_agent
from tasklib_agents.base.experience_log import ExperienceLog
from tasklib_agents.base.protocols import Agent, Storable, Transferable
from tasklib_agents.base.tabular_agent import TabularAgent
from tasklib_agents.baselines.bayesian_reuse import BayesianPolicyReuse
from tasklib_agents.baselines.policy_improvement import PolicyImprovement
from tasklib_agents.baselines.prql import PRQL
from tasklib_agents.datasets.collect import collect
from tasklib_agents.datasets.logs.conversion import from_log
from tasklib_agents.learners.dyna_q import DynaQ
from tasklib_agents.learners.q_learning import QLearning
from tasklib_agents.learners.sarsa import SARSA
from tasklib_agents.learners.sweeping import PrioritizedSweeping
from tasklib_agents.library.agent import LibraryAgent
from tasklib_agents.objects.agent import ObjectAgent
from tasklib_agents.objects.model import ObjectModel
from tasklib_agents.objects.planner import PlanningBudget
from tasklib_agents.objects.rule_formatter import Names
from tasklib_agents.planners.base import Planner
from tasklib_agents.planners.dynamic_programming import DynamicProgrammingPlanner
from tasklib_agents.source_evaluation.evaluation import evaluate_sources
from tasklib_agents.tpm.agent import TPMAgent
from tasklib_agents.tpm.effects import PAPER_FUNCTIONS, FeatureFunctions
from tasklib_agents.tpm.model import Prediction, TransitionPredictionModel
from tasklib_agents.tpm.similarity import effect_distributions, functional_distance, similar_groups, xi_for_value_error
from tasklib_agents.warm_start.methods import TRANSFER_METHODS, transfer
from tasklib_agents.warm_start.rehearsal import Rehearsal, rehearse

AGENTS: dict[str, Callable[..., BaseAgent]] = {
    "q-learning": QLearning,
    "sarsa": SARSA,
    "dyna-q": DynaQ,
    "prioritized-sweeping": PrioritizedSweeping,
    "tpm": TPMAgent,
    "library": LibraryAgent,
    "prql": PRQL,
    "bayesian-reuse": BayesianPolicyReuse,
    "policy-improvement": PolicyImprovement,
}

__all__ = [
    "AGENTS",
    "PAPER_FUNCTIONS",
    "PRQL",
    "SARSA",
    "TRANSFER_METHODS",
    "Agent",
    "BaseAgent",
    "BayesianPolicyReuse",
    "DynaQ",
    "DynamicProgrammingPlanner",
    "ExperienceLog",
    "FeatureFunctions",
    "LibraryAgent",
    "Names",
    "ObjectAgent",
    "ObjectModel",
    "Planner",
    "PlanningBudget",
    "PolicyImprovement",
    "Prediction",
    "PrioritizedSweeping",
    "QLearning",
    "Rehearsal",
    "Storable",
    "TPMAgent",
    "TabularAgent",
    "Transferable",
    "TransitionPredictionModel",
    "check_agent",
    "collect",
    "effect_distributions",
    "evaluate_sources",
    "from_log",
    "functional_distance",
    "rehearse",
    "similar_groups",
    "transfer",
    "xi_for_value_error",
]
