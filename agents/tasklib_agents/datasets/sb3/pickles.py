"""Reading arrays and spaces from pickles without running the code that they name."""

import base64
import io
import pickle
from collections import OrderedDict
from typing import Any

import gymnasium as gym
import numpy as np

_SAFE_GLOBALS = {
    ("collections", "OrderedDict"): OrderedDict,
    ("numpy", "dtype"): np.dtype,
    ("numpy", "ndarray"): np.ndarray,
    # NumPy's pickles name its private functions. These are the same ones, found through the public protocol.
    ("numpy", "_reconstruct"): np.empty(0).__reduce__()[0],
    ("numpy", "_frombuffer"): np.empty(1).__reduce_ex__(5)[0],
    ("numpy", "scalar"): np.float64().__reduce__()[0],
}


class InertObject:
    """The base of a placeholder class for each class or function that a pickle names.

    Attributes:
        qualified_name: the module and name that the pickle gave.
        arguments: those that the pickle called it with.
        state: the instance's pickled attributes.
    """

    qualified_name = ""
    state: Any = None

    def __init__(self, *arguments: object) -> None:
        self.arguments: Any = arguments

    def __call__(self, *arguments: object) -> InertObject:
        return InertObject(*arguments)

    def __setstate__(self, state: object) -> None:
        self.state = state


class InertUnpickler(pickle.Unpickler):
    """Builds builtin containers and arrays, and an `InertObject` for everything else."""

    def find_class(self, module: str, name: str) -> Any:
        safe_global = _SAFE_GLOBALS.get((module.partition(".")[0], name))
        return safe_global or type(name, (InertObject,), {"qualified_name": f"{module}.{name}"})


def load_inert(data: bytes) -> Any:
    """Unpickle `data` with an `InertUnpickler`."""
    return InertUnpickler(io.BytesIO(data)).load()


def decode_setting(value: Any) -> Any:
    """Return one of a model's saved settings, which is either JSON data or a base64 pickle."""
    is_pickled = isinstance(value, dict) and ":serialized:" in value
    return load_inert(base64.b64decode(value[":serialized:"])) if is_pickled else value


def rebuild_space(saved: InertObject) -> gym.Space[Any]:
    """Return the Gymnasium space that equals a pickled space of Gymnasium or Gym."""
    state = saved.state
    match type(saved).__name__:
        case "Box":
            return gym.spaces.Box(state["low"], state["high"], dtype=state["dtype"])
        case "Discrete":
            return gym.spaces.Discrete(int(state["n"]), start=int(state.get("start", 0)))
        case "MultiDiscrete":
            return gym.spaces.MultiDiscrete(state["nvec"])
        case "MultiBinary":
            return gym.spaces.MultiBinary(state["n"])
        case "Dict":
            return gym.spaces.Dict([(key, rebuild_space(part)) for key, part in state["spaces"].items()])
    raise ValueError(f"it records a space of the unsupported class {saved.qualified_name}")
