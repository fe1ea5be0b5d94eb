"""The CoT feed, as a server or a UDP listener receives it."""

import math
import re
import select
import socket
import subprocess
import sys
import time
from datetime import datetime
from xml.etree import ElementTree

import numpy as np
import pyproj
import pytest

from disworld.components import EntityInfo
from disworld.node import MemoryNetwork, Node
from disworld.node.cli.application import app
from disworld.node.serve import CotFeed
from disworld.node.serve import cot as cot_module
from disworld.node.tak import client as client_module
from disworld.node.tak import connections
from support.captures import pack_eastward_state, write_capture
from support.commands import run_disworld
from support.namespaces import create_hosts
from support.nodes import NodeHarness, build_entity_state
from support.ports import allocate_port
from support.tak import TakServer
from support.waiting import TIMEOUT_S, run_until, wait_until

TO_ECEF = pyproj.Transformer.from_crs("EPSG:4979", "EPSG:4978")


@pytest.fixture
def server():
    with TakServer() as server:
        yield server


@pytest.fixture
def node(monkeypatch):
    monkeypatch.setattr(client_module, "_MIN_RETRY_DELAY_S", 0.01)
    with Node(transport=MemoryNetwork().transport()) as node:
        yield node


def parse_decimal(element, name):
    """XML Schema's decimal has no exponent, NaN or infinity."""
    assert re.fullmatch(r"-?\d+(\.\d+)?", element.get(name)), name
    return float(element.get(name))


def parse_time(event, name):
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", event.get(name)), name
    return datetime.fromisoformat(event.get(name)).timestamp()


def check_event(event):
    """Check the constraints of the base event schema and of the track schema, and the marks of a simulation."""
    assert event.tag == "event"
    assert set(event.attrib) == {"version", "uid", "type", "time", "start", "stale", "how", "opex"}
    assert parse_decimal(event, "version") >= 2
    assert all(field.isalnum() for field in event.get("type").split("-"))
    assert (event.get("opex"), event.get("how")) == ("s", "m-s")
    assert parse_time(event, "time") == parse_time(event, "start") < parse_time(event, "stale")
    point, detail = event
    assert (point.tag, len(point), detail.tag) == ("point", 0, "detail")
    numbers = {name: parse_decimal(point, name) for name in point.attrib}
    assert set(numbers) == {"lat", "lon", "hae", "ce", "le"}
    assert abs(numbers["lat"]) <= 90 and abs(numbers["lon"]) <= 180
    for track in detail.iter("track"):
        assert 0 <= parse_decimal(track, "course") < 360 and parse_decimal(track, "speed") >= 0


def index_by_callsign(events):
    return {contact.get("callsign"): event for event in events for contact in event.iter("contact")}


def list_deleted_uids(server):
    return [event.find("detail/link").get("uid") for event in server.get_events() if event.get("type") == "t-x-d-d"]


def test_events_are_valid_and_within_a_metre(server):
    rng = np.random.default_rng(19)
    count = 300
    lat_deg = np.r_[90, -90, 1e-9, rng.uniform(-90, 90, count - 3)]
    lon_deg = np.r_[0, 180, -180, rng.uniform(-180, 180, count - 3)]
    alt_m = rng.uniform(-500, 30_000, count)
    heading_deg = np.r_[0, 0, 359.99, rng.uniform(0, 360, count - 3)]
    speed_mps = np.r_[0, 0, rng.uniform(1, 600, count - 2)]
    with NodeHarness().node as node:
        node.spawn_many(
            count,
            marking=list(map(str, range(count))),
            lat_deg=lat_deg,
            lon_deg=lon_deg,
            alt_m=alt_m,
            heading_deg=heading_deg,
            speed_mps=speed_mps,
        )
        node.add(CotFeed(server.url))
        node.step(0)
        wait_until(lambda: len(server.messages) >= count)
    wait_until(lambda: not server.clients)
    for event in server.get_events():
        check_event(event)
    events = index_by_callsign(server.get_events())
    for index in range(count):
        point = events[str(index)].find("point")
        location = TO_ECEF.transform(*(float(point.get(name)) for name in ("lat", "lon", "hae")))
        assert math.dist(location, TO_ECEF.transform(lat_deg[index], lon_deg[index], alt_m[index])) < 0.02
        track = events[str(index)].find("detail/track")
        assert float(track.get("speed")) == pytest.approx(speed_mps[index], abs=0.01)
        assert index < 2 or abs((float(track.get("course")) - heading_deg[index] + 180) % 360 - 180) < 0.06
    assert sorted(list_deleted_uids(server)) == sorted(event.get("uid") for event in events.values())


@pytest.mark.parametrize(("interval_s", "stale_after_s"), [(0.5, 10), (30, 90)])
def test_an_event_describes_its_entity(node, server, interval_s, stale_after_s):
    node.spawn(id="1:2:3", marking="VIPER", type="F-16C (USA)", force="opposing", damage="destroyed")
    node.add(CotFeed(server.url, seen_as="opposing", interval_s=interval_s))
    event = run_until(server.get_events, node)[0]
    assert (event.get("uid"), event.get("type")) == ("disworld-1-1:2:3", "a-f-A-M-F-F")
    assert event.find("detail/contact").get("callsign") == "VIPER"
    assert event.findtext("detail/remarks") == "Simulated: F-16C, destroyed"
    assert parse_time(event, "stale") - parse_time(event, "time") == pytest.approx(stale_after_s, abs=0.01)


def test_a_vertical_climb_has_the_heading_as_its_course(node, server):
    node.spawn(lat_deg=36.2, lon_deg=-115, heading_deg=70, velocity_ned_mps=(0, 0, -20))
    node.add(CotFeed(server.url))
    assert run_until(server.get_events, node)[0].find("detail/track").attrib == {"course": "70.0", "speed": "0.00"}


def test_two_exercises_with_the_same_ids_have_distinct_uids(server):
    state = pack_eastward_state(1, 0)
    harness = NodeHarness()
    with harness.node:
        harness.node.add(CotFeed(server.url))
        harness.step(0, state, state[:1] + b"\2" + state[2:])
    wait_until(lambda: len(list_deleted_uids(server)) == 2)
    assert sorted(list_deleted_uids(server)) == ["disworld-1-1:2:1", "disworld-2-1:2:1"]


def test_markings_stay_text(server):
    markings = {b'"/><a b="': '"/><a b="', b"</event>&'": "</event>&'", b"A\x1b\n\xe9": "A\\x1b\\né", b" ": "1:2:4"}
    harness = NodeHarness()
    with harness.node:
        harness.node.add(CotFeed(server.url))
        states = [build_entity_state((1, 2, number), marking=b"\1" + raw) for number, raw in enumerate(markings, 1)]
        harness.step(0, *states)
        wait_until(lambda: len(server.messages) >= len(markings))
    assert set(index_by_callsign(server.get_events())) == set(markings.values())


def test_a_lost_server_is_reconnected_to_and_learns_of_departures(node, caplog):
    port = allocate_port()
    departing = node.spawn(id="1:2:3", marking="GONE")
    staying = node.spawn(id="1:2:4", marking="OLD")
    node.add(CotFeed(f"tcp://127.0.0.1:{port}", interval_s=0.02))
    run_until(lambda: "refused; reconnecting" in caplog.text, node)
    with TakServer(port) as server:
        run_until(lambda: "OLD" in index_by_callsign(server.get_events()), node)
        caplog.clear()
    run_until(lambda: "reconnecting" in caplog.text, node)
    departing.remove()
    staying[EntityInfo].marking = "NEW"
    with TakServer(port) as server:
        run_until(lambda: "NEW" in index_by_callsign(server.get_events()) and list_deleted_uids(server), node)
        assert list_deleted_uids(server) == ["disworld-1-1:2:3"]
        assert index_by_callsign(server.get_events())["NEW"].get("uid") == "disworld-1-1:2:4"


def test_a_server_that_does_not_read_is_dropped(node, monkeypatch, caplog):
    monkeypatch.setattr(connections, "SEND_TIMEOUT_S", 0.1)
    node.spawn_many(2000)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        node.add(CotFeed(f"tcp://127.0.0.1:{listener.getsockname()[1]}", interval_s=0.02))
        run_until(lambda: "the server has not read for 0.1 s; reconnecting" in caplog.text, node)


def test_an_update_that_takes_too_long_continues_with_the_next_snapshot(node, server, monkeypatch):
    monkeypatch.setattr(cot_module, "_MIN_STALE_AFTER_S", 0)
    monkeypatch.setattr(cot_module, "_STALE_AFTER_INTERVALS", 0)
    node.spawn_many(250, marking=list(map(str, range(250))))
    node.add(CotFeed(server.url, interval_s=0.02))
    run_until(lambda: len(server.messages) >= 250, node)
    events = server.get_events()[:250]
    assert len(index_by_callsign(events)) == 250
    assert len({event.get("time") for event in events}) > 1


def test_udp_goes_only_to_its_url_and_needs_no_listener_at_first(node, monkeypatch):
    port = allocate_port()
    node.spawn(marking="ONE")
    with socket.socket(type=socket.SOCK_DGRAM) as listener, socket.socket(type=socket.SOCK_DGRAM) as other_listener:
        other_listener.bind(("127.0.0.1", 0))
        monkeypatch.setenv("COT_URL", f"udp://127.0.0.1:{other_listener.getsockname()[1]}")
        node.add(CotFeed(f"udp://127.0.0.1:{port}", interval_s=0.01))
        frame_count = 10
        run_until(lambda: node.stats()["frames"] > frame_count, node)
        listener.bind(("127.0.0.1", port))
        run_until(lambda: select.select([listener], [], [], 0)[0], node)
        node.close()
        check_event(ElementTree.fromstring(listener.recv(2000)))
        other_listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            other_listener.recv(2000)


def test_the_command_serves_a_capture_with_the_current_time(server, tmp_path):
    path = tmp_path / "exercise.pcap"
    write_capture(path, [(time_s, pack_eastward_state(1, time_s)) for time_s in (0, 0.2)])
    start_utc = time.time()
    arguments = ["serve", "--from", str(path), "--cot", server.url, "--seen-as", "opposing", "--every", "0.05"]
    app(arguments, standalone_mode=False)
    wait_until(lambda: not server.clients)
    first, *_, last = server.get_events()
    assert first.get("type").startswith("a-h-")
    assert parse_time(first, "time") >= start_utc
    assert last.get("type") == "t-x-d-d"


def test_multicast_without_a_route_names_the_interface_variable():
    with create_hosts(1) as (host,):
        result = run_disworld("serve", "--cot", "udp://239.2.3.1:6969", prefix=host.prefix, status=1)
    assert "set PYTAK_MULTICAST_LOCAL_ADDR to this host's address" in result.stderr


@pytest.mark.parametrize("uses_interface_setting", [False, True])
def test_multicast_reaches_a_gateway_on_another_host(uses_interface_setting):
    sender_interface, receiver_interface = ("10.19.0.1", "10.19.0.2") if uses_interface_setting else (None, None)
    url = "udp://239.2.3.1:6969"
    sender_source = f"""
from disworld.node import Node
from disworld.node.serve import CotFeed, cot_events
cot_events._UID_FORMAT = "foreign-%d-%s"
with Node(interface={sender_interface!r}) as node:
    node.spawn(marking="MESH", lat_deg=48, lon_deg=11)
    node.add(CotFeed("{url}", interval_s=0.05))
    node.run({TIMEOUT_S})
"""
    receiver_source = f"""
from disworld.node import Node
from disworld.node.gateways.cot import CotGateway
with Node(interface={receiver_interface!r}) as node:
    node.add(CotGateway("{url}"))
    for frame in node.frames({TIMEOUT_S}):
        if len(node.world.local):
            print(*node.world.columns().marking)
            break
"""
    with create_hosts(2) as (sender_host, receiver_host):
        sender_host.add_link("10.19.0.1", receiver_host, "10.19.0.2")
        variables = []
        if not uses_interface_setting:
            sender_host.run_ip("route add 224.0.0.0/4 dev lan")
            variables = ["PYTAK_MULTICAST_LOCAL_ADDR=10.19.0.2"]
        with subprocess.Popen([*sender_host.prefix, sys.executable, "-c", sender_source]) as sender:
            # The receiver has no multicast route, so it names its interface.
            command = [*receiver_host.prefix, "env", *variables, sys.executable]
            result = subprocess.run([*command, "-c", receiver_source], capture_output=True, text=True)
            sender.terminate()
    assert result.stdout == "MESH\n", result.stderr
