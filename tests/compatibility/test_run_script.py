import ast
import runpy
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "run.py"


def test_old_python_parses_the_script_and_reports_the_required_version(monkeypatch):
    ast.parse(SCRIPT.read_text(), feature_version=(3, 6))
    monkeypatch.setattr(sys, "version_info", (3, 8, 10, "final", 0))
    with pytest.raises(SystemExit, match=r"needs Python 3\.14 or later, but this is 3\.8"):
        runpy.run_path(str(SCRIPT))
