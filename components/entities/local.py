"""The table of entities that this node owns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...protocol import VariableParameter
from ...protocol.arrays import Array, Floats, Rows, RowSelector, take_rows
from ...protocol.articulation import extrapolate_parts
from ...protocol.bulk.datagrams import as_bytes
from ...protocol.bulk.keys import extract_exercise, unpack_id_numbers
from ...protocol.bulk.states import EntityStates
from ...protocol.spatial import Motion
from ...protocol.spatial.geoid import SeaLevel
from ..compiler import bind_arguments
from .departures import Departures
from .entity_table import ALL_ROWS, EntityTable
from .esper_world import EsperContext
from .events import EventLog
from .handles import Entity
from .motion import fields as bits
from .motion.record import MOTION_DTYPE
from .motion.setting import set_motion_fields
from .pose import to_read_only
from .reading import Triple, copy_held_values, read_local_field
from .sent_model import SENT_DTYPE, predict_sent_poses
from .setters.description import (
    DESCRIPTION_DTYPE,
    increment_revisions,
    record_parts_set,
    replace_enforced_bits,
    set_description_fields,
)
from .setters.values import (
    FieldMasks,
    FieldValues,
    SingleFieldValues,
    check_motion_values,
    convert_field_arrays,
    get_field_masks,
)
from .table import Column
from .wire_fields import STATE_SIZE

_MOTION = Column(dtype=MOTION_DTYPE)
_DESCRIPTION = Column(dtype=DESCRIPTION_DTYPE)
_SENT = Column(dtype=SENT_DTYPE)
_PARTS = Column(dtype=object, fill=())
_POSE_WIDTH = 7  # a motion record starts with the location and the attitude


class LocalEntities(EntityTable):
    """`world.local`: the entities that this node owns.

    Each has a true motion, which it keeps until it is set, and the dead-reckoning model that receivers compute from its
    last Entity State. See `EntityTable` for the interface that both tables share.

    Attributes:
        motions, descriptions, sent_models: The storage of those columns, for kernels.
        departures: The entities that were removed since the last publishing phase.
        has_spawns, has_sets: Whether an entity was spawned, or its motion set, since the last publishing phase.
    """

    local = True

    is_transfer_offered = Column(dtype=bool)  # to another owner

    def __init__(self, context: EsperContext, events: EventLog, sea_level: SeaLevel, version: int) -> None:
        super().__init__(context, events, sea_level)
        self.version = version  # of DIS, which decides what parts can be sent
        self.departures = Departures()
        self.has_spawns = False
        self.has_sets = False
        # A call takes one of these while it converts its values, which may run user code that makes another call.
        self._spare_values: list[SingleFieldValues] = []
        self._single_row = np.zeros(1, np.intp)

    @property
    def pose(self) -> Floats:  # type: ignore[override]
        """The location and the attitude quaternion of each row."""
        return self._poses[:, : self.size]

    @property
    def dr_epoch(self) -> Floats:  # type: ignore[override]
        """When the last Entity State of each row was sent."""
        return self._sent_times[: self.size]

    def set(self, selection: Sequence[Entity | int] | RowSelector = ALL_ROWS, /, **values: Any) -> None:
        """Apply the keywords of `State.set` and `EntityInfo.set` to many entities, by default all.

        `selection` holds entities or rows. Each value is one for all or one for each, in shape (n,), or (3, n) for a
        vector. Raises as `State.set` does.
        """
        masks = get_field_masks(tuple(values), False)
        with self.context.lock_for_change():
            if not isinstance(selection, slice | np.ndarray):
                selection = [self._get_own_row(item) if isinstance(item, Entity) else item for item in selection]
            rows = self.select_rows(selection)
            revision = self.revision
            field_values = convert_field_arrays(values, masks, len(rows), self.version)
            if self.revision != revision:
                raise RuntimeError("entities joined or left while the values of set were being converted")
            self._apply_values(rows, masks, field_values, False)

    def set_motions(self, rows: Rows, fields: int, values: Floats) -> None:
        """Set the motion `fields` of `rows` from `values`, which has a row for each slot. This is faster than `set`."""
        check_motion_values(values, fields)
        set_motion_fields(self.motions, self.sea_level_grid, self.select_rows(rows), fields, values, False)
        self.has_sets = True

    def set_entity(self, entity: Entity, fields: Mapping[str, Any]) -> None:
        """Apply the keywords `fields` to one entity."""
        masks = get_field_masks(tuple(fields), False)
        with self.context.lock_for_change():
            values = self._spare_values.pop() if self._spare_values else SingleFieldValues()
            values.load_fields(fields, self.version)
            if entity.row < 0:  # removed by that conversion, or by another thread before the lock was acquired
                entity.require_alive()
            self._single_row[0] = entity.row
            self._apply_values(self._single_row, masks, values, False)
            self._spare_values.append(values)

    def set_stationary_parts(self, entity: Entity, parts: list[VariableParameter]) -> None:
        """Set `parts`, of which only some without a rate have changed.

        A set between frames is valid at the next frame's time. Here that would stop the parts that have a rate.
        Restoring `set_fields` here avoids a branch in the kernel that every set calls.
        """
        with self.context.lock_for_change():
            last_fields = self._set_fields[entity.get_row()]
            self.set_entity(entity, {"parts": parts})
            self._set_fields[entity.row] = last_fields

    def spawn_entity(self, fields: Mapping[str, Any], get_key: Callable[[], int]) -> Entity:
        """Add an entity with the keywords `fields`. `get_key` is called only if they are valid."""
        masks = get_field_masks(tuple(fields), True)
        values = self._spare_values.pop() if self._spare_values else SingleFieldValues()
        values.restore_defaults()
        values.load_fields(fields, self.version)
        entity = self.add_entity(get_key())
        self._single_row[0] = entity.row
        self._apply_values(self._single_row, masks, values, True)
        self._spare_values.append(values)
        return entity

    def spawn_entities(self, count: int, fields: Mapping[str, Any], get_keys: Callable[[], list[int]]) -> list[Entity]:
        """Add `count` entities with the keywords `fields`. `get_keys` is called only if they are valid."""
        masks = get_field_masks(tuple(fields), True)
        values = convert_field_arrays(fields, masks, count, self.version, is_spawn=True)
        first_row = self.size
        keys = get_keys()
        try:
            entities = self.add_entities(keys)
            self._apply_values(self.select_rows(slice(first_row, self.size)), masks, values, True)
        except BaseException:  # such as Ctrl-C, since a million entities take seconds
            self._truncate(len(self.entities))
            self.deactivate_entities(self.entities[first_row:])
            raise
        return entities

    def _apply_values(self, rows: Rows, masks: FieldMasks, values: FieldValues, is_spawn: bool) -> None:
        motion_fields, description_fields = masks
        if description_fields:
            set_description_fields(self.descriptions, self.state_bytes, rows, description_fields, values.states)
        if motion_fields:
            set_motion_fields(self.motions, self.sea_level_grid, rows, motion_fields, values.motion, is_spawn)
            if is_spawn:
                self.has_spawns = True
            else:
                self.has_sets = True
        if motion_fields & bits.PARTS:
            parts = self.get_storage(_PARTS)
            for row in rows.tolist():
                parts[row] = values.parts
            record_parts_set(self.descriptions, rows, bool(values.parts))

    def deactivate_entity(self, entity: Entity) -> None:
        """Remove `entity`, and keep its state for the deactivation that the next publishing phase sends."""
        with self.context.lock_for_change():
            if entity.row < 0:  # removed by another thread before the lock was acquired
                entity.require_alive()
            self._record_departure(entity)
            self.remove_entity(entity, "removed")

    def deactivate_entities(self, entities: Sequence[Entity]) -> None:
        """Do what `deactivate_entity` does for each of the distinct `entities`."""
        with self.context.lock_for_change():
            for entity in entities:
                self._record_departure(entity)
            self.remove_rows(self.get_rows(entities), "removed")

    def _record_departure(self, entity: Entity) -> None:
        departures = self.departures
        row = entity.row
        if self._has_parts[row]:
            departures.parts[len(departures.keys)] = (self.get_storage(_PARTS)[row], self.last_state_parts[row])
        departures.keys.append(entity.key)
        departures.motion_data += self._raw_motions.item(row)
        departures.description_data += self._raw_descriptions.item(row)
        departures.state_data += self._raw_states.item(row)

    def enforce_appearance(self, rows: Rows, mask: int, bits: ArrayLike) -> None:
        """Replace the enforced appearance bits of `rows` within `mask` by `bits`, one value for all or one for each.

        Later writes of `appearance` cannot undo enforced bits. This does not itself change the appearance.
        """
        with self.context.lock_for_change():
            replace_enforced_bits(self.get_array(_DESCRIPTION), rows, mask, bits)

    def force_send(self, rows: RowSelector) -> None:
        """Make the next publishing phase send an Entity State for `rows`, whatever their dead-reckoning error."""
        with self.context.lock_for_change():
            increment_revisions(self.get_array(_DESCRIPTION), rows)

    def get_frozen_mask(self, rows: RowSelector = ALL_ROWS) -> Array:
        """Return whether each of `rows` is frozen."""
        return to_read_only(self.get_array(_DESCRIPTION)["is_frozen"][rows])

    def get_published_mask(self, rows: RowSelector = ALL_ROWS) -> Array:
        """Return whether an Entity State has been sent for each of `rows`."""
        return to_read_only(self.get_array(_SENT)["is_published"][rows])

    def get_last_states(self, rows: RowSelector) -> EntityStates:
        """Return a copy of the last Entity States of `rows`. One that has yet to be sent has its id, and no motion."""
        states = super().get_last_states(rows)
        keys = self.key[rows]
        states.records["exercise"] = extract_exercise(keys)
        states.records["entity_id"] = unpack_id_numbers(keys).T
        return states

    def get_motion(self, rows: Rows) -> Motion:
        """Return a copy of the true motion of `rows`."""
        records = self.get_array(_MOTION)[rows]
        vectors = {name: records[name].T for name in ("location", "velocity", "acceleration", "attitude", "rates")}
        return Motion(**vectors, in_body_frame=np.zeros(len(records), bool))

    def compute_velocity(self, rows: RowSelector) -> Floats:
        """Return the true velocities."""
        return to_read_only(take_rows(self._velocities[:, : self.size], rows))

    def read_velocity_field(self, row: int, field: int) -> Triple:
        """Return the three slots of `row` in which `field` lies."""
        return self.read_field(row, field)

    def show_held_values(self, rows: RowSelector, field: int, values: Floats) -> None:
        """Overwrite the extrapolated `values` of `field` in those of `rows` in which it is being set repeatedly."""
        held_values = np.array(values, ndmin=2)
        copy_held_values(self.motions, self.select_rows(rows), field, bits.get_slots(field)[0] % 3, held_values)
        values[...] = held_values.reshape(values.shape)

    def compute_parts(self, row: int) -> list[VariableParameter]:
        """Return the true parts of `row`."""
        if not self._has_parts[row]:
            return []
        return extrapolate_parts(self.get_storage(_PARTS)[row], self._parts_ages_s[row])

    def _predict_poses(self, rows: RowSelector, time_s: float) -> Floats:
        rows = self.select_rows(rows)
        poses = np.empty((_POSE_WIDTH, len(rows)))
        predict_sent_poses(self.sent_models, rows, time_s, poses)
        return poses

    def _get_own_row(self, entity: Entity) -> int:
        if entity.require_local() is not self:
            raise ValueError(f"entity {entity.id} belongs to another world")
        return entity.row

    def _bind_storage(self) -> None:
        super()._bind_storage()
        self.motions = self.get_storage(_MOTION)
        self.descriptions = self.get_storage(_DESCRIPTION)
        self.sent_models = self.get_storage(_SENT)
        self.read_field = bind_arguments(read_local_field, self.motions, self.sea_level_grid)
        self._poses = self.motions.view(np.float64).reshape(-1, MOTION_DTYPE.itemsize // 8).T[:_POSE_WIDTH]
        self._velocities = self.motions["velocity"].T
        self._sent_times = self.sent_models["epoch"]
        self._raw_motions = as_bytes(self.motions)
        self._raw_descriptions = as_bytes(self.descriptions)
        self._raw_states = self.state_bytes.view(f"V{STATE_SIZE}").ravel()
        # A memoryview reads and writes one item several times as fast as an array does.
        self._set_fields = self.motions["set_fields"].data
        self._has_parts = self.descriptions["has_parts"].data
        self._parts_ages_s = self.motions["parts_age_s"].data
