"""The distributed emission regeneration family, apart from IFF: radars, lasers, sonars and signatures."""

from typing import Annotated, ClassVar

from msgspec import field

from ..wire import (
    F32,
    I16,
    I32,
    NO_ID,
    U8,
    U16,
    U32,
    ZERO,
    Count,
    EntityId,
    Labels,
    Length,
    Location,
    Pad,
    Pdu,
    Record,
    Vector3,
    Versions,
    empty,
)
from .common import Algorithm, BeamSweep


class _WordLengthRecord(Record):
    """A record that begins with its length in 32-bit words."""

    _words: ClassVar = Length(U8, bits=32, trusted=False, or_zero=True)


class TrackJam(Record):
    """A target that an emitter beam tracks or jams."""

    entity_id: EntityId = NO_ID
    emitter_number: U8 = 0
    beam_number: U8 = 0


class EmitterBeam(_WordLengthRecord):
    """One beam of an electromagnetic emitter system.

    `beam_status`: bit 0 deactivated. `jamming_technique` is kind, category, subcategory and specific.
    """

    number: U8 = 0
    parameter_index: U16 = 0
    frequency_hz: F32 = 0.0
    frequency_range_hz: F32 = 0.0
    radiated_power_dbm: F32 = 0.0
    pulse_repetition_hz: F32 = 0.0
    pulse_width_us: F32 = 0.0
    sweep: BeamSweep = field(default_factory=BeamSweep)
    function: Annotated[U8, Labels("ElectromagneticEmissionBeamFunction")] = 0
    _count: ClassVar = Count("targets", U8)
    high_density: Annotated[U8, Labels("HighDensityTrackJam")] = 0
    beam_status: Annotated[U8, Versions(since=7, padded=True)] = 0
    jamming_technique: Annotated[tuple[U8, U8, U8, U8], Versions(since=7)] = (0, 0, 0, 0)
    jamming_mode_sequence: Annotated[U32, Versions(until=6)] = 0
    targets: list[TrackJam] = empty()


class _EmissionSystem(_WordLengthRecord):
    _count: ClassVar = Count("beams", U8)
    _pad: ClassVar = Pad(2)


class EmitterSystem(_EmissionSystem):
    """An electromagnetic emitter, such as a radar or jammer, with its beams."""

    name: Annotated[U16, Labels("EmitterName")] = 0
    function: Annotated[U8, Labels("EmitterSystemFunction")] = 0
    number: U8 = 0
    location_on_entity_m: Vector3 = ZERO
    beams: list[EmitterBeam] = empty()


class ElectromagneticEmissionPdu(Pdu):
    """Reports an entity's active electromagnetic emissions, such as radar and jamming."""

    pdu_type = 23
    family = 6
    emitting_id: EntityId = NO_ID
    event_id: EntityId = NO_ID
    state_update: Annotated[U8, Labels("ElectromagneticEmissionStateUpdateIndicator")] = 0
    _count: ClassVar = Count("systems", U8)
    _pad: ClassVar = Pad(2)
    systems: list[EmitterSystem] = empty()


class DesignatorPdu(Pdu):
    """Reports the spot that a designator, such as a laser, puts on a target."""

    pdu_type = 24
    family = 6
    designating_id: EntityId = NO_ID
    code_name: Annotated[U16, Labels("DesignatorSystemName")] = 0
    designated_id: EntityId = NO_ID
    code: U16 = 0
    power_w: F32 = 0.0
    wavelength_um: F32 = 0.0
    spot_on_target_m: Vector3 = ZERO
    spot_ecef_m: Location = ZERO
    algorithm: Algorithm = 0
    _pad: ClassVar = Pad(3)
    acceleration_mps2: Vector3 = ZERO


class Shaft(Record):
    """The speed of one propulsion shaft."""

    current_rpm: I16 = 0
    ordered_rpm: I16 = 0
    rate_rpm_per_s: I32 = 0


class PassiveActivity(Record):
    """An additional passive activity: a source of underwater noise.

    `index_and_status`: bits 0 to 13 the index, 14 and 15 the status.
    """

    index_and_status: U16 = 0
    value: I16 = 0


class AcousticBeam(_WordLengthRecord):
    """One beam of an underwater acoustic emitter system."""

    number: U8 = 0
    _pad: ClassVar = Pad(2)
    parameter_index: Annotated[U16, Labels("UAActiveEmissionParameterIndex")] = 0
    scan_pattern: Annotated[U16, Labels("UAScanPattern")] = 0
    azimuth_centre_rad: F32 = 0.0
    azimuth_width_rad: F32 = 0.0
    depression_centre_rad: F32 = 0.0
    depression_width_rad: F32 = 0.0


class AcousticSystem(_EmissionSystem):
    """An underwater acoustic emitter, such as a sonar, with its beams."""

    name: Annotated[U16, Labels("UAAcousticSystemName")] = 0
    function: Annotated[U8, Labels("UAAcousticEmitterSystemFunction")] = 0
    number: U8 = 0
    location_on_entity_m: Vector3 = ZERO
    beams: list[AcousticBeam] = empty()


class UnderwaterAcousticPdu(Pdu):
    """Reports an entity's active and passive underwater acoustic emissions.

    `propulsion_plant`: bits 0 to 6 the configuration, bit 7 hull masker on.
    """

    pdu_type = 29
    family = 6
    since = 6
    emitting_id: EntityId = NO_ID
    event_id: EntityId = NO_ID
    state_update: Annotated[U8, Labels("UAStateChangeUpdateIndicator")] = 0
    _pad: ClassVar = Pad(1)
    passive_index: Annotated[U16, Labels("UAPassiveParameterIndex")] = 0
    propulsion_plant: U8 = 0
    _shafts: ClassVar = Count("shafts", U8)
    _activities: ClassVar = Count("passive_activities", U8)
    _systems: ClassVar = Count("systems", U8)
    shafts: list[Shaft] = empty()
    passive_activities: list[PassiveActivity] = empty()
    systems: list[AcousticSystem] = empty()


class Propulsion(Record):
    """The power setting and speed of one engine."""

    power_setting: F32 = 0.0
    engine_rpm: F32 = 0.0


class Nozzle(Record):
    """The deflection of one vectoring nozzle."""

    horizontal_deflection: F32 = 0.0
    vertical_deflection: F32 = 0.0


class SeesPdu(Pdu):
    """Supplemental Emission/Entity State: reports an entity's signature indices, engines and nozzles."""

    pdu_type = 30
    family = 6
    since = 6
    entity_id: EntityId = NO_ID
    infrared_index: U16 = 0
    acoustic_index: U16 = 0
    radar_index: U16 = 0
    _propulsions: ClassVar = Count("propulsions", U16)
    _nozzles: ClassVar = Count("nozzles", U16)
    propulsions: list[Propulsion] = empty()
    nozzles: list[Nozzle] = empty()
