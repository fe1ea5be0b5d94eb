"""The state and geometry records of an Environmental Process PDU."""

from typing import Annotated, ClassVar

from ..wire import (
    F32,
    NO_TYPE,
    U8,
    U16,
    U32,
    ZERO,
    Align,
    EntityType,
    Labels,
    Length,
    Location,
    Pad,
    Record,
    Subclass,
    Tag,
    Vector3,
)

_PREFIX_SIZE = 8


def is_prefix_omitted(data: bytes, start: int, end: int) -> bool:
    """Return whether the records fill `data[start:end]` only if each length excludes its record's 8-byte prefix."""
    return _find_records_end(data, start, end, 0) != end and _find_records_end(data, start, end, _PREFIX_SIZE) == end


def _find_records_end(data: bytes, start: int, end: int, excluded_size: int) -> int:
    """Return the offset that the records from `start` reach, if each length excludes `excluded_size` bytes."""
    offset = start
    while offset + 6 <= end:
        length_bits = data[offset + 4] * 256 + data[offset + 5]
        record_size = (length_bits + 63) // 64 * 8 + excluded_size
        if not record_size:
            break
        offset += record_size
    return offset


def _get_excluded_size(lengths_omit_prefix: bool) -> int:
    return _PREFIX_SIZE if lengths_omit_prefix else 0


class _SizedRecord(Record):
    """The base class of the environment records of known types.

    Some senders count the prefix for one type and not for another, so a known type is decoded by its own size.
    """

    _tag: ClassVar[Tag]
    _length: ClassVar = Length(U16, bits=1, without=_get_excluded_size, trusted=False)
    index: U8 = 0
    _pad: ClassVar = Pad(1)
    _body: ClassVar = Subclass()
    _align: ClassVar = Align(8)


class _SourceState(_SizedRecord):
    age: U32 = 0
    source_type: EntityType = NO_TYPE


class CombicState(_SourceState):
    """The state of a COMBIC obscurant, such as smoke or dust."""

    _tag = Tag(U32, 0x100)
    sources: U32 = 0
    geometry_index: U16 = 0
    _pad2: ClassVar = Pad(2)
    source_kind: U32 = 0
    barrage_rate: F32 = 0.0
    barrage_duration_s: F32 = 0.0
    crosswind_length_m: F32 = 0.0
    downwind_length_m: F32 = 0.0
    detonation_velocity_mps: Vector3 = ZERO


class FlareState(_SourceState):
    """The state of a flare."""

    _tag = Tag(U32, 0x103)
    intensities: U32 = 0
    sources: U32 = 0
    geometry_index: U16 = 0


class _LocatedGeometry(_SizedRecord):
    """The base class of the geometry records.

    The location is a centre, a line's start, a cone's vertex, a plume's source, or the corner of box 1 or 2.
    """

    location_ecef_m: Location = ZERO


class _MovingGeometry(_LocatedGeometry):
    _shape: ClassVar = Subclass()
    velocity_mps: Vector3 = ZERO
    angular_velocity_radps: Vector3 = ZERO


class BoundingSphere(_LocatedGeometry):
    """A sphere that encloses an environmental process."""

    _tag = Tag(U32, 0x10000)
    radius_m: F32 = 0.0


class Point1(_LocatedGeometry):
    """A static point."""

    _tag = Tag(U32, 0xA0000)


class Point2(_LocatedGeometry):
    """A moving point."""

    _tag = Tag(U32, 0xA000000)
    velocity_mps: Vector3 = ZERO


class Line1(_LocatedGeometry):
    """A static line segment."""

    _tag = Tag(U32, 0xC0000)
    end_ecef_m: Location = ZERO


class Line2(_LocatedGeometry):
    """A line segment whose ends move."""

    _tag = Tag(U32, 0xC000000)
    end_ecef_m: Location = ZERO
    start_velocity_mps: Vector3 = ZERO
    end_velocity_mps: Vector3 = ZERO


class Sphere1(_LocatedGeometry):
    """A static sphere."""

    _tag = Tag(U32, 0xD0000)
    radius_m: F32 = 0.0


class Sphere2(_MovingGeometry):
    """A sphere that moves and changes size."""

    _tag = Tag(U32, 0xD000000)
    radius_m: F32 = 0.0
    radius_rate_mps: F32 = 0.0


class Ellipsoid1(_LocatedGeometry):
    """A static ellipsoid."""

    _tag = Tag(U32, 0x100000)
    sigma_m: Vector3 = ZERO
    orientation_rad: Vector3 = ZERO


class Ellipsoid2(_MovingGeometry):
    """An ellipsoid that moves and changes size."""

    _tag = Tag(U32, 0x10000000)
    sigma_m: Vector3 = ZERO
    sigma_rate_mps: Vector3 = ZERO
    orientation_rad: Vector3 = ZERO


class Cone1(_LocatedGeometry):
    """A static cone."""

    _tag = Tag(U32, 0x300000)
    orientation_rad: Vector3 = ZERO
    height_m: F32 = 0.0
    peak_angle_rad: F32 = 0.0


class Cone2(_LocatedGeometry):
    """A cone that moves and changes size."""

    _tag = Tag(U32, 0x30000000)
    orientation_rad: Vector3 = ZERO
    velocity_mps: Vector3 = ZERO
    angular_velocity_radps: Vector3 = ZERO
    height_m: F32 = 0.0
    height_rate_mps: F32 = 0.0
    peak_angle_rad: F32 = 0.0
    peak_angle_rate_radps: F32 = 0.0


class _StaticBox(_LocatedGeometry):
    lengths_m: Vector3 = ZERO
    orientation_rad: Vector3 = ZERO


class Box1(_StaticBox):
    """A static rectangular volume, located by its corner."""

    _tag = Tag(U32, 0x500000)


class Box2(_MovingGeometry):
    """A rectangular volume that moves and changes size."""

    _tag = Tag(U32, 0x50000000)
    lengths_m: Vector3 = ZERO
    length_rates_mps: Vector3 = ZERO
    orientation_rad: Vector3 = ZERO


class Box3(_StaticBox):
    """A static rectangular volume, located by its centre."""

    _tag = Tag(U32, 0x5000000)


class GaussianPlume(_LocatedGeometry):
    """A Gaussian plume from a continuous source."""

    _tag = Tag(U32, 0x60000000)
    orientation_rad: Vector3 = ZERO
    size_m: Vector3 = ZERO
    size_rate_mps: Vector3 = ZERO
    leading_edge_height_m: F32 = 0.0
    leading_edge_velocity_mps: Vector3 = ZERO


class GaussianPuff(_LocatedGeometry):
    """A Gaussian puff from a single release."""

    _tag = Tag(U32, 0x70000000)
    origin_ecef_m: Location = ZERO
    sigma_m: Vector3 = ZERO
    sigma_rate_mps: Vector3 = ZERO
    orientation_rad: Vector3 = ZERO
    velocity_mps: Vector3 = ZERO
    angular_velocity_radps: Vector3 = ZERO
    centroid_height_m: F32 = 0.0


class RawEnvironmentRecord(Record):
    """An environment record of a type that has no declared layout."""

    record_type: Annotated[U32, Labels("EnvironmentalProcessRecordType")] = 0
    _length: ClassVar = Length(U16, bits=1, without=_get_excluded_size)
    index: U8 = 0
    _pad: ClassVar = Pad(1)
    data: bytes = b""
    _align: ClassVar = Align(8, past_length=True)


EnvironmentRecord = (
    CombicState
    | FlareState
    | BoundingSphere
    | Point1
    | Point2
    | Line1
    | Line2
    | Sphere1
    | Sphere2
    | Ellipsoid1
    | Ellipsoid2
    | Cone1
    | Cone2
    | Box1
    | Box2
    | Box3
    | GaussianPlume
    | GaussianPuff
    | RawEnvironmentRecord
)
