"""The standard variable records of version 7, each of which begins with its type and length."""

from typing import Annotated, ClassVar

from ..wire import (
    F32,
    NO_ID,
    U8,
    U16,
    U32,
    ZERO,
    Align,
    Count,
    EntityId,
    Labels,
    Length,
    Location,
    Pad,
    Pdu,
    Record,
    Subclass,
    Tag,
    Vector3,
    empty,
)
from .common import BeamPattern

Component = Annotated[U8, Labels("EntityDamageStatusComponentIdentification")]


class _TaggedRecord(Record):
    _tag: ClassVar[Tag]
    _length: ClassVar = Length(U16)
    _body: ClassVar = Subclass()
    _align: ClassVar = Align(8)


class _BeamRecord(_TaggedRecord):
    _pad1: ClassVar = Pad(2)
    emitter_number: U8 = 0
    beam_number: U8 = 0
    state: Annotated[U8, Labels("EEAttributeStateIndicator")] = 0
    _pad2: ClassVar = Pad(1)


class BlankingSector(_BeamRecord):
    """A sector in which an emitter beam's power is reduced."""

    _tag = Tag(U32, 3500)
    left_azimuth_rad: F32 = 0.0
    right_azimuth_rad: F32 = 0.0
    lower_elevation_rad: F32 = 0.0
    upper_elevation_rad: F32 = 0.0
    residual_power_dbm: F32 = 0.0
    _pad3: ClassVar = Pad(8)


class AngleDeception(_BeamRecord):
    """The parameters of a beam's angle deception jamming."""

    _tag = Tag(U32, 3501)
    azimuth_offset_rad: F32 = 0.0
    azimuth_width_rad: F32 = 0.0
    azimuth_pull_rate_radps: F32 = 0.0
    azimuth_pull_acceleration_radps2: F32 = 0.0
    elevation_offset_rad: F32 = 0.0
    elevation_width_rad: F32 = 0.0
    elevation_pull_rate_radps: F32 = 0.0
    elevation_pull_acceleration_radps2: F32 = 0.0


class FalseTargets(_BeamRecord):
    """The parameters of the false targets that a jamming beam generates."""

    _tag = Tag(U32, 3502)
    _pad3: ClassVar = Pad(2)
    count: U16 = 0
    walk_speed_mps: F32 = 0.0
    walk_acceleration_mps2: F32 = 0.0
    maximum_walk_distance_m: F32 = 0.0
    keep_time_s: F32 = 0.0
    echo_spacing_m: F32 = 0.0
    first_target_offset_m: F32 = 0.0


class PrecisionAimpoint(_TaggedRecord):
    """The beam spot of a directed-energy weapon on one target."""

    _tag = Tag(U32, 4000)
    _pad: ClassVar = Pad(2)
    spot_ecef_m: Location = ZERO
    spot_on_target_m: Vector3 = ZERO
    spot_velocity_mps: Vector3 = ZERO
    spot_acceleration_mps2: Vector3 = ZERO
    target_id: EntityId = NO_ID
    component: Component = 0
    spot_type: Annotated[U8, Labels("DEPrecisionAimpointBeamSpotType")] = 0
    semi_major_axis_m: F32 = 0.0
    semi_minor_axis_m: F32 = 0.0
    spot_angle_rad: F32 = 0.0
    peak_irradiance_wpm2: F32 = 0.0


class EnergyTarget(Record):
    """The peak irradiance of a directed-energy weapon on one target in an area."""

    target_id: EntityId = NO_ID
    _pad: ClassVar = Pad(2)
    peak_irradiance_wpm2: F32 = 0.0


class AreaAimpoint(_TaggedRecord):
    """The beam patterns and targets of a directed-energy weapon aimed at an area."""

    _tag = Tag(U32, 4001)
    _pad: ClassVar = Pad(2)
    _patterns: ClassVar = Count("patterns", U16)
    _targets: ClassVar = Count("targets", U16)
    patterns: list[BeamPattern] = empty()
    targets: list[EnergyTarget] = empty()


class EnergyDamage(_TaggedRecord):
    """The damage that a directed-energy weapon did to one component of an entity."""

    _tag = Tag(U32, 4500)
    _pad: ClassVar = Pad(2)
    location_on_entity_m: Vector3 = ZERO
    diameter_m: F32 = 0.0
    temperature_c: F32 = 0.0
    component: Component = 0
    damage_status: Annotated[U8, Labels("DEDamageDescriptionComponentDamageStatus")] = 0
    visual_status: U8 = 0
    smoke_colour: Annotated[U8, Labels("DEDamageDescriptionComponentVisualSmokeColor")] = 0
    fire_event_id: EntityId = NO_ID


class IoEffect(_TaggedRecord):
    """The effect of an information operations attack."""

    _tag = Tag(U32, 5500)
    io_status: Annotated[U8, Labels("IOEffectsRecordIOStatus")] = 0
    link_type: Annotated[U8, Labels("IOEffectsRecordIOLinkType")] = 0
    effect: Annotated[U8, Labels("IOEffectsRecordIOEffect")] = 0
    duty_cycle_percent: U8 = 0
    duration_s: U16 = 0
    process: Annotated[U16, Labels("IOEffectsRecordIOProcess")] = 0


class IoCommsNode(_TaggedRecord):
    """A communications node in an information operations attack."""

    _tag = Tag(U32, 5501)
    node_type: Annotated[U8, Labels("IOCommsNodeRecordCommsNodeType")] = 0
    _pad: ClassVar = Pad(1)
    entity_id: EntityId = NO_ID
    element: U16 = 0


class _UntaggedRecord(Record):
    record_type: Annotated[U32, Labels("VariableRecordType")] = 0
    _length: ClassVar = Length(U16)
    data: bytes = bytes(2)


class RawRecord(_UntaggedRecord):
    """A standard variable record of another type, or whose length does not match its type.

    After decoding, `data` includes the padding.
    """

    _align: ClassVar = Align(8)


class IffRecord(_UntaggedRecord):
    """A data record in an IFF layer.

    After decoding, `data` includes the padding.
    """

    _align: ClassVar = Align(4)


StandardRecord = (
    BlankingSector
    | AngleDeception
    | FalseTargets
    | PrecisionAimpoint
    | AreaAimpoint
    | EnergyDamage
    | IoEffect
    | IoCommsNode
    | RawRecord
)


class WithRecords(Pdu):
    """The base class of the version 7 PDUs that end in standard variable records."""

    since = 7
    _body: ClassVar = Subclass()
    _count: ClassVar = Count("records", U16)
    records: list[StandardRecord] = empty()
