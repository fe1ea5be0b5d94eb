"""The IFF PDU of the emission family, with its layers."""

from typing import Annotated, ClassVar

from msgspec import field

from ..wire import (
    F32,
    NO_ADDRESS,
    NO_ID,
    U8,
    U16,
    U32,
    ZERO,
    Bytes,
    Chosen,
    Count,
    EntityId,
    Labels,
    Length,
    Pad,
    Pdu,
    Record,
    SimulationAddress,
    Subclass,
    Tag,
    Unset,
    UntilEnd,
    Vector3,
    Versions,
    empty,
)
from .common import BeamSweep
from .standard_records import IffRecord

INTERROGATOR_TYPES = (2, 4, 6, 7, 8)
_COMBINED_TYPES = (12, 13, 14)
_INTERROGATOR_BIT = 1 << 4


def _is_interrogator(system_type: int, change_options: int) -> bool:
    return system_type in INTERROGATOR_TYPES or (
        system_type in _COMBINED_TYPES and bool(change_options & _INTERROGATOR_BIT)
    )


class IffParameters(Record):
    """The fundamental parameters of one IFF emission, in layer 2."""

    radiated_power_dbm: F32 = 0.0
    frequency_hz: F32 = 0.0
    pulse_group_repetition_hz: F32 = 0.0
    pulse_width_us: F32 = 0.0
    burst_length: U32 = 0
    applicable_modes: Annotated[U8, Labels("IFFApplicableModes")] = 0
    system_specific: Annotated[bytes, Bytes(3), Versions(since=7, padded=True)] = bytes(3)


class Mode5Transponder(Record):
    """The basic data of a Mode 5 transponder."""

    mode_status: U16 = 0
    pin: U16 = 0
    message_formats: U32 = 0
    enhanced_mode_1: U16 = 0
    national_origin: U16 = 0
    supplemental: U8 = 0
    navigation_source: Annotated[U8, Labels("NavigationSource")] = 0
    figure_of_merit: U8 = 0
    _pad: ClassVar = Pad(1)


class Mode5Interrogator(Record):
    """The basic data of a Mode 5 interrogator."""

    mode_status: U8 = 0
    _pad1: ClassVar = Pad(3)
    message_formats: U32 = 0
    interrogated_id: EntityId = NO_ID
    _pad2: ClassVar = Pad(2)


class ModeSTransponder(Record):
    """The basic data of a Mode S transponder."""

    mode_status: U16 = 0
    levels: U8 = 0
    present_domain: Annotated[U8, Labels("AircraftPresentDomain")] = 0
    aircraft_identification: Annotated[bytes, Bytes(8)] = bytes(8)
    address: U32 = 0
    identification_type: Annotated[U8, Labels("AircraftIdentificationType")] = 0
    dap_source: U8 = 0
    altitude: U16 = 0
    capability: Annotated[U8, Labels("CapabilityReport")] = 0
    _pad: ClassVar = Pad(3)


class ModeSInterrogator(Record):
    """The basic data of a Mode S interrogator."""

    mode_status: U8 = 0
    _pad1: ClassVar = Pad(1)
    levels: U8 = 0
    _pad2: ClassVar = Pad(21)


def _select_mode_5_class(system_type: int, change_options: int) -> type:
    return Mode5Interrogator if _is_interrogator(system_type, change_options) else Mode5Transponder


def _select_mode_s_class(system_type: int, change_options: int) -> type:
    return ModeSInterrogator if _is_interrogator(system_type, change_options) else ModeSTransponder


class _IffLayerBase(Record):
    _tag: ClassVar[Tag]
    layer_specific: U8 = 0
    _length: ClassVar = Length(U16)

    @property
    def number(self) -> int:
        """The layer number."""
        return self._tag.value


class IffLayer2(_IffLayerBase):
    """IFF layer 2: the beam and emission parameters."""

    _tag = Tag(U8, 2)
    sweep: BeamSweep = field(default_factory=BeamSweep)
    operational_1: U8 = 0
    operational_2: U8 = 0
    _count: ClassVar = Count("parameters", U16)
    parameters: list[IffParameters] = empty()


class _ReportedLayer(_IffLayerBase):
    since = 7
    reporting_address: SimulationAddress = NO_ADDRESS
    _body: ClassVar = Subclass()
    _pad: ClassVar = Pad(2)
    _count: ClassVar = Count("records", U16)
    records: list[IffRecord] = empty()


class IffLayer3(_ReportedLayer):
    """IFF layer 3: Mode 5 data."""

    _tag = Tag(U8, 3)
    mode_5: Annotated[Mode5Transponder | Mode5Interrogator, Chosen(_select_mode_5_class)] = field(
        default_factory=Mode5Transponder
    )


class IffLayer4(_ReportedLayer):
    """IFF layer 4: Mode S data."""

    _tag = Tag(U8, 4)
    mode_s: Annotated[ModeSTransponder | ModeSInterrogator, Chosen(_select_mode_s_class)] = field(
        default_factory=ModeSTransponder
    )


class IffLayer5(_ReportedLayer):
    """IFF layer 5: data communications."""

    _tag = Tag(U8, 5)
    _pad1: ClassVar = Pad(2)
    applicable_layers: U8 = 0
    data_category: Annotated[U8, Labels("DataCategory")] = 0


class RawIffLayer(Record):
    """An IFF layer of another number, or one whose bytes do not fit the layout of its number."""

    number: U8 = 6
    layer_specific: U8 = 0
    _length: ClassVar = Length(U16)
    data: bytes = b""


IffLayer = IffLayer2 | IffLayer3 | IffLayer4 | IffLayer5 | RawIffLayer


class IffPdu(Pdu):
    """Reports the state of an identification friend or foe (IFF) transponder or interrogator.

    By default, `information_layers` is computed from `layers` when the PDU is constructed.

    Before version 7, the two data fields are called alternate parameter 4 and modifier.
    """

    pdu_type = 28
    family = 6
    since = 6
    emitting_id: EntityId = NO_ID
    event_id: EntityId = NO_ID
    antenna_on_entity_m: Vector3 = ZERO
    system_type: Annotated[U16, Labels("IFFSystemType")] = 0
    system_name: Annotated[U16, Labels("IFFSystemName")] = 0
    system_mode: Annotated[U8, Labels("IFFSystemMode")] = 0
    change_options: U8 = 0
    system_designator: Annotated[U8, Versions(since=7, padded=True)] = 0
    system_specific: Annotated[U8, Versions(since=7, padded=True)] = 0
    system_status: U8 = 0
    data_field_1: U8 = 0
    information_layers: U8 = Unset(0)
    data_field_2: U8 = 0
    parameters: tuple[U16, U16, U16, U16, U16, U16] = (0, 0, 0, 0, 0, 0)
    layers: Annotated[list[IffLayer], UntilEnd()] = empty()

    def __post_init__(self) -> None:
        if type(self.information_layers) is Unset:
            numbers = {1, *(getattr(layer, "number", 1) for layer in self.layers)}
            self.information_layers = sum(1 << number for number in range(8) if number in numbers)
