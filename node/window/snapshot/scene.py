"""The `Scene`: a snapshot of the world in one frame, which the window's thread can read without locks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ....components import Frame, Pose, World
from ....components.transforms import get_type_codes
from ....protocol import VariableParameter, decode_marking
from ....protocol.arrays import Array, Rows
from ....protocol.bulk.keys import unpack_entity_id

if TYPE_CHECKING:
    from ..layer import Layer
    from .analysis import AnalysisSnapshot
    from .dead_reckoning import DeadReckoningSnapshot
    from .effects import EffectsSnapshot
    from .entity_columns import EntityColumns
    from .equipment import EquipmentSnapshot
    from .flight_controls import CockpitSnapshot
    from .management import ManagementSnapshot
    from .traffic import TrafficSnapshot

MAX_DETAILED_ENTITIES = 2048


class Descriptions(NamedTuple):
    """The columns of a `Scene` that do not change as entities move."""

    key: Array
    force: Array
    appearance: Array
    type_code: Array
    alt_type_code: Array
    raw_marking: Array


def gather_descriptions(world: World) -> Descriptions:
    """Return a copy of the descriptions of the local and then the remote entities."""
    columns = world.columns()
    return Descriptions(
        columns.key,
        columns.force,
        columns.appearance,
        get_type_codes(world),
        get_type_codes(world, "alt_type"),
        np.concatenate([world.local.get_encoded_markings(), world.remote.get_encoded_markings()]),
    )


class Scene:
    """A copy of every entity's columns, with rows on the last axis and local entities first.

    With more than `MAX_DETAILED_ENTITIES`, only those in `visible_keys` have an attitude and a velocity. Only those in
    `articulated_keys` have `parts`.
    """

    analysis: AnalysisSnapshot
    listed_columns: EntityColumns
    equipment: EquipmentSnapshot | None = None
    cockpit: CockpitSnapshot | None = None
    dead_reckoning: DeadReckoningSnapshot | None = None
    effects: EffectsSnapshot
    management: ManagementSnapshot
    traffic: TrafficSnapshot
    layers: Sequence[tuple[Layer[Any], Any]] = ()
    seek_count = 0  # changes when a playback seeks

    def __init__(
        self, frame: Frame, descriptions: Descriptions, visible_keys: list[int], articulated_keys: list[int]
    ) -> None:
        world = frame.world
        tables = (world.local, world.remote)
        self.now = frame.now
        self.utc = frame.utc
        self.local_count = len(world.local)
        self.sea_level = frame.settings.sea_level
        self.key = descriptions.key
        self.location_ecef_m = np.hstack([table.get_locations() for table in tables])
        self.force = descriptions.force
        self.appearance = descriptions.appearance
        self.type_code = descriptions.type_code
        self.alt_type_code = descriptions.alt_type_code
        self.raw_marking = descriptions.raw_marking

        entity_count = len(self.key)
        self.detailed_mask = np.zeros(entity_count, bool)
        """Which rows have an attitude and a velocity. The others have zeros."""
        self.attitude = np.zeros((4, entity_count))
        self.velocity_ecef_mps = np.zeros((3, entity_count))
        for table, first_row in zip(tables, (0, self.local_count), strict=True):
            if entity_count <= MAX_DETAILED_ENTITIES:
                rows = np.arange(len(table))
            else:
                rows = table.find_rows(np.array(visible_keys, np.int64))
            rows = rows[rows >= 0]
            if len(rows):
                self.detailed_mask[rows + first_row] = True
                self.attitude[:, rows + first_row] = table.get_attitudes(rows)
                self.velocity_ecef_mps[:, rows + first_row] = table.get_velocities(rows)

        self.parts: dict[int, list[VariableParameter]] = {}
        for key in articulated_keys:
            entity = world.find_entity(key)
            if entity:
                self.parts[key] = entity.get_parts()
        self._row_by_key: dict[int | None, int | None] = {None: None}

    def __len__(self) -> int:
        return len(self.key)

    def find_row(self, key: int | None) -> int | None:
        """Return the row of entity `key`, or None if it is not in the scene."""
        if key not in self._row_by_key:
            rows = (self.key == key).nonzero()[0]
            self._row_by_key[key] = int(rows[0]) if len(rows) else None
        return self._row_by_key[key]

    def get_pose(self, rows: Rows | int) -> Pose:
        """Return the `Pose` of `rows`, which gives their geodetic position, heading and speed."""
        return Pose(self.location_ecef_m[:, rows], self.velocity_ecef_mps[:, rows], self.attitude[:, rows])

    def get_marking(self, row: int) -> str:
        """Return the decoded marking of `row`."""
        return decode_marking(self.raw_marking.item(row))

    def get_name(self, row: int) -> str:
        """Return the marking of `row`, or its entity id if the marking is blank."""
        return self.get_marking(row).strip() or str(unpack_entity_id(self.key.item(row)))
