"""Tacview's real-time telemetry, read by pyacmi and by a strict reader of our own."""

import numpy as np
import pytest

from disworld.node.serve import TacviewFeed
from disworld.node.serve.server import MAX_CONNECTIONS
from disworld.node.serve.tacview import PASSWORD_VARIABLE
from disworld.protocol import DetonationPdu, FirePdu, encode
from support.captures import DEACTIVATED, EARTH_RADIUS_M, FIGHTER, pack_entity_state
from support.feeds import INTERVAL_S, TacviewClient, connect_socket, read_until_closed
from support.prerequisites import require_module
from support.waiting import TIMEOUT_S, wait_until

DESTROYED = 3 << 3
SHOT_FIELDS = {
    "firing_id": "1:2:1",
    "target_id": "1:2:2",
    "event_id": "1:2:9",
    "location_ecef_m": (EARTH_RADIUS_M, 0, 0),
}
SHOOTER_AND_TARGET = (pack_entity_state(1, type=FIGHTER), pack_entity_state(2, force=2))


@pytest.fixture
def connect_client(auto_close):
    def connect_client(harness, **options):
        client = auto_close(TacviewClient(harness.feed.address, **options))
        client.read_until(lambda: client.time_s >= 0 and len(client.get_entities()) == len(harness.world))
        return client

    return connect_client


def test_pyacmi_reads_the_positions(start_feed, auto_close, tmp_path):
    locations = np.random.default_rng(2).normal(size=(20, 3))
    locations *= (EARTH_RADIUS_M + 5000) / np.linalg.norm(locations, axis=1, keepdims=True)
    states = [
        pack_entity_state(index + 1, location=location, type=FIGHTER, marking=b"M%d" % index)
        for index, location in enumerate(locations)
    ]
    harness = start_feed(TacviewFeed(0), *states)
    client = auto_close(TacviewClient(harness.feed.address))
    client.read_until(lambda: len(client.objects) == len(states))
    path = tmp_path / "stream.acmi"
    path.write_text("\n".join(client.lines), "utf-8")
    recording = require_module("pyacmi").Acmi()
    recording.load_acmi(str(path))
    objects_by_marking = {item.get_value("Pilot"): item for item in recording.alive_objects()}
    columns = harness.world.columns()
    actual = [objects_by_marking[marking] for marking in columns.marking]
    assert [item.latitude() for item in actual] == pytest.approx(columns.lat_deg, abs=1e-7)
    assert [item.longitude() for item in actual] == pytest.approx(columns.lon_deg, abs=1e-7)
    assert [item.altitude() for item in actual] == pytest.approx(columns.alt_msl_m, abs=0.01)
    assert [item.yaw() for item in actual] == pytest.approx(columns.heading_deg, abs=0.01)
    assert [item.roll() for item in actual] == pytest.approx(columns.roll_deg, abs=0.01)


def test_a_blank_marking_is_replaced_by_the_id(start_feed, connect_client):
    client = connect_client(start_feed(TacviewFeed(0), pack_entity_state(1, marking=b"   ")))
    assert client.get_entities()["1:2:1"]["Pilot"] == "1:2:1"


def test_a_late_client_gets_the_same_objects_as_an_early_one(start_feed, connect_client):
    harness = start_feed(TacviewFeed(0, INTERVAL_S), *SHOOTER_AND_TARGET, pack_entity_state(3), pack_entity_state(4))
    early_client = connect_client(harness)
    harness.publish(
        1, encode(FirePdu(**SHOT_FIELDS)), pack_entity_state(3, 1, appearance=DESTROYED, marking=b"a,b\n\\")
    )
    harness.publish(2, pack_entity_state(4, 2, appearance=DEACTIVATED))
    early_client.read_until(lambda: early_client.removed_objects)
    late_client = connect_client(harness)
    harness.node.close()
    for client in (early_client, late_client):
        client.read_to_end()
    early_client.objects["100000000"].pop("Parent")
    assert late_client.objects == early_client.objects
    wreck = late_client.get_entities()["1:2:3"]
    assert (wreck["Health"], wreck["Pilot"]) == ("0", "a,b\N{SET MINUS}n\N{SET MINUS}")


@pytest.mark.parametrize("interval_s", [INTERVAL_S, 3600])
@pytest.mark.parametrize("are_entities_new", [False, True])
def test_a_shot_has_a_projectile_an_explosion_and_one_kill(start_feed, connect_client, interval_s, are_entities_new):
    harness = start_feed(TacviewFeed(0, interval_s), *([] if are_entities_new else SHOOTER_AND_TARGET))
    client = connect_client(harness)
    harness.publish(1, *SHOOTER_AND_TARGET, encode(FirePdu(**SHOT_FIELDS)))
    harness.publish(2, encode(DetonationPdu(result=1, **SHOT_FIELDS)))
    harness.publish(3, pack_entity_state(2, 3, force=2, appearance=DESTROYED))
    harness.publish(5)
    harness.node.close()
    client.read_to_end()
    assert sorted(client.events) == [
        ("Destroyed", ["1:2:2"], ""),
        ("Message", ["1:2:1", "1:2:2"], "1:2:1 fired at 1:2:2"),
        ("Message", ["1:2:1", "1:2:2"], "Detonation: Entity Impact"),
    ]
    assert client.removed_objects[0]["Type"] == "Weapon+Projectile"
    assert "Misc+Explosion" in [fields["Type"] for fields in [*client.removed_objects, *client.objects.values()]]


@pytest.mark.parametrize(
    "appearances", [[DESTROYED, DESTROYED | DEACTIVATED], [DESTROYED | DEACTIVATED], [DESTROYED, 0]], ids=str
)
def test_a_kill_is_reported_if_no_snapshot_has_the_wreck(start_feed, connect_client, appearances):
    harness = start_feed(TacviewFeed(0, 3600), pack_entity_state(1))
    client = connect_client(harness)
    for time_s, appearance in enumerate(appearances, 1):
        harness.step(time_s, pack_entity_state(1, time_s, appearance=appearance))
    harness.node.close()
    client.read_to_end()
    assert client.events == [("Destroyed", ["1:2:1"], "")]


# The hashes of "local" are test vectors of the SkyEye client: CRC-32, and CRC-64/WE.
@pytest.mark.parametrize(
    ("password_hash", "is_accepted"),
    [(b"e528f7a6", True), (b"16D6497244E5930B\n", True), (b"0", False), (b"", False), (b"local", False)],
)
def test_a_password_is_checked_and_never_logged(
    start_feed, auto_close, monkeypatch, caplog, password_hash, is_accepted
):
    monkeypatch.setenv(PASSWORD_VARIABLE, "local")
    harness = start_feed(TacviewFeed(0), pack_entity_state(1))
    client = auto_close(TacviewClient(harness.feed.address, password_hash))
    if is_accepted:
        client.read_until(lambda: client.objects)
    else:
        client.read_to_end()
    assert bool(client.objects) == is_accepted
    assert ("password is wrong" in caplog.text) != is_accepted
    assert "local" not in caplog.text


@pytest.mark.parametrize(
    ("handshake", "reason"),
    [(b"", "silent"), (b"GET / HTTP/1.1\r\n\r\n\0", "not that of Tacview"), (b"x" * 5000, "longer than 4096")],
    ids=["silent", "other protocol", "long"],
)
def test_a_client_without_a_valid_handshake_is_dropped(start_feed, auto_close, caplog, handshake, reason):
    feed = TacviewFeed(0)
    if not handshake:
        feed.client_timeout_s = 0.05
    start_feed(feed, pack_entity_state(1))
    for _ in range(2):
        client = auto_close(connect_socket(feed.address))
        client.sendall(handshake)
        assert b"FileType" not in read_until_closed(client)
    assert caplog.text.count(reason) == 1


def test_silent_connections_do_not_lock_out_a_viewer(start_feed, auto_close, connect_client):
    feed = TacviewFeed(0)
    feed.client_timeout_s = 10 * TIMEOUT_S
    harness = start_feed(feed, pack_entity_state(1))
    silent_clients = [auto_close(connect_socket(feed.address)) for _ in range(MAX_CONNECTIONS)]
    assert connect_client(harness).objects
    assert b"FileType" not in read_until_closed(silent_clients[0])


def test_a_client_that_does_not_read_is_dropped(start_feed, auto_close, connect_client, caplog):
    feed = TacviewFeed(0, INTERVAL_S)
    harness = start_feed(feed)
    harness.node.spawn_many(2000, lat_deg=np.linspace(10, 11, 2000))
    client = auto_close(TacviewClient(feed.address, receive_buffer_bytes=1024))
    client.read_until(lambda: client.time_s >= 0)
    feed.client_timeout_s = 0.05
    wait_until(lambda: "silent or behind" in caplog.text, lambda: harness.publish(0))
    feed.client_timeout_s = TIMEOUT_S
    assert len(connect_client(harness).objects) == 2000
