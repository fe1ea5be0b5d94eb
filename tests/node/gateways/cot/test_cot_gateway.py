"""The CoT gateway on sockets, alone and beside the feed."""

import re
import socket
import tomllib

import pytest

from disworld.node import MemoryNetwork, Node
from disworld.node.gateways.cot import CotGateway
from disworld.node.gateways.cot import gateway as gateway_module
from disworld.node.serve import CotFeed
from disworld.node.tak import client as client_module
from support.commands import start_command, terminate_command
from support.ports import allocate_port
from support.prerequisites import ROOT
from support.tak import TakServer, build_event
from support.waiting import run_until, wait_until


@pytest.fixture
def node():
    with Node(transport=MemoryNetwork().transport()) as node:
        yield node


def list_markings(node):
    return sorted(node.world.columns().marking)


def test_the_gateway_survives_garbage_and_a_lost_server(node, monkeypatch):
    monkeypatch.setattr(client_module, "_MIN_RETRY_DELAY_S", 0.01)
    with TakServer() as server:
        node.add(CotGateway(server.url), critical=True)
        run_until(lambda: server.clients, node)
        server.broadcast(b"garbage" + build_event("FIRST") + build_event("TRUNCATED")[:-20])
        run_until(lambda: list_markings(node) == ["FIRST"], node)
    with TakServer(server.port) as server:
        run_until(lambda: server.clients, node)
        server.broadcast(build_event("SECOND"))
        run_until(lambda: list_markings(node) == ["FIRST", "SECOND"], node)
    assert node.stats()["rejected"] == {"bad_cot": 1}
    assert server.messages == []


def test_a_full_queue_drops_datagrams(node, monkeypatch):
    monkeypatch.setattr(gateway_module, "_MAX_QUEUED_BYTES", 1000)
    address = ("127.0.0.1", allocate_port())
    node.add(CotGateway("udp://{}:{}".format(*address)), critical=True)
    with socket.socket(type=socket.SOCK_DGRAM) as sender:

        def send_burst():
            for _ in range(20):
                sender.sendto(build_event("USER"), address)
            return node.stats()["rejected"].get("cot_limit") and list_markings(node) == ["USER"]

        run_until(send_burst, node)


def test_a_full_queue_makes_a_server_wait(node, monkeypatch):
    monkeypatch.setattr(gateway_module, "_MAX_QUEUED_BYTES", 1000)
    with TakServer() as server:
        node.add(CotGateway(server.url), critical=True)
        run_until(lambda: server.clients, node)
        server.broadcast(b"".join(build_event(number) for number in range(300)))
        run_until(lambda: len(node.world.local) == 300, node)
    assert node.stats()["rejected"] == {}


def test_a_feed_and_a_gateway_in_two_nodes_form_no_loop():
    network = MemoryNetwork()
    with (
        TakServer() as server,
        Node(transport=network.transport()) as feed_node,
        Node(transport=network.transport()) as gateway_node,
    ):
        gateway_node.add(CotGateway(server.url), critical=True)
        run_until(lambda: server.clients, gateway_node)
        server.broadcast(build_event("USER"))
        feed_node.spawn(marking="TANK")
        feed_node.add(CotFeed(server.url, interval_s=0.01), critical=True)
        run_until(lambda: list_markings(feed_node) == ["TANK", "USER"], gateway_node, feed_node)
        message_count = len(server.messages)
        run_until(lambda: len(server.messages) > message_count + 10, gateway_node, feed_node)
        assert list_markings(gateway_node) == ["TANK", "USER"]
        assert len({event.get("uid") for event in server.get_events()}) == 1


def test_the_configuration_in_the_manual_loads_both_plugins():
    (text,) = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/reference/tak.md").read_text(encoding="utf-8"), re.DOTALL)
    with TakServer() as server:
        settings = tomllib.loads(text.replace("8087", str(server.port)))
        with Node(transport=MemoryNetwork().transport(), **settings) as node:
            node.spawn(marking="TANK")
            run_until(lambda: len(server.clients) == 2 and server.messages, node)
            server.broadcast(build_event("USER"))
            run_until(lambda: list_markings(node) == ["TANK", "USER"], node)


def test_the_command_publishes_a_user():
    port = allocate_port()
    arguments = ("--seen-as", "opposing", "--to", f"127.0.0.1:{port}", "--listen", f"127.0.0.1:{allocate_port()}")
    with (
        TakServer() as server,
        Node(listen=f"127.0.0.1:{port}") as node,
        start_command("gateway", "cot", server.url, *arguments, fork=False) as process,
    ):
        wait_until(lambda: server.clients)
        server.broadcast(build_event(detail="<contact callsign='HOPE'/>"))
        run_until(lambda: list_markings(node) == ["HOPE"], node)
        assert node.world.columns().force.tolist() == [2]
        terminate_command(process)
        run_until(lambda: not list_markings(node), node)
