"""Initializing a model from a continuous task's state dict, by copying its weights or imitating its policy."""

import warnings
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from stable_baselines3 import SAC, TD3
from torch.nn.functional import mse_loss

from tasklib_agents.datasets.network_policy import MIN_AGREEMENT, measure_agreement
from tasklib_agents.sb3 import networks
from tasklib_agents.sb3.continuous import predict_actions, to_network_inputs
from tasklib_agents.sb3.distillation import DistillationTargets, distill_policy, smooth_probabilities
from tasklib_agents.sb3.normalization import Scaling, convert_scaling, fit_scaling, initialize_statistics
from tasklib_agents.sb3.supervised_fit import Standardizer, fit_networks
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_similarity.data.continuous import ContinuousData
from tasklib_similarity.data.continuous_spaces import ContinuousSpaces
from tasklib_similarity.data.state_dicts import StateDict, describe_space
from tasklib_similarity.data.task_kind import TaskKind, detect_env_kind
from tasklib_similarity.dynamics.continuous.values import PolicyValues, get_policy_values

_SAMPLE_SIZE = 4000  # the states on which copied weights are checked, or a network is fitted
_TARGET_AGREEMENT = 0.98  # the fraction of the source's actions that a copy or a fit must reproduce
_GRADIENT_STEPS = 1500
_SOURCE_ACTION_FRACTION = 0.5  # of the actions that a critic is fitted to. The others are random.
_LOG_STD = -1.5  # of SAC's actions, before they are squashed
_MAX_ENTROPY_COEFFICIENT = 0.05  # SAC's initial value of 1 would soon randomize the transferred policy


def initialize_from_continuous(model: Any, env: Env, source: StateDict, rng: np.random.Generator) -> None:
    """Initialize `model` from `source`. `env` is the model's task, with raw observations."""
    source_data, source_space = ContinuousData(source), describe_space(source["space"])
    if detect_env_kind(env) is not TaskKind.CONTINUOUS:
        raise ValueError(f"the state spaces differ: {env.observation_space} against {source_space}")
    if (spaces := ContinuousSpaces.from_spaces(env.observation_space, env.action_space)).description != source["space"]:
        raise ValueError(f"the state spaces differ: {describe_space(spaces.description)} against {source_space}")
    if (network := source_data.policy) is None:
        raise ValueError("the source has only random steps, and no policy to start from")
    states = source_data.steps.subsample(_SAMPLE_SIZE).observations
    if len(states):
        initialize_statistics(model, fit_scaling(states.reshape(-1, *model.observation_space.shape)))
    else:
        mean, deviation, _ = network.scaling
        states = rng.normal(mean, deviation, (_SAMPLE_SIZE, len(mean)))

    def measure_model_agreement() -> float:
        return measure_agreement(network, spaces, states, predict_actions(model, states))

    initial_weights = deepcopy(model.policy.state_dict())
    if not (_load_weights(model, source, network.scaling) and measure_model_agreement() >= _TARGET_AGREEMENT):
        model.policy.load_state_dict(initial_weights)
        values, actions = get_policy_values(source_data, model.gamma), spaces.clip_actions(network(states))
        if spaces.n_discrete_actions:
            _imitate_discrete_actions(model, states, actions, values, rng)
        else:
            _imitate_box_actions(model, spaces, states, actions, values, rng)
            if (fraction := measure_model_agreement()) < MIN_AGREEMENT:
                warnings.warn(f"the network fits only {fraction:.0%} of the source's actions closely", stacklevel=3)
    if isinstance(model, SAC) and model.log_ent_coef is not None:
        model.log_ent_coef.data.clamp_(max=np.log(_MAX_ENTROPY_COEFFICIENT))
    networks.update_target_network(model)


def _load_weights(model: Any, source: StateDict, scaling: Array) -> bool:
    weights = networks.read_stored_weights(source)
    if not networks.has_matching_shapes(model, weights):
        return False
    model.policy.load_state_dict(weights)
    mean, deviation, _ = scaling.reshape(-1, *model.observation_space.shape)
    return convert_scaling(model, Scaling(mean, deviation))


def _imitate_discrete_actions(
    model: Any, states: Array, actions: Array, values: PolicyValues, rng: np.random.Generator
) -> None:
    one_hot = np.eye(model.action_space.n)[actions]
    q = np.column_stack(
        [values.predict_action_values(states, np.full(len(states), action)) for action in range(model.action_space.n)]
    )
    targets = DistillationTargets(np.arange(len(states)), q, actions, smooth_probabilities(one_hot), one_hot > 0)
    observations = states.reshape(-1, *model.observation_space.shape)
    distill_policy(model, targets, lambda rows: observations[rows], rng, _TARGET_AGREEMENT)


def _imitate_box_actions(
    model: Any, spaces: ContinuousSpaces, states: Array, actions: Array, values: PolicyValues, rng: np.random.Generator
) -> None:
    """Fit the actor, and also the critic, since the first updates from a random critic would undo the actor's fit."""
    inputs = to_network_inputs(model, states)
    has_action_values = isinstance(model, SAC | TD3)
    critic_actions = np.where(
        rng.random((len(states), 1)) < _SOURCE_ACTION_FRACTION, actions, spaces.sample_actions(len(states), rng)
    )
    value_targets = (
        values.predict_action_values(states, critic_actions)
        if has_action_values
        else values.predict_state_values(states)
    )
    standardizer = Standardizer.from_data(model, lambda: inputs, value_targets)
    arrays = (
        standardizer.standardize_inputs(inputs),
        spaces.encode_actions(actions),
        spaces.encode_actions(critic_actions),
        standardizer.standardize_values(value_targets[:, None]),
    )
    columns = [torch.tensor(array, dtype=torch.float32, device=model.device) for array in arrays]

    def compute_batch_loss() -> torch.Tensor:
        batch = rng.integers(len(states), size=networks.BATCH_SIZE // 2)
        return _compute_loss(model, *(column[batch] for column in columns))

    fit_networks(model, standardizer, compute_batch_loss, _GRADIENT_STEPS)


def _compute_loss(
    model: Any,
    inputs: torch.Tensor,
    expected_actions: torch.Tensor,
    critic_actions: torch.Tensor,
    value_targets: torch.Tensor,
) -> torch.Tensor:
    """Return the loss of the actor and the critic. Actions are scaled to the range from −1 to 1."""
    if not isinstance(model, SAC | TD3):
        actions, values, _ = model.policy(inputs, deterministic=True)
        if not model.policy.squash_output:
            low, high = (torch.tensor(bound).to(actions) for bound in (model.action_space.low, model.action_space.high))
            actions = 2 * (actions - low) / (high - low) - 1
        return mse_loss(actions.flatten(1), expected_actions) + mse_loss(values, value_targets)
    loss = torch.stack([mse_loss(values, value_targets) for values in model.critic(inputs, critic_actions)]).mean()
    if isinstance(model, TD3):
        return loss + mse_loss(model.actor(inputs), expected_actions)
    means, log_stds, _ = model.actor.get_action_dist_params(inputs)
    if not model.use_sde:
        loss = loss + (log_stds - _LOG_STD).square().mean()
    return loss + mse_loss(means.tanh(), expected_actions)
