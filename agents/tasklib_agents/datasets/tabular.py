"""Adding values and a policy to the transition counts of a tabular task."""

from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from tasklib_agents.base.encoding import TabularEnvEncoder
from tasklib_agents.base.experience_log import ExperienceLog
from tasklib_agents.datasets.user_policy import Decision, UserPolicy
from tasklib_envs.adapters.model_extraction import try_get_model
from tasklib_similarity.data.empirical_mdp import solve_empirical_mdp
from tasklib_similarity.data.state_dicts import DEFAULT_GAMMA
from tasklib_similarity.data.tabular import TabularData


def add_optimal_values(counts: dict[str, Any]) -> dict[str, Any]:
    """Return `counts` with "q", the optimal action values of their empirical MDP, and "gamma"."""
    return counts | {"q": solve_empirical_mdp(TabularData(counts).mdp, DEFAULT_GAMMA).q.copy(), "gamma": DEFAULT_GAMMA}


def describe_tabular_policy(log: ExperienceLog, policy: UserPolicy, decisions: list[Decision]) -> dict[str, Any]:
    """Return "policy", an action for every state, and "policy_agreement" with the `decisions` made in the env."""
    encoder, first_action = log.encoder, int(getattr(log.action_space, "start", 0))
    masks = dict(log.masks)
    if (
        masks
        and policy.accepts_action_masks
        and (mdp := try_get_model(log.env)) is not None
        and mdp.action_mask is not None
    ):
        masks = dict(enumerate(mdp.action_mask.astype(bool))) | masks  # of the states that were not visited
    actions, batch_of_one = np.zeros(encoder.n_rows, np.int64), batch_space(encoder.space)
    for row in range(encoder.n_rows):
        if isinstance(encoder, TabularEnvEncoder):
            observation = encoder.env.observer.encode_states(row)
        else:
            observation = next(iterate(batch_of_one, encoder.decode_observations(np.array([row]))))
        actions[row] = policy.make_decision(observation, masks.get(row)).action - first_action
    matches = [
        actions[encoder.encode_observation(decision.observation)] + first_action == decision.action
        for decision in decisions
    ]
    return {"policy": actions, "policy_agreement": float(np.mean(matches))}
