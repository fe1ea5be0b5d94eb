"""An entity, and the three components that every entity has. Each is a small handle on the entity's row."""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Generic, TypeVar, Unpack

import esper
import numpy as np

from ...protocol import EntityId, VariableParameter
from ...protocol.appearance import FROZEN, extract_damage_bits
from ...protocol.appearance_names import decode_appearance, update_appearance
from ...protocol.arrays import Floats
from ...protocol.bulk.keys import unpack_entity_id
from ...protocol.enums import Damage, Domain, Force, Kind, to_operating_domain
from ...protocol.part_names import read_part, update_part
from ...protocol.spatial import rotations
from .motion import fields as bits
from .setters.fields import InfoFields, StateFields, decode_cached_marking, decode_entity_type
from .wire_fields import STATE_SIZE, get_field_span

if TYPE_CHECKING:
    from .columns import Columns
    from .entity_table import EntityTable
    from .local import LocalEntities

T = TypeVar("T")
Vector = tuple[float, float, float]

NO_COMPONENTS: Mapping[type, Any] = {}
_UINT32 = struct.Struct(">I")
_APPEARANCE_OFFSET, _ = get_field_span("appearance")
_DOMAINS = Domain.list_by_number()
_DAMAGE_LEVELS = Damage.list_by_number()
_decode_cached_appearance = lru_cache(maxsize=1024)(decode_appearance)


class EntityGoneError(LookupError):
    """An entity, or one of its components, was used after the entity left the world."""


class Entity:
    """A handle on one local or remote entity, which follows it when its row changes.

    `entity[State]` returns a component, or raises KeyError, and `State in entity` tests for one. Once the entity has
    left the world only `id`, `key`, `exercise`, `local` and `alive` can be read; the rest raises `EntityGoneError`.

    Attributes:
        key: The exercise, site, application and entity number, in 16 bits each.
        esper_id: The entity's number in esper's functions.

    `table`, `row`, `components` and `require_alive` are internal to the store and the core systems.
    """

    __slots__ = ("_id", "components", "esper_id", "key", "row", "table")

    def __init__(self, table: EntityTable, row: int, key: int) -> None:
        self.table = table
        self.row = row
        self.key = key
        self.esper_id = 0
        self._id: EntityId | None = None
        self.components: Mapping[type, Any] = NO_COMPONENTS

    def __repr__(self) -> str:
        return f"<Entity {self.id}>"

    def __getitem__(self, kind: type[T]) -> T:
        component = self.get(kind)
        if component is None:
            if self.table.context.discarded:
                raise EntityGoneError(f"entity {self.id} has gone with its node; keep the Node in a variable")
            raise KeyError(f"entity {self.id} has no {kind.__name__}")
        return component

    def __contains__(self, kind: type) -> bool:
        return self.get(kind) is not None

    @property
    def id(self) -> EntityId:
        """The DIS entity id: site, application and number."""
        if self._id is None:
            self._id = unpack_entity_id(self.key)
        return self._id

    @property
    def exercise(self) -> int:
        """The id of the exercise that the entity is in."""
        return self.key >> 48

    @property
    def local(self) -> bool:
        """Whether this node owns the entity."""
        return self.table.local

    @property
    def alive(self) -> bool:
        """Whether the entity is still in the world."""
        return self.row >= 0

    def get(self, kind: type[T]) -> T | None:
        """Return the component of type `kind`, or None if the entity has none."""
        if self.require_alive().context.discarded:
            return None
        return self.components.get(kind)

    def add(self, *components: object) -> None:
        """Add `components`, which may be any objects. Each replaces an existing component of its type."""
        context = self.require_alive().context
        with context.lock_for_change(), context:
            for component in components:
                esper.add_component(self.esper_id, component)

    def discard(self, kind: type) -> None:
        """Remove the component of type `kind`, if the entity has one."""
        context = self.require_alive().context
        with context.lock_for_change(), context:
            esper.try_remove_component(self.esper_id, kind)

    def remove(self) -> None:
        """Remove a local entity; the next frame sends its deactivation. Raises PermissionError if it is remote."""
        self.require_local().deactivate_entity(self)

    def get_row(self) -> int:
        """Return the entity's row in `world.local` or `world.remote`, valid until an entity joins or leaves."""
        self.require_alive()
        return self.row

    def columns(self) -> Columns:
        """Return the entity's state as arrays of one row."""
        return self.require_alive().columns(slice(self.row, self.row + 1))

    def get_location(self) -> Floats:
        """Return a copy of the ECEF location in metres, in shape (3,), as its table's `get_locations` gives it."""
        return self.require_alive().pose[:3, self.row].copy()

    def get_appearance(self) -> int:
        """Return the appearance field. This is faster than `entity[EntityInfo].appearance`."""
        data = self.require_alive().state_data
        appearance: int = _UINT32.unpack_from(data, self.row * STATE_SIZE + _APPEARANCE_OFFSET)[0]
        return appearance

    def get_parts(self) -> list[VariableParameter]:
        """Return the same records as `State.parts` without copying them, so they must not be modified."""
        return self.require_alive().compute_parts(self.row)

    def require_local(self) -> LocalEntities:
        """Return the entity's table. Raises PermissionError if it is remote, and EntityGoneError if it has left."""
        if self.row < 0 or not self.table.local:
            self.require_alive()
            raise PermissionError(f"entity {self.id} belongs to another node, so it cannot be changed here")
        return self.table  # type: ignore[return-value]

    def require_alive(self) -> EntityTable:
        """Return the entity's table. Raises EntityGoneError if it has left."""
        if self.row < 0:
            raise EntityGoneError(f"entity {self.id} has left the world")
        return self.table


class _Handle:
    __slots__ = ("entity",)

    def __init__(self, entity: Entity) -> None:
        self.entity = entity

    def __repr__(self) -> str:
        if not self.entity.alive:
            return f"<{type(self).__name__} of {self.entity.id}, which has left>"
        names = (name for name, value in vars(type(self)).items() if isinstance(value, _Attribute))
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"


class _Attribute(property, Generic[T]):
    """An attribute of a handle. Assigning to it is the same as calling `set`."""

    def __init__(self, name: str, read_value: Callable[[_Handle], T]) -> None:
        super().__init__(read_value, lambda handle, value: handle.set(**{name: value}))

    if TYPE_CHECKING:

        def __get__(self, handle: Any, owner: object = None) -> T: ...  # type: ignore[override]


def _declare_motion_attribute(name: str) -> _Attribute[Any]:
    """Return the attribute of `State` that reads the motion field `name`."""
    field = bits.FIELD_BITS[name]
    slots = bits.get_slots(field)
    index = slots[0] % 3 if len(slots) == 1 else slice(None)

    def read_pose_value(handle: _Handle) -> Any:
        entity = handle.entity
        if entity.row < 0:
            entity.require_alive()
        return entity.table.read_field(entity.row, field)[index]

    def read_velocity_value(handle: _Handle) -> Any:
        entity = handle.entity
        return entity.require_alive().read_velocity_field(entity.row, field)[index]

    return _Attribute(name, read_velocity_value if field & bits.VELOCITY_FIELDS else read_pose_value)


def _declare_wire_attribute(name: str, layout: str, convert: Callable[..., T], wire_name: str = "") -> _Attribute[T]:
    """Return an attribute that unpacks the `struct` format `layout` from a field of the last Entity State."""
    offset, _ = get_field_span(wire_name or name)
    unpack_from = struct.Struct(f">{layout}").unpack_from

    def read_value(handle: _Handle) -> T:
        entity = handle.entity
        if entity.row < 0:
            entity.require_alive()
        return convert(unpack_from(entity.table.state_data, entity.row * STATE_SIZE + offset)[0])

    return _Attribute(name, read_value)


def _declare_wire_vector(name: str, layout: str) -> _Attribute[Vector]:
    """Return an attribute that unpacks three numbers of the `struct` format `layout` from the last Entity State."""
    offset, _ = get_field_span(name)
    unpack_from = struct.Struct(f">3{layout}").unpack_from

    def read_vector(handle: _Handle) -> Vector:
        entity = handle.entity
        return unpack_from(entity.require_alive().state_data, entity.row * STATE_SIZE + offset)

    return _Attribute(name, read_vector)


def _to_vector(x: float, y: float, z: float) -> Vector:
    return x, y, z


def _to_domain(type_bytes: bytes) -> Domain:
    kind, domain = type_bytes
    number: int = to_operating_domain(kind, domain)
    return _DOMAINS[number]


def _to_damage(appearance: int) -> Damage:
    level: int = extract_damage_bits(appearance)
    return _DAMAGE_LEVELS[level]


class State(_Handle):
    """An entity's position, attitude and motion: true for a local one, dead-reckoned and converged for a remote one.

    Assigning an attribute is the same as calling `set` with it. An attribute that is set repeatedly reads as last set.

    Attributes:
        lat_deg: The WGS 84 latitude, positive north.
        lon_deg: The WGS 84 longitude, positive east.
        alt_m: The height above the ellipsoid.
        alt_msl_m: The height above mean sea level.
        heading_deg: The heading, clockwise from true north.
        pitch_deg: The pitch above the local horizontal, positive nose up.
        roll_deg: The roll, positive right side down.
        speed_mps: The horizontal speed over the ground.
        climb_mps: The vertical speed, positive up.
        location_ecef_m: The location in earth-centred, earth-fixed (ECEF) axes.
        velocity_ecef_mps: The velocity in ECEF axes.
        velocity_ned_mps: The velocity in north, east and down axes.
        orientation_ecef_rad: The DIS Euler angles psi, theta and phi.
    """

    __slots__ = ()

    lat_deg: _Attribute[float] = _declare_motion_attribute("lat_deg")
    lon_deg: _Attribute[float] = _declare_motion_attribute("lon_deg")
    alt_m: _Attribute[float] = _declare_motion_attribute("alt_m")
    alt_msl_m: _Attribute[float] = _declare_motion_attribute("alt_msl_m")
    heading_deg: _Attribute[float] = _declare_motion_attribute("heading_deg")
    pitch_deg: _Attribute[float] = _declare_motion_attribute("pitch_deg")
    roll_deg: _Attribute[float] = _declare_motion_attribute("roll_deg")
    speed_mps: _Attribute[float] = _declare_motion_attribute("speed_mps")
    climb_mps: _Attribute[float] = _declare_motion_attribute("climb_mps")
    location_ecef_m: _Attribute[Vector] = _declare_motion_attribute("location_ecef_m")
    velocity_ecef_mps: _Attribute[Vector] = _declare_motion_attribute("velocity_ecef_mps")
    velocity_ned_mps: _Attribute[Vector] = _declare_motion_attribute("velocity_ned_mps")
    orientation_ecef_rad: _Attribute[Vector] = _declare_motion_attribute("orientation_ecef_rad")

    @property
    def parts(self) -> list[VariableParameter]:
        """A copy of the articulated and attached parts, extrapolated to now. Assign the list after changing it.

        The node fills in `change_count`: it starts at 0, and increases by one in each PDU that has a new value.
        `AttachedPart.detached` exists only in DIS version 7; earlier versions have `change_count` in that byte.
        """
        return list(map(copy, self.entity.get_parts()))

    @parts.setter
    def parts(self, parts: Sequence[VariableParameter]) -> None:
        self.set(parts=parts)

    def get_part(self, part: str | int) -> dict[str, float]:
        """Return the metrics of an articulated part by name, extrapolated to now; none if the entity lacks the part.

        `part` is as for `set_part`. Raises ValueError, which lists the valid names, if it is unknown.
        """
        return read_part(self.entity.get_parts(), part)

    def set_part(self, part: str | int, *, attached_to: str | int | None = None, **metrics: float) -> None:
        """Set metrics of an articulated part of a local entity, adding it if needed. Other metrics and parts are kept.

        Args:
            part: A SISO name such as "landing gear" or "primary turret 1", or the number of a part class.
            attached_to: The part that carries this one. By default a new part is attached to the entity itself.
            metrics: `position` as a fraction of the travel; `extension`, `x`, `y` and `z` in metres; `azimuth`,
                `elevation` and `rotation` in radians; and the rate per second of each, such as `azimuth_rate`.

        Raises:
            ValueError: if a name is unknown, or a value is not a finite number.
            PermissionError: if the entity is remote.
        """
        table = self.entity.require_local()
        parts = update_part(self.entity.get_parts(), part, metrics, attached_to)
        if any(value for name, value in read_part(parts, part).items() if name.endswith("_rate")):
            self.set(parts=parts)
        else:
            table.set_stationary_parts(self.entity, parts)

    def set(self, **fields: Unpack[StateFields]) -> None:
        """Set attributes of a local entity. Omitted ones are kept, and omitted rates are estimated from repeated sets.

        Values that are set once:

        - `speed_mps` or `climb_mps`: the entity keeps its heading, speed and climb rate over the curved earth. A
          negative speed is astern. Within 0.1° of a pole it moves straight, and so crosses the pole.
        - `velocity_ned_mps`: it keeps that velocity. This leaves the attitude, and a new heading does not turn it.
        - `acceleration_ecef_mps2` is kept until positions, speeds or velocities are set repeatedly.
        - `angular_velocity_radps` is kept about each body axis, until that axis's angle is set repeatedly.
        - A height keeps its kind, `alt_m` or `alt_msl_m`, as the entity moves; `location_ecef_m` counts as `alt_m`. On
          a course `alt_msl_m` holds to within 0.1 m, and `climb_mps` excludes the slope of the geoid.
        - An aircraft with `Controls` turns to a new heading, and a new position or speed restarts its flight.

        Values that are set repeatedly:

        - A position or attitude gets estimated rates, until the sets stop. Values that are over 2.5 s apart are jumps,
          unless the frames are as far apart.
        - Values that change in steps, because they are rounded or come from a model at another rate of 2 Hz or more,
          are filtered before they are sent. Coarser steps are smoothed over a longer time.
        - With only `lat_deg` and `lon_deg`, the entity keeps its height or its previous climb rate. With only a height,
          it keeps its course and gets an estimated climb rate.
        - A constant `heading_deg` follows that rhumb line, which ends at a pole. `heading_deg += turn` crosses one.
        - The attribute reads as last set, while `World.near`, snapshots and the network see it extrapolated. Other
          forms of the same quantity, such as `orientation_ecef_rad` for a heading, also read extrapolated.

        Args:
            fields: The attributes of `State`, `acceleration_ecef_mps2`, and `angular_velocity_radps` in body axes.

        Raises:
            TypeError: if a keyword is unknown, or conflicts with another, as `lat_deg` does with `location_ecef_m`.
            ValueError: if a value is out of range or has the wrong shape.
            PermissionError: if the entity is remote.
        """
        self.entity.require_local().set_entity(self.entity, fields)


class EntityInfo(_Handle):
    """An entity's identity and appearance. Assigning an attribute is the same as calling `set` with it.

    Attributes:
        marking: The name, of up to 11 ASCII characters.
        type: The `EntityType`. It can also be set to seven dotted numbers or a SISO name.
        alt_type: The alternative type (guise) that other forces see, in the same forms.
        kind: The `Kind` of `type`; read-only.
        domain: The `Domain` of `type`; read-only.
        force: The `Force`. It can also be set to a number, or to a name such as "opposing".
        damage: The `Damage` level in `appearance`. Setting it, to a number or a name too, writes only those two bits.
        appearance: The 32-bit appearance field of the Entity State PDU.
        capabilities: The 32-bit capabilities field.
    """

    __slots__ = ()

    marking = _declare_wire_attribute("marking", "12s", decode_cached_marking)
    type = _declare_wire_attribute("type", "8s", decode_entity_type, "entity_type")
    alt_type = _declare_wire_attribute("alt_type", "8s", decode_entity_type)
    kind = _declare_wire_attribute("kind", "B", Kind.list_by_number().__getitem__, "entity_type")
    domain = _declare_wire_attribute("domain", "2s", _to_domain, "entity_type")
    force = _declare_wire_attribute("force", "B", Force.list_by_number().__getitem__)
    damage = _declare_wire_attribute("damage", "I", _to_damage, "appearance")
    appearance = _declare_wire_attribute("appearance", "I", int)
    capabilities = _declare_wire_attribute("capabilities", "I", int)

    @property
    def id(self) -> EntityId:
        """The DIS entity id: site, application and number."""
        entity = self.entity
        if entity.row < 0:
            entity.require_alive()
        return entity.id

    @property
    def exercise(self) -> int:
        """The id of the exercise that the entity is in."""
        self.entity.require_alive()
        return self.entity.exercise

    @property
    def local(self) -> bool:
        """Whether this node owns the entity."""
        return self.entity.require_alive().local

    @property
    def frozen(self) -> bool:
        """Whether the frozen bit (21) of `appearance` is set."""
        return bool(self.appearance & FROZEN)

    def get_appearance(self) -> dict[str, int]:
        """Return every SISO appearance field of the entity's kind and domain, by the names of `set_appearance`.

        A flag is a bool. Any other value is an enum member, which equals both its number and its label.
        """
        return _decode_cached_appearance(self.type, self.appearance).copy()

    def set_appearance(self, **fields: int | str) -> None:
        """Set SISO appearance fields of a local entity, such as `afterburner_on=True`. The other bits are kept.

        Raises:
            ValueError: if the entity's kind and domain have no such field or value. The message lists the valid ones.
            PermissionError: if the entity is remote.
        """
        self.entity.require_local()
        self.set(appearance=update_appearance(self.type, self.appearance, fields))

    def set(self, **fields: Unpack[InfoFields]) -> None:
        """Set attributes of a local entity; the next frame sends the change.

        Writing `appearance` or `damage` cannot end a Stop/Freeze, or reduce the damage from a hit or from `set_damage`,
        with its smoke, flames and immobility. Damage bits that the caller wrote can be cleared.

        Raises:
            TypeError: if a keyword is unknown.
            ValueError: if a value is out of range, or a name is unknown.
            PermissionError: if the entity is remote.
        """
        self.entity.require_local().set_entity(self.entity, fields)


class DeadReckonData(_Handle):
    """The motion fields of an entity's last Entity State, received or sent, from which every node predicts it.

    Attributes:
        algorithm: The dead-reckoning algorithm, from 0 to 9.
        location_ecef_m: The location at `time`.
        orientation_ecef_rad: The DIS Euler angles at `time`.
        velocity_mps: In ECEF axes for algorithms 2 to 5, and in body axes for 6 to 9.
        acceleration_mps2: In the same axes as the velocity.
        angular_velocity_radps: In body axes.
    """

    __slots__ = ()

    algorithm = _declare_wire_attribute("algorithm", "B", int)
    location_ecef_m = _declare_wire_vector("location_ecef_m", "d")
    velocity_mps = _declare_wire_vector("velocity_mps", "f")
    acceleration_mps2 = _declare_wire_vector("acceleration_mps2", "f")
    orientation_ecef_rad = _declare_wire_vector("orientation_ecef_rad", "f")
    angular_velocity_radps = _declare_wire_vector("angular_velocity_radps", "f")

    @property
    def time(self) -> float:
        """The time at which the last Entity State was valid, in seconds on the node's clock."""
        return float(self.entity.require_alive().dr_epoch[self.entity.row])

    @property
    def predicted_ecef_m(self) -> Vector:
        """The location that dead reckoning alone gives now, without convergence."""
        table = self.entity.require_alive()
        return _to_vector(*table.predict_locations(np.array([self.entity.row]), table.now)[:, 0].tolist())

    @property
    def predicted_orientation_ecef_rad(self) -> Vector:
        """The DIS Euler angles that dead reckoning alone gives now, without convergence."""
        return _to_vector(*rotations.to_euler(self.predict_attitude()).tolist())

    def predict_attitude(self) -> Floats:
        """Return the quaternion (w, x, y, z) from body axes to ECEF that dead reckoning alone gives now."""
        table = self.entity.require_alive()
        return table.predict_attitudes(np.array([self.entity.row]), table.now)[:, 0]

    def set(self, *, algorithm: int | None) -> None:
        """Set the dead-reckoning algorithm of a local entity, or with None let the node choose it for each PDU."""
        self.entity.require_local().set_entity(self.entity, {"algorithm": algorithm})
