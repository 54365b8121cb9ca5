"""Creating MiniGrid envs, and evaluating an agent on new layouts."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from tasklib_agents import Names
from tasklib_envs.aliases import Env
from tasklib_envs.core.seeding import SEED_LIMIT
from tasklib_envs.evaluation.episodes import iterate_steps
from tasklib_envs.evaluation.policy_runner import Policy
from tasklib_envs.extras import require_extra

SUCCESS_THRESHOLD = 0.9
_EVALUATION_STREAM = 1  # separates the layout seeds from those that an agent derives from the same seed


def make_minigrid(name: str, **options: Any) -> Env:
    """Create the env with the id `MiniGrid-{name}`."""
    with require_extra("minigrid"):
        import minigrid  # noqa: F401 (registers its envs)
    return gym.make(f"MiniGrid-{name}", **options)


def get_minigrid_names() -> Names:
    """Return the names of MiniGrid's actions and cell codes, for printing rules."""
    from minigrid.core.actions import Actions
    from minigrid.core.constants import IDX_TO_COLOR, IDX_TO_OBJECT, STATE_TO_IDX

    states = {code: name for name, code in STATE_TO_IDX.items()}
    return Names([action.name for action in Actions], {"type": IDX_TO_OBJECT, "colour": IDX_TO_COLOR, "state": states})


def iterate_rewards(agent: Policy, env: Env, layout_seed: int) -> Iterator[float]:
    """Reset `env`, and return an iterator that steps through one episode and yields each reward."""
    return (reward for reward, _terminated, _truncated in iterate_steps(env, agent, layout_seed))


def iterate_successes(agent: Policy, env: Env, layout_count: int, seed: int) -> Iterator[bool]:
    """Yield, for each layout, whether the episode's last reward is positive."""
    for layout_seed in (
        np.random.default_rng([seed, _EVALUATION_STREAM]).integers(SEED_LIMIT, size=layout_count).tolist()
    ):
        *_, last_reward = iterate_rewards(agent, env, layout_seed)
        yield last_reward > 0


def measure_success_rate(agent: Policy, env: Env, layout_count: int, seed: int) -> float:
    return sum(iterate_successes(agent, env, layout_count, seed)) / layout_count


def reaches_success_threshold(agent: Policy, env: Env, layout_count: int, seed: int) -> bool:
    """Return whether the success rate reaches `SUCCESS_THRESHOLD`. Stop early once it cannot."""
    failure_count = 0
    for is_success in iterate_successes(agent, env, layout_count, seed):
        failure_count += not is_success
        if (layout_count - failure_count) / layout_count < SUCCESS_THRESHOLD:
            return False
    return True
