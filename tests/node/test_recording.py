"""Recording on every transport, and its error handling."""

import socket
import sys
import time

import pytest

from disworld.node import CaptureTransport, MemoryNetwork, Node
from disworld.node.recording import recording
from disworld.node.transports.udp import reading, transport
from disworld.protocol import CommentPdu, decode
from disworld.protocol.capture import read_datagrams
from support.captures import DEACTIVATED, pack_entity_state, read_tshark_fields
from support.commands import limit_file_size, run_disworld, start_command, terminate_command
from support.ports import allocate_port
from support.prerequisites import get_data_path, posix_only
from support.waiting import wait_until

UNUSUAL_PAYLOADS = [
    pack_entity_state(1),
    b"",
    b"no PDU",
    pack_entity_state(2)[:50],
    bytes(14_064),
    pack_entity_state(3) + pack_entity_state(4),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "recording.pcapng"


@pytest.fixture
def peer():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as peer_socket:
        peer_socket.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        peer_socket.bind(("127.0.0.1", 0))
        yield peer_socket


def read_payloads(path):
    return [datagram.payload for datagram in read_datagrams(path)]


@pytest.mark.parametrize("reader", [reading.create_socket_reader, reading.SocketReader])
def test_received_and_sent_datagrams_are_recorded_once_with_their_addresses(path, peer, reader, monkeypatch):
    monkeypatch.setattr(transport, "create_socket_reader", reader)
    port = allocate_port()
    start_time = time.time()
    node = Node(listen=port, to=[f"127.255.255.255:{port}", f"127.0.0.1:{allocate_port()}"])
    with recording(node, path), node:
        node.send(CommentPdu.of("ours"))
        node.step(0)
        for payload in UNUSUAL_PAYLOADS:
            peer.sendto(payload, ("127.0.0.1", port))
        node.step(1)
    sent, *received = read_datagrams(path)
    assert next(decode(sent.payload)).text == "ours" and sent.destination == ("127.255.255.255", port)
    assert [datagram.payload for datagram in received] == UNUSUAL_PAYLOADS
    assert {(datagram.source, datagram.destination[1]) for datagram in received} == {(peer.getsockname(), port)}
    assert all(start_time - 0.001 <= datagram.time <= time.time() + 0.001 for datagram in [sent, *received])


@pytest.mark.skipif(sys.platform != "linux", reason="needs IP_PKTINFO, which is used only on Linux")
def test_broadcast_and_unicast_destinations_are_distinguished(path, peer):
    port = allocate_port()
    node = Node(listen=port)
    with recording(node, path), node:
        for host in ("127.255.255.255", "127.0.0.1"):
            peer.sendto(pack_entity_state(), (host, port))
        node.step(0)
    assert [datagram.destination[0] for datagram in read_datagrams(path)] == ["127.255.255.255", "127.0.0.1"]


def test_a_memory_network_is_recorded_on_its_own_clock_with_deactivations(path):
    network = MemoryNetwork(delay_s=0.25)
    node = Node(transport=network.transport(), id="1:1")
    with Node(transport=network.transport(), id="1:2") as other, recording(node, path), node:
        node.spawn(lat_deg=0, lon_deg=0)
        other.spawn(lat_deg=0, lon_deg=1)
        for now in (0, 1):
            node.step(now)
            other.step(now)
    datagrams = list(read_datagrams(path))
    pdus = [next(decode(datagram.payload)) for datagram in datagrams]
    assert [(pdu.entity_id.application, pdu.appearance & DEACTIVATED) for pdu in pdus] == [
        (1, 0),
        (2, 0),
        (1, DEACTIVATED),
    ]
    assert [datagram.time - datagrams[0].time for datagram in datagrams] == pytest.approx([0, 0.25, 1], abs=1e-5)
    assert datagrams[0].source == datagrams[2].source != datagrams[1].source
    assert [int(flag, 16) for (flag,) in read_tshark_fields(path, "frame.packet_flags_direction")] == [2, 1, 2]


def test_an_offline_node_records_its_heartbeats(path):
    node = Node(offline=True, rate=5)
    with recording(node, path), node:
        node.spawn(lat_deg=0, lon_deg=0)
        node.run(11)
    times = [datagram.time for datagram in read_datagrams(path)]
    assert [time_s - times[0] for time_s in times] == pytest.approx([0, 5, 10, 11], abs=1e-5)


def test_a_node_on_a_capture_records_that_capture(path):
    source = get_data_path("captures/exercises/fragments-linux-any.pcap")
    with Node(transport=CaptureTransport(source)) as node, recording(node, path):
        node.run()
    assert list(read_datagrams(path)) == list(read_datagrams(source))


def test_record_filters_and_keeps_what_came_just_before_it_was_stopped(path, peer):
    port = allocate_port()
    with start_command(
        "record", path, "--listen", f"127.0.0.1:{port}", "--entity", "1:2:1,1:2:4", "--rate", 0.01
    ) as process:
        wait_until(path.exists)
        for payload in UNUSUAL_PAYLOADS:
            peer.sendto(payload, ("127.0.0.1", port))
        wait_until(lambda: path.stat().st_size > 300)  # although no frame is due for 100 s
        peer.sendto(pack_entity_state(1, 1), ("127.0.0.1", port))
        assert "datagrams recorded: 3" in terminate_command(process)[1]
    assert read_payloads(path) == [pack_entity_state(1), pack_entity_state(4), pack_entity_state(1, 1)]


def test_a_killed_recorder_leaves_a_file_that_opens(path, peer):
    port = allocate_port()
    with start_command("record", path, "--listen", f"127.0.0.1:{port}") as process:
        peer.sendto(pack_entity_state(), ("127.0.0.1", port))
        wait_until(lambda: path.exists() and path.stat().st_size > 200)
        process.kill()
    assert read_tshark_fields(path, "udp.payload") == [[pack_entity_state().hex()]]


def test_a_file_is_replaced_only_on_request(path):
    path.write_bytes(b"precious")
    command = ("record", path, "--offline", "--duration", 0)
    assert "--overwrite" in run_disworld(*command, status=1).stderr
    with Node(offline=True) as node, pytest.raises(FileExistsError, match="overwrite=True"), recording(node, path):
        pass
    assert path.read_bytes() == b"precious"
    run_disworld(*command, "--overwrite")
    assert read_payloads(path) == []


@posix_only
def test_a_full_disk_ends_the_recording_with_a_message_and_a_valid_file(path, peer):
    port = allocate_port()
    with start_command("record", path, "--listen", f"127.0.0.1:{port}", **limit_file_size(1100)) as process:
        for number in range(10):
            peer.sendto(pack_entity_state(number), ("127.0.0.1", port))
        assert process.wait(60) == 1
        assert f"{path}: File too large; the recording ends here, and holds 4 datagrams" in process.stderr.read()
    assert read_tshark_fields(path, "udp.payload") == [[pack_entity_state(number).hex()] for number in range(4)]
