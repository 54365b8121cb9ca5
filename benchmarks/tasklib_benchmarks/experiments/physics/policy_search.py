"""Small MountainCar policy networks from the cross-entropy method, which needs fewer steps than stable-baselines3."""

import numpy as np

from tasklib_agents.planners.cross_entropy import CrossEntropyOptimizer
from tasklib_benchmarks.experiments.physics.rollouts import BatchedEvaluator
from tasklib_envs import Task
from tasklib_envs.arrays import Array
from tasklib_envs.core.seeding import SEED_LIMIT
from tasklib_similarity.data.continuous_spaces import ContinuousSpaces
from tasklib_similarity.data.network import Network, build_input_scaling

GENERATION_COUNT = 10
_POPULATION_SIZE, _ELITE_COUNT, _EPISODE_COUNT, _HIDDEN_SIZE = 30, 6, 3, 6
_NOISE_STD = 0.1
_INPUT_RANGE = 8  # the width of the observation space after scaling


def search_policy(task: Task, seed: int, generation_count: int = GENERATION_COUNT) -> Network:
    """Train a network for a task with bounded observations and Discrete actions."""
    rng, env = np.random.default_rng(seed), task.make()
    spaces = ContinuousSpaces.from_spaces(env.observation_space, env.action_space)
    parameter_count = (len(spaces.observation_low) + 1) * _HIDDEN_SIZE + (_HIDDEN_SIZE + 1) * spaces.n_discrete_actions
    search = CrossEntropyOptimizer(
        np.zeros(parameter_count),
        np.ones(parameter_count),
        np.zeros(parameter_count),
        _POPULATION_SIZE,
        _ELITE_COUNT,
        _NOISE_STD,
    )
    for _ in range(generation_count):
        evaluator = BatchedEvaluator(task, _EPISODE_COUNT, int(rng.integers(SEED_LIMIT)))
        population = search.sample_population(rng)
        search = search.refit_to_elite(
            population,
            np.array([evaluator.evaluate_policy(_build_network(spaces, parameters)) for parameters in population]),
        )
    return _build_network(spaces, search.best)


def _build_network(spaces: ContinuousSpaces, parameters: Array) -> Network:
    low, high = spaces.observation_low, spaces.observation_high
    hidden_parameters, output_parameters = np.split(parameters.astype(np.float32), [(len(low) + 1) * _HIDDEN_SIZE])
    layers = tuple(
        (rows[:-1], rows[-1])
        for rows in (hidden_parameters.reshape(-1, _HIDDEN_SIZE), output_parameters.reshape(_HIDDEN_SIZE + 1, -1))
    )
    scaling = build_input_scaling(len(low), (low + high) / 2, (high - low) / _INPUT_RANGE)
    return Network(layers, "tanh", "argmax", np.zeros((2, 0)), scaling)
