"""The table of speed benchmarks, and its driver."""

import json
import platform
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypedDict

from joblib import cpu_count
from rich.console import Console
from rich.progress import track

from tasklib_benchmarks.execution.jobs import Job, get_versions
from tasklib_benchmarks.execution.runner import Runner
from tasklib_benchmarks.experiments.context import PAPER_LEARNER_SETTINGS
from tasklib_benchmarks.reporting.document import Table, print_table
from tasklib_benchmarks.speed import learning, objects, physics, standalone, stepping, tabular
from tasklib_benchmarks.speed.timing import TimingPair, measure_rates
from tasklib_benchmarks.validation.output_guard import check_file
from tasklib_envs import WORLDS
from tasklib_envs.files import write_atomically
from tasklib_envs.suites.physics import FAMILIES


class SpeedBenchmark(NamedTuple):
    """A comparison with a peer. `target_ratio` is the required ratio of tasklib's rate to the peer's."""

    name: str
    peer: str
    target_ratio: float
    prepare: Callable[[bool], TimingPair]


_ENV_IDS = {env_id.removeprefix("tasklib/").partition("-")[0]: env_id for env_id in WORLDS}
BENCHMARKS = [
    *(
        SpeedBenchmark(f"env step, {name}", "CliffWalking", 5, partial(stepping.compare_single_step, env_id))
        for name, env_id in _ENV_IDS.items()
    ),
    *(
        SpeedBenchmark(
            f"vector step, {name}, {count:,} slots",
            "gymnax FourRooms",
            8,
            partial(stepping.compare_vector_step, env_id, count),
        )
        for name, env_id in _ENV_IDS.items()
        for count in (1024, 16384)
    ),
    *(
        SpeedBenchmark(
            f"import, make and step, {name}", "FrozenLake", 1 / 1.5, partial(stepping.compare_first_step, env_id)
        )
        for name, env_id in _ENV_IDS.items()
    ),
    SpeedBenchmark("Q-learning, with its counts", "NumPy, on the same env", 2, learning.compare_with_numpy),
    SpeedBenchmark(
        "Q-learning, constant rate", "plain numba", 2, partial(learning.compare_with_numba, PAPER_LEARNER_SETTINGS)
    ),
    SpeedBenchmark(
        "Q-learning, default settings", "plain numba", 2, partial(learning.compare_with_numba, {"gamma": 0.9})
    ),
    SpeedBenchmark("Q-learning, one run", "JAX lax.scan", 2, learning.compare_with_jax),
    SpeedBenchmark("Q-learning, a 74-task library", "plain numba, one core", 3, learning.compare_library_training),
    SpeedBenchmark("Q-learning on Taxi", "NumPy", 1.3, learning.compare_on_external_env),
    SpeedBenchmark("sweeping", "Python heapq", 20, learning.compare_sweeping),
    SpeedBenchmark("solve, open room", "QuantEcon", 3, partial(tabular.compare_solvers, True)),
    SpeedBenchmark("solve, maze", "QuantEcon", 3, partial(tabular.compare_solvers, False)),
    *(
        SpeedBenchmark(
            f"all-pairs d_Q, {count:,} tables", "scikit-learn", 3, partial(tabular.compare_pairwise_q, count)
        )
        for count in (74, 1000)
    ),
    *(
        SpeedBenchmark(
            f"all-pairs d_P, {count:,} tables", "one-hot product", 2, partial(tabular.compare_pairwise_p, count)
        )
        for count in (74, 1000)
    ),
    SpeedBenchmark("forecast ranking, 73 sources", "ten solves and one pass", 1, tabular.compare_forecast_ranking),
    *(
        SpeedBenchmark(
            f"continuous ranking, 50 policies, {name}",
            "ten real episodes of each",
            1,
            partial(physics.compare_with_rollouts, name),
        )
        for name in FAMILIES
    ),
    SpeedBenchmark("continuous ranking, 200 policies", "four times 50", 1, physics.compare_library_sizes),
    SpeedBenchmark("objects, to 90% on DoorKey-5x5", "PPO", 10, objects.compare_with_ppo),
    SpeedBenchmark("objects, step on 16 times the area", "16 steps on the small map", 1, objects.compare_map_sizes),
    SpeedBenchmark("compare, two workers", "one worker", 1.7, learning.compare_worker_counts),
    SpeedBenchmark("compare, one worker", "the bare agent", 0.8, learning.compare_runner_overhead),
]
_STANDALONE_CASES = [*standalone.SCALABLE_CASES, *standalone.FIXED_CASES]
_PEERS_KEY = "duels"  # in the JSON file, as the first release wrote it
_QUICK_SIZE_FACTOR = 0.02
_RATIO_COLUMN = 4


class _TimingRecord(TypedDict, total=False):
    """A benchmark's entry in the JSON file: both rates in units per second, or the name of the `missing` module."""

    work: str
    peer: str
    target: float
    missing: str | None
    unit: str
    ours: float
    theirs: float
    ratio: float


def run_benchmarks(
    patterns: Sequence[str] = (), quick: bool = False, output_path: Path | None = None
) -> dict[str, object]:
    """Run the benchmarks whose names contain one of `patterns`, print their tables, and write JSON to `output_path`."""
    selected_names = _match_benchmark_names(patterns)
    _check_output_path(output_path)
    benchmarks = [benchmark for benchmark in BENCHMARKS if benchmark.name in selected_names]
    cases = [name for name in _STANDALONE_CASES if f"alone: {name}" in selected_names]
    # The standalone cases run first, because a child process inherits its parent's peak memory.
    standalone_results = {name: _measure_standalone(name, quick) for name in _track_progress(cases, "Alone")}
    timings = [_time_benchmark(benchmark, quick) for benchmark in _track_progress(benchmarks, "Beside the peers")]
    results: dict[str, object] = {
        "machine": f"{platform.machine()}, {cpu_count()} cores",
        "versions": get_versions(),
        "alone": standalone_results,
        _PEERS_KEY: timings,
    }
    if benchmarks:
        print_table(_build_peer_table(timings))
    if cases:
        lines = [
            [name, *(f"{_format_duration(size['seconds'])}, {size['megabytes']:,.0f} MB" for size in sizes)]
            for name, sizes in standalone_results.items()
        ]
        header = ["Work", "Tiny"] if quick else ["Work", "Usual size", "Ten times"]
        print_table(Table("With no peer: time and peak memory", header, lines))
    if quick:
        print("\nA quick run only checks that each row works: its inputs are too small to conclude from.")
    if output_path is not None:
        _check_output_path(output_path)
        with write_atomically(output_path) as file:
            file.write(json.dumps(results, indent=1).encode())
    return results


def _match_benchmark_names(patterns: Sequence[str]) -> set[str]:
    """Return the names that contain one of `patterns`, or all names if `patterns` is empty."""
    names = [*(benchmark.name for benchmark in BENCHMARKS), *(f"alone: {name}" for name in _STANDALONE_CASES)]
    if not patterns:
        return set(names)
    selected_names = set()
    for pattern in patterns:
        matches = {name for name in names if _normalize_name(pattern) in _normalize_name(name)}
        if not matches:
            raise ValueError(f"no benchmark's name contains {pattern!r}. They are:\n  " + "\n  ".join(names))
        selected_names |= matches
    return selected_names


def _track_progress[T](items: Sequence[T], title: str) -> Iterable[T]:
    """Show a progress bar without a refresh thread, which would disturb the timing."""
    return track(items, title, console=Console(stderr=True), transient=True, auto_refresh=False)


def _check_output_path(output_path: Path | None) -> None:
    if output_path is not None:
        check_file(output_path, "a file that `tasklib speed` wrote", _is_timing_file)


def _is_timing_file(path: Path) -> bool:
    try:
        data = json.loads(path.read_bytes())
    except ValueError, RecursionError:
        return False
    return isinstance(data, dict) and data.keys() >= {"machine", "versions", "alone", _PEERS_KEY}


def _normalize_name(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))


def _time_benchmark(benchmark: SpeedBenchmark, quick: bool) -> _TimingRecord:
    record = _TimingRecord(work=benchmark.name, peer=benchmark.peer, target=benchmark.target_ratio)
    try:
        pair = benchmark.prepare(quick)
    except ModuleNotFoundError as error:
        return record | _TimingRecord(missing=error.name)
    tasklib_rate, peer_rate = measure_rates(pair, 1 if quick else pair.round_count)
    return record | {"unit": pair.unit, "ours": tasklib_rate, "theirs": peer_rate, "ratio": tasklib_rate / peer_rate}


def _measure_standalone(name: str, quick: bool) -> list[dict[str, float]]:
    """Measure the seconds and peak megabytes at each input size, each in a new process."""
    factors: list[float] = [1]
    if quick:
        factors = [_QUICK_SIZE_FACTOR]
    elif name in standalone.SCALABLE_CASES:
        factors = [1, 10]
    sizes = []
    for factor in factors:
        with Runner(workers=1, progress=False) as runner:
            sizes += runner.collect_results([Job(standalone.measure_case, name=name, factor=factor)], name)
    return sizes


def _build_peer_table(timings: list[_TimingRecord]) -> Table:
    lines, alerts = [], []
    for row_index, timing in enumerate(timings):
        if "missing" in timing:
            tasklib_cell, peer_cell, ratio = "", f"missing: {timing['missing']}", ""
        else:
            tasklib_cell, peer_cell = (
                _format_rate(timing["ours"], timing["unit"]),
                _format_rate(timing["theirs"], timing["unit"]),
            )
            ratio = f"{timing['ratio']:.3g}×"
            if timing["ratio"] < timing["target"]:
                ratio += " (missed)"
                alerts.append((row_index, _RATIO_COLUMN))
        lines.append([timing["work"], timing["peer"], tasklib_cell, peer_cell, ratio, f"{timing['target']:.3g}×"])
    note = 'Medians of interleaved rounds; above 1×, tasklib is faster. Extras such as "peers" install what is missing.'
    return Table("Beside the peers", ["Work", "Peer", "Ours", "Theirs", "Ratio", "Target"], lines, note, alerts)


def _format_rate(rate: float, unit: str) -> str:
    if not unit:
        return _format_duration(1 / rate)
    if rate < 1e3:
        return f"{rate:.3g} {unit}/s"
    return f"{rate / 1e6:.3g}M {unit}/s" if rate >= 1e6 else f"{rate / 1e3:.0f}k {unit}/s"


def _format_duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"
