"""The registry of Janus's own objects, and the local entities that represent them."""

import logging
from collections.abc import Mapping
from itertools import compress

import numpy as np
from msgspec import Struct

from ....components import Entity, Frame
from ....components.exercise import Damage, extract_damage_bits
from ....components.exercise.damage import damage_of, set_damage_many
from ....protocol import EntityType
from ....protocol.appearance import get_running_appearance
from ....protocol.arrays import Array, Floats, Rows
from ....protocol.constants import AIR, LAND, SURFACE
from ..interpolation import AltitudeMode, Fixes, Modeler
from ..interpolation.event_queue import EventQueue, find_last_indices
from . import messages as janus
from .grid import UtmGrid
from .messages import JanusMessage, ObjectStatus
from .type_mapping import ObjectRow, TypeMapping

log = logging.getLogger("disworld")

DEAD_STATUSES = (ObjectStatus.DEAD, ObjectStatus.HULK)
ABSENT_STATUSES = (ObjectStatus.MOUNTED, ObjectStatus.INACTIVE)
DOMAIN_BY_MESSAGE: Mapping[type[JanusMessage], int] = {
    janus.GroundObject: LAND,
    janus.AirObject: AIR,
    janus.WaterObject: SURFACE,
}
UPDATE_MESSAGES = (janus.GroundUpdate, janus.AirUpdate, janus.WaterUpdate)

_ALTITUDE_MODES = {LAND: AltitudeMode.ON_GROUND, AIR: AltitudeMode.ABOVE_GROUND, SURFACE: AltitudeMode.AFLOAT}
_GENERIC_ROWS = {domain: ObjectRow(index=0, type=f"1.{domain}.0.0.0.0.0") for domain in _ALTITUDE_MODES}
_TIME_TOLERANCE_S = 1e-4  # for rounding, since times arrive as float32 minutes
_SUBMERGED_M = -20.0  # the protocol gives no depth
_FIELD_LIMITS = {  # the maximum absolute values
    "speed_kmh": 40_000,
    "agl_m": 1e6,
    "time_min": 1e6,
    "heading_rad": 1e3,
    "roll_rad": 1e3,
    "pitch_rad": 1e3,
}
_MAX_OBJECTS = 200_000
_MAX_QUEUED_UPDATES = 500_000
_MAX_WARNINGS = 100


class _ObjectRecord(Struct):
    index: int
    type_row: ObjectRow
    altitude_mode: AltitudeMode
    damage: Damage = Damage.NONE  # saved when its entity is removed, and restored when it is spawned again


class ObjectRegistry:
    """Holds Janus's objects, and applies their updates to local entities at the updates' times.

    An object's index is the id that Janus gave it, and its slot is its position in the order of registration. It has
    an entity unless it is mounted or inactive. Each `records` parameter comes from `JanusMessage.decode_many`.
    """

    def __init__(self, type_mapping: TypeMapping, grid: UtmGrid, modeler: Modeler) -> None:
        self._grid = grid
        self._modeler = modeler
        self._type_rows = {row.index: row for row in type_mapping.object}
        self._unknown_type_indices: set[int] = set()
        self._slot_by_index: dict[int, int] = {}
        self._initial_states: list[tuple[Fixes, Array]] = []  # the fixes and statuses of each registered batch
        # These three are indexed by slot.
        self._records: list[_ObjectRecord] = []
        self._entities: list[Entity | None] = []
        self._reported_at: Floats = np.empty(0)
        self._fix_queue = EventQueue()
        self._status_queue = EventQueue()
        self.index_by_entity: dict[Entity, int] = {}
        self.start_time = 0.0
        """The node's time at which Janus's clock started."""

    def __len__(self) -> int:
        return len(self._records)

    @property
    def next_index(self) -> int:
        """The first index above those of all registered objects."""
        return max(self._slot_by_index, default=0) + 1

    def find_entity(self, index: int) -> Entity | None:
        """Return the entity of the object `index`, or None if the object is unknown or has no entity."""
        if index not in self._slot_by_index:
            return None
        entity = self._entities[self._slot_by_index[index]]
        return entity if entity and entity.alive else None

    def register_objects(self, frame: Frame, message_class: type[JanusMessage], records: Array) -> None:
        """Register the valid objects in `records`, and reject the others. `start_clock` spawns their entities."""
        records = self._filter_valid_records(frame, message_class, records)
        domain = DOMAIN_BY_MESSAGE[message_class]
        accepted_indices = []
        for record_index, (index, type_index) in enumerate(records[["index", "type_index"]].tolist()):
            if index in self._slot_by_index or not 0 <= index < 2**30:
                message = f"Janus sent the index {index}, which is in use or out of range"
                frame.stats.count_rejected("janus_bad_index", message)
            elif len(self) >= _MAX_OBJECTS:
                frame.stats.count_rejected("janus_limit", f"Janus sent more than {_MAX_OBJECTS:,} objects")
            else:
                self._slot_by_index[index] = len(self)
                type_row = self._get_type_row(type_index, domain)
                self._records.append(_ObjectRecord(index, type_row, _ALTITUDE_MODES[domain]))
                self._entities.append(None)
                accepted_indices.append(record_index)
        if accepted_indices:
            accepted = records[accepted_indices]
            self._initial_states.append((self._to_fixes(accepted, 0.0), records["status"][accepted_indices]))

    def start_clock(self, frame: Frame) -> None:
        """Start Janus's clock at `frame.now`, and spawn the entities of the registered objects."""
        self.start_time = frame.now
        self._reported_at = np.full(len(self), -np.inf)
        if self._initial_states:
            fix_batches, status_batches = zip(*self._initial_states, strict=True)
            fixes = Fixes.concatenate(fix_batches)._replace(time=np.full(len(self), frame.now))
            self._apply_statuses(frame, np.arange(len(self)), np.concatenate(status_batches), fixes)

    def queue_updates(self, frame: Frame, message_class: type[JanusMessage], records: Array) -> None:
        """Queue the updates in `records`, except invalid and out-of-order ones.

        An entity is steered to an update from the time of the previous one. The status applies from its own time.
        """
        records = self._filter_valid_records(frame, message_class, records)
        slots = np.array([self._slot_by_index.get(index, -1) for index in records["index"].tolist()], np.intp)
        unknown_indices = records["index"][slots < 0]
        if len(unknown_indices):
            message = f"Janus sent an update of {unknown_indices[0]}, which is not one of its objects"
            frame.stats.count_rejected("janus_unknown_object", message, len(unknown_indices))
        order = np.lexsort((records["time_min"], slots))[len(unknown_indices) :]  # unknown objects sort first
        slots = slots[order]
        records = records[order]

        times = self.start_time + 60 * records["time_min"].astype(np.float64)
        is_in_order = times >= self._reported_at[slots]
        frame.stats.count_ignored("overtaken", (~is_in_order).sum())
        slots = slots[is_in_order]
        records = records[is_in_order]
        times = times[is_in_order]

        if len(self._status_queue) + len(slots) > _MAX_QUEUED_UPDATES:
            message = f"Janus is more than {_MAX_QUEUED_UPDATES:,} updates ahead"
            frame.stats.count_rejected("janus_limit", message, len(slots))
        elif len(slots):
            fixes = self._to_fixes(records, times)
            is_same_object = np.diff(slots, prepend=-1) == 0
            previous_times = np.where(is_same_object, np.roll(times, 1), self._reported_at[slots])
            self._fix_queue.add_entries(previous_times, slots, *fixes)
            self._status_queue.add_entries(times, slots, records["status"].astype(int), *fixes)
            np.maximum.at(self._reported_at, slots, times)

    def correct_position(self, frame: Frame, fix: janus.FixPosition) -> None:
        """Steer an object to the position, speed and view direction in `fix`, as of now. It keeps its height."""
        entity = self.find_entity(fix.index)
        if not entity:
            message = f"Janus corrected {fix.index}, which is not an active object"
            frame.stats.count_rejected("janus_unknown_object", message)
            return
        rows = frame.world.local.get_rows([entity])
        update = janus.GroundUpdate(fix.index, 0, fix.east_km, fix.north_km, fix.view_rad, fix.speed_kmh)
        records = self._filter_valid_records(frame, type(fix), update.decode_many([update.encode()]))
        if len(records) and _get_intact_mask(frame, rows).all():
            fixes = self._to_fixes(records, frame.now)
            fixes.position[3] = self._modeler.get_current_fixes(frame, rows).position[3]
            self._modeler.steer_to_fixes(frame, rows, fixes)

    def apply_due_updates(self, frame: Frame) -> None:
        """Apply the queued statuses and fixes that are due."""
        due_until = frame.now + _TIME_TOLERANCE_S
        if due_until < self._status_queue.next_due_at and due_until < self._fix_queue.next_due_at:
            return

        for slots, statuses, *fix_columns in self._status_queue.pop_due(due_until):
            # Apply each object's first death before its last status, so that no later status hides a death.
            reversed_deaths = np.isin(statuses, DEAD_STATUSES).nonzero()[0][::-1]
            first_deaths = reversed_deaths[find_last_indices(slots[reversed_deaths])]
            for indices in (first_deaths, find_last_indices(slots)):
                if len(indices):
                    self._apply_statuses(frame, slots[indices], statuses[indices], Fixes(*fix_columns).select(indices))

        for slots, *fix_columns in self._fix_queue.pop_due(due_until):
            last_indices = find_last_indices(slots)
            rows = self._get_entity_rows(frame, slots[last_indices])
            is_intact = _get_intact_mask(frame, rows)
            if is_intact.any():
                fixes = Fixes(*fix_columns).select(last_indices[is_intact])
                self._modeler.steer_to_fixes(frame, rows[is_intact], fixes)

    def remove_entities(self, frame: Frame) -> None:
        """Remove the entities of all objects from the world."""
        frame.world.remove(entity for entity in self.index_by_entity if entity.alive)

    def _get_entity_rows(self, frame: Frame, slots: Rows) -> Rows:
        """Return each slot's row in `frame.world.local`, or -1 if it has no entity."""
        return frame.world.local.get_rows([self._entities[slot] for slot in slots.tolist()])

    def _apply_statuses(self, frame: Frame, slots: Rows, statuses: Array, fixes: Fixes) -> None:
        """Spawn, remove or destroy the entity of each slot, according to its status."""
        is_absent = np.isin(statuses, ABSENT_STATUSES)
        has_entity = np.array([self._entities[slot] is not None for slot in slots.tolist()])
        needs_entity = ~has_entity & ~is_absent
        if needs_entity.any():
            self._spawn_entities(frame, slots[needs_entity], fixes.select(needs_entity))
        for slot in slots[is_absent & has_entity].tolist():
            self._remove_entity(frame, slot)

        dead_indices = np.isin(statuses, DEAD_STATUSES).nonzero()[0]
        killed_indices = dead_indices[_get_intact_mask(frame, self._get_entity_rows(frame, slots[dead_indices]))]
        rows = self._get_entity_rows(frame, slots[killed_indices])
        if len(rows):
            self._modeler.reset_to_fixes(frame, rows, fixes.select(killed_indices))
            set_damage_many(frame.world, frame.world.local.columns(rows).entities, Damage.DESTROYED)

    def _remove_entity(self, frame: Frame, slot: int) -> None:
        """Remove the entity of `slot`, if it has one, and save its damage."""
        entity = self._entities[slot]
        if not entity:
            return
        self._entities[slot] = None
        del self.index_by_entity[entity]
        if entity.alive:
            self._records[slot].damage = damage_of(entity)
            frame.world.remove([entity])

    def _spawn_entities(self, frame: Frame, slots: Rows, fixes: Fixes) -> None:
        """Spawn an entity for each slot at its fix, and restore its saved damage."""
        records = [self._records[slot] for slot in slots.tolist()]
        types = [record.type_row.type for record in records]
        appearance_by_type = {name: get_running_appearance(EntityType.parse(name)) for name in set(types)}
        damage = np.array([record.damage for record in records])
        entities = self._modeler.spawn_entities(
            frame,
            fixes._replace(velocity=fixes.velocity * (damage != Damage.DESTROYED)),
            [record.altitude_mode for record in records],
            type=types,
            force=[record.type_row.force for record in records],
            marking=[record.type_row.format_marking(record.index) for record in records],
            appearance=[appearance_by_type[name] for name in types],
        )
        for slot, record, entity in zip(slots.tolist(), records, entities, strict=True):
            self._entities[slot] = entity
            self.index_by_entity[entity] = record.index
        for level in set(damage.tolist()) - {Damage.NONE}:
            set_damage_many(frame.world, list(compress(entities, damage == level)), level)

    def _get_type_row(self, type_index: int, domain: int) -> ObjectRow:
        """Return the row for `type_index`. For an unknown index, warn once and return the generic row of `domain`."""
        if type_index in self._type_rows:
            return self._type_rows[type_index]
        if type_index not in self._unknown_type_indices and len(self._unknown_type_indices) < _MAX_WARNINGS:
            self._unknown_type_indices.add(type_index)
            log.warning("the type index %d is not in the equivalence table; such objects are generic", type_index)
        return _GENERIC_ROWS[domain]

    def _filter_valid_records(self, frame: Frame, message_class: type[JanusMessage], records: Array) -> Array:
        """Return the records whose position and fields are in range, and count the others as rejected."""
        valid_masks = {"position": self._grid.contains_points(records["east_km"], records["north_km"])}
        for name, limit in _FIELD_LIMITS.items():
            if name in (records.dtype.names or ()):
                valid_masks[name] = np.abs(records[name]) <= limit
        for name, is_valid in valid_masks.items():
            invalid_indices = records["index"][~is_valid]
            if len(invalid_indices):
                message_name = message_class.format_name()
                message = f"Janus sent {message_name} of object {invalid_indices[0]} with an out-of-range {name}"
                if name == "position":
                    message += "; positions are in kilometres"
                frame.stats.count_rejected("janus_bad_value", message, len(invalid_indices))
        return records[np.all(list(valid_masks.values()), axis=0)]

    def _to_fixes(self, records: Array, time: Floats | float) -> Fixes:
        """Convert object or update records to fixes at `time`, which is on the node's clock."""
        lat_deg, lon_deg = self._grid.to_geodetic(records["east_km"], records["north_km"])
        if "agl_m" in (records.dtype.names or ()):
            height_m = np.maximum(records["agl_m"], 0)
            tilt_deg = np.degrees([records["pitch_rad"], records["roll_rad"]])
            has_tilt = (records["flags"] & janus.ORIENT_VALID != 0) | tilt_deg.any(axis=0)
            pitch_deg, roll_deg = np.where(has_tilt, tilt_deg, np.nan)
        else:
            height_m = np.where(records["flags"] & janus.SUBMERGED, _SUBMERGED_M, 0.0)
            pitch_deg, roll_deg = np.full((2, len(records)), np.nan)
        is_moving = ~np.isin(records["status"], (ObjectStatus.STOPPED, *DEAD_STATUSES))
        return Fixes.from_geodetic(
            time,
            lat_deg,
            lon_deg,
            height_m,
            speed_mps=records["speed_kmh"] / 3.6 * is_moving,
            heading_deg=self._grid.compute_east_bearing_deg(lat_deg, lon_deg) - np.degrees(records["heading_rad"]),
            pitch_deg=pitch_deg,
            roll_deg=roll_deg,
        )


def _get_intact_mask(frame: Frame, rows: Rows) -> Array:
    """Return a mask of the `rows` that hold an entity (are not -1) which is not destroyed."""
    is_intact: Array = rows >= 0
    appearance = frame.world.local.get_appearances(rows[is_intact])
    is_intact[is_intact] = extract_damage_bits(appearance) != Damage.DESTROYED
    return is_intact
