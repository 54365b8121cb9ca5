"""Reading a model's network, and rescaling its inputs and values."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import FlattenExtractor

from tasklib_agents.datasets.sb3.network import WEIGHTS_PREFIX
from tasklib_envs.arrays import Array
from tasklib_similarity.data.state_dicts import StateDict

type Model = DQN | PPO | A2C | SAC | TD3

BATCH_SIZE = 256


def read_stored_weights(source: StateDict) -> dict[str, torch.Tensor]:
    """Return the network parameters in a state dict, by their torch names."""
    return {
        name.removeprefix(WEIGHTS_PREFIX): torch.tensor(source[name])
        for name in source
        if name.startswith(WEIGHTS_PREFIX)
    }


def has_matching_shapes(model: Model, weights: Mapping[str, torch.Tensor]) -> bool:
    model_weights = model.policy.state_dict()
    return model_weights.keys() == weights.keys() and all(
        model_weights[name].shape == weights[name].shape for name in model_weights
    )


def iterate_batches(items: Array) -> Iterator[Array]:
    for start in range(0, len(items), BATCH_SIZE):
        yield items[start : start + BATCH_SIZE]


def compute_outputs(model: Any, inputs: Array) -> tuple[torch.Tensor, torch.Tensor | None]:
    """Return DQN's action values and None, or an actor-critic's log-probabilities and state values."""
    model.policy.set_training_mode(False)
    tensor = model.policy.obs_to_tensor(inputs)[0]
    if isinstance(model, DQN):
        return model.q_net(tensor), None
    return model.policy.get_distribution(tensor).distribution.logits, model.policy.predict_values(tensor)[:, 0]


@torch.no_grad()
def compute_action_values(model: Model, inputs: Array) -> Array:
    """Return `[n, n_actions]` values. For PPO and A2C, they are V(s) + log π(a|s) − max log π(·|s)."""
    scores, values = compute_outputs(model, inputs)
    q: Array = scores.cpu().numpy().astype(float)
    if values is not None:
        q += values.cpu().numpy()[:, None] - q.max(axis=1, keepdims=True)
    return q


def find_input_layers(model: Any) -> list[torch.nn.Linear]:
    """Return the linear layers that read the observation directly, or none if it is preprocessed first."""
    policy, space = model.policy, model.observation_space
    if policy.features_extractor_class is not FlattenExtractor:
        return []
    if not isinstance(space, spaces.Box) or is_image_space(space):
        return []
    if isinstance(model, DQN):
        return [policy.q_net.q_net[0]]
    if isinstance(model, SAC | TD3):
        actor = [*policy.actor.latent_pi, policy.actor.mu] if isinstance(model, SAC) else policy.actor.mu
        return [actor[0], *(critic[0] for critic in policy.critic.q_networks)]
    hidden = policy.mlp_extractor
    actor, critic = [*hidden.policy_net, policy.action_net], [*hidden.value_net, policy.value_net]
    return [actor[0], critic[0]]


@torch.no_grad()
def absorb_input_scaling(model: Model, scale: Array, shift: Array) -> None:
    """Modify the input layers so that the network's output for `x` is its previous output for `scale * x + shift`."""
    for layer in find_input_layers(model):
        observation_weight = layer.weight[:, : np.size(scale)]  # a critic reads the action after the observation
        weight = observation_weight.cpu().numpy().astype(float)
        layer.bias.add_(torch.tensor(weight @ np.ravel(shift)).to(layer.bias))
        observation_weight.copy_(torch.tensor(weight * np.ravel(scale)))


@torch.no_grad()
def absorb_value_scaling(model: Model, scale: float, shift: float) -> None:
    """Modify the output layers so that each value `v` becomes `scale * v + shift`."""
    for layer in _find_value_layers(model):
        layer.weight.mul_(scale)
        layer.bias.mul_(scale).add_(shift)


def _find_value_layers(model: Any) -> list[Any]:
    if isinstance(model, SAC | TD3):
        return [critic[-1] for critic in model.critic.q_networks]  # type: ignore[index]
    return [model.q_net.q_net[-1] if isinstance(model, DQN) else model.policy.value_net]


def update_target_network(model: Model) -> None:
    if isinstance(model, DQN):
        model.q_net_target.load_state_dict(model.q_net.state_dict())
    if isinstance(model, SAC | TD3):
        model.critic_target.load_state_dict(model.critic.state_dict())
    if isinstance(model, TD3):
        model.actor_target.load_state_dict(model.actor.state_dict())
