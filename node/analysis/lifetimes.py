"""Accumulates entity states as one record for each lifetime, with the changes of strength and the destructions."""

import sys
from typing import NamedTuple

import numpy as np

from ...protocol.appearance import extract_damage_bits
from ...protocol.arrays import Array, Floats, Rows
from ...protocol.bulk.record_cache import RecordCache
from ...protocol.bulk.state_updates import DUPLICATE_WINDOW_S
from ...protocol.bulk.states import EntityStates, unpack_type_numbers
from ...protocol.enums import Damage, Kind
from ...protocol.filters import is_plausible_altitude
from ...protocol.spatial.vectors import norm
from .tracks import TrackSampler

_LIFETIME_DTYPE = np.dtype(
    [
        ("key", "i8"),
        ("start_s", "f8"),
        ("last_state_s", "f8"),
        ("expiry_s", "f8"),  # -inf after a deactivation
        ("distance_m", "f8"),
        ("start_ecef_m", "f8", 3),  # the first location that was on earth
        ("location_ecef_m", "f8", 3),  # the last that was on earth
        ("entity_type", "V8"),
        ("marking", "V12"),
        ("force", "u1"),
        ("damage", "u1"),
        ("has_location", "?"),
        ("is_selected", "?"),
    ]
)
_CHANGE_DTYPE = np.dtype([("row", "i4"), ("time_s", "f8"), ("change", "i1")])
_NO_ROW = 0  # a placeholder record, which reads as a deactivated entity
# VR-Forces marks every spent missile as destroyed, so these kinds are neither forces nor losses.
_UNCOUNTED_KINDS = (Kind.MUNITION, Kind.ENVIRONMENTAL, Kind.EXPENDABLE)


class Destruction(NamedTuple):
    """The first state of an entity with the damage level destroyed."""

    time_s: float
    row: int
    key: int
    previous_state_s: float
    damaged_s: float  # when the entity last reported an increase in lesser damage, or -inf
    location_ecef_m: list[float] | None


def is_counted_type(entity_types: Array) -> Array:
    """Return a mask of the wire-format `entity_types` that are part of a force."""
    return ~np.isin(unpack_type_numbers(entity_types)[0], _UNCOUNTED_KINDS)


class LifetimeLog:
    """The lifetimes of all entities so far. A row is an index in `records`; an entity that returns gets a new one."""

    def __init__(self, *, keeps_tracks: bool = True) -> None:
        self._keeps_tracks = keeps_tracks
        self.destructions: list[Destruction] = []
        self.tracks = TrackSampler()
        self._records = np.zeros(1, _LIFETIME_DTYPE)
        self._records["expiry_s"] = -np.inf
        self._row_count = 1
        self._latest_rows = RecordCache(np.dtype(np.intp), sys.maxsize)
        self._strength_changes = bytearray()
        self._destruction_times_s: dict[int, float] = {}
        self._damage_times_s: dict[int, float] = {}

    @property
    def records(self) -> Array:
        """A view of the lifetimes' records, the first of which is a placeholder that is never selected."""
        return self._records[: self._row_count]

    def count_never_active(self) -> int:
        """Return the number of entities whose states were all deactivations."""
        return int(np.count_nonzero(self._latest_rows.records == _NO_ROW))

    def get_strength_changes(self, now_s: float) -> Array:
        """Return the `row`, `time_s` and `change` of each step in the count of active, undestroyed entities."""
        records = self.records
        has_timed_out = np.isfinite(records["expiry_s"]) & (records["expiry_s"] < now_s)
        rows = (has_timed_out & (records["damage"] != Damage.DESTROYED)).nonzero()[0]
        timeouts = _build_changes(rows, records["expiry_s"][rows], np.full(len(rows), -1))
        return np.frombuffer(self._strength_changes + timeouts, _CHANGE_DTYPE)

    def add_states(self, states: EntityStates, expiry_times_s: Floats, is_selected: Array) -> None:
        """Add the next states that a `LifetimeTracker` accepted. A lifetime is selected if any of its states is."""
        order = states.key.argsort(kind="stable")
        keys = states.key[order]
        stored_rows = self._find_latest_rows(keys)
        previous_expiry_s = _shift(expiry_times_s[order], keys, self._records["expiry_s"][stored_rows])
        was_active = states.times[order] <= previous_expiry_s
        # A deactivation of an entity that is not active has no effect.
        is_applied = was_active | np.isfinite(expiry_times_s[order])
        self._latest_rows.update(keys[~is_applied], stored_rows[~is_applied])
        if not is_applied.any():
            return

        order = order[is_applied]
        states = states.select(order)
        expiry_times_s = expiry_times_s[order]
        stored_rows = stored_rows[is_applied]
        is_start = ~was_active[is_applied]
        previous_expiry_s = _shift(expiry_times_s, states.key, self._records["expiry_s"][stored_rows])
        is_active = np.isfinite(expiry_times_s)
        rows = self._assign_rows(states, is_start, stored_rows)
        previous_times_s = _shift(states.times, states.key, self._records["last_state_s"][stored_rows])

        # Some senders fill in only the id of a deactivation, so it neither repairs nor describes its entity.
        stored_damage = self._records["damage"][stored_rows]
        damage = extract_damage_bits(states.appearance)
        damage = np.where(is_active, damage, np.maximum(damage, _shift(damage, states.key, stored_damage)))
        is_destroyed = damage == Damage.DESTROYED
        previous_damage = _shift(damage, states.key, stored_damage)
        was_destroyed = previous_damage == Damage.DESTROYED
        changes = (is_active & ~is_destroyed).astype(np.int8) - (~is_start & ~was_destroyed)
        self._strength_changes += _build_changes(rows[changes != 0], states.times[changes != 0], changes[changes != 0])

        is_on_earth = is_plausible_altitude(states.geodetic[2])
        self._add_locations(states, rows, is_on_earth, previous_times_s)
        self._store_last(rows, last_state_s=states.times, expiry_s=expiry_times_s, damage=damage)
        descriptions = {name: states.records[name][is_active] for name in ("entity_type", "marking", "force")}
        self._store_last(rows[is_active], **descriptions)
        self._records["is_selected"][rows[is_selected[order]]] = True

        # An entity that is first seen as a wreck, or as one after its deactivation, was not destroyed in this traffic.
        indices = ((damage > previous_damage) & np.isfinite(previous_expiry_s)).nonzero()[0]
        for index in indices[is_counted_type(self._records["entity_type"][rows[indices]])].tolist():
            time_s = states.times.item(index)
            key = states.key.item(index)
            if is_destroyed[index]:
                location = states.records["location_ecef_m"][index].tolist() if is_on_earth[index] else None
                damaged_s = self._damage_times_s.pop(key, -np.inf)
                previous_s = previous_times_s.item(index)
                self._add_destruction(Destruction(time_s, rows.item(index), key, previous_s, damaged_s, location))
            else:
                self._damage_times_s[key] = time_s

    def retain_rows(self, is_retained: Array) -> Rows:
        """Forget the tracks, the changes of strength, and the lifetimes that neither the mask nor a destruction has.

        The others are renumbered. Return the previous row of each.
        """
        required_rows = [_NO_ROW, *(destruction.row for destruction in self.destructions)]
        is_retained = is_retained.copy()
        is_retained[required_rows] = True
        rows = is_retained.nonzero()[0]
        self.tracks = TrackSampler()
        self._strength_changes.clear()
        if len(rows) == self._row_count and len(self._latest_rows) < self._row_count:
            return rows
        self._records = self.records.take(rows)
        self._row_count = len(rows)
        self.destructions = [entry._replace(row=int(rows.searchsorted(entry.row))) for entry in self.destructions]
        keys = self._records["key"][1:]
        self._latest_rows = RecordCache(np.dtype(np.intp), sys.maxsize)
        self._latest_rows.update(keys, np.arange(1, len(rows)))
        for times_by_key in (self._destruction_times_s, self._damage_times_s):
            for key in np.setdiff1d(np.fromiter(times_by_key, np.int64), keys).tolist():
                del times_by_key[key]
        return rows

    def _find_latest_rows(self, keys: Array) -> Rows:
        indices, is_known = self._latest_rows.find_keys(keys)
        rows = np.full(len(keys), _NO_ROW)
        rows[is_known] = self._latest_rows.records[indices[is_known]]
        return rows

    def _assign_rows(self, states: EntityStates, is_start: Array, stored_rows: Rows) -> Rows:
        """Return the row of each of `states`, which are sorted by key, and add a record for each that `is_start`."""
        new_rows = self._row_count - 1 + is_start.cumsum()
        self._row_count = new_rows.item(-1) + 1
        if self._row_count > len(self._records):
            self._records = np.concatenate([self._records, np.zeros(self._row_count, _LIFETIME_DTYPE)])
        is_first = is_start | (np.diff(states.key, prepend=-1) != 0)
        rows: Rows = np.where(is_start, new_rows, stored_rows)[is_first][is_first.cumsum() - 1]
        self._store_last(rows[is_start], key=states.key[is_start], start_s=states.times[is_start])
        self._latest_rows.update(states.key, rows)
        return rows

    def _add_locations(self, states: EntityStates, rows: Rows, is_on_earth: Array, previous_times_s: Floats) -> None:
        """Extend distances and tracks. States off the earth are skipped: MIXR first sends a munition at 0, 0, 0."""
        records = self._records
        rows = rows[is_on_earth]
        locations = states.kinematics.location_ecef_m.T[is_on_earth]
        has_previous = _shift(np.ones(len(rows), bool), rows, records["has_location"][rows])
        steps_m = norm((locations - _shift(locations, rows, records["location_ecef_m"][rows])).T)
        np.add.at(records["distance_m"], rows[has_previous], steps_m[has_previous])
        self._store_last(rows, location_ecef_m=locations)
        records["start_ecef_m"][rows[~has_previous]] = locations[~has_previous]
        records["has_location"][rows] = True
        if self._keeps_tracks:
            previous_times_s = np.where(has_previous, previous_times_s[is_on_earth], -np.inf)
            self.tracks.add_points(rows, states.times[is_on_earth], previous_times_s, states.geodetic[:, is_on_earth])

    def _store_last(self, rows: Rows, **columns: Array) -> None:
        """Store the last value of `columns` for each run of equal `rows`."""
        is_last = np.diff(rows, append=-1) != 0
        for name, values in columns.items():
            self._records[name][rows[is_last]] = values[is_last]

    def _add_destruction(self, destruction: Destruction) -> None:
        # If timestamps do not advance, a late copy of the last intact state looks like a repair.
        if destruction.time_s - self._destruction_times_s.get(destruction.key, -np.inf) > DUPLICATE_WINDOW_S:
            self._destruction_times_s[destruction.key] = destruction.time_s
            self.destructions.append(destruction)


def _shift(values: Array, groups: Array, stored_values: Array) -> Array:
    """Return the predecessor of each of `values` in its run of equal `groups`, or `stored_values` for a run's first."""
    is_first = np.diff(groups, prepend=-1) != 0
    previous = np.roll(values, 1, axis=0)
    previous[is_first] = stored_values[is_first]
    return previous


def _build_changes(rows: Rows, times_s: Floats, changes: Array) -> bytes:
    return np.rec.fromarrays([rows, times_s, changes], dtype=_CHANGE_DTYPE).tobytes()
