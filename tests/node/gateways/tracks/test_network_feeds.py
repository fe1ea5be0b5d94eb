"""Live feeds from mock receivers on the loopback interface."""

import json
import random
import socket
import threading
import tracemalloc
from contextlib import ExitStack, closing
from itertools import pairwise

import pytest
from pyproj import Geod

from disworld.components import EntityInfo, State
from disworld.node.gateways.tracks import line_feed, network_lines
from disworld.node.gateways.tracks.decoding import FormatOptions
from disworld.node.gateways.tracks.line_feed import MAX_LINE_CHARS, LineFeed
from disworld.node.gateways.tracks.network_feed import NetworkFeed
from disworld.node.gateways.tracks.network_lines import FeedUrl, LineSplitter
from disworld.protocol import EntityStatePdu, IffPdu, decode
from disworld.systems.gateways.interpolation import Modeler
from disworld.systems.gateways.tracks import LiveTracks, TrackEntityMap
from disworld.systems.terrain import terrain_of
from support.commands import run_disworld, start_command, terminate_command
from support.nodes import NodeHarness
from support.ports import allocate_port
from support.prerequisites import get_data_path
from support.receivers import (
    add_checksum,
    build_ais_position,
    build_ais_static,
    build_basestation,
    build_gga,
    build_rmc,
)
from support.tshark import run_dissector
from support.waiting import TIMEOUT_S, wait_until

GEOD = Geod(ellps="WGS84")
START_S = 1_615_712_400


class Gateway:
    """A node that follows `feed`, on a clock that only the test advances."""

    def __init__(self, feed):
        self.feed = feed
        self.harness = NodeHarness(rate=10)
        self.now = 0.0
        entity_map = TrackEntityMap(Modeler(terrain_of(self.harness.node.settings)), None, "neutral")
        self.harness.node.add(LiveTracks(feed, entity_map, None), critical=True)
        self.harness.node.add(entity_map.modeler, critical=True)

    def get_entities(self):
        self.harness.step(self.now)
        return {entity[EntityInfo].marking: entity for entity in self.harness.world}

    def wait_for_entity(self, marking):
        return wait_until(lambda: self.get_entities().get(marking))

    def advance_by(self, duration_s):
        for _ in range(round(duration_s * 10)):
            self.now += 0.1
            self.harness.step(self.now)


@pytest.fixture
def start_gateway(monkeypatch):
    monkeypatch.setattr(network_lines, "_MIN_RETRY_DELAY_S", 0.01)
    monkeypatch.setattr(network_lines, "_POLL_INTERVAL_S", 0.01)
    monkeypatch.setattr(network_lines, "_PARTIAL_LINE_TIMEOUT_S", 0.2)
    existing_threads = set(threading.enumerate())
    with ExitStack() as stack:
        yield lambda url: Gateway(stack.enter_context(closing(NetworkFeed(FeedUrl.parse(url), FormatOptions()))))
    wait_until(lambda: all(thread.name != "track feed" for thread in set(threading.enumerate()) - existing_threads))


@pytest.fixture
def server():
    """A TCP socket that is bound, and refuses connections until the test calls `listen`."""
    with socket.socket() as listener:
        listener.settimeout(TIMEOUT_S)
        listener.bind(("127.0.0.1", allocate_port()))
        yield listener


def get_url(server):
    return "tcp://{}:{}".format(*server.getsockname())


def encode_lines(*lines):
    return "".join(f"{line}\r\n" for line in lines).encode()


def split_randomly(data, generator):
    indices = sorted(generator.sample(range(1, len(data)), len(data) // 8))
    return [data[start:end] for start, end in pairwise([0, *indices, len(data)])]


def test_lines_do_not_depend_on_where_the_stream_is_split():
    data = "first\r\nsecond Ærø\n\nthird\rfourth\r\npartial".encode()
    for index in range(len(data)):
        splitter = LineSplitter()
        lines = splitter.split_lines(data[:index]) + splitter.split_lines(data[index:])
        assert (lines, splitter.flush_line()) == (["first", "second Ærø", "third", "fourth"], ["partial"])


def test_a_tcp_feed_survives_refusal_junk_splits_drops_and_stalls(start_gateway, server, monkeypatch, caplog):
    generator = random.Random(1)
    gateway = start_gateway(get_url(server))
    wait_until(lambda: "refused" in caplog.text)
    with pytest.raises(OSError, match=f"cannot connect to {get_url(server)}: .*refused"):
        gateway.feed.require_reports()

    server.listen()
    with server.accept()[0] as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(b"time,lat,lon\n{junk\n" + b"junk\n" * 200 + generator.randbytes(5000) + b"\n")
        lines = [build_ais_position(1, 54, 7), build_gga(START_S, 45, 7), build_basestation(3, lat=47, lon=8)]
        for chunk in split_randomly(encode_lines(*lines), generator):
            connection.sendall(chunk)
        connection.sendall(build_basestation(3, "00DEAD", lat=47, lon=8)[:-4].encode())
    gateway.wait_for_entity("ABC123")
    rejected_count = gateway.harness.rejected["bad_row"]

    with server.accept()[0] as stalled_connection:
        stalled_connection.sendall(encode_lines(build_ais_position(2, 54, 8)))
        gateway.wait_for_entity("2")
        monkeypatch.setattr(network_lines, "_IDLE_TIMEOUT_S", 0.05)
        with server.accept()[0] as connection:
            connection.sendall(encode_lines(build_ais_position(3, 54, 9)))
    gateway.wait_for_entity("3")
    assert gateway.get_entities().keys() >= {"1", "2", "3", "ABC123"} and "00DEAD" not in gateway.get_entities()
    assert gateway.harness.rejected["bad_row"] == rejected_count > 200
    gateway.feed.require_reports()


def test_an_endless_line_takes_bounded_memory(start_gateway, server):
    server.listen()
    gateway = start_gateway(get_url(server))
    chunk = b"x" * 100_000
    with server.accept()[0] as connection:
        tracemalloc.start()
        for _ in range(300):
            connection.sendall(chunk)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        connection.sendall(encode_lines("", build_basestation(3, lat=47, lon=8)))
        gateway.wait_for_entity("ABC123")
    assert peak_bytes < 50 * MAX_LINE_CHARS and gateway.harness.rejected == {"bad_row": 1}


def test_a_gateway_that_lags_blocks_the_receiver(start_gateway, server, monkeypatch):
    monkeypatch.setattr(line_feed, "_MAX_QUEUED_LINES", 100)
    server.listen()
    start_gateway(get_url(server))
    with server.accept()[0] as connection:
        connection.settimeout(0.2)
        with pytest.raises(TimeoutError):
            for _ in range(1000):
                connection.sendall(encode_lines("x" * 1000) * 100)


def test_udp_lines_may_be_unterminated_or_split_across_datagrams(start_gateway):
    port = allocate_port()
    gateway = start_gateway(f"udp://{port}")
    split_line = encode_lines(build_ais_position(1, 54, 7))
    with socket.socket(type=socket.SOCK_DGRAM) as first, socket.socket(type=socket.SOCK_DGRAM) as second:
        first.sendto(split_line[:20], ("127.0.0.1", port))
        for mmsi in (2, 3):
            second.sendto(build_ais_position(mmsi, 54, 7).encode(), ("127.0.0.1", port))
        first.sendto(split_line[20:], ("127.0.0.1", port))
    gateway.wait_for_entity("3")
    assert (gateway.get_entities().keys(), gateway.harness.rejected) == ({"1", "2", "3"}, {})


def test_json_lines_over_tcp(start_gateway, server):
    server.listen()
    gateway = start_gateway(get_url(server))
    with server.accept()[0] as connection:
        connection.sendall(encode_lines('on":8}', json.dumps({"time": 0, "id": "JSON", "lat": 47, "lon": 8})))
        assert gateway.wait_for_entity("JSON")[State].lat_deg == pytest.approx(47)


def test_a_udp_feed_is_on_the_loopback_interface_by_default():
    assert FeedUrl.parse("udp://10110") == FeedUrl.parse("UDP://:10110/") == ("udp", "127.0.0.1", 10110)


@pytest.mark.parametrize(
    "url", ["tcp://30003", "tcp://localhost", "udp://", "udp://0", "udp://70000", "udp://127.1:1", "http://localhost:1"]
)
def test_an_invalid_url(url):
    with pytest.raises(ValueError, match="a feed's URL"):
        FeedUrl.parse(url)


def follow_lines(lines):
    """Return a gateway whose first frame has received all of `lines`."""
    is_exhausted = threading.Event()

    def iter_lines():
        yield from lines
        is_exhausted.set()

    feed = LineFeed("test", iter_lines(), FormatOptions())
    assert is_exhausted.wait(TIMEOUT_S)
    return Gateway(feed)


@pytest.mark.parametrize(
    "lines",
    [
        [build_ais_position(1, 54, 7, 20, 135)],
        [build_gga(START_S, 54, 7, 0), build_rmc(START_S, 54, 7, 20, 135)],
        [build_basestation(4, speed=20, course=135), build_basestation(3, altitude=100, lat=54, lon=7)],
    ],
)
def test_an_entity_moves_from_its_first_report(lines):
    gateway = follow_lines(lines)
    (entity,) = gateway.get_entities().values()
    assert (entity[State].speed_mps, entity[State].heading_deg) == pytest.approx((10.289, 135), abs=0.01)
    gateway.advance_by(3)
    course_deg, _, distance_m = GEOD.inv(7, 54, entity[State].lon_deg, entity[State].lat_deg)
    assert (course_deg, distance_m) == pytest.approx((135, 3 * 10.289), abs=0.05)


def test_a_row_with_no_time_holds_at_its_arrival():
    gateway = follow_lines(get_data_path("cases/tracks/live-feed-no-time.jsonl").read_text().splitlines())
    ship = gateway.get_entities()["999000001"]
    assert (ship[State].lat_deg, ship[State].lon_deg) == pytest.approx((54.00045, 7), abs=1e-7)
    assert ship[State].speed_mps < 5.1 and gateway.harness.rejected == {}


def test_a_later_name_and_type_apply_without_moving_the_ship_back(start_gateway, server):
    server.listen()
    gateway = start_gateway(get_url(server))
    with server.accept()[0] as connection:
        connection.sendall(encode_lines(build_ais_position(1, 54, 7, 20, 0)))
        ship = gateway.wait_for_entity("1")
        gateway.advance_by(2)
        connection.sendall(encode_lines(*build_ais_static(1, "EXAMPLE", 80)))
        assert gateway.wait_for_entity("EXAMPLE") is ship
    gateway.advance_by(3)
    assert str(ship[EntityInfo].type) == "1.3.0.82.0.0.0"
    assert GEOD.inv(7, 54, ship[State].lon_deg, ship[State].lat_deg)[2] == pytest.approx(5 * 10.289, abs=0.05)


def test_a_ship_at_anchor_outlasts_its_interval_in_a_feed_that_starts_with_gps(start_gateway, server):
    server.listen()
    gateway = start_gateway(get_url(server))
    with server.accept()[0] as connection:
        connection.sendall(encode_lines(add_checksum("$PGRME,15.0,M"), build_gga(START_S, 54, 7)))
        gateway.wait_for_entity("TRACK")
        connection.sendall(encode_lines(build_ais_position(1, 54, 7)))
        gateway.wait_for_entity("1")
    gateway.now = 190
    assert "1" in gateway.get_entities() and gateway.harness.rejected == {}


def test_the_command_sends_a_squawk_as_iff(server):
    server.listen()
    with socket.socket(type=socket.SOCK_DGRAM) as peer:
        peer.settimeout(TIMEOUT_S)
        peer.bind(("127.0.0.1", allocate_port()))
        network_options = ("--listen", f"127.0.0.1:{allocate_port()}", "--to", "{}:{}".format(*peer.getsockname()))
        with (
            start_command("gateway", "tracks", get_url(server), *network_options, fork=False) as gateway,
            server.accept()[0] as connection,
        ):
            lines = [build_basestation(6, squawk="7521"), build_basestation(3, altitude=3000, lat=47, lon=8)]
            connection.sendall(encode_lines(*lines))
            pdus = {}
            while IffPdu not in pdus:
                datagram = peer.recv(8192)
                pdus |= {type(pdu): pdu for pdu in decode(datagram)}
            terminate_command(gateway)
    assert pdus[IffPdu].emitting_id == pdus[EntityStatePdu].entity_id
    (dissection,) = run_dissector([datagram[-60:]])
    digits = [dissection.get_values(f"dis.iff.mode_code.element_{index}")[-1] for index in range(1, 5)]
    assert (digits, dissection.get_values("dis.iff.mode_c.altitude")) == (list("7521"), ["30"])
    assert not dissection.is_malformed


def test_a_feed_whose_every_row_is_rejected_exits_with_1():
    network_options = ("--listen", f"127.0.0.1:{allocate_port()}", "--to", f"127.0.0.1:{allocate_port()}")
    result = run_disworld("gateway", "tracks", "-", *network_options, input="time,lat,lon\n0,north,8\n", status=1)
    assert "every row was rejected; line 2: lat is 'north'" in result.stderr


def test_a_feed_with_no_fix_is_an_error():
    gateway = follow_lines([build_gga(START_S, 45, 7, quality=0)])
    assert not gateway.get_entities()
    with pytest.raises(ValueError, match="no row had a position"):
        gateway.feed.require_reports()
