"""A node on a memory network, and Entity State bytes that are packed independently of our codec."""

import struct

import numpy as np

from disworld.components import State
from disworld.node import MemoryNetwork, Node
from disworld.protocol import EntityStatePdu, decode
from disworld.systems import Phase, System

ORIGIN_ECEF_M = np.array([6_378_137.0, 0.0, 0.0])
ZERO = (0.0, 0.0, 0.0)
FROZEN = 1 << 21
DEACTIVATED = 1 << 23


def pack_header(pdu_type, length, *, stamp_s=0.0, version=7, exercise=1, status=0):
    return struct.pack(
        ">4BIH2B", version, exercise, pdu_type, 1, int(stamp_s % 3600 / 3600 * 2**31) * 2, length, status, 0
    )


def pack_articulated_part(parameter_type, value, kind=0):
    return struct.pack(">BBHIf4x", kind, 0, 0, parameter_type, value)


def build_entity_state(
    id=(1, 2, 3),
    *,
    at=ZERO,
    velocity=ZERO,
    angles=ZERO,
    acceleration=ZERO,
    rates=ZERO,
    algorithm=2,
    appearance=0,
    marking=b"\1TEST",
    parts=(),
    **header_fields,
):
    """Pack an Entity State PDU whose location is `at`, in metres from ORIGIN_ECEF_M."""
    body = struct.pack(">3HBB2BH4B8x", *id, 1, len(parts), 1, 2, 225, 85, 11, 1, 0)
    body += struct.pack(">3f3d3fI", *velocity, *(ORIGIN_ECEF_M + at), *angles, appearance)
    body += struct.pack(">B15x3f3f12s4x", algorithm, *acceleration, *rates, marking) + b"".join(parts)
    return pack_header(1, 12 + len(body), **header_fields) + body


def build_state_update(id=(1, 2, 3), *, at=ZERO, velocity=ZERO, angles=ZERO, appearance=0, parts=(), **header_fields):
    body = struct.pack(
        ">3HxB3f3d3fI", *id, len(parts), *velocity, *(ORIGIN_ECEF_M + at), *angles, appearance
    ) + b"".join(parts)
    return pack_header(67, 12 + len(body), **header_fields) + body


class EventRecorder(System):
    """Records every event."""

    phase = Phase.PRESENT

    def __init__(self):
        self.events = []

    def process(self, frame):
        self.events += frame.events(object)

    def get_events(self, event_type):
        return [event for event in self.events if isinstance(event, event_type)]


class NodeHarness:
    """One node, whose datagrams the test writes and reads."""

    def __init__(self, **settings):
        self.network = MemoryNetwork()
        self.node = Node(transport=self.network.transport(), **settings)
        self.world = self.node.world
        self.recorder = self.node.add(EventRecorder())
        self._peer_transport = self.network.transport()

    def step(self, now, *datagrams):
        for datagram in datagrams:
            self.network.send(datagram, now, self._peer_transport)
        return self.node.step(now)

    def get_offset_m(self, id="1:2:3"):
        """Return an entity's location, in metres from ORIGIN_ECEF_M."""
        return np.array(self.world[id][State].location_ecef_m) - ORIGIN_ECEF_M

    def take_datagrams(self):
        """Return the datagrams that the node has sent since the last call."""
        return self._peer_transport.receive(float("inf")).to_payloads()

    def get_sent_pdus(self, pdu_class=EntityStatePdu):
        return [pdu for datagram in self.take_datagrams() for pdu in decode(datagram) if isinstance(pdu, pdu_class)]

    @property
    def rejected(self):
        return self.node.stats()["rejected"]


def list_frame_times(start, end, rate=60):
    return [number / rate for number in range(round(start * rate), round(end * rate) + 1)]


def create_node_with_tanks(count):
    node = Node(offline=True)
    rng = np.random.default_rng(1)
    positions = {"lat_deg": rng.normal(40, 0.02, count), "lon_deg": rng.normal(-84, 0.04, count)}
    node.spawn_many(count, type="1.1.225.1.1.0.0", marking=[f"TANK {number}" for number in range(count)], **positions)
    return node
