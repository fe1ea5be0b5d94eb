"""Ghosts: the remote DIS entities that are mirrored to Janus, and the messages that create and update them."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ....components import Entity, Frame, State
from ....components.exercise import Damage, extract_damage_bits
from ....protocol import ArticulatedPart
from ....protocol.arrays import Array
from ....protocol.constants import AIR, LIFE_FORM, PLATFORM, SUBSURFACE, SURFACE, TURRET_AZIMUTH
from ....protocol.spatial import rotations
from ...terrain import Terrain
from . import messages as janus
from .grid import UtmGrid
from .messages import JanusMessage, ObjectStatus
from .type_mapping import TypeMapping, find_best_index

_MAX_GHOSTS = 100_000
# An update cycle with more ghosts than one frame allows continues in the next frames.
_MAX_UPDATES_PER_SECOND = 50_000
_MIN_UPDATES_PER_FRAME = 1000
_MIN_MOVING_MPS = 0.1
_AIRBORNE_ABOVE_M = 1.0
_MAX_ALT_M = 1e6
_MAX_INDEX = 2**31 - 1


class _GhostBatch(NamedTuple):
    """The DIS domains of n ghosts, and a column for each field of the Janus messages about them."""

    domain: Array
    fields: dict[str, Array]

    def encode_messages(self, message_class: type[JanusMessage], mask: Array) -> bytes:
        """Encode a message of `message_class` for each ghost in `mask`."""
        columns = {name: self.fields[name][mask] for name in message_class.__dataclass_fields__ if name in self.fields}
        return message_class.encode_many(int(mask.sum()), **columns)

    def encode_updates(self, mask: Array) -> list[bytes]:
        """Encode a ground, air or water update for each ghost in `mask`."""
        is_air = self.domain == AIR
        is_water = np.isin(self.domain, (SURFACE, SUBSURFACE))
        return [
            self.encode_messages(janus.GroundUpdate, mask & ~is_air & ~is_water),
            self.encode_messages(janus.AirUpdate, mask & is_air),
            self.encode_messages(janus.WaterUpdate, mask & is_water),
        ]


class GhostRegistry:
    """Assigns Janus indices to remote platforms and life forms on or near the map, and encodes their messages.

    The indices start at `first_index`, after those of Janus's own objects.
    """

    def __init__(self, type_mapping: TypeMapping, grid: UtmGrid, terrain: Terrain, first_index: int) -> None:
        self._type_mapping = type_mapping
        self._grid = grid
        self._terrain = terrain
        self._next_index = first_index
        self._find_type_index: Callable[[Sequence[int]], int] = lru_cache(4096)(
            partial(find_best_index, type_mapping.object)
        )
        # Everything sent since the last update cycle began, which gives the last position of a ghost that is removed.
        self._sent_batches: list[_GhostBatch] = []
        self.index_by_entity: dict[Entity, int] = {}
        self.entity_by_index: dict[int, Entity] = {}

    def register_ghosts(self, frame: Frame, rows: Array | slice = slice(None)) -> list[bytes]:
        """Register the new ghosts among `rows` of `frame.world.remote`, and return the messages that create them."""
        batch, messages = self._collect_ghosts(frame, rows, 0.0)
        if len(batch.domain):
            self._sent_batches.append(batch)
        return messages

    def iter_update_batches(self, frame: Frame, start_time: float) -> Iterator[list[bytes]]:
        """Run one update cycle, yielding a list of messages for each frame.

        The messages create the new ghosts, update every ghost, deactivate the removed ones, and end with
        `GhostUpdatesSent`. `start_time` is the node's time at which Janus's clock started.
        """
        remote = frame.world.remote
        previous_batches = self._sent_batches
        self._sent_batches = []
        pending_keys = remote.get_keys().copy()
        while True:
            max_count = max(_MIN_UPDATES_PER_FRAME, int(_MAX_UPDATES_PER_SECOND * frame.dt))
            keys, pending_keys = np.split(pending_keys, [max_count])
            clock_s = frame.now - start_time
            rows = remote.find_rows(keys)
            batch, messages = self._collect_ghosts(frame, rows[rows >= 0], clock_s)
            self._sent_batches.append(batch)
            messages += batch.encode_updates(np.ones(len(batch.domain), bool))
            if not len(pending_keys):
                messages += self._iter_deactivations(previous_batches, clock_s)
                messages.append(janus.GhostUpdatesSent(clock_s).encode())
                yield messages
                return
            yield messages

    def _iter_deactivations(self, previous_batches: list[_GhostBatch], clock_s: float) -> Iterator[bytes]:
        """Unregister each ghost missing from this cycle, and yield an `INACTIVE` update at its last sent position."""
        present_indices = np.concatenate([batch.fields["index"] for batch in self._sent_batches])
        removed_indices = self.entity_by_index.keys() - present_indices.tolist()
        if not removed_indices:
            return
        for index in removed_indices:
            entity = self.entity_by_index.pop(index)
            del self.index_by_entity[entity]
        for batch in reversed(previous_batches):
            is_removed = np.array([index in removed_indices for index in batch.fields["index"].tolist()], bool)
            removed_indices.difference_update(batch.fields["index"][is_removed].tolist())
            batch.fields["status"][:] = ObjectStatus.INACTIVE
            batch.fields["time_min"][:] = clock_s / 60
            yield from batch.encode_updates(is_removed)

    def _collect_ghosts(self, frame: Frame, rows: Array | slice, clock_s: float) -> tuple[_GhostBatch, list[bytes]]:
        """Register the eligible entities in `rows`. Return their batch, and the messages that create the new ones."""
        remote = frame.world.remote
        rows = np.arange(len(remote))[rows]
        columns = remote.columns(rows)
        is_eligible = np.isin(columns.type[0], (PLATFORM, LIFE_FORM))
        is_eligible &= columns.exercise == frame.settings.sending_exercise
        is_eligible &= self._grid.contains_points(*self._grid.from_geodetic(columns.lat_deg, columns.lon_deg))
        is_eligible &= np.abs(columns.alt_m) < _MAX_ALT_M
        is_registered = np.array([entity in self.index_by_entity for entity in columns.entities], bool)

        free_capacity = min(_MAX_GHOSTS - len(self.index_by_entity), _MAX_INDEX - self._next_index)
        excess_indices = (is_eligible & ~is_registered).nonzero()[0][free_capacity:]
        if len(excess_indices):
            message = f"only {_MAX_GHOSTS:,} entities are mirrored to Janus"
            frame.stats.count_rejected("janus_limit", message, len(excess_indices))
            is_eligible[excess_indices] = False

        rows = rows[is_eligible]
        is_new = ~is_registered[is_eligible]
        for entity in remote.columns(rows[is_new]).entities:
            self.index_by_entity[entity] = self._next_index
            self.entity_by_index[self._next_index] = entity
            self._next_index += 1

        batch = self._build_batch(frame, rows, clock_s)
        is_air = batch.domain == AIR
        messages = [
            batch.encode_messages(janus.GroundGhost, is_new & ~is_air),
            batch.encode_messages(janus.AirGhost, is_new & is_air),
        ]
        return batch, messages

    def _build_batch(self, frame: Frame, rows: Array, clock_s: float) -> _GhostBatch:
        """Convert the state of registered remote entities to Janus's fields and units."""
        columns = frame.world.remote.columns(rows)
        domain = columns.type[1]
        east_km, north_km = self._grid.from_geodetic(columns.lat_deg, columns.lon_deg)

        grid_east_rad = np.radians(self._grid.compute_east_bearing_deg(columns.lat_deg, columns.lon_deg))
        facing_rad = grid_east_rad - np.radians(columns.heading_deg)
        true_course_rad = np.arctan2(columns.velocity_ned_mps[1], columns.velocity_ned_mps[0])
        course_rad = np.where(columns.speed_mps > _MIN_MOVING_MPS, grid_east_rad - true_course_rad, facing_rad)
        turret_rad = np.zeros(len(rows))
        for index in frame.world.remote.get_articulated_mask(rows).nonzero()[0].tolist():
            turret_rad[index] = _get_turret_azimuth_rad(columns.entities[index])

        is_air = domain == AIR
        agl_m = np.zeros(len(rows))
        agl_m[is_air] = columns.alt_m[is_air] - self._terrain(columns.lat_deg[is_air], columns.lon_deg[is_air])
        status = np.select(
            [extract_damage_bits(columns.appearance) == Damage.DESTROYED, agl_m > _AIRBORNE_ABOVE_M, is_air],
            [ObjectStatus.DEAD, ObjectStatus.AIRBORNE, ObjectStatus.ON_GROUND],
            ObjectStatus.ALIVE,
        )
        sea_level_m = self._terrain.sea_level(columns.lat_deg, columns.lon_deg)
        is_submerged = (domain == SUBSURFACE) & (columns.alt_m < sea_level_m)

        fields = {
            "index": [self.index_by_entity[entity] for entity in columns.entities],
            "type_index": [self._find_type_index(tuple(entity_type)) for entity_type in columns.type.T.tolist()],
            "side": [self._type_mapping.get_side(force) for force in columns.force.tolist()],
            "time_min": np.full(len(rows), clock_s / 60),
            "east_km": east_km,
            "north_km": north_km,
            "heading_rad": rotations.wrap_angle(course_rad),
            "facing_rad": rotations.wrap_angle(facing_rad),
            "yaw_rad": rotations.wrap_angle(facing_rad),
            "view_rad": rotations.wrap_angle(facing_rad - turret_rad),
            "speed_kmh": columns.speed_mps * 3.6,
            "agl_m": agl_m,
            "roll_rad": np.radians(columns.roll_deg),
            "pitch_rad": np.radians(columns.pitch_deg),
            "status": status,
            "flags": janus.ORIENT_VALID | np.where(is_submerged, janus.SUBMERGED, 0),
        }
        return _GhostBatch(domain, {name: np.array(values) for name, values in fields.items()})


def _get_turret_azimuth_rad(entity: Entity) -> float:
    for part in entity[State].parts:
        if isinstance(part, ArticulatedPart) and part.parameter_type == TURRET_AZIMUTH and math.isfinite(part.value):
            return part.value
    return 0.0
