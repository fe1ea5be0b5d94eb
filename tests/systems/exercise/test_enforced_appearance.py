"""Writes of `appearance` clear neither a manager's Stop nor damage that the node applied."""

import random

import numpy as np
import pytest

from disworld.components import EntityInfo, State
from disworld.components.exercise import Damage, Damaged, Push, apply_harm, damage_of, set_damage
from disworld.protocol import (
    ActionRequestPdu,
    ArticulatedPart,
    CreateEntityPdu,
    DataPdu,
    DetonationPdu,
    EntityId,
    EntityStatePdu,
    EntityType,
    FixedDatum,
    MunitionDescriptor,
    SetDataPdu,
    StartResumePdu,
    StopFreezePdu,
)
from support.nodes import FROZEN

MANAGER_ID = EntityId(7, 7, 0)
NODE_ID = EntityId(1, 1, 0)
LIGHTS = 1 << 12 | 1 << 31
IMMOBILE = 1 << 1
SMOKING = 1 << 5
FLAMING = 1 << 15
PLATFORM_DAMAGE_BITS = [0, 1 << 3, 2 << 3 | SMOKING, 3 << 3 | SMOKING | FLAMING | IMMOBILE]


def write_attribute(entity, appearance):
    entity[EntityInfo].appearance = appearance


def write_keyword(entity, appearance):
    entity[EntityInfo].set(appearance=appearance, marking="T1")


def write_array(entity, appearance):
    entity.require_local().set([entity], appearance=np.array([appearance]))


WRITERS = [write_attribute, write_keyword, write_array]


@pytest.fixture
def node(harness):
    return harness.add_node(manager="7:7")


def send_request(harness, pdu_type, receiving_id, **fields):
    request_id = round(harness.now * 100)
    harness.send_pdus(pdu_type(originating_id=MANAGER_ID, receiving_id=receiving_id, request_id=request_id, **fields))
    harness.run(0.05)


def write_every_frame(harness, entity, appearance, write=write_attribute):
    """Return the distinct appearances that are read back or sent while `appearance` is written in ten frames."""
    observed = set()
    harness.sent_datagrams.clear()
    for _ in range(10):
        write(entity, appearance)
        observed.add(entity[EntityInfo].appearance)
        harness.run(0.05)
        observed.add(entity[EntityInfo].appearance)
    return observed | {pdu.appearance for pdu in harness.get_sent_pdus(EntityStatePdu) if pdu.entity_id == entity.id}


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("whole_node", [False, True])
def test_stop_lasts_until_start(harness, node, write, whole_node):
    tank = harness.spawn(node, speed_mps=10)
    receiving_id = NODE_ID if whole_node else tank.id
    send_request(harness, StopFreezePdu, receiving_id)
    location = tank[State].location_ecef_m
    assert write_every_frame(harness, tank, LIGHTS, write) == {LIGHTS | FROZEN}
    assert tank[State].location_ecef_m == location
    send_request(harness, StartResumePdu, receiving_id)
    assert write_every_frame(harness, tank, LIGHTS, write) == {LIGHTS}
    assert tank[State].location_ecef_m != location


@pytest.mark.parametrize("write", WRITERS)
def test_kill_by_detonation_lasts_until_repair(harness, node, write):
    tank = harness.spawn(node)
    descriptor = MunitionDescriptor(munition_type=EntityType(2, 2, 225, 1, 1, 0, 0))
    for number in range(1, 20):
        write(tank, LIGHTS)
        harness.send_pdus(
            DetonationPdu(event_id=EntityId(7, 7, number), target_id=tank.id, result=1, descriptor=descriptor)
        )
        harness.run(0.05)
    assert write_every_frame(harness, tank, LIGHTS, write) == {LIGHTS | PLATFORM_DAMAGE_BITS[3]}
    assert [event.damage for event in harness.get_events(node, Damaged)].count(Damage.DESTROYED) == 1
    send_request(harness, ActionRequestPdu, tank.id, action=25)
    assert write_every_frame(harness, tank, LIGHTS, write) == {LIGHTS}


def test_harm_accumulates_across_writes(harness, node):
    tank = harness.spawn(node)
    for level in (1, 2, 2, 3):
        apply_harm(node.world, tank, 0.3)
        assert write_every_frame(harness, tank, LIGHTS) == {LIGHTS | PLATFORM_DAMAGE_BITS[level]}


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("bits", [FROZEN, PLATFORM_DAMAGE_BITS[3]])
def test_user_clears_own_bits_beside_an_entity_with_enforced_bits(harness, node, write, bits):
    other = harness.spawn(node, north=500)
    tank = harness.spawn(node, appearance=bits)
    set_damage(node.world, other, Damage.DESTROYED)
    send_request(harness, StopFreezePdu, other.id)
    for appearance in (LIGHTS, LIGHTS | bits, 0):
        assert write_every_frame(harness, tank, appearance, write) == {appearance}


def test_hit_on_user_written_wreck_leaves_it_clearable(harness, node):
    tank = harness.spawn(node, appearance=3 << 3)
    apply_harm(node.world, tank, 1)
    assert write_every_frame(harness, tank, 0) == {0}


def test_stop_and_set_damage_enforce_bits_that_the_user_had_already_written(harness, node):
    tank = harness.spawn(node, appearance=FROZEN | 3 << 3 | SMOKING)
    send_request(harness, StopFreezePdu, tank.id)
    set_damage(node.world, tank, Damage.DESTROYED)
    assert write_every_frame(harness, tank, 0) == {FROZEN | 3 << 3 | SMOKING}


def test_dead_life_form_enforces_no_platform_bits(harness, node):
    soldier = harness.spawn(node, type="3.1.225.11.5.41.0", appearance=SMOKING | FLAMING)
    set_damage(node.world, soldier, Damage.DESTROYED)
    assert write_every_frame(harness, soldier, 0) == {3 << 3}


def test_created_entity_is_frozen_until_start(harness, node):
    send_request(harness, CreateEntityPdu, EntityId(1, 1, 9))
    entity = node.world["1:1:9"]
    assert write_every_frame(harness, entity, LIGHTS) == {LIGHTS | FROZEN}
    send_request(harness, StartResumePdu, entity.id)
    assert write_every_frame(harness, entity, LIGHTS) == {LIGHTS}


def test_entity_spawned_in_stopped_node_is_frozen_until_start(harness, node):
    send_request(harness, StopFreezePdu, NODE_ID)
    tank = harness.spawn(node, appearance=FROZEN)
    assert write_every_frame(harness, tank, LIGHTS) == {LIGHTS, LIGHTS | FROZEN}
    assert {pdu.appearance for pdu in harness.get_sent_pdus(EntityStatePdu)} == {LIGHTS | FROZEN}


def test_set_data_changes_enforced_damage_by_the_damage_datum_only(harness, node):
    tank = harness.spawn(node)
    send_request(harness, StopFreezePdu, tank.id)
    send_request(harness, SetDataPdu, tank.id, fixed_datums=[FixedDatum(35000, 3)])
    send_request(harness, SetDataPdu, tank.id, fixed_datums=[FixedDatum(33000, LIGHTS)])
    assert harness.get_sent_pdus(DataPdu)[-1].fixed_datums == [
        FixedDatum(33000, LIGHTS | FROZEN | PLATFORM_DAMAGE_BITS[3])
    ]
    send_request(harness, SetDataPdu, tank.id, fixed_datums=[FixedDatum(35000, 0)])
    assert write_every_frame(harness, tank, LIGHTS) == {LIGHTS | FROZEN}


def test_transferred_entity_keeps_its_damage_and_change_indicators(harness):
    old_owner = harness.add_node()
    new_owner = harness.add_node(manager="1:1")
    tank = harness.spawn(old_owner)
    set_damage(old_owner.world, tank, Damage.DESTROYED)
    for azimuth in range(3):
        tank[State].parts = [ArticulatedPart(parameter_type=4107, value=azimuth)]
        harness.run(0.1)
    old_owner.frame.emit(Push(tank, "1:2"))
    harness.run(1)
    assert write_every_frame(harness, new_owner.world[tank.id], LIGHTS) == {LIGHTS | PLATFORM_DAMAGE_BITS[3]}
    assert harness.get_sent_pdus(EntityStatePdu)[-1].variable_parameters[0].change_count == 2


def test_enforced_bits_follow_their_entity_when_rows_move(harness, node):
    first = harness.spawn(node)
    wreck = harness.spawn(node, north=500)
    set_damage(node.world, wreck, Damage.DESTROYED)
    first.remove()
    harness.run(0.05)
    replacement = harness.spawn(node)
    node.world.local.set(appearance=LIGHTS)
    assert [damage_of(wreck), damage_of(replacement)] == [Damage.DESTROYED, Damage.NONE]


@pytest.mark.parametrize("seed", range(4))
def test_random_writes_match_a_reference_model(harness, node, seed):
    rng = random.Random(seed)
    tank = harness.spawn(node)
    is_stopped = False
    enforced_level = 0
    for _ in range(60):
        if rng.random() < 0.2:
            is_stopped = not is_stopped
            send_request(harness, StopFreezePdu if is_stopped else StartResumePdu, tank.id)
        if rng.random() < 0.2:
            enforced_level = rng.randrange(4)
            set_damage(node.world, tank, Damage.NONE)
            set_damage(node.world, tank, enforced_level)
        written = rng.getrandbits(32) & ~(1 << 23)
        rng.choice(WRITERS)(tank, written)
        expected = (written | PLATFORM_DAMAGE_BITS[enforced_level]) & ~(3 << 3)
        expected |= max(written >> 3 & 3, enforced_level) << 3
        if enforced_level == Damage.DESTROYED:
            expected &= ~(1 << 22)  # the power plant
        if is_stopped:
            expected |= FROZEN
        assert tank[EntityInfo].appearance == expected
        assert node.world.columns().appearance.tolist() == [expected]
