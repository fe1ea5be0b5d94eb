"""Converts the records of a `ReportAccumulator` to an event log and to counts by side, incrementally."""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from itertools import chain
from operator import attrgetter

import numpy as np

from ...protocol.arrays import Array, Floats, Rows
from ...systems.common.ttl_cache import TtlCache
from ...systems.exercise.warfare.event_receiver import MAX_FLIGHT_S
from .accumulator import ReportAccumulator
from .attribution import MAX_DELAY_S, MAX_LEAD_S, Attribution, KillAttributor
from .events import (
    EventKind,
    LogEvent,
    build_kill_event,
    build_shot_event,
    build_timeline_event,
    format_name,
    to_location,
)
from .forces import count_strength, is_force_member, list_strength_changes
from .history import EventList, ForceHistory, History, SideCounter
from .lifetimes import Destruction
from .model import SIDES, ShotKind
from .naming import SIDE_INDEX_BY_FORCE, EntityDirectory, describe_wire_type, name_lifetimes
from .shots import ShotRecord
from .timeline import EventRecord

_BURST_GAP_S = 5.0  # shots of one shooter, target and munition that are at most this far apart share a row
_GROUP_INTERVAL_S = 5.0
_MAX_ROWS_PER_INTERVAL = 8  # of joins, and of departures; the others in that interval share a row
_MAX_LIVE_EVENTS = 2000  # of each kind, so that no kind evicts another
_MAX_RETAINED_RECORDS = 50_000  # of shots, of collisions and of ended lifetimes
_DISCARD_INTERVAL_S = 10.0

_get_time = attrgetter("time_s")


class HistoryBuilder:
    """The log and the counts of the traffic that `accumulator` has been given.

    If `is_live`, memory is bounded: the history has the current counts and the latest events of each kind, and old
    records are discarded from `accumulator`, which then cannot build a report. Otherwise call `update_history` once,
    after the last datagram, for all events and for the counts at any time.
    """

    def __init__(self, accumulator: ReportAccumulator, *, is_live: bool) -> None:
        self._accumulator = accumulator
        self._is_live = is_live
        self._history = History()
        self._events = {kind: deque[LogEvent](maxlen=_MAX_LIVE_EVENTS if is_live else None) for kind in EventKind}
        self._has_new_events = False
        self._management_rows = deque[tuple[EventRecord, LogEvent]](maxlen=_MAX_LIVE_EVENTS)
        self._bursts = TtlCache[LogEvent](_BURST_GAP_S)
        self._joins = _LifetimeGrouper(EventKind.JOIN, "join", "start_ecef_m")
        self._departures = _LifetimeGrouper(EventKind.DEPARTURE, "leave", "location_ecef_m")
        self._is_departure_logged = np.ones(1, bool)  # for each lifetime whose join is logged, and the placeholder
        self._logged_shot_count = 0
        self._logged_kill_count = 0
        self._next_discard_s = -math.inf

    def update_history(self) -> History:
        """Add what has happened up to the accumulator's `now_s`, and return the history."""
        accumulator = self._accumulator
        # The cause of a kill may arrive after it, and a Fire after its Detonation.
        settled_s = accumulator.now_s - MAX_LEAD_S if self._is_live else math.inf
        shots = accumulator.shots.shots[self._logged_shot_count :]
        shots = shots[: bisect_right(shots, settled_s, key=_get_time)]
        self._logged_shot_count += len(shots)
        kills = self._attribute_new_kills(settled_s)
        directory = self._build_directory(shots, kills)

        self._log_joins()
        shot_counter = self._log_shots(shots, directory)
        loss_counter, kill_counter = self._log_kills(kills, directory)
        self._log_timeline(directory)
        self._log_departures()

        forces = ForceHistory(self._count_strength(), loss_counter, kill_counter, shot_counter)
        self._history = self._history._replace(forces=forces)
        if self._has_new_events:
            log = EventList(chain.from_iterable(self._events.values()))
            self._history = History(forces, log, EventList(self._events[EventKind.KILL]))
            self._has_new_events = False
        if self._is_live:
            self._discard_records()
        return self._history

    def _append_event(self, event: LogEvent) -> None:
        self._events[event.kind].append(event)
        self._has_new_events = True

    def _attribute_new_kills(self, settled_s: float) -> list[tuple[Destruction, Attribution]]:
        accumulator = self._accumulator
        lifetimes = accumulator.lifetimes
        pending = sorted(lifetimes.destructions[self._logged_kill_count :], key=attrgetter("time_s", "key"))
        lifetimes.destructions[self._logged_kill_count :] = pending
        settled = pending[: bisect_right(pending, settled_s, key=_get_time)]
        if not settled:
            return []
        self._logged_kill_count += len(settled)
        start_s = settled[0].time_s - MAX_DELAY_S
        shots = [
            shot for shot in accumulator.shots.shots if shot.detonations and shot.detonations[-1].time_s >= start_s
        ]
        collisions = [collision for collision in accumulator.timeline.collisions if collision.time_s >= start_s]
        attributor = KillAttributor(shots, collisions)
        is_selected = lifetimes.records["is_selected"]
        return [(victim, attributor.attribute_kill(victim)) for victim in settled if is_selected[victim.row]]

    def _build_directory(
        self, shots: list[ShotRecord], kills: list[tuple[Destruction, Attribution]]
    ) -> EntityDirectory:
        """Return a directory of only the entities that new events name, since naming all of them is slow."""
        keys: set[int | None] = set()
        for shot in shots:
            keys.update((shot.shooter_key, shot.target_key))
        for _, attribution in kills:
            keys.update((attribution.killer_key, *attribution.candidate_keys))
        for record in self._accumulator.timeline.events:
            keys.update((record.sender_key, record.receiver_key))
        records = self._accumulator.lifetimes.records
        is_named = np.isin(records["key"], np.fromiter(filter(None, keys), np.int64))
        is_named[0] = True  # the placeholder
        return EntityDirectory(records[is_named])

    def _log_shots(self, shots: list[ShotRecord], directory: EntityDirectory) -> SideCounter:
        times_s = []
        side_indices = []
        for shot in filter(attrgetter("is_selected"), shots):
            shooter = directory.find_name(shot.shooter_key, shot.time_s)
            if shooter.side and shot.kind is ShotKind.MUNITION:
                times_s.append(shot.time_s)
                side_indices.append(SIDES.index(shooter.side))
            burst_key = (shot.shooter_key, shot.target_key, shot.munition_type, shot.has_fire)
            event = self._bursts.get(burst_key, shot.time_s)
            if event:
                event.count += 1
            else:
                event = build_shot_event(shot, shooter, directory)
                self._append_event(event)
            self._bursts.put(burst_key, event, shot.time_s)
        return self._history.forces.shots.add_changes(times_s, side_indices)

    def _log_kills(
        self, kills: list[tuple[Destruction, Attribution]], directory: EntityDirectory
    ) -> tuple[SideCounter, SideCounter]:
        """Log `kills`, and return the counters of the losses and of the kills."""
        victims = self._accumulator.lifetimes.records[[destruction.row for destruction, _ in kills]]
        times_s = []
        side_indices = []
        for (destruction, attribution), victim in zip(kills, name_lifetimes(victims), strict=True):
            self._append_event(build_kill_event(destruction, victim, attribution, directory))
            killer_side = directory.find_name(attribution.killer_key, destruction.time_s).side
            if killer_side:
                times_s.append(destruction.time_s)
                side_indices.append(SIDES.index(killer_side))
        forces = self._history.forces
        loss_times_s = [destruction.time_s for destruction, _ in kills]
        return (
            forces.losses.add_changes(loss_times_s, SIDE_INDEX_BY_FORCE[victims["force"]]),
            forces.kills.add_changes(times_s, side_indices),
        )

    def _log_timeline(self, directory: EntityDirectory) -> None:
        for record, event in self._management_rows:  # the timeline merges later PDUs into a record that is logged
            event.count = record.count
        for record in self._accumulator.timeline.events:
            event = build_timeline_event(record, directory)
            self._append_event(event)
            if event.kind is EventKind.MANAGEMENT:
                self._management_rows.append((record, event))

    def _log_joins(self) -> None:
        records = self._accumulator.lifetimes.records
        rows = np.arange(len(self._is_departure_logged), len(records))
        self._is_departure_logged = np.append(self._is_departure_logged, np.zeros(len(rows), bool))
        for event in self._joins.iter_events(records[rows], records["start_s"][rows]):
            self._append_event(event)

    def _log_departures(self) -> None:
        records = self._accumulator.lifetimes.records
        rows = ((records["expiry_s"] < self._accumulator.now_s) & ~self._is_departure_logged).nonzero()[0]
        self._is_departure_logged[rows] = True
        ended = records[rows]
        for event in self._departures.iter_events(ended, np.maximum(ended["expiry_s"], ended["last_state_s"])):
            self._append_event(event)

    def _count_strength(self) -> SideCounter:
        lifetimes = self._accumulator.lifetimes
        now_s = self._accumulator.now_s
        if self._is_live:
            return SideCounter(counts=count_strength(lifetimes, now_s)[None])
        return SideCounter().add_changes(*list_strength_changes(lifetimes, now_s))

    def _discard_records(self) -> None:
        """Discard the records that are logged, and that no later shot or kill can refer to."""
        accumulator = self._accumulator
        accumulator.timeline.events.clear()
        del accumulator.lifetimes.destructions[: self._logged_kill_count]
        self._logged_kill_count = 0
        if accumulator.now_s < self._next_discard_s:
            return
        self._next_discard_s = accumulator.now_s + _DISCARD_INTERVAL_S
        del accumulator.timeline.collisions[:-_MAX_RETAINED_RECORDS]
        shot_count = max(0, self._logged_shot_count - _MAX_RETAINED_RECORDS)
        accumulator.shots.discard_oldest(shot_count)
        self._logged_shot_count -= shot_count

        # A munition in flight may outlast its shooter, whose name and side its kill needs.
        last_state_s = accumulator.lifetimes.records["last_state_s"]
        ended_rows = self._is_departure_logged.nonzero()[0]
        recent_rows = ended_rows[last_state_s[ended_rows] > accumulator.now_s - MAX_FLIGHT_S]
        is_retained = ~self._is_departure_logged
        is_retained[recent_rows[last_state_s[recent_rows].argsort()[-_MAX_RETAINED_RECORDS:]]] = True
        self._is_departure_logged = self._is_departure_logged[accumulator.lifetimes.retain_rows(is_retained)]


class _LifetimeGrouper:
    """Builds the events of joins or of departures. Those past `_MAX_ROWS_PER_INTERVAL` share one event."""

    def __init__(self, kind: EventKind, verb: str, location_field: str) -> None:
        self._kind = kind
        self._verb = verb
        self._location_field = location_field
        self._interval_index = -math.inf
        self._row_count = 0
        self._group: LogEvent | None = None

    def iter_events(self, records: Array, times_s: Floats) -> Iterator[LogEvent]:
        """Yield the new events for the lifetimes in `records`, which joined or left at `times_s`."""
        rows: Rows = is_force_member(records).nonzero()[0]
        rows = rows[times_s[rows].argsort(kind="stable")]
        interval_indices, starts = np.unique(times_s[rows] // _GROUP_INTERVAL_S, return_index=True)
        for interval_index, interval_rows in zip(interval_indices.tolist(), np.split(rows, starts)[1:], strict=True):
            if interval_index > self._interval_index:
                self._interval_index = interval_index
                self._row_count = 0
                self._group = None
            single_rows = interval_rows[: _MAX_ROWS_PER_INTERVAL - self._row_count]
            grouped_rows = interval_rows[len(single_rows) :]
            self._row_count += len(single_rows)
            yield from self._iter_single_events(records[single_rows], times_s[single_rows])
            if len(grouped_rows) and not self._group:
                [self._group] = self._iter_single_events(records[grouped_rows[:1]], times_s[grouped_rows[:1]])
                grouped_rows = grouped_rows[1:]
                yield self._group
            if len(grouped_rows) and self._group:
                self._extend_group(self._group, len(grouped_rows))

    def _extend_group(self, event: LogEvent, added_count: int) -> None:
        count = event.count + added_count
        event.text = f"{count:,} more entities {self._verb}"
        event.detail = f"Within {_GROUP_INTERVAL_S:g} s"
        event.side = None
        event.count = count  # last, since a reader in another thread redraws when it changes

    def _iter_single_events(self, records: Array, times_s: Floats) -> Iterator[LogEvent]:
        for record, time_s, name in zip(records, times_s.tolist(), name_lifetimes(records), strict=True):
            verb = "times out" if time_s == record["expiry_s"] else f"{self._verb}s"
            _, type_name = describe_wire_type(record["entity_type"].item())
            location = to_location(record[self._location_field].tolist()) if record["has_location"] else None
            text = f"{format_name(name)} {verb}"
            yield LogEvent(time_s, self._kind, text, type_name, int(record["key"]), name.side, location)
