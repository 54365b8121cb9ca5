"""Speed benchmarks of env steps and startup."""

import subprocess
import sys
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from tasklib_benchmarks.speed.timing import TimingPair, Workload, make_workload

_CLIFF_WALKING = next(name for name in gym.registry if name.startswith("CliffWalking-"))


def compare_single_step(env_id: str, quick: bool) -> TimingPair:
    def prepare_steps(name: str, steps: int) -> Workload:
        env: Any = gym.make(name)
        env.reset(seed=0)
        actions = np.random.default_rng(0).integers(env.action_space.n, size=steps // (50 if quick else 1)).tolist()

        def run_steps() -> float:
            for action in actions:
                _, _, terminated, truncated, _ = env.step(action)
                if terminated or truncated:
                    env.reset()
            return len(actions)

        return run_steps

    return TimingPair(prepare_steps(env_id, 250_000), [prepare_steps(_CLIFF_WALKING, 50_000)], "steps")


def compare_vector_step(env_id: str, num_envs: int, quick: bool) -> TimingPair:
    import gymnax
    import jax

    rng, steps = np.random.default_rng(0), (200_000 if quick else 3_000_000) // num_envs
    envs: Any = gym.make_vec(env_id, num_envs)
    envs.reset(seed=0)
    actions = list(rng.integers(envs.single_action_space.n, size=(steps, num_envs))) * 5

    def step_envs() -> float:
        for batch in actions:
            envs.step(batch)
        return len(actions) * num_envs

    peer, params = gymnax.make("FourRooms-misc")
    keys = jax.random.split(jax.random.key(0), num_envs)
    initial_state = jax.vmap(peer.reset, (0, None))(keys, params)[1]
    batches = jax.numpy.array(rng.integers(4, size=(steps, num_envs)))
    batch_list = list(batches)

    @jax.jit  # type: ignore[untyped-decorator]
    def step(carry: Any, batch: Any) -> Any:
        key, step_key = jax.random.split(carry[0])
        observation, state, reward, done, *_ = jax.vmap(peer.step, (0, 0, 0, None))(
            jax.random.split(step_key, num_envs), carry[1], batch, params
        )
        return (key, state), (observation, reward, done)

    def step_sequentially() -> None:
        carry = keys[0], initial_state
        for batch in batch_list:
            carry, _ = step(carry, batch)
        jax.block_until_ready(carry)

    scan = jax.jit(partial(jax.lax.scan, step))
    peer_workloads = [
        make_workload(step_sequentially, steps * num_envs),
        make_workload(lambda: jax.block_until_ready(scan((keys[0], initial_state), batches)), steps * num_envs),
    ]
    for run_steps in peer_workloads:
        run_steps()
    return TimingPair(step_envs, peer_workloads, "steps", round_count=5)


def compare_first_step(env_id: str, quick: bool) -> TimingPair:
    def prepare_process(name: str) -> Workload:
        script = f"import gymnasium as gym; env = gym.make({name!r}); env.reset(); env.step(0)"
        return make_workload(lambda: subprocess.run([sys.executable, "-c", script], check=True))

    return TimingPair(prepare_process(f"tasklib_envs:{env_id}"), [prepare_process("FrozenLake-v1")], round_count=15)
