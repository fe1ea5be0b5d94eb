"""The binary form of open-dis's `.dislog`: PDUs end to end, with no header, delimiters or receive times.

open-dis writes it through a UTF-8 decoder and encoder. That replaces most bytes above 127 with U+FFFD, and can append
zeros to a datagram. Such a file is called transcoded here. A file of unchanged PDUs is read too.
"""

import codecs
import math
import re
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from ...bulk.datagrams import MAX_DATAGRAM_SIZE
from ...timestamps import HOUR_S, to_seconds_past_hour
from ...wire.codec import find_layout_end
from ...wire.framing import STANDARD_PDU_TYPES
from ...wire.header import HEADER_SIZE, VERSIONS
from ..dis_detection import MAX_FAMILY, MAX_PDU_TYPE
from .records import LogFormat, LogRecord, Warn

_REPLACEMENT_CHARACTER = "\ufffd"
_LOST_BYTE = 0xFF  # stands for a replaced byte, since UTF-8 never contains it
_TIMESTAMP = slice(4, 8)
_LENGTH = slice(8, 10)
_STANDARD_HEADER = re.compile(
    rb"[\x%02x-\x%02x].[\x01-\x%02x][\x01-\x%02x]" % (VERSIONS[0], VERSIONS[-1], MAX_PDU_TYPE, MAX_FAMILY), re.DOTALL
)
_PADDING = re.compile(rb"\0{0,7}")
_TRANSCODED_PADDING = re.compile(rb"\0{0,8192}")
_LOOKAHEAD_BYTES = 2 * MAX_DATAGRAM_SIZE
_MAX_CLOCK_STEP_S = 600.0
_MAX_CLOCK_COUNT = 65_536


class _PduSplitter:
    """Finds the PDUs in a stream, and resumes at the next standard header after damage."""

    def __init__(self, is_transcoded: bool) -> None:
        self.skipped_size = 0
        self.is_truncated = False
        self._is_transcoded = is_transcoded
        self._padding = _TRANSCODED_PADDING if is_transcoded else _PADDING
        self._data = b""

    def split_pdus(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        offset = 0
        is_synchronized = True
        for chunk in chain(filter(None, chunks), [b""]):
            data = self._data[offset:] + chunk
            self._data = data
            offset = 0
            stop_offset = len(data) - _LOOKAHEAD_BYTES if chunk else len(data)
            while offset < stop_offset:
                end = self._find_end(offset) if is_synchronized else None
                if end is not None:
                    yield data[offset:end]
                    offset = self._skip_padding(end)
                    is_synchronized = self._is_boundary(end)
                    continue
                header = _STANDARD_HEADER.search(data, offset + is_synchronized)
                if header is None and is_synchronized and not chunk:
                    self.is_truncated = True
                    return
                next_offset = header.start() if header else stop_offset
                self.skipped_size += next_offset - offset
                offset = next_offset
                is_synchronized = header is not None

    def _find_end(self, start: int) -> int | None:
        """Return the offset at which the PDU at `start` ends, or None if it is not whole.

        Its length field decides if another PDU follows there, and otherwise its layout or the next header does.
        """
        data = self._data
        if start + HEADER_SIZE > len(data):
            return None
        length = data[start + 8] << 8 | data[start + 9]
        if self._is_transcoded and data[start + 9] == _LOST_BYTE:
            length = 0
        is_valid_length = HEADER_SIZE <= length <= min(MAX_DATAGRAM_SIZE, len(data) - start)
        if is_valid_length and self._is_boundary(start + length):
            return start + length
        max_end = min(len(data), start + MAX_DATAGRAM_SIZE)
        header = _STANDARD_HEADER.search(data, start + HEADER_SIZE, max_end)
        next_start = header.start() if header else max_end
        cls = STANDARD_PDU_TYPES.get(data[start + 2])
        layout_end = find_layout_end(cls, data, start, max_end) if cls else None
        # An open-ended layout takes all the bytes that it is given.
        if layout_end and layout_end < max_end and self._is_boundary(layout_end):
            is_padding_included = not length and not self._is_transcoded  # open-dis has some longer layouts
            return self._skip_padding(layout_end) if is_padding_included else layout_end
        if is_valid_length and start + length <= next_start:
            return start + length
        if not length and (header or layout_end):
            return next_start
        return None

    def _skip_padding(self, offset: int) -> int:
        padding = self._padding.match(self._data, offset)
        assert padding is not None
        return padding.end()

    def _is_boundary(self, offset: int) -> bool:
        """Return whether a header or the end of the data follows `offset`, directly or after padding."""
        data = self._data
        offset = self._skip_padding(offset)
        if offset + HEADER_SIZE > len(data):
            return offset == len(data) or data[offset] in VERSIONS
        if _STANDARD_HEADER.match(data, offset):
            return True
        is_vendor_type = data[offset + 2] > MAX_PDU_TYPE or not data[offset + 3]
        has_length = (data[offset + 8] << 8 | data[offset + 9]) >= HEADER_SIZE
        return data[offset] in VERSIONS and data[offset + 2] > 0 and is_vendor_type and has_length


class _TimestampClock:
    """Derives the elapsed time from DIS timestamps. Each sender's PDU type has its own, with an unknown offset."""

    def __init__(self) -> None:
        self.elapsed_s = 0.0
        self._clocks: dict[bytes, tuple[float, float]] = {}  # the last timestamp, and its elapsed time

    def advance_time(self, pdu: bytes) -> None:
        key = pdu[1:3] + pdu[HEADER_SIZE : HEADER_SIZE + 4]  # the exercise, type, site and application
        timestamp_s = to_seconds_past_hour(np.frombuffer(pdu[_TIMESTAMP], ">u4")).item()
        last_timestamp_s, elapsed_s = self._clocks.get(key, (timestamp_s, self.elapsed_s))
        elapsed_s += math.remainder(timestamp_s - last_timestamp_s, HOUR_S)
        if abs(elapsed_s - self.elapsed_s) > _MAX_CLOCK_STEP_S:
            elapsed_s = self.elapsed_s
        if len(self._clocks) > _MAX_CLOCK_COUNT:
            self._clocks.clear()
        self._clocks[key] = (timestamp_s, elapsed_s)
        self.elapsed_s = max(self.elapsed_s, elapsed_s)


def is_single_datagram(content: bytes) -> bool:
    """Return whether `content`, which starts with a DIS version, is one raw datagram rather than a log of several."""
    pdus = _PduSplitter(is_transcoded=False).split_pdus(iter([content]))
    return not _detect_log(content) or (len(list(islice(pdus, 2))) < 2 and not _is_transcoded(content))


def _is_transcoded(head: bytes) -> bool:
    """Return whether `head` has more replacement characters than invalid UTF-8 sequences."""
    replaced_count = head.count(_REPLACEMENT_CHARACTER.encode())
    return replaced_count > 0 and head.decode(errors="replace").count(_REPLACEMENT_CHARACTER) < 2 * replaced_count


def _mark_lost_bytes(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the chunks of a transcoded file, with `_LOST_BYTE` for each replacement character."""
    for text in codecs.iterdecode(chunks, "utf-8", "replace"):
        yield text.encode().replace(_REPLACEMENT_CHARACTER.encode(), bytes([_LOST_BYTE]))


def _repair_header(pdu: bytes) -> bytes | None:
    """Return `pdu` with its length restored, or None unless its lost bytes are all in its timestamp and length."""
    length = len(pdu).to_bytes(2)
    transcoded_length = bytes(byte if byte < 0x80 else _LOST_BYTE for byte in length)
    # One replacement character can stand for several bytes, and then the length field is displaced.
    if pdu[_LENGTH] != transcoded_length or _LOST_BYTE in pdu[: _TIMESTAMP.start] + pdu[_LENGTH.stop :]:
        return None
    return pdu[: _LENGTH.start] + length + pdu[_LENGTH.stop :]


def _detect_log(head: bytes) -> bool:
    if len(head) < HEADER_SIZE or head[0] not in VERSIONS:
        return False
    length = int.from_bytes(head[_LENGTH])
    if length == len(head) or _STANDARD_HEADER.match(head):
        return True
    return HEADER_SIZE <= length < len(head) and head[length : length + 2] == head[:2]


def _read_records(chunks: Iterator[bytes], warn: Warn) -> Iterator[LogRecord]:
    head = next(chunks)
    is_transcoded = _is_transcoded(head)
    chunks = chain([head], chunks)
    splitter = _PduSplitter(is_transcoded)
    clock = _TimestampClock()
    dropped_count = 0
    inexact_count = 0
    for pdu in splitter.split_pdus(_mark_lost_bytes(chunks) if is_transcoded else chunks):
        has_lost_bytes = is_transcoded and _LOST_BYTE in pdu
        payload = _repair_header(pdu) if has_lost_bytes else pdu
        if payload is None:
            dropped_count += 1
            continue
        if has_lost_bytes and _LOST_BYTE in payload[_TIMESTAMP]:
            inexact_count += 1
        else:
            clock.advance_time(payload)
        yield clock.elapsed_s, payload
    if dropped_count or inexact_count:
        warn(
            f"open-dis replaced bytes above 127 in writing this binary log. PDUs that were skipped: {dropped_count:,}; "
            f"kept with a wrong timestamp: {inexact_count:,}; record with ENCODING_BASE64 or ENCODING_PLAINTEXT"
        )
    if splitter.skipped_size:
        warn(f"bytes that are in no whole PDU and were skipped: {splitter.skipped_size:,}")
    if splitter.is_truncated:
        raise EOFError


FORMAT = LogFormat("open-dis .dislog (binary)", _detect_log, _read_records)
