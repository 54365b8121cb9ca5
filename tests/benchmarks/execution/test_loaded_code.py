"""A cached result is reused only while the code that produced it is unchanged."""

import importlib.util
import os
import py_compile
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tasklib_benchmarks import build_library
from tasklib_benchmarks.execution.jobs import Job
from tasklib_benchmarks.execution.runner import Runner
from tasklib_benchmarks.specs.plugins import resolve_plugin

IMPORTING_SOURCE = """
import importlib, importlib.util
from . import relative

def read():
    import on_the_path
    spec = importlib.util.spec_from_file_location("unlisted", "hidden/by_location.py")
    spec.loader.exec_module(by_location := importlib.util.module_from_spec(spec))
    by_name = importlib.import_module(__package__ + ".by_name")
    return [relative.VALUE, on_the_path.VALUE, by_location.VALUE, by_name.VALUE]
"""

SCRIPT = """
import os
from dataclasses import dataclass
from functools import partial
from base import Base
from tasklib_benchmarks.execution.jobs import Job
from tasklib_benchmarks.execution.runner import Runner

@dataclass
class Mine(Base):
    WORDS = {"a", "set", "has", "no", "order"}
    def __call__(self, extra):
        return self.VALUE + extra + 10

with Runner("runs", 1, progress=False) as runner:
    job = Job(lambda read: {"value": read(), "pid": os.getpid()}, read=partial(Mine(), 100))
    print(*runner.collect_results([job], "")[0].values())
"""


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def edit_preserving_mtime(name, old, new):
    py_compile.compile(name, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    original_stat = Path(name).stat()
    Path(name).write_text(Path(name).read_text().replace(old, new))
    os.utime(name, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))


def run_plugins(*names):
    """Return each named function's result, with a random token that changes unless the result was cached."""

    def call_plugin(plugin):
        return {"value": plugin.load()(), "token": os.urandom(8).hex()}

    with Runner("runs", 1, progress=False) as runner:
        return runner.collect_results(
            [Job(call_plugin, plugin=resolve_plugin("measure", name, {})) for name in names], ""
        )


def test_edit_invalidates_cache_for_every_import_mechanism(home):
    files = ["pack/relative.py", "elsewhere/on_the_path.py", "hidden/by_location.py", "pack/by_name.py"]
    write_files({"pack/__init__.py": "", "pack/main.py": IMPORTING_SOURCE, **dict.fromkeys(files, "VALUE = 0")})
    sys.path.append(str(home / "elsewhere"))
    first = run_plugins("pack.main:read")
    write_files({"pack/unused.py": "VALUE = 1"})
    assert run_plugins("pack.main:read") == first
    for edited, file in enumerate(files, 1):
        edit_preserving_mtime(file, "0", "1")
        assert run_plugins("pack.main:read")[0]["value"] == [1] * edited + [0] * (len(files) - edited)


@pytest.mark.parametrize("directory", ["editable", "site-packages"])
def test_edit_to_entry_point_package_invalidates_cache(home, directory):
    write_files(
        {
            f"{directory}/plug-1.dist-info/entry_points.txt": "[tasklib.measures]\nplugged = plug:read\n",
            f"{directory}/plug/__init__.py": "from .settings import VALUE\ndef read(): return VALUE",
            f"{directory}/plug/settings.py": "VALUE = 1",
        }
    )
    sys.path.append(str(home / directory))
    assert run_plugins("plugged") == run_plugins("plugged")
    write_files({f"{directory}/plug/settings.py": "VALUE = 22"})
    assert run_plugins("plugged")[0]["value"] == 22


def test_same_named_modules_are_tracked_separately(home):
    agent = "import own\ndef read(): return own.VALUE"
    write_files({"a/agent.py": agent, "a/own.py": "VALUE = 1", "b/agent.py": agent, "b/own.py": "VALUE = 2"})
    first = run_plugins("a/agent.py:read", "b/agent.py:read")
    assert [result["value"] for result in first] == [1, 2]
    write_files({"a/own.py": "VALUE = 3"})
    edited, unedited = run_plugins("a/agent.py:read", "b/agent.py:read")
    assert (edited["value"], unedited) == (3, first[1])


def test_edit_to_script_class_or_base_invalidates_cache(home):
    def run_script(directory):
        return subprocess.check_output([sys.executable, "script.py"], cwd=directory, text=True).split()

    write_files({"one/script.py": SCRIPT, "one/base.py": "class Base: VALUE = 1"})
    first = run_script("one")
    assert (first[0], run_script("one")) == ("111", first)
    shutil.copytree("one", "two")
    edit_preserving_mtime("two/base.py", "1", "2")
    assert run_script("two")[0] == "112"
    write_files({"one/script.py": SCRIPT.replace("+ 10", "+ 20")})
    assert run_script("one")[0] == "121"


def test_file_edited_during_command_fails_later_job(home):
    def read_and_edit_helper(number):
        spec = importlib.util.spec_from_file_location("helper", "helper.py")
        spec.loader.exec_module(helper := importlib.util.module_from_spec(spec))
        Path("helper.py").write_text(f"RATE = {number}")
        return {"rate": helper.RATE}

    with Runner("runs", 1, progress=False) as runner:
        first, second = runner.collect_outcomes([Job(read_and_edit_helper, number=number) for number in (1, 2)], "")
    assert (first.value, second.error) == ({"rate": 0.5}, f"{home / 'helper.py'} changed while the command ran")


def test_library_entry_is_stale_after_agent_edit(home):
    factory_source = "from tasklib_agents import QLearning\nfrom .settings import GAMMA\n"
    factory_source += "def make(env, seed): return QLearning(env, seed, gamma=GAMMA)"
    write_files({"pack/__init__.py": factory_source, "pack/settings.py": "GAMMA = 0.5"})
    for _ in range(2):
        assert build_library("lib", "map.txt", "pack:make", 2000)["map.txt"]["gamma"] == 0.5
    edit_preserving_mtime("pack/settings.py", "5", "7")
    with pytest.raises(ValueError, match="other settings, code or versions"):
        build_library("lib", "map.txt", "pack:make", 2000)
    assert build_library("lib", "map.txt", "pack:make", 2000, replace=True)["map.txt"]["gamma"] == 0.7
