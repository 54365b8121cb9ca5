"""Speed benchmarks of `ObjectAgent`: against PPO, and by map size."""

from collections.abc import Callable

import gymnasium as gym

from tasklib_agents import ObjectAgent
from tasklib_benchmarks.experiments.objects.rollouts import make_minigrid, reaches_success_threshold
from tasklib_benchmarks.speed.timing import TimingPair, check_agreement, make_workload
from tasklib_envs import rooms
from tasklib_envs.suites.task import SIMPLE_GRID

_TASK = "DoorKey-5x5-v0"
_LAYOUT_COUNT, _SEED_COUNT = 50, 3
_EVALUATION_INTERVAL, _OBJECT_AGENT_MAX_STEPS = 25, 1000
_PPO_MAX_STEPS = 40_000  # if no seed reaches the threshold, PPO is timed for these steps, which favours PPO
_SMALL_SIDE, _SIDE_FACTOR, _TIMED_STEPS = 21, 4, 1000


def compare_with_ppo(quick: bool) -> TimingPair:
    """Measure each agent's steps to the success threshold, then time a new agent for those steps without evaluation.

    PPO is timed for the steps of its best seed, since some seeds never learn, and `ObjectAgent` for those of its worst.
    """
    env = make_minigrid(_TASK)
    from tasklib_benchmarks.experiments.objects.zoo_ppo import ROLLOUT_STEPS, ZooPPO

    def measure_steps_to_threshold(agent: ObjectAgent | ZooPPO, interval: int, max_steps: int) -> int:
        """Return the steps to the success threshold, at most `max_steps`."""
        steps = interval
        while steps < max_steps and not reaches_success_threshold(agent.learn(interval), env, _LAYOUT_COUNT, seed=0):
            steps += interval
        return min(steps, max_steps)  # `max_steps` need not be a multiple of `interval`

    def create_agent(seed: int = 0) -> ObjectAgent:
        return ObjectAgent(make_minigrid(_TASK), seed)

    object_agent_steps = max(
        measure_steps_to_threshold(create_agent(seed), _EVALUATION_INTERVAL, _OBJECT_AGENT_MAX_STEPS)
        for seed in range(_SEED_COUNT)
    )
    check_agreement(
        object_agent_steps < _OBJECT_AGENT_MAX_STEPS,
        f"ObjectAgent did not reach 90% in {_OBJECT_AGENT_MAX_STEPS:,} steps",
    )
    ppo_steps = ROLLOUT_STEPS if quick else _PPO_MAX_STEPS
    for seed in range(_SEED_COUNT):
        ppo_steps = measure_steps_to_threshold(ZooPPO(_TASK, seed), ROLLOUT_STEPS, ppo_steps)
    return TimingPair(
        make_workload(lambda: create_agent().learn(object_agent_steps)),
        [make_workload(lambda: ZooPPO(_TASK, 0).learn(ppo_steps))],
        round_count=1,
    )


def compare_map_sizes(quick: bool) -> TimingPair:
    """Compare two map sizes in steps times cells, so the ratio is 1 if a step's time is proportional to the area."""
    steps = _TIMED_STEPS // 10 if quick else _TIMED_STEPS

    def prepare_training(side: int) -> Callable[[], float]:
        env = gym.make(SIMPLE_GRID, layout=rooms(side, side, seed=0), observation="grid")
        return make_workload(lambda: ObjectAgent(env, seed=0).learn(steps), steps * side**2)

    return TimingPair(
        prepare_training(_SMALL_SIDE * _SIDE_FACTOR), [prepare_training(_SMALL_SIDE)], "cell-steps", round_count=3
    )
