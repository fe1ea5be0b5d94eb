"""Parses the pcap and pcapng file formats into batches of link-layer packets."""

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Floats, Rows
from ..bulk.datagrams import gather

SECTION_BLOCK = 0x0A0D0D0A
INTERFACE_BLOCK = 1
OBSOLETE_PACKET_BLOCK = 2
SIMPLE_PACKET_BLOCK = 3
ENHANCED_PACKET_BLOCK = 6
BYTE_ORDER_MARK = 0x1A2B3C4D
NAME_OPTION = 2
RESOLUTION_OPTION = 9
_OFFSET_OPTION = 14
# Comment, name, description, filter, operating system, FCS length and hardware, none of which has a byte order.
_DESCRIPTIVE_OPTIONS = (1, NAME_OPTION, 3, 11, 12, 13, 15)
RECORDER_INTERFACE_NAME = b"disworld"  # marks our own recordings, in which every datagram counts as DIS

_PCAPNG_MAGIC = SECTION_BLOCK.to_bytes(4)
_PCAP_FILE_HEADER_SIZE = 24
PCAP_MAGIC_NUMBERS = {10**6: 0xA1B2C3D4, 10**9: 0xA1B23C4D}  # by the ticks in a second
_PCAP_VARIANTS = (  # the magic number, the ticks in a second, and the size of a record's header
    *((magic, ticks_per_second, 16) for ticks_per_second, magic in PCAP_MAGIC_NUMBERS.items()),
    (0xA1B2CD34, 10**6, 24),
)
_PCAP_FORMATS = {
    struct.pack(f"{order}I", magic): (order, ticks_per_second, header_size)
    for order in "<>"
    for magic, ticks_per_second, header_size in _PCAP_VARIANTS
}
_PCAPNG_BYTE_ORDERS = {struct.pack(f"{order}I", BYTE_ORDER_MARK): order for order in "<>"}
_MAX_BLOCK_SIZE = 16 << 20
_MAX_INTERFACES = 65_536
_MIN_CHAIN_LENGTH = 4


class CaptureError(ValueError):
    """The file is not a capture, or is in an unsupported format."""


class CorruptCaptureError(Exception):
    """The file is damaged from this point on. The packets before it are valid."""


class CaptureInterface(NamedTuple):
    """A pcapng Interface Description Block, or the file header of a pcap."""

    link_type: int
    ticks_per_second: int
    offset_s: int = 0
    number: int = 0  # within its section
    options: tuple[tuple[int, bytes], ...] = ()  # the code and value of each descriptive option

    @property
    def is_own_recording(self) -> bool:
        """Whether this package recorded the interface."""
        return (NAME_OPTION, RECORDER_INTERFACE_NAME) in self.options


class PacketHeaders(NamedTuple):
    """The fields of a batch's records that only an exact copy of its packets needs."""

    interfaces: Sequence[CaptureInterface]
    interface_indices: Rows
    ticks: Array  # uint64, in the units of the packet's interface
    has_time: Array  # false for a Simple Packet Block, whose `ticks` are undefined
    original_sizes: Array
    option_ends: Rows  # a packet's options lie between its padding and this offset
    byte_order: str


class PacketBatch(NamedTuple):
    """Link-layer packets as columns. Packet i is `data[starts[i] : ends[i]]`."""

    data: bytes
    starts: Rows
    ends: Rows
    times: Floats  # in seconds since 1970
    link_types: Array
    is_own_recording: Array  # recorded by this package, so it needs no DIS detection
    headers: PacketHeaders


def is_packet_capture(head: bytes) -> bool:
    """Return whether `head`, the first bytes of a file, has the magic number of pcap or pcapng."""
    return head[:4] == _PCAPNG_MAGIC or head[:4] in _PCAP_FORMATS


def read_packets(chunks: Iterator[bytes]) -> Iterator[PacketBatch]:
    """Yield the packets of a capture that is read in `chunks`, of which the first must contain the file header.

    Raises:
        CaptureError: The data is not pcap or pcapng.
        CorruptCaptureError: A record or block is malformed.
        EOFError: The file is truncated.
    """
    data = next(chunks, b"")
    read: Callable[[bytes], Iterator[tuple[PacketBatch | None, int]]]
    if data.startswith(_PCAPNG_MAGIC):
        read = _PcapngParser().read_blocks
    elif data[:4] not in _PCAP_FORMATS:
        raise CaptureError("not a pcap or pcapng file")
    elif len(data) < _PCAP_FILE_HEADER_SIZE:
        raise EOFError
    else:
        read = _PcapParser(data).read_records
        data = data[_PCAP_FILE_HEADER_SIZE:]
    while True:
        consumed_size = 0
        for batch, consumed_size in read(data):  # noqa: B007 (the last value is used after the loop)
            if batch:
                yield batch
        chunk = next(chunks, b"")
        if not chunk:
            if consumed_size < len(data):
                raise EOFError
            return
        data = data[consumed_size:] + chunk


class _RecordOffsets:
    """Collects the offsets of a buffer's records, without a Python step for each.

    The candidates come from a vectorised search, and may be wrong or incomplete. But if the record at hand is a
    candidate, the chain of candidates that each begin where the one before ends consists of true records.
    """

    def __init__(self, candidate_offsets: Rows, candidate_sizes: Rows) -> None:
        self._candidate_offsets = candidate_offsets
        self._candidate_ends = candidate_offsets + candidate_sizes
        is_chain_start = np.ones(len(candidate_offsets), bool)
        is_chain_start[1:] = candidate_offsets[1:] != self._candidate_ends[:-1]
        edges = np.append(is_chain_start.nonzero()[0], len(candidate_offsets))
        is_long = np.diff(edges) >= _MIN_CHAIN_LENGTH
        firsts = edges[:-1][is_long]
        index_ranges = zip(firsts.tolist(), edges[1:][is_long].tolist(), strict=True)
        self._chains = dict(zip(candidate_offsets[firsts].tolist(), index_ranges, strict=True))
        self._chained_offsets: list[Rows] = []
        self._single_offsets: list[int] = []

    def add(self, offset: int, size: int) -> int:
        """Add the record at `offset`, and the chain that it starts, if any. Return the offset of the next record."""
        if offset not in self._chains:
            self._single_offsets.append(offset)
            return offset + size
        first, end = self._chains[offset]
        self._chained_offsets.append(self._candidate_offsets[first:end])
        return self._candidate_ends.item(end - 1)

    def pop_offsets(self) -> Rows:
        """Return the offsets that were added since the last call, in order."""
        offsets = np.concatenate([np.array(self._single_offsets, np.intp), *self._chained_offsets])
        offsets.sort(kind="stable")
        self._chained_offsets = []
        self._single_offsets = []
        return offsets


class _PcapParser:
    def __init__(self, header: bytes) -> None:
        self._byte_order, self._ticks_per_second, self._record_header_size = _PCAP_FORMATS[header[:4]]
        self._link_type = struct.unpack_from(self._byte_order + "I", header, 20)[0] & 0xFFFF

    def read_records(self, data: bytes) -> Iterator[tuple[PacketBatch | None, int]]:
        """Yield the complete records at the start of `data` as one batch, with the offset at which they end."""
        unpack_captured_size = struct.Struct(self._byte_order + "8xI").unpack_from
        header_size = self._record_header_size
        end = len(data)
        record_offsets = _RecordOffsets(*self._find_candidates(data))
        offset = 0
        size = 0
        while offset + header_size <= end:
            size = unpack_captured_size(data, offset)[0] + header_size
            if offset + size > end:
                break
            offset = record_offsets.add(offset, size)
        starts = record_offsets.pop_offsets()
        count = len(starts)
        if count:
            seconds, fractions, sizes, original_sizes = _read_words(data, starts, self._byte_order, 4)
            ticks = (seconds * self._ticks_per_second + fractions).view(np.uint64)
            times = ticks / self._ticks_per_second
            link_types = np.full(count, self._link_type)
            is_own_recording = np.zeros(count, bool)
            packet_starts = starts + header_size
            ends = packet_starts + sizes
            interfaces = [CaptureInterface(self._link_type, self._ticks_per_second)]
            interface_indices = np.zeros(count, np.intp)
            has_time = np.ones(count, bool)
            headers = PacketHeaders(
                interfaces, interface_indices, ticks, has_time, original_sizes, ends, self._byte_order
            )
            yield PacketBatch(data, packet_starts, ends, times, link_types, is_own_recording, headers), offset
        if size > _MAX_BLOCK_SIZE:
            raise CorruptCaptureError("has a packet of an impossible size")

    def _find_candidates(self, data: bytes) -> tuple[Rows, Rows]:
        """Return the offsets and sizes of what look like whole, unsnapped records of about the first one's date."""
        date_index = 2 if self._byte_order == "<" else 1  # the byte of the seconds that changes every 18 hours
        if len(data) < self._record_header_size or not data[date_index]:  # too many bytes are 0
            return np.zeros(0, np.intp), np.zeros(0, np.intp)
        date_bytes = np.frombuffer(data, np.uint8, len(data) - self._record_header_size + 1, date_index)
        offsets = (date_bytes == data[date_index]).nonzero()[0]
        captured, original = _read_words(data, offsets + 8, self._byte_order, 2)
        sizes = captured + self._record_header_size
        is_record = (captured == original) & (captured > 0) & (offsets + sizes <= len(data))
        return offsets[is_record], sizes[is_record]


class _PcapngParser:
    def __init__(self) -> None:
        self._byte_order = "<"
        self._last_time = 0.0
        self._interfaces: list[CaptureInterface] = []

    def read_blocks(self, data: bytes) -> Iterator[tuple[PacketBatch | None, int]]:
        """Yield the packets of the complete blocks in `data`, a batch for each section, with the offset of its end."""
        unpack_header = struct.Struct(self._byte_order + "II").unpack_from
        end = len(data)
        block_offsets = _RecordOffsets(*self._find_candidates(data))
        offset = 0
        error_message = ""
        while offset + 12 <= end:
            block_type, size = unpack_header(data, offset)
            if block_type == SECTION_BLOCK:
                yield from self._parse_packet_blocks(data, block_offsets.pop_offsets(), offset)
                order = _PCAPNG_BYTE_ORDERS.get(data[offset + 8 : offset + 12])
                if order is None:
                    raise CorruptCaptureError("has a malformed block")
                self._interfaces = []
                if order != self._byte_order:
                    self._byte_order = order
                    block_offsets = _RecordOffsets(*self._find_candidates(data))
                unpack_header = struct.Struct(order + "II").unpack_from
                size = unpack_header(data, offset)[1]
            if not 12 <= size <= _MAX_BLOCK_SIZE or size & 3:
                error_message = "has a block of an impossible size"
                break
            if offset + size > end:
                break
            if block_type in (ENHANCED_PACKET_BLOCK, SIMPLE_PACKET_BLOCK, OBSOLETE_PACKET_BLOCK):
                offset = block_offsets.add(offset, size)
                continue
            if block_type == INTERFACE_BLOCK and not self._add_interface(data[offset + 8 : offset + size - 4]):
                error_message = "has a malformed block"
                break
            offset += size
        yield from self._parse_packet_blocks(data, block_offsets.pop_offsets(), offset)
        if error_message:
            raise CorruptCaptureError(error_message)

    def _find_candidates(self, data: bytes) -> tuple[Rows, Rows]:
        """Return the offsets and sizes of what look like whole Enhanced Packet Blocks."""
        words = np.frombuffer(data, self._byte_order + "u4", len(data) // 4)
        indices = (words[:-1] == ENHANCED_PACKET_BLOCK).nonzero()[0]
        sizes = words[indices + 1].astype(np.intp)
        trailers = words.take(indices + sizes // 4 - 1, mode="clip")
        is_block = (sizes >= 12) & (sizes % 4 == 0) & (4 * indices + sizes <= len(data)) & (trailers == sizes)
        return 4 * indices[is_block], sizes[is_block]

    def _parse_packet_blocks(self, data: bytes, offsets: Rows, end: int) -> Iterator[tuple[PacketBatch | None, int]]:
        """Yield the packet blocks at `offsets` as one batch, with `end`.

        At a malformed block, yield those before it and raise `CorruptCaptureError`.
        """
        block_types, sizes, first_word, high, low, captured, original = _read_words(data, offsets, self._byte_order, 7)
        is_simple = block_types == SIMPLE_PACKET_BLOCK
        is_obsolete = block_types == OBSOLETE_PACKET_BLOCK
        # The first word is the interface index. In an obsolete block only its first 16 bits are, and in a simple
        # block, whose interface is always 0, it is the packet's original size.
        first_half_word = first_word & 0xFFFF if self._byte_order == "<" else first_word >> 16
        interface_indices = np.where(is_obsolete, first_half_word, first_word * ~is_simple)
        starts = offsets + np.where(is_simple, 12, 28)
        ends = starts + np.where(is_simple, np.minimum(first_word, sizes - 16), captured)
        is_valid = (interface_indices < len(self._interfaces)) & (starts <= ends) & (ends <= offsets + sizes - 4)
        if not is_valid.all():
            yield from self._parse_packet_blocks(data, offsets[: is_valid.argmin()], end)
            raise CorruptCaptureError("has a malformed block")
        if not len(offsets):
            yield None, end
            return
        interfaces = tuple(self._interfaces)
        link_types = np.array([interface.link_type for interface in interfaces]).take(interface_indices)
        is_own_recording = np.array([interface.is_own_recording for interface in interfaces]).take(interface_indices)
        clocks = np.array([(interface.ticks_per_second, interface.offset_s) for interface in interfaces], float)
        ticks_per_second, offset_s = clocks.T.take(interface_indices, axis=1)
        ticks = (high << 32 | low).view(np.uint64)
        times = ticks / ticks_per_second + offset_s
        if is_simple.any():  # which has no time, so it takes that of the packet before it
            times = np.append(self._last_time, times)[np.maximum.accumulate(np.arange(1, len(times) + 1) * ~is_simple)]
        self._last_time = times[-1]
        original_sizes = np.where(is_simple, first_word, original)
        option_ends = np.where(is_simple, ends, offsets + sizes - 4)
        headers = PacketHeaders(
            interfaces, interface_indices, ticks, ~is_simple, original_sizes, option_ends, self._byte_order
        )
        yield PacketBatch(data, starts, ends, times, link_types, is_own_recording, headers), end

    def _add_interface(self, body: bytes) -> bool:
        """Parse the `body` of an Interface Description Block. Return False if it is malformed or one too many."""
        options = dict(iter_options(body[8:], self._byte_order))
        try:
            (link_type,) = struct.unpack_from(self._byte_order + "H", body)
            (resolution,) = struct.unpack("B", options.get(RESOLUTION_OPTION, b"\6"))
            (offset_s,) = struct.unpack(self._byte_order + "q", options.get(_OFFSET_OPTION, bytes(8)))
        except struct.error:
            return False
        base = 2 if resolution & 128 else 10
        ticks_per_second = base ** (resolution & 127)
        if len(self._interfaces) == _MAX_INTERFACES:
            return False
        descriptions = tuple((code, options[code]) for code in _DESCRIPTIVE_OPTIONS if code in options)
        number = len(self._interfaces)
        self._interfaces.append(CaptureInterface(link_type, ticks_per_second, offset_s, number, descriptions))
        return True


def iter_options(data: bytes, byte_order: str) -> Iterator[tuple[int, bytes]]:
    """Yield the code and value of each pcapng option in `data`."""
    offset = 0
    while offset + 4 <= len(data):
        code, size = struct.unpack_from(byte_order + "HH", data, offset)
        yield code, data[offset + 4 : offset + 4 + size]
        offset += 4 + size + -size % 4


def _read_words(data: bytes, starts: Rows, byte_order: str, count: int) -> Array:
    """Return the first `count` 32-bit words at each offset, in shape (count, n)."""
    words = gather(data, starts, f"V{4 * count}").view(byte_order + "u4")
    return words.reshape(-1, count).T.astype(np.int64, order="C")
