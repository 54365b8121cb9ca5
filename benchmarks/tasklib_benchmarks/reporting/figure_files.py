"""A report's `figures` directory, which may also hold the user's files."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from tasklib_benchmarks.reporting.images import SIGNATURE, read_metadata, render_signed_image
from tasklib_benchmarks.validation.output_guard import check_directory, check_file
from tasklib_envs.files import write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_IMAGE_FORMATS = ("png", "pdf")
_DPI, _PRINT_DPI = 120, 240
_MAX_PRINT_WIDTH = 7  # inches. Narrower figures are for print, and use `_PRINT_DPI`.
_FIRST_RELEASE_NAMES = re.compile(
    r"(curves|distances|moving-goal|expanding-obstacle|clustering|sticky-room)-\d+|forecast|race"
)


def check_figures(directory: Path, names: Collection[str]) -> None:
    """Raise an OSError if a user's image has one of `names` as its stem, with or without a suffix such as "-2"."""
    check_directory(directory)
    for file in _list_image_files(directory):
        if file.stem in names or re.sub(r"-\d+$", "", file.stem) in names:
            check_file(file, "a figure that tasklib drew", _is_written_by_tasklib)


def save_figure(figure: Figure, directory: Path, name: str) -> bytes:
    """Write `figure` as PNG and PDF, and return the PNG's bytes."""
    contents, dpi = {}, _PRINT_DPI if figure.get_figwidth() < _MAX_PRINT_WIDTH else _DPI
    for image_format in _IMAGE_FORMATS:
        contents[image_format] = render_signed_image(figure, image_format, dpi, _make_signature(name))
        figure.set_layout_engine("none")  # The second format reuses the layout.
    for image_format in _IMAGE_FORMATS:
        with write_atomically(directory / f"{name}.{image_format}") as file:
            file.write(contents[image_format])
    return contents["png"]


def delete_other_figures(directory: Path, current_names: Collection[str]) -> None:
    # The list is completed first, since an unsigned figure is identified by its pair of files.
    stale_files = [
        file for file in _list_image_files(directory) if file.stem not in current_names and _is_written_by_tasklib(file)
    ]
    for file in stale_files:
        file.unlink()


def _list_image_files(directory: Path) -> list[Path]:
    return sorted(file for image_format in _IMAGE_FORMATS for file in directory.glob(f"*.{image_format}"))


def _make_signature(name: str) -> str:
    """Return a signature that includes `name`, so that a renamed copy counts as the user's file."""
    return f"{SIGNATURE} as the report's {quote(name)}"


def _is_written_by_tasklib(file: Path) -> bool:
    return read_metadata(file).creator == _make_signature(file.stem) or _is_first_release_figure(file)


def _is_first_release_figure(file: Path) -> bool:
    """Identify an unsigned figure of release 0.1.0 by its name, its DPI, and a PNG and a PDF of equal size."""
    if not _FIRST_RELEASE_NAMES.fullmatch(file.stem):
        return False
    png = read_metadata(file.with_suffix(".png"))
    return png.dpi == _DPI and read_metadata(file).is_unsigned_plot(png.inches) and file.with_suffix(".pdf").exists()
