"""The state of many entities as read-only arrays, each computed at its first read."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ...protocol import decode_marking
from ...protocol.appearance import extract_damage_bits
from ...protocol.arrays import Array, Floats, RowSelector
from ...protocol.bulk.keys import extract_exercise, unpack_id_numbers
from ...protocol.bulk.states import unpack_type_numbers
from ...protocol.enums import to_operating_domain
from ...protocol.spatial import rotations
from . import reading
from .motion.fields import FIELD_BITS
from .named_arrays import DamageArray, DomainArray, ForceArray, KindArray, MarkingList, NumberArray
from .pose import Pose, to_read_only
from .relative import RelativeGeometry, compute_relative_geometry
from .wire_fields import APPEARANCE_LOW_BYTE, ENTITY_TYPE, FORCE

if TYPE_CHECKING:
    from .entity_table import EntityTable
    from .handles import Entity


class Columns:
    """The state of a selection of entities as read-only arrays, each computed at its first read.

    It has the attributes of `State` and `EntityInfo` other than `parts` and `frozen`, and those of `Pose`. A scalar has
    shape (n,) and a vector (3, n). Create a new one in each frame, and after spawning or removing: reading a column
    from an outdated one raises RuntimeError, unless it had been computed already.

    `force`, `kind`, `domain` and `damage` compare with the names of their enums in `==`, `!=`, `in` and `np.isin`, and
    an unknown name raises ValueError. `id`, `type` and `alt_type` compare with an `EntityId` or an `EntityType`, and
    raise TypeError for text. `np.asarray` and `tolist` give plain numbers, without these checks.

    `Columns((table, rows), ...)` joins selections from both tables.
    """

    def __init__(self, *selections: tuple[EntityTable, RowSelector]) -> None:
        """Concatenate `selections`, each of which is a table and its rows."""
        # Kernels rely on the number of rows, so an array is checked, and copied in case its owner changes it.
        self._selections = [
            (table, rows if isinstance(rows, slice) else table.select_rows(rows)) for table, rows in selections
        ]
        self._versions = [(table, table.revision, table.now) for table, _ in selections]

    def _check_current(self) -> None:
        for table, revision, now in self._versions:
            if table.revision != revision or table.now != now:
                raise RuntimeError("these columns are from an earlier frame, or entities have since joined or left")

    def _gather(self, read: Callable[[EntityTable, RowSelector], Array]) -> Array:
        """Return a new array that joins the results of `read` for each selection."""
        self._check_current()
        if len(self._selections) == 1:
            return read(*self._selections[0]).copy()
        return np.concatenate([read(table, rows) for table, rows in self._selections], axis=-1)

    def _show_held_values(self, name: str, values: Floats) -> Floats:
        """Return the extrapolated `values` of `name`, with the last set value where it is being set repeatedly."""
        for index, (table, rows) in enumerate(self._selections):
            if table.has_estimates:
                self._check_current()
                start = sum(len(earlier.key[earlier_rows]) for earlier, earlier_rows in self._selections[:index])
                values = values.copy()
                table.show_held_values(rows, FIELD_BITS[name], values[..., start : start + len(table.key[rows])])
        return to_read_only(values)

    def _get_state_field(self, field: str) -> Array:
        return to_read_only(self._gather(lambda table, rows: table.last_state[field][rows]))

    def _get_state_byte(self, offset: int) -> Array:
        return self._gather(lambda table, rows: table.state_bytes[: table.size, offset][rows])

    def __len__(self) -> int:
        return len(self.key)

    def __iter__(self) -> Iterator[Entity]:
        return iter(self.entities)

    @cached_property
    def entities(self) -> list[Entity]:
        """The handle of each entity."""
        self._check_current()
        entities: list[Entity] = []
        for table, rows in self._selections:
            entities += table.get_entities(rows)
        return entities

    @cached_property
    def key(self) -> Array:
        """Exercise, site, application and number, in 16 bits each of an int64."""
        return to_read_only(self._gather(lambda table, rows: table.key[rows]))

    @cached_property
    def id(self) -> Array:
        """Site, application and number, in shape (3, n)."""
        return to_read_only(unpack_id_numbers(self.key).astype(np.uint16)).view(NumberArray)

    @cached_property
    def exercise(self) -> Array:
        """The exercise id."""
        return to_read_only(extract_exercise(self.key).astype(np.uint8))

    @cached_property
    def local(self) -> Array:
        """Whether this node owns each entity."""
        return to_read_only(self._gather(lambda table, rows: np.full(len(table.key[rows]), table.local)))

    @cached_property
    def force(self) -> Array:
        """The `Force` numbers. Like `kind`, `domain` and `damage`, they can be compared with a name."""
        return to_read_only(self._get_state_byte(FORCE)).view(ForceArray)

    @cached_property
    def kind(self) -> Array:
        """The `Kind` numbers."""
        return to_read_only(self._get_state_byte(ENTITY_TYPE)).view(KindArray)

    @cached_property
    def domain(self) -> Array:
        """The `Domain` numbers, which are 0 for munitions and supplies."""
        return to_read_only(to_operating_domain(self.kind, self._get_state_byte(ENTITY_TYPE + 1))).view(DomainArray)

    @cached_property
    def damage(self) -> Array:
        """The `Damage` numbers."""
        return to_read_only(extract_damage_bits(self._get_state_byte(APPEARANCE_LOW_BYTE))).view(DamageArray)

    @cached_property
    def appearance(self) -> Array:
        """The 32-bit appearance field."""
        return to_read_only(self._get_state_field("appearance").astype(np.uint32))

    @cached_property
    def capabilities(self) -> Array:
        """The 32-bit capabilities field."""
        return to_read_only(self._get_state_field("capabilities").astype(np.uint32))

    @cached_property
    def type(self) -> Array:
        """The seven numbers of the entity type, in shape (7, n)."""
        return to_read_only(unpack_type_numbers(self._get_state_field("entity_type"))).view(NumberArray)

    @cached_property
    def alt_type(self) -> Array:
        """The seven numbers of the alternative entity type, in shape (7, n)."""
        return to_read_only(unpack_type_numbers(self._get_state_field("alt_type"))).view(NumberArray)

    @cached_property
    def marking(self) -> list[str]:
        """The markings, as a list of strings. Comparing it with one string gives a mask."""
        return MarkingList(map(decode_marking, self._get_state_field("marking").tolist()))

    @cached_property
    def location_ecef_m(self) -> Floats:
        """The location in earth-centred, earth-fixed axes."""
        return self._show_held_values("location_ecef_m", self._gather_locations())

    @cached_property
    def velocity_ecef_mps(self) -> Floats:
        """The velocity in earth-centred, earth-fixed axes."""
        return self._show_held_values("velocity_ecef_mps", self._gather_velocities())

    @cached_property
    def orientation_ecef_rad(self) -> Floats:
        """The DIS Euler angles psi, theta and phi."""
        return self._show_held_values("orientation_ecef_rad", rotations.to_euler(self.attitude))

    @cached_property
    def attitude(self) -> Floats:
        """The quaternion (w, x, y, z) that takes body axes to earth-centred ones."""
        return to_read_only(self._gather(lambda table, rows: table.get_attitudes(rows)))

    @cached_property
    def geodetic(self) -> Floats:
        """The latitude, longitude and ellipsoidal height of `location_ecef_m`."""
        return _call_kernel(reading.compute_geodetic_positions, 3, self.location_ecef_m)

    @cached_property
    def ned_frame(self) -> Floats:
        """The quaternion that takes north, east and down axes to earth-centred ones."""
        return _call_kernel(reading.compute_ned_frames, 4, self.geodetic)

    @cached_property
    def local_angles_deg(self) -> Floats:
        """The heading, pitch and roll of `attitude`."""
        return _call_kernel(reading.compute_local_angles, 3, self.geodetic, self.attitude)

    @cached_property
    def velocity_ned_mps(self) -> Floats:
        """The velocity in north, east and down axes."""
        velocities = _call_kernel(reading.compute_ned_velocities, 3, self.geodetic, self.velocity_ecef_mps)
        return self._show_held_values("velocity_ned_mps", velocities)

    @cached_property
    def lat_deg(self) -> Floats:
        """The WGS 84 latitude."""
        return self._show_held_values("lat_deg", self.geodetic[0])

    @cached_property
    def lon_deg(self) -> Floats:
        """The WGS 84 longitude."""
        return self._show_held_values("lon_deg", self.geodetic[1])

    @cached_property
    def alt_m(self) -> Floats:
        """The height above the ellipsoid."""
        return self._show_held_values("alt_m", self.geodetic[2])

    @cached_property
    def alt_msl_m(self) -> Floats:
        """The height above mean sea level."""
        return self._show_held_values("alt_msl_m", self.compute_alt_msl_m(self.geodetic))

    @cached_property
    def heading_deg(self) -> Floats:
        """The heading, from 0 to 360."""
        return self._show_held_values("heading_deg", self.local_angles_deg[0])

    @cached_property
    def pitch_deg(self) -> Floats:
        """The pitch, positive with the nose up."""
        return self._show_held_values("pitch_deg", self.local_angles_deg[1])

    @cached_property
    def roll_deg(self) -> Floats:
        """The roll, positive with the right side down."""
        return self._show_held_values("roll_deg", self.local_angles_deg[2])

    @cached_property
    def speed_mps(self) -> Floats:
        """The horizontal speed over the ground."""
        return self._show_held_values("speed_mps", np.hypot(self.velocity_ned_mps[0], self.velocity_ned_mps[1]))

    @cached_property
    def climb_mps(self) -> Floats:
        """The vertical speed, positive up."""
        return self._show_held_values("climb_mps", 0 - self.velocity_ned_mps[2])

    def compute_alt_msl_m(self, geodetic: Floats) -> Floats:
        """Return the heights above this world's sea level of the positions `geodetic`."""
        table, _ = self._selections[0]
        lat_deg, lon_deg, alt_m = geodetic
        alt_msl_m: Floats = alt_m - table.sea_level(lat_deg, lon_deg)
        return alt_msl_m

    def compute_relative(self, observer: Entity | ArrayLike) -> RelativeGeometry:
        """Return the range, bearing, elevation and closure of each entity from `observer`.

        `observer` is an entity, or an ECEF location at rest in shape (3,). Raises TypeError or ValueError otherwise.
        """
        self._check_current()
        return compute_relative_geometry(self._selections, observer)

    def get_pose(self) -> Pose:
        """Return the poses extrapolated to now, even for attributes that read as they were last set."""
        return Pose(self._gather_locations(), self._gather_velocities(), self.attitude)

    def _gather_locations(self) -> Floats:
        return self._gather(lambda table, rows: table.get_locations(rows))

    def _gather_velocities(self) -> Floats:
        return self._gather(lambda table, rows: table.compute_velocity(rows))


def _call_kernel(compute: Callable[..., None], width: int, *inputs: Floats) -> Floats:
    """Return the array of shape (`width`, n) that the kernel `compute` fills from `inputs`."""
    result = np.empty((width, inputs[0].shape[1]))
    compute(*inputs, result)
    return to_read_only(result)
