"""The HTTP feed: its documents, opened by GDAL, and the requests that it refuses."""

import json
import struct
from urllib.parse import urlsplit
from xml.etree import ElementTree

import numpy as np
import pytest
from pyproj import Transformer

from disworld.node.serve import HttpFeed
from disworld.node.serve.server import MAX_CONNECTIONS
from disworld.protocol.capture import read_batches
from support.captures import DEACTIVATED, pack_entity_state
from support.feeds import INTERVAL_S, connect_socket, read_until_closed, request_path
from support.prerequisites import get_data_path, require_module
from support.waiting import TIMEOUT_S, wait_until

KML = "{http://www.opengis.net/kml/2.2}"
to_ecef = Transformer.from_crs(4979, 4978, always_xy=True).transform


def read_features(address):
    return json.loads(request_path(address, "/entities.geojson").body)["features"]


def read_with_gdal(path):
    """Return the coordinates and the fields of each point in every layer of `path`."""
    points = []
    for layer, _ in require_module("pyogrio").list_layers(path):
        metadata, _, geometries, columns = require_module("pyogrio.raw").read(path, layer=layer)
        for geometry, *values in zip(geometries, *columns, strict=True):
            points.append((struct.unpack("<3d", geometry[5:]), dict(zip(metadata["fields"], values, strict=True))))
    return points


@pytest.mark.parametrize("name", ["entities.geojson", "entities.kml"])
def test_gdal_reads_the_positions_of_a_real_exercise(start_feed, tmp_path, name):
    batches = read_batches(get_data_path("cases/captures/mixr-v6-air-combat.pcap"))
    harness = start_feed(HttpFeed(0), *[payload for batch in batches for payload in batch.to_payloads()][:100])
    path = tmp_path / name
    path.write_bytes(request_path(harness.feed.address, f"/{name}").body)
    columns = harness.world.columns()
    points = read_with_gdal(path)
    assert len(points) == len(columns) > 1
    for (lon_deg, lat_deg, height_m), fields in points:
        marking = fields["marking" if name.endswith("json") else "Name"]
        if name.endswith("kml"):
            height_m += harness.node.settings.sea_level(lat_deg, lon_deg)
        expected_location = columns.location_ecef_m[:, columns.marking.index(marking)]
        assert to_ecef(lon_deg, lat_deg, height_m) == pytest.approx(expected_location, abs=0.01)


def test_the_network_link_refreshes_the_entities_from_the_requested_host(start_feed):
    address = start_feed(HttpFeed(0, 2.5), pack_entity_state(1), pack_entity_state(2, force=2)).feed.address
    response = request_path(address, "/live.kml", Host="localhost:9000")
    assert response.headers["Content-Type"] == "application/vnd.google-earth.kml+xml"
    link = ElementTree.fromstring(response.body).find(f".//{KML}NetworkLink/{KML}Link")
    assert [element.text for element in link] == ["http://localhost:9000/entities.kml", "onInterval", "2.5"]
    document = ElementTree.fromstring(request_path(address, urlsplit(link[0].text).path).body)
    folders = [(item[0].text, len(item.findall(f"{KML}Placemark"))) for item in document.iter(f"{KML}Folder")]
    assert folders == [("Friendly", 1), ("Opposing", 1)]


def test_documents_and_stats_follow_the_world(start_feed):
    harness = start_feed(HttpFeed(0, INTERVAL_S))
    address = harness.feed.address
    assert address[0] == "127.0.0.1" and read_features(address) == []
    harness.publish(1, pack_entity_state(1, 1, velocity=(0, 3, 4), appearance=1 << 3))
    (feature,) = wait_until(lambda: read_features(address))
    expected = {"id": "1:2:1", "marking": "T", "force": 1, "damage": 1, "speed_mps": pytest.approx(5)}
    assert {name: feature["properties"][name] for name in expected} == expected
    assert json.loads(request_path(address, "/stats?x=1").body) == harness.node.stats()
    harness.publish(2, pack_entity_state(1, 2, appearance=DEACTIVATED))
    wait_until(lambda: not read_features(address))


def test_markings_stay_text(start_feed):
    markings = [b"<b>&", b"\x1b[2J", b'"]]>', b"\xe9\x9b\x7f"]
    states = [pack_entity_state(number, marking=marking) for number, marking in enumerate(markings, 1)]
    address = start_feed(HttpFeed(0), *states).feed.address
    expected = ["<b>&", "\\x1b[2J", '"]]>', "é\\x9b\\x7f"]
    assert [feature["properties"]["marking"] for feature in read_features(address)] == expected
    document = ElementTree.fromstring(request_path(address, "/entities.kml").body)
    assert [placemark.findtext(f"{KML}name") for placemark in document.iter(f"{KML}Placemark")] == expected


def test_only_loopback_names_are_accepted_as_host(start_feed):
    address = start_feed(HttpFeed(0)).feed.address
    for host in ("localhost", "LOCALHOST:1", "127.0.0.1:8080", "[::1]:80"):
        assert request_path(address, "/stats", Host=host).status == 200
    for host in ("example.org", "localhost.example.org", "127.0.0.1.example.org:80", "192.0.2.1", "a@localhost", ""):
        for path in ("/stats", "/live.kml", "/entities.geojson"):
            assert request_path(address, path, Host=host).status in (400, 403), host


@pytest.mark.parametrize(
    ("allowed_origins", "origin", "is_allowed"),
    [
        ([], "http://localhost:5173", False),
        ([], "null", False),
        (["http://localhost:5173"], "http://localhost:5174", False),
        (["http://localhost:5173/"], "http://localhost:5173", True),
        (["HTTPS://Maps.example:443"], "https://maps.example", True),
        (["*"], "https://maps.example", True),
    ],
)
def test_only_allowed_origins_can_read(start_feed, allowed_origins, origin, is_allowed):
    address = start_feed(HttpFeed(0, allowed_origins=allowed_origins)).feed.address
    response = request_path(address, "/entities.geojson", Origin=origin)
    expected = (200, origin) if is_allowed else (403, None)
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == expected


def test_methods_and_unknown_paths(start_feed):
    address = start_feed(HttpFeed(0), pack_entity_state(1)).feed.address
    head = request_path(address, "/entities.kml", "HEAD")
    assert int(head.headers["Content-Length"]) == len(request_path(address, "/entities.kml").body)
    assert request_path(address, "/stats", "POST").status == 405
    response = request_path(address, "/entities.json")
    assert response.status == 404 and b"/entities.geojson" in response.body


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"GET /stats HTTP/1.1\r\nHo",
        b"\x16\x03\x01\xff\r\n\r\n",
        b"GET /stats HTTP/1.1\r\nX: " + b"x" * 20_000,
        b"GET /stats HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999999999\r\n\r\n",
        b"GET /stats HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n",
        b"GET /stats HTTP/1.1\r\nHost: localhost:" + b"9" * 5000 + b"\r\n\r\n",
        b"GET /stats HTTP/1.1\r\n\r\n",
    ],
    ids=["silent", "incomplete", "binary", "long header", "long body", "missing body", "long port", "missing host"],
)
def test_a_silent_or_malformed_client_is_dropped_without_a_warning(start_feed, auto_close, caplog, data):
    feed = HttpFeed(0)
    feed.client_timeout_s = 0.05
    start_feed(feed)
    client = auto_close(connect_socket(feed.address))
    client.sendall(data)
    assert b"200" not in read_until_closed(client)
    assert caplog.text == ""


def test_idle_connections_do_not_lock_out_a_viewer(start_feed, auto_close):
    feed = HttpFeed(0)
    feed.client_timeout_s = 10 * TIMEOUT_S
    start_feed(feed)
    idle_clients = [auto_close(connect_socket(feed.address)) for _ in range(MAX_CONNECTIONS)]
    assert request_path(feed.address, "/stats").status == 200
    assert read_until_closed(idle_clients[0]) == b""


def test_a_client_that_does_not_read_is_dropped(start_feed, auto_close):
    harness = start_feed(HttpFeed(0, INTERVAL_S))
    address = harness.feed.address
    harness.node.spawn_many(2000, lat_deg=np.linspace(10, 11, 2000))
    harness.publish(0)
    wait_until(lambda: read_features(address))
    harness.feed.client_timeout_s = 0.05
    client = auto_close(connect_socket(address, receive_buffer_bytes=1024))
    with pytest.raises(ConnectionError):
        wait_until(lambda: client.sendall(b"GET /entities.kml HTTP/1.1\r\nHost: localhost\r\n\r\n"))
    harness.feed.client_timeout_s = TIMEOUT_S
    assert len(read_features(address)) == 2000
