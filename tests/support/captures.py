"""Builds packets, capture files and Entity State bytes from the formats' own definitions, with none of our code."""

import math
import struct
import subprocess
from ipaddress import ip_address

from .prerequisites import require_module, require_program

EPOCH = 1_700_000_000.0
EARTH_RADIUS_M = 6_378_137.0
TANK = (1, 1, 225, 1, 1, 3, 0)
FIGHTER = (1, 2, 225, 1, 3, 3, 0)
DEACTIVATED = 1 << 23


def to_dis_timestamp(seconds):
    return int(seconds % 3600 / 3600 * 2**31) << 1


def pack_entity_state(
    number=1,
    time=0.0,
    *,
    application=(1, 2),
    location=(EARTH_RADIUS_M, 0, 0),
    velocity=(0, 0, 0),
    acceleration=(0, 0, 0),
    angles=(0, -math.pi / 2, 0),
    rates=(0, 0, 0),
    algorithm=2,
    appearance=0,
    force=1,
    type=TANK,
    marking=b"T",
    parts=(),
    exercise=1,
    version=7,
    status=0,
    length=None,
):
    """Pack an Entity State PDU. `parts` are pairs of parameter type and value."""
    size = 144 + 16 * len(parts) if length is None else length
    return b"".join(
        [
            struct.pack(">BBBBIHBx", version, exercise, 1, 1, to_dis_timestamp(time), size, status),
            struct.pack(">HHHBB", *application, number, force, len(parts)),
            struct.pack(">BBHBBBB", *type) * 2,
            struct.pack(
                ">3f3d3fIB15x3f3f", *velocity, *location, *angles, appearance, algorithm, *acceleration, *rates
            ),
            struct.pack(">B11s4x", 1, marking),
            *(struct.pack(">4xIf4x", *part) for part in parts),
        ]
    )


def pack_state_update(number, time, location, velocity=(0, 0, 0)):
    """Pack an Entity State Update PDU."""
    return struct.pack(
        ">BBBBIH2x3H2x3f3d3fI", 7, 1, 67, 1, to_dis_timestamp(time), 72, 1, 2, number, *velocity, *location, *[0] * 4
    )


def pack_eastward_state(number, time, speed=10.0, **fields):
    """Pack the state of an entity that left latitude 0, longitude 0 at time 0, in a straight line."""
    return pack_entity_state(
        number, time, **{"location": (EARTH_RADIUS_M, speed * time, 0), "velocity": (0, speed, 0)} | fields
    )


def pack_udp(payload, ports=(4000, 3000)):
    return struct.pack(">4H", *ports, 8 + len(payload), 0) + payload


def pack_ipv4(segment, source="192.0.2.1", *, number=0, offset=0, more=False, protocol=17, options=b""):
    size = 20 + len(options)
    hosts = ip_address(source).packed + ip_address("192.0.2.255").packed
    fields = 0x40 | size // 4, size + len(segment), number, more << 13 | offset // 8, 64, protocol
    return struct.pack(">BxHHHBB2x", *fields) + hosts + options + segment


def pack_ipv6(segment, protocol=17):
    hosts = ip_address("2001:db8::1").packed + ip_address("ff02::1").packed
    return struct.pack(">IHBB", 6 << 28, len(segment), protocol, 64) + hosts + segment


def pack_ethernet(packet, tags=()):
    kind = b"\x86\xdd" if packet[0] >> 4 == 6 else b"\x08\x00"
    return (b"\xff" * 6 + b"\2" * 6 + b"".join(struct.pack(">HH", tag, 7) for tag in tags) + kind + packet).ljust(
        60, b"\0"
    )


def pack_pcap(packets, link=1, order="<", nano=False):
    """`packets` are pairs of time and bytes."""
    scale = 10**9 if nano else 10**6
    pieces = [struct.pack(order + "IHH8xII", 0xA1B23C4D if nano else 0xA1B2C3D4, 2, 4, 262144, link)]
    for time, packet in packets:
        ticks = int(time) * scale + round(time % 1 * scale)
        pieces += struct.pack(order + "4I", *divmod(ticks, scale), len(packet), len(packet)), packet
    return b"".join(pieces)


def pack_pcapng_block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    return struct.pack(order + "II", kind, len(body) + 12) + body + struct.pack(order + "I", len(body) + 12)


def pack_section_header(order="<"):
    return pack_pcapng_block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), order)


def pack_interface_block(link, order="<", resolution=None, offset_s=None):
    options = b"" if resolution is None else struct.pack(order + "HHB3x", 9, 1, resolution)
    options += b"" if offset_s is None else struct.pack(order + "HHq", 14, 8, offset_s)
    return pack_pcapng_block(1, struct.pack(order + "H2xI", link, 0) + options + bytes(4), order)


def pack_enhanced_packet(number, ticks, packet, order="<"):
    return pack_pcapng_block(
        6, struct.pack(order + "5I", number, *divmod(ticks, 1 << 32), len(packet), len(packet)) + packet, order
    )


def write_capture(path, datagrams):
    """Write a pcap of (seconds from `EPOCH`, payload), or of those and (source host, source port), in order of time."""

    def build_packet(time, payload, source=("192.0.2.1", 4000)):
        return EPOCH + time, pack_ethernet(pack_ipv4(pack_udp(payload, (source[1], 3000)), source[0]))

    path.write_bytes(
        pack_pcap(build_packet(*datagram) for datagram in sorted(datagrams, key=lambda datagram: datagram[0]))
    )
    return path


def read_tshark_fields(path, *fields, options=()):
    """Return a row of `fields` for each packet. A damaged file fails the test."""
    field_options = [word for field in fields for word in ("-e", field)]
    command = [require_program("tshark"), "-n", "-r", path, *options, "-T", "fields", *field_options]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return [line.split("\t") for line in lines]


def read_dpkt_packets(path):
    """Return the time, in whole microseconds, and the bytes of each packet, as dpkt reads them."""
    with path.open("rb") as file:
        reader = require_module("dpkt").pcap.UniversalReader(file)
        return [(round(time * 10**6), packet) for time, packet in reader]


def read_tshark_packets(path):
    """Return the exact time, link type, sizes and MD5 hash of each packet, as tshark reads them."""
    fields = ("frame.time_epoch", "frame.encap_type", "frame.len", "frame.cap_len", "frame.md5_hash")
    return read_tshark_fields(path, *fields, options=("-o", "frame.generate_md5_hash:TRUE"))


def pack_fragments(payload, number, fragment_size=64):
    """Return the Ethernet frames of the UDP datagram `payload`, as IPv4 fragments with the identification `number`."""
    segment = pack_udp(payload)
    frames = []
    for offset in range(0, len(segment), fragment_size):
        end = offset + fragment_size
        frames.append(
            pack_ethernet(pack_ipv4(segment[offset:end], number=number, offset=offset, more=end < len(segment)))
        )
    return frames


def pack_frame(payload):
    """Return the Ethernet frame of the UDP datagram `payload`."""
    return pack_ethernet(pack_ipv4(pack_udp(payload)))


def write_packets(path, packets, **options):
    """Write a pcap of (seconds from `EPOCH`, packet), in the given order. `options` are those of `pack_pcap`."""
    path.write_bytes(pack_pcap([(EPOCH + time, packet) for time, packet in packets], **options))
    return path
