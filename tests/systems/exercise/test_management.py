import math
import struct
from collections import Counter

import pytest

from disworld.components import EntityInfo, State
from disworld.components.exercise import Commented, Damage, Obeyed, Request, damage_of, set_damage
from disworld.protocol import (
    ALL_ENTITIES,
    AcknowledgePdu,
    AcknowledgeRPdu,
    ActionRequestPdu,
    ActionRequestRPdu,
    Clock,
    CommentPdu,
    CreateEntityPdu,
    CreateEntityRPdu,
    DataPdu,
    DataQueryPdu,
    EntityId,
    FixedDatum,
    RemoveEntityPdu,
    RemoveEntityRPdu,
    SetDataPdu,
    StartResumePdu,
    StartResumeRPdu,
    StopFreezePdu,
    StopFreezeRPdu,
    VariableDatum,
    decode,
)
from disworld.protocol.timestamps import to_timestamp
from disworld.systems.exercise import Management, Requests
from support.prerequisites import get_data_path

MANAGER_ID = EntityId(7, 7, 0)
UNAUTHORIZED_ID = EntityId(8, 8, 0)
NODE_ID = EntityId(1, 1, 0)
ALL = 0xFFFF


@pytest.fixture
def node(harness):
    return harness.add_node(manager="7:7")


def send_request(harness, pdu_class, receiving_id, sender=MANAGER_ID, **fields):
    """Send a request as another application, and return the replies."""
    before = len(harness.sent_datagrams)
    harness.send_pdus(
        pdu_class(**{"originating_id": sender, "receiving_id": receiving_id, "request_id": before + 1} | fields)
    )
    harness.run(0.1)
    return [pdu for _, data in harness.sent_datagrams[before:] if data[3] in (5, 10) for pdu in decode(data)]


def test_anyone_can_stop_and_start_and_nothing_moves_meanwhile(harness, node, read_tshark_fields):
    tank = harness.spawn(node, speed_mps=10)
    harness.run(1)
    send_request(harness, StopFreezePdu, ALL_ENTITIES, UNAUTHORIZED_ID, request_id=41)
    stop_location = tank[State].location_ecef_m
    late_tank = harness.spawn(node, north=500, speed_mps=10)
    harness.run(7)
    assert tank[State].location_ecef_m == stop_location
    assert late_tank[EntityInfo].frozen
    send_request(harness, StartResumeRPdu, NODE_ID, UNAUTHORIZED_ID, request_id=42)
    harness.run(2)
    assert math.dist(tank[State].location_ecef_m, stop_location) == pytest.approx(20.5, abs=0.51)
    fields = "dis.pdu_type", "dis.acknowledge_flag", "dis.response_flag", "dis.request_id", "dis.entity_id_site"
    assert read_tshark_fields(harness, "dis.pdu_type in {15, 55}", *fields) == [
        ["15", "4", "1", "41", "1,8"],
        ["55", "3", "1", "42", "1,8"],
    ]


@pytest.mark.parametrize(
    ("receiving_id", "frozen", "expected_replies"),
    [
        ((1, 1, 2), [False, True], [("1:1:2", 1)]),
        ((ALL, ALL, 1), [True, False], [("1:1:1", 1)]),
        ((1, ALL, 0), [True, True], [("1:1:0", 1)]),
        ((1, 1, ALL), [True, True], [("1:1:0", 1)]),
        ((1, 1, 3), [False, False], [("1:1:3", 2)]),
        ((2, ALL, ALL), [False, False], []),
        ((1, 2, 1), [False, False], []),
        ((0, 0, 0), [False, False], []),
    ],
)
def test_wildcards_are_matched_field_by_field(harness, node, receiving_id, frozen, expected_replies):
    tanks = [harness.spawn(node, north=north) for north in (0, 50)]
    replies = send_request(harness, StopFreezePdu, EntityId(*receiving_id))
    assert [tank[EntityInfo].frozen for tank in tanks] == frozen
    assert [(str(reply.originating_id), reply.response_flag) for reply in replies] == expected_replies


def test_another_exercise_is_not_obeyed_even_by_a_node_with_no_entities(harness, node):
    assert send_request(harness, StopFreezePdu, ALL_ENTITIES, exercise=2) == []


def test_a_stop_is_deferred_until_its_real_world_time(harness, node):
    tank = harness.spawn(node)
    harness.run(0.1)
    hour, past_hour_s = divmod(node.frame.utc + 3, 3600)
    assert (
        send_request(harness, StopFreezePdu, NODE_ID, real_world_time=Clock(int(hour), to_timestamp(past_hour_s)))[
            0
        ].response_flag
        == 1
    )
    harness.run(2.7)
    assert not tank[EntityInfo].frozen
    harness.run(0.4)
    assert tank[EntityInfo].frozen
    assert send_request(harness, StartResumePdu, NODE_ID, real_world_time=Clock(int(hour) + 100))[0].response_flag == 2


def test_a_foreign_start_is_acknowledged(harness):
    tank = harness.spawn(harness.add_node(exercise=5), appearance=1 << 21)
    harness.send_pdus(get_data_path("captures/pdus/dis7_StartResumePdu.raw").read_bytes())
    harness.run(0.1)
    (reply,) = harness.get_sent_pdus(AcknowledgePdu)
    assert reply.request_id == 40
    assert reply.receiving_id == EntityId(9307, 206, 0)
    assert not tank[EntityInfo].frozen


def test_a_manager_that_never_changes_its_request_id_is_obeyed(harness, node):
    tank = harness.spawn(node)
    frozen = []
    for pdu_class in (StopFreezePdu, StartResumePdu, StopFreezePdu):
        send_request(harness, pdu_class, ALL_ENTITIES, request_id=0)
        frozen.append(tank[EntityInfo].frozen)
    assert frozen == [True, False, True]


def test_an_unauthorized_sender_can_change_nothing(harness, node):
    tank = harness.spawn(node, marking="OURS")
    set_damage(node.world, tank, Damage.SLIGHT)
    harness.run(0.1)
    before = node.snapshot()
    for pdu_class, receiving_id in [
        (RemoveEntityPdu, tank.id),
        (RemoveEntityRPdu, ALL_ENTITIES),
        (CreateEntityPdu, EntityId(1, 1, 9)),
    ]:
        assert [reply.response_flag for reply in send_request(harness, pdu_class, receiving_id, UNAUTHORIZED_ID)] == [2]
    assert send_request(harness, ActionRequestPdu, tank.id, UNAUTHORIZED_ID, action=25)[0].request_status == 5
    assert (
        send_request(harness, SetDataPdu, tank.id, UNAUTHORIZED_ID, fixed_datums=[FixedDatum(11200, 2)])[0].fixed_datums
        == []
    )
    assert node.snapshot() == before
    assert node.stats()["rejected"] == {"not_a_manager": 5}


def test_a_manager_creates_sets_starts_and_removes(harness, node):
    for timestamp in (1, 2):
        (acknowledge,) = send_request(
            harness, CreateEntityRPdu, EntityId(1, 1, 0xFFFE), request_id=5, timestamp=timestamp
        )
    (entity,) = node.world
    assert type(acknowledge) is AcknowledgeRPdu
    assert acknowledge.originating_id == entity.id
    assert acknowledge.response_flag == 1
    assert send_request(harness, CreateEntityPdu, entity.id)[0].response_flag == 2

    fixed = [
        FixedDatum.from_number(36400, 12.0),
        FixedDatum.from_number(31400, math.nan),
        FixedDatum(11200, 999),
        FixedDatum(1, 1),
    ]
    variable = [
        VariableDatum(13000, b"NEW\0"),
        VariableDatum(31300, struct.pack(">d", 48.123456789)),
        VariableDatum(11000, b"x"),
    ]
    (data,) = send_request(harness, SetDataPdu, entity.id, fixed_datums=fixed, variable_datums=variable)
    assert [(datum.datum_id, datum.as_float) for datum in data.fixed_datums] == [(36400, 12)]
    assert [datum.datum_id for datum in data.variable_datums] == [13000, 31300]
    harness.run(1)
    assert entity[EntityInfo].marking == "NEW"
    assert entity[State].lat_deg == pytest.approx(48.123456789, abs=1e-9)
    send_request(harness, StartResumePdu, entity.id)
    harness.run(1)
    assert entity[State].lat_deg > 48.1235

    assert send_request(harness, RemoveEntityPdu, NODE_ID)[0].response_flag == 2
    assert send_request(harness, RemoveEntityPdu, entity.id)[0].response_flag == 1
    assert not entity.alive


@pytest.mark.parametrize("datum", [VariableDatum(31200, bytes(24)), VariableDatum(31600, struct.pack(">d", -1e5))])
def test_a_manager_cannot_put_an_entity_inside_the_earth(harness, node, datum):
    tank = harness.spawn(node)
    alt_m = tank[State].alt_m
    assert send_request(harness, SetDataPdu, tank.id, variable_datums=[datum])[0].variable_datums == []
    assert tank[State].alt_m == pytest.approx(alt_m, abs=1e-3)


def test_status_reconstitute_and_teleport_actions(harness, node):
    tank = harness.spawn(node, marking="T1")
    set_damage(node.world, tank, Damage.DESTROYED)
    (status,) = send_request(harness, ActionRequestPdu, tank.id, UNAUTHORIZED_ID, action=23)
    assert {datum.datum_id: datum.value for datum in status.variable_datums}[35000] == b"\0\0\0\3"
    assert send_request(harness, ActionRequestRPdu, tank.id, action=25)[0].request_status == 4
    altitude = FixedDatum.from_number(31600, 80.0)
    assert send_request(harness, ActionRequestPdu, tank.id, action=35, fixed_datums=[altitude])[0].request_status == 4
    assert send_request(harness, ActionRequestPdu, tank.id, action=18)[0].request_status == 5
    assert damage_of(tank) == Damage.NONE
    assert tank[State].alt_m == pytest.approx(80)


def test_a_query_is_answered_with_each_known_datum_once(harness, node):
    tank = harness.spawn(node, force=2, up=123.5)
    send_request(
        harness, DataQueryPdu, tank.id, UNAUTHORIZED_ID, request_id=6, fixed_datum_ids=[11200, 31600, 11200, 4]
    )
    (data,) = (data for _, data in harness.sent_datagrams if data[2] == 20)
    assert data[24:] == struct.pack(">I4xII3If", 6, 2, 0, 11200, 2, 31600, 123.5)


def test_periodic_queries_are_bounded_in_rate_number_and_time(harness, node):
    tank = harness.spawn(node)
    send_request(harness, DataQueryPdu, tank.id, request_id=1, interval=to_timestamp(1.0))
    harness.run(3)
    assert [time for time, _ in harness.get_timed_pdus(DataPdu)] == pytest.approx([0.05, 1.05, 2.05, 3.05])
    send_request(harness, DataQueryPdu, tank.id, request_id=1)
    harness.run(3)
    assert len(harness.get_sent_pdus(DataPdu)) == 5

    harness.send_pdus(
        *(
            DataQueryPdu(originating_id=UNAUTHORIZED_ID, receiving_id=NODE_ID, request_id=request_id, interval=2)
            for request_id in range(200)
        )
    )
    harness.run(1.01, dt=0.01)
    assert len(harness.get_sent_pdus(DataPdu)) == 5 + 200 + 64 * 10
    harness.run(600, dt=600)
    assert len(harness.get_sent_pdus(DataPdu)) == 5 + 200 + 64 * 10


def test_a_version_5_node_answers_a_reliable_request(harness):
    harness.spawn(harness.add_node(dis_version=5))
    assert [(type(reply), reply.version) for reply in send_request(harness, StopFreezeRPdu, NODE_ID, version=6)] == [
        (AcknowledgeRPdu, 6)
    ]


def test_a_comment_is_emitted_once_and_only_by_its_addressees(harness, node):
    comments = [
        CommentPdu.of(text, receiving_id)
        for text, receiving_id in (("all", ALL_ENTITIES), ("all", ALL_ENTITIES), ("not", EntityId(1, 2, 0)))
    ]
    harness.send_pdus(*comments)
    harness.run(0.1)
    assert [event.text for event in harness.get_events(node, Commented)] == ["all"]
    assert not harness.sent_datagrams


def test_a_reliable_request_is_tried_four_times_and_a_plain_one_once(harness, node):
    requests = [Request(pdu_class(receiving_id=UNAUTHORIZED_ID)) for pdu_class in (StopFreezeRPdu, StopFreezePdu)]
    for request in requests:
        node.frame.emit(request)
    harness.run(10, dt=0.5)
    assert [time for time, _ in harness.get_timed_pdus(StopFreezeRPdu)] == [0.5, 2.5, 4.5, 6.5]
    assert len(harness.get_sent_pdus(StopFreezePdu)) == 1
    assert [request.failed for request in requests] == [True, True]


def test_a_pending_answer_keeps_a_request_open(harness, node):
    request = Request(RemoveEntityRPdu(receiving_id=UNAUTHORIZED_ID))
    node.frame.emit(request)
    harness.run(0.1)
    for flag in (3, 1):
        assert not request.ended
        send_request(
            harness, AcknowledgeRPdu, NODE_ID, UNAUTHORIZED_ID, request_id=request.pdu.request_id, response_flag=flag
        )
        harness.run(20, dt=1)
    assert request.ended
    assert request.replies[UNAUTHORIZED_ID].response_flag == 1
    assert len(harness.get_sent_pdus(RemoveEntityRPdu)) == 1


def test_reliable_requests_are_carried_out_once_or_reported_as_failed(make_lossy_harness):
    answered_count = 0
    for seed in range(100):
        harness = make_lossy_harness(seed)
        managed = harness.add_node(manager="1:2")
        manager = harness.add_node()
        requests = [Request(CreateEntityRPdu(receiving_id=EntityId(1, 1, 0xFFFE))) for _ in range(5)]
        for request in requests:
            manager.frame.emit(request)
        harness.run(10, dt=1)
        executed = Counter(event.pdu.request_id for event in harness.get_events(managed, Obeyed))
        assert len(managed.world.local) == len(executed) == executed.total(), seed
        for request in requests:
            assert request.failed or (request.ended and executed[request.pdu.request_id] == 1), seed
            answered_count += not request.failed
        sent_count = sum(data[2] != 1 for _, data in harness.sent_datagrams)
        harness.run(20, dt=10)
        assert sum(data[2] != 1 for _, data in harness.sent_datagrams) == sent_count, seed
    assert 475 < answered_count < 500


def test_a_query_that_is_repeated_gets_the_latest_value(harness, node):
    tank = harness.spawn(node)
    forces = []
    for force in (1, 2):
        tank[EntityInfo].set(force=force)
        forces.append(
            send_request(harness, DataQueryPdu, tank.id, request_id=0, fixed_datum_ids=[11200])[0].fixed_datums[0].value
        )
    assert forces == [1, 2]


def test_a_custom_action_is_executed_once_for_a_manager(harness):
    node = harness.add_node(Requests, manager="7:7")
    executed = []
    node.add(Management({18: lambda frame, entity, request: executed.append(entity) is None}))
    tank = harness.spawn(node)
    replies = [
        send_request(harness, ActionRequestRPdu, tank.id, sender, action=18, request_id=1)
        for sender in (UNAUTHORIZED_ID, MANAGER_ID, MANAGER_ID)
    ]
    assert [reply.request_status for (reply,) in replies] == [5, 4, 4]
    assert executed == [tank]


@pytest.mark.parametrize(("entity_count", "answered_count"), [(0, 1500), (10_000, 750)])
def test_a_flood_of_requests_is_answered_in_part_and_counted(harness, entity_count, answered_count):
    node = harness.add_node(Management)
    node.spawn_many(entity_count)
    for number in range(1600):
        harness.send_pdus(DataQueryPdu(originating_id=UNAUTHORIZED_ID, receiving_id=NODE_ID, request_id=number))
    harness.run(0.1)
    assert len(harness.get_sent_pdus(DataPdu)) == answered_count
    assert node.stats()["rejected"] == {"request_limit": 1600 - answered_count}


def test_a_request_may_name_its_receiver_as_text(harness, node):
    tank = harness.spawn(node)
    requester = harness.add_node()
    request = Request(StopFreezePdu(receiving_id="1:1:1"))
    requester.frame.emit(request)
    harness.run(0.5)
    assert request.ended
    assert list(request.replies) == [tank.id]
