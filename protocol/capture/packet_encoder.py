"""Encodes captured packets as pcapng or pcap, with their bytes and exact times unchanged."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Collection

import numpy as np

from ..arrays import Array, Rows, list_distinct
from ..bulk.datagrams import Datagrams
from .containers import PCAP_MAGIC_NUMBERS, CaptureInterface, PacketBatch, iter_options
from .packet_decoder import LINK_TYPE_ETHERNET
from .writer import (
    FLAGS_OPTION,
    PACKET_BLOCK_HEADER,
    build_block_headers,
    build_file_header,
    build_records,
    copy_spans,
    pack_options,
    write_records,
)

NANOSECONDS_PER_SECOND = 10**9
_MAX_TIME_S = 9 * 10**9  # in the year 2255, near the limit of int64 nanoseconds
_MAX_VECTORIZED_TICKS_PER_SECOND = 10**10  # times 10**9, this fits in uint64
_PCAP_SNAP_LENGTH = 262_144
_PCAP_RECORD_HEADER = np.dtype([(name, "<u4") for name in ("seconds", "fraction", "captured", "original")])
_COMMENT_OPTION = 1
_INTEGER_OPTIONS = (FLAGS_OPTION, 4, 5, 6)  # with the drop count, the packet id and the queue
_BLOCK_SIZE_FIELD = np.dtype("<u4")


def compute_times_ns(packets: PacketBatch, rows: Rows) -> Array:
    """Return the times of the packets at `rows` in whole nanoseconds since 1970, which a float64 cannot hold."""
    headers = packets.headers
    times = packets.times[rows]
    interface_indices = headers.interface_indices[rows]
    times_ns: Array = np.rint(np.clip(times, 0, _MAX_TIME_S) * 1e6).astype(np.int64) * 1000
    is_exact = headers.has_time[rows] & (times >= 0) & (times < _MAX_TIME_S)
    for index in list_distinct(interface_indices[is_exact]):
        interface = headers.interfaces[index]
        mask = is_exact & (interface_indices == index)
        ticks = headers.ticks[rows[mask]]
        ticks_per_second = interface.ticks_per_second
        if ticks_per_second > _MAX_VECTORIZED_TICKS_PER_SECOND:
            ticks = ticks.astype(object)
        seconds = (ticks // ticks_per_second).astype(np.int64) + interface.offset_s
        fractions_ns = ticks % ticks_per_second * NANOSECONDS_PER_SECOND // ticks_per_second
        times_ns[mask] = seconds * NANOSECONDS_PER_SECOND + fractions_ns.astype(np.int64)
    return times_ns


class PacketEncoder(ABC):
    """The format of an output file for packets that were captured on `interfaces`.

    All times have one resolution, microseconds if that is exact, since some readers take it from the first interface.
    """

    def __init__(self, interfaces: Collection[CaptureInterface]) -> None:
        self._interfaces = interfaces or [CaptureInterface(LINK_TYPE_ETHERNET, 10**6)]
        needs_nanoseconds = any(10**6 % interface.ticks_per_second for interface in interfaces)
        self._ticks_per_second = NANOSECONDS_PER_SECOND if needs_nanoseconds else 10**6

    @abstractmethod
    def build_header(self) -> bytes:
        """Return the bytes that precede the first packet."""

    @abstractmethod
    def encode_packets(self, packets: PacketBatch, rows: Rows, times_ns: Array) -> tuple[bytearray, Rows]:
        """Return the records of the packets at `rows`, whose times are `times_ns`, and the size of each record."""

    def _to_ticks(self, times_ns: Array) -> Array:
        ticks: Array = np.maximum(times_ns, 0) // (NANOSECONDS_PER_SECOND // self._ticks_per_second)
        return ticks


class PcapngEncoder(PacketEncoder):
    """Little-endian pcapng with one section. Interfaces that have the same number and description become one."""

    def __init__(self, interfaces: Collection[CaptureInterface]) -> None:
        super().__init__(interfaces)
        self._output_indices: dict[CaptureInterface, int] = {}
        for interface in self._interfaces:
            self._output_indices.setdefault(self._to_output_interface(interface), len(self._output_indices))

    def build_header(self) -> bytes:
        """Return the Section Header Block and every Interface Description Block."""
        return build_file_header(self._output_indices)

    def encode_packets(self, packets: PacketBatch, rows: Rows, times_ns: Array) -> tuple[bytearray, Rows]:
        """Return an Enhanced Packet Block for each of `rows`, with the packet's options, and the size of each."""
        starts = packets.starts[rows]
        sizes = packets.ends[rows] - starts
        padded_sizes = sizes + -sizes % 4
        options = _read_options(packets, rows, starts + padded_sizes)
        block_sizes = PACKET_BLOCK_HEADER.itemsize + padded_sizes + options.lengths + _BLOCK_SIZE_FIELD.itemsize
        block_ends = block_sizes.cumsum()
        input_indices = packets.headers.interface_indices[rows]
        output_indices = np.zeros(len(packets.headers.interfaces), np.intp)
        for index in list_distinct(input_indices):
            output_indices[index] = self._output_indices[self._to_output_interface(packets.headers.interfaces[index])]
        headers = build_block_headers(self._to_ticks(times_ns), block_sizes, sizes)
        headers["interface"] = output_indices[input_indices]
        headers["original"] = packets.headers.original_sizes[rows]

        buffer = bytearray(int(block_sizes.sum()))
        offsets = write_records(buffer, block_ends - block_sizes, headers)
        copy_spans(buffer, offsets, packets.data, starts, sizes)
        copy_spans(buffer, offsets + padded_sizes, options.data, options.starts, options.lengths)
        write_records(buffer, block_ends - _BLOCK_SIZE_FIELD.itemsize, block_sizes.astype(_BLOCK_SIZE_FIELD))
        return buffer, block_sizes

    def _to_output_interface(self, interface: CaptureInterface) -> CaptureInterface:
        return interface._replace(ticks_per_second=self._ticks_per_second, offset_s=0)


class PcapEncoder(PacketEncoder):
    """Little-endian pcap, which has no options. Raises ValueError if `interfaces` have several link types."""

    def __init__(self, interfaces: Collection[CaptureInterface]) -> None:
        super().__init__(interfaces)
        link_types = sorted({interface.link_type for interface in self._interfaces})
        if len(link_types) > 1:
            raise ValueError(f"a .pcap file has one link type, but the packets have {link_types}; write a .pcapng file")
        self._link_type = link_types[0]

    def build_header(self) -> bytes:
        """Return the file header."""
        magic = PCAP_MAGIC_NUMBERS[self._ticks_per_second]
        return struct.pack("<IHH8xII", magic, 2, 4, _PCAP_SNAP_LENGTH, self._link_type)

    def encode_packets(self, packets: PacketBatch, rows: Rows, times_ns: Array) -> tuple[bytearray, Rows]:
        """Return a record for each of `rows`, and the size of each. Raise ValueError for a time after 2106."""
        seconds, fractions = np.divmod(self._to_ticks(times_ns), self._ticks_per_second)
        if (seconds >> 32).any():
            raise ValueError(f"a .pcap file cannot hold the time {seconds.max()} s since 1970; write a .pcapng file")
        starts = packets.starts[rows]
        sizes = packets.ends[rows] - starts
        original_sizes = packets.headers.original_sizes[rows]
        headers = build_records(
            _PCAP_RECORD_HEADER, seconds=seconds, fraction=fractions, captured=sizes, original=original_sizes
        )
        record_sizes = _PCAP_RECORD_HEADER.itemsize + sizes
        buffer = bytearray(int(record_sizes.sum()))
        offsets = write_records(buffer, record_sizes.cumsum() - record_sizes, headers)
        copy_spans(buffer, offsets, packets.data, starts, sizes)
        return buffer, record_sizes


def _read_options(packets: PacketBatch, rows: Rows, starts: Rows) -> Datagrams:
    """Return the little-endian options of the packets at `rows`, which begin at the offsets `starts`."""
    sizes = np.maximum(packets.headers.option_ends[rows] - starts, 0)
    options = Datagrams(packets.data, starts, sizes, packets.times[rows])
    if packets.headers.byte_order == "<" or not sizes.any():
        return options
    return Datagrams.from_payloads([_convert_big_endian_options(data) for data in options.to_payloads()])


def _convert_big_endian_options(data: bytes) -> bytes:
    """Return the comments and integers among the packet options in `data`. The others' layouts are not known."""
    options = []
    for code, value in iter_options(data, ">"):
        if code == _COMMENT_OPTION:
            options.append((code, value))
        elif code in _INTEGER_OPTIONS:
            options.append((code, value[::-1]))
    return pack_options(options)
