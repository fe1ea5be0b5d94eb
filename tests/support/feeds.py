"""Clients of the servers of `disworld serve`, and a harness that steps a node with a feed."""

import http.client
import re
import socket
import time
from contextlib import closing, suppress

from .nodes import NodeHarness
from .waiting import TIMEOUT_S

INTERVAL_S = 0.01
TACVIEW_PROTOCOL_LINES = b"XtraLib.Stream.0\nTacview.RealTimeTelemetry.0\n"


class FeedHarness(NodeHarness):
    def __init__(self, feed, **settings):
        super().__init__(**settings)
        self.feed = self.node.add(feed, critical=True)

    def publish(self, now, *datagrams):
        """Run a frame in which a snapshot is due, if the feed's interval is `INTERVAL_S`."""
        time.sleep(1.1 * INTERVAL_S)
        return self.step(now, *datagrams)


def connect_socket(address, receive_buffer_bytes=None):
    client = socket.socket()
    client.settimeout(TIMEOUT_S)
    if receive_buffer_bytes:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer_bytes)
    client.connect(address)
    return client


def read_until_closed(client):
    received = bytearray()
    with suppress(ConnectionResetError):
        while data := client.recv(1 << 16):
            received += data
    return bytes(received)


def request_path(address, path, method="GET", **headers):
    """Return the response to a request, with its content in `body`."""
    with closing(http.client.HTTPConnection(*address, timeout=TIMEOUT_S)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        response.body = response.read()
        return response


class AcmiState:
    """The objects and events that a reader has after some ACMI lines. It checks times and object references."""

    def __init__(self):
        self.time_s = -1.0
        self.lines = []
        self.objects = {}
        self.removed_objects = []
        self.events = []

    def apply_line(self, line):
        assert line.isprintable() and not line.endswith("\\")
        self.lines.append(line)
        if line.startswith("#"):
            assert float(line[1:]) >= max(self.time_s, 0)
            self.time_s = float(line[1:])
        elif line.startswith("-"):
            self.removed_objects.append(self.objects.pop(line[1:]))
        elif line.startswith("0,Event="):
            event_type, *object_ids, text = line.removeprefix("0,Event=").split("|")
            self.events.append((event_type, [self.objects[name]["Registration"] for name in object_ids], text))
        elif not line.startswith(("File", "0,")):
            object_id, *items = re.split(r"(?<!\\),", line)
            properties = dict(item.replace("\\,", ",").split("=", 1) for item in items)
            assert "Parent" not in properties or properties["Parent"] in self.objects
            self.objects.setdefault(object_id, {}).update(properties)

    def get_entities(self):
        return {fields["Registration"]: fields for fields in self.objects.values() if "Registration" in fields}


class TacviewClient(AcmiState):
    def __init__(self, address, password_hash=b"0", receive_buffer_bytes=None):
        super().__init__()
        self.socket = connect_socket(address, receive_buffer_bytes)
        self.socket.sendall(TACVIEW_PROTOCOL_LINES + b"test\n" + password_hash + b"\0")
        self._file = self.socket.makefile(encoding="utf-8", newline="\n")
        expected_handshake = TACVIEW_PROTOCOL_LINES.decode() + "disworld\n\0"
        assert self._file.read(len(expected_handshake)) == expected_handshake

    def read_until(self, condition):
        while not condition():
            line = self._file.readline()
            assert line, "the server closed the connection"
            self.apply_line(line.removesuffix("\n"))

    def read_to_end(self):
        for line in self._file:
            self.apply_line(line.removesuffix("\n"))

    def close(self):
        self._file.close()
        self.socket.close()
