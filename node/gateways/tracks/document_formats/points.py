"""Validates the points of GPX and KML tracks, and converts them to `TrackReports`."""

import math
from array import array
from typing import NamedTuple

import numpy as np

from .....systems.gateways.tracks import TrackReports
from .....systems.gateways.tracks.reports import ON_GROUND_ALT
from ..decoding import DecodeContext
from ..row_parser import VALID_RANGES
from ..time_parser import parse_time_text
from ..units import ALT_UNITS


class PointText(NamedTuple):
    """The unparsed values of a point, each of which is empty if it is missing."""

    line_number: int
    time: str
    lat: str
    lon: str
    alt: str
    is_above_ground: bool = False  # whether `alt` is relative to the terrain, and not to sea level


class PointBuffer:
    """Accumulates the valid points of one track, and reports the others to `context`."""

    def __init__(self, context: DecodeContext) -> None:
        self._context = context
        self._values = array("d")

    def __bool__(self) -> bool:
        return bool(self._values)

    def add_point(self, point: PointText) -> None:
        """Append `point`, unless it is invalid or has no position."""
        if not point.lat and not point.lon:
            self._context.no_position_count += 1
            return
        try:
            lat_deg = _parse_coordinate("lat", point.lat)
            lon_deg = _parse_coordinate("lon", point.lon)
            alt = math.nan if point.alt.lower() in ("", "nan") else _parse_coordinate("alt", point.alt)
            time_s = self._parse_time(point.time) if point.time else math.nan
        except ValueError as error:
            self._context.on_error(point.line_number, str(error))
        else:
            self._values.extend((time_s, lat_deg, lon_deg, alt, point.is_above_ground))

    def take_reports(self, track_id: str = "", marking: str = "") -> TrackReports:
        """Return the points that have been added, and empty the buffer."""
        time_s, lat_deg, lon_deg, alt, is_above_ground = np.reshape(self._values, (-1, 5)).T
        self._values = array("d")
        alt_m = alt * ALT_UNITS[self._context.options.alt_unit or "m"]
        reports = TrackReports.from_columns(
            time_s=time_s, lat_deg=lat_deg, lon_deg=lon_deg, alt_m=alt_m, id=track_id, marking=marking
        )
        if is_above_ground.any():
            is_relative = is_above_ground > 0
            reports.alt_m[is_relative] = ON_GROUND_ALT
            ground_m = reports.compute_heights_m(self._context.options.terrain)
            is_airborne = is_relative & (alt_m > 0)
            reports.alt_m[is_airborne] = (ground_m + alt_m)[is_airborne]
        return reports

    def _parse_time(self, text: str) -> float:
        day_first_s, month_first_s = parse_time_text(text[:100], self._context.options.dates)
        if day_first_s != month_first_s:  # also true for NaN
            raise ValueError(f"time is {text!r:.50}, not an ISO 8601 time such as 2024-01-31T12:00:00Z")
        return day_first_s


def _parse_coordinate(role: str, text: str) -> float:
    minimum, maximum = VALID_RANGES[role]
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not minimum <= value <= maximum:
        raise ValueError(f"{role} is {text!r:.50}, not a number from {minimum:g} to {maximum:g}")
    return value
