"""The minefield family."""

from typing import Annotated, ClassVar

from ..wire import (
    F32,
    NO_ID,
    NO_TYPE,
    U8,
    U16,
    U32,
    ZERO,
    Align,
    Count,
    EntityId,
    EntityType,
    Flags,
    Items,
    Location,
    Pad,
    Pdu,
    Vector2,
    Vector3,
    When,
    empty,
)
from .common import Clock, Force

_ONE_PER_MINE = Items(lambda locations_m: len(locations_m))


class _Minefield(Pdu):
    family = 8
    since = 6
    minefield_id: EntityId = NO_ID


class MinefieldStatePdu(_Minefield):
    """Reports a minefield's location, perimeter and mine types."""

    pdu_type = 37
    sequence: U16 = 0
    force: Force = 0
    _points: ClassVar = Count("perimeter_m", U8)
    minefield_type: EntityType = NO_TYPE
    _types: ClassVar = Count("mine_types", U16)
    location_ecef_m: Location = ZERO
    orientation_ecef_rad: Vector3 = ZERO
    appearance: U16 = 0
    protocol_mode: U16 = 0
    perimeter_m: list[Vector2] = empty()
    mine_types: list[EntityType] = empty()


class MinefieldQueryPdu(_Minefield):
    """Requests data about the mines in an area of a minefield."""

    pdu_type = 38
    requesting_id: EntityId = NO_ID
    request_id: U8 = 0
    _points: ClassVar = Count("perimeter_m", U8)
    _pad: ClassVar = Pad(1)
    _sensors: ClassVar = Count("sensor_types", U8)
    data_filter: U32 = 0
    mine_type: EntityType = NO_TYPE
    perimeter_m: list[Vector2] = empty()
    sensor_types: list[U16] = empty()
    _align: ClassVar = Align(4)


class MinefieldDataPdu(_Minefield):
    """Carries the locations and properties of individual mines.

    Each property is a list with one item per mine. The data filter is computed from which lists are not None.
    """

    pdu_type = 39
    requesting_id: EntityId = NO_ID
    sequence: U16 = 0
    request_id: U8 = 0
    pdu_number: U8 = 0
    pdu_total: U8 = 0
    _mines: ClassVar = Count("locations_m", U8)
    _sensors: ClassVar = Count("sensor_types", U8)
    _pad: ClassVar = Pad(1)
    _data_filter: ClassVar = Flags(U32)
    mine_type: EntityType = NO_TYPE
    sensor_types: list[U16] = empty()
    _align1: ClassVar = Align(4)
    locations_m: list[Vector3] = empty()
    ground_depths_m: Annotated[list[F32] | None, When(0), _ONE_PER_MINE] = None
    water_depths_m: Annotated[list[F32] | None, When(1), _ONE_PER_MINE] = None
    snow_depths_m: Annotated[list[F32] | None, When(2), _ONE_PER_MINE] = None
    orientations_rad: Annotated[list[Vector3] | None, When(3), _ONE_PER_MINE] = None
    thermal_contrasts: Annotated[list[F32] | None, When(4), _ONE_PER_MINE] = None
    reflectances: Annotated[list[F32] | None, When(5), _ONE_PER_MINE] = None
    emplacement_times: Annotated[list[Clock] | None, When(6), _ONE_PER_MINE] = None
    mine_numbers: Annotated[list[U16], _ONE_PER_MINE] = empty()
    fusings: Annotated[list[U16] | None, When(8), _ONE_PER_MINE] = None
    detection_coefficients: Annotated[
        list[U8] | None, When(9), Items(lambda locations_m, sensor_types: len(locations_m) * len(sensor_types))
    ] = None
    paint_schemes: Annotated[list[U8] | None, When(10), _ONE_PER_MINE] = None
    _align2: ClassVar = Align(4)
    wire_counts: Annotated[list[U8] | None, When(7), _ONE_PER_MINE] = None
    _align3: ClassVar = Align(4)
    vertex_counts: Annotated[list[U8] | None, When(7), Items(lambda wire_counts: sum(wire_counts))] = None
    _align4: ClassVar = Align(4)
    vertices_m: Annotated[list[Vector3] | None, When(7), Items(lambda vertex_counts: sum(vertex_counts))] = None


class MinefieldResponseNackPdu(_Minefield):
    """Requests the retransmission of missing Minefield Data PDUs."""

    pdu_type = 40
    requesting_id: EntityId = NO_ID
    request_id: U8 = 0
    _count: ClassVar = Count("missing_pdu_numbers", U8)
    missing_pdu_numbers: list[U8] = empty()
    _align: ClassVar = Align(4)
