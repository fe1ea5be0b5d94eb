"""A Detonation names a target only if the round reached it. Peers apply damage by the id and the offset alone."""

import math
import random
import struct

import pytest

from disworld.components import State
from disworld.components.exercise import Damage, DetonationResult, Shoot, damage_of, set_damage
from disworld.protocol import DetonationPdu, EntityId, FirePdu
from support.tshark import run_dissector

SABOT = "2.2.225.2.13.1.0"
MISSILE = "2.2.225.1.3.0.0"
SHELL = "2.9.225.2.14.0.0"
JET = "1.2.225.1.3.3.0"


def get_detonation_bytes(harness):
    """Return the only Detonation that the network has carried, including any that was sent on closing."""
    (datagram,) = [data for data in harness.tap.receive(math.inf).to_payloads() if data[2] == DetonationPdu.pdu_type]
    return datagram


def close_node(harness, node, target):
    node.close()


def get_missile(harness, node):
    return node.world[harness.get_sent_pdus(FirePdu)[0].munition_id]


def destroy_missile(harness, node, target):
    set_damage(node.world, get_missile(harness, node), Damage.DESTROYED)


def remove_missile(harness, node, target):
    get_missile(harness, node).remove()


def remove_target(harness, node, target):
    target.remove()


def set_target_fleeing(harness, node, target):
    target[State].set(heading_deg=0, speed_mps=400)


def reverse_target(harness, node, target):
    target[State].set(heading_deg=270)


def skip_intervention(harness, node, target):
    pass


@pytest.fixture
def engagement(harness):
    """A node with a shooter, and a jet that crosses 3 km north of it."""
    harness.tap = harness.network.transport()
    node = harness.add_node()
    shooter = harness.spawn(node, up=2)
    target = harness.spawn(node, north=3000, up=500, type=JET, heading_deg=90, speed_mps=100)
    return node, shooter, target


@pytest.mark.parametrize(
    ("munition", "fields", "intervene", "expected_result"),
    [
        (MISSILE, {}, close_node, DetonationResult.NONE),
        (SABOT, {}, close_node, DetonationResult.NONE),
        (MISSILE, {"result": DetonationResult.ENTITY_IMPACT}, close_node, DetonationResult.NONE),
        (MISSILE, {}, destroy_missile, DetonationResult.NONE),
        (MISSILE, {}, remove_missile, DetonationResult.NONE),
        (MISSILE, {}, set_target_fleeing, DetonationResult.NONE),
        (MISSILE, {"result": DetonationResult.NEAR_ENTITY}, set_target_fleeing, DetonationResult.NEAR_ENTITY),
        (MISSILE, {}, remove_target, DetonationResult.DETONATION),
        (SABOT, {}, remove_target, DetonationResult.DETONATION),
        (SABOT, {"result": DetonationResult.ENTITY_IMPACT}, remove_target, DetonationResult.ENTITY_IMPACT),
        (SABOT, {}, reverse_target, DetonationResult.DETONATION),
        (SHELL, {"result": DetonationResult.NEAR_ENTITY}, reverse_target, DetonationResult.NEAR_ENTITY),
        (SABOT, {"result": DetonationResult.GROUND_IMPACT}, skip_intervention, DetonationResult.GROUND_IMPACT),
        (SABOT, {"result": DetonationResult.NONE}, skip_intervention, DetonationResult.NONE),
        (SABOT, {"result": 32}, skip_intervention, 32),
        (SABOT, {"direction_ecef": (-1, 0, 0)}, skip_intervention, DetonationResult.GROUND_IMPACT),
        (SABOT, {"direction_ecef": (1, 0, 0)}, skip_intervention, DetonationResult.NONE),
    ],
)
def test_a_round_that_ends_short_names_no_target(harness, engagement, munition, fields, intervene, expected_result):
    node, shooter, target = engagement
    node.frame.emit(Shoot(shooter, munition, target=target, **fields))
    harness.run(0.5, dt=0.25)
    intervene(harness, node, target)
    while intervene is not close_node and not harness.get_sent_pdus(DetonationPdu) and harness.now < 60:
        harness.run(0.5, dt=0.5)
    datagram = get_detonation_bytes(harness)
    assert harness.get_sent_pdus(FirePdu)[0].target_id == target.id
    assert struct.unpack_from(">3H", datagram, 18) == (0, 0, 0)
    assert struct.unpack_from(">3fB", datagram, 88) == (0, 0, 0, expected_result)


@pytest.mark.parametrize(("is_closed", "target_number", "result"), [(True, "0", "6"), (False, "2", "1")])
def test_tshark_reads_the_target_of_a_hit_and_none_of_a_dud(harness, engagement, is_closed, target_number, result):
    node, shooter, target = engagement
    node.frame.emit(Shoot(shooter, MISSILE, target=target))
    harness.run(1 if is_closed else 12, dt=0.25)
    node.close()
    (dissection,) = run_dissector([get_detonation_bytes(harness)])
    assert not dissection.is_malformed
    assert dissection.get_values("dis.entity_id_entity")[:2] == ["1", target_number]
    assert dissection.get_values("dis.detonation.result") == [result]


def test_a_proximate_detonation_names_its_target_at_the_true_offset(harness, engagement):
    node, shooter, target = engagement
    target[State].set(speed_mps=0)
    node.frame.emit(Shoot(shooter, SHELL, target=target, result=DetonationResult.NEAR_ENTITY, flight_s=0))
    location = target[State].location_ecef_m
    harness.run(0.05)
    (detonation,) = harness.get_sent_pdus(DetonationPdu)
    distance_m = math.dist(detonation.location_ecef_m, location)
    assert detonation.target_id == target.id
    assert distance_m > 10
    assert math.hypot(*detonation.location_on_target_m) == pytest.approx(distance_m, abs=0.01)


def test_an_impact_that_the_caller_decided_is_on_the_target_even_beyond_the_range(harness, engagement):
    node, shooter, target = engagement
    set_target_fleeing(harness, node, target)
    node.frame.emit(Shoot(shooter, MISSILE, target=target, result=DetonationResult.ENTITY_IMPACT))
    while not harness.get_sent_pdus(DetonationPdu) and harness.now < 60:
        harness.run(0.5, dt=0.5)
    (detonation,) = harness.get_sent_pdus(DetonationPdu)
    assert detonation.target_id == target.id
    assert math.dist(detonation.location_ecef_m, target[State].location_ecef_m) < 1
    assert damage_of(target) > Damage.NONE


def test_every_named_target_is_within_the_blast_of_its_round(harness):
    rng = random.Random(4)
    node = harness.add_node()
    shooter = harness.spawn(node, up=2)
    targets = [
        harness.spawn(
            node, north=rng.uniform(500, 3000), up=500, type=JET, heading_deg=90, speed_mps=rng.uniform(0, 200)
        )
        for _ in range(40)
    ]
    for target in targets:
        munition = rng.choice([SABOT, MISSILE, SHELL])
        node.frame.emit(Shoot(shooter, munition, target=target, result=rng.choice([None, None, 1, 2, 3, 5, 6])))
    harness.run(0.25, dt=0.25)
    for target in targets[::2]:
        reverse_target(harness, node, target)
    harness.run(8, dt=0.25)
    targeted_pdus = [pdu for pdu in harness.get_sent_pdus(DetonationPdu) if pdu.target_id != EntityId()]
    assert 5 < len(targeted_pdus) < len(harness.get_sent_pdus(DetonationPdu))
    assert {pdu.result for pdu in targeted_pdus} == {DetonationResult.ENTITY_IMPACT, DetonationResult.NEAR_ENTITY}
    assert max(math.hypot(*pdu.location_on_target_m) for pdu in targeted_pdus) < 60
