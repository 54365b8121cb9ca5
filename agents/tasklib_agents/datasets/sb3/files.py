"""Rebuilding the policy of a stable-baselines3 file with the library's own classes, without unpickling code."""

import importlib
import inspect
import math
from itertools import pairwise
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.policies import BasePolicy

from tasklib_agents.datasets.sb3.archive import check_size, read_archive
from tasklib_agents.datasets.sb3.internals import TRAINING_OBSERVATION_KEYS
from tasklib_agents.datasets.sb3.pickles import InertObject, decode_setting, load_inert, rebuild_space
from tasklib_agents.datasets.sb3.policy import SB3Policy
from tasklib_agents.datasets.sb3.training_observations import TrainingObservations
from tasklib_envs.arrays import Array
from tasklib_envs.extras import require_extra
from tasklib_envs.files import PathLike
from tasklib_similarity.data.network import build_input_scaling

_POLICY_MODULES = {
    "stable_baselines3.common.policies": False,  # whether its algorithms are off-policy
    "stable_baselines3.dqn.policies": True,
    "stable_baselines3.sac.policies": True,
    "stable_baselines3.td3.policies": True,
    "sb3_contrib.ars.policies": False,
    "sb3_contrib.common.maskable.policies": False,
    "sb3_contrib.crossq.policies": True,
    "sb3_contrib.qrdqn.policies": True,
    "sb3_contrib.tqc.policies": True,
}
_LAYER_MODULES = ("torch.nn.modules.activation", "torch.nn.modules.linear", "stable_baselines3.common.torch_layers")
_TRAINING_OPTIONS = ("optimizer_class", "optimizer_kwargs", "device", "ortho_init")
_MAX_LAYER_COUNT = 100  # in one list of layer widths, and the largest number of critics
_COLLECT_ADVICE = "Load it yourself, and pass it to collect"
_FILE_ADVICE = {
    "statistics": "pass the file that VecNormalize.save wrote as --vec-normalize",
    "raw": "pass --raw-observations",
}


def read_sb3_policy(path: PathLike, vec_normalize: PathLike | None = None, raw_observations: bool = False) -> SB3Policy:
    """Return the policy in a model's .zip file. No code from either file is run.

    Args:
        vec_normalize: the file that `VecNormalize.save` wrote, if the model was trained under one.
        raw_observations: asserts that the model was trained on the task's own observations, whatever bounds and
            signs of normalization its file records.

    Raises:
        ValueError: a file is damaged or too large, or the policy is recurrent or has classes of its own.
    """
    try:
        settings, tensors = read_archive(Path(path))
        saved_space = decode_setting(settings["observation_space"])
        policy_class = _import_policy_class(settings["policy_class"])
        policy = _build_policy(policy_class, rebuild_space(saved_space), settings, tensors)
        last_observation, original = (decode_setting(settings.get(key)) for key in TRAINING_OBSERVATION_KEYS)
        observations = TrainingObservations(last_observation, original, _POLICY_MODULES[policy_class.__module__])
    except OSError, ModuleNotFoundError:
        raise
    except Exception as error:  # damage surfaces as almost any exception from zipfile, json, pickle or torch
        raise ValueError(f"cannot read {path} as a stable-baselines3 model: {error}") from error
    scaling = None if vec_normalize is None else _read_scaling(Path(vec_normalize), policy.observation_space)
    if scaling is not None and observations.last_observation is not None and observations.original is None:
        raise ValueError(f"{path} was not trained under VecNormalize: omit --vec-normalize")
    # Gym declared no bounds for some envs that have them in Gymnasium, and its wrappers never changed the bounds.
    is_from_gym = saved_space.qualified_name.startswith("gym.")
    return SB3Policy(
        policy,
        policy,
        scaling,
        None if raw_observations or vec_normalize is not None else observations,
        checks_observation_bounds=not raw_observations,
        may_lack_bounds=is_from_gym,
        advice=_FILE_ADVICE,
    )


def _import_policy_class(setting: dict[str, Any]) -> type[BasePolicy]:
    module = setting.get("__module__")
    if module == "sb3_contrib.common.recurrent.policies":
        raise ValueError("its policy is recurrent, and a library stores only policies without memory")
    if module not in _POLICY_MODULES:
        raise ValueError(f"it has a policy class of its own, from {module}. {_COLLECT_ADVICE}")
    with require_extra("sb3"):
        policy_class = getattr(importlib.import_module(module), decode_setting(setting).__name__)
    if not issubclass(policy_class, BasePolicy):
        raise ValueError(f"{policy_class.__name__} is not a policy class")
    return policy_class  # type: ignore[no-any-return]


def _build_policy(
    policy_class: type[BasePolicy],
    observation_space: gym.Space[Any],
    settings: dict[str, Any],
    tensors: dict[str, torch.Tensor],
) -> BasePolicy:
    options = _read_policy_options(settings.get("policy_kwargs") or {})
    action_space = rebuild_space(decode_setting(settings["action_space"]))
    _check_network_size(options, gym.spaces.flatdim(observation_space), gym.spaces.flatdim(action_space), tensors)
    parameters = inspect.signature(policy_class).parameters
    inferred = {"use_sde": settings.get("use_sde", False), "lr_schedule": lambda _: 0.0, "ortho_init": False}
    options = {name: value for name, value in inferred.items() if name in parameters} | options
    if unknown := options.keys() - parameters.keys():
        raise ValueError(f"its policy option {unknown.pop()} does not exist in the installed stable-baselines3")
    with torch.random.fork_rng(devices=[]):
        policy = policy_class(observation_space, action_space, **options)
    saved_names = {name: _find_saved_name(name, tensors) for name in policy.state_dict()}
    if unused := sorted(tensors.keys() - saved_names.values()):
        raise ValueError(f"its parameter {unused[0]} has no counterpart in the installed stable-baselines3")
    policy.load_state_dict({name: tensors[saved_name] for name, saved_name in saved_names.items()})
    return policy


def _find_saved_name(name: str, tensors: dict[str, torch.Tensor]) -> str:
    """Return the key of a parameter in `tensors`, which may have the form of a version before 1.7.

    Those versions listed a shared feature extractor once, and ARS's linear policy was not a `Sequential`.
    """
    candidates = name, name.removeprefix("pi_").removeprefix("vf_"), name.replace("action_net.0.", "action_net.")
    if (saved_name := next((candidate for candidate in candidates if candidate in tensors), None)) is None:
        raise ValueError(f"it lacks the parameter {name}")
    return saved_name


def _read_policy_options(saved: dict[str, Any]) -> dict[str, Any]:
    options = {}
    for name, value in decode_setting(saved).items():
        if name in _TRAINING_OPTIONS or (name == "sde_net_arch" and value is None):
            continue
        if isinstance(value, InertObject) or (isinstance(value, type) and issubclass(value, InertObject)):
            module, _, class_name = value.qualified_name.rpartition(".")
            if module not in _LAYER_MODULES or not isinstance(value, type):
                kind = "feature extractor" if name == "features_extractor_class" else name
                raise ValueError(f"it has a {kind} of its own, {saved[name]}. {_COLLECT_ADVICE}")
            value = getattr(importlib.import_module(module), class_name)
            if not issubclass(value, torch.nn.Module):
                raise ValueError(f"its {name}, {class_name}, is not a torch module")
        options[name] = value
    layers = options.get("net_arch")
    if isinstance(layers, list) and layers and isinstance(layers[-1], dict):  # the form before version 1.8
        if len(layers) > 1:
            raise ValueError("its actor and critic share layers, which stable-baselines3 dropped in version 1.8")
        options["net_arch"] = layers[0]
    return options


def _check_network_size(
    options: dict[str, Any], input_size: int, output_size: int, tensors: dict[str, torch.Tensor]
) -> None:
    """Refuse options that describe a larger network than the file holds, before that network is allocated."""
    layers = options.get("net_arch") or []
    all_widths = list(layers.values()) if isinstance(layers, dict) else [layers]
    copy_count = options.get("n_critics", 1)
    extractor_sizes = [size for size in (options.get("features_extractor_kwargs") or {}).values() if type(size) is int]
    hidden_count = max(sum(a * b for a, b in pairwise(widths)) for widths in all_widths)
    max_dimension = max((max(tensor.shape, default=1) for tensor in tensors.values()), default=0)
    sizes = [*(width for widths in all_widths for width in widths), *extractor_sizes, options.get("n_quantiles", 1)]
    is_too_deep = max(copy_count, *map(len, all_widths)) > _MAX_LAYER_COUNT
    if is_too_deep or max(sizes) > max_dimension or hidden_count > sum(tensor.numel() for tensor in tensors.values()):
        raise ValueError("its policy options describe a larger network than its parameters")
    if "features_extractor_class" not in options and not any("cnn" in name for name in tensors):
        check_size(4 * copy_count * (hidden_count + max(sizes) * (input_size + output_size)))


def _read_scaling(path: Path, space: gym.Space[Any]) -> Array | None:
    check_size(path.stat().st_size)
    try:
        saved = load_inert(path.read_bytes()).state
        if not saved["norm_obs"]:
            return None
        mean, variance = (np.asarray(saved["obs_rms"].state[name], float) for name in ("mean", "var"))
        deviation, limit = np.sqrt(variance + saved["epsilon"]), float(saved["clip_obs"])
    except Exception as error:  # a damaged pickle can raise almost anything
        raise ValueError(f"{path} is not a file that VecNormalize.save wrote for Box observations") from error
    if mean.size != (size := math.prod(space.shape or ())):
        raise ValueError(f"{path} normalizes {mean.size} numbers, but the model's observations have {size}")
    return build_input_scaling(size, mean, deviation, limit)
