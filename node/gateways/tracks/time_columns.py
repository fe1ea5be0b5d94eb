"""Combines the time, date, UTC offset and age columns of a track table."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import Any

import numpy as np

from ....protocol.arrays import Floats
from . import time_parser
from .decoding import FormatOptions
from .headers import parse_header
from .number_parser import NumberParser, get_cell_unit, is_missing
from .row_reader import CellBatch
from .text_columns import to_text_array
from .units import TIME_UNITS

_MIN_UNIX_TIME_S = 1e8  # a greater time is absolute, and needs no date column

_TextParser = Callable[[str, str | None], tuple[float, float]]


class TimeColumnParser:
    """Parses the times of batches of cells. Its attributes describe the last batch."""

    def __init__(self, options: FormatOptions, number_parser: NumberParser) -> None:
        self._options = options
        self._number_parser = number_parser
        self.has_numeric_times = False
        self.time_unit = ""  # of numeric times, if it is stated

    def parse_times(self, cells: CellBatch) -> tuple[Floats, Floats]:
        """Return the time of each position, and how many seconds that is before the time of its row.

        The times have shape (3, n): read day first, read month first, and a number beside a date or NaN.
        """
        times = self._parse_time_column(cells, "time")
        row_times_s = times[0].copy()
        if "position_time" in cells.columns:
            position_times = self._parse_time_column(cells, "position_time")
            times = np.where(np.isfinite(position_times[:2]).any(axis=0), position_times, times)
        if "age" in cells.columns:
            scale = TIME_UNITS[cells.layout.columns["age"].unit or "s"]
            ages_s = self._number_parser.parse_quantities(cells.columns["age"], TIME_UNITS, scale)
            times[:2] -= np.where(np.isfinite(ages_s), ages_s, 0.0)
        with np.errstate(invalid="ignore"):  # an invalid time may be infinite
            delays_s = row_times_s - times[0]
        if "utc_offset" in cells.columns:
            offsets = to_text_array(cells.columns["utc_offset"])
            times[:2] -= np.fromiter(map(time_parser.parse_utc_offset, offsets), np.float64, len(offsets))
        return times, delays_s

    def parse_dates(self, cells: CellBatch) -> Floats:
        """Return both candidates (2, n) for each date. An empty cell is invalid (NaN) unless all are empty."""
        dates = to_text_array(cells.columns["date"])
        is_empty = (dates == "") & (dates != "").any()
        return np.where(is_empty, np.nan, self._parse_both_orders(cells, time_parser.parse_date, dates))

    def _parse_time_column(self, cells: CellBatch, role: str) -> Floats:
        time_cells = cells.columns[role]
        sample = next((cell for cell in time_cells if not is_missing(cell)), None)
        if sample is None:
            return np.full((3, len(time_cells)), np.nan)
        self.has_numeric_times = math.isfinite(self._number_parser.parse_quantities([sample], TIME_UNITS, 1.0)[0])
        if not self.has_numeric_times:
            return self._parse_text_times(cells, time_cells, sample)

        cell_unit = get_cell_unit(sample, TIME_UNITS)
        self.time_unit = cell_unit or self._options.time_unit or cells.layout.columns[role].unit
        numbers = self._number_parser.parse_quantities(time_cells, {cell_unit: 1.0}, 1.0)
        numeric_times = self._combine_with_dates(cells, time_parser.parse_numeric_times(numbers, self.time_unit))
        is_text = np.isinf(numbers)
        if not is_text.any():
            return numeric_times
        return np.where(is_text, self._parse_text_times(cells, time_cells, sample), numeric_times)

    def _parse_text_times(self, cells: CellBatch, time_cells: Sequence[Any], sample: Any) -> Floats:
        """Parse `time_cells` as text, prefixed by the date column unless the cell `sample` includes a date."""
        texts: Iterable[str] = map(str, time_cells)
        if "date" in cells.columns and not re.search(r"\d[ T]\d", str(sample)):
            texts = map("{} {}".format, to_text_array(cells.columns["date"]), to_text_array(time_cells))
        candidates = self._parse_both_orders(cells, time_parser.parse_time_text, texts)
        return np.vstack([candidates, np.full(len(time_cells), np.nan)])

    def _combine_with_dates(self, cells: CellBatch, seconds: Floats) -> Floats:
        """Expand numeric times to shape (3, n), pairing each relative one with the date in its row if there is one."""
        times = np.array([seconds, seconds, seconds * np.nan])
        is_relative = np.abs(seconds) < _MIN_UNIX_TIME_S
        if (
            "date" in cells.columns
            and parse_header(cells.layout.columns["time"].text).name != "elapsed"
            and is_relative.any()
            and _has_date_only_column(cells)
        ):
            times[:, is_relative] = np.vstack([self.parse_dates(cells), seconds])[:, is_relative]
        return times

    def _parse_both_orders(self, cells: CellBatch, parse: _TextParser, texts: Iterable[str]) -> Floats:
        """Return the day-first and month-first results of `parse` for `texts`, in shape (2, n)."""
        pairs = map(_cache_parser(parse, self._options.dates or cells.layout.profile.dates), texts)
        return np.fromiter(chain.from_iterable(pairs), np.float64).reshape(-1, 2).T


@cache
def _cache_parser(parse: _TextParser, order: str | None) -> Callable[[str], tuple[float, float]]:
    """Return `parse` with `order` bound, and a cache. A cache whose key is one string is twice as fast."""
    return lru_cache(maxsize=1 << 16)(lambda text: parse(text, order))


def _has_date_only_column(cells: CellBatch) -> bool:
    """Return whether the date column holds a plain date for each row.

    If it includes a time of day, or has a start date in the first row only, a numeric time beside it is elapsed time.
    """
    dates = to_text_array(cells.columns["date"][:100])
    if re.search(r"\d:\d", dates[0]):
        return False
    return len(dates) == 1 or bool((dates[1:] != "").any())
