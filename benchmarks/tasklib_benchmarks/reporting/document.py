"""The parts of a report, and their terminal and HTML output. All strings are plain text, never markup."""

import base64
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.progress import track
from rich.status import Status
from rich.table import Table as RichTable
from rich.text import Text

from tasklib_benchmarks.reporting import figure_files
from tasklib_benchmarks.validation.output_guard import check_file, read_header_bytes
from tasklib_envs.files import PathLike, write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f5fc4", "#8c6d31", "#555555", "#a3b000")
COLUMN_WIDTH, PAGE_WIDTH = 3.25, 6.75  # inches: one column of a two-column paper, and both
_REPORT_FILENAME = "report.html"
# Every release's report has these bytes, which identify it. The template must keep them.
_REPORT_SIGNATURE = b"""content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">\n<title>tasklib"""


@dataclass(frozen=True)
class Table:
    """A table of text. The `(row, column)` cells in `alerts` are highlighted. It is printed only if `printed`."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    alerts: Sequence[tuple[int, int]] = ()
    printed: bool = True


@dataclass(frozen=True)
class Plot:
    """A figure, which is drawn only when it is saved. `name` is its file stem, and `size` is in inches."""

    name: str
    caption: str
    size: tuple[float, float]
    draw: Callable[[Figure], object]

    @property
    def is_narrow(self) -> bool:
        """Whether it is at most one column wide, so that the report can show several side by side."""
        return self.size[0] <= COLUMN_WIDTH

    @property
    def pixel_width(self) -> int:
        """Its width in the HTML report. Figures that are sized for print have small fonts, and are enlarged."""
        return round(self.size[0] * (140 if self.size[0] <= PAGE_WIDTH else 100))


@dataclass(frozen=True)
class Listing:
    """Preformatted text. It appears only in the HTML report."""

    title: str
    lines: str


@dataclass(frozen=True)
class Animation:
    """A GIF, which appears only in the HTML report. `record` returns its bytes, and is called when that is saved."""

    caption: str
    record: Callable[[], bytes]

    def encode_base64(self) -> str:
        return base64.b64encode(self.record()).decode()


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    parts: Sequence[Table | Plot | Listing | Animation] = field(default_factory=list)


def print_table(table: Table, console: Console | None = None) -> None:
    console = console or Console()
    if not console.is_terminal:
        console.width = 200  # A file or a pipe has no width limit.
    rich_table = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in table.header:
        rich_table.add_column(Text(name), overflow="fold")
    for row_index, row in enumerate(table.rows):
        rich_table.add_row(
            *(
                Text(cell, "bold red" if (row_index, column_index) in table.alerts else "")
                for column_index, cell in enumerate(row)
            )
        )
    console.print(Text(f"\n{table.title}", "bold"), rich_table, *([Text(table.note, "dim")] if table.note else []))


def print_sections(sections: Sequence[Section], console: Console | None = None) -> None:
    for part in (part for section in sections for part in section.parts):
        if isinstance(part, Table) and part.printed:
            print_table(part, console)


def show_spinner(message: str) -> Status:
    """Return a context manager that shows a spinner on stderr, if that is a terminal."""
    return Console(stderr=True).status(Text(message))


@contextmanager
def open_figure(size: tuple[float, float]) -> Iterator[Figure]:
    """Yield a figure in the report style. It must be drawn and saved inside the block."""
    import matplotlib
    from matplotlib.figure import Figure

    is_print_size = size[0] <= PAGE_WIDTH
    style: Any = {
        "axes.prop_cycle": matplotlib.rcsetup.cycler(color=COLOURS),  # type: ignore[attr-defined]
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": "medium" if is_print_size else 10,
        "font.size": 8 if is_print_size else 9,
        "legend.frameon": False,
        "lines.linewidth": 1.1 if is_print_size else 1.5,
        "pdf.fonttype": 42,  # TrueType, since many publishers reject matplotlib's default Type 3 fonts.
    }
    with matplotlib.rc_context(style):
        yield Figure(size, layout="constrained")


def escape_label(label: str, width: int = 60) -> str:
    """Truncate and escape `label` for matplotlib, which parses $...$ and hides labels that start with _."""
    truncated = label if len(label) <= width else f"{label[: width // 2 - 1]}…{label[-width // 2 :]}"
    return ("\u200b" if truncated.startswith("_") else "") + truncated.replace("$", r"\$")


def check_report(directory: PathLike, figure_names: Collection[str]) -> None:
    """Raise an OSError if a report would overwrite a user's file. `figure_names` may have a numeric suffix."""
    check_file(
        Path(directory, _REPORT_FILENAME), "a tasklib report", lambda path: _REPORT_SIGNATURE in read_header_bytes(path)
    )
    figure_files.check_figures(Path(directory, "figures"), figure_names)


def save_report(directory: PathLike, title: str, sections: Sequence[Section], versions: dict[str, str]) -> Path:
    """Write a self-contained `report.html`, and each figure as PNG and PDF. Stale figures are deleted."""
    from jinja2 import Environment, PackageLoader

    plots = [part for section in sections for part in section.parts if isinstance(part, Plot)]
    names, figure_directory = [plot.name for plot in plots], Path(directory, "figures")
    check_report(directory, names)
    images: dict[str, str] = {}
    console = Console(stderr=True)
    for plot in track(plots, "Drawing figures", console=console, transient=True, disable=not console.is_terminal):
        with open_figure(plot.size) as figure:
            plot.draw(figure)
            images[plot.name] = base64.b64encode(figure_files.save_figure(figure, figure_directory, plot.name)).decode()
    figure_files.delete_other_figures(figure_directory, names)
    template = Environment(loader=PackageLoader(__package__, "."), autoescape=True).get_template("report.html")
    with write_atomically(path := Path(directory, _REPORT_FILENAME)) as file:
        file.write(template.render(title=title, sections=sections, images=images, versions=versions).encode())
    return path
