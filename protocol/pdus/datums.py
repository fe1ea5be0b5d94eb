"""Datums and record sets: the values that management and aggregate PDUs carry."""

import struct
from typing import Annotated, ClassVar, Self

from ..wire import (
    U8,
    U16,
    U32,
    Align,
    Bits,
    Bytes,
    Chosen,
    Count,
    Inferred,
    Items,
    Labels,
    Pad,
    Record,
    Share,
    Subclass,
    Unset,
    Versions,
    empty,
)
from .common import Addressed, Reliability

DatumId = Annotated[U32, Labels("VariableRecordType")]

_DATUM_HEADER_SIZE = 8
_RECORD_SET_HEADER_SIZE = 12  # before version 7


class FixedDatum(Record):
    """A 32-bit value with a datum id.

    `value` is the 32 bits as an unsigned integer; `datum_id` determines their real type.
    """

    datum_id: DatumId = 0
    value: U32 = 0

    @classmethod
    def from_number(cls, datum_id: int, number: float) -> Self:
        """Return a datum that holds `number`: a float as 32-bit IEEE 754, or a signed or unsigned integer."""
        if isinstance(number, float):
            return cls(datum_id, int.from_bytes(struct.pack(">f", number)))
        return cls(datum_id, number + 2**32 if -(2**31) <= number < 0 else number)

    @property
    def as_signed(self) -> int:
        """The value as a signed 32-bit integer."""
        return int.from_bytes(self.value.to_bytes(4), signed=True)

    @property
    def as_float(self) -> float:
        """The value as a 32-bit float."""
        number: float = struct.unpack(">f", self.value.to_bytes(4))[0]
        return number


class VariableDatum(Record):
    """A value of any number of bits with a datum id."""

    datum_id: DatumId = 0
    _bits: ClassVar = Bits("value", U32)
    value: Annotated[bytes, Bytes(text_key="text")] = b""
    unused_bits: U8 = 0
    _align: ClassVar = Align(8)

    @property
    def bits(self) -> int:
        """The length of the value in bits."""
        return len(self.value) * 8 - self.unused_bits

    @property
    def text(self) -> str:
        """The value as UTF-8 text up to the first NUL, with invalid bytes replaced."""
        return self.value.partition(b"\0")[0].decode(errors="replace")


def correct_datum_lengths(datum_list: bytes) -> bytes | None:
    """Correct variable datums whose lengths include their own id and length fields, as JCATS sends them.

    `datum_list` is a 32-bit count and the datums, up to the end of a PDU. Return a corrected copy, or None unless the
    datums fill `datum_list` when counted in that way, and only in that way.
    """
    if _locate_datum_lengths(datum_list, 0) is not None:
        return None
    lengths = _locate_datum_lengths(datum_list, _DATUM_HEADER_SIZE * 8)
    if lengths is None:
        return None
    corrected = bytearray(datum_list)
    for offset, value_bits in lengths.items():
        struct.pack_into(">I", corrected, offset, value_bits)
    return bytes(corrected)


def _locate_datum_lengths(datum_list: bytes, excess_bits: int) -> dict[int, int] | None:
    """Map the offset of each length field to its value less `excess_bits`; None unless the datums fill the list."""
    lengths = {}
    offset = 4
    padding_size = 0
    for _ in range(int.from_bytes(datum_list[:4])):
        if offset + _DATUM_HEADER_SIZE > len(datum_list):
            return None
        value_bits = int.from_bytes(datum_list[offset + 4 : offset + 8]) - excess_bits
        if value_bits < 0:
            return None
        lengths[offset + 4] = value_bits
        value_size = (value_bits + 7) // 8
        padding_size = -value_size % 8
        offset += _DATUM_HEADER_SIZE + value_size + padding_size
    if not offset - padding_size <= len(datum_list) <= offset:
        return None
    return lengths


class RecordSet(Record):
    """A set of records of one id and size.

    `values` holds `count` records. By default, `record_bits` is computed from those two when the set is constructed.
    """

    record_id: DatumId = 0
    serial: U32 = 0
    _pad: ClassVar = Pad(4, since=7)
    record_bits: U16 = Unset(0)
    count: U16 = 1
    values: Annotated[bytes, Items(lambda record_bits, count: count * ((record_bits + 7) // 8))] = b""
    _align: ClassVar = Align(8, before_7=4)

    def __post_init__(self) -> None:
        if type(self.record_bits) is Unset and self.count:
            self.record_bits = len(self.values) // self.count * 8


class RawRecordSet(Record):
    """An equal share of bytes that cannot be decoded as record sets, whose layout before version 7 is uncertain."""

    until = 6
    data: Annotated[bytes, Share()] = bytes(4)


def _has_size_mismatch(data: bytes, start: int, end: int) -> bool:
    """Return whether the 32-bit count at `start` and that many record sets fail to end at `end`, padding aside."""
    remaining_sets = int.from_bytes(data[start : start + 4])
    if not remaining_sets:
        return False
    offset = start + 4
    while remaining_sets and offset + _RECORD_SET_HEADER_SIZE <= end:
        record_bits, record_count = struct.unpack_from(">HH", data, offset + 8)
        values_size = record_count * ((record_bits + 7) // 8)
        padding_size = -values_size % 4
        offset += _RECORD_SET_HEADER_SIZE + values_size + padding_size
        remaining_sets -= 1
    return remaining_sets > 0 or not 0 <= offset - end < 4


def _select_record_set_class(record_sets_are_raw: bool) -> type:
    return RawRecordSet if record_sets_are_raw else RecordSet


class WithRecordSets(Addressed):
    """The base class of PDUs that end in record sets."""

    request_id: U32 = 0
    reliability: Reliability = 0
    _body: ClassVar = Subclass()
    record_sets_are_raw: Annotated[bool, Inferred(_has_size_mismatch), Versions(until=6)] = False
    _count: ClassVar = Count("record_sets", U32)
    record_sets: list[Annotated[RecordSet | RawRecordSet, Chosen(_select_record_set_class)]] = empty()
