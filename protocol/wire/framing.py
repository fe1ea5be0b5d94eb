"""Framing: splits a datagram into PDUs by their length fields, or by their layouts if a length is 0 or too short."""

from collections.abc import Iterator
from functools import cache

from .codec import compile_pdu_decoder, find_layout_end
from .compounds import UnknownSizeError
from .declarations import get_layout
from .errors import DecodeError
from .header import HEADER_SIZE, VERSIONS, Pdu

# The name of the field at each byte offset of the header.
_HEADER_FIELDS = ("version", "exercise", "pdu_type", "family", *["timestamp"] * 4, *["length"] * 2, "status", "padding")
_BUNDLE_ALIGNMENT = 8
_MIN_RECORD_SIZE = 4
_MAX_PDU_SIZE = 8192  # the standard's limit, beyond which no next PDU is searched for
_MAX_HEADER_CANDIDATES = 16  # limits the time that one datagram can take

STANDARD_PDU_TYPES: dict[int, type[Pdu]] = {}
"""The standard's PDU classes by type number. `pdus.standard` fills it in."""


def walk(datagram: bytes) -> Iterator[tuple[int, int]]:
    """Yield the offset and length of each PDU in `datagram`, in bytes, without decoding it.

    Raise DecodeError on reaching a PDU that is truncated, or whose version or length is invalid.
    """
    datagram = bytes(datagram)
    offset = 0
    end = len(datagram)
    while True:
        remaining = end - offset
        if remaining < HEADER_SIZE:
            problem = f"is cut off: a header takes {HEADER_SIZE} bytes, and {remaining} remain"
            raise _make_header_error("truncated", datagram, offset, _HEADER_FIELDS[remaining], problem)
        if datagram[offset] not in VERSIONS:
            problem = f"is {datagram[offset]}, and only {VERSIONS[0]} to {VERSIONS[-1]} can be read"
            raise _make_header_error("bad_version", datagram, offset, "version", problem)
        length = datagram[offset + 8] << 8 | datagram[offset + 9]
        if not length:
            length = _infer_length(datagram, offset)
        if length < HEADER_SIZE:
            problem = f"is {length}, which is less than a header"
            raise _make_header_error("bad_length", datagram, offset, "length", problem)
        if length > remaining:
            problem = f"is {length}, and {remaining} bytes remain"
            raise _make_header_error("truncated", datagram, offset, "length", problem)
        if length < remaining and not _is_complete_pdu(datagram, offset + length):
            length = _correct_short_length(datagram, offset, length)
        yield offset, length
        offset += length
        is_padded = offset < end and not datagram[offset]
        if is_padded:
            offset += -offset % _BUNDLE_ALIGNMENT
        if offset >= end or (datagram[offset] not in VERSIONS and (is_padded or end - offset < HEADER_SIZE)):
            return  # any remaining bytes are padding, or trailing data that cannot be a PDU of any version


def _infer_length(datagram: bytes, start: int) -> int:
    """Return the size of the PDU at `start`, whose length field is 0.

    A standard type ends with its layout if another PDU follows. Otherwise the PDU takes the rest of the datagram.
    """
    end = len(datagram)
    cls = STANDARD_PDU_TYPES.get(datagram[start + 2])
    if cls is None:
        return end - start
    min_end = start + _get_min_size(cls, datagram[start])
    if min_end + HEADER_SIZE > end:
        return end - start

    # An open-ended layout would read on into the following PDUs, so find an upper bound for this one first.
    next_header = _find_next_header(cls, datagram, start, min_end)
    layout_end = find_layout_end(cls, datagram, start, min(next_header, start + _MAX_PDU_SIZE))
    if layout_end is not None and _is_followed_by_header(datagram, start, layout_end):
        return layout_end - start
    return next_header - start


def _find_next_header(cls: type[Pdu], datagram: bytes, start: int, min_offset: int) -> int:
    """Return the first offset from `min_offset` on at which the PDU at `start` can end and a header begins.

    Only headers with that PDU's version and exercise are found. Return the datagram's size if there is none.
    """
    header_prefix = datagram[start : start + 2]
    search_end = min(len(datagram) - HEADER_SIZE, start + _MAX_PDU_SIZE) + len(header_prefix)
    attempt_count = 0
    offset = datagram.find(header_prefix, min_offset, search_end)
    while offset >= 0 and attempt_count < _MAX_HEADER_CANDIDATES:
        if _has_standard_type(datagram, offset) and _find_error_reason(cls, datagram, start, offset) is None:
            return offset
        attempt_count += 1
        offset = datagram.find(header_prefix, offset + 1, search_end)
    return len(datagram)


def _correct_short_length(datagram: bytes, start: int, stated_length: int) -> int:
    """Return the size of the PDU at `start`, which is `stated_length` unless that is too short for its fields.

    The larger size is accepted only if the fields end exactly at the end of the datagram or at another PDU.
    A count of whole records beyond `stated_length` remains an error, unless the type declares `may_exceed_length`.
    """
    cls = STANDARD_PDU_TYPES.get(datagram[start + 2])
    if cls is None or find_layout_end(cls, datagram, start, start + stated_length) is not None:
        return stated_length
    layout_end = find_layout_end(cls, datagram, start, min(len(datagram), start + stated_length + _MAX_PDU_SIZE))
    if layout_end is None or (layout_end < len(datagram) and not _is_followed_by_header(datagram, start, layout_end)):
        return stated_length
    error_reason = _find_error_reason(cls, datagram, start, start + stated_length)
    missing_size = layout_end - start - stated_length
    if error_reason is None or missing_size <= 0:
        return stated_length
    if error_reason == "bad_count" and missing_size >= _MIN_RECORD_SIZE and not cls.may_exceed_length:
        return stated_length
    return layout_end - start


def _is_complete_pdu(datagram: bytes, offset: int) -> bool:
    """Return whether `offset` has a header with a supported version and a length that fits the datagram."""
    remaining = len(datagram) - offset
    if remaining < HEADER_SIZE or datagram[offset] not in VERSIONS:
        return False
    return HEADER_SIZE <= (datagram[offset + 8] << 8 | datagram[offset + 9]) <= remaining


def _is_followed_by_header(datagram: bytes, start: int, end: int) -> bool:
    """Return whether a plausible header follows the PDU in `datagram[start:end]`, directly or after padding."""
    offset = end
    if offset < len(datagram) and not datagram[offset]:
        offset += -offset % _BUNDLE_ALIGNMENT
    if offset + HEADER_SIZE > len(datagram) or datagram[offset] not in VERSIONS:
        return False
    return datagram[offset + 1] == datagram[start + 1] or _has_standard_type(datagram, offset)


def _has_standard_type(datagram: bytes, offset: int) -> bool:
    """Return whether the header at `offset` has a standard PDU type together with that type's family."""
    cls = STANDARD_PDU_TYPES.get(datagram[offset + 2])
    return cls is not None and cls.family == datagram[offset + 3]


def _find_error_reason(cls: type[Pdu], datagram: bytes, start: int, end: int) -> str | None:
    """Return the `reason` of the DecodeError that decoding `datagram[start:end]` raises, or None if it raises none."""
    try:
        compile_pdu_decoder(cls, datagram[start])(datagram, start, end)
    except DecodeError as error:
        return error.reason
    except UnknownSizeError:  # it is decoded as `Unknown`
        return None
    return None


@cache
def _get_min_size(cls: type[Pdu], version: int) -> int:
    return get_layout(cls).get_min_size(version)


def _make_header_error(reason: str, datagram: bytes, start: int, field: str, problem: str) -> DecodeError:
    """Return the error for `field` of the header at `start`. It names the PDU's type if that can be read."""
    title = "PDU"
    if start + 2 < len(datagram) and datagram[start] in VERSIONS:
        pdu_type = datagram[start + 2]
        cls = STANDARD_PDU_TYPES.get(pdu_type)
        title = cls.__name__ if cls else f"PDU of type {pdu_type}"
    return DecodeError(reason, title, field, start + _HEADER_FIELDS.index(field), problem)
