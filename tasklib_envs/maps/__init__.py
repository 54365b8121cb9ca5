"""Parsing of layouts from text, arrays and files, and their conversion to text."""

from tasklib_envs.maps.legend import Legend
from tasklib_envs.maps.reader import as_layout, parse_map, read_map
from tasklib_envs.maps.writer import encode_symbols, to_text

__all__ = ["Legend", "as_layout", "encode_symbols", "parse_map", "read_map", "to_text"]
