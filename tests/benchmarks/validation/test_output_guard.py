"""Commands overwrite only the files that tasklib wrote."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from tasklib_benchmarks import Comparison
from tasklib_benchmarks.execution.jobs import Job
from tasklib_benchmarks.execution.runner import Runner
from tasklib_benchmarks.reporting.document import Plot, Section, save_report
from tasklib_benchmarks.reporting.images import save_image
from tasklib_similarity import TaskLibrary, save_state

STORED_RESULTS = Path(__file__).parents[2] / "compatibility" / "format-1"

COMPARE_COMMAND = "compare --task map.txt --out out"


def write_user_file(name):
    """Write a file of the same type as tasklib's output `name`, and return its bytes."""
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npz":
        np.savez(path, q=np.arange(9))
    elif path.suffix in (".png", ".pdf", ".svg"):
        Figure().savefig(path)
    else:
        path.write_text({".json": '{"version": 1}', ".csv": "task,agent,seed\n"}.get(path.suffix, "<!doctype html>"))
    return path.read_bytes()


def save_figures(*names):
    plots = [Plot(name, "", (1, 1), lambda figure: None) for name in names]
    save_report("out", "tasklib comparison", [Section("", parts=plots)], {})
    return sorted(file.name for file in Path("out/figures").iterdir())


@pytest.mark.parametrize(
    ("command", "file"),
    [
        *(
            (COMPARE_COMMAND, f"out/{name}")
            for name in ("results.csv", "results.json", "report.html", "figures", "runs")
        ),
        (COMPARE_COMMAND, "out/figures/curves-1.png"),
        (COMPARE_COMMAND, "out/figures/distances-2.pdf"),
        (COMPARE_COMMAND, "out"),
        *(("reproduce", f"results/{name}") for name in ("results.json", "report.html", "figures/clustering-2.png")),
        ("train --task map.txt --steps 1000000000 --out data.npz", "data.npz"),
        ("show map.txt --out plot.svg", "plot.svg"),
        ("show map.txt --out plot", "plot.png"),
        (f"library cluster {STORED_RESULTS / 'library'} --out tree.pdf", "tree.pdf"),
        ("library build lib --task map.txt --replace", "lib/map.txt.npz"),
        ("speed --out mine.json", "mine.json"),
    ],
)
def test_user_file_is_rejected_before_any_job(home, tasklib, monkeypatch, command, file):
    monkeypatch.delattr(Runner, "iterate_outcomes")
    original_bytes = write_user_file(file)
    assert tasklib(command).startswith(f"tasklib: error: {file} ")
    assert Path(file).read_bytes() == original_bytes


@pytest.mark.parametrize("file", ["results.csv", "report.html", "figures/curves-1.pdf"])
def test_report_conflict_is_detected_before_any_write(home, tasklib, file):
    original_bytes = write_user_file(f"out/{file}")
    with pytest.raises(FileExistsError, match=file):
        Comparison.load(STORED_RESULTS / "compare.json").save("out")
    assert not Path("out/results.json").exists()
    shutil.copy(STORED_RESULTS / "compare.json", "out/results.json")
    assert f"{file} exists" in tasklib("report out")
    assert Path("out", file).read_bytes() == original_bytes


def test_report_of_one_file_keeps_other_results(home, tasklib):
    shutil.copy(STORED_RESULTS / "compare.json", "old.json")
    Path("results.json").write_text(json.dumps(json.loads(Path("old.json").read_text()) | {"seeds": {}}))
    assert "results.json holds other results" in tasklib("report old.json")


def test_damaged_cache_file_is_recomputed(home):
    job = Job(dict, answer=42)
    save_state({"answer": 0}, file := Path("runs", f"{job.key}.npz"))
    file.write_bytes(file.read_bytes()[:60])
    with Runner("runs", 1, progress=False) as runner:
        assert runner.collect_results([job], "") == [{"answer": 42}]


def test_user_file_in_cache_is_rejected(home):
    job = Job(dict, answer=42)
    write_user_file(Path("runs", f"{job.key}.npz"))
    with Runner("runs", 1, progress=False) as runner, pytest.raises(FileExistsError, match=job.key):
        runner.collect_results([job], "")


def test_report_deletes_only_its_stale_figures(home):
    save_figures("curves-1", "curves-2")
    shutil.copy("out/figures/curves-2.png", "out/figures/best.png")
    write_user_file("out/figures/curves-3.png")
    save_image(Figure(), Path("out/figures/shown.png"), 50)
    assert save_figures("curves-1") == ["best.png", "curves-1.pdf", "curves-1.png", "curves-3.png", "shown.png"]


def test_unsigned_first_release_images_are_replaceable(home, tasklib):
    Path("out/figures").mkdir(parents=True)
    for name in ("curves-1.png", "curves-1.pdf", "curves-2.png", "curves-2.pdf"):
        Figure((10, 3.9)).savefig(f"out/figures/{name}", dpi=120)
    assert save_figures("curves-1") == ["curves-1.pdf", "curves-1.png"]
    for name in ("map.png", "map.jpg"):
        Figure((5.5, 3.6)).savefig(name, dpi=120)
        assert tasklib(f"show map.txt --out {name}") == f"Wrote {name}\n"
    Figure((7, 1 + 0.2 * len(TaskLibrary(STORED_RESULTS / "library")))).savefig("tree.pdf")
    assert "Representative" in tasklib(f"library cluster {STORED_RESULTS / 'library'} --out tree.pdf")


@pytest.mark.parametrize("image_format", ["png", "pdf", "svg", "svgz", "eps", "ps", "jpg", "tiff", "webp"])
def test_signed_image_is_replaceable_at_another_size(home, image_format):
    original_bytes = save_image(Figure((1, 1)), Path(f"picture.{image_format}"), 50).read_bytes()
    assert save_image(Figure((2, 1)), Path(f"picture.{image_format}"), 50).read_bytes() != original_bytes


def test_train_rejects_user_file_as_output(home, tasklib):
    assert "is not a saved agent" in tasklib("train --task map.txt --steps 10 --out helper.py")


def test_reproduce_rejects_directory_of_compare(home, tasklib):
    Path("out").mkdir()
    shutil.copy(STORED_RESULTS / "compare.json", "out/results.json")
    assert "holds the results of `tasklib compare`" in tasklib("reproduce --quick --out out")
