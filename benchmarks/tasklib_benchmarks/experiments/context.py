"""The state that the experiments of one `reproduce` call share: the scale, the seeds and the trained libraries."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from tasklib_benchmarks.execution.file_sets import FileSet
from tasklib_benchmarks.execution.jobs import spawn_seed
from tasklib_benchmarks.execution.runner import Runner
from tasklib_benchmarks.specs.plugins import Plugin
from tasklib_benchmarks.training.libraries import build_library, derive_library_directory
from tasklib_benchmarks.validation.output_guard import is_state_file
from tasklib_envs import Task
from tasklib_similarity import TaskLibrary
from tasklib_similarity.data.state_dicts import MODEL_KEYS, StateDict
from tasklib_similarity.transfer_cost import TABLE_I_LIMITS

# Q-learning's settings in Carroll and Seppi's experiments. Their paper states none.
PAPER_LEARNER_SETTINGS = {"learning_rate": 0.3, "gamma": 0.9, "epsilon": 0.3, "initial_q": 0.0}


@dataclass(frozen=True)
class ExperimentScale:
    """The sizes of the grid experiments.

    Attributes:
        grid_size: the grid's width and height.
        full_steps: the training steps of a fully learned task.
        partial_steps: the training steps of a partly learned task.
        goal_window: for d_T by time, the steps over which the goal rate is measured.
        max_steps: the step count at which a run is censored.
        reward_window: for d_T by reward, the steps over which rewards are averaged.
        transfer_seed_count: the number of runs that each d_T averages.
        seed_count: the number of seeds of every other measurement.
    """

    grid_size: int = 50
    full_steps: int = 20_000_000
    partial_steps: int = 300_000
    goal_window: int = TABLE_I_LIMITS.goal_window
    max_steps: int = TABLE_I_LIMITS.cap
    reward_window: int = TABLE_I_LIMITS.reward_window
    transfer_seed_count: int = 5
    seed_count: int = 20

    def to_stored_settings(self) -> dict[str, int]:
        """Return the fields under their keys in results.json."""
        return {
            "size": self.grid_size,
            "full": self.full_steps,
            "partial": self.partial_steps,
            "goal_window": self.goal_window,
            "cap": self.max_steps,
            "reward_window": self.reward_window,
            "transfer_seeds": self.transfer_seed_count,
            "seeds": self.seed_count,
        }


_QUICK_SCALE = ExperimentScale(
    grid_size=20,
    full_steps=1_500_000,
    partial_steps=15_000,
    goal_window=5_000,
    max_steps=1_000_000,
    reward_window=40_000,
    transfer_seed_count=3,
    seed_count=2,
)


@dataclass
class ExperimentContext:
    """The options and shared resources of one `reproduce` call.

    Attributes:
        runner: runs the jobs.
        library_directory: the parent directory of the trained libraries.
        quick: whether to run the reduced version of each experiment.
        seed: the root of all seeds.
        measures: the user's distance measures, which are reported beside the paper's.
        methods: the user's transfer methods, likewise.
    """

    runner: Runner
    library_directory: Path
    quick: bool = False
    seed: int = 0
    measures: Sequence[Plugin] = ()
    methods: Sequence[Plugin] = ()
    _libraries: dict[Path, FileSet] = field(default_factory=dict, init=False)

    @property
    def scale(self) -> ExperimentScale:
        return _QUICK_SCALE if self.quick else ExperimentScale()

    def spawn_seeds(self, purpose: str, count: int) -> list[int]:
        """Derive `count` seeds from the root seed. Each `purpose` has an independent sequence."""
        return [spawn_seed(self.seed, index, *purpose.encode()) for index in range(count)]

    def truncate_if_quick[T](self, items: Sequence[T], count: int) -> Sequence[T]:
        return items[:count] if self.quick else items

    def train_library(
        self,
        title: str,
        tasks: Sequence[Task],
        steps: int,
        learner_settings: Mapping[str, float] = PAPER_LEARNER_SETTINGS,
        agent: str = "q-learning",
    ) -> FileSet:
        """Train `agent` on each task, and return the library's files. Calls with equal arguments share one library."""
        trainer = {"use": agent, "params": dict(learner_settings)}
        directory = derive_library_directory(self.library_directory, title, tasks, trainer, steps, self.seed)
        if directory not in self._libraries:
            progress_title = f"{title}: learning {len(tasks)} tasks"
            build_library(
                directory, tasks, trainer, steps, seed=self.seed, replace=True, runner=self.runner, title=progress_title
            )
            self._libraries[directory] = FileSet.from_library(directory)
        return self._libraries[directory]

    def delete_libraries(self) -> None:
        """Delete the libraries that this context used. Others stay, so that interrupted calls can resume."""
        for directory in self._libraries:
            for file in filter(is_state_file, list(directory.glob("*.npz"))):
                file.unlink()
            (directory / ".lock").unlink(missing_ok=True)
        for directory in [*self._libraries, self.library_directory]:
            with suppress(OSError):  # the directory contains other files
                directory.rmdir()
        self._libraries.clear()


@lru_cache(maxsize=1)
def load_library_entries(library: FileSet) -> dict[str, StateDict]:
    """Load a library's state dicts by name. A worker caches the last library for its next jobs."""
    task_library = TaskLibrary(library.local_directory)
    return {name: task_library.load(name, ("r", "visits", *MODEL_KEYS)) for name in task_library}
