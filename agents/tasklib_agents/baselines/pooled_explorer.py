"""A minimal baseline that plans in the pooled models of a few sources."""

from collections import Counter, deque
from functools import cached_property
from typing import Any

import numpy as np

from tasklib_agents.base.base_agent import Trainable
from tasklib_agents.base.encoding import create_encoder
from tasklib_agents.base.experience import build_state_space
from tasklib_envs import solve
from tasklib_envs.aliases import Env, Info
from tasklib_envs.arrays import Array
from tasklib_envs.core.seeding import reset_with_seed
from tasklib_similarity.data.columns import NEXT_STATE, STATE, TERMINATED
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.task_map import DEFAULT_TASK_MAP
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.dynamics.tabular.count_pooling import pool_transitions
from tasklib_similarity.sources import Sources, as_library

_COLLISIONS_TO_BLOCK = 2  # a single collision could be a slip into another wall
_TOLERANCE = 1e-6
_RANDOM_STEP_COUNT = 100  # random steps between a search that finds no unvisited location and the next search


class PooledExplorer(Trainable):
    """Pools random sources' counts, visits the nearest unvisited location, and solves the model on reaching a goal.

    It is a baseline for experiments. It learns only terminal states and walls from the target, and cannot be saved.

    Args:
        n_sources: the number of sources to pool.
        learns_walls: whether to assume that a move succeeds if it does in any source, and to block each location that
            the agent collides with.
        thorough: whether to visit every location even after reaching a goal.
    """

    def __init__(
        self,
        env: Env,
        library: Sources,
        seed: int = 0,
        *,
        n_sources: int = 2,
        learns_walls: bool = False,
        thorough: bool = False,
    ) -> None:
        self.env, self.encoder, self.rng = env, create_encoder(env), np.random.default_rng(seed)
        self.learns_walls, self.thorough = learns_walls, thorough
        sources = as_library(library)
        source_names = self.rng.permutation(list(sources))[:n_sources].tolist()
        space = build_state_space(self.encoder, int(env.action_space.n))  # type: ignore[attr-defined]
        source_data = [DEFAULT_TASK_MAP.map_source(space, TabularData(sources[name])) for name in source_names]
        self.pooled = _pool_transitions(source_data, prefer_moves=learns_walls)
        self.modal_next_states: list[list[int]] = self.pooled.modal_next_states.tolist()
        features = self.encoder.decode_features(np.arange(self.encoder.n_rows))
        columns = list(self.encoder.feature_space.place) or slice(None)
        self.locations: list[int] = np.unique(features[:, columns], axis=0, return_inverse=True)[1].tolist()
        self.visited_locations: set[int] = set()
        self.collision_counts: Counter[int] = Counter()
        self.collision_reward = 0.0
        self.terminal_rewards: dict[int, float] = {}  # by location
        self.route: dict[int, int] = {}
        self.is_searching, self.random_steps_left, self.steps = True, 0, 0
        masks = [source.action_mask for source in source_data if source.action_mask is not None]
        self.action_mask = np.any(masks, axis=0) if masks else np.ones(self.pooled.shape, bool)
        self.action_mask[~self.action_mask.any(axis=1)] = True
        self.state = self._observe_state(*reset_with_seed(env, seed))

    def take_steps(self, step_count: int) -> None:
        for _ in range(step_count):
            self.steps += 1
            self.visited_locations.add(self.locations[self.state])
            action = self._select_action()
            observation, reward, terminated, truncated, info = self.env.step(action)
            next_state = self._observe_state(observation, info)
            self._learn_from_step(action, next_state, float(reward), terminated)
            if terminated and info.get("is_success", float(reward) > 0) and not self.thorough:
                self.is_searching = False
            self.state = self._observe_state(*self.env.reset()) if terminated or truncated else next_state

    def predict(self, observation: Any, deterministic: bool = True) -> tuple[Any, None]:
        actions = self.policy[self.encoder.encode_batch(observation)]
        return (actions if self.encoder.is_batch(observation) else actions[0]), None

    @cached_property
    def policy(self) -> Array:
        """The optimal policy of the pooled model, with the terminal states and walls observed in the target."""
        observed = self.pooled.transitions
        rows, rewards, locations = (
            observed.rows.copy(),
            observed.rewards.copy(),
            np.array(self.locations)[observed.next_state],
        )
        for location, reward in self.terminal_rewards.items():
            rows[locations == location, TERMINATED], rewards[locations == location] = True, reward
        is_blocked = np.isin(locations, [location for location in self.collision_counts if self._is_blocked(location)])
        rows[is_blocked, NEXT_STATE], rewards[is_blocked] = rows[is_blocked, STATE], self.collision_reward
        corrected_model = Transitions(rows, observed.counts, rewards).state_dict() | {
            "action_mask": self.action_mask.copy()
        }
        return solve(TabularData({**self.pooled.state, **corrected_model}).mdp, tolerance=_TOLERANCE).policy

    def _invalidate_policy(self) -> None:
        vars(self).pop("policy", None)

    def _observe_state(self, observation: Any, info: Info) -> int:
        """Return the state index of `observation`. The target's action mask replaces that of the sources."""
        state, mask = self.encoder.encode_observation(observation), info.get("action_mask")
        if mask is not None and np.any(mask) and (self.action_mask[state] != mask).any():
            self.action_mask[state], self.route = mask, {}
            self._invalidate_policy()
        return state

    def _select_action(self) -> int:
        self.random_steps_left = max(self.random_steps_left - 1, 0)
        is_unknown = max(self.modal_next_states[self.state]) < 0  # no source has a transition from this state
        if self.is_searching and not self.random_steps_left and self.state not in self.route:
            self.route = self._find_route_to_unvisited()
            if not self.route and not is_unknown:  # the pooled model reaches no unvisited location
                self.random_steps_left = _RANDOM_STEP_COUNT
                self.is_searching = not self.terminal_rewards
        if self.is_searching and self.route:
            return self.route.pop(self.state)
        if self.is_searching or is_unknown:
            return int(self.rng.choice(np.flatnonzero(self.action_mask[self.state])))
        return int(self.policy[self.state])

    def _learn_from_step(self, action: int, next_state: int, reward: float, terminated: bool) -> None:
        location, expected_state = self.locations[next_state], self.modal_next_states[self.state][action]
        has_changed = terminated and location not in self.terminal_rewards
        has_changed |= self._is_blocked(location)
        self.visited_locations.add(location)
        if terminated:
            self.terminal_rewards[location] = reward
        if self.learns_walls and next_state == self.state and expected_state >= 0:
            wall = self.locations[expected_state]
            self.collision_counts[wall] += 1
            if self._is_blocked(wall):
                has_changed, self.collision_reward = (
                    has_changed or self.collision_counts[wall] == _COLLISIONS_TO_BLOCK,
                    reward,
                )
        if has_changed:
            self._invalidate_policy()
        if has_changed or next_state != expected_state:
            self.route = {}

    def _is_blocked(self, location: int) -> bool:
        return location not in self.visited_locations and self.collision_counts[location] >= _COLLISIONS_TO_BLOCK

    def _find_route_to_unvisited(self) -> dict[int, int]:
        """Return the action in each state on a shortest path to an unvisited location, or `{}` if there is none."""
        parents: dict[int, tuple[int, int]] = {self.state: (self.state, 0)}
        queue = deque([self.state])
        while queue:
            state = queue.popleft()
            for action, next_state in enumerate(self.modal_next_states[state]):
                location = self.locations[next_state]
                if (
                    next_state < 0
                    or next_state in parents
                    or location in self.terminal_rewards
                    or self._is_blocked(location)
                ):
                    continue
                if not self.action_mask[state, action]:
                    continue
                if location not in self.visited_locations:
                    route = {state: action}
                    while state != self.state:
                        state, action = parents[state]
                        route[state] = action
                    return route
                parents[next_state] = state, action
                queue.append(next_state)
        return {}


def _pool_transitions(sources: list[TabularData], prefer_moves: bool) -> TabularData:
    """Merge the transitions of `sources`, except terminations in states from which another source continues."""
    modal_next_states = [source.modal_next_states for source in sources]
    states = np.arange(len(modal_next_states[0]))[:, None]
    can_move = np.any([(table >= 0) & (table != states) for table in modal_next_states], axis=0)
    source_transitions = []
    for source, table in zip(sources, modal_next_states, strict=True):
        observed = source.transitions
        state, action = observed.state, observed.action
        is_dropped = prefer_moves & can_move[state, action] & (table[state, action] == state)
        source_transitions.append(observed.select(~is_dropped))
    # "r" only defines the shape of the tables.
    return TabularData({"r": np.zeros(can_move.shape), **pool_transitions(source_transitions).state_dict()})
