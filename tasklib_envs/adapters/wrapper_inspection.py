"""Inspection of an env's layers: its wrappers and the unwrapped env."""

from typing import Any

import gymnasium as gym
from gymnasium.wrappers import TimeLimit

from tasklib_envs.adapters.gymnasium_internals import get_max_episode_steps
from tasklib_envs.aliases import Env

DEFAULT_EPISODE_LIMIT = 1000

# Third-party wrappers that do not modify actions, observations or rewards, by package.
_PASSIVE_WRAPPERS = {
    "gymnasium": {
        "HumanRendering",
        "OrderEnforcing",
        "PassiveEnvChecker",
        "RecordEpisodeStatistics",
        "RecordVideo",
        "RenderCollection",
        "TimeLimit",
    },
    "stable_baselines3": {"Monitor"},
}


def list_layers(env: Env) -> list[Any]:
    """Return the wrappers of `env`, outermost first, followed by the unwrapped env."""
    layers = [env]
    while isinstance(env, gym.Wrapper):
        env = env.env
        layers.append(env)
    return layers


def find_outermost_layer(env: Env, layer_class: type) -> Any:
    """Return the outermost layer that is an instance of `layer_class`, or None."""
    return next((layer for layer in list_layers(env) if isinstance(layer, layer_class)), None)


def describe_modifying_layer(env: Env) -> str | None:
    """Describe the outermost wrapper, subclass or patch that may modify `step` or `reset`, or return None."""
    for layer in list_layers(env):
        if overrides_method(layer, "step") or overrides_method(layer, "reset"):
            layer_kind = "wrapper" if isinstance(layer, gym.Wrapper) else "subclass or patched env"
            return f"the {layer_kind} {type(layer).__name__}"
    return None


def has_gymnasium_step(env: Env) -> bool:
    """Return whether the `step` method of the unwrapped `env` is defined in Gymnasium."""
    return type(env).step.__module__.startswith("gymnasium.")


def invalidates_action_masks(env: Env) -> bool:
    """Return whether a wrapper transforms the actions but not `info["action_mask"]`."""
    for layer in list_layers(env)[:-1]:
        if isinstance(layer, gym.ActionWrapper) and type(layer).step is gym.ActionWrapper.step:
            return True
        if overrides_method(layer, "step") and not isinstance(layer, gym.RewardWrapper | gym.ObservationWrapper):
            return False  # this wrapper may supply its own masks
    return False


def overrides_method(layer: Env, method_name: str) -> bool:
    """Return whether `layer` overrides the method `method_name` of the env that it wraps, or of its base class."""
    defining_classes = [
        layer_class for layer_class in type(layer).__mro__ if _implements_method(layer_class, method_name)
    ]
    if not isinstance(layer, gym.Wrapper):
        if not defining_classes:
            return False
        defining_classes.pop()  # the base class defines the original method
    is_patched = method_name in vars(layer)
    return is_patched or not all(map(_is_passive_wrapper, defining_classes))


def _implements_method(layer_class: type, method_name: str) -> bool:
    if layer_class in (gym.Env, gym.Wrapper) or method_name not in vars(layer_class):
        return False
    return not getattr(vars(layer_class)[method_name], "__isabstractmethod__", False)


def _is_passive_wrapper(layer_class: type) -> bool:
    """Return whether `layer_class` is declared passive. A subclass does not inherit `only_watches`."""
    package = layer_class.__module__.partition(".")[0]
    return bool(vars(layer_class).get("only_watches")) or layer_class.__name__ in _PASSIVE_WRAPPERS.get(package, ())


def list_time_limit_wrappers(env: Env) -> list[Any]:
    """Return every `TimeLimit` around `env`. Its spec records only one."""
    return [layer for layer in list_layers(env) if isinstance(layer, TimeLimit)]


def get_episode_limit(task: Any, default: int = DEFAULT_EPISODE_LIMIT) -> int:
    """Return the maximum episode length of `task`, or `default` if it has no time limit."""
    return min((get_max_episode_steps(wrapper) for wrapper in list_time_limit_wrappers(task)), default=default)
