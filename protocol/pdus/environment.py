"""The synthetic environment family: processes, grids and objects."""

from typing import Annotated, ClassVar

from msgspec import field

from ..wire import (
    F32,
    F64,
    NO_ADDRESS,
    NO_ID,
    NO_TYPE,
    U8,
    U16,
    U32,
    ZERO,
    Align,
    Before,
    Count,
    EntityId,
    EntityType,
    Identifier,
    Inferred,
    Labels,
    Location,
    Pad,
    Pdu,
    Record,
    SimulationAddress,
    Tag,
    Vector3,
    empty,
)
from .common import Clock, Force
from .environment_records import EnvironmentRecord, is_prefix_omitted

_Metres = Annotated[F32, Before(7, U16)]


class EnvironmentalProcessPdu(Pdu):
    """Reports the state and geometry of an environmental effect, such as smoke.

    `environment_status`: bit 0 last, bit 1 active.

    `lengths_omit_prefix` is true for senders whose record lengths exclude each record's first 8 bytes.
    """

    pdu_type = 41
    family = 9
    since = 6
    process_id: EntityId = NO_ID
    environment_type: EntityType = NO_TYPE
    model: Annotated[U8, Labels("EnvironmentalProcessModelType")] = 0
    environment_status: U8 = 0
    _count: ClassVar = Count("records", U16)
    sequence: U16 = 0
    lengths_omit_prefix: Annotated[bool, Inferred(is_prefix_omitted)] = False
    records: list[EnvironmentRecord] = empty()


class _Axis(Record):
    initial: F64 = 0.0
    final: F64 = 0.0
    domain_points: U16 = 0
    interleaf: U8 = 0
    _tag: ClassVar[Tag]


class FixedAxis(_Axis):
    """A grid axis with evenly spaced points."""

    _tag = Tag(U8, 0)
    points: U16 = 0
    initial_index: U16 = 0


class VariableAxis(_Axis):
    """A grid axis with listed points."""

    _tag = Tag(U8, 1)
    _count: ClassVar = Count("values", U16)
    initial_index: U16 = 0
    scale: F64 = 0.0
    offset: F64 = 0.0
    values: list[U16] = empty()
    _align: ClassVar = Align(8)


class _Grid(Record):
    sample_type: Annotated[U16, Labels("GriddedDataSampleType")] = 0
    _tag: ClassVar[Tag]


class ByteGrid(_Grid):
    """Grid values as bytes (data representation 0)."""

    _tag = Tag(U16, 0)
    _count: ClassVar = Count("data", U16)
    data: bytes = b""
    _align: ClassVar = Align(2)


class ScaledGrid(_Grid):
    """Grid values as 16-bit integers with a scale and an offset (data representation 1)."""

    _tag = Tag(U16, 1)
    scale: F32 = 0.0
    offset: F32 = 0.0
    _count: ClassVar = Count("values", U16)
    values: list[U16] = empty()
    _align: ClassVar = Align(4)


class FloatGrid(_Grid):
    """Grid values as 32-bit floats (data representation 2)."""

    _tag = Tag(U16, 2)
    _count: ClassVar = Count("values", U16)
    _pad: ClassVar = Pad(2)
    values: list[F32] = empty()


class GriddedDataPdu(Pdu):
    """Carries environmental data sampled on a grid.

    An axis or grid of another kind has no known size, so a PDU that holds one is read as `Unknown`.
    """

    pdu_type = 42
    family = 9
    since = 6
    simulation_id: EntityId = NO_ID
    field_number: U16 = 0
    pdu_number: U16 = 0
    pdu_total: U16 = 0
    coordinate_system: Annotated[U16, Labels("GriddedDataCoordinateSystem")] = 0
    _axes: ClassVar = Count("axes", U8)
    constant_grid: Annotated[U8, Labels("GriddedDataConstantGrid")] = 0
    environment_type: EntityType = NO_TYPE
    orientation_rad: Vector3 = ZERO
    sample_time: Clock = field(default_factory=Clock)
    total_values: U32 = 0
    _dimension: ClassVar = Count("grids", U8)
    _pad: ClassVar = Pad(3)
    axes: list[FixedAxis | VariableAxis] = empty()
    grids: list[FloatGrid | ScaledGrid | ByteGrid] = empty()


class ObjectType(Identifier, frozen=True):
    """The type of a point, linear or areal environment object."""

    separator = "."
    domain: U8 = 0
    kind: U8 = 0
    category: U8 = 0
    subcategory: U8 = 0


_NO_OBJECT_TYPE = ObjectType()


class _ObjectState(Pdu):
    """The base class of the object state PDUs.

    `modifications`: bit 0 location, bit 1 orientation.
    """

    family = 9
    since = 6
    object_id: EntityId = NO_ID
    referenced_id: EntityId = NO_ID
    update_number: U16 = 0
    force: Force = 0


class PointObjectStatePdu(_ObjectState):
    """Reports the state of an environment object at one point."""

    pdu_type = 43
    modifications: U8 = 0
    object_type: ObjectType = _NO_OBJECT_TYPE
    location_ecef_m: Location = ZERO
    orientation_ecef_rad: Vector3 = ZERO
    specific_appearance: U32 = 0
    general_appearance: U16 = 0
    _pad1: ClassVar = Pad(2)
    requesting_address: SimulationAddress = NO_ADDRESS
    receiving_address: SimulationAddress = NO_ADDRESS
    _pad2: ClassVar = Pad(4)


class LinearSegment(Record):
    """One segment of a linear environment object.

    Before version 7 the four sizes are whole metres.
    """

    number: U8 = 0
    modifications: U8 = 0
    general_appearance: U16 = 0
    specific_appearance: U32 = 0
    location_ecef_m: Location = ZERO
    orientation_ecef_rad: Vector3 = ZERO
    length_m: _Metres = 0.0
    width_m: _Metres = 0.0
    height_m: _Metres = 0.0
    depth_m: _Metres = 0.0
    _pad: ClassVar = Pad(4)


class LinearObjectStatePdu(_ObjectState):
    """Reports the state of an environment object made of line segments."""

    pdu_type = 44
    ambiguous_layout_versions = (6, 7)
    _count: ClassVar = Count("segments", U8)
    requesting_address: SimulationAddress = NO_ADDRESS
    receiving_address: SimulationAddress = NO_ADDRESS
    object_type: ObjectType = _NO_OBJECT_TYPE
    segments: list[LinearSegment] = empty()


class ArealObjectStatePdu(_ObjectState):
    """Reports the state of an environment object that covers a polygon."""

    pdu_type = 45
    modifications: U8 = 0
    object_type: ObjectType = _NO_OBJECT_TYPE
    specific_appearance: U32 = 0
    general_appearance: U16 = 0
    _count: ClassVar = Count("points_ecef_m", U16)
    requesting_address: SimulationAddress = NO_ADDRESS
    receiving_address: SimulationAddress = NO_ADDRESS
    points_ecef_m: list[Location] = empty()
