"""Real sockets: on loopback, and between hosts in namespaces of our own."""

import errno
import json
import random
import signal
import socket
import subprocess
import sys

import pytest

from disworld.components import Settings
from disworld.node import Node
from disworld.node.transports.udp import sockets, transport
from disworld.node.transports.udp.addresses import UdpRoutes
from disworld.node.transports.udp.reading import SocketReader, create_socket_reader
from disworld.protocol import Unknown
from support.commands import run_disworld, start_command, terminate_command
from support.namespaces import create_hosts
from support.nodes import build_entity_state, pack_header
from support.ports import allocate_port
from support.prerequisites import posix_only
from support.waiting import read_until_line, run_until

LOOPBACK_BROADCAST = "127.255.255.255"


def send(port, *datagrams, host="127.0.0.1"):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        for datagram in datagrams:
            sender.sendto(datagram, (host, port))


@pytest.mark.parametrize(
    ("options", "listen", "to"),
    [
        ({}, ("0.0.0.0", 3000), (LOOPBACK_BROADCAST, 3000)),
        ({"listen": 4000}, ("0.0.0.0", 4000), (LOOPBACK_BROADCAST, 4000)),
        ({"to": "239.1.2.3:62040"}, ("239.1.2.3", 62040), ("239.1.2.3", 62040)),
        ({"listen": "239.1.2.3:62040"}, ("239.1.2.3", 62040), ("239.1.2.3", 62040)),
        ({"listen": "4000", "to": "localhost"}, ("0.0.0.0", 4000), ("127.0.0.1", 4000)),
        ({"to": "127.0.0.1:4000"}, (LOOPBACK_BROADCAST, 4000), ("127.0.0.1", 4000)),
    ],
)
def test_an_omitted_direction_is_derived_from_the_other(options, listen, to):
    routes = UdpRoutes.from_settings(Settings.from_mapping(options))
    assert (routes.listen, routes.to) == ([listen], [to])


@pytest.mark.parametrize("reader", [SocketReader, create_socket_reader])
def test_datagrams_of_every_size_arrive_whole(reader, monkeypatch):
    monkeypatch.setattr(transport, "create_socket_reader", reader)
    sizes = [12] * 600 + [5928, 16, 14_064, 65_504]
    with Node(listen="127.0.0.1:0") as node:
        send(node.transport.port, b"", *(pack_header(200, size) + bytes([size % 251]) * (size - 12) for size in sizes))
        frame = node.step(0)
        assert len(frame.received(Unknown)) == len(sizes)
        assert [(len(pdu), pdu[-1]) for pdu in frame.inbox.pdus.to_payloads()[-4:]] == [
            (size, size % 251) for size in sizes[-4:]
        ]
        assert sum(node.stats()["rejected"].values()) == 1


@pytest.mark.parametrize("reader", [SocketReader, create_socket_reader])
def test_consecutive_batches_of_different_widths_keep_their_bytes_and_sources(reader, monkeypatch):
    monkeypatch.setattr(transport, "create_socket_reader", reader)
    rng = random.Random(1)
    with Node(listen="127.0.0.1:0") as node:
        node.transport.add_tap(lambda datagrams, is_sent: None)
        for sizes in ([144, 144], [0], [1471, 1472, 1], [1473, 1472, 12], [1400, 1300], [9000, *[20] * 9], [144, 12]):
            payloads = [rng.randbytes(size) for size in sizes]
            send(node.transport.port, *payloads)
            assert node.transport.wait_for_data(60)
            received = list(node.transport.receive(0).iter_datagrams())
            assert [datagram.payload for datagram in received] == payloads
            assert {datagram.source[0] for datagram in received} == {"127.0.0.1"}


@pytest.mark.parametrize("oversized_index", [None, 0, 30, 550])
def test_a_burst_reaches_each_destination_in_order_except_an_oversized_datagram(oversized_index):
    rng = random.Random(2)
    expected = [rng.randbytes(rng.randrange(40)) for _ in range(600)]
    payloads = expected.copy()
    if oversized_index is not None:
        payloads.insert(oversized_index, bytes(70_000))
    with Node(listen="127.0.0.1:0") as first, Node(listen="127.0.0.1:0") as second:
        with Node(to=[f"127.0.0.1:{node.transport.port}" for node in (first, second)]) as sender:
            sender.transport.send(payloads)
            assert sender.stats()["send_errors"] == 2 * (len(payloads) - len(expected))
        for node in (first, second):
            assert node.transport.receive(0).to_payloads() == expected


def test_nodes_that_share_a_port_receive_each_other_but_not_their_echoes():
    port = allocate_port()
    with Node(listen=port) as first, Node(listen=port) as second, Node(listen=f"127.0.0.1:{port}") as listener:
        first.spawn()
        second.spawn()
        for now in (0, 1):
            for node in (first, second, listener):
                node.step(now)
        assert [(len(node.world), node.stats()["pdus_in"]) for node in (first, second, listener)] == [
            (2, 1),
            (2, 1),
            (2, 2),
        ]
        assert first.stats()["rejected"] == {}


def test_a_simulator_receives_loopback_unicast_and_broadcast():
    with Node(listen=0) as node:
        node.spawn()
        send(node.transport.port, build_entity_state((1, 1, 1)))
        send(node.transport.port, build_entity_state((1, 1, 2)), host=LOOPBACK_BROADCAST)
        node.step(0)
        assert len(node.world.remote) == 2


def test_sending_to_a_local_port_does_not_take_it_from_its_listener():
    with Node(listen=0) as listener, Node(to=f"127.0.0.1:{listener.transport.port}") as sender:
        sender.spawn()
        sender.step(0)
        listener.step(0)
        assert len(listener.world) == 1


def test_sending_to_a_closed_port_is_not_an_error():
    with Node(to=f"127.0.0.1:{allocate_port()}") as node:
        node.spawn()
        for now in (0, 5, 10):
            node.step(now)
        assert (node.stats()["pdus_out"], node.stats()["send_errors"]) == (3, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports drop counts")
def test_what_the_kernel_drops_is_counted():
    with Node(listen="127.0.0.1:0") as node:
        send(node.transport.port, *[pack_header(200, 8000) + bytes(7988)] * 2000)
        node.step(0)
        stats = node.stats()
    assert stats["dropped"] > 0
    assert stats["dropped"] + stats["datagrams_in"] == 2000


def test_a_port_that_cannot_be_shared_is_named_in_one_line():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as owner:
        owner.bind(("127.0.0.1", 0))
        port = owner.getsockname()[1]
        (line,) = run_disworld("listen", "--listen", port, status=1).stderr.splitlines()
    assert f"cannot listen on 0.0.0.0:{port}: " in line
    assert "Address already in use" in line or sys.platform == "win32"


@pytest.fixture
def lan():
    with create_hosts(2) as (near, far):
        near.add_link("10.9.0.1", far, "10.9.0.2")
        yield near, far


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        (["--to", "no-such-host.invalid"], "no-such-host.invalid"),
        (["--listen", "10.9.7.7:3000"], "10.9.7.7"),
        (["--to", "239.1.2.3", "--interface", "10.9.7.7"], "10.9.7.7"),
        (["--to", "239.1.2.3"], "--interface"),
    ],
)
def test_what_does_not_exist_is_named_in_one_line(options, expected_text):
    with create_hosts(1) as (host,):
        (line,) = run_disworld("fly", "--headless", *options, prefix=host.prefix, status=1).stderr.splitlines()
    assert expected_text in line


GREETER = """
from disworld.components import EntityJoined
from disworld.systems import System

class Greeter(System):
    def process(self, frame):
        if any(not joined.entity.local for joined in frame.events(EntityJoined)):
            print("another has joined", flush=True)
"""


@pytest.mark.parametrize("to", ["10.9.0.255", "239.1.2.3:62040"])
def test_to_alone_joins_an_exercise_in_both_directions(lan, tmp_path, to):
    for host in lan:
        host.run_ip("route add default dev lan")
    plugin = tmp_path / "greeter.py"
    plugin.write_text(GREETER)
    options = ["fly", "--headless", "--to", to, "--heartbeat", 0.1, "--plugin", plugin, "--snapshot"]
    with (
        start_command(*options, tmp_path / "near.json", "--marking", "NEAR", prefix=lan[0].prefix) as near,
        start_command(*options, tmp_path / "far.json", "--marking", "FAR", prefix=lan[1].prefix) as far,
    ):
        for process in (near, far):
            read_until_line(process.stdout, "another has joined")
        terminate_command(near)
    assert {entity["marking"]: entity["local"] for entity in json.loads((tmp_path / "near.json").read_text())} == {
        "NEAR": True,
        "FAR": False,
    }


def test_by_default_a_simulator_is_restricted_to_localhost_and_a_listener_is_not(lan, tmp_path):
    near, far = lan
    fly = ("fly", "--headless", "--heartbeat", 0.1, "--marking")
    stats_path = tmp_path / "stats.json"
    with (
        start_command("listen", prefix=near.prefix) as near_listener,
        start_command("listen", prefix=far.prefix) as far_listener,
        start_command(*fly, "SHY", "--stats", stats_path, prefix=near.prefix) as localhost_process,
    ):
        assert "localhost only" in localhost_process.startup_line
        read_until_line(near_listener.stdout, "joined", "SHY")
        run_disworld(*fly, "LOUD", "--to", "10.9.0.255", "--duration", 0.5, prefix=far.prefix)
        read_until_line(localhost_process.stderr, "10.9.0.2 is ignored")
        assert "is ignored" not in terminate_command(localhost_process)[1]
        read_until_line(near_listener.stdout, "LOUD")
        assert "LOUD" in read_until_line(far_listener.stdout, "joined")
        assert "SHY" not in terminate_command(far_listener)[0]
    stats = json.loads(stats_path.read_text())
    assert (stats["entities"], list(stats["rejected"])) == (1, ["other_host"])


def test_a_node_continues_while_its_network_is_down(lan):
    near, _ = lan
    with start_command("fly", "--headless", "--to", "10.9.0.255", "--heartbeat", 0.05, prefix=near.prefix) as process:
        near.run_ip("link set lan down")
        assert "cannot send to 10.9.0.255:3000" in process.stderr.readline()
        near.run_ip("link set lan up")
        assert "works again" in process.stderr.readline()
        terminate_command(process)


def test_sending_is_retried_when_the_interface_queue_is_full(monkeypatch):
    errors = [OSError(errno.ENOBUFS, "No buffer space available")]
    sent = []

    def send_to(self, datagram, address):
        if errors:
            raise errors.pop()
        sent.append(datagram)

    with Node(listen="127.0.0.1:0") as node:
        monkeypatch.setattr(socket.socket, "sendto", send_to)
        node.transport.send([b"one", b"two"])
        assert (sent, node.stats()["send_errors"]) == ([b"one", b"two"], 0)


def run_in_host(host, program):
    return subprocess.run([*host.prefix, sys.executable, "-c", program], capture_output=True, text=True, timeout=60)


def test_an_ephemeral_port_is_never_a_shared_port():
    program = """
from pathlib import Path
from disworld.node import Node
with Node(listen=40000):
    Path("/proc/sys/net/ipv4/ip_local_port_range").write_text("40000 40002")
    for _ in range(30):
        with Node(listen=0) as node:
            print(node.transport.port)
"""
    with create_hosts(1) as (host,):
        assert set(run_in_host(host, program).stdout.split()) == {"40001", "40002"}


def test_the_group_that_macos_has_for_this_machine_stays_on_loopback(lan):
    program = """
from disworld.node.transports.udp import addresses, sockets
addresses.LOCALHOST_BROADCAST = sockets.LOCALHOST_BROADCAST = "239.255.127.127"
from disworld.node import Node
with Node(listen="0.0.0.0:4000") as open_to_all, Node(listen=4000) as other:
    open_to_all.spawn()
    open_to_all.step(0)
    other.run(0.1)
    print(len(other.world))
"""
    lan[0].run_ip("route add default dev lan")
    assert run_in_host(lan[0], program).stdout == "1\n"


def test_windows_binds_the_interface_for_a_broadcast_address_and_the_wildcard_for_a_group(monkeypatch):
    monkeypatch.setattr(sockets, "_WINDOWS", True)
    routes = UdpRoutes.from_settings(
        Settings(listen=[f"{LOOPBACK_BROADCAST}:4000", "239.1.2.3:4001", "127.0.0.1:4001"])
    )
    assert sockets.plan_bindings(routes) == {("127.0.0.1", 4000): [], ("0.0.0.0", 4001): ["239.1.2.3"]}
    assert sockets.plan_bindings(UdpRoutes.from_settings(Settings(to="127.0.0.1:4000"))) == {}
    assert (LOOPBACK_BROADCAST, 4000) in sockets.plan_bindings(
        UdpRoutes.from_settings(Settings(listen="127.0.0.1:4000"))
    )


@posix_only
def test_a_node_sends_deactivations_on_sighup():
    with Node(listen=0) as listener:
        with start_command("fly", "--headless", "--listen", listener.transport.port) as process:
            run_until(lambda: len(listener.world), listener)
            process.send_signal(signal.SIGHUP)
            assert process.wait(60) == 0
        listener.run(0)
        assert len(listener.world) == 0
