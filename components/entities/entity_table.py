"""What the tables of local and of remote entities share: their columns, their index, and their esper entities."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from ...protocol import VariableParameter, decode_marking, decode_variable_parameters
from ...protocol.appearance import FROZEN
from ...protocol.arrays import Array, Floats, Rows, RowSelector, take_rows, to_row_indices
from ...protocol.articulation import extrapolate_parts
from ...protocol.bulk.states import ENTITY_STATE_DTYPE, EntityStates
from ...protocol.spatial.geoid import SeaLevel
from .columns import Columns
from .esper_world import EsperContext
from .events import EntityJoined, EntityLeft, EventLog, Reason
from .garbage_collection import pause_garbage_collection
from .handles import NO_COMPONENTS, DeadReckonData, Entity, EntityInfo, State
from .index import Index
from .pose import to_read_only
from .reading import Triple
from .setters.fields import decode_cached_marking
from .table import Column, Table
from .wire_fields import STATE_SIZE, VERSION

ALL_ROWS = slice(None)
_KEY = Column(dtype=np.int64)
_LAST_STATE = Column(dtype=ENTITY_STATE_DTYPE)
_MAX_SINGLE_REMOVALS = 16  # more rows are removed faster as an array


class _Entities(list[Entity]):
    def __iter__(self) -> Iterator[Entity]:
        return iter(self.copy())  # so that a loop can remove them


class EntityTable(Table, ABC):
    """The base of `world.local` and `world.remote`: a table with one row for each entity.

    Row indices are valid until an entity joins or leaves, which changes `revision`. A `rows` parameter is an integer
    array, a boolean mask or a slice. Arrays have the rows on their last axis. Those from a `get_` method must not be
    modified, and may be views of the table, so copy one to keep it beyond the next frame or set.

    The interface is `len(table)`, `table[column]`, and the members in the API reference. The columns declared
    here and the other methods are internal to the store and the core systems.

    Attributes:
        local: Whether this node owns the table's entities.
        now: The time in seconds, on the node's clock, to which the entities have been advanced.
        joined_count: The number of entities that have ever been added.
        revision: A counter that changes whenever rows are added, removed or reordered.
        entities: The entity of each row.
        key_index: The row of each key. It is internal: the Receiver's kernel reads it.
    """

    local: bool
    has_estimates = False  # whether any entity has an estimated rate
    pose: Array  # the location and the attitude quaternion at `now`, in shape (7, n)
    dr_epoch: Array  # when `last_state` was valid

    key = _KEY
    last_state = _LAST_STATE  # its last Entity State, received or sent
    last_state_parts = Column(dtype=object, fill=b"")

    # These refer to the storage, so that a handle reads it without a call to the table.
    state_bytes: Array  # `last_state`, in shape (capacity, STATE_SIZE)
    state_data: memoryview  # the same bytes
    read_field: Callable[[int, int], Triple]  # takes a row, and a field that does not depend on the velocity

    def __init__(self, context: EsperContext, events: EventLog, sea_level: SeaLevel) -> None:
        super().__init__()
        self.context = context
        self.events = events
        self.sea_level = sea_level
        self.sea_level_grid = sea_level.get_grid()
        self.now = 0.0
        self.joined_count = 0
        self.revision = 0
        self._entities = _Entities()
        self.entities: Sequence[Entity] = self._entities
        self.key_index = Index()
        self._bind_storage()

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, column: Column) -> Array:
        """Return the writable array of a user-defined `column`, whose values follow their entities."""
        return self.get_array(column)

    def columns(self, rows: RowSelector = ALL_ROWS) -> Columns:
        """Return the state of `rows` as read-only arrays."""
        return Columns((self, rows))

    def get_rows(self, entities: Iterable[Entity | None]) -> Rows:
        """Return the row of each entity: -1 for None, and for an entity that has left or is in another table."""
        return np.array([entity.row if entity and entity.table is self else -1 for entity in entities], np.intp)

    def get_entities(self, rows: RowSelector) -> list[Entity]:
        """Return the entity of each of `rows`."""
        if isinstance(rows, slice):
            return self._entities[rows]
        return list(map(self._entities.__getitem__, to_row_indices(rows, self.size).tolist()))

    def find_entity(self, key: int) -> Entity | None:
        """Return the entity with `key`, or None if it is not in this table."""
        row = self.key_index.get(key)
        return None if row is None else self._entities[row]

    def find_rows(self, keys: Array) -> Rows:
        """Return the row of each of `keys`, or -1 where it is not in this table."""
        return self.key_index.find_rows(np.asarray(keys, np.int64))

    def get_keys(self, rows: RowSelector = ALL_ROWS) -> Array:
        """Return the int64 keys of `rows`: exercise, site, application and entity number, in 16 bits each."""
        return to_read_only(self.key[rows])

    def get_locations(self, rows: RowSelector = ALL_ROWS) -> Floats:
        """Return the ECEF locations in metres, in shape (3, n), extrapolated to `now` even between repeated sets."""
        return to_read_only(take_rows(self.pose[:3], rows))

    def get_velocities(self, rows: RowSelector = ALL_ROWS) -> Floats:
        """Return the ECEF velocities in m/s at `now`, in shape (3, n)."""
        return self.compute_velocity(rows)

    def get_attitudes(self, rows: RowSelector = ALL_ROWS) -> Floats:
        """Return the quaternions (w, x, y, z) from body axes to ECEF at `now`, in shape (4, n)."""
        return to_read_only(take_rows(self.pose[3:], rows))

    def get_appearances(self, rows: RowSelector = ALL_ROWS) -> Array:
        """Return the 32-bit appearance fields of `rows`."""
        return self._get_state_field("appearance", rows)

    def get_capabilities(self, rows: RowSelector = ALL_ROWS) -> Array:
        """Return the 32-bit capabilities fields of `rows`."""
        return self._get_state_field("capabilities", rows)

    def get_type_codes(self, rows: RowSelector = ALL_ROWS, *, alternative: bool = False) -> Array:
        """Return each entity type, or alternative type, as its eight wire bytes in one big-endian uint64."""
        return self._get_state_field("alt_type" if alternative else "entity_type", rows).view(">u8")

    def get_encoded_markings(self, rows: RowSelector = ALL_ROWS) -> Array:
        """Return each marking as its 12 wire bytes, which `decode_marking` converts to text."""
        return self._get_state_field("marking", rows)

    def get_articulated_mask(self, rows: RowSelector = ALL_ROWS) -> Array:
        """Return whether the last Entity State of each row has variable parameters."""
        return self.last_state_parts[rows].astype(bool)

    def get_last_states(self, rows: RowSelector) -> EntityStates:
        """Return a copy of the last Entity States of `rows`. Their `times` are the dead-reckoning epochs."""
        rows = self.select_rows(rows)
        return EntityStates(self.last_state.take(rows), self.last_state_parts[rows], self.dr_epoch[rows])

    def _get_state_field(self, field: str, rows: RowSelector) -> Array:
        return to_read_only(self.last_state[field][rows])

    def predict_locations(self, rows: RowSelector, time_s: float) -> Floats:
        """Return the ECEF locations in metres that dead reckoning of the last Entity States gives at `time_s`."""
        return self._predict_poses(rows, time_s)[:3]

    def predict_attitudes(self, rows: RowSelector, time_s: float) -> Floats:
        """Return the attitude quaternions that dead reckoning of the last Entity States gives at `time_s`."""
        return self._predict_poses(rows, time_s)[3:]

    @abstractmethod
    def _predict_poses(self, rows: RowSelector, time_s: float) -> Floats:
        """Return the dead-reckoned locations and attitudes of `rows` at `time_s`, in shape (7, n)."""

    @abstractmethod
    def compute_velocity(self, rows: RowSelector) -> Floats:
        """Return the result of `get_velocities`."""

    @abstractmethod
    def read_velocity_field(self, row: int, field: int) -> Triple:
        """Return what `read_field` does, for a field that depends on the velocity."""

    def show_held_values(self, rows: RowSelector, field: int, values: Floats) -> None:
        """Overwrite the extrapolated `values` of `field` in those of `rows` in which it is being set repeatedly."""

    def predict_parts(self, row: int) -> list[VariableParameter]:
        """Return the variable parameters of the last Entity State of `row`, extrapolated to `now`."""
        parts = decode_variable_parameters(self.last_state_parts[row], self.state_bytes.item(row, VERSION))
        is_frozen = self._entities[row].get_appearance() & FROZEN
        return extrapolate_parts(parts, 0 if is_frozen else max(0, self.now - self.dr_epoch.item(row)))

    def compute_parts(self, row: int) -> list[VariableParameter]:
        """Return the variable parameters that `row` has at `now`."""
        return self.predict_parts(row)

    def add_entities(self, keys: list[int]) -> list[Entity]:
        """Give each key a blank row, and an esper entity with the components that every entity has."""
        first_row = self.append_rows(len(keys))
        with pause_garbage_collection():
            added = list(map(self._register_entity, range(first_row, self.size), keys))
        self.events.emit_many(EntityJoined, partial(map, EntityJoined, added.copy()))
        return added

    def add_entity(self, key: int) -> Entity:
        """Do what `add_entities` does, faster for one key."""
        entity = self._register_entity(self.append_rows(1), key)
        self.events.emit(EntityJoined(entity))
        return entity

    def _register_entity(self, row: int, key: int) -> Entity:
        entity = Entity(self, row, key)
        components: dict[type, Any] = {
            State: State(entity),
            EntityInfo: EntityInfo(entity),
            DeadReckonData: DeadReckonData(entity),
        }
        entity.components = components
        entity.esper_id = self.context.create_entity(components)
        self._key_storage[row] = key
        self.key_index[key] = row
        self._entities.append(entity)
        self.joined_count += 1
        self.revision += 1
        return entity

    def remove_entity(self, entity: Entity, reason: Reason) -> None:
        """Take `entity` out of the world, without telling other nodes."""
        row = entity.row
        self.events.emit(EntityLeft(entity, decode_cached_marking(self._markings.item(row)), reason))
        self._unregister_entity(entity)
        self.remove_row(row)
        last_entity = self._entities.pop()
        if last_entity is not entity:
            self._move_entity(last_entity, row)

    def remove_rows(self, rows: Rows, reason: Reason) -> None:
        """Take the entities of the distinct `rows` out of the world, without telling other nodes."""
        removed = self.get_entities(rows)
        if len(removed) <= _MAX_SINGLE_REMOVALS:
            for entity in removed:
                self.remove_entity(entity, reason)
            return
        markings = self._markings[rows].tolist()
        self.events.emit_many(EntityLeft, partial(_build_left_events, removed, markings, reason))
        for entity in removed:
            self._unregister_entity(entity)
        gaps = self.remove_and_compact(rows)
        moved = [entity for entity in self._entities[self.size :] if entity.row >= 0]
        del self._entities[self.size :]
        for entity, row in zip(moved, gaps.tolist(), strict=True):
            self._move_entity(entity, row)

    def _unregister_entity(self, entity: Entity) -> None:
        del self.key_index[entity.key]
        entity.row = -1
        entity.components = NO_COMPONENTS
        self.revision += 1
        self.context.delete_entity(entity.esper_id)

    def _move_entity(self, entity: Entity, row: int) -> None:
        entity.row = row
        self._entities[row] = entity
        self.key_index[entity.key] = row

    def select_rows(self, selection: Any) -> Rows:
        """Return `selection` as an array that kernels can index with. Raises IndexError if it is invalid."""
        rows = self._row_numbers[: self.size][selection]
        if rows.ndim != 1:
            raise IndexError(f"rows must be a slice or have one dimension, not {rows.ndim}")
        return np.ascontiguousarray(rows)

    def _reallocate(self, capacity: int) -> None:
        super()._reallocate(capacity)
        self._bind_storage()

    def _bind_storage(self) -> None:
        """Renew the attributes that refer to the storage of columns."""
        self._key_storage = self.get_storage(_KEY).data
        self._markings = self.get_storage(_LAST_STATE)["marking"]
        self.state_bytes = self.get_storage(_LAST_STATE).view(np.uint8).reshape(-1, STATE_SIZE)
        self._row_numbers = np.arange(len(self.state_bytes))
        self.state_data = self.state_bytes.reshape(-1).data


def _build_left_events(entities: Iterable[Entity], markings: Iterable[bytes], reason: Reason) -> Iterator[EntityLeft]:
    return map(EntityLeft, entities, map(decode_marking, markings), repeat(reason))
