"""Pages run top to bottom: their `python` blocks, then their `sh` blocks. `bash` blocks are too slow to run."""

import importlib
import inspect
import re
import runpy
import shlex
import shutil
import sys
from annotationlib import Format
from pathlib import Path

import pytest

import tasklib_benchmarks
from tasklib_benchmarks import Comparison, compare
from tasklib_benchmarks.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def extract_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def is_successful_command(command):
    with pytest.raises(SystemExit) as stop:
        main(shlex.split(command)[1:])
    return not stop.value.code


@pytest.fixture(autouse=True)
def copy_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if extract_code_blocks(p, "python") or extract_code_blocks(p, "sh")], ids=lambda p: p.name
)
def test_page_examples_run(page, monkeypatch):
    script = Path(f"page_{page.stem.replace('-', '_')}.py")
    script.write_text("".join(extract_code_blocks(page, "python")))
    monkeypatch.syspath_prepend(Path.cwd())
    assert importlib.import_module(script.stem)
    del sys.modules[script.stem]
    for command in "".join(extract_code_blocks(page, "sh")).replace("\\\n", "").splitlines():
        assert is_successful_command(command), command


def test_toml_example_runs():
    Path("study.toml").write_text(extract_code_blocks(ROOT / "docs/compare.md", "toml")[0])
    assert is_successful_command("tasklib compare study.toml --seeds 1 --steps 100 --task four-rooms/four-rooms-8-9")
    assert Comparison.load("study").runs.agent.tolist() == ["q-learning", "Dyna"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("package", ["envs", "similarity", "agents", "benchmarks"])
def test_every_public_function_and_class_has_a_docstring(package):
    module = importlib.import_module(f"tasklib_{package}")
    public = {name: getattr(module, name) for name in module.__all__}
    # A dataclass or named tuple that has no docstring is given its signature as one.
    missing = [
        name for name, it in public.items() if callable(it) and (it.__doc__ or f"{name}(").startswith(f"{name}(")
    ]
    assert not missing


def iterate_exported_functions(module):
    for name in module.__all__:
        value = getattr(module, name)
        members = vars(value) if inspect.isclass(value) else {}
        methods = [getattr(value, key) for key in members if not key.startswith("_")]
        yield from (
            function for function in (value, *methods) if inspect.isfunction(function) or inspect.ismethod(function)
        )


@pytest.mark.parametrize("package", ["envs", "similarity", "agents", "benchmarks"])
def test_exported_functions_document_their_arguments_and_results(package):
    undocumented = []
    for function in iterate_exported_functions(importlib.import_module(f"tasklib_{package}")):
        signature, docstring = (
            inspect.signature(function, annotation_format=Format.STRING),
            inspect.getdoc(function) or "",
        )
        if signature.parameters.keys() - {"self"} and "Args:" not in docstring:
            undocumented.append((function.__qualname__, "Args"))
        if signature.return_annotation not in ("None", signature.empty) and not re.search(
            "Returns:|Yields:", docstring
        ):
            undocumented.append((function.__qualname__, "Returns"))
    assert not undocumented


def test_own_env_example_reaches_the_optimum(capsys):
    runpy.run_path("examples/own_env.py", run_name="__main__")
    learned, best = re.findall(r"\d\.\d+", capsys.readouterr().out)
    assert learned == best


def test_ppo_reaches_the_goal(capsys):
    runpy.run_path("examples/ppo.py")
    assert int(re.search(r"(\d+)%", capsys.readouterr().out)[1]) > 90


def test_warm_start_example_reaches_the_threshold_sooner(monkeypatch):
    monkeypatch.setattr(tasklib_benchmarks, "compare", lambda *given, **named: compare(*given, **named | {"seeds": 10}))
    runpy.run_path("examples/warm_start.py")
    times = Comparison.load("results/warm-start").runs.groupby("protocol").time_to_threshold.median()
    assert times["library"] < times["scratch"]
