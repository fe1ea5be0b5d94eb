"""The filters, on PDUs and on a node's entities."""

import numpy as np
import pytest

from disworld.node import CaptureTransport, Node
from disworld.node.filtering import apply_filter
from disworld.protocol import (
    AggregateStatePdu,
    CommentPdu,
    DetonationPdu,
    FirePdu,
    ResupplyOfferPdu,
    SignalPdu,
    encode,
)
from disworld.protocol.bulk.datagrams import Datagrams, build_metadata
from disworld.protocol.bulk.states import entity_states
from disworld.protocol.capture import read_batches
from disworld.protocol.filters import Filter, Sieve
from support.captures import (
    DEACTIVATED,
    EARTH_RADIUS_M,
    FIGHTER,
    pack_eastward_state,
    pack_entity_state,
    pack_state_update,
    read_tshark_fields,
    write_capture,
)
from support.prerequisites import get_data_path, require_module

DISTANT_LOCATION = (0, EARTH_RADIUS_M, 0)
PDUS_BY_NAME = {
    "early signal": encode(SignalPdu(reference_id="1:2:1")),
    "tank": pack_entity_state(1),
    "jet": pack_entity_state(1, application=(3, 4), force=2, type=FIGHTER, location=DISTANT_LOCATION),
    "other exercise": pack_entity_state(1, exercise=9, force=3),
    "fire": encode(FirePdu(firing_id="3:4:1", target_id="1:2:1", event_id="5:5:5", location_ecef_m=DISTANT_LOCATION)),
    "mine": encode(DetonationPdu(location_ecef_m=(EARTH_RADIUS_M, 0, 0))),
    "signal": encode(SignalPdu(reference_id="1:2:1")),
    "offer": encode(ResupplyOfferPdu(receiving_id="7:7:7", supplying_id="3:4:9")),
    "platoon": encode(AggregateStatePdu(aggregate_id="8:8:1", force=2, aggregate_type="1.1.222.3.0.0.0")),
    "comment": encode(CommentPdu.of("hello")),
    "update": pack_state_update(1, 0, (EARTH_RADIUS_M, 1, 0)),
    "deactivation": pack_entity_state(1, location=(0, 0, 0), force=0, appearance=DEACTIVATED),
    "junk": b"\xff" * 20,
}


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({}, ", ".join(PDUS_BY_NAME)),
        ({"exercise": 9}, "other exercise"),
        ({"pdu": "fire,3"}, "fire, mine"),
        ({"sender": "3:*"}, "jet, fire, offer"),
        ({"entity": "3:4:1"}, "jet, fire"),
        ({"entity": "5:5:5"}, ""),
        ({"entity": ["8", "*:*:7"]}, "offer, platoon"),
        ({"force": "Friendly"}, "tank, fire, signal, update, deactivation"),
        ({"force": ["opposing", 3]}, "jet, other exercise, fire, platoon"),
        ({"type": "1.2"}, "jet, fire"),
        ({"type": "1.*.222"}, "platoon"),
        ({"area": "0,0,1km", "exercise": 1}, "tank, fire, mine, signal, update, deactivation"),
        ({"area": "-1,89,1,91"}, "jet, fire"),
        ({"force": 1, "entity": "3:4:1"}, ""),
        ({"force": 2, "pdu": "fire"}, "fire"),
    ],
)
def test_the_same_pdus_match_in_one_batch_in_a_bundle_and_singly(conditions, expected):
    expected = [PDUS_BY_NAME[name] for name in expected.split(", ") if name]
    assert (
        Sieve(Filter.of(**conditions))(Datagrams.from_payloads(list(PDUS_BY_NAME.values()))).to_payloads() == expected
    )
    sieve = Sieve(Filter.of(**conditions))
    singly_filtered = [sieve(Datagrams.from_payloads([pdu])) for pdu in PDUS_BY_NAME.values()]
    assert [payload for batch in singly_filtered for payload in batch.to_payloads()] == expected
    bundled = Sieve(Filter.of(**conditions))(Datagrams.from_payloads([b"".join(PDUS_BY_NAME.values())]))
    assert b"".join(bundled.to_payloads()) == b"".join(expected)


@pytest.mark.parametrize(
    ("sender", "expected"),
    [
        ("10.0.0.1", [0, 1]),
        ("10.0.0.1:6", [1]),
        ("2001:db8::1", [2]),
        ("[2001:db8::1]:9", []),
        ("10.0.0.1:5,1:2", [0, 1, 2]),
    ],
)
def test_a_sender_may_be_an_address(sender, expected):
    sources = [("10.0.0.1", 5), ("10.0.0.1", 6), ("2001:db8::1", 5)]
    batches = [
        Datagrams.from_payloads([pack_entity_state()], time, build_metadata(source, source, 1))
        for time, source in enumerate(sources)
    ]
    assert Sieve(Filter.of(sender=sender))(Datagrams.join(batches)).times.tolist() == expected


@pytest.mark.parametrize("centre", [(48.0, 11.0), (89.99, 0.0), (-20.0, 179.99)])
def test_a_circle_is_measured_over_the_ground_as_pyproj_does(centre):
    bearings = np.arange(0, 360, 15.0)
    distances_m = np.tile([49_995.0, 50_005.0], 12)
    geod = require_module("pyproj").Geod(ellps="WGS84")
    lon, lat, _ = geod.fwd([centre[1]] * 24, [centre[0]] * 24, bearings, distances_m)
    is_inside = Filter.of(area="{},{},50km".format(*centre)).match_areas(np.array([lat, lon, bearings * 20]))
    assert is_inside.tolist() == [True, False] * 12


def test_a_box_may_cross_the_date_line_and_excludes_nan():
    positions = np.array([[0, 0, 0, 11, np.nan], [175, -175, 0, 175, 175], [0] * 5])
    assert Filter.of(area="-10,170,10,-170").match_areas(positions).tolist() == [True, True, False, False, False]
    states = entity_states([pack_entity_state(location=(np.nan, 0, np.inf))])
    assert not Filter.of(area="0,0,1e9").match_entities(states).any()


def test_a_foreign_capture_is_filtered_as_by_tshark():
    path = get_data_path("captures/exercises/vrforces-v5-engagement.pcap")
    (batch,) = read_batches(path)
    rows = read_tshark_fields(
        path, "frame.number", options=["-Y", "dis.pdu_type==1 && dis.force_id==2 && dis.entityKind#1==1"]
    )
    matching = Sieve(Filter.of(pdu="entity_state", force="opposing", type="1"))(batch)
    assert rows and matching.metadata["packet"].tolist() == [int(number) for (number,) in rows]


@pytest.mark.parametrize(
    "conditions",
    [
        {"exercise": 256},
        {"pdu": "fier"},
        {"sender": "1.2.3"},
        {"sender": "x"},
        {"entity": "1:2:3:4"},
        {"entity": "1:70000"},
        {"force": "blue"},
        {"type": "1.300"},
        {"area": "91,0,5"},
        {"area": "5,0,1,1"},
    ],
)
def test_the_error_names_an_invalid_condition(conditions):
    ((name, value),) = conditions.items()
    with pytest.raises(ValueError, match=f"(?i){name}.*{value}"):
        Filter.of(**conditions)


def test_a_filtered_node_drops_an_entity_that_leaves_the_area(tmp_path):
    datagrams = [
        (time, pdu) for time in range(5) for pdu in (pack_eastward_state(1, time, speed=40), pack_entity_state(2, time))
    ]
    with Node(transport=CaptureTransport(write_capture(tmp_path / "capture", datagrams))) as node:
        apply_filter(node, Sieve(Filter.of(area="0,0,100")))
        node.step(2)
        columns = node.world.remote.columns(slice(None))
        assert columns.id[2, Filter.of(area="0,0,50", force=1, type="1.1").match_entities(columns)].tolist() == [2]
        assert len(node.snapshot()) == 2
        node.step(3)
        assert [entity["id"] for entity in node.snapshot()] == ["1:2:2"]
