"""The warfare family: shots, detonations and damage."""

from typing import Annotated, ClassVar

from msgspec import field

from ..wire import (
    F32,
    NO_ID,
    NO_TYPE,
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
    Pad,
    Pdu,
    Record,
    Selected,
    Vector3,
    empty,
)
from .common import Clock
from .parameters import VariableParameter
from .standard_records import WithRecords

Warhead = Annotated[U16, Labels("MunitionDescriptorWarhead")]
Fuse = Annotated[U16, Labels("MunitionDescriptorFuse")]
DetonationResult = Annotated[U8, Labels("DetonationResult")]


class MunitionDescriptor(Record):
    """The type, warhead, fuse, quantity and rate of a munition."""

    munition_type: EntityType = NO_TYPE
    warhead: Warhead = 0
    fuse: Fuse = 0
    quantity: U16 = 0
    rate_per_minute: U16 = 0


class ExpendableDescriptor(Record):
    """The type of an expendable, such as chaff or a flare."""

    since = 7
    expendable_type: EntityType = NO_TYPE
    _pad: ClassVar = Pad(8)


class ExplosionDescriptor(Record):
    """The source, material and force of an explosion that is not a munition's."""

    since = 7
    exploding_type: EntityType = NO_TYPE
    material: Annotated[U16, Labels("ExplosiveMaterialCategories")] = 0
    _pad: ClassVar = Pad(2)
    force_kg_tnt: F32 = 0.0


class RawDescriptor(Record):
    """The descriptor of detonation type 3, which is not defined."""

    since = 7
    data: Annotated[bytes, Bytes(16)] = bytes(16)


_DESCRIPTORS = {MunitionDescriptor: 0, ExpendableDescriptor: 1, ExplosionDescriptor: 2, RawDescriptor: 3}


class _WarfareBase(Pdu):
    family = 2
    firing_id: EntityId = NO_ID
    target_id: EntityId = NO_ID
    munition_id: EntityId = NO_ID
    event_id: EntityId = NO_ID


class FirePdu(_WarfareBase):
    """Reports the firing of a weapon or the release of an expendable."""

    pdu_type = 2
    fire_mission: U32 = 0
    location_ecef_m: Location = ZERO
    descriptor: Annotated[
        MunitionDescriptor | ExpendableDescriptor, Selected("status", _DESCRIPTORS, shift=4, bits=1)
    ] = field(default_factory=MunitionDescriptor)
    velocity_ecef_mps: Vector3 = ZERO
    range_m: F32 = 0.0


class DetonationPdu(_WarfareBase):
    """Reports the impact or detonation of a munition, the burst of an expendable, or an explosion.

    For an explosion, `firing_id` is its source and `munition_id` the entity that explodes.
    """

    pdu_type = 3
    velocity_ecef_mps: Vector3 = ZERO
    location_ecef_m: Location = ZERO
    descriptor: Annotated[
        MunitionDescriptor | ExpendableDescriptor | ExplosionDescriptor | RawDescriptor,
        Selected("status", _DESCRIPTORS, shift=4, bits=2),
    ] = field(default_factory=MunitionDescriptor)
    location_on_target_m: Vector3 = ZERO
    result: DetonationResult = 0
    _count: ClassVar = Count("variable_parameters", U8)
    _pad: ClassVar = Pad(2)
    variable_parameters: list[VariableParameter] = empty()


class DirectedEnergyFirePdu(WithRecords):
    """Reports the firing of a directed-energy weapon.

    `flags`: bit 0 weapon on, bit 1 state update.
    """

    pdu_type = 68
    family = 2
    firing_id: EntityId = NO_ID
    event_id: EntityId = NO_ID
    munition_type: EntityType = NO_TYPE
    shot_start: Clock = field(default_factory=Clock)
    cumulative_shot_time_s: F32 = 0.0
    aperture_on_entity_m: Vector3 = ZERO
    aperture_diameter_m: F32 = 0.0
    wavelength_m: F32 = 0.0
    _pad1: ClassVar = Pad(4)
    pulse_repetition_hz: F32 = 0.0
    pulse_width_s: F32 = 0.0
    flags: U16 = 0
    pulse_shape: Annotated[U8, Labels("DEFirePulseShape")] = 0
    _pad2: ClassVar = Pad(7)


class EntityDamageStatusPdu(WithRecords):
    """Reports the detailed damage of an entity."""

    pdu_type = 69
    family = 2
    damaged_id: EntityId = NO_ID
    _pad: ClassVar = Pad(4)
