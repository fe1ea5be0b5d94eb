"""The Probe, against PDUs that `opendis` encodes and decodes."""

import socket
import tracemalloc
from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st

from disworld.components import EntityInfo, State
from disworld.node import MemoryNetwork
from disworld.node.testing import Probe
from disworld.node.testing.matching import build_pdu_matcher
from disworld.protocol import (
    AcknowledgePdu,
    ArticulatedPart,
    EntityStatePdu,
    FirePdu,
    Pdu,
    StopFreezePdu,
    decode,
    encode,
)
from support.prerequisites import require_module
from support.waiting import TIMEOUT_S, wait_until


def serialize_pdu(pdu):
    """Serialize an `opendis` PDU, which leaves the header's type, family and length to the caller."""
    pdu.pduType = type(pdu).pduType
    pdu.protocolFamily = type(pdu).protocolFamily
    pdu.pduStatus = 0
    stream = BytesIO()
    pdu.exerciseID = pdu.exerciseID or 1
    pdu.serialize(require_module("opendis.DataOutputStream").DataOutputStream(stream))
    data = stream.getvalue()
    return data[:8] + len(data).to_bytes(2) + data[10:]


def build_state(number=1, marking="TANK", exercise=1):
    dis7 = require_module("opendis.dis7")
    pdu = dis7.EntityStatePdu(dis7.EntityID(1, 2, number), forceId=2, entityAppearance=0, capabilities=0)
    pdu.exerciseID = exercise
    pdu.entityLocation.x = 6_378_237.0
    pdu.entityLinearVelocity.y = 0.1
    pdu.marking = dis7.EntityMarking(1, list(marking.encode().ljust(11, b"\0")))
    return serialize_pdu(pdu)


def build_acknowledge(request_id):
    return serialize_pdu(require_module("opendis.dis7").AcknowledgePdu(4, 1, request_id))


class SimulatedPeer:
    """Sends to a probe on a memory network, on which timeouts take no real time."""

    def __init__(self, **options):
        self._network = MemoryNetwork()
        self.probe = Probe(transport=self._network.transport(), rate=5, **options)

    def send(self, *datagrams, delay_s=0):
        for datagram in datagrams:
            self._network.send(datagram, self.probe.transport.now + delay_s)


@pytest.fixture
def peer():
    simulated_peer = SimulatedPeer(max_buffer_bytes=1 << 20)
    with simulated_peer.probe:
        yield simulated_peer


@pytest.fixture
def udp_peer():
    with socket.socket(type=socket.SOCK_DGRAM) as peer_socket:
        peer_socket.bind(("127.0.0.1", 0))
        peer_socket.settimeout(TIMEOUT_S)
        yield peer_socket


def get_failure_message(expect, *arguments, **keywords):
    with pytest.raises(AssertionError) as failure:
        expect(*arguments, **keywords)
    return str(failure.value)


def test_request_and_response_over_udp(udp_peer):
    with Probe(listen="127.0.0.1:0", to=f"127.0.0.1:{udp_peer.getsockname()[1]}") as probe:
        probe.send(StopFreezePdu(receiving_id="1:2:65535", request_id=7))
        request = require_module("opendis.PduFactory").createPdu(udp_peer.recv(999))
        udp_peer.sendto(build_acknowledge(request.requestID), ("127.0.0.1", probe.transport.port))
        assert probe.expect_pdu(AcknowledgePdu, timeout_s=TIMEOUT_S).request_id == 7
        assert [arrival.source for arrival in probe.get_arrivals(Pdu)] == [udp_peer.getsockname()]
        probe.send(b"raw")
        assert udp_peer.recv(999) == b"raw"


def test_the_probe_does_not_receive_its_own_pdus():
    with Probe(listen="127.0.0.1:0", to="127.0.0.1") as probe:
        probe.send(FirePdu())
        probe.expect_no_pdu(FirePdu, timeout_s=0.05)
        assert probe.transport.stats.ignored["echo"] == 1


def test_more_than_the_backlog_is_buffered_without_any_call(udp_peer):
    with Probe(listen="127.0.0.1:0") as probe:
        batch_sizes = []
        probe.transport.max_datagrams_per_frame = 100
        probe.transport.add_tap(lambda datagrams, is_sent: batch_sizes.append(datagrams.size))
        for request_id in range(500):
            udp_peer.sendto(build_acknowledge(request_id), ("127.0.0.1", probe.transport.port))
            if request_id % 50 == 49:
                wait_until(lambda sent_count=request_id + 1: sum(batch_sizes) == sent_count)
        assert [probe.expect_pdu(AcknowledgePdu, timeout_s=0).request_id for _ in range(500)] == list(range(500))


def test_each_pdu_matches_once_and_in_any_order(peer):
    peer.send(build_acknowledge(1) + build_state(), build_acknowledge(2))
    assert peer.probe.expect_pdu(AcknowledgePdu, request_id=2).request_id == 2
    assert peer.probe.expect_pdu(EntityStatePdu).marking == "TANK"
    assert peer.probe.expect_pdu(AcknowledgePdu).request_id == 1
    assert "2 AcknowledgePdu (2 already matched" in get_failure_message(peer.probe.expect_pdu, AcknowledgePdu)


def test_timeout_limits_the_wait(peer):
    peer.send(build_acknowledge(1), delay_s=3)
    peer.probe.expect_no_pdu(AcknowledgePdu, timeout_s=2.9)
    assert "but one arrived" in get_failure_message(peer.probe.expect_no_pdu, AcknowledgePdu, timeout_s=0.2)
    peer.probe.clear()
    peer.probe.expect_no_pdu(AcknowledgePdu)


@pytest.mark.parametrize(
    ("name", "matching_value", "other_value"),
    [
        ("entity_id", "1:2:1", (1, 2, 2)),
        ("force", "opposing", "friendly"),
        ("velocity_mps", (0, 0.1, 0), (0, 0.1001, 0)),
        ("location_ecef_m", pytest.approx((6_378_237.5, 0, 0), abs=1), (6_378_237.1, 0, 0)),
        ("marking", lambda marking: "AN" in marking, "TAN"),
        ("where", lambda pdu: pdu.force == 2, lambda pdu: pdu.force == 1),
    ],
)
def test_field_conditions(peer, name, matching_value, other_value):
    peer.send(build_state())
    peer.probe.expect_no_pdu(EntityStatePdu, **{name: other_value})
    assert peer.probe.expect_pdu(EntityStatePdu, **{name: matching_value}).marking == "TANK"


@pytest.mark.parametrize(
    ("pdu_class", "keywords", "message"),
    [
        (AcknowledgePdu, {"requestid": 1}, "did you mean request_id"),
        (AcknowledgePdu, {"timeout": 1}, "no field 'timeout'"),
        (AcknowledgePdu, {"request_id": -1}, "request_id"),
        (AcknowledgePdu, {"request_id": None}, "request_id"),
        (AcknowledgePdu, {"timeout_s": float("nan")}, "timeout_s"),
        (AcknowledgePdu, {"where": True}, "where"),
        (EntityStatePdu, {"force": "oposing"}, "force"),
        (EntityStatePdu, {"entity_id": "1:2"}, "entity_id"),
        (EntityStatePdu, {"velocity_mps": (1, 2)}, "velocity_mps"),
        (EntityStatePdu, {"velocity_mps": (1, 2, float("nan"))}, "velocity_mps"),
        (FirePdu(), {}, "PDU class"),
        (type("VendorPdu", (Pdu,), {"pdu_type": 200}), {}, "does not decode VendorPdu"),
    ],
)
def test_an_invalid_condition_raises_instead_of_passing(peer, pdu_class, keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        peer.probe.expect_no_pdu(pdu_class, **keywords)


@given(st.floats(-1e7, 1e7), st.floats(-1e7, 1e7))
def test_floats_match_the_values_that_were_encoded(single, double):
    fields = {"range_m": single, "velocity_ecef_mps": (0, single, 0), "location_ecef_m": (double, 0, 0)}
    assert build_pdu_matcher(FirePdu, fields, None).test_candidate(next(decode(encode(FirePdu(**fields)))))


def test_floats_in_records_are_compared_at_wire_precision(peer):
    parts = [ArticulatedPart(parameter_type=4107, value=0.1)]
    peer.send(encode(EntityStatePdu(variable_parameters=parts)))
    peer.probe.expect_pdu(EntityStatePdu, variable_parameters=parts)
    assert parts[0].value == 0.1


def test_failure_shows_the_traffic_and_the_nearest_match(peer):
    peer.send(build_state(1, "\x1b[2J"), build_state(2), build_acknowledge(1), build_state()[:99], b"")
    message = get_failure_message(peer.probe.expect_pdu, EntityStatePdu, entity_id="1:2:1", marking="T72", force=2)
    assert "marking is '\\x1b[2J', expected 'T72'" in message
    assert "entity_id is" not in message and "\x1b" not in message
    for text in ("2 EntityStatePdu", "1 AcknowledgePdu", "2 malformed", "not decoded", "from 127.0.0.1:3000"):
        assert text in message


def test_a_malformed_pdu_of_the_type_fails_expect_no_pdu(peer):
    peer.send(build_acknowledge(1)[:20])
    peer.probe.expect_no_pdu(FirePdu)
    assert "malformed" in get_failure_message(peer.probe.expect_no_pdu, AcknowledgePdu, request_id=1)


def test_the_exercise_setting_is_a_condition():
    peer = SimulatedPeer(exercise=1)
    with peer.probe:
        peer.send(build_state(exercise=9))
        assert "exercise is 9, expected 1" in get_failure_message(peer.probe.expect_pdu, EntityStatePdu)
        assert peer.probe.get_arrivals(Pdu) == []


def test_expect_entity(peer):
    peer.probe.spawn(marking="LOCAL")
    peer.send(build_state(1), build_state(2, "T72"), delay_s=1)
    entity = peer.probe.expect_entity(marking="T72", force="opposing", damage=0, alt_m=pytest.approx(100, abs=1))
    assert (str(entity.id), entity[State].lat_deg) == ("1:2:2", pytest.approx(0))
    assert peer.probe.expect_entity("1:2:1")[EntityInfo].marking == "TANK"
    message = get_failure_message(peer.probe.expect_entity, "1:2:1", marking="LOCAL", timeout_s=1)
    assert "Nearest match: 1:2:1" in message and "marking is 'TANK', expected 'LOCAL'" in message
    with pytest.raises(TypeError, match="did you mean marking"):
        peer.probe.expect_entity(markng="TANK")
    with pytest.raises(ValueError, match="destroyed"):
        peer.probe.expect_entity("9:9:9", damage="destoyed")


def test_check_covers_the_traffic_so_far_and_can_be_repeated(peer):
    assert "nothing was checked" in get_failure_message(peer.probe.expect_no_errors)
    peer.send(build_state())
    peer.probe.send(b"the probe's own malformed datagram")
    assert peer.probe.expect_no_errors().summary.pdus == 1
    peer.send(build_state()[:99])
    peer.probe.clear()
    assert "check found errors" in get_failure_message(peer.probe.expect_no_errors)
    peer.probe.run(30)
    assert peer.probe.build_check_report().senders == peer.probe.build_check_report().senders


def test_eviction_bounds_memory_and_hides_no_failure(peer):
    def send_flood():
        for _ in range(10):
            peer.send(*[acknowledge * 40] * 25)
            peer.probe.run(0)

    acknowledge = build_acknowledge(1)
    peer.send(build_state(), encode(FirePdu())[:50])
    send_flood()
    tracemalloc.start()
    send_flood()
    retained_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert retained_bytes < 1.5 * (1 << 20)
    assert "1 unread PDUs of that type were evicted" in get_failure_message(peer.probe.expect_no_pdu, EntityStatePdu)
    assert "check found errors" in get_failure_message(peer.probe.expect_no_errors)
    peer.probe.expect_no_pdu(StopFreezePdu)
    peer.probe.clear()
    peer.probe.expect_no_pdu(EntityStatePdu)


@pytest.mark.parametrize(
    ("pdu_class", "where"),
    [
        (EntityStatePdu, lambda pdu: pdu.entity_id == "1:2:1" and pdu.force == "opposing"),
        (AcknowledgePdu, lambda pdu: pdu.response_flag == "able to comply"),
    ],
)
def test_a_predicate_that_compares_with_text_finds_its_pdu(peer, pdu_class, where):
    peer.send(build_state(), build_acknowledge(1))
    with pytest.raises(AssertionError, match="but one arrived"):
        peer.probe.expect_no_pdu(pdu_class, where)
    assert where(peer.probe.get_arrivals(pdu_class)[0].pdu)


def test_a_predicate_with_an_unknown_label_raises(peer):
    peer.send(build_acknowledge(1))
    with pytest.raises(ValueError, match="able_to_comply"):
        peer.probe.expect_no_pdu(AcknowledgePdu, lambda pdu: pdu.response_flag == "yes")


@pytest.mark.parametrize(
    "fields",
    [
        {"lat_deg": float("nan")},
        {"lat_deg": pytest.approx(float("nan"))},
        {"speed_mps": (1, 2)},
        {"velocity_ned_mps": (1, 2)},
        {"location_ecef_m": pytest.approx(5)},
        {"frozen": "no"},
    ],
)
def test_an_invalid_entity_condition_raises(peer, fields):
    with pytest.raises(ValueError, match=f"{next(iter(fields))} must"):
        peer.probe.expect_entity(**fields)


def test_an_entitys_vector_can_be_expected_as_a_list(peer):
    peer.send(build_state())
    assert peer.probe.expect_entity(orientation_ecef_rad=[0, 0, 0]).id == "1:2:1"


@pytest.mark.parametrize("value", ["x", None, FirePdu])
def test_sending_anything_but_a_pdu_or_bytes_raises(peer, value):
    with pytest.raises(TypeError, match="pdu must be an instance of a PDU class"):
        peer.probe.send(value)
