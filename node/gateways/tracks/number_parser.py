"""Parses the numeric cells of a track table, as loggers write them and as spreadsheets save them."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ....protocol.arrays import Floats
from ....systems.gateways.tracks.reports import ON_GROUND_ALT

INVALID_NUMBER = math.inf

_MISSING_VALUE_TEXTS = frozenset({"", "nan", "nat", "null", "none", "n/a", "na", "#n/a", "-"})
_MAX_NUMBER_CHARS = 100
_ANGLE_PATTERN = re.compile(r"([nsew]?)\s*([-+]?[\d.,]+)\s*°?\s*([nsew]?)")
_QUANTITY_PATTERN = re.compile(r"(.*\d)\s*([a-zµ/]+)")
_AMBIGUOUS_NUMBER_PATTERN = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}(\s*[A-Za-z/]+)?")
_DIGIT_GROUP_PATTERNS = {mark: re.compile(rf"-?[1-9]\d{{0,2}}([{mark}\s']\d{{3}})+([^\d{mark}]\d+)?") for mark in ",."}


def is_missing(cell: Any) -> bool:
    """Return whether `cell` is empty, or a usual way to write that there is no value."""
    return str(cell).strip().lower() in _MISSING_VALUE_TEXTS


def has_ambiguous_mark(cell: Any) -> bool:
    """Return whether `cell` is text such as "3.000" or "120,500 m", whose mark may be decimal or group thousands."""
    return isinstance(cell, str) and _AMBIGUOUS_NUMBER_PATTERN.fullmatch(cell.strip()) is not None


def get_cell_unit(cell: Any, units: Mapping[str, float]) -> str:
    """Return the key of `units` that follows the number in `cell`, or "" if there is none."""
    match = _QUANTITY_PATTERN.fullmatch(str(cell)[:_MAX_NUMBER_CHARS].strip().lower())
    return match[2] if match and match[2] in units else ""


class NumberParser:
    """Parses numbers, which may have digit groups, and a decimal comma.

    A missing value gives NaN, "ground" gives `ON_GROUND_ALT`, and any other text gives `INVALID_NUMBER`.
    """

    def __init__(self) -> None:
        self.has_decimal_comma = False  # if true, a dot between groups of three digits separates thousands

    def parse_angles(self, cells: Sequence[Any]) -> Floats:
        """Parse degrees, which may have a degree sign and a hemisphere letter."""
        values = self._parse_plain_numbers(cells)
        if values is None:
            values = np.fromiter(map(self._parse_angle, cells), np.float64, len(cells))
        return values

    def parse_quantities(self, cells: Sequence[Any], units: Mapping[str, float], scale: float) -> Floats:
        """Parse numbers, and multiply each by the factor of the unit in its cell, or else by `scale`."""
        values = self._parse_plain_numbers(cells)
        if values is not None:
            return values * scale
        texts = list(map(str, cells))
        value_by_text = {text: self._parse_quantity(text, units, scale) for text in set(texts)}
        return np.fromiter(map(value_by_text.__getitem__, texts), np.float64, len(texts))

    def _parse_plain_numbers(self, cells: Sequence[Any]) -> Floats | None:
        """Return the values if all `cells` are plain numbers or empty, or else None. This is the fast path."""
        if self.has_decimal_comma:
            return None
        with suppress(ValueError, TypeError, OverflowError):
            return np.fromiter(map(float, cells), np.float64, len(cells))
        with suppress(ValueError, TypeError, OverflowError):
            return np.array([math.nan if cell is None or cell == "" else float(cell) for cell in cells])
        return None

    def _parse_angle(self, cell: Any) -> float:
        text = _normalize_number_text(str(cell))
        match = _ANGLE_PATTERN.fullmatch(text)
        if not match:
            return self._parse_number(text)
        prefix, digits, suffix = match.groups()
        degrees = self._parse_number(digits)
        return -abs(degrees) if prefix + suffix in ("s", "w") else degrees

    def _parse_quantity(self, text: str, units: Mapping[str, float], scale: float) -> float:
        text = _normalize_number_text(text)
        unit = get_cell_unit(text, units)
        if unit and self.has_decimal_comma and "." in text and has_ambiguous_mark(text):
            return INVALID_NUMBER  # a spreadsheet leaves such a cell as it was, so the other columns are no evidence
        if unit:
            return self._parse_number(text.removesuffix(unit).strip()) * units[unit]
        return self._parse_number(text) * scale

    def _parse_number(self, text: str) -> float:
        if not (self.has_decimal_comma and "." in text):
            with suppress(ValueError):
                return float(text)
        if text in _MISSING_VALUE_TEXTS:
            return math.nan
        if text == "ground":
            return ON_GROUND_ALT
        group_separator = "." if self.has_decimal_comma else ","
        if _DIGIT_GROUP_PATTERNS[group_separator].fullmatch(text):
            text = re.sub(rf"[{group_separator}\s']", "", text)
        try:
            return float(text.replace(",", "."))
        except ValueError:
            return INVALID_NUMBER


def _normalize_number_text(text: str) -> str:
    return text.strip()[:_MAX_NUMBER_CHARS].lower().replace("−", "-")
