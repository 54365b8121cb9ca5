"""Tabulating an agent's action in every state of a model."""

import numpy as np

from tasklib_benchmarks.evaluation.state_indices import get_first_value, get_observations
from tasklib_benchmarks.specs.agent_adapters import supports_batch_prediction
from tasklib_envs import TabularMDP
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_envs.core.seeding import seed_global_generators
from tasklib_envs.evaluation.policy_runner import PolicyRunner
from tasklib_envs.solvers.graph_search import find_reachable_states

_BATCH_SIZE = 256
_REPEATED_PREDICTIONS = 100


def tabulate_policy(agent: object, env: Env, mdp: TabularMDP, masks: Array | None) -> Array | None:
    """Return the agent's action index in each state, or None if its action is not a function of the state alone.

    The result is None if `predict` returns a recurrent state, or different actions for one state within an episode.

    Raises:
        ValueError: if `predict` returns an action outside the action space.
    """
    runner, states = PolicyRunner(agent), np.arange(mdp.n_states)
    is_batched = masks is None and supports_batch_prediction(agent)

    def predict_actions(indices: Array | int) -> Array:
        action = runner.select_action(get_observations(env, indices), None if masks is None else masks[indices])
        return np.ravel(action) - get_first_value(env.action_space)

    with seed_global_generators(0):
        predictions = []
        for indices in np.array_split(states, len(states) // _BATCH_SIZE + 1) if is_batched else states.tolist():
            runner.reset()
            predictions.append(predict_actions(indices))
            if runner.state is not None:
                return None
        actions = np.concatenate(predictions)
        is_valid = actions.shape == states.shape and actions.dtype.kind in "iu"
        if not is_valid or actions.min() < 0 or actions.max() >= mdp.n_actions:
            raise ValueError(f"predict returned an action that is not in {env.action_space}")
        if is_batched:  # These agents are deterministic, and keep no state between calls.
            return actions
        executable = (actions[:, None] == np.arange(mdp.n_actions)) | (mdp.slip > 0)
        reachable_states = states[find_reachable_states(mdp, executable)[0]]
        sequence = np.random.default_rng(0).choice(reachable_states, _REPEATED_PREDICTIONS)
        runner.reset()
        is_repeatable = all(predict_actions(state)[0] == actions[state] for state in sequence.tolist())
    return actions if is_repeatable and runner.state is None else None
