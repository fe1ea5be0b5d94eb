"""Ghosts, and shots in the four combinations of Janus and DIS shooters and targets."""

import math
from collections import Counter

import numpy as np
import pytest

from disworld.components import EntityInfo, State
from disworld.components.exercise import Damage, Shoot, damage_of
from disworld.node import Node
from disworld.protocol import ArticulatedPart, DetonationPdu, FirePdu, Pdu
from disworld.protocol.spatial import ecef_to_geodetic, geodetic_to_ecef
from disworld.systems.exercise import Assessment, Warfare

from .hills import UTM, to_geodetic, to_map
from .janus_harness import AIRBORNE, ALIVE, DEAD, INACTIVE, get_map_position, pack_message, pack_tank

T72 = "1.1.222.1.2.1.0"
SABOT = "2.2.222.2.11.0.0"
SHELL = "2.9.222.2.19.0.0"


@pytest.fixture
def peer(harness):
    """Another node, which is stepped before each of the gateway's frames."""
    node = Node(transport=harness.network.transport())
    step_gateway = harness.step
    node.add(Warfare())
    node.add(Assessment())

    def step_both_nodes(now):
        node.step(now)
        step_gateway(now)

    def spawn(east_m, north_m, **fields):
        lat, lon = to_geodetic(east_m, north_m)
        entity = node.spawn(**{"type": T72, "force": "opposing", "alt_msl_m": 0} | fields, lat_deg=lat, lon_deg=lon)
        step_both_nodes(harness.now)
        return entity

    def shoot(*order, **fields):
        node.frame.emit(Shoot(*order, **fields))
        step_both_nodes(harness.now)

    harness.step = step_both_nodes
    node.spawn_on_map = spawn
    node.shoot = shoot
    return node


def get_shot_pdus(harness):
    return [pdu for pdu in harness.get_sent_pdus(Pdu) if isinstance(pdu, FirePdu | DetonationPdu)]


def test_ghosts_are_created_updated_and_deactivated(harness, peer):
    ghost = peer.spawn_on_map(2000, 3000, heading_deg=0, speed_mps=10, parts=[ArticulatedPart(0, 0, 4107, 0.5)])
    peer.spawn_on_map(0, 0, type="2.2.225.1.1.0.0")
    peer.spawn(type=T72, lat_deg=-35, lon_deg=58)
    harness.start_scenario(pack_tank(40))
    north = math.pi / 2 + math.radians(UTM.get_factors(*to_geodetic(2000, 3000)[::-1]).meridian_convergence)
    assert harness.read_messages() == [
        pytest.approx((1050, 11, 41, 2, 0, 0, 2, 3, north - 0.5, north), abs=1e-4),
        (1002,),
    ]
    peer.spawn_on_map(500, 600, type="1.2.225.1.3.0.0", force="friendly", alt_msl_m=300, roll_deg=30)
    harness.run(3.9)
    assert harness.read_messages() == []
    harness.run(4)
    created, ground_update, air_update, end = harness.read_messages()
    assert created[:7] + created[9:11] == pytest.approx((1051, 92, 42, 1, 0, 0.5, 0.6, 300, math.pi / 6), abs=1e-3)
    position_km = get_map_position(ghost) / 1000
    assert ground_update == pytest.approx(
        (1030, 41, 4 / 60, position_km.real, position_km.imag, north, 36, ALIVE, 1), abs=1e-3
    )
    assert (air_update[:2], air_update[-2], end) == ((1031, 42), AIRBORNE, (1005, 4))
    ghost.remove()
    harness.run(12)
    assert [message[-2] for message in harness.read_messages() if message[0] == 1030] == [INACTIVE]


def test_janus_shoots_janus_on_schedule_and_adjudicates_the_damage(harness):
    shooter, target = harness.start_scenario(pack_tank(1), pack_tank(2, east=2, type=11))
    line_km = (1, 1, 2, 1)
    harness.write_messages(
        pack_message(1042, 1, 2, -1, 7, 1, *line_km, 2 / 60, ALIVE, 4),
        pack_message(1040, 1, 2, 1, *line_km, 1 / 60, ALIVE, 4),
        pack_message(1040, 1, 2, 1, *line_km, 3 / 60, ALIVE, 4),
        pack_message(1044, 1, 2, -1, 8, 1, *line_km, 3.5 / 60, DEAD, 4),
    )
    timeline = [(now, pdu, damage_of(target)) for now in harness.iter_frames(5) for pdu in get_shot_pdus(harness)]
    assert [now for now, *_ in timeline] == pytest.approx([1, 2, 3, 3.5], abs=0.11)
    assert [damage for *_, damage in timeline] == [Damage.NONE] * 3 + [Damage.DESTROYED]
    (_, fire, _), (_, detonation, _), (_, second, _), _ = timeline
    assert (fire.firing_id, fire.target_id, detonation.target_id, detonation.result) == (
        shooter.id,
        target.id,
        target.id,
        1,
    )
    assert fire.event_id == detonation.event_id != second.event_id
    assert str(fire.descriptor.munition_type) == "2.2.225.2.13.1.0"
    assert math.hypot(*fire.velocity_ecef_mps) == pytest.approx(1000, rel=0.12)


def test_janus_shoots_dis_and_the_target_assesses_the_damage(harness, peer):
    ghost = peer.spawn_on_map(2000, 1000)
    harness.start_scenario(pack_tank(1))
    harness.write_messages(pack_message(1044, 1, 2, -1, 1, 1, 1, 1, 2, 1, 0, DEAD, 4))
    harness.run(4)
    assert damage_of(ghost) == Damage.MODERATE and harness.read_messages()[-2][-2] == ALIVE
    harness.write_messages(
        pack_message(1042, 1, 2, -1, 2, 1, 1, 1, 2, 1, 0, ALIVE, 4),
        pack_message(1044, 1, 2, -1, 2, 1, 1, 1, 2, 1, 0, DEAD, 4),
    )
    harness.run(8)
    assert harness.read_messages()[-2][-2] == DEAD and len(get_shot_pdus(harness)) == 4


def test_a_guided_round_flies_until_its_impact(harness):
    harness.start_scenario(pack_tank(1), pack_tank(2, east=2))
    harness.write_messages(
        pack_message(1040, 1, 2, 2, 1, 1, 2, 1, 0, ALIVE, 4),
        pack_message(1042, 1, 2, -1, 1, 2, 1, 1, 2, 1, 4 / 60, ALIVE, 4),
    )
    harness.run(2)
    (missile,) = [entity for entity in harness.world if entity[EntityInfo].type.kind == 2]
    assert get_map_position(missile) == pytest.approx(1500 + 1000j, abs=1)
    harness.run(4.2)
    assert [pdu.munition_id for pdu in get_shot_pdus(harness)] == [missile.id] * 2 and not missile.alive


def test_a_shell_waits_for_its_impacts_or_times_out_as_a_dud(make_harness, hills):
    harness = make_harness(terrain=hills, rate=1)
    (gun,) = harness.start_scenario(pack_tank(1, type=3))
    harness.write_messages(*(pack_message(1041, 1, -1, sequence, 3, 1, 1, 3, 2, 0) for sequence in (1, 2)))
    harness.run(30)
    first, second = get_shot_pdus(harness)
    harness.write_messages(*(pack_message(1043, 1, -1, 2, 3, 1, 1, east, 2, 0.5, 0) for east in (3, 3.1)))
    detonations = get_shot_pdus(harness)
    assert [(pdu.event_id, pdu.result) for pdu in detonations] == [(second.event_id, 3)] * 2
    lat, lon, alt = ecef_to_geodetic(detonations[1].location_ecef_m)
    assert to_map(lat, lon) == pytest.approx((3100, 2000), abs=0.01) and 330 < alt < 470
    harness.run(185)
    assert [(pdu.event_id, pdu.result) for pdu in get_shot_pdus(harness)] == [(first.event_id, 6)] and not damage_of(
        gun
    )


def test_a_dis_shot_at_janus_is_forwarded_in_the_same_frame(harness, peer):
    (target,) = harness.start_scenario(pack_tank(7))
    harness.run(0.5)
    harness.read_messages()
    shooter = peer.spawn_on_map(2000, 1000)
    peer.shoot(shooter, SABOT, target.id)
    created, fire = harness.read_messages()
    assert created[:3] == (1050, 11, 8)
    assert fire == pytest.approx((1040, 8, 7, 11, 2, 1, 1, 1, 0.5 / 60, ALIVE, 4), abs=1e-4)
    harness.run(2)
    assert [message[:3] + message[-2:] for message in harness.read_messages()] == [(1042, 8, 7, ALIVE, 4)]
    peer.shoot(shooter, SABOT, target.id, flight_s=0)
    assert [(message[0], message[-2]) for message in harness.read_messages()] == [
        (1040, ALIVE),
        (1042, DEAD),
        (1044, DEAD),
    ]
    assert damage_of(target) == Damage.DESTROYED and target[State].speed_mps == 0


def test_only_shells_near_janus_objects_are_forwarded(harness, peer):
    gun = peer.spawn_on_map(9000, 1000)
    other = peer.spawn_on_map(8000, 1000)
    (soldier,) = harness.start_scenario(pack_tank(1, type=5))
    harness.run(0.2)
    harness.read_messages()
    peer.shoot(gun, SABOT, other.id, flight_s=0)
    peer.shoot(gun, SHELL, impact_ecef_m=geodetic_to_ecef(*to_geodetic(5000, 5000)), flight_s=0)
    assert harness.read_messages() == [] and len(get_shot_pdus(harness)) == 4
    peer.shoot(gun, SHELL, impact_ecef_m=geodetic_to_ecef(*to_geodetic(1001, 1000), gun[State].alt_m), flight_s=1)
    harness.run(2)
    fire, detonation, kill = harness.read_messages()
    assert fire[:9] == pytest.approx((1041, 2, -1, detonation[3], 13, 9, 1, 1.001, 1), abs=1e-3)
    assert (detonation[0], detonation[-1], kill[:3]) == (1043, 0, (1044, 2, 1)) and damage_of(
        soldier
    ) == Damage.DESTROYED


def test_a_long_update_cycle_spans_frames_and_omits_no_ghost(harness, peer, monkeypatch):
    monkeypatch.setattr("disworld.systems.gateways.janus.ghosts._MIN_UPDATES_PER_FRAME", 10)
    monkeypatch.setattr("disworld.systems.gateways.janus.ghosts._MAX_UPDATES_PER_SECOND", 10)
    lat, lon = to_geodetic(np.arange(35) * 100.0, np.zeros(35))
    tanks = peer.spawn_many(35, type=T72, lat_deg=lat, lon_deg=lon)
    harness.start_scenario(pack_tank())
    harness.run(4.1)
    assert Counter(message[0] for message in harness.read_messages()) == {1002: 1, 1050: 35, 1030: 20}
    harness.run(8.0)
    assert [message[0] for message in harness.read_messages()][-12:-10] == [1030, 1005]
    peer.world.remove(tanks[5:25])  # half of them have been sent in this cycle, and the other rows are renumbered
    harness.run(12.5)
    messages = harness.read_messages()
    assert sorted(round(message[3] * 10) for message in messages if message[-2:] == (INACTIVE, 1)) == list(range(5, 25))
    cycle_end_index = [message[0] for message in messages].index(1005)
    assert Counter(message[-2] for message in messages[cycle_end_index:] if message[0] == 1030)[ALIVE] == 15


@pytest.mark.parametrize(("close_call", "expected_result"), [(1, 2), (0, 3), (None, 6)])
def test_a_janus_miss_or_dud_names_no_target(make_harness, close_call, expected_result):
    harness = make_harness(rate=1)
    _, target = harness.start_scenario(pack_tank(1), pack_tank(2, east=2))
    harness.write_messages(pack_message(1040, 1, 2, 1, 1, 1, 2, 1, 0, ALIVE, 4))
    if close_call is not None:
        harness.write_messages(pack_message(1043, 1, -1, 1, 1, 1, 1, 2.1, 1, 2 / 60, close_call))
    harness.run(185 if close_call is None else 3)
    fire, detonation = get_shot_pdus(harness)
    assert fire.target_id == target.id
    assert (tuple(detonation.target_id), detonation.result) == ((0, 0, 0), expected_result)


@pytest.mark.parametrize(("result", "close_call"), [(5, 1), (6, 0)])
def test_a_distant_miss_of_a_janus_object_is_forwarded(harness, peer, result, close_call):
    (target,) = harness.start_scenario(pack_tank(7))
    harness.run(0.5)
    shooter = peer.spawn_on_map(2000, 1000)
    harness.read_messages()
    aim = geodetic_to_ecef(*to_geodetic(5000, 5000))
    peer.shoot(shooter, SABOT, target.id, impact_ecef_m=aim, flight_s=0, result=result)
    assert tuple(get_shot_pdus(harness)[-1].target_id) == (0, 0, 0)
    *_, fire, miss = harness.read_messages()
    assert (fire[0], miss[0], miss[-1]) == (1040, 1043, close_call)
