"""Decodes the BaseStation (SBS-1) lines that ADS-B receivers serve on port 30003."""

import math
import re

from .....protocol.constants import FOOT_M
from .....systems.gateways.tracks.reports import ON_GROUND_ALT
from ..time_parser import parse_time_text
from .collector import NO_VELOCITY, Position, ReportCollector, Velocity
from .fields import parse_decimal, parse_velocity

TRANSMISSION_PATTERN = re.compile(r"(?:MSG|MLAT),[1-8],[^,]*,[^,]*,(~?[0-9A-Fa-f]{6}),")
"""The start of a message from an aircraft. Its group is the address, which has a tilde if it is not ICAO's."""
STATUS_PATTERN = re.compile(r"(?:SEL|ID ?|AIR|STA|CLK),,")
"""The start of a message about the receiver's own state."""

_FIELD_COUNT = 17  # after the address
_MIN_FIELD_COUNT = 12  # up to the comma after the longitude
_SQUAWK_PATTERN = re.compile(r"[0-7]{1,4}")
_TRUE_FLAGS = ("-1", "1")
_MAX_VELOCITY_AGE_S = 10.0


class BaseStationDecoder:
    """Passes each aircraft's positions to `collector`, with its latest callsign, velocity and squawk."""

    def __init__(self, collector: ReportCollector) -> None:
        self._collector = collector

    def decode_message(self, address: str, text: str) -> None:
        """Decode the fields in `text`, which follow `address`. Raise `ValueError` if one is invalid."""
        fields = _split_fields(text)
        _, date, time_of_day, _, _, callsign, altitude, speed, course, lat, lon, climb, squawk, *_, on_ground = fields
        has_position = lat or lon
        if not (has_position or speed or callsign or squawk):
            return
        time_s = _parse_time(date, time_of_day)
        track = self._collector.get_track(address.upper(), "aircraft")
        if speed and course:
            climb_mps = parse_decimal("vertical rate", climb.removesuffix("H")) * FOOT_M / 60
            track.velocity = Velocity(time_s, *parse_velocity(speed, course), climb_mps)
        if callsign or squawk:
            # Some receivers omit a squawk's leading zeros, and pad a callsign with @ or _.
            code = squawk.zfill(4) if _SQUAWK_PATTERN.fullmatch(squawk) else ""
            self._collector.describe_track(track, marking=callsign[:20].strip(" @_"), squawk=code)
        if not has_position:
            return

        velocity = track.velocity
        if abs(time_s - velocity.time_s) > _MAX_VELOCITY_AGE_S:
            velocity = NO_VELOCITY
        if on_ground in _TRUE_FLAGS:
            alt_m = ON_GROUND_ALT
        else:
            alt_m = parse_decimal("altitude", altitude.removesuffix("H")) * FOOT_M
        position = Position(
            time_s,
            parse_decimal("latitude", lat),
            parse_decimal("longitude", lon),
            alt_m,
            velocity.speed_mps,
            velocity.course_deg,
            velocity.climb_mps,
            is_ellipsoidal=altitude.endswith("H"),  # dump1090 marks a GNSS height in this way
        )
        self._collector.add_position(track, position)


def _split_fields(text: str) -> list[str]:
    """Return exactly `_FIELD_COUNT` fields. The format has no checksum, so a short line's last field is not trusted."""
    fields = text.split(",")
    if len(fields) >= _FIELD_COUNT:
        if "MSG," in text:
            raise ValueError("it is a truncated BaseStation message, followed by another")
        return fields[:_FIELD_COUNT]
    if len(fields) < _MIN_FIELD_COUNT:
        raise ValueError(f"it is a truncated BaseStation message, with {len(fields) + 5} of 22 fields")
    return fields[:-1] + [""] * (_FIELD_COUNT + 1 - len(fields))


def _parse_time(date: str, time_of_day: str) -> float:
    """Return the time in the receiver's unspecified zone as if it were UTC, or NaN if `time_of_day` is empty."""
    if not time_of_day:
        return math.nan
    time_s, _ = parse_time_text(f"{date.replace('/', '-')} {time_of_day}")
    if math.isnan(time_s):
        raise ValueError(f"the date and time are {date!r:.30} and {time_of_day!r:.30}, not YYYY/MM/DD and HH:MM:SS")
    return time_s
