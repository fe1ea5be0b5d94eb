"""The entity management family: aggregates, groups, parts and ownership."""

from typing import Annotated, ClassVar, get_args

from msgspec import field

from ..wire import (
    F64,
    I8,
    I16,
    NO_ID,
    NO_TYPE,
    U8,
    U16,
    U32,
    ZERO,
    Align,
    Chosen,
    Count,
    EntityId,
    EntityType,
    Labels,
    Location,
    MarkingType,
    Pad,
    Pdu,
    Record,
    Share,
    Unset,
    Vector3,
    empty,
)
from ..wire.codec import find_layout_end
from .common import Addressed, Force
from .datums import VariableDatum, WithRecordSets, correct_datum_lengths


class SilentAggregate(Record):
    """A count of subaggregates of one type that send no Aggregate State PDUs."""

    count: U16 = 0
    _pad: ClassVar = Pad(2)
    aggregate_type: EntityType = NO_TYPE


class SilentEntity(Record):
    """A count of an aggregate's entities of one type that send no Entity State PDUs."""

    count: U16 = 0
    _count: ClassVar = Count("appearances", U16)
    entity_type: EntityType = NO_TYPE
    appearances: list[U32] = empty()


class _AggregateFields(Pdu):  # separate, so that the offset of the variable datums can be computed
    aggregate_id: EntityId = NO_ID
    force: Force = 0
    aggregate_state: Annotated[U8, Labels("AggregateStateAggregateState")] = 0
    aggregate_type: EntityType = NO_TYPE
    formation: Annotated[U32, Labels("AggregateStateFormation")] = 0
    marking: Annotated[str, MarkingType(32)] = ""
    dimensions_m: Vector3 = ZERO
    orientation_ecef_rad: Vector3 = ZERO
    centre_ecef_m: Location = ZERO
    velocity_ecef_mps: Vector3 = ZERO
    _aggregates: ClassVar = Count("aggregate_ids", U16)
    _entities: ClassVar = Count("entity_ids", U16)
    _silent_aggregates: ClassVar = Count("silent_aggregates", U16)
    _silent_entities: ClassVar = Count("silent_entities", U16)
    aggregate_ids: list[EntityId] = empty()
    entity_ids: list[EntityId] = empty()
    _align: ClassVar = Align(4)
    silent_aggregates: list[SilentAggregate] = empty()
    silent_entities: list[SilentEntity] = empty()


class AggregateStatePdu(_AggregateFields):
    """Reports the state and members of an aggregate, such as a military unit."""

    pdu_type = 33
    family = 7
    since = 6
    may_exceed_length = True
    _datums: ClassVar = Count("variable_datums", U32)
    variable_datums: list[VariableDatum] = empty()

    @classmethod
    def correct_data_lengths(cls, data: bytes, start: int, end: int) -> bytes | None:
        """Correct datum lengths that include the datum's own header."""
        datums_offset = find_layout_end(_AggregateFields, data, start, end)
        if datums_offset is None:
            return None
        corrected = correct_datum_lengths(data[datums_offset:end])
        if corrected is None:
            return None
        return data[start:datums_offset] + corrected


class _Member(Record):
    """The base class of the member records of an IsGroupOf PDU.

    Angles are in steps of 25 mrad, and an aircraft's speed in steps of 0.1 m/s.
    """

    entity_number: U16 = 0
    offset_m: tuple[I16, I16, I16] = (0, 0, 0)
    appearance: U32 = 0
    orientation: tuple[I8, I8, I8] = (0, 0, 0)


class Turret(Record):
    """The turret and gun angles and rates of a group member."""

    turret_azimuth: I8 = 0
    gun_elevation: I8 = 0
    turret_slew_rate: I8 = 0
    gun_elevation_rate: I8 = 0


class Stores(Record):
    """The fuel, maintenance and ammunition status of a group member.

    For an aircraft, `fuel` is the supplemental fuel.
    """

    fuel: U8 = 0
    maintenance: U8 = 0
    primary_ammunition: U8 = 0
    secondary_ammunition: U8 = 0


class LogisticsVehicle(_Member):
    """A group member that is a ground logistics vehicle."""

    speed: I8 = 0


class GroundVehicle(_Member):
    """A group member that is a ground combat vehicle."""

    speed: I8 = 0
    turret: Turret = field(default_factory=Turret)


class EnhancedGroundVehicle(GroundVehicle):
    """A group member that is a ground combat vehicle, with its stores."""

    stores: Stores = field(default_factory=Stores)


class Soldier(_Member):
    """A group member that is a soldier."""

    speed: I8 = 0
    head_azimuth: I8 = 0
    head_elevation: I8 = 0
    head_scan_rate: I8 = 0
    head_elevation_rate: I8 = 0


class EnhancedSoldier(Soldier):
    """A group member that is a soldier, with water, rest and ammunition status."""

    water: U8 = 0
    rest: Annotated[U8, Labels("IsGroupOfRestStatus")] = 0
    primary_ammunition: U8 = 0
    secondary_ammunition: U8 = 0


class _Aircraft(_Member):
    fuel: U8 = 0
    horizontal_deviation: I8 = 0
    vertical_deviation: I8 = 0
    speed: I16 = 0


class RotaryWing(_Aircraft):
    """A group member that is a rotary-wing aircraft."""

    turret: Turret = field(default_factory=Turret)


class EnhancedRotaryWing(RotaryWing):
    """A group member that is a rotary-wing aircraft, with its stores."""

    stores: Stores = field(default_factory=Stores)


class FixedWing(_Aircraft):
    """A group member that is a fixed-wing aircraft."""


class EnhancedFixedWing(FixedWing):
    """A group member that is a fixed-wing aircraft, with its stores."""

    stores: Stores = field(default_factory=Stores)


class RawMember(Record):
    """A group member of a category that has no declared layout."""

    data: Annotated[bytes, Share()] = bytes(4)


GroupMember = (
    GroundVehicle
    | EnhancedGroundVehicle
    | Soldier
    | EnhancedSoldier
    | RotaryWing
    | EnhancedRotaryWing
    | FixedWing
    | EnhancedFixedWing
    | LogisticsVehicle
    | RawMember
)
_MEMBER_CLASSES: dict[int, type] = dict(enumerate(get_args(GroupMember)[:-1], 1))
"""The class of a group's members, by the group's category."""


class IsGroupOfPdu(Pdu):
    """Reports the states of a group of entities in a compact form.

    By default, `category` is that of the first member when the PDU is constructed.
    """

    pdu_type = 34
    family = 7
    since = 6
    group_id: EntityId = NO_ID
    category: Annotated[U8, Labels("IsGroupOfGroupedEntityCategory")] = Unset(0)
    _count: ClassVar = Count("members", U8)
    _pad: ClassVar = Pad(4)
    latitude: F64 = 0.0
    longitude: F64 = 0.0
    members: list[Annotated[GroupMember, Chosen(lambda category: _MEMBER_CLASSES.get(category, RawMember))]] = empty()

    def __post_init__(self) -> None:
        if type(self.category) is Unset and self.members:
            for category, member_class in _MEMBER_CLASSES.items():
                if type(self.members[0]) is member_class:
                    self.category = category
                    break


class TransferOwnershipPdu(WithRecordSets):
    """Requests the transfer of an entity's ownership between simulations.

    Version 6 calls it Transfer Control Request.
    """

    pdu_type = 35
    family = 7
    since = 6
    transfer_type: Annotated[U8, Labels("TransferControlTransferType")] = 0
    entity_id: EntityId = NO_ID


class IsPartOfPdu(Addressed):
    """Requests that an entity become a part of a host entity."""

    pdu_type = 36
    family = 7
    since = 6
    nature: Annotated[U16, Labels("IsPartOfNature")] = 0
    position: Annotated[U16, Labels("IsPartOfPosition")] = 0
    location_on_host_m: Vector3 = ZERO
    station_name: Annotated[U16, Labels("IsPartOfStationName")] = 0
    station_number: U16 = 0
    part_type: EntityType = NO_TYPE
