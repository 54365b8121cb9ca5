"""Type aliases for Gymnasium's types."""

from typing import Any

import gymnasium as gym

type Env = gym.Env[Any, Any]
type Info = dict[str, Any]  # the info dict of `reset` and `step`
