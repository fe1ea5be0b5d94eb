"""Parses the cells of a track table that hold text or codes."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

import numpy as np

from ....protocol.arrays import Array

_MAX_TEXT_CHARS = 100
# A spreadsheet drops leading zeros and may separate thousands, and pandas adds a fraction.
_SQUAWK_PATTERN = re.compile(r"(?:([0-7])[,.\s']?(?=[0-7]{3}))?([0-7]{1,3})(?:[.,]0)?")
_POSITION_SEPARATOR_PATTERN = re.compile(r"\s*[;/]\s*|,\s+|\s+(?=[-+\d])")


def to_text_array(cells: Sequence[Any]) -> Array:
    """Return `cells` as stripped strings, with an empty one for a null."""
    return np.fromiter(map(_normalize_text, map(str, cells)), object, len(cells))


def convert_texts(cells: Sequence[Any], convert: Callable[[str], str]) -> Array:
    """Return `convert` of the text of each cell, calling it once for each distinct text."""
    texts = list(map(str, cells))
    result_by_text = {text: convert(_normalize_text(text)) for text in set(texts)}
    return np.fromiter(map(result_by_text.__getitem__, texts), object, len(texts))


def match_patterns(cells: Sequence[Any], value_by_pattern: Mapping[str, str]) -> Array:
    """Return for each cell the value of the first shell-style pattern that it matches in any letter case, or ""."""
    items = tuple(value_by_pattern.items())
    return convert_texts(cells, lambda text: _find_pattern_value(text, items))


def parse_squawk(text: str) -> str:
    """Return `text` as four octal digits, or "" if it is not a Mode 3/A code."""
    match = _SQUAWK_PATTERN.fullmatch(text)
    return "".join(match.groups("")).zfill(4) if match else ""


def split_positions(cells: Sequence[Any]) -> tuple[list[str], list[str]]:
    """Split cells such as "47.0,8.0" into latitudes and longitudes. Any other cell is repeated whole, as invalid."""
    lat_cells = []
    lon_cells = []
    for text in to_text_array(cells):
        pair = text.strip("()[]")
        parts = pair.split(",") if pair.count(",") == 1 else _POSITION_SEPARATOR_PATTERN.split(pair)
        if len(parts) != 2:
            parts = [f"({text})" if text else ""] * 2
        lat_cells.append(parts[0])
        lon_cells.append(parts[1])
    return lat_cells, lon_cells


@lru_cache(maxsize=1 << 16)
def _find_pattern_value(text: str, items: tuple[tuple[str, str], ...]) -> str:
    folded = _fold_text(text).removesuffix(".0")
    return next((value for pattern, value in items if fnmatchcase(folded, _fold_text(pattern))), "")


def _fold_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


@lru_cache(maxsize=1 << 17)  # the cache also interns the strings, so that the rows of a track share one id
def _normalize_text(text: str) -> str:
    return "" if text in ("None", "null", "nan") else text.strip()[:_MAX_TEXT_CHARS]
