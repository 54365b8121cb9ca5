"""A stable-baselines3 policy as a `Network`."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.torch_layers import FlattenExtractor
from torch import nn

from tasklib_envs.arrays import Array
from tasklib_similarity.data.network import ACTIVATIONS, DEFAULT_CLIP_MEAN, Network, build_input_scaling

WEIGHTS_PREFIX = "weights."  # the prefix of the state dict keys of a model's parameters
# The submodules that lead from an observation to an action. The first entry that a policy has applies.
_ACTOR_MODULES = (
    ("q_net.q_net",),  # DQN
    ("quantile_net.quantile_net",),  # QR-DQN
    ("mlp_extractor.policy_net", "action_net"),  # PPO, A2C, TRPO, MaskablePPO
    ("actor.latent_pi", "actor.mu"),  # SAC, TQC, CrossQ
    ("actor.mu",),  # TD3, DDPG
    ("action_net",),  # ARS
)
_AFFINE_MODULES = ("BatchNorm1d", "BatchRenorm1d", "Dropout")  # in evaluation mode


def copy_weights(policy: nn.Module) -> dict[str, Array]:
    """Return all parameters of `policy`, under their keys in a state dict."""
    return {WEIGHTS_PREFIX + name: values.cpu().numpy().copy() for name, values in policy.state_dict().items()}


@torch.no_grad()
def convert_to_network(policy: Any, scaling: Array | None) -> Network | None:
    """Return the deterministic policy, or None if it is not a multilayer perceptron on a Box.

    The result is a candidate. Compare its actions with the policy's, since a subclass may compute anything.

    Args:
        policy: a model's `.policy`.
        scaling: the normalization of its observations, as `Network.scaling`.
    """
    submodules = dict(policy.named_modules())
    names = next((names for names in _ACTOR_MODULES if all(name in submodules for name in names)), None)
    has_box_observations = isinstance(policy.observation_space, gym.spaces.Box)
    if names is None or not has_box_observations or policy.features_extractor_class is not FlattenExtractor:
        return None
    policy.set_training_mode(False)
    modules = [module for name in names for module in _flatten_modules(submodules[name])]
    output, bounds, clip_mean = "argmax", np.zeros((2, 0)), DEFAULT_CLIP_MEAN
    if isinstance(actions := policy.action_space, gym.spaces.Box):
        output = "tanh" if policy.squash_output else "clip"
        bounds = np.array([actions.low.ravel(), actions.high.ravel()], float)
        if isinstance(modules[-1], nn.Hardtanh):
            output, clip_mean = "clipped tanh", float(modules[-1].max_val)
        if isinstance(modules[-1], nn.Hardtanh | nn.Tanh):
            modules.pop()
    if (parsed := _read_layers(modules)) is None:
        return None
    layers, activation = parsed
    if quantile_count := getattr(policy, "n_quantiles", 0) * (output == "argmax"):  # QR-DQN acts on the quantiles' mean
        weights, biases = layers[-1]
        layers[-1] = (
            weights.reshape(len(weights), quantile_count, -1).mean(1),
            biases.reshape(quantile_count, -1).mean(0),
        )
    scaling = build_input_scaling(len(layers[0][0])) if scaling is None else scaling
    return Network(tuple(layers), activation, output, bounds, scaling, clip_mean)


def _flatten_modules(module: nn.Module) -> Iterator[nn.Module]:
    if isinstance(module, nn.Sequential):
        for child in module:
            yield from _flatten_modules(child)
    else:
        yield module


def _read_layers(modules: list[nn.Module]) -> tuple[list[tuple[Array, Array]], str] | None:
    """Return the linear layers and their one activation, or None. Affine modules are folded into the next layer."""
    layers, activations = [], []
    pending: list[nn.Module] = []
    for module in modules:
        if isinstance(module, nn.Linear):
            shift, unit = nn.Sequential(*pending)(
                torch.arange(2).to(module.weight)[:, None].expand(2, module.in_features)
            )
            weights, biases = module.weight.T * (unit - shift)[:, None], module(shift)
            layers.append((weights.float().cpu().numpy().copy(), biases.float().cpu().numpy()))
            pending = []
        elif type(module).__name__ in _AFFINE_MODULES:
            pending.append(module)
        else:
            activations.append(type(module).__name__.lower())
    if len(activations) != len(layers) - 1 or len(set(activations)) > 1 or not set(activations) <= ACTIVATIONS.keys():
        return None
    return layers, activations[0] if activations else "identity"
