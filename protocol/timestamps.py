"""DIS timestamps: 31 bits of time past the hour, and a low bit that marks the time as absolute rather than relative."""

import numpy as np

from .arrays import Array, Floats

HOUR_S = 3600.0
DAY_S = 86_400
MAX_UTC_S = 253_402_300_799  # the last second of the year 9999, and the last that `datetime` holds
_UNITS_PER_HOUR = 2**31


def to_timestamp(seconds: float, *, absolute: bool = False) -> int:
    """Return the timestamp for the time `seconds`, modulo one hour. `absolute` marks a synchronized clock."""
    units = int(seconds % HOUR_S * _UNITS_PER_HOUR / HOUR_S) % _UNITS_PER_HOUR
    if absolute:
        return units << 1 | 1
    return units << 1


def to_seconds_past_hour(timestamps: Array) -> Floats:
    """Convert `timestamps` to seconds past the hour, ignoring the absolute bit."""
    seconds: Floats = (timestamps >> 1) * (HOUR_S / _UNITS_PER_HOUR)
    return seconds


def wrap_to_half_hour(seconds: Floats) -> Floats:
    """Wrap differences of times past the hour into -1800 to 1800 s, which corrects for the hourly rollover."""
    return seconds - HOUR_S * np.rint(seconds / HOUR_S)
