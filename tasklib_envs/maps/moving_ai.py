"""MovingAI's map format: https://movingai.com/benchmarks/formats.html."""

import re

from tasklib_envs.maps.layout import Layout, check_size
from tasklib_envs.maps.legend import Legend, Symbols
from tasklib_envs.maps.lines import Line, has_content
from tasklib_envs.maps.rows import MapRow, parse_row_layout

WATER = "W"
SYMBOLS = {"wall": "@OT" + WATER, "floor": ".GS"}  # water cannot be entered from land
_MAX_TITLE_LINES = 3
_HEADER_LINES = 3  # after the type: the height, the width and "map"


def skip_type_line(lines: list[Line]) -> list[Line] | None:
    """Return the non-blank lines after the "type octile" line, or None if the map is in another format."""
    content_lines = [line for line in lines if has_content(line)]
    for index, line in enumerate(content_lines[: _MAX_TITLE_LINES + 1]):
        if re.fullmatch(r"type\s+\w+", line.text.strip(), re.IGNORECASE):
            return content_lines[index + 1 :]
    return None


def parse_moving_ai(lines: list[Line], legend: Legend | None) -> Layout:
    header, body = " ".join(line.text for line in lines[:_HEADER_LINES]).lower(), lines[_HEADER_LINES:]
    sizes = {name: int(value) for name, value in re.findall(r"(height|width)\s+(\d{1,9})\b", header)}
    if len(sizes) < 2 or header.split()[-1] != "map":
        raise ValueError('a MovingAI header is the lines "type", "height N", "width N" and "map"')
    check_size(sizes["width"], sizes["height"])
    layout = parse_row_layout([MapRow(number, text.strip()) for number, text in body], Symbols(legend, SYMBOLS))
    if (layout.width, layout.height) != (sizes["width"], sizes["height"]):
        raise ValueError(
            f"the header says {sizes['width']}×{sizes['height']}, but the map is {layout.width}×{layout.height}"
        )
    return layout
