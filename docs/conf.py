"""Sphinx's settings. To build the site in `site/`: sphinx-build docs site"""

import inspect
import re
from annotationlib import Format
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from pathlib import Path

from sphinx.application import Sphinx

project = "tasklib"
html_title = "tasklib"
html_theme = "furo"
html_show_copyright = False
html_copy_source = False
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

# Anchors and equations are written as GitHub reads them.
myst_heading_anchors = 4
myst_enable_extensions = ["dollarmath"]
myst_fence_as_directive = ["math"]

default_role = "code"  # docstrings put code between single backticks
autodoc_default_options = {"members": True, "show-inheritance": True}
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
autodoc_preserve_defaults = True
autodoc_use_type_comments = False
python_maximum_signature_line_length = 88
toc_object_entries_show_parents = "hide"
# Sphinx would evaluate annotations, and fail on names that are imported only for the type checker.
inspect.signature = partial(inspect.signature, annotation_format=Format.FORWARDREF)

PUBLIC_MODULES = [
    "tasklib_envs",
    "tasklib_envs.plots",
    "tasklib_envs.sb3",
    "tasklib_similarity",
    "tasklib_similarity.dynamics.continuous.model",
    "tasklib_agents",
    "tasklib_agents.sb3",
    "tasklib_benchmarks",
]
CLASSES_WITH_INHERITED_MEMBERS = {"BaseAgent", "TabularAgent"}  # their base classes are not exported
# A page that is not listed here is shown under "More".
NAVIGATION = {
    "Start": ["tutorial", "trained-models", "evaluating", "logs"],
    "Tasks": ["envs", "maps", "complex-grid", "simple-grid", "sticky-room"],
    "Transfer": ["agents", "similarity", "library", "analogy", "objects", "continuous", "tpm", "stable-baselines3"],
    "Studies": ["choosing", "compare"],
    "Methods and results": ["planning", "equations", "results", "field", "ablations", "speed", "sources"],
    "Reference": ["api", *(f"reference/{module}" for module in PUBLIC_MODULES), "architecture"],
}


def format_reference_entry(name: str, value: object) -> str:
    if inspect.isclass(value):
        inherits = "\n   :inherited-members:" if name in CLASSES_WITH_INHERITED_MEMBERS else ""
        return f".. autoclass:: {name}{inherits}"
    if callable(value):
        return f".. autofunction:: {name}"
    if isinstance(value, Mapping):
        return f".. data:: {name}\n\n   A table with the entries {', '.join(f'`{key}`' for key in value)}."
    return f".. data:: {name}"


def write_reference(app: Sphinx) -> None:
    """Write a page for each public module, with the names in its `__all__`, or else all that it defines."""
    directory = Path(app.srcdir, "reference")
    directory.mkdir(exist_ok=True)
    for title in PUBLIC_MODULES:
        module = import_module(title)
        parts = [f"{title}\n{'=' * len(title)}", f".. automodule:: {title}"]
        if hasattr(module, "__all__"):
            parts[-1] += "\n   :no-members:"
            parts += [
                format_reference_entry(name, getattr(module, name)) for name in sorted(module.__all__, key=str.lower)
            ]
        (directory / f"{title}.rst").write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def escape_plural_code(app: Sphinx, kind: str, name: str, value: object, options: object, lines: list[str]) -> None:
    """reStructuredText needs an escaped space between a closing backtick and a letter, as in a plural."""
    lines[:] = [re.sub(r"(`[\w.]+`)(?=\w)", r"\1\\ ", line) for line in lines]


def add_navigation(app: Sphinx, page: str, source: list[str]) -> None:
    """Give the front page the sidebar's entries here, because in the page itself they would show on GitHub."""
    if page != "index":
        return
    listed = {"index", *(name for names in NAVIGATION.values() for name in names)}
    others = sorted(path.stem for path in Path(app.srcdir).glob("*.md") if path.stem not in listed)
    for caption, names in {**NAVIGATION, "More": others}.items():
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", f":caption: {caption}", *names, "```", ""])


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", write_reference)
    app.connect("autodoc-process-docstring", escape_plural_code)
    app.connect("source-read", add_navigation)
