"""Fixtures for the tests of the benchmark commands."""

import io
import sys
from contextlib import contextmanager, redirect_stdout

import pytest

from tasklib_benchmarks.cli import main
from tasklib_benchmarks.execution import runner
from tasklib_benchmarks.execution.workers import WorkerPool
from tasklib_benchmarks.reporting import figure_files

AGENT_SOURCE = """
import os, signal, time
import numpy as np
from helper import RATE


class Mine:
    def __init__(self, env, seed, fault=None, pause=0.0):
        self.env, self.rng, self.fault, self.pause = env, np.random.default_rng(seed), fault, pause
        self.q = np.zeros((env.observation_space.n, env.action_space.n))

    def learn(self, total_timesteps):
        time.sleep(self.pause)
        if self.fault == "throw":
            raise RuntimeError("<script>no</script>")
        if self.fault == "crash" or (self.fault == "crash_after_transfer" and self.q.any()):
            os.kill(os.getpid(), signal.SIGKILL)
        state, _ = self.env.reset()
        for _ in range({"greedy": 10**9, "lazy": 10}.get(self.fault, total_timesteps)):
            action = self.rng.integers(self.q.shape[1])
            next_state, reward, terminated, truncated, _ = self.env.step(action)
            target = reward + 0.9 * self.q[next_state].max() * (not terminated)
            self.q[state, action] += RATE * (target - self.q[state, action])
            state = self.env.reset()[0] if terminated or truncated else next_state

    def predict(self, observation, deterministic=False):
        return int(self.q[observation].argmax()), None

    def state_dict(self):
        return {"q": self.q.copy()}

    def transfer(self, sources):
        self.q = sources[0]["q"].copy()


def largest_gap(target, source):
    return float(np.abs(target["q"] - source["q"]).max())


def halved(agent, sources):
    agent.set_q(sources[0]["q"] / 2)
"""


BANDIT_SOURCE = """
import gymnasium as gym


class Bandit(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, reward):
        self.reward = reward
        self.fail_if(-1, "make")

    def reset(self, *, seed=None, options=None):
        self.fail_if(-2, "reset")
        return 0, {}

    def step(self, action):
        self.fail_if(-3, "step")
        return 0, float(self.reward), True, False, {}

    def fail_if(self, reward, method):
        if self.reward == reward:
            raise RuntimeError(f"cannot {method}")


gym.registry.pop("Bandit-v0", None)
gym.register("Bandit-v0", Bandit, disable_env_checker=True)
"""


@pytest.fixture(scope="session")
def enter_project():
    """A context manager that writes a user's agent, a module that it imports and a map, and works in that directory."""

    @contextmanager
    def enter_directory(directory):
        (directory / "mine.py").write_text(AGENT_SOURCE)
        (directory / "helper.py").write_text("RATE = 0.5\n")
        (directory / "map.txt").write_text("S.....\n.##...\n...#..\n.#...G\n")
        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.chdir(directory)
            monkeypatch.setattr(sys, "path", list(sys.path))
            # A worker's startup is slower than most tests' jobs, so the default is one worker.
            monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
            yield directory
        for name, module in list(sys.modules.items()):  # The next test's modules may have the same names.
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(directory)):
                del sys.modules[name]

    return enter_directory


@pytest.fixture
def home(tmp_path, monkeypatch, enter_project):
    """The working directory, with the files of `enter_project`."""
    with enter_project(tmp_path):
        yield tmp_path
        monkeypatch.undo()  # The test's own changes to `sys.path` and the working directory are undone first.


@pytest.fixture(scope="session")
def shared_worker_pool():
    pool = WorkerPool()
    yield pool
    pool.close()


@pytest.fixture(scope="module")
def reuse_workers(shared_worker_pool):
    """Run the jobs that import no file of a test's project in workers that outlive their `Runner`."""

    class DelegatingPool(WorkerPool):
        def run_job(self, payload, user_code, timeout):
            if set(user_code) <= {"tests"}:
                return shared_worker_pool.run_job(payload, (), timeout)
            return super().run_job(payload, user_code, timeout)

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(runner, "WorkerPool", DelegatingPool)
        yield


@pytest.fixture(scope="module")
def skip_figure_rendering():
    """Draw a report's figures without rasterizing them, in tests that read no image."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(figure_files, "save_figure", lambda figure, directory, name: b"")
        yield


@pytest.fixture(scope="session")
def run_command():
    """A function that runs a command in this process, and returns its exit code or error message, and its stdout."""

    def run_main(command):
        with redirect_stdout(io.StringIO()) as stdout, pytest.raises(SystemExit) as exit_info:
            main(command.split())
        return exit_info.value.code, stdout.getvalue()

    return run_main


@pytest.fixture
def tasklib(capsys):
    """A function that runs a command in this process, and returns its error if it fails, and else its stdout."""

    def run_main(command):
        with pytest.raises(SystemExit) as exit_info:
            main(command.split())
        return exit_info.value.code or capsys.readouterr().out

    return run_main


@pytest.fixture
def write_bandits(home):
    """A function that returns a bandit task for each reward. The rewards −1, −2 and −3 fail in make, reset and step."""
    (home / "bandit.py").write_text(BANDIT_SOURCE)
    return lambda *rewards: [f"bandit.py:Bandit-v0(reward={reward})" for reward in rewards]
