"""Parses the timestamps and dates of track files.

A date such as 01/02/2024 is ambiguous, so each is parsed to two candidates in seconds: day first and month first. For
most formats the two are equal.
"""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np

from ....protocol.arrays import Floats
from ....protocol.timestamps import DAY_S
from .units import HHMMSS, TIME_UNITS

DATE_ORDERS = ("dmy", "mdy", "ymd")
AMBIGUOUS_TIME_MESSAGE = "its times could be seconds or HHMMSS; give --time-unit s or --time-unit hhmmss"

_EPOCH = datetime(1970, 1, 1)
_TIME_OF_DAY_PATTERN = re.compile(
    r"(.{0,40}?)[\s,T_]*(?<!\d)(\d\d?):([0-5]\d)(?::([0-6]\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\.?)?"
    r"\s*(?:Z|UTC|GMT)?(?:([+-])(\d\d?):?(\d\d)?)?",
    re.IGNORECASE | re.ASCII,
)
_UTC_OFFSET_PATTERN = re.compile(r"([+-]?)(\d\d?):?(\d\d)?(?::00)?", re.ASCII)
_WEEKDAY_PATTERN = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", re.IGNORECASE)
_UNAMBIGUOUS_DATE_FORMATS = (
    "%Y %m %d",
    "%Y%m%d",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%d %b %y",
    "%Y %b %d",
)
# The range of YYYYMMDDHHMMSS numbers such as 20240131235959, which as milliseconds would be six centuries from now.
_MIN_COMPACT_DATETIME = 1.9e13
_MAX_COMPACT_DATETIME = 2.2e13


def parse_numeric_times(numbers: Floats, unit: str) -> Floats:
    """Convert `numbers` in `unit`, which is a key of `TIME_UNITS` or `HHMMSS`, to seconds.

    If `unit` is empty, each number's magnitude selects s, ms, µs, ns or YYYYMMDDHHMMSS, to give a plausible Unix time.
    """
    if unit == HHMMSS:
        return parse_hhmmss(numbers)
    if unit:
        return numbers * TIME_UNITS[unit]
    magnitude = np.abs(numbers)
    seconds: Floats = numbers / np.select([magnitude > 1e17, magnitude > 1e14, magnitude > 1e11], [1e9, 1e6, 1e3], 1.0)
    is_compact_datetime = (magnitude > _MIN_COMPACT_DATETIME) & (magnitude < _MAX_COMPACT_DATETIME)
    for index in is_compact_datetime.nonzero()[0].tolist():
        digits = f"{numbers[index]:.3f}"
        seconds[index] = parse_time_text(f"{digits[:8]}T{digits[8:]}")[0]
    return seconds


def parse_hhmmss(numbers: Floats) -> Floats:
    """Convert HHMMSS `numbers` to seconds since midnight, or to NaN where they are not a valid time of day."""
    hours, remainder = np.divmod(np.where((numbers >= 0) & (numbers <= 240_000), numbers, np.nan), 10_000)
    minutes, seconds = np.divmod(remainder, 100)
    return np.where((minutes < 60) & (seconds < 60), hours * 3600 + minutes * 60 + seconds, np.nan)


def parse_time_text(text: str, order: str | None = None) -> tuple[float, float]:
    """Return the day-first and month-first Unix times of `text`, each NaN if it is invalid.

    A time with no zone is UTC, and one with no date is on 1970-01-01. `order` is as for `parse_date`.
    """
    try:
        parsed = datetime.fromisoformat(text.strip())
        seconds = parsed.timestamp() if parsed.tzinfo else (parsed - _EPOCH).total_seconds()
        return seconds, seconds
    except ValueError:
        # Flightradar24 writes the fraction of a second after the Z.
        match = _TIME_OF_DAY_PATTERN.fullmatch(text.strip().replace("Z.", "."))
    if not match:
        return math.nan, math.nan

    date, hour, minute, second, meridiem, zone_sign, zone_hours, zone_minutes = match.groups("")
    hours = int(hour)
    if meridiem:
        hours %= 12
        if meridiem in "pP":
            hours += 12
    if hours > 24:
        return math.nan, math.nan
    zone_offset_s = int(zone_hours or 0) * 3600 + int(zone_minutes or 0) * 60
    if zone_sign == "-":
        zone_offset_s = -zone_offset_s
    time_of_day_s = hours * 3600 + int(minute) * 60 + float(second.replace(",", ".") or 0) - zone_offset_s
    day_first, month_first = parse_date(date, order)
    return day_first + time_of_day_s, month_first + time_of_day_s


@lru_cache(maxsize=1024)
def parse_date(date: str, order: str | None) -> tuple[float, float]:
    """Return the day-first and month-first Unix times of `date`, each NaN if it is invalid. An empty date gives 0.

    If `order` is one of `DATE_ORDERS`, both results use it. Otherwise a date with dots is always read day first.
    """
    if not date:
        return 0.0, 0.0
    date = re.sub(r"^(\d\d)(\d\d)(\d\d)$", r"\1.\2.\3", date)  # NMEA's DDMMYY
    normalized = _WEEKDAY_PATTERN.sub("", date)
    normalized = re.sub(r"(?<=\d)(st|nd|rd|th)", "", normalized)
    normalized = re.sub(r"[\s,./-]+", " ", normalized).strip()
    day_first = _parse_date_with_formats(normalized, "%d %m %Y", "%d %m %y", *_UNAMBIGUOUS_DATE_FORMATS)
    month_first = _parse_date_with_formats(normalized, "%m %d %Y", "%m %d %y", *_UNAMBIGUOUS_DATE_FORMATS)
    if order == "ymd":
        year_first = _parse_date_with_formats(normalized, "%y %m %d", *_UNAMBIGUOUS_DATE_FORMATS)
        return year_first, year_first
    if order == "mdy":
        return month_first, month_first
    if order or "." in date:
        return day_first, day_first
    return day_first, month_first


def parse_utc_offset(text: str) -> float:
    """Return an offset such as "-07:00" in seconds, or NaN if it is invalid. An empty one is 0."""
    match = _UTC_OFFSET_PATTERN.fullmatch(text or "0")
    if not match:
        return math.nan
    sign, hours, minutes = match.groups("")
    offset_s = int(hours) * 3600.0 + int(minutes or 0) * 60
    return -offset_s if sign == "-" else offset_s


def _parse_date_with_formats(text: str, *date_formats: str) -> float:
    for date_format in date_formats:
        with suppress(ValueError):
            return datetime.strptime(text, date_format).replace(tzinfo=UTC).timestamp()
    return math.nan


class DateTimeCombiner:
    """Combines each row's date with the numeric time beside it.

    The number can be seconds of that day, HHMMSS, or elapsed seconds. The first batch that is unambiguous determines
    the format for later batches.
    """

    def __init__(self) -> None:
        self._number_format = ""  # "s", `HHMMSS`, "elapsed", or empty while it is undetermined

    def __call__(self, time_parts: Floats, *, in_seconds: bool) -> Floats:
        """Return the day-first and month-first times, in shape (2, n).

        `time_parts` has shape (3, n): both candidates, and the number beside the date or NaN. If `in_seconds`, the
        numbers are known to be seconds. Raise `ValueError` if they could be either seconds or HHMMSS.
        """
        has_number = ~np.isnan(time_parts[2])
        times = time_parts[:2].copy()
        dates = time_parts[:2, has_number]
        numbers = time_parts[2, has_number]
        if not len(numbers):
            return times

        if not self._number_format:
            self._number_format = "s" if in_seconds else _detect_number_format(numbers)
        if self._number_format != HHMMSS and _is_elapsed_time(np.fmin(*dates), numbers):
            self._number_format = "elapsed"
        if self._number_format == HHMMSS:
            times[:, has_number] = dates + parse_hhmmss(numbers)
        elif self._number_format == "elapsed":
            times[:, has_number] = numbers
        else:
            times[:, has_number] = dates + numbers
        return times


def _detect_number_format(numbers: Floats) -> str:
    """Return "s" or `HHMMSS`, or "" if both give the same times. Raise `ValueError` if the format is ambiguous."""
    if numbers.max() < 60:
        return ""
    is_invalid_hhmmss = np.isnan(parse_hhmmss(numbers))
    if not is_invalid_hhmmss.any() and numbers.max() > DAY_S:
        return HHMMSS
    if is_invalid_hhmmss.mean() > 0.05:  # over half of all counts of seconds are invalid as HHMMSS
        return "s"
    raise ValueError(AMBIGUOUS_TIME_MESSAGE)


def _is_elapsed_time(dates: Floats, numbers: Floats) -> bool:
    """Return whether `numbers` count from the start of a log, and so do not reset at midnight."""
    order = np.lexsort((numbers, dates))
    midnight_steps = np.diff(numbers[order])[np.diff(dates[order]) > 0]
    continues_past_midnight = len(midnight_steps) and ((midnight_steps > 0) & (midnight_steps < 600)).all()
    return bool(np.median(numbers) > DAY_S or continues_past_midnight)


def resolve_date_order(candidates: Floats) -> Floats:
    """Choose between a whole file's day-first and month-first times, given in shape (2, n).

    Raise `ValueError` if neither is valid for all rows, or if both are and they give different intervals.
    """
    valid_candidates = [times for times in candidates if not np.isnan(times).any()]
    if not valid_candidates:
        raise ValueError("some dates have the day first and some the month")
    if np.ptp(valid_candidates[0] - valid_candidates[-1]) > 1e-3:
        raise ValueError("its dates could have the day or the month first; give --dates dmy or --dates mdy")
    times: Floats = valid_candidates[0]
    return times


def is_likely_hhmmss(numbers: Floats) -> bool:
    """Return whether all `numbers` are valid as HHMMSS, and reading them so more than halves the longest gap."""
    if numbers.min() < 10_000 or np.isnan(parse_hhmmss(numbers)).any():
        return False
    distinct_numbers = np.unique(numbers)
    if len(distinct_numbers) < 2:
        return False
    return bool(np.diff(distinct_numbers).max() > 2 * np.diff(parse_hhmmss(distinct_numbers)).max())


def unwrap_midnight(times: Floats) -> Floats:
    """Add a day to the morning `times` if they are times of day that span midnight, with none from 06:00 to 18:00."""
    noon_s = DAY_S / 2
    if times.max() <= DAY_S and np.ptp(times) > DAY_S / 2 and not (np.abs(times - noon_s) < DAY_S / 4).any():
        return np.where(times < noon_s, times + DAY_S, times)
    return times
