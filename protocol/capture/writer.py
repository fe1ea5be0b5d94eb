"""Encodes datagrams as pcapng, each with UDP, IP and Ethernet headers so that any packet tool can read it."""

import struct
from collections.abc import Iterable

import numpy as np

from ..arrays import Array, Rows, list_distinct
from ..bulk.datagrams import (
    IPV4_MAPPED_PREFIX,
    MAX_DATAGRAM_SIZE,
    Datagrams,
    as_bytes,
    gather,
    make_sliding_view,
    select_records,
)
from .containers import (
    BYTE_ORDER_MARK,
    ENHANCED_PACKET_BLOCK,
    INTERFACE_BLOCK,
    NAME_OPTION,
    RECORDER_INTERFACE_NAME,
    RESOLUTION_OPTION,
    SECTION_BLOCK,
    CaptureInterface,
)
from .packet_decoder import (
    ENDPOINT_FIELDS,
    ETHERTYPE_IPV4,
    ETHERTYPE_IPV6,
    IP_PROTOCOL_UDP,
    IPV4_HEADER,
    IPV6_HEADER,
    LINK_TYPE_ETHERNET,
    UDP_HEADER,
)

FLAGS_OPTION = 2
_APPLICATION_OPTION = 4
_INBOUND = 1
_OUTBOUND = 2
_HOP_LIMIT = 64
_RECORDER_INTERFACE = CaptureInterface(LINK_TYPE_ETHERNET, 10**6, options=((NAME_OPTION, RECORDER_INTERFACE_NAME),))
PACKET_BLOCK_HEADER = np.dtype(
    [(name, "<u4") for name in ("type", "size", "interface", "high", "low", "captured", "original")]
)
_ETHERNET_HEADER = np.dtype([("hardware", "V12"), ("type", ">u2")])
_BLOCK_TRAILER = np.dtype(
    [("option", "<u2"), ("option_size", "<u2"), ("flags", "<u4"), ("end", "<u4"), ("size", "<u4")]
)


def build_file_header(interfaces: Iterable[CaptureInterface] = (_RECORDER_INTERFACE,)) -> bytes:
    """Return the Section Header Block and Interface Description Blocks that start a file, by default a recording.

    The `interfaces` must count in microseconds or nanoseconds since 1970.
    """
    section_fields = struct.pack("<IHHq", BYTE_ORDER_MARK, 1, 0, -1)
    blocks = [_build_block(SECTION_BLOCK, section_fields, [(_APPLICATION_OPTION, RECORDER_INTERFACE_NAME)])]
    for interface in interfaces:
        options = list(interface.options)
        if interface.ticks_per_second == 10**9:
            options.append((RESOLUTION_OPTION, bytes([9])))
        blocks.append(_build_block(INTERFACE_BLOCK, struct.pack("<HxxI", interface.link_type, 0), options))
    return b"".join(blocks)


def build_packet_blocks(datagrams: Datagrams, is_outbound: Array | bool = False) -> tuple[bytearray, Rows]:
    """Return an Enhanced Packet Block for each of `datagrams`, and the offset at which each block ends.

    The datagrams' times are in seconds since 1970. `is_outbound` gives the direction flag, of each or of all.
    """
    metadata = datagrams.get_metadata()
    is_ipv4 = (metadata["source"]["high"] == 0) & (metadata["source"]["low"] >> 32 == IPV4_MAPPED_PREFIX >> 32)
    # IPv6's length field excludes the IP header, so its datagrams can be that much longer.
    lengths = np.minimum(datagrams.lengths, MAX_DATAGRAM_SIZE + IPV4_HEADER.itemsize * ~is_ipv4)
    ip_sizes = np.where(is_ipv4, IPV4_HEADER.itemsize, IPV6_HEADER.itemsize)
    packet_sizes = _ETHERNET_HEADER.itemsize + ip_sizes + UDP_HEADER.itemsize + lengths
    padding_sizes = -packet_sizes % 4
    block_sizes = PACKET_BLOCK_HEADER.itemsize + packet_sizes + padding_sizes + _BLOCK_TRAILER.itemsize
    block_ends = block_sizes.cumsum()
    buffer = bytearray(int(block_sizes.sum()))

    microseconds = np.rint(np.maximum(datagrams.times, 0) * 1e6).astype(np.uint64)
    headers = build_block_headers(microseconds, block_sizes, packet_sizes)
    offsets = write_records(buffer, block_ends - block_sizes, headers)
    ethertypes = np.where(is_ipv4, ETHERTYPE_IPV4, ETHERTYPE_IPV6)
    offsets = write_records(buffer, offsets, build_records(_ETHERNET_HEADER, type=ethertypes))
    ports = {endpoint: metadata[endpoint]["port"] for endpoint in ENDPOINT_FIELDS}
    udp_headers = build_records(UDP_HEADER, length=lengths + UDP_HEADER.itemsize, **ports)
    for mask, build_ip_headers in ((is_ipv4, _build_ipv4_headers), (~is_ipv4, _build_ipv6_headers)):
        ip_headers = build_ip_headers(select_records(metadata, mask), udp_headers["length"][mask])
        write_records(buffer, offsets[mask], ip_headers)
    offsets = write_records(buffer, offsets + ip_sizes, udp_headers)
    copy_spans(buffer, offsets, datagrams.data, datagrams.starts, lengths)
    flags = np.where(is_outbound, _OUTBOUND, _INBOUND)
    trailers = build_records(_BLOCK_TRAILER, option=FLAGS_OPTION, option_size=4, flags=flags, size=block_sizes)
    write_records(buffer, block_ends - _BLOCK_TRAILER.itemsize, trailers)
    return buffer, block_ends


def pack_options(options: Iterable[tuple[int, bytes]]) -> bytes:
    """Return pcapng `options`, which are pairs of a code and a value, and their end marker; or nothing if empty."""
    packed = b"".join(struct.pack("<HH", code, len(value)) + value + bytes(-len(value) % 4) for code, value in options)
    return packed + bytes(4) if packed else b""


def _build_block(block_type: int, fields: bytes, options: Iterable[tuple[int, bytes]]) -> bytes:
    body = fields + pack_options(options)
    size = len(body) + 12
    return struct.pack(f"<II{len(body)}sI", block_type, size, body, size)


def build_block_headers(ticks: Array, block_sizes: Array, packet_sizes: Array) -> Array:
    """Return the `PACKET_BLOCK_HEADER` records of unsnapped packets on interface 0."""
    return build_records(
        PACKET_BLOCK_HEADER,
        type=ENHANCED_PACKET_BLOCK,
        size=block_sizes,
        high=ticks >> 32,
        low=ticks & 0xFFFFFFFF,
        captured=packet_sizes,
        original=packet_sizes,
    )


def copy_spans(buffer: bytearray, offsets: Rows, data: bytes, starts: Rows, lengths: Rows) -> None:
    """Copy the `lengths` bytes at each of `starts` in `data` to the corresponding offset in `buffer`."""
    for length in list_distinct(lengths[lengths > 0]):
        has_length = lengths == length
        write_records(buffer, offsets[has_length], gather(data, starts[has_length], f"V{length}"))


def write_records(buffer: bytearray, offsets: Rows, records: Array) -> Rows:
    """Write each of `records` at its offset in `buffer`, and return the offsets that follow them."""
    if len(offsets):
        make_sliding_view(buffer, records.itemsize)[offsets] = as_bytes(records)
    return offsets + records.itemsize


def build_records(dtype: np.dtype[np.void], **fields: Array | int) -> Array:
    """Return records of `dtype` that have these `fields`, and 0 in the others."""
    records = np.zeros(np.broadcast(*fields.values()).size, dtype)
    for name, values in fields.items():
        records[name] = values
    return records


def _build_ipv4_headers(metadata: Array, lengths: Array) -> Array:
    hosts = {endpoint: metadata[endpoint]["low"] & 0xFFFFFFFF for endpoint in ENDPOINT_FIELDS}
    headers = build_records(
        IPV4_HEADER, version_and_ihl=0x45, length=lengths + 20, ttl=_HOP_LIMIT, protocol=IP_PROTOCOL_UDP, **hosts
    )
    word_sums = headers.view(">u2").reshape(-1, 10).sum(axis=1, dtype=np.int64)
    headers["checksum"] = -word_sums % 0xFFFF
    return headers


def _build_ipv6_headers(metadata: Array, lengths: Array) -> Array:
    headers = build_records(
        IPV6_HEADER, version_and_class=0x60, length=lengths, hop_limit=_HOP_LIMIT, protocol=IP_PROTOCOL_UDP
    )
    for endpoint in ENDPOINT_FIELDS:
        headers[endpoint] = np.column_stack([metadata[endpoint]["high"], metadata[endpoint]["low"]])
    return headers
