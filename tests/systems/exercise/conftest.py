"""A harness of nodes in one exercise on an in-memory network, which records their events and sent datagrams."""

import struct
import subprocess

import pytest

from disworld.node import MemoryNetwork, Node
from disworld.protocol import decode, encode
from disworld.protocol.spatial import ecef_to_geodetic, ned_to_ecef
from disworld.systems import Phase, System
from disworld.systems.exercise import take_part
from support.prerequisites import require_program

TANK = "1.1.225.1.1.3.0"


class FrameRecorder(System):
    phase = Phase.PUBLISH

    def __init__(self, harness):
        self.harness = harness
        self.events = []

    def process(self, frame):
        self.events += frame.events(object)
        self.harness.sent_datagrams += [(frame.now, datagram) for datagram in frame.outbox]


class NetworkHarness:
    def __init__(self, **network):
        self.network = MemoryNetwork(**network)
        self.now = 0.0
        self.nodes = []
        self.sent_datagrams = []
        self._recorders = {}

    def add_node(self, *system_classes, **settings):
        """Add a node with `system_classes`, or else with `take_part`. Node ids are 1:1, 1:2 and so on."""
        defaults = {"id": f"1:{len(self.nodes) + 1}", "terrain_offset": 0}  # positions here are on the ellipsoid
        node = Node(transport=self.network.transport(), **defaults | settings)
        for system_class in system_classes:
            node.add(system_class())
        if not system_classes:
            take_part(node)
        self._recorders[node] = node.add(FrameRecorder(self))
        self.nodes.append(node)
        return node

    @staticmethod
    def to_ecef(north=0.0, east=0.0, up=0.0):
        return ned_to_ecef([north, east, -up], 10, 20, 0)

    def spawn(self, node, north=0.0, east=0.0, up=0.0, components=(), **fields):
        lat, lon, _ = ecef_to_geodetic(self.to_ecef(north, east))
        return node.spawn(*components, **{"type": TANK, "lat_deg": lat, "lon_deg": lon, "alt_m": up} | fields)

    def run(self, seconds, dt=0.05):
        for _ in range(round(seconds / dt)):
            self.now = round(self.now + dt, 9)
            for node in self.nodes:
                node.step(self.now)

    def send_pdus(self, *pdus):
        """Send `pdus`, which may be encoded, as another application."""
        for pdu in pdus:
            self.network.send(pdu if isinstance(pdu, bytes) else encode(pdu), self.now)

    def get_timed_pdus(self, pdu_class):
        datagrams = [(time, data) for time, data in self.sent_datagrams if data[2] == pdu_class.pdu_type]
        return [(time, pdu) for time, data in datagrams for pdu in decode(data)]

    def get_send_times(self, pdu_class):
        return [time for time, _ in self.get_timed_pdus(pdu_class)]

    def get_sent_pdus(self, pdu_class):
        return [pdu for _, pdu in self.get_timed_pdus(pdu_class)]

    def get_events(self, node, event_type):
        return [event for event in self._recorders[node].events if isinstance(event, event_type)]


@pytest.fixture
def harness():
    return NetworkHarness()


@pytest.fixture
def make_lossy_harness():
    """A function from a seed to a harness whose network drops 20% of datagrams, and reorders and duplicates others."""
    return lambda seed: NetworkHarness(delay_s=0.02, jitter_s=0.7, loss=0.2, duplication=0.2, seed=seed)


@pytest.fixture
def read_tshark_fields(tmp_path):
    """A function that returns tshark's `fields` for a harness's sent PDUs, and asserts that none is malformed."""

    def read_fields(harness, display_filter, *fields):
        path = tmp_path / "sent.pcap"
        with path.open("wb") as file:
            file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 101))
            for _, data in harness.sent_datagrams:
                packet = struct.pack(">BBH4xBBH8xHHHH", 0x45, 0, 28 + len(data), 1, 17, 0, 3000, 3000, 8 + len(data), 0)
                file.write(struct.pack("<4I", 0, 0, 28 + len(data), 28 + len(data)) + packet + data)
        command = [require_program("tshark"), "-r", path, "-Y", f"({display_filter}) || _ws.malformed", "-T", "fields"]
        command += [argument for field in ("_ws.malformed", *fields) for argument in ("-e", field)]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
        assert all(line.startswith("\t") for line in lines)
        return [line.split("\t")[1:] for line in lines]

    return read_fields
