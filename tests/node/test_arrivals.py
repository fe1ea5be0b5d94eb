"""`Frame.get_arrivals`: the source address and arrival time of each PDU."""

import socket
import time
from contextlib import ExitStack

import pytest

from disworld.components import EntityLeft
from disworld.node import CaptureTransport, MemoryNetwork, Node
from disworld.protocol import CommentPdu, FirePdu, Pdu, encode
from disworld.systems import System
from support.captures import write_capture
from support.nodes import build_entity_state
from support.waiting import TIMEOUT_S, run_until


class ArrivalLog(System):
    def __init__(self):
        self.arrivals = []

    def process(self, frame):
        self.arrivals += frame.get_arrivals(Pdu)


def test_each_pdu_of_a_bundle_has_its_senders_address_from_the_first_frame():
    with (
        Node(listen="127.0.0.1:0") as node,
        socket.socket(type=socket.SOCK_DGRAM) as first,
        socket.socket(type=socket.SOCK_DGRAM) as second,
    ):
        log = node.add(ArrivalLog())
        first.bind(("127.0.0.1", 0))
        second.bind(("127.0.0.1", 0))
        start_utc = time.time()
        first.sendto(encode(FirePdu())[:50], ("127.0.0.1", node.transport.port))
        first.sendto(encode(FirePdu()) + build_entity_state(), ("127.0.0.1", node.transport.port))
        second.sendto(encode(FirePdu()), ("127.0.0.1", node.transport.port))
        run_until(lambda: len(log.arrivals) == 3, node)
        expected = [(2, first.getsockname()), (1, first.getsockname()), (2, second.getsockname())]
    assert [(arrival.pdu.pdu_type, arrival.source) for arrival in log.arrivals] == expected
    assert all(start_utc - 0.02 <= arrival.utc <= time.time() for arrival in log.arrivals)


def test_arrivals_of_one_class_have_the_memory_networks_times():
    network = MemoryNetwork(delay_s=0.25)
    sender = network.transport()
    with Node(transport=network.transport()) as node:
        for now, pdu in enumerate([FirePdu(), CommentPdu(), FirePdu()]):
            network.send(encode(pdu), now, sender)
        frame = node.step(5)
        arrivals = frame.get_arrivals(FirePdu)
        assert [arrival.pdu for arrival in arrivals] == frame.received(FirePdu)
        assert [(arrival.time_s, arrival.source[0]) for arrival in arrivals] == [
            (0.25, "127.1.0.1"),
            (2.25, "127.1.0.1"),
        ]
        assert node.step(6).get_arrivals(FirePdu) == []


def test_arrivals_from_a_capture_have_the_packet_times(tmp_path):
    write_capture(tmp_path / "fire.pcap", [(0, encode(FirePdu())), (0.505, encode(FirePdu()))])
    with Node(transport=CaptureTransport(tmp_path / "fire.pcap")) as node:
        log = node.add(ArrivalLog())
        node.run()
    assert [arrival.time_s for arrival in log.arrivals] == pytest.approx([0, 0.505], abs=1e-5)
    assert log.arrivals[1].utc == pytest.approx(node.transport.utc_at_zero + 0.505, abs=1e-5)


@pytest.mark.parametrize("is_sending", [False, True])
def test_a_node_stops_recording_sources_until_the_first_call(is_sending, caplog):
    with socket.socket(type=socket.SOCK_DGRAM) as sender, ExitStack() as stack:
        sender.bind(("127.0.0.1", 0))
        node = stack.enter_context(Node(listen="127.0.0.1:0", to=f"127.0.0.1:{sender.getsockname()[1]}"))
        if is_sending:
            node.spawn()

        def receive_fire_pdus(count):
            for _ in range(count):
                sender.sendto(encode(FirePdu()), ("127.0.0.1", node.transport.port))
            assert node.transport.wait_for_data(TIMEOUT_S)
            return node.step(node.frame.now + 0.01)

        for _ in range(12):
            receive_fire_pdus(100)
        assert not node.transport.needs_metadata
        assert [arrival.source for arrival in receive_fire_pdus(1).get_arrivals(FirePdu)] == [("0.0.0.0", 0)]
        assert [arrival.source for arrival in receive_fire_pdus(1).get_arrivals(FirePdu)] == [sender.getsockname()]
    assert caplog.text.count("get_arrivals was first called after 1000 datagrams") == 1


def test_a_first_call_in_a_large_first_frame_leaves_no_gap(caplog):
    network = MemoryNetwork()
    sender = network.transport()
    with Node(transport=network.transport()) as node:
        log = node.add(ArrivalLog())
        for now in range(3):
            sender.send([encode(FirePdu())] * 1100)
            node.step(now)
    assert [arrival.source[0] for arrival in log.arrivals] == ["127.1.0.1"] * 3300
    assert not caplog.text


@pytest.mark.parametrize("pdu_class", ["fire", 2, FirePdu(), EntityLeft])
def test_anything_but_a_pdu_class_raises_even_if_nothing_has_arrived(pdu_class):
    with Node(offline=True) as node:
        for get_pdus in (node.frame.received, node.frame.get_arrivals):
            with pytest.raises(TypeError, match="expected a PDU class"):
                get_pdus(pdu_class)
