"""An independent Janus client, written from Appendix B with only `struct`, and a gateway for it to connect to."""

import select
import socket
import struct

from disworld.components import State
from disworld.systems.gateways.janus import JanusGateway, UtmGrid
from disworld.systems.terrain import terrain_of
from support.nodes import NodeHarness

from .hills import CORNER_M, to_map

MESSAGE_FORMATS = {
    1000: "ii",
    **dict.fromkeys((1001, 1002, 1003, 1004, 1009), ""),
    1005: "f",
    1020: "ii4fhh",
    1021: "ii8fhh",
    1022: "ii4fhh",
    1030: "i5fhh",
    1031: "i9fhh",
    1032: "i5fhh",
    1040: "3i5fhh",
    1041: "4i5f",
    1042: "5i5fhh",
    1043: "4i5fi",
    1044: "5i5fhh",
    1050: "5i4f",
    1051: "4i8f",
    1053: "4i50f50f50h50B",
    1060: "i4fh",
}
HULK = -2
DEAD = -1
MOUNTED = 2
STOPPED = 3
ALIVE = 4
INACTIVE = 5
AIRBORNE = 6


def pack_message(number, *values, padding=0):
    body = struct.pack(f">i{MESSAGE_FORMATS[number]}{padding}x", number, *values)
    return struct.pack(">i", len(body)) + body


def pack_tank(index=1, east=1.0, north=1.0, heading=0.0, kmh=0.0, *, type=1, status=ALIVE):
    return pack_message(1020, type, index, east, north, heading, kmh, status, 0)


def pack_update(index, at_s, east, north, heading=0.0, kmh=0.0, status=ALIVE):
    return pack_message(1030, index, at_s / 60, east, north, heading, kmh, status, 0)


def get_map_position(entity):
    """Return the metres east and north of the map's corner, as a complex number."""
    return complex(*to_map(entity[State].lat_deg, entity[State].lon_deg))


class JanusHarness(NodeHarness):
    """A gateway node on a simulated clock, and a client socket whose writes arrive before the next frame."""

    def __init__(self, zone="10N", rate=10, **settings):
        super().__init__(rate=rate, **settings)
        self.now = 0.0
        self._rate = rate
        self._tick = 0
        self._sockets = []
        self.gateway = JanusGateway(UtmGrid(zone), terrain_of(self.node.settings), port=0)
        for system in self.gateway.systems:
            self.node.add(system)
        self.connect()

    def connect(self):
        self.connection = socket.create_connection(self.gateway.open_listener().address)
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._sockets.append(self.connection)
        self.step(self.now)

    def write_messages(self, *messages):
        self.connection.sendall(b"".join(messages))
        self.step(self.now)

    def start_scenario(self, *objects, corner=CORNER_M):
        self.write_messages(pack_message(1000, *corner), *objects, pack_message(1001), pack_message(1003))
        return list(self.world.local.entities)

    def iter_frames(self, end_s):
        while (self._tick + 1) / self._rate <= end_s + 1e-9:
            self._tick += 1
            self.now = self._tick / self._rate
            self.step(self.now)
            yield self.now

    def run(self, end_s):
        for _ in self.iter_frames(end_s):
            pass

    def read_messages(self):
        """Return each received message as a tuple of its number and its fields."""
        data = b""
        messages = []
        while select.select([self.connection], [], [], 0)[0] and (chunk := self.connection.recv(1 << 20)):
            data += chunk
        while data:
            length, number = struct.unpack_from(">ii", data)
            messages.append(struct.unpack(f">i{MESSAGE_FORMATS[number]}", data[4 : 4 + length]))
            data = data[4 + length :]
        return messages

    def close(self):
        self.node.close()
        for connection in self._sockets:
            connection.close()
