"""The entity information family: states, collisions and attributes."""

from typing import Annotated, ClassVar

from ..wire import (
    F32,
    NO_ID,
    NO_TYPE,
    ORIGIN_ADDRESS,
    U8,
    U16,
    U32,
    ZERO,
    Bytes,
    Count,
    EntityId,
    EntityType,
    Labels,
    Location,
    Marking,
    Pad,
    Pdu,
    Record,
    SimulationAddress,
    Vector3,
    empty,
)
from .common import Algorithm, Force
from .parameters import VariableParameter
from .standard_records import StandardRecord


class EntityStatePdu(Pdu):
    """Reports an entity's type, position, motion and appearance.

    Velocity and acceleration are in world axes, or in body axes under algorithms 6 to 9.
    """

    pdu_type = 1
    family = 1
    entity_id: EntityId = NO_ID
    force: Force = 0
    _count: ClassVar = Count("variable_parameters", U8)
    entity_type: EntityType = NO_TYPE
    alt_type: EntityType = NO_TYPE
    velocity_mps: Vector3 = ZERO
    location_ecef_m: Location = ZERO
    orientation_ecef_rad: Vector3 = ZERO
    appearance: U32 = 0
    algorithm: Algorithm = 0
    dr_parameters: Annotated[bytes, Bytes(15)] = bytes(15)
    acceleration_mps2: Vector3 = ZERO
    angular_velocity_radps: Vector3 = ZERO
    marking: Marking = ""
    capabilities: U32 = 0
    variable_parameters: list[VariableParameter] = empty()


class EntityStateUpdatePdu(Pdu):
    """Reports an entity's position, motion and appearance, without its static fields."""

    pdu_type = 67
    family = 1
    since = 6
    entity_id: EntityId = NO_ID
    _pad: ClassVar = Pad(1)
    _count: ClassVar = Count("variable_parameters", U8)
    velocity_mps: Vector3 = ZERO
    location_ecef_m: Location = ZERO
    orientation_ecef_rad: Vector3 = ZERO
    appearance: U32 = 0
    variable_parameters: list[VariableParameter] = empty()


class _Collision(Pdu):
    family = 1
    issuing_id: EntityId = NO_ID
    colliding_id: EntityId = NO_ID
    event_id: EntityId = NO_ID


class CollisionPdu(_Collision):
    """Reports a collision of the issuing entity with another entity or an object."""

    pdu_type = 4
    collision_type: Annotated[U8, Labels("CollisionType")] = 0
    _pad: ClassVar = Pad(1)
    velocity_ecef_mps: Vector3 = ZERO
    mass_kg: F32 = 0.0
    location_on_entity_m: Vector3 = ZERO


class CollisionElasticPdu(_Collision):
    """Reports a collision with the data needed to compute an elastic response.

    `intermediate_result` is xx, xy, xz, yy, yz and zz.
    """

    pdu_type = 66
    since = 6
    _pad: ClassVar = Pad(2)
    contact_velocity_ecef_mps: Vector3 = ZERO
    mass_kg: F32 = 0.0
    location_on_entity_m: Vector3 = ZERO
    intermediate_result: tuple[F32, F32, F32, F32, F32, F32] = (*ZERO, *ZERO)
    surface_normal: Vector3 = ZERO
    restitution: F32 = 0.0


class AttributeSet(Record):
    """The attribute records of one entity or object."""

    entity_id: EntityId = NO_ID
    _count: ClassVar = Count("records", U16)
    records: list[StandardRecord] = empty()


class AttributePdu(Pdu):
    """Carries attribute records that extend another PDU type or describe entities."""

    pdu_type = 72
    family = 1
    since = 7
    originating_id: SimulationAddress = ORIGIN_ADDRESS
    _pad1: ClassVar = Pad(6)
    extended_pdu_type: Annotated[U8, Labels("DisPduType")] = 0
    extended_version: U8 = 0
    master_record_type: Annotated[U32, Labels("VariableRecordType")] = 0
    action: Annotated[U8, Labels("DISAttributeActionCode")] = 0
    _pad2: ClassVar = Pad(1)
    _count: ClassVar = Count("attribute_sets", U16)
    attribute_sets: list[AttributeSet] = empty()
