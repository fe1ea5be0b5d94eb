"""A copy of the world that is cheap to take in a frame, and is converted to rows in another thread."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ...components import Damage, Frame, Pose, World
from ...protocol import DetonationPdu, FirePdu
from ...protocol.appearance import extract_damage_bits
from ...protocol.arrays import Array, Floats
from ...protocol.bulk.keys import extract_exercise
from ...protocol.filters import is_plausible_altitude
from ..export.tables import format_entity_key, format_marking, format_type_code
from ..export.track_events import to_viewer_alt_msl_m

ROWS_PER_CONVERSION = 1000  # no numpy call then holds the GIL for long
_MIN_COURSE_SPEED_MPS = 0.005  # a lower horizontal speed may be the rounding error of a vertical velocity
_DESTROYED = Damage.DESTROYED.value


class EntityRow(NamedTuple):
    """One entity of a snapshot. Every number is finite. `marking` is unescaped, and may have control characters."""

    key: int
    exercise: int
    id: str
    marking: str
    type: str
    force: int
    damage: int
    capabilities: int
    lat_deg: float
    lon_deg: float
    alt_m: float  # above the ellipsoid
    alt_msl_m: float
    heading_deg: float
    pitch_deg: float
    roll_deg: float
    course_deg: float  # of the velocity, or the heading at rest
    speed_mps: float  # horizontal
    viewer_alt_msl_m: float  # 0 for a surface vessel

    @property
    def is_destroyed(self) -> bool:
        """Whether `damage` is the highest level."""
        return self.damage == _DESTROYED


class WarfareRecord(NamedTuple):
    """A Fire or Detonation PDU that the node received or sent at `utc`, in seconds since 1970."""

    utc: float
    pdu: FirePdu | DetonationPdu


class EntityArrays(NamedTuple):
    """Copies of the columns of all entities, as they are stored. The last axis is the entity."""

    keys: Array
    markings: Array
    type_codes: Array
    forces: Array
    appearances: Array
    capabilities: Array
    locations_ecef_m: Floats
    velocities_ecef_mps: Floats
    attitudes: Floats

    @classmethod
    def copy_world(cls, world: World) -> Self:
        """Copy the local and the remote entities of `world`."""
        tables = (world.local, world.remote)
        columns = world.columns()
        pose = columns.get_pose()
        return cls(
            columns.key,
            np.concatenate([table.get_encoded_markings() for table in tables]),
            np.concatenate([table.get_type_codes() for table in tables]),
            np.asarray(columns.force),
            columns.appearance,
            columns.capabilities,
            pose.location_ecef_m,
            pose.velocity_ecef_mps,
            pose.attitude,
        )

    def select_rows(self, rows: slice | Array) -> Self:
        """Return the entities that the slice, mask or index array `rows` selects."""
        return type(self)(*(array[..., rows] for array in self))


class Snapshot:
    """The entities of one frame, and what has happened since the feed's previous snapshot.

    Entities that are not on earth are left out. The constructor only copies; the rest is computed when it is read.

    Attributes:
        utc: The time of the frame in seconds since 1970. For a capture, it is the time of the recording.
        sea_level: The node's sea level.
        warfare: The shots and detonations, in order.
        killed_keys: The entities that were destroyed, including those that have since left.
        previous_keys: The `keys` of the feed's previous snapshot.
    """

    def __init__(self, frame: Frame) -> None:
        self.utc = frame.utc
        self.sea_level = frame.settings.sea_level
        self.warfare: list[WarfareRecord] = []
        self.killed_keys: set[int] = set()
        self.previous_keys: Array = np.empty(0, np.int64)
        self._all_entities = EntityArrays.copy_world(frame.world)

    @cached_property
    def _entities(self) -> EntityArrays:
        arrays = self._all_entities
        with np.errstate(all="ignore"):
            pose = Pose(arrays.locations_ecef_m, arrays.velocities_ecef_mps, arrays.attitudes)
            mask = is_plausible_altitude(pose.alt_m) & np.isfinite(pose.attitude).all(axis=0)
        mask &= np.isfinite(pose.velocity_ecef_mps).all(axis=0)
        return arrays if mask.all() else arrays.select_rows(mask)

    @property
    def keys(self) -> Array:
        """The key of each entity."""
        return self._entities.keys

    @cached_property
    def departed_keys(self) -> list[int]:
        """The keys that the previous snapshot has, and this one does not."""
        keys: list[int] = np.setdiff1d(self.previous_keys, self.keys, assume_unique=True).tolist()
        return keys

    @cached_property
    def joined_keys(self) -> list[int]:
        """The keys that this snapshot has, and the previous one does not."""
        keys: list[int] = np.setdiff1d(self.keys, self.previous_keys, assume_unique=True).tolist()
        return keys

    def list_forces(self) -> list[int]:
        """Return the forces that have entities, in ascending order."""
        return np.bincount(self._entities.forces).nonzero()[0].tolist()

    def iter_rows(self, force: int | None = None, first_index: int = 0) -> Iterator[EntityRow]:
        """Yield a row for each entity, or for each entity of `force`. Start at `first_index`, and wrap around."""
        arrays = self._entities
        if first_index:
            arrays = arrays.select_rows(np.roll(np.arange(len(arrays.keys)), -first_index))
        if force is not None:
            arrays = arrays.select_rows(arrays.forces == force)
        for start in range(0, len(arrays.keys), ROWS_PER_CONVERSION):
            yield from self._convert_rows(arrays.select_rows(slice(start, start + ROWS_PER_CONVERSION)))

    def _convert_rows(self, arrays: EntityArrays) -> Iterator[EntityRow]:
        pose = Pose(arrays.locations_ecef_m, arrays.velocities_ecef_mps, arrays.attitudes)
        north_mps, east_mps, _ = pose.velocity_ned_mps
        has_course = pose.speed_mps >= _MIN_COURSE_SPEED_MPS
        course_deg = np.where(has_course, np.degrees(np.arctan2(east_mps, north_mps)) % 360, pose.heading_deg)
        alt_msl_m = pose.alt_m - self.sea_level(pose.lat_deg, pose.lon_deg)
        numbers = (*pose.geodetic, alt_msl_m, *pose.local_angles_deg, course_deg, pose.speed_mps)
        fields = zip(
            arrays.keys.tolist(),
            extract_exercise(arrays.keys).tolist(),
            map(format_entity_key, arrays.keys.tolist()),
            map(format_marking, arrays.markings.tolist()),
            map(format_type_code, arrays.type_codes.tolist()),
            arrays.forces.tolist(),
            extract_damage_bits(arrays.appearances).tolist(),
            arrays.capabilities.tolist(),
            *(column.tolist() for column in numbers),
            to_viewer_alt_msl_m(arrays.type_codes.astype(">u8"), alt_msl_m).tolist(),
            strict=True,
        )
        return map(EntityRow._make, fields)
