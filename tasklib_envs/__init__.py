"""Tasks for transfer learning: tabular MDPs, Gymnasium environments, maps, suites and an exact solver."""

import gymnasium as gym

from tasklib_envs.adapters.model_extraction import as_mdp
from tasklib_envs.adapters.wrapper_inspection import DEFAULT_EPISODE_LIMIT
from tasklib_envs.core.env import TabularEnv
from tasklib_envs.core.features import FeatureSpace
from tasklib_envs.core.mdp import TabularMDP
from tasklib_envs.core.policies import greedy_policy
from tasklib_envs.environments.permutation import relabel
from tasklib_envs.evaluation.episodes import Episode, run_episodes
from tasklib_envs.evaluation.policy_runner import Policy
from tasklib_envs.factories import make_env, make_vec_env
from tasklib_envs.maps import as_layout, parse_map, read_map, to_text
from tasklib_envs.maps.generators import maze, rooms, scattered
from tasklib_envs.maps.layout import Layout
from tasklib_envs.maps.variants import variants
from tasklib_envs.solvers.solver import EpisodeStatistics, Solution, episode_statistics, evaluate, solve
from tasklib_envs.suites.physics import FAMILIES as _PHYSICS_FAMILIES
from tasklib_envs.suites.registry import SUITES, suite
from tasklib_envs.suites.scenario_files import read_scenarios, scenario_tasks
from tasklib_envs.suites.task import Suite, Task, layout_task
from tasklib_envs.wrappers.recorder import Recorder

__all__ = [
    "SUITES",
    "WORLDS",
    "Episode",
    "EpisodeStatistics",
    "FeatureSpace",
    "Layout",
    "Policy",
    "Recorder",
    "Solution",
    "Suite",
    "TabularEnv",
    "TabularMDP",
    "Task",
    "as_layout",
    "as_mdp",
    "episode_statistics",
    "evaluate",
    "greedy_policy",
    "layout_task",
    "make_env",
    "make_vec_env",
    "maze",
    "parse_map",
    "read_map",
    "read_scenarios",
    "relabel",
    "rooms",
    "run_episodes",
    "scattered",
    "scenario_tasks",
    "solve",
    "suite",
    "to_text",
    "variants",
]

# The entry point of each tabular env, by Gymnasium id.
WORLDS = {
    "tasklib/ComplexGrid-v0": "tasklib_envs.environments.complex_grid:ComplexGrid",
    "tasklib/SimpleGrid-v0": "tasklib_envs.environments.simple_grid:SimpleGrid",
    "tasklib/SimpleGrid-v1": "tasklib_envs.environments.simple_grid:SimpleGrid",
    "tasklib/StickyRoom-v0": "tasklib_envs.environments.sticky_room:StickyRoom",
}
_DEFAULT_KWARGS = {"tasklib/SimpleGrid-v1": {"collision_reward": None}}

for _env_id, _entry_point in WORLDS.items():
    # The envs validate actions and call order themselves, which is faster than Gymnasium's two wrappers.
    gym.register(
        _env_id,
        _entry_point,
        vector_entry_point=f"tasklib_envs.vector:{_entry_point.partition(':')[2]}",
        kwargs=_DEFAULT_KWARGS.get(_env_id, {}),
        max_episode_steps=DEFAULT_EPISODE_LIMIT,
        order_enforce=False,
        disable_env_checker=True,
    )
gym.register(
    "tasklib/Relabelled-v0",
    "tasklib_envs.environments.permutation:Relabelled",
    max_episode_steps=DEFAULT_EPISODE_LIMIT,
    order_enforce=False,
    disable_env_checker=True,
)
for _family in _PHYSICS_FAMILIES.values():
    gym.register(
        f"tasklib/{_family.env_name}-v0",
        f"tasklib_envs.environments.classic_control:{_family.env_name}",
        max_episode_steps=_family.episode_limit,
        disable_env_checker=True,  # after a first reset that raises, the checker makes `step` raise TypeError
    )
