import math
import random
import struct

import pytest

from disworld.components.exercise import (
    CancelService,
    Damage,
    Repair,
    Resupply,
    ServiceEnded,
    Supplier,
    Supplies,
    damage_of,
    set_damage,
)
from disworld.protocol import (
    EntityId,
    EntityType,
    RepairCompletePdu,
    RepairResponsePdu,
    ResupplyCancelPdu,
    ResupplyOfferPdu,
    ResupplyReceivedPdu,
    ServiceRequestPdu,
    Supply,
)
from disworld.systems.exercise import Logistics

SHELL = EntityType(2, 2, 225, 2, 13, 1, 0)
PEER_ID = EntityId(9, 9, 9)


def spawn_supplier(harness, node, stock=100, **supplier):
    return harness.spawn(node, north=50, components=(Supplier(**supplier), Supplies({SHELL: stock})))


def spawn_receiver(harness, node, capacity=40):
    return harness.spawn(node, components=[Supplies({SHELL: 10}, {SHELL: capacity})])


def get_shell_counts(*entities):
    return [entity[Supplies].stock[SHELL] for entity in entities]


def get_outcomes(harness, node):
    return [event.outcome for event in harness.get_events(node, ServiceEnded)]


@pytest.mark.parametrize("node_count", [1, 2])
def test_a_resupply_takes_its_loading_time(harness, node_count):
    nodes = [harness.add_node() for _ in range(node_count)]
    tank = spawn_receiver(harness, nodes[0])
    truck = spawn_supplier(harness, nodes[-1])
    nodes[0].frame.emit(Resupply(tank, truck.id))
    harness.run(54, dt=0.5)
    assert get_shell_counts(tank) == [10]
    harness.run(4, dt=0.5)
    assert get_shell_counts(tank, truck) == [40, 70]
    assert [(event.outcome, event.taken) for event in harness.get_events(nodes[0], ServiceEnded)] == [
        ("done", {SHELL: 30})
    ]
    for pdu_class in (ServiceRequestPdu, ResupplyOfferPdu, ResupplyReceivedPdu):
        assert len(harness.get_sent_pdus(pdu_class)) == 1


def test_a_raw_request_is_offered_the_available_stock(harness):
    truck = spawn_supplier(harness, harness.add_node(), stock=12.5)
    supply = struct.pack(">BBHBBBB", *SHELL)
    header = struct.pack(">BBBBIH2x", 6, 1, 5, 3, 0, 40)
    harness.send_pdus(header + struct.pack(">6HBB2x", 9, 9, 9, 1, 1, 1, 1, 1) + supply + struct.pack(">f", 50))
    harness.run(0.1)
    (offer,) = (data for _, data in harness.sent_datagrams if data[2] == 6)
    assert offer[12:] == struct.pack(">6HB3x", 9, 9, 9, 1, 1, 1, 1) + supply + struct.pack(">f", 12.5)
    harness.send_pdus(
        *[ResupplyReceivedPdu(receiving_id=PEER_ID, supplying_id=truck.id, supplies=[Supply(SHELL, 5)])] * 2
    )
    harness.run(0.1)
    assert get_shell_counts(truck) == [7.5]


@pytest.mark.parametrize("quantity", [-5, math.nan, math.inf, 0])
def test_a_request_for_an_invalid_quantity_gets_no_offer(harness, quantity):
    truck = spawn_supplier(harness, harness.add_node())
    harness.send_pdus(
        ServiceRequestPdu(
            requesting_id=PEER_ID, servicing_id=truck.id, service_type=1, supplies=[Supply(SHELL, quantity)]
        )
    )
    harness.run(0.1)
    assert get_shell_counts(truck) == [100]
    assert harness.get_sent_pdus(ResupplyOfferPdu) == []


def test_a_cancel_returns_the_offer_to_stock(harness):
    receiver_node = harness.add_node()
    supplier_node = harness.add_node()
    tank = spawn_receiver(harness, receiver_node)
    truck = spawn_supplier(harness, supplier_node)
    receiver_node.frame.emit(Resupply(tank, truck.id))
    harness.run(10, dt=0.5)
    receiver_node.frame.emit(Resupply(tank, truck.id))
    receiver_node.frame.emit(CancelService(tank))
    harness.run(60, dt=1)
    assert get_shell_counts(tank, truck) == [10, 100]
    assert get_outcomes(harness, receiver_node) == ["busy", "cancelled"]


def test_a_supplier_that_is_destroyed_cancels(harness):
    receiver_node = harness.add_node()
    supplier_node = harness.add_node()
    tank = spawn_receiver(harness, receiver_node)
    truck = spawn_supplier(harness, supplier_node)
    receiver_node.frame.emit(Resupply(tank, truck.id))
    harness.run(10, dt=0.5)
    set_damage(supplier_node.world, truck, Damage.DESTROYED)
    harness.run(60, dt=1)
    assert get_shell_counts(tank) == [10]
    assert get_outcomes(harness, receiver_node) == ["cancelled"]
    assert len(harness.get_sent_pdus(ResupplyCancelPdu)) == 1


def test_a_request_out_of_range_is_repeated_until_its_timeout(harness):
    receiver_node = harness.add_node()
    supplier_node = harness.add_node()
    tank = spawn_receiver(harness, receiver_node)
    truck = spawn_supplier(harness, supplier_node, reach_m=40)
    receiver_node.frame.emit(Resupply(tank, truck.id, patience_s=18))
    harness.run(30, dt=1)
    assert harness.get_send_times(ServiceRequestPdu) == [1, 6, 11, 16]
    assert get_outcomes(harness, receiver_node) == ["unanswered"]


def test_a_repair_continues_only_while_it_is_requested(harness):
    receiver_node = harness.add_node()
    supplier_node = harness.add_node()
    tank = spawn_receiver(harness, receiver_node)
    truck = spawn_supplier(harness, supplier_node, repair_s=30)
    set_damage(receiver_node.world, tank, Damage.MODERATE)
    receiver_node.frame.emit(Repair(tank, truck.id))
    harness.run(20, dt=1)
    receiver_node.frame.emit(CancelService(tank))
    harness.run(30, dt=1)
    assert damage_of(tank) == Damage.MODERATE
    assert harness.get_sent_pdus(RepairCompletePdu) == []
    receiver_node.frame.emit(Repair(tank, truck.id))
    harness.run(60, dt=1)
    assert damage_of(tank) == Damage.NONE
    assert harness.get_send_times(RepairCompletePdu) == [81]
    assert harness.get_send_times(RepairResponsePdu) == [82]
    assert get_outcomes(harness, receiver_node) == ["cancelled", "done"]


def test_an_unanswered_repair_complete_is_repeated_three_times(harness):
    truck = spawn_supplier(harness, harness.add_node(), repair_s=2)
    harness.send_pdus(ServiceRequestPdu(requesting_id=PEER_ID, servicing_id=truck.id, service_type=2))
    harness.run(100, dt=1)
    assert harness.get_send_times(RepairCompletePdu) == [3, 15, 27, 39]


def test_an_unrequested_repair_is_invalid(harness):
    node = harness.add_node()
    tank = spawn_receiver(harness, node)
    set_damage(node.world, tank, Damage.SLIGHT)
    harness.send_pdus(RepairCompletePdu(receiving_id=tank.id, repairing_id=PEER_ID, repair=1))
    harness.run(0.1)
    assert damage_of(tank) == Damage.SLIGHT
    assert [pdu.result for pdu in harness.get_sent_pdus(RepairResponsePdu)] == [2]


def test_supplies_are_never_created(make_lossy_harness):
    delivered_count = 0
    for seed in range(100):
        harness = make_lossy_harness(seed)
        rng = random.Random(seed)
        receiver_node = harness.add_node(Logistics, heartbeat=1000)
        supplier_node = harness.add_node(Logistics, heartbeat=1000)
        tanks = [spawn_receiver(harness, receiver_node, capacity=1000) for _ in range(3)]
        truck = spawn_supplier(harness, supplier_node)
        for _ in range(20):
            for tank in tanks:
                order = Resupply(tank, truck.id, requested={SHELL: rng.uniform(1, 9)}, loading_s=2)
                receiver_node.frame.emit(CancelService(tank) if rng.random() < 0.1 else order)
            dt = rng.choice([0.5, 4.5, 4.5, 4.5])
            harness.run(dt, dt)
            assert sum(get_shell_counts(*tanks, truck)) <= 130 + 1e-9, seed
        delivered_count += sum(get_shell_counts(*tanks)) - 30
    assert delivered_count > 100 * 10
