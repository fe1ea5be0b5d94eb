"""Variable parameters: the 16-byte records of articulated parts, attached parts and other entity data."""

from collections.abc import Sequence
from functools import cache
from typing import Annotated, ClassVar

from ..wire import (
    F32,
    NO_ID,
    NO_TYPE,
    U8,
    U16,
    U32,
    Bytes,
    EntityId,
    EntityType,
    Labels,
    Pad,
    Record,
    Subclass,
    Tag,
    Versions,
)
from ..wire.codec import compile_decoder, compile_encoder
from ..wire.compounds import ListType
from ..wire.declarations import resolve_field_type
from ..wire.field_types import FieldType

VARIABLE_PARAMETER_SIZE = 16
"""The size of every variable parameter record, in bytes."""


class ArticulatedPart(Record):
    """One position, angle or rate of a movable part, such as a turret.

    `parameter_type` is the part's class plus the metric: 4096 + 11 is the primary turret's azimuth.
    """

    _tag: ClassVar = Tag(U8, 0)
    change_count: U8 = 0
    attached_to: U16 = 0
    parameter_type: U32 = 0
    value: F32 = 0.0
    _pad: ClassVar = Pad(4)


class _AttachedPartFields(Record):
    """The positional fields of `AttachedPart`, whose `change_count` follows them in Python but not on the wire."""

    _tag: ClassVar = Tag(U8, 1)
    detached: Annotated[U8, Labels("AttachedPartDetachedIndicator"), Versions(since=7)] = 0
    _change_count: ClassVar = Subclass()
    attached_to: U16 = 0
    station: Annotated[U32, Labels("AttachedParts")] = 0
    part_type: EntityType = NO_TYPE


class AttachedPart(_AttachedPartFields):
    """A removable part, such as a missile, at a station of an entity.

    `detached` and `change_count` are the same byte in different versions. Encoding in version 7 drops the count.
    """

    change_count: Annotated[U8, Versions(until=6, discardable=True)] = 0


class Separation(Record):
    """Identifies the parent from which an entity separated, and the reason."""

    since = 7
    _tag: ClassVar = Tag(U8, 2)
    reason: Annotated[U8, Labels("SeparationVPReasonforSeparation")] = 0
    pre_entity: Annotated[U8, Labels("SeparationVPPreEntityIndicator")] = 0
    _pad1: ClassVar = Pad(1)
    parent_id: EntityId = NO_ID
    _pad2: ClassVar = Pad(2)
    station_name: Annotated[U16, Labels("IsPartOfStationName")] = 0
    station_number: U16 = 0


class EntityTypeChange(Record):
    """Carries an entity's type, and whether it has changed."""

    since = 7
    _tag: ClassVar = Tag(U8, 3)
    changed: Annotated[U8, Labels("EntityVPRecordChangeIndicator")] = 0
    entity_type: EntityType = NO_TYPE
    _pad: ClassVar = Pad(6)


class EntityAssociation(Record):
    """Describes an association with another entity, such as towing."""

    since = 7
    _tag: ClassVar = Tag(U8, 4)
    changed: Annotated[U8, Labels("EntityVPRecordChangeIndicator")] = 0
    association_status: Annotated[U8, Labels("EntityAssociationAssociationStatus")] = 0
    association_type: Annotated[U8, Labels("EntityAssociationPhysicalAssociationType")] = 0
    other_id: EntityId = NO_ID
    own_station: Annotated[U16, Labels("IsPartOfStationName")] = 0
    connection_type: Annotated[U8, Labels("EntityAssociationPhysicalConnectionType")] = 0
    group_member_type: Annotated[U8, Labels("EntityAssociationGroupMemberType")] = 0
    group_number: U16 = 0


class RawParameter(Record):
    """A variable parameter of a kind that has no declared layout in its version."""

    record_type: U8 = 255
    data: Annotated[bytes, Bytes(15)] = bytes(15)


VariableParameter = ArticulatedPart | AttachedPart | Separation | EntityTypeChange | EntityAssociation | RawParameter

_TITLE = "variable_parameters"


@cache
def _get_parameter_type() -> FieldType:
    return resolve_field_type(VariableParameter)


def decode_variable_parameters(data: bytes, version: int = 7) -> list[VariableParameter]:
    """Decode `data`, the records that follow the fixed part of an Entity State PDU. Raise DecodeError if truncated."""
    decoder = compile_decoder(_get_parameter_type(), _TITLE, version)
    data = bytes(data)
    return [decoder(data, offset, len(data)) for offset in range(0, len(data), VARIABLE_PARAMETER_SIZE)]


def encode_variable_parameters(records: Sequence[VariableParameter], version: int = 7) -> bytes:
    """Encode `records` in DIS `version`, with no count. Raise EncodeError, which names the invalid field."""
    encoder = compile_encoder(_get_parameter_type(), _TITLE, version)
    try:
        return b"".join(map(encoder, records))
    except Exception:  # a value is not normalized: normalizing converts it, or raises an error that names it
        normalized = ListType(_get_parameter_type()).normalize(records, _TITLE)
    return b"".join(map(encoder, normalized))
