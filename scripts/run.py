"""Set up .venv in the checkout if need be, then run the tests or any tasklib command in it.

python3 scripts/run.py reproduce
python3 scripts/run.py test
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

OLDEST_PYTHON = (3, 14)
# Any Python 3 from 3.6 must get this far, so this file uses no newer syntax.
if sys.version_info < OLDEST_PYTHON:
    sys.exit(f"tasklib needs Python 3.14 or later, but this is {sys.version_info[0]}.{sys.version_info[1]}")

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts" if os.name == "nt" else "bin") / "python"


def set_up(name: str, *requirements: str) -> None:
    stamp, project = VENV / f"{name}.installed", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == project:
        return
    print(f"Installing tasklib into {VENV}", file=sys.stderr)
    if not any(VENV.glob("*.installed")):
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    if subprocess.call([PYTHON, "-c", f"import sys; sys.exit(sys.version_info < {OLDEST_PYTHON})"]):
        sys.exit(f"{VENV} was made with a Python that is now too old: delete it, and run this again")
    # Most modules of the dependencies are never imported, and the others are compiled when they are.
    if subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", "--no-compile", *requirements], cwd=ROOT):
        sys.exit("pip could not install tasklib: see its message above")
    stamp.write_bytes(project)


def main(arguments: list[str]) -> int:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every worker process would compile its imports again
    if arguments[:1] == ["test"]:
        set_up("dev", "--editable", ".[dev]")
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # each core has a test process already
        return subprocess.call([PYTHON, "-m", "pytest", "-n", "auto", "--dist", "loadfile", *arguments[1:]], cwd=ROOT)
    set_up("base", "--editable", ".")
    return subprocess.call([PYTHON, "-m", "tasklib_benchmarks", *arguments])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
