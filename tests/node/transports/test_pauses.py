"""A paused node does not time out entities whose updates wait in its socket, or were dropped from it."""

import socket
import sys

import pytest

from disworld.node import Node
from disworld.node.transports.udp import reading, sockets, transport
from support.nats import start_nats_server
from support.nodes import build_entity_state
from support.ports import allocate_port
from support.waiting import wait_until

SILENT = 1
ACTIVE = 2
FILLER = bytes([7, 1, 200, 129, 0, 0, 0, 0, 0, 12, 0, 0])

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs synchronous loopback delivery and drop counts")


def build_state(number, time):
    return build_entity_state((1, 2, number), stamp_s=time, velocity=(1, 0, 0))


class UdpHarness:
    """A node on loopback that has received both entities at time 0."""

    def __init__(self, node, sender):
        self.node = node
        self._sender = sender
        self.step(0, build_state(SILENT, 0), build_state(ACTIVE, 0))

    def step(self, now, *datagrams):
        """Send `datagrams`, run a frame, and return the numbers of the entities that are not in the world."""
        for datagram in datagrams:
            self._sender.sendto(datagram, ("127.0.0.1", self.node.transport.port))
        self.node.step(now)
        return [number for number in (SILENT, ACTIVE) if f"1:2:{number}" not in self.node.world]


@pytest.fixture
def harness(monkeypatch):
    monkeypatch.setattr(sockets, "_BUFFER_BYTES", 50_000)
    monkeypatch.setattr(reading, "MAX_BATCH_DATAGRAMS", 10)
    monkeypatch.setattr(transport, "MAX_BATCH_DATAGRAMS", 10)
    with Node(listen="127.0.0.1:0") as node, socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        yield UdpHarness(node, sender)


def test_late_step_times_out_only_the_silent_entity(harness):
    assert harness.step(14, build_state(ACTIVE, 5), build_state(ACTIVE, 10)) == [SILENT]


def test_timeouts_wait_for_a_backlog_that_takes_several_frames(harness):
    harness.node.transport.max_datagrams_per_frame = 10
    assert harness.step(14, *[FILLER] * 35, build_state(ACTIVE, 10)) == []
    assert [harness.step(now) for now in (14.1, 28, 28.1)] == [[], [], [SILENT]]


@pytest.mark.parametrize("has_drop_count", [True, False])
def test_dropped_updates_do_not_time_out_their_entity(harness, monkeypatch, has_drop_count):
    if not has_drop_count:
        monkeypatch.setattr(transport, "get_kernel_drop_count", lambda listener: None)
    for now in (14, 28):
        assert harness.step(now, *[FILLER] * 1000, build_state(ACTIVE, now - 4)) == []
    assert not has_drop_count or harness.node.stats()["dropped"] > 0
    for now in range(29, 41):
        departed = harness.step(now, *([] if now % 5 else [build_state(ACTIVE, now)]))
    assert departed == [SILENT]


@pytest.mark.parametrize("interval_s", [1, 3])
def test_silent_entity_times_out_under_permanent_overload(harness, interval_s):
    harness.node.transport.max_datagrams_per_frame = 10
    for index in range(1, 15):
        departed = harness.step(index * interval_s, *[FILLER] * 200)
    assert SILENT in departed


def test_pause_on_nats_does_not_time_out_an_entity_at_once():
    port = allocate_port()
    url = f"nats://127.0.0.1:{port}/dis"
    with start_nats_server(port), Node(to=url) as sender, Node(listen=url) as listener:
        sender.transport.send([build_state(ACTIVE, 0)])
        wait_until(lambda: len(listener.step(0).world))
        assert len(listener.step(14).world) == 1
        assert [len(listener.step(now).world) for now in range(15, 27)][-1] == 0
