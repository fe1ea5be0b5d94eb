import math
import random
from collections import Counter

import pytest
from msgspec.structs import replace

from disworld.components import EntityInfo, EntityLeft, State
from disworld.components.exercise import Iff, Pull, Push, TransferFailed, Transferred
from disworld.protocol import (
    AcknowledgePdu,
    ArticulatedPart,
    EntityAssociation,
    EntityId,
    EntityStatePdu,
    TransferOwnershipPdu,
)
from disworld.systems.exercise import Requests, Transfer


def get_owners(harness, entity_id):
    entities = {node: node.world.get(entity_id) for node in harness.nodes}
    return [node for node, entity in entities.items() if entity and entity.local]


def get_failure_reasons(harness, node):
    return [event.reason for event in harness.get_events(node, TransferFailed)]


@pytest.mark.parametrize(("pushed", "version"), [(True, 7), (False, 7), (False, 6)])
def test_an_observer_sees_no_interruption_in_a_transfer(harness, read_tshark_fields, pushed, version):
    old_owner, new_owner, observer = (
        harness.add_node(manager=name, dis_version=version) for name in ("1:2", "1:1", [])
    )
    tank = harness.spawn(old_owner, speed_mps=10, marking="T1", appearance=8)
    harness.run(1)
    if pushed:
        old_owner.frame.emit(Push(tank, "1:2"))
    else:
        new_owner.frame.emit(Pull(new_owner.world[tank.id]))
    harness.run(29, dt=0.25)
    assert get_owners(harness, tank.id) == [new_owner]
    for node in harness.nodes:
        entity = node.world[tank.id]
        assert math.dist(entity[State].location_ecef_m, harness.to_ecef(299.5)) < 0.1
        assert entity[EntityInfo].marking == "T1"
        assert entity[EntityInfo].appearance == 8
        assert node.stats()["rejected"] == {}
    assert not harness.get_events(observer, EntityLeft)
    assert [
        [event.entity.local for event in harness.get_events(node, Transferred)] for node in (old_owner, new_owner)
    ] == [
        [False],
        [True],
    ]
    assert get_failure_reasons(harness, old_owner) == get_failure_reasons(harness, new_owner) == []
    fields = "dis.acknowledge_flag", "dis.response_flag", "dis.event_type"
    assert sorted(read_tshark_fields(harness, "dis.pdu_type in {15, 21}", *fields)) == [
        *[["", "", "17"]] * 4,
        ["5", "1", ""],
    ]


def test_many_entities_are_transferred_in_batches(harness):
    old_owner = harness.add_node()
    new_owner = harness.add_node(manager="1:1")
    tanks = [harness.spawn(old_owner, north=100 * number) for number in range(25)]
    harness.run(0.1)
    for tank in tanks:
        old_owner.frame.emit(Push(tank, "1:2"))
    harness.run(1)
    assert list(Counter(time for time, _ in harness.get_timed_pdus(TransferOwnershipPdu)).values()) == [10, 10, 5]
    assert len(old_owner.world.local) == 0
    assert len(new_owner.world.local) == 25


def test_without_the_manager_setting_push_and_pull_are_refused(harness):
    old_owner = harness.add_node()
    new_owner = harness.add_node()
    tank = harness.spawn(old_owner)
    harness.run(0.2)
    old_owner.frame.emit(Push(tank, "1:2"))
    new_owner.frame.emit(Pull(new_owner.world[tank.id]))
    harness.run(1)
    assert get_owners(harness, tank.id) == [old_owner]
    assert get_failure_reasons(harness, old_owner) == ["refused"]
    assert get_failure_reasons(harness, new_owner) == ["refused"]


def test_the_owner_keeps_an_entity_whose_push_is_unanswered(harness):
    node = harness.add_node()
    tank = harness.spawn(node)
    node.frame.emit(Push(tank, "5:5"))
    harness.run(10, dt=0.5)
    assert tank.alive
    assert get_failure_reasons(harness, node) == ["unanswered"]
    assert len(harness.get_sent_pdus(TransferOwnershipPdu)) == 4


def test_a_peer_that_sends_no_report_gets_the_entity_by_sending_its_state(harness):
    node = harness.add_node(manager="5:5")
    tank = harness.spawn(node)
    harness.run(0.1)
    claim = replace(harness.get_sent_pdus(EntityStatePdu)[0], status=1, timestamp=2)
    harness.send_pdus(claim)
    harness.run(0.1)
    assert tank.alive
    peer = EntityId(5, 5, 0)
    harness.send_pdus(
        TransferOwnershipPdu(originating_id=peer, receiving_id=tank.id, transfer_type=2, entity_id=tank.id)
    )
    harness.run(1)
    assert tank.alive
    assert harness.get_sent_pdus(AcknowledgePdu)[0].response_flag == 1
    harness.send_pdus(claim)
    harness.run(0.1)
    assert not node.world[tank.id].local
    assert not any(pdu.appearance >> 23 for pdu in harness.get_sent_pdus(EntityStatePdu))


def test_a_transferred_entity_always_has_an_owner_and_ends_with_exactly_one(make_lossy_harness):
    transfer_count = 0
    for seed in range(100):
        harness = make_lossy_harness(seed)
        rng = random.Random(seed)
        nodes = [harness.add_node(Requests, Transfer, manager=["1:1", "1:2", "1:3"]) for _ in range(3)]
        tank_id = harness.spawn(nodes[0]).id
        for _ in range(20):
            node = rng.choice(nodes)
            entity = node.world.get(tank_id)
            if entity and rng.random() < 0.4:
                other = rng.choice([other for other in nodes if other is not node])
                node.frame.emit(Push(entity, other.settings.id) if entity.local else Pull(entity))
            harness.run(0.4, dt=0.4)
            assert get_owners(harness, tank_id), seed
        harness.run(40, dt=5)
        assert len(get_owners(harness, tank_id)) == 1, seed
        transfer_count += sum(event.entity.local for node in nodes for event in harness.get_events(node, Transferred))
    assert transfer_count > 120


def test_an_acquired_entity_keeps_its_height_and_its_transponder(harness):
    old_owner = harness.add_node(manager="1:2")
    new_owner = harness.add_node()
    jet = harness.spawn(old_owner, up=1000, speed_mps=200, heading_deg=70, components=[Iff(mode_3="1234")])
    harness.run(0.3)
    new_owner.frame.emit(Pull(new_owner.world[jet.id]))
    harness.run(1)
    harness.run(120, dt=1)
    entity = old_owner.world[jet.id]
    assert not entity.local
    assert entity[State].alt_m == pytest.approx(1000, abs=3)
    assert entity[Iff].mode_3 == "1234"


def test_an_entity_that_is_transferred_while_frozen_keeps_its_speed(harness):
    old_owner = harness.add_node()
    new_owner = harness.add_node(manager="1:1")
    tank = harness.spawn(old_owner, speed_mps=10, appearance=1 << 21)
    harness.run(0.2)
    old_owner.frame.emit(Push(tank, "1:2"))
    harness.run(1)
    acquired = new_owner.world[tank.id]
    acquired[EntityInfo].appearance = 0
    harness.run(1)
    assert acquired[State].speed_mps == pytest.approx(10, abs=1e-3)


def test_a_version_6_owner_drops_the_acquired_parts_that_it_cannot_send(harness):
    old_owner = harness.add_node()
    new_owner = harness.add_node(manager="1:1", dis_version=6)
    turret = ArticulatedPart(parameter_type=4107, value=1)
    tank = harness.spawn(old_owner, parts=[EntityAssociation(), turret])
    harness.run(0.2)
    old_owner.frame.emit(Push(tank, "1:2"))
    harness.run(1)
    assert get_owners(harness, tank.id) == [new_owner]
    assert new_owner.world[tank.id][State].parts == [turret]


def test_reusing_an_id_long_after_its_transfer_is_a_conflict(harness):
    old_owner = harness.add_node()
    new_owner = harness.add_node(manager="1:1")
    tank = harness.spawn(old_owner)
    harness.run(0.2)
    old_owner.frame.emit(Push(tank, "1:2"))
    harness.run(1)
    harness.run(310, dt=5)
    assert new_owner.stats()["rejected"] == {}
    restarted_node = harness.add_node()
    harness.spawn(restarted_node, north=500, id=tank.id)
    harness.run(12, dt=1)
    assert restarted_node.stats()["rejected"]["id_conflict"] and new_owner.stats()["rejected"]["id_conflict"]


@pytest.mark.parametrize("seed", [212, 274, 280, 456, 541])
def test_two_owners_that_have_both_agreed_to_transfers_leave_one_owner(harness, seed):
    """With these seeds, owners that stop reporting during every transfer end with no owner, or with two."""
    harness = type(harness)(delay_s=0.02, jitter_s=0.7, loss=0.3, duplication=0.2, seed=seed)
    rng = random.Random(seed)
    nodes = [harness.add_node(Requests, Transfer, manager=["1:1", "1:2", "1:3"]) for _ in range(3)]
    tank_id = harness.spawn(nodes[0]).id

    def run_frames(frame_count, dt):
        for _ in range(frame_count):
            harness.run(dt, dt=dt)
            assert get_owners(harness, tank_id)

    for _ in range(24):
        node = rng.choice(nodes)
        entity = node.world.get(tank_id)
        if entity and rng.random() < 0.5:
            peer = rng.choice([other for other in nodes if other is not node])
            node.frame.emit(Push(entity, peer.settings.id) if entity.local else Pull(entity))
        run_frames(1, 0.4)
        if rng.random() < 0.15:
            run_frames(rng.randrange(12), 1)
    run_frames(16, 2.5)
    assert len(get_owners(harness, tank_id)) == 1
