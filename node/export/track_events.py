"""A capture as a stream of track events for KML, ACMI and GeoJSON: track points, track ends, fires and detonations."""

import heapq
import itertools
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from ...protocol import DecodeError, DetonationPdu, FirePdu, Pdu
from ...protocol.appearance import DEACTIVATED, extract_damage_bits
from ...protocol.arrays import Array, Floats
from ...protocol.bulk.datagrams import Datagrams
from ...protocol.bulk.keys import extract_exercise, to_entity_key
from ...protocol.bulk.states import EntityStates, unpack_type_numbers
from ...protocol.constants import PLATFORM, SURFACE
from ...protocol.enums import Damage
from ...protocol.filters import is_plausible_altitude
from ...protocol.timestamps import MAX_UTC_S
from ..replay.lifetimes import LifetimeTracker
from .source import Source
from .tables import build_state_table, compute_geodetic_positions

log = logging.getLogger("disworld")

_POSE_COLUMNS = ("lon_deg", "lat_deg", "alt_msl_m", "heading_deg", "pitch_deg", "roll_deg", "alt_m")


@dataclass(eq=False, slots=True)
class EntityTrack:
    """One lifetime of an entity, until its deactivation or timeout. An entity that returns gets a new track."""

    number: int
    id: str
    exercise: int
    expiry_time: float = 0.0


class TrackPoint(NamedTuple):
    """The state of a track at `time`, in seconds since 1970."""

    time: float
    track: EntityTrack
    marking: str
    type: str
    force: int
    is_destroyed: bool
    lon_deg: float
    lat_deg: float
    alt_msl_m: float
    heading_deg: float
    pitch_deg: float
    roll_deg: float
    alt_m: float  # above the ellipsoid


class TrackEnd(NamedTuple):
    """The deactivation or timeout of a track."""

    time: float
    track: EntityTrack


class WarfareEvent(NamedTuple):
    """A Fire or Detonation PDU, with the tracks of its shooter and target if they exist."""

    time: float
    pdu: FirePdu | DetonationPdu
    position: tuple[float, float, float] | None  # longitude, latitude and height above sea level
    shooter: EntityTrack | None
    target: EntityTrack | None
    alt_m: float | None  # the height of `position` above the ellipsoid


class _StateRow(Struct, gc=False):
    time: float
    key: int
    id: str
    is_deactivated: bool
    is_on_earth: bool
    expiry_time: float
    point_fields: tuple[Any, ...]  # the fields of a `TrackPoint` from `marking` on


class _WarfareRow(NamedTuple):
    time: float
    pdu: Pdu
    position: list[float] | None


def format_iso_time(utc: float) -> str:
    """Format `utc`, in seconds since 1970, as ISO 8601 with milliseconds, clamped to the years 1970 to 9999."""
    seconds, microseconds = divmod(round(1e6 * min(max(utc, 0), MAX_UTC_S)), 1_000_000)
    return f"{_format_iso_second(seconds)}.{microseconds // 1000:03}Z"


@lru_cache(maxsize=16)
def _format_iso_second(utc: int) -> str:
    return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=utc):%Y-%m-%dT%H:%M:%S}"


def to_viewer_alt_msl_m(wire_types: Array, alt_msl_m: Floats) -> Floats:
    """Return `alt_msl_m`, with 0 where the entity type in `wire_types` is a surface vessel.

    Simulators disagree on the height of the sea, and a viewer hides a ship that is below its own sea level.
    """
    kind, domain = unpack_type_numbers(wire_types)[:2]
    return np.where((kind == PLATFORM) & (domain == SURFACE), 0.0, alt_msl_m)


def build_warfare_event(
    time: float, pdu: Any, geodetic: list[float] | None, tracks: Mapping[int, EntityTrack]
) -> WarfareEvent:
    """Return the event of `pdu`. `geodetic` is from `compute_geodetic_positions`, and `tracks` is by entity key."""
    position = None
    ellipsoid_alt_m = None
    if geodetic:
        lat_deg, lon_deg, alt_m, alt_msl_m = geodetic
        if is_plausible_altitude(alt_m):
            position = (lon_deg, lat_deg, alt_msl_m)
            ellipsoid_alt_m = alt_m
    shooter = tracks.get(to_entity_key(pdu.exercise, pdu.firing_id))
    target = tracks.get(to_entity_key(pdu.exercise, pdu.target_id))
    return WarfareEvent(time, pdu, position, shooter, target, ellipsoid_alt_m)


class TrackEventStream:
    """Iterates over the track events of `source`, in order of time."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._settings = source.settings
        self._tracks: dict[int, EntityTrack] = {}
        self._deadlines: list[tuple[float, int, int]] = []  # a heap of next check time, track number and entity key
        self._track_numbers = itertools.count(1)
        self._off_earth_count = 0
        self._timeout_count = 0

    def __iter__(self) -> Iterator[TrackPoint | TrackEnd | WarfareEvent]:
        for states, expiry_times, pdus in self._iter_batches():
            streams: list[Iterator[_WarfareRow | _StateRow]] = [
                self._iter_warfare_rows(pdus),
                self._iter_state_rows(states, expiry_times),
            ]
            for row in heapq.merge(*streams, key=attrgetter("time")):
                yield from self._expire_tracks(row.time)
                if isinstance(row, _StateRow):
                    yield from self._update_track(row)
                else:
                    yield build_warfare_event(*row, self._tracks)
        if self._off_earth_count:
            log.warning(
                "%s: states skipped, as their location is not on earth: %d", self._source.path, self._off_earth_count
            )

    def _iter_batches(self) -> Iterator[tuple[EntityStates, Floats, Datagrams]]:
        """Yield states, the time at which each expires, and the PDUs of the same period."""
        source = self._source
        if source.every_s:
            for states, pdus in source.read_samples(source.every_s):
                yield states, states.times + 1.5 * source.every_s, pdus  # a track ends when a sample lacks it
            return
        with source.open_capture() as capture:
            timeouts = capture.load_timeouts(source.progress)
            lifetimes = LifetimeTracker(timeouts)
            for pdus in source.read_elapsed_pdus(capture):
                errors: list[DecodeError] = []
                accepted = lifetimes.accept_reports(pdus, errors)
                source.record_errors(errors)
                start_utc = capture.utc_at_zero
                states = EntityStates(accepted.states.records, accepted.states.parts, accepted.states.times + start_utc)
                yield states, accepted.expiry_times + start_utc, pdus._replace(times=pdus.times + start_utc)
        self._off_earth_count += lifetimes.non_finite_count
        timeouts.warn_of_timeouts(self._timeout_count)

    def _iter_warfare_rows(self, pdus: Datagrams) -> Iterator[_WarfareRow]:
        timed_pdus = list(self._source.decode_pdus(pdus, FirePdu, DetonationPdu))
        positions = compute_geodetic_positions([pdu for _, pdu in timed_pdus], self._settings.sea_level)
        return (_WarfareRow(time, pdu, position) for (time, pdu), position in zip(timed_pdus, positions, strict=True))

    def _iter_state_rows(self, states: EntityStates, expiry_times: Floats) -> Iterator[_StateRow]:
        table = build_state_table(states, self._settings.sea_level)
        table["alt_msl_m"] = to_viewer_alt_msl_m(states.records["entity_type"], np.asarray(table["alt_msl_m"]))
        is_on_earth = states.is_finite() & is_plausible_altitude(table["alt_m"])
        is_deactivated = states.appearance & DEACTIVATED != 0
        is_destroyed = extract_damage_bits(states.appearance) == Damage.DESTROYED.value
        pose_columns = (np.asarray(table[name]).tolist() for name in _POSE_COLUMNS)
        point_fields = zip(
            table["marking"], table["type"], states.force.tolist(), is_destroyed.tolist(), *pose_columns, strict=True
        )
        return map(
            _StateRow,
            states.times.tolist(),
            states.key.tolist(),
            table["id"],
            is_deactivated.tolist(),
            is_on_earth.tolist(),
            expiry_times.tolist(),
            point_fields,
        )

    def _update_track(self, row: _StateRow) -> Iterator[TrackPoint | TrackEnd]:
        track = self._tracks.get(row.key)
        if not (row.is_on_earth or row.is_deactivated):
            self._off_earth_count += 1
        if track is None:
            if row.is_deactivated or not row.is_on_earth:
                return
            track = EntityTrack(next(self._track_numbers), row.id, extract_exercise(row.key))
            self._tracks[row.key] = track
        if not row.is_deactivated:
            if not track.expiry_time or row.expiry_time < track.expiry_time:
                heapq.heappush(self._deadlines, (row.expiry_time, track.number, row.key))
            track.expiry_time = row.expiry_time
        if row.is_on_earth:
            yield TrackPoint(row.time, track, *row.point_fields)
        if row.is_deactivated:
            yield TrackEnd(row.time, self._tracks.pop(row.key))

    def _expire_tracks(self, now: float) -> Iterator[TrackEnd]:
        deadlines = self._deadlines
        while deadlines and (deadlines[0][0] < now or len(deadlines) > self._settings.max_entities):
            deadline, track_number, key = heapq.heappop(deadlines)
            track = self._tracks.get(key)
            if track is None or track.number != track_number:
                continue
            if deadline < min(track.expiry_time, now):  # a later state has extended the track's timeout
                heapq.heappush(deadlines, (track.expiry_time, track_number, key))
            else:
                self._timeout_count += 1
                yield TrackEnd(min(deadline, now), self._tracks.pop(key))
