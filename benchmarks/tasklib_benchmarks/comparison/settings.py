"""The validated settings of a comparison. `compare` takes their fields as keywords."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, Self, TypedDict

from tasklib_benchmarks.specs.plugins import PluginSpec
from tasklib_envs import validators
from tasklib_envs.files import PathLike
from tasklib_similarity import TaskLibrary
from tasklib_similarity.data.state_dicts import DEFAULT_GAMMA, StateDict

type TransferProtocol = Literal["scratch", "source", "library", "lifelong"]


@dataclass
class RunBudget:
    """The length of each run, and its evaluation.

    Attributes:
        steps: the env steps in each run.
        checkpoints: the number of evaluations of the greedy policy.
        threshold: the return for the steps to threshold. By default `DefaultThreshold` applies in a task with a model,
            and the env's `reward_threshold` in any other.
        gamma: the discount factor of the exact regret.
    """

    steps: int
    checkpoints: int = 25
    threshold: float | None = None
    gamma: float = DEFAULT_GAMMA

    def __post_init__(self) -> None:
        self.steps = validators.check_integer("steps", self.steps, 1)
        self.checkpoints = validators.check_integer("checkpoints", self.checkpoints, 1)
        self.gamma = validators.check_probability("gamma", self.gamma)
        if self.threshold is not None:
            self.threshold = validators.check_number("threshold", self.threshold)


@dataclass
class TransferSettings:
    """The transfer protocol. `source`, `library`, `variants` and `lifelong` are mutually exclusive.

    Attributes:
        source: a state dict, or its file.
        library: a library, or its directory.
        variants: the size of a library to build from variants of the single task's map, with other goals.
        lifelong: whether each agent learns the tasks in sequence.
        order: "given", or "auto" for a lifelong order in which each task follows one that transfers to it.
        method: the transfer method of a tabular agent.
        measure: the distance by which a library is ranked.
        nearest: the number of top-ranked sources to transfer from.
        probe: the minimum probe steps before the ranking.
    """

    source: PathLike | StateDict | None = None
    library: PathLike | TaskLibrary | None = None
    variants: int | None = None
    lifelong: bool = False
    order: str = "given"
    method: PluginSpec = "direct"
    measure: PluginSpec = "forecast"
    nearest: int = 1
    probe: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.lifelong, bool):
            raise TypeError(f"lifelong must be true or false, not {self.lifelong!r}")
        selected_names = [name for name in ("source", "library", "variants") if getattr(self, name) is not None]
        if self.lifelong:
            selected_names.append("lifelong")
        if len(selected_names) > 1:
            raise ValueError(f"choose one of {' and '.join(selected_names)}")
        validators.resolve_choice("order", self.order, dict.fromkeys(("given", "auto")))
        if self.order == "auto" and not self.lifelong:
            raise ValueError("order='auto' needs lifelong (--lifelong)")
        if self.variants is not None:
            self.variants = validators.check_integer("variants", self.variants, 1)
        self.nearest = validators.check_integer("nearest", self.nearest, 1)
        self.probe = validators.check_integer("probe", self.probe, 0)

    @property
    def protocol(self) -> TransferProtocol:
        if self.source is not None:
            return "source"
        if self.library is not None or self.variants is not None:
            return "library"
        return "lifelong" if self.lifelong else "scratch"


@dataclass
class RunnerSettings:
    """The arguments of `Runner`, which validates them. They do not affect any result.

    Attributes:
        workers: processes on this machine. By default, one for each core.
        scheduler: a Dask scheduler's address, to run on a cluster.
        timeout: seconds after which a run counts as failed.
    """

    workers: int | None = None
    scheduler: str | None = None
    timeout: float | None = None
    progress: bool = True


@dataclass
class ComparisonSettings:
    """All settings of a comparison.

    Attributes:
        seeds: the number of runs of each agent on each task.
        seed: the root seed.
        tensorboard: the directory for TensorBoard event files.
    """

    budget: RunBudget
    transfer: TransferSettings
    runner: RunnerSettings
    seeds: int
    seed: int = 0
    tensorboard: PathLike | None = None

    def __post_init__(self) -> None:
        self.seeds = validators.check_integer("seeds", self.seeds, 1)
        self.seed = validators.check_integer("seed", self.seed, 0)

    @classmethod
    def from_keywords(cls, seeds: int, steps: int, keywords: Mapping[str, Any]) -> Self:
        if unknown := keywords.keys() - set(KEYWORDS):
            raise TypeError(f"compare has no setting {min(unknown)!r}: choose from {', '.join(KEYWORDS)}")

        def select_keywords(group: type) -> dict[str, Any]:
            return {field.name: keywords[field.name] for field in fields(group) if field.name in keywords}

        return cls(
            RunBudget(steps, **select_keywords(RunBudget)),
            TransferSettings(**select_keywords(TransferSettings)),
            RunnerSettings(**select_keywords(RunnerSettings)),
            seeds,
            **select_keywords(cls),
        )


class ComparisonKeywords(TypedDict, total=False):
    """The types of the keywords of `compare`."""

    source: PathLike | StateDict | None
    library: PathLike | TaskLibrary | None
    variants: int | None
    lifelong: bool
    order: str
    method: PluginSpec
    measure: PluginSpec
    nearest: int
    probe: int
    checkpoints: int
    threshold: float | None
    gamma: float
    seed: int
    tensorboard: PathLike | None
    workers: int | None
    scheduler: str | None
    timeout: float | None
    progress: bool


KEYWORDS = tuple(ComparisonKeywords.__annotations__)
