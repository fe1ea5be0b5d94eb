"""Formatting of numbers, distances, durations and coordinates for display."""

import math
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from ....protocol.constants import FOOT_M, KNOT_MPS, NAUTICAL_MILE_M
from ....protocol.spatial.mgrs import format_mgrs, format_utm
from ....protocol.timestamps import DAY_S, MAX_UTC_S

CoordinateFormat = Literal["degrees", "MGRS", "UTM"]
COORDINATE_FORMATS: tuple[CoordinateFormat, ...] = ("degrees", "MGRS", "UTM")


class Unit(NamedTuple):
    """A unit's symbol, and its size in metres or metres a second."""

    symbol: str
    size: float


class Units(NamedTuple):
    """A system of units for display. `length` is for altitudes and short distances, and `distance` for long ones."""

    name: str
    length: Unit
    distance: Unit
    speed: Unit
    vertical_speed: Unit

    def get_distance_unit(self, distance_m: float) -> Unit:
        """Return the unit that suits `distance_m`: `distance` from about one of that, and otherwise `length`."""
        return self.length if abs(distance_m) < self.distance.size - 0.5 else self.distance

    def format_distance(self, distance_m: float, decimals: int = 1) -> str:
        """Format a distance in the unit that suits its magnitude, as "850 m" or "12.4 NM".

        `decimals` applies to a value under 100 in the `distance` unit. Any other value has one decimal fewer.
        """
        if not abs(distance_m) < 1e9:
            return f"{distance_m / self.length.size:.1e} {self.length.symbol}"
        unit = self.get_distance_unit(distance_m)
        value = distance_m / unit.size
        if unit == self.length or abs(value) >= 99.95:
            decimals -= 1
        return f"{value:z,.{decimals}f} {unit.symbol}"

    def format_altitude(self, altitude_m: float) -> str:
        """Format an altitude in the `length` unit, as "9,843 ft", or from 100 km as a distance."""
        if not abs(altitude_m) < 1e5:
            return self.format_distance(altitude_m)
        return f"{altitude_m / self.length.size:z,.0f} {self.length.symbol}"

    def format_speed(self, speed_mps: float, decimals: int = 0) -> str:
        """Format a speed, as "250 kt"."""
        return f"{speed_mps / self.speed.size:z,.{decimals}f} {self.speed.symbol}"

    def format_vertical_speed(self, climb_mps: float) -> str:
        """Format a rate of climb with its sign, as "+2.5 m/s" or "-500 ft/min"."""
        unit = self.vertical_speed
        return f"{climb_mps / unit.size:+z,.{0 if unit.size < 1 else 1}f} {unit.symbol}"


METRIC = Units("metric", Unit("m", 1), Unit("km", 1000), Unit("m/s", 1), Unit("m/s", 1))
NAUTICAL = Units(
    "nautical", Unit("ft", FOOT_M), Unit("NM", NAUTICAL_MILE_M), Unit("kt", KNOT_MPS), Unit("ft/min", FOOT_M / 60)
)
UNITS_BY_NAME = {units.name: units for units in (METRIC, NAUTICAL)}


def format_si(value: float, unit: str = "") -> str:
    """Format `value` with up to three significant figures and an SI prefix."""
    for prefix in ("", "k", "M", "G"):
        if abs(value) < 999.5:
            decimals = 0 if value >= 99.95 or not value else 1
            return f"{value:.{decimals}f} {prefix}{unit}".strip()
        value /= 1000
    return f"{value * 1e12:.1e} {unit}".strip()


def format_time_of_day(utc_s: float) -> str:
    """Format the time of day of `utc_s`, in seconds since 1970, as HH:MM:SS."""
    minutes, second = divmod(math.floor(utc_s) % DAY_S, 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{second:02}"


def format_clock(utc_s: float) -> tuple[str, str]:
    """Return the date and the time of `utc_s`, in seconds since 1970, or empty texts if it has no date."""
    if not 0 <= utc_s < MAX_UTC_S:
        return "", ""
    return f"{datetime.fromtimestamp(math.floor(utc_s), UTC):%Y-%m-%d}", f"{format_time_of_day(utc_s)} UTC"


def format_clock_time(utc_s: float) -> str:
    """Return the time that `format_clock` gives for a DIS clock time, which may be a microsecond early."""
    return format_clock(round(utc_s, 3))[1]


def format_frequency(frequency_hz: float) -> str:
    """Format a frequency with up to seven significant figures, as "243.025 MHz"."""
    for prefix, size_hz in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if frequency_hz >= size_hz:
            return f"{frequency_hz / size_hz:.7g} {prefix}Hz"
    return f"{frequency_hz:g} Hz"


def format_duration(seconds: float) -> str:
    """Format a duration as M:SS, or from one hour as H:MM:SS."""
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"


def format_latitude(degrees: float, decimals: int = 5) -> str:
    """Format a latitude with the suffix N or S."""
    return f"{abs(degrees):.{decimals}f}°{'S' if round(degrees, decimals) < 0 else 'N'}"


def format_longitude(degrees: float, decimals: int = 5) -> str:
    """Format a longitude, wrapped to ±180°, with the suffix E or W. The antimeridian has no suffix."""
    wrapped = round(math.remainder(degrees, 360), decimals)
    suffix = "W" if wrapped < 0 else "E"
    if abs(wrapped) == 180:
        suffix = ""
    return f"{abs(wrapped):.{decimals}f}°{suffix}"


def format_position(lat_deg: float, lon_deg: float, coordinate_format: CoordinateFormat = "degrees") -> str:
    """Format a position as latitude and longitude, as an MGRS reference, or as UTM coordinates."""
    if coordinate_format == "MGRS":
        return format_mgrs(lat_deg, lon_deg)
    if coordinate_format == "UTM":
        return format_utm(lat_deg, lon_deg)
    return f"{format_latitude(lat_deg)}  {format_longitude(lon_deg)}"


def round_up_step(minimum: float) -> float:
    """Return the smallest value of the form 1, 2 or 5 times a power of ten that is at least `minimum`."""
    power: float = 10.0 ** math.floor(math.log10(minimum))
    return power * next(step for step in (1, 2, 5, 10) if power * step >= minimum * (1 - 1e-9))
