"""stable-baselines3 models as agents with state dicts, so that deep and tabular agents can share a library."""

from tasklib_envs.extras import require_extra

with require_extra("sb3"):
    import stable_baselines3  # noqa: F401
    import torch  # noqa: F401

from tasklib_agents.sb3.agent import SB3Agent
from tasklib_agents.sb3.algorithms import ALGORITHMS, warm_start
from tasklib_agents.sb3.state_dicts import state_dict_of

__all__ = ["ALGORITHMS", "SB3Agent", "state_dict_of", "warm_start"]
