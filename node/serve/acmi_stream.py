"""Converts a feed's snapshots to one continuous ACMI stream, which a reader can join at any snapshot."""

import itertools
import math
from collections.abc import Iterator

from ...protocol.bulk.keys import to_entity_key
from ..export import acmi
from ..export.tables import compute_geodetic_positions
from ..export.track_events import EntityTrack, TrackEnd, TrackPoint, WarfareEvent, build_warfare_event
from .snapshot import ROWS_PER_CONVERSION, EntityRow, Snapshot, WarfareRecord

_TITLE = "DIS exercise"


class AcmiStream:
    """Formats snapshots as ACMI text. Consume each iterator before the next call."""

    def __init__(self) -> None:
        self._formatter = acmi.AcmiFormatter()
        self._tracks: dict[int, EntityTrack] = {}
        self._track_numbers = itertools.count(1)
        self._reference_utc = 0.0
        self._utc = -math.inf  # of the last time frame

    def iter_update_lines(self, snapshot: Snapshot) -> Iterator[str]:
        """Yield the lines that bring a reader from the previous snapshot to `snapshot`."""
        if self._utc == -math.inf:
            self._reference_utc = min([snapshot.utc, *(record.utc for record in snapshot.warfare[:1])]) // 1
        timed_lines = itertools.chain(
            self._formatter.iter_lines(self._iter_events(snapshot)), self._formatter.expire_effects(snapshot.utc)
        )
        for utc, line in timed_lines:
            if utc > self._utc:  # time frames must not go back, even if the system clock does
                yield self._begin_time_frame(utc)
            yield f"{line}\n"
        if snapshot.utc > self._utc:
            yield self._begin_time_frame(snapshot.utc)

    def iter_initial_lines(self) -> Iterator[str]:
        """Yield the header, and every object as of the last snapshot, of which there must be one."""
        yield acmi.format_header(_TITLE)
        yield acmi.format_reference_time(self._reference_utc)
        yield acmi.format_time_line(self._utc - self._reference_utc)
        for line in self._formatter.iter_state_lines():
            yield f"{line}\n"

    def _begin_time_frame(self, utc: float) -> str:
        self._utc = utc
        return acmi.format_time_line(utc - self._reference_utc)

    def _iter_events(self, snapshot: Snapshot) -> Iterator[TrackPoint | TrackEnd | WarfareEvent]:
        # An event can refer only to objects that the reader has, so one that names a new entity waits for its line.
        joined_keys = set(snapshot.joined_keys)
        prompt_records = list(itertools.takewhile(lambda record: not _names_any(record, joined_keys), snapshot.warfare))
        deferred_records = [record._replace(utc=snapshot.utc) for record in snapshot.warfare[len(prompt_records) :]]
        yield from self._iter_warfare_events(snapshot, prompt_records)
        for row in snapshot.iter_rows():
            yield from self._iter_points(snapshot, row)
        yield from self._iter_warfare_events(snapshot, deferred_records)
        for key in snapshot.departed_keys:
            track = self._tracks.pop(key)
            if key in snapshot.killed_keys:
                yield self._formatter.get_last_point(track)._replace(time=snapshot.utc, is_destroyed=True)
            yield TrackEnd(snapshot.utc, track)

    def _iter_warfare_events(self, snapshot: Snapshot, records: list[WarfareRecord]) -> Iterator[WarfareEvent]:
        for start in range(0, len(records), ROWS_PER_CONVERSION):
            batch = records[start : start + ROWS_PER_CONVERSION]
            positions = compute_geodetic_positions([pdu for _, pdu in batch], snapshot.sea_level)
            for (utc, pdu), position in zip(batch, positions, strict=True):
                yield build_warfare_event(utc, pdu, position, self._tracks)

    def _iter_points(self, snapshot: Snapshot, row: EntityRow) -> Iterator[TrackPoint]:
        track = self._tracks.get(row.key)
        is_new = track is None
        if track is None:
            track = EntityTrack(next(self._track_numbers), row.id, row.exercise)
            self._tracks[row.key] = track
        point = TrackPoint(
            snapshot.utc,
            track,
            row.marking,
            row.type,
            row.force,
            row.is_destroyed,
            row.lon_deg,
            row.lat_deg,
            row.viewer_alt_msl_m,
            row.heading_deg,
            row.pitch_deg,
            row.roll_deg,
            row.alt_m,
        )
        if row.key in snapshot.killed_keys:
            # The formatter reports a kill for a transition, which may have begun or ended between the snapshots.
            if is_new:
                yield point._replace(is_destroyed=False)
            if not row.is_destroyed:
                yield point._replace(is_destroyed=True)
        yield point


def _names_any(record: WarfareRecord, keys: set[int]) -> bool:
    pdu = record.pdu
    return any(to_entity_key(pdu.exercise, entity_id) in keys for entity_id in (pdu.firing_id, pdu.target_id))
