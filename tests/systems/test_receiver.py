"""Framing and fields: what real senders put in a datagram."""

import logging
import math
import random
import struct

import numpy as np
import pytest

from disworld.components import EntityInfo, EntityJoined, State
from disworld.node import CaptureTransport, Node
from disworld.protocol import EntityStatePdu, Pdu, Unknown
from support.nodes import (
    ORIGIN_ECEF_M,
    EventRecorder,
    NodeHarness,
    build_entity_state,
    pack_articulated_part,
    pack_header,
)
from support.prerequisites import get_data_path


def replace_length(pdu, length):
    return pdu[:8] + struct.pack(">H", length) + pdu[10:]


def list_entity_ids(harness):
    return [entity["id"] for entity in harness.node.snapshot()]


def test_length_zero_means_to_the_end_of_the_datagram():
    harness = NodeHarness()
    harness.step(0, replace_length(build_entity_state(), 0))
    assert list_entity_ids(harness) == ["1:2:3"]
    assert harness.rejected == {}


@pytest.mark.parametrize("last_datagram", [b"", b"\7", build_entity_state(), build_entity_state() * 2])
def test_every_received_byte_is_counted_once(last_datagram):
    harness = NodeHarness()
    harness.step(0, build_entity_state(), last_datagram)
    assert harness.node.stats()["bytes_in"] == 144 + len(last_datagram)


def test_each_bad_pdu_is_one_rejection_and_the_next_datagram_is_read():
    good = build_entity_state(parts=[pack_articulated_part(4107, 1)])
    overcounted = good[:19] + b"\2" + good[20:]
    bad = [replace_length(good, length) for length in (*range(1, 12), 161, 65535)]
    bad += [overcounted, *(good[:size] for size in range(len(good)))]
    bad += [replace_length(good, size)[:size] for size in range(12, len(good))]
    for datagram in bad:
        harness = NodeHarness()
        harness.step(0, datagram, build_entity_state((9, 9, 9)))
        assert list_entity_ids(harness) == ["9:9:9"]
        assert sum(harness.rejected.values()) == 1
        assert harness.node.stats()["pdus_in"] == 1


@pytest.mark.parametrize("padding", [b"", bytes(3)])
def test_bundles_are_split_with_or_without_padding(padding):
    odd = pack_header(200, 13) + b"x"
    harness = NodeHarness()
    frame = harness.step(0, build_entity_state((1, 1, 1)) + odd + padding + build_entity_state((1, 1, 2)))
    assert list_entity_ids(harness) == ["1:1:1", "1:1:2"]
    assert [type(pdu) for pdu in frame.received(Pdu)] == [EntityStatePdu, Unknown, EntityStatePdu]


@pytest.mark.parametrize("tail", [bytes(40), b"junk", b"\xff" * 50, build_entity_state((5, 5, 5))[:100]])
def test_a_good_pdu_is_delivered_whatever_follows(tail):
    harness = NodeHarness()
    harness.step(0, build_entity_state() + tail)
    assert list_entity_ids(harness) == ["1:2:3"]


def test_bad_pdus_leave_the_good_ones_in_their_order():
    vendor = [pack_header(200 + number, 16) + b"data" for number in range(3)]
    short_fire = pack_header(2, 20) + bytes(8)
    frame = NodeHarness().step(
        0, vendor[0], short_fire, build_entity_state(), replace_length(build_entity_state(), 100)[:100], *vendor[1:]
    )
    assert [pdu.pdu_type for pdu in frame.received(Unknown) if pdu.pdu_type > 2] == [200, 201, 202]
    assert [pdu.pdu_type for pdu in frame.received(Pdu) if pdu.pdu_type != 2] == [200, 1, 201, 202]


def test_versions_mix_and_padding_is_ignored():
    harness = NodeHarness()
    harness.step(0, *(build_entity_state((1, 1, version), version=version, status=0xFF) for version in (4, 5, 6, 7)))
    assert len(list_entity_ids(harness)) == 4
    assert harness.rejected == {}


def test_the_same_bad_pdu_gives_one_message_and_a_count(caplog):
    harness = NodeHarness()
    with caplog.at_level(logging.WARNING, "disworld"):
        harness.step(0, *[build_entity_state()[:50]] * 10_000)
    assert len(caplog.records) == 1
    assert list(harness.rejected.values()) == [10_000]


@pytest.mark.parametrize("field", ["at", "velocity", "angles", "acceleration", "rates"])
@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_a_non_finite_number_leaves_the_last_valid_state(field, value):
    harness = NodeHarness()
    harness.step(0, build_entity_state(at=(0, 5, 0)))
    harness.step(
        1, build_entity_state(algorithm=4, **{field: (0, value, 0)}), build_entity_state((7, 7, 7), at=(value, 0, 0))
    )
    assert harness.get_offset_m().tolist() == [0, 5, 0]
    assert list_entity_ids(harness) == ["1:2:3"]
    assert harness.rejected == {"not_finite": 2}


@pytest.mark.parametrize(
    ("raw", "text"), [(b"\1ELEVENCHARS", "ELEVENCHARS"), (b"\1", ""), (b"\1AB\0junk", "AB"), (b"\2\1\2\xff\0\3", None)]
)
def test_every_marking_survives_and_none_is_an_identity(raw, text):
    harness = NodeHarness()
    harness.step(0, build_entity_state((1, 59315, 1), marking=raw), build_entity_state((1, 59315, 2), marking=raw))
    assert list_entity_ids(harness) == ["1:59315:1", "1:59315:2"]
    assert text is None or harness.world["1:59315:1"][EntityInfo].marking == text


def test_an_observer_keeps_exercises_apart_and_a_simulator_receives_only_its_own():
    both = [build_entity_state(exercise=1), build_entity_state(exercise=2, at=(0, 9, 0))]
    observer = NodeHarness()
    filtered_observer = NodeHarness(exercise=2)
    simulator = NodeHarness()
    simulator.node.spawn()
    for harness in (observer, filtered_observer, simulator):
        harness.step(0, *both)

    def list_remote_exercises(harness):
        return [entity["exercise"] for entity in harness.node.snapshot() if not entity["local"]]

    assert (
        list_remote_exercises(observer),
        list_remote_exercises(filtered_observer),
        list_remote_exercises(simulator),
    ) == ([1, 2], [2], [1])


def test_entities_beyond_the_limit_are_refused_and_counted():
    harness = NodeHarness(max_entities=3)
    harness.step(0, *(build_entity_state((1, 1, number)) for number in range(1, 6)))
    harness.step(1, build_entity_state((1, 1, 1), at=(0, 500, 0)))
    assert list_entity_ids(harness) == ["1:1:1", "1:1:2", "1:1:3"]
    assert harness.rejected == {"entity_limit": 2}
    assert harness.get_offset_m("1:1:1")[1] == 500


@pytest.mark.parametrize(
    "location",
    [(0, 0, 0), (0, 0, 6_356_752.3), (0, 0, -6_356_752.3), (-6_378_137, 0, 0), (39.8, -84, 900), (9e14, 0, 0)],
)
def test_no_location_gives_a_warning_or_nan(location):
    harness = NodeHarness()
    harness.step(0, build_entity_state(at=location - ORIGIN_ECEF_M, angles=(0, math.pi / 2, 0)))
    (entity,) = harness.node.snapshot()
    assert all(math.isfinite(entity[name]) for name in entity if name.endswith(("_deg", "alt_m")))


def test_no_datagram_stops_the_node():
    rng = random.Random(1)
    harness = NodeHarness()
    harness.node.spawn(id="1:2:1")
    for frame in range(400):
        batch = []
        for _ in range(30):
            parts = [pack_articulated_part(4107, 1), pack_articulated_part(4108, 1e38)][: rng.randrange(3)]
            pdu = bytearray(build_entity_state((1, 2, rng.randrange(9)), algorithm=rng.randrange(11), parts=parts))
            pdu[2] = rng.choice((1, 1, 67, rng.randrange(256)))
            for _ in range(rng.randrange(12)):
                pdu[rng.randrange(len(pdu))] = rng.choice((0, 0x7F, 0xFF, 0x50, rng.randrange(256)))
            batch.append(bytes(pdu) * rng.choice((1, 1, 2)))
        harness.step(frame / 10, *batch).received(Pdu)
        if frame % 20 == 0:
            assert np.isfinite(harness.world.columns().local_angles_deg).all()
            assert all(isinstance(entity[State].parts, list) for entity in harness.world)
    assert len(harness.node.snapshot()) > 9


@pytest.mark.parametrize(
    ("name", "datagrams", "entities"),
    [
        ("vrforces-v5-engagement.pcap", 759, 22),
        ("vrforces-v7-turn.pcap", 171, 2),
        ("vrforces-v7-drive.pcap", 320, 1),
        ("disco-v6-ten-minutes.pcap", 1232, 2),
        ("x3d-v6-local-coordinates.pcap", 381, 1),
        ("opendis7-all-types.pcap", 72, 1),
        ("opendis7-zero-lengths.pcap", 72, 1),
        ("fragments-ethernet.pcapng", 120, 1),
        ("fragments-linux-any.pcap", 120, 1),
    ],
)
def test_real_traffic_gives_its_entities(name, datagrams, entities):
    with Node(transport=CaptureTransport(get_data_path(f"captures/exercises/{name}"))) as node:
        recorder = node.add(EventRecorder())
        node.run()
        assert len({event.entity.key for event in recorder.get_events(EntityJoined)}) == entities
        assert node.stats()["datagrams_in"] == datagrams


def test_articulated_parts_of_a_real_sender():
    harness = NodeHarness()
    harness.step(0, get_data_path("captures/pdus/dis_EntityStatePdu-vbs-articulated-parameters.raw").read_bytes())
    (entity,) = harness.world
    turret = entity[State].parts[1]
    assert (turret.parameter_type, turret.value) == (4107, pytest.approx(-1.54111, abs=1e-5))


def test_a_real_aggregate_that_understates_its_length_is_received_whole():
    harness = NodeHarness()
    [path] = get_data_path("captures").rglob("dis7_AggregateStatePdu.raw")
    [aggregate] = harness.step(0, path.read_bytes(), path.read_bytes()[:-8]).received(Pdu)
    assert aggregate.variable_datums[-1].text == "Line"
    assert harness.rejected == {"truncated": 1}
