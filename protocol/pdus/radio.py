"""The radio communications family: radios and intercoms."""

import struct
from typing import Annotated, ClassVar

from ..wire import (
    F32,
    NO_ID,
    NO_TYPE,
    U8,
    U16,
    U32,
    U64,
    ZERO,
    Align,
    Bits,
    Count,
    EntityId,
    EntityType,
    Labels,
    Length,
    Location,
    Pad,
    Pdu,
    Record,
    Selected,
    Size,
    Subclass,
    Tag,
    Vector3,
    Versions,
    empty,
)
from .common import BeamPattern
from .standard_records import StandardRecord

LineStateCommand = Annotated[U8, Labels("IntercomControlDestinationLineStateCommand")]

_SIGNAL_FIXED_SIZE = 32
_DATA_LENGTH_OFFSET = 28
_DATA_LENGTH_AND_SAMPLES = struct.Struct(">HH")
_MAX_PADDED_BYTE_SIZE = 8  # one byte of data, padded to 64 bits


class _RadioBase(Pdu):
    """The base class of the Transmitter and Receiver PDUs.

    `reference_id` is the entity or object that carries the radio.
    """

    family = 4
    reference_id: EntityId = NO_ID
    radio_number: U16 = 0


class TransmitterPdu(_RadioBase):
    """Reports the state, frequency and antenna of a radio transmitter.

    Before version 7, the last three parts of `radio_type` are the nomenclature's version and its two bytes.

    `spread_spectrum`: bit 0 frequency hopping, 1 pseudo-noise, 2 time hopping. `crypto_key`: bit 15 is the mode.
    """

    pdu_type = 25
    radio_type: EntityType = NO_TYPE
    transmit_state: Annotated[U8, Labels("TransmitterTransmitState")] = 0
    input_source: Annotated[U8, Labels("TransmitterInputSource")] = 0
    _count: ClassVar = Count("records", U16)
    antenna_ecef_m: Location = ZERO
    antenna_on_entity_m: Vector3 = ZERO
    pattern_type: Annotated[U16, Labels("TransmitterAntennaPatternType")] = 0
    _pattern: ClassVar = Size("antenna_pattern", U16, multiple=8)
    frequency_hz: U64 = 0
    bandwidth_hz: F32 = 0.0
    power_dbm: F32 = 0.0
    spread_spectrum: U16 = 0
    major_modulation: Annotated[U16, Labels("TransmitterMajorModulation")] = 0
    modulation_detail: U16 = 0
    radio_system: Annotated[U16, Labels("TransmitterModulationTypeSystem")] = 0
    crypto_system: Annotated[U16, Labels("TransmitterCryptoSystem")] = 0
    crypto_key: U16 = 0
    _modulation: ClassVar = Size("modulation_parameters", U8, multiple=8)
    _pad: ClassVar = Pad(3)
    modulation_parameters: bytes = b""
    antenna_pattern: Annotated[BeamPattern | bytes, Selected("pattern_type", {BeamPattern: 1})] = b""
    records: Annotated[list[StandardRecord], Versions(since=7)] = empty()


class _SignalBase(Pdu):
    family = 4
    may_exceed_length = True
    reference_id: EntityId = NO_ID
    _device: ClassVar = Subclass()
    encoding: U16 = 0
    tdl_type: Annotated[U16, Labels("SignalTDLType")] = 0
    sample_rate_hz: U32 = 0
    _bits: ClassVar = Bits("data", U16)
    samples: U16 = 0
    data: bytes = b""
    unused_bits: U8 = 0
    _align: ClassVar = Align(4)

    @classmethod
    def correct_data_lengths(cls, data: bytes, start: int, end: int) -> bytes | None:
        """Convert a data length in bytes to bits. It is in bytes if that many bytes, with padding, fill the PDU."""
        data_size = end - start - _SIGNAL_FIXED_SIZE
        if data_size <= _MAX_PADDED_BYTE_SIZE:
            return None
        length_offset = start + _DATA_LENGTH_OFFSET
        data_length, sample_count = _DATA_LENGTH_AND_SAMPLES.unpack_from(data, length_offset)
        if not data_length <= data_size <= data_length + -data_length % 8:
            return None
        if data_length in (8 * sample_count, 16 * sample_count) or data_length * 8 > 0xFFFF:
            return None  # sample_count confirms bits, or the field cannot hold the number of bits
        bit_count: int = data_length * 8
        return data[start:length_offset] + bit_count.to_bytes(2) + data[length_offset + 2 : end]

    @property
    def bits(self) -> int:
        """The length of `data` in bits."""
        return len(self.data) * 8 - self.unused_bits

    @property
    def encoding_class(self) -> int:
        """The top 2 bits of `encoding`: 0 encoded audio, 1 raw binary, 2 application-specific, 3 database index."""
        return self.encoding >> 14

    @property
    def encoding_type(self) -> int:
        """The low 14 bits of `encoding`: the audio encoding, or for raw binary the number of data-link messages."""
        return self.encoding & 0x3FFF


class SignalPdu(_SignalBase):
    """Carries the audio or data that a radio transmits."""

    pdu_type = 26
    radio_number: U16 = 0


class ReceiverPdu(_RadioBase):
    """Reports the state of a radio receiver."""

    pdu_type = 27
    receiver_state: Annotated[U16, Labels("ReceiverReceiverState")] = 0
    _pad: ClassVar = Pad(2)
    power_dbm: F32 = 0.0
    transmitter_id: EntityId = NO_ID
    transmitter_radio_number: U16 = 0


class IntercomSignalPdu(_SignalBase):
    """Carries the audio or data of an intercom."""

    pdu_type = 31
    since = 6
    intercom_number: U16 = 0


class _IntercomParameter(Record):
    _tag: ClassVar[Tag]
    _length: ClassVar = Length(U16, without=4)


class SpecificDestination(_IntercomParameter):
    """An intercom parameter that addresses one device's line."""

    _tag = Tag(U16, 1)
    entity_id: EntityId = NO_ID
    device: U16 = 0
    line: U8 = 0
    priority: U8 = 0
    line_state_command: LineStateCommand = 0
    _pad: ClassVar = Pad(1)


class GroupDestination(_IntercomParameter):
    """An intercom parameter that addresses groups."""

    _tag = Tag(U16, 2)
    group_bits: U32 = 0
    priority: U8 = 0
    line_state_command: LineStateCommand = 0
    _pad: ClassVar = Pad(2)


class GroupAssignment(_IntercomParameter):
    """An intercom parameter that assigns a device's line to groups."""

    _tag = Tag(U16, 3)
    group_bits: U32 = 0
    entity_id: EntityId = NO_ID
    device: U16 = 0
    line: U8 = 0
    _pad: ClassVar = Pad(3)


class RawIntercomParameter(Record):
    """An intercom parameter whose type has no declared layout, or whose bytes do not fit it."""

    record_type: U16 = 0xFFFF
    _length: ClassVar = Length(U16, without=4)
    data: bytes = b""


IntercomParameter = SpecificDestination | GroupDestination | GroupAssignment | RawIntercomParameter


class IntercomControlPdu(Pdu):
    """Reports or controls the state of an intercom channel."""

    pdu_type = 32
    family = 4
    since = 6
    control_type: Annotated[U8, Labels("IntercomControlControlType")] = 0
    channel_type: U8 = 0
    source_id: EntityId = NO_ID
    source_intercom_number: U16 = 0
    source_line: U8 = 0
    priority: U8 = 0
    line_state: Annotated[U8, Labels("IntercomControlTransmitLineState")] = 0
    command: Annotated[U8, Labels("IntercomControlCommand")] = 0
    master_id: EntityId = NO_ID
    master_intercom_number: U16 = 0
    master_channel: U16 = 0
    _size: ClassVar = Size("parameters", U32)
    parameters: list[IntercomParameter] = empty()
