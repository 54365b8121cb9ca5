"""Optimized peer implementations of Q-learning and prioritized sweeping, as a user would write them."""

import heapq
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from tasklib_envs import TabularMDP
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array

LEARNING_RATE, GAMMA, EPSILON, MAX_EPISODE_STEPS = 0.3, 0.9, 0.3, 1000


def run_numpy_q_learning(env: Env, steps: int) -> Array:
    n_states, n_actions = int(env.observation_space.n), int(env.action_space.n)  # type: ignore[attr-defined]
    q, rng = np.zeros((n_states, n_actions)), np.random.default_rng(0)
    state, _ = env.reset(seed=0)
    for _ in range(steps):
        action = int(rng.integers(n_actions) if rng.random() < EPSILON else q[state].argmax())
        next_state, reward, terminated, truncated, _ = env.step(action)
        q[state, action] += LEARNING_RATE * (
            float(reward) + (0 if terminated else GAMMA * q[next_state].max()) - q[state, action]
        )
        state = env.reset()[0] if terminated or truncated else next_state
    return q


def run_numba_q_learning(mdp: TabularMDP, steps: int) -> Array:
    tables = (array.reshape(-1, 4) for array in (mdp.next_state.view(np.uint32), mdp.reward, mdp.terminated))
    q: Array = _run_numba_loop(*tables, mdp.start_states.view(np.uint32), mdp.slip, steps)
    return q


@numba.njit  # type: ignore[untyped-decorator]
def _run_numba_loop(
    next_states: Array, reward: Array, terminations: Array, starts: Array, slip: float, steps: int
) -> Array:
    """Run Q-learning with one xorshift draw per step for all random choices. NumPy's generators are far slower."""
    q, state, elapsed, bits = np.zeros(next_states.shape), starts[0], 0, np.uint64(88172645463325252)
    exploration_threshold, slip_threshold = int(EPSILON * 2**16), int(slip * 2**16)
    for _ in range(steps):
        bits ^= bits << np.uint64(13)
        bits ^= bits >> np.uint64(7)
        bits ^= bits << np.uint64(17)
        random_bits = np.int64(bits >> np.uint64(1))
        action = int(random_bits & 3)
        if random_bits >> 4 & 0xFFFF >= exploration_threshold:
            max_value = q[state, action]
            for candidate in range(4):  # the random initial action breaks ties
                if q[state, candidate] > max_value:
                    action, max_value = candidate, q[state, candidate]
        executed_action = random_bits >> 2 & 3 if random_bits >> 20 & 0xFFFF < slip_threshold else action
        next_state, done = next_states[state, executed_action], terminations[state, executed_action]
        next_value = (
            0.0 if done else max(max(q[next_state, 0], q[next_state, 1]), max(q[next_state, 2], q[next_state, 3]))
        )
        q[state, action] += LEARNING_RATE * (reward[state, executed_action] + GAMMA * next_value - q[state, action])
        state, elapsed = next_state, elapsed + 1
        if done or elapsed == MAX_EPISODE_STEPS:
            state, elapsed = starts[(random_bits >> 36) % len(starts)], 0
    return q


def prepare_jax_q_learning(mdp: TabularMDP, steps: int) -> Callable[[], Array]:
    """Compile Q-learning as a `lax.scan`. The carry includes the current row, or XLA would copy the table each step."""
    import jax
    import jax.numpy as jnp

    next_states, starts = (jnp.array(states, "uint32") for states in (mdp.next_state, mdp.start_states))
    reward, terminations = jnp.array(mdp.reward), jnp.array(mdp.terminated)

    def scan_step(carry: Any, bits: Any) -> Any:
        q, state, row, elapsed = carry
        explores, slips = (bits & 4095) < int(EPSILON * 4096), bits >> 20 < int(mdp.slip * 4096)
        random_action, slip_action = bits >> 12 & 3, bits >> 14 & 3
        action = jnp.where(
            explores, random_action, jnp.argmax(row + (jnp.arange(4) == random_action) * 1e-30).astype("uint32")
        )
        outcome = 4 * state + jnp.where(slips, slip_action, action)
        next_state, done = next_states[outcome], terminations[outcome]
        value = row[action] + LEARNING_RATE * (reward[outcome] + GAMMA * q[next_state].max() * ~done - row[action])
        q = jax.lax.dynamic_update_slice(q, value.reshape(1, 1), (state, action))
        done |= elapsed + 1 == MAX_EPISODE_STEPS
        state = jnp.where(done, starts[bits % len(starts)], next_state)
        return (q, state, q[state], jnp.where(done, 0, elapsed + 1)), None

    @jax.jit  # type: ignore[untyped-decorator]
    def learn(key: Any) -> Any:
        initial_carry = jnp.zeros((mdp.n_states, 4)), starts[0], jnp.zeros(4), 0
        return jax.lax.scan(scan_step, initial_carry, jax.random.bits(key, (steps,)))[0][0]

    return lambda: np.asarray(learn(jax.random.key(0, impl="rbg")))


def run_heapq_sweeping(
    env: Env, steps: int, planning_steps: int, gamma: float, threshold: float
) -> tuple[int, dict[int, list[float]]]:
    """Run optimistic prioritized sweeping with small backups. Return the backup count and the Q-table."""
    q: dict[int, list[float]] = defaultdict(lambda: [1.0] * 4)
    v: dict[int, float] = defaultdict(lambda: 1.0)
    model: dict[tuple[int, int], dict[tuple[int, float, bool], int]] = defaultdict(dict)
    predecessor_weights: dict[int, dict[tuple[int, int], float]] = defaultdict(dict)
    queue: list[tuple[float, int]] = []
    priorities: dict[int, float] = {}

    def enqueue_state(state: int) -> None:
        residual = abs(max(q[state]) - v[state])
        if residual > threshold * abs(v[state]) and residual > priorities.get(state, 0.0):
            priorities[state] = residual
            heapq.heappush(queue, (-residual, state))

    (state, _), backups = env.reset(seed=0), 0
    for _ in range(steps):
        action = q[state].index(max(q[state]))
        next_state, reward, terminated, truncated, _ = env.step(action)
        outcomes, outcome = model[state, action], (next_state, float(reward), terminated)
        outcomes[outcome] = outcomes.get(outcome, 0) + 1
        total, q[state][action] = sum(outcomes.values()), 0.0
        for (successor, outcome_reward, is_terminal), count in outcomes.items():
            weight = predecessor_weights[successor][state, action] = 0.0 if is_terminal else gamma * count / total
            q[state][action] += count / total * outcome_reward + weight * v[successor]
        enqueue_state(state)
        budget = backups + planning_steps
        while queue and backups < budget:
            priority, updated_state = heapq.heappop(queue)
            if priorities.get(updated_state) == -priority:
                del priorities[updated_state]
                change, v[updated_state] = max(q[updated_state]) - v[updated_state], max(q[updated_state])
                for (predecessor, predecessor_action), weight in predecessor_weights[updated_state].items():
                    q[predecessor][predecessor_action] += weight * change
                    enqueue_state(predecessor)
                backups += 1
        state = env.reset()[0] if terminated or truncated else next_state
    return backups, q
