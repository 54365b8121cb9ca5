"""Speed benchmarks of policy ranking on continuous tasks: against real rollouts, and by library size."""

from collections.abc import Callable

from tasklib_agents import collect
from tasklib_agents.datasets.network_policy import NetworkPolicy
from tasklib_benchmarks.evaluation.evaluators import RolloutEvaluator
from tasklib_benchmarks.speed.timing import TimingPair, make_workload
from tasklib_envs import suite
from tasklib_envs.aliases import Env
from tasklib_similarity import distances
from tasklib_similarity.data.state_dicts import StateDict

_POLICY_COUNT, _LIBRARY_SIZE_FACTOR = 50, 4
_SOURCE_STEPS, _PROBE_STEPS = 3000, 200


class _HeuristicController:
    """A simple controller for each family, so that episodes are as long as those of trained policies."""

    def __init__(self, family: str) -> None:
        self.family = family

    def predict(self, observation: list[float]) -> object:
        match self.family:
            case "cartpole":
                return int(0.05 * observation[0] + 0.2 * observation[1] + 2 * observation[2] + observation[3] > 0)
            case "pendulum":
                return [-10 * observation[1] - 2 * observation[2] if observation[0] > 0.8 else observation[2]]
            case "mountain-car":
                return 2 * int(observation[1] > 0)
        return 2 * int(observation[5] > 0)


def compare_with_rollouts(family: str, quick: bool) -> TimingPair:
    """Compare ranking, including the probe and fitting each source's model, with rollouts of the same 64×64 network."""
    target, policy, sources = _build_library(family, 3 if quick else _POLICY_COUNT)
    score = RolloutEvaluator(target)
    rollout_workload = make_workload(lambda: [score.compute_return(policy) for _ in sources])  # type: ignore[arg-type]
    return TimingPair(_prepare_ranking(target, sources), [rollout_workload], round_count=3)


def compare_library_sizes(quick: bool) -> TimingPair:
    """Compare two library sizes in sources per second, so the ratio is 1 if the time grows linearly."""
    small_count = 2 if quick else _POLICY_COUNT
    target, _, sources = _build_library("pendulum", _LIBRARY_SIZE_FACTOR * small_count)
    return TimingPair(
        _prepare_ranking(target, sources, len(sources)),
        [_prepare_ranking(target, sources[:small_count], small_count)],
        "sources",
        3,
    )


def _build_library(family: str, count: int) -> tuple[Env, NetworkPolicy, list[StateDict]]:
    """Collect each source under its own physics. All share one policy, since its weights do not affect the timing."""
    from tasklib_similarity.data.continuous import ContinuousData

    tasks = suite(family, n_library=count)
    target = tasks.targets[0].make()
    network = ContinuousData(collect(target, _HeuristicController(family), _SOURCE_STEPS)).policy
    assert network is not None
    policy = NetworkPolicy(network, target)
    return target, policy, [collect(task.make(), policy, _SOURCE_STEPS) for task in tasks.library]


def _prepare_ranking(target: Env, sources: list[StateDict], unit_count: int = 1) -> Callable[[], float]:
    from tasklib_similarity.dynamics.continuous.source_models import get_source_models

    def rank_sources() -> None:
        get_source_models.cache_clear()
        distances(collect(target, None, _PROBE_STEPS), sources, "forecast")

    return make_workload(rank_sources, unit_count)
