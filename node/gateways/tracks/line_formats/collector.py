"""Combines a receiver's messages, each of which has only some of a track's fields, into complete reports."""

import math
import time
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from .....systems.gateways.tracks import TrackReports
from ..decoding import DecodeContext

MAX_TRACKS = 100_000
_MAX_REPEAT_AGE_S = 10.0  # an older position is not repeated, since its live track may have timed out


class Position(NamedTuple):
    """A decoded position. The fields are those of `TrackReports`, but `alt_m` may be above the ellipsoid."""

    time_s: float
    lat_deg: float
    lon_deg: float
    alt_m: float = math.nan
    speed_mps: float = math.nan
    course_deg: float = math.nan
    climb_mps: float = math.nan
    is_ellipsoidal: bool = False


class Velocity(NamedTuple):
    """A velocity that has its own message, and applies to the positions after it."""

    time_s: float
    speed_mps: float
    course_deg: float
    climb_mps: float


NO_VELOCITY = Velocity(math.nan, math.nan, math.nan, math.nan)


@dataclass(slots=True)
class Track:
    """The latest values that the messages of one track have given."""

    id: str
    implied_type: str = ""
    marking: str = ""
    squawk: str = ""
    first_marking: str = ""
    position: Position | None = None
    velocity: Velocity = NO_VELOCITY
    decoded_at: float = -math.inf  # of `position`, on the monotonic clock


class ReportCollector:
    """Remembers the `MAX_TRACKS` most recently used tracks, and accumulates a report for each position."""

    def __init__(self, context: DecodeContext) -> None:
        self._context = context
        self._get_cached_track = lru_cache(MAX_TRACKS)(Track)
        self._positions: list[Position] = []
        self._descriptions: list[tuple[str, str, str, str]] = []

    def get_track(self, track_id: str, implied_type: str) -> Track:
        """Return the track with `track_id`. If it is new, it has `implied_type`."""
        track = self._get_cached_track(track_id)
        track.implied_type = track.implied_type or implied_type
        return track

    def count_missing_position(self) -> None:
        """Count a position message that has no fix."""
        self._context.no_position_count += 1

    def add_position(self, track: Track, position: Position) -> None:
        """Add a report of `track`. Raise `ValueError` if the latitude or longitude is out of range."""
        if not (abs(position.lat_deg) <= 90 and abs(position.lon_deg) <= 180):
            raise ValueError(f"latitude {position.lat_deg:g} or longitude {position.lon_deg:g} is out of range")
        track.position = position
        track.decoded_at = time.monotonic()
        self._append_report(track, position)

    def replace_position(self, track: Track, position: Position) -> None:
        """Replace the last report of `track` with `position`, or add a report if that one has been taken."""
        if self._positions and self._positions[-1] is track.position:
            self._positions.pop()
            self._descriptions.pop()
        self.add_position(track, position)

    def describe_track(self, track: Track, *, marking: str = "", implied_type: str = "", squawk: str = "") -> None:
        """Set the non-empty fields. A live feed repeats a recent position, so that a change applies immediately."""
        previous = (track.marking, track.implied_type, track.squawk)
        track.marking = marking or track.marking
        track.first_marking = track.first_marking or marking
        track.implied_type = implied_type or track.implied_type
        track.squawk = squawk or track.squawk
        if not self._context.is_live or previous == (track.marking, track.implied_type, track.squawk):
            return
        if track.position and time.monotonic() - track.decoded_at < _MAX_REPEAT_AGE_S:
            self._append_report(track, track.position)

    def take_reports(self) -> TrackReports | None:
        """Return the reports since the last call, or None if there are none."""
        if not self._positions:
            return None
        rows = np.fromiter(chain.from_iterable(self._positions), np.float64).reshape(len(self._positions), -1)
        time_s, lat_deg, lon_deg, alt_m, speed_mps, course_deg, climb_mps, datums = rows.T
        track_ids, implied_types, markings, squawks = zip(*self._descriptions, strict=True)
        self._positions = []
        self._descriptions = []
        is_ellipsoidal = datums.astype(bool)
        if is_ellipsoidal.any():
            alt_m[is_ellipsoidal] -= self._context.options.sea_level(lat_deg[is_ellipsoidal], lon_deg[is_ellipsoidal])
        return TrackReports.from_columns(
            time_s=time_s,
            lat_deg=lat_deg,
            lon_deg=lon_deg,
            alt_m=alt_m,
            speed_mps=speed_mps,
            course_deg=course_deg,
            climb_mps=climb_mps,
            id=track_ids,
            implied_type=implied_types,
            marking=markings,
            squawk=squawks,
        )

    def backfill_descriptions(self, reports: TrackReports) -> None:
        """Give a whole file's `reports`, in place, the type and marking that their tracks report only later."""
        for index, track in enumerate(map(self._get_cached_track, reports.id.tolist())):
            reports.implied_type[index] = track.implied_type or reports.implied_type[index]
            reports.marking[index] = reports.marking[index] or track.first_marking

    def _append_report(self, track: Track, position: Position) -> None:
        self._positions.append(position)
        self._descriptions.append((track.id, track.implied_type, track.marking, track.squawk))
