"""Strips the link, IP and UDP headers from batches of captured packets."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Rows, RowSelector, list_distinct, to_row_selector
from ..bulk.datagrams import IPV4_MAPPED_PREFIX, METADATA_DTYPE, Datagrams, gather, select_records
from .containers import PacketBatch
from .fragments import FragmentReassembler

LINK_TYPE_ETHERNET = 1
IP_PROTOCOL_UDP = 17
ETHERTYPE_IPV4 = 0x0800
ETHERTYPE_IPV6 = 0x86DD

# Link type: the offset of its EtherType (None if it carries only IP), and the offset of its payload.
LINK_HEADER_OFFSETS: dict[int, tuple[int | None, int]] = {
    0: (None, 4),  # BSD loopback
    LINK_TYPE_ETHERNET: (12, 14),
    12: (None, 0),  # raw IP, as some systems number it
    14: (None, 0),
    101: (None, 0),  # raw IP
    108: (None, 4),  # OpenBSD loopback
    113: (14, 16),  # Linux cooked
    228: (None, 0),  # IPv4
    229: (None, 0),  # IPv6
    276: (0, 20),  # Linux cooked v2
}
_IS_VLAN_ETHERTYPE = np.isin(np.arange(1 << 16), (0x8100, 0x88A8, 0x9100))
_IPV6_OPTIONS = (0, 43, 60)
_IPV6_FRAGMENT = 44
_MAX_NESTED_HEADERS = 8  # VLAN tags, or IPv6 extension headers

IPV4_HEADER = np.dtype(
    [
        ("version_and_ihl", "u1"),
        ("service", "u1"),
        ("length", ">u2"),
        ("identification", ">u2"),
        ("fragment", ">u2"),
        ("ttl", "u1"),
        ("protocol", "u1"),
        ("checksum", ">u2"),
        ("source", ">u4"),
        ("destination", ">u4"),
    ]
)
IPV6_HEADER = np.dtype(
    [
        ("version_and_class", "u1"),
        ("flow", "V3"),
        ("length", ">u2"),
        ("protocol", "u1"),
        ("hop_limit", "u1"),
        ("source", ">u8", 2),
        ("destination", ">u8", 2),
    ]
)
UDP_HEADER = np.dtype([("source", ">u2"), ("destination", ">u2"), ("length", ">u2"), ("checksum", ">u2")])
ENDPOINT_FIELDS = ("source", "destination")
_IPV6_EXTENSION_HEADER = np.dtype([("protocol", "u1"), ("words", "u1"), ("fragment", ">u2"), ("identification", ">u4")])


FRAGMENT_LINK_DTYPE = np.dtype([("packet", "i8"), ("final_packet", "i8"), ("final_time", "f8")])
"""The packet number of an IP fragment, and the number and time of the packet that completed its datagram."""


class DecodedPackets(NamedTuple):
    """A batch of packets, with all that `PacketDecoder` found in it."""

    packets: PacketBatch
    first_packet: int  # the number of the first, counted from 1
    payloads: Datagrams  # of each packet, the bytes after its link and IP headers, with its IP addresses
    datagrams: Datagrams  # the UDP datagrams, DIS or not
    fragment_links: Array  # of FRAGMENT_LINK_DTYPE, for each fragment of a datagram that this batch completed


PacketObserver = Callable[[DecodedPackets], object]


class _IpPayloads:
    """The extent, addresses and fragment fields of the IP payload of each packet in a batch."""

    def __init__(self, packets: PacketBatch, starts: Rows) -> None:
        count = len(starts)
        self.data = packets.data
        self.starts = starts
        self.ends = packets.ends.copy()
        self.metadata = np.zeros(count, METADATA_DTYPE)
        self.is_udp = np.zeros(count, bool)
        self.has_more_fragments = np.zeros(count, bool)
        self.fragment_id = np.zeros(count, np.intp)
        self.fragment_offset = np.zeros(count, np.intp)

    def read_ipv4(self, rows: RowSelector) -> None:
        header = gather(self.data, self.starts[rows], IPV4_HEADER)
        for endpoint in ENDPOINT_FIELDS:
            self.metadata[endpoint]["low"][rows] = header[endpoint].astype(np.uint64) | IPV4_MAPPED_PREFIX
        self._set_ends(rows, self.starts[rows] + header["length"])
        self.starts[rows] += (header["version_and_ihl"] & 15) * 4
        self.is_udp[rows] = header["protocol"] == IP_PROTOCOL_UDP
        self.fragment_id[rows] = header["identification"]
        self.fragment_offset[rows] = (header["fragment"] & 0x1FFF) * 8
        self.has_more_fragments[rows] = header["fragment"] & 0x2000

    def read_ipv6(self, rows: Rows) -> None:
        if not len(rows):
            return
        header = gather(self.data, self.starts[rows], IPV6_HEADER)
        for endpoint in ENDPOINT_FIELDS:
            self.metadata[endpoint]["high"][rows], self.metadata[endpoint]["low"][rows] = header[endpoint].T
        self.starts[rows] += IPV6_HEADER.itemsize
        self._set_ends(rows, self.starts[rows] + header["length"])
        protocol = header["protocol"]
        for _ in range(_MAX_NESTED_HEADERS):
            self.is_udp[rows] = protocol == IP_PROTOCOL_UDP
            has_extension = np.isin(protocol, (*_IPV6_OPTIONS, _IPV6_FRAGMENT))
            if not has_extension.any():
                return
            rows = rows[has_extension]
            is_fragment = protocol[has_extension] == _IPV6_FRAGMENT
            extension = gather(self.data, self.starts[rows], _IPV6_EXTENSION_HEADER)
            fragment_rows = rows[is_fragment]
            offset_and_flags = extension["fragment"][is_fragment]
            self.fragment_id[fragment_rows] = extension["identification"][is_fragment]
            self.fragment_offset[fragment_rows] = offset_and_flags & 0xFFF8
            self.has_more_fragments[fragment_rows] = offset_and_flags & 1
            self.starts[rows] += 8 + 8 * extension["words"].astype(np.intp) * ~is_fragment
            protocol = extension["protocol"]

    def _set_ends(self, rows: RowSelector, ends: Rows) -> None:
        self.metadata["snapped"][rows] = ends > self.ends[rows]
        self.ends[rows] = np.minimum(self.ends[rows], ends)


class PacketDecoder:
    """Extracts the UDP datagrams from a stream of packets, and reassembles those that IP fragmented.

    `observer` is called with each batch.
    """

    def __init__(self, observer: PacketObserver | None = None) -> None:
        self._observer = observer
        self.packet_count = 0
        self.unsupported_link_types: set[int] = set()
        self.reassembler = FragmentReassembler()

    def decode_packets(self, packets: PacketBatch) -> tuple[Datagrams, Rows]:
        """Return the datagrams in the next batch, and the row of the packet that contains or completes each."""
        starts, carries_ip = self._skip_link_headers(packets)
        payloads = _IpPayloads(packets, starts)
        ip_versions = (gather(packets.data, starts, "u1") >> 4) * carries_ip
        payloads.read_ipv4(to_row_selector(ip_versions == 4))
        payloads.read_ipv6((ip_versions == 6).nonzero()[0])
        sizes = np.maximum(payloads.ends - payloads.starts, 0)
        packet_payloads = Datagrams(packets.data, payloads.starts.copy(), sizes, packets.times, payloads.metadata)
        first_packet = self.packet_count + 1
        fragment_links = self._reassemble_fragments(payloads, packets, first_packet)
        rows = (payloads.is_udp & (payloads.ends - payloads.starts >= UDP_HEADER.itemsize)).nonzero()[0]

        starts = payloads.starts[rows]
        metadata = select_records(payloads.metadata, rows)
        header = gather(payloads.data, starts, UDP_HEADER)
        for endpoint in ENDPOINT_FIELDS:
            metadata[endpoint]["port"] = header[endpoint]
        metadata["packet"] = first_packet + rows
        self.packet_count += len(packets.starts)
        lengths = np.clip(header["length"], UDP_HEADER.itemsize, payloads.ends[rows] - starts) - UDP_HEADER.itemsize
        datagrams = Datagrams(payloads.data, starts + UDP_HEADER.itemsize, lengths, packets.times[rows], metadata)
        if self._observer:
            self._observer(DecodedPackets(packets, first_packet, packet_payloads, datagrams, fragment_links))
        return datagrams, rows

    def _skip_link_headers(self, packets: PacketBatch) -> tuple[Rows, Array]:
        """Return the offset of each packet's link-layer payload, and a mask of the payloads that are IP."""
        starts = packets.starts.copy()
        carries_ip = np.zeros(len(packets.starts), bool)
        for link_type in list_distinct(packets.link_types):
            if link_type not in LINK_HEADER_OFFSETS:
                self.unsupported_link_types.add(link_type)
                continue
            rows = to_row_selector(packets.link_types == link_type)
            ethertype_offset, header_size = LINK_HEADER_OFFSETS[link_type]
            payload_starts = starts[rows] + header_size
            ethertypes = np.full(len(payload_starts), ETHERTYPE_IPV4)
            if ethertype_offset is not None:
                ethertypes = gather(packets.data, starts[rows] + ethertype_offset, ">u2")
            for _ in range(_MAX_NESTED_HEADERS):
                has_vlan_tag = _IS_VLAN_ETHERTYPE.take(ethertypes)
                if not has_vlan_tag.any():
                    break
                ethertypes[has_vlan_tag] = gather(packets.data, payload_starts[has_vlan_tag] + 2, ">u2")
                payload_starts[has_vlan_tag] += 4
            starts[rows] = payload_starts
            carries_ip[rows] = (ethertypes == ETHERTYPE_IPV4) | (ethertypes == ETHERTYPE_IPV6)
        return starts, carries_ip

    def _reassemble_fragments(self, payloads: _IpPayloads, packets: PacketBatch, first_packet: int) -> Array:
        """Append each reassembled payload to the buffer, and point the row of its completing fragment at it.

        Return the `FRAGMENT_LINK_DTYPE` records of those payloads.
        """
        links = []
        buffers = [payloads.data]
        buffer_size = len(payloads.data)
        is_fragment = payloads.is_udp & (payloads.has_more_fragments | (payloads.fragment_offset > 0))
        for row in is_fragment.nonzero()[0].tolist():
            addresses = payloads.metadata[row].item()[:2]
            reassembled, packet_numbers = self.reassembler.add_fragment(
                key=(addresses, payloads.fragment_id.item(row)),
                time=packets.times.item(row),
                offset=payloads.fragment_offset.item(row),
                has_more=payloads.has_more_fragments.item(row),
                fragment=payloads.data[payloads.starts[row] : payloads.ends[row]],
                packet=first_packet + row,
            )
            links += [(number, first_packet + row, packets.times.item(row)) for number in packet_numbers]
            buffers.append(reassembled)
            payloads.starts[row] = buffer_size
            buffer_size += len(reassembled)
            payloads.ends[row] = buffer_size
        payloads.data = b"".join(buffers)
        return np.array(links, FRAGMENT_LINK_DTYPE)
