import math

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from disworld.components import Controls, EntityInfo, EntityLeft, FlightData, Properties, State
from disworld.components.exercise import (
    Damage,
    Damageable,
    Damaged,
    DamageTable,
    Detonated,
    DetonationResult,
    Fired,
    Gun,
    Hit,
    Shoot,
    damage_of,
    set_damage,
)
from disworld.node import CaptureTransport, Node
from disworld.protocol import (
    DetonationPdu,
    EntityId,
    EntityStatePdu,
    EntityType,
    ExplosionDescriptor,
    FirePdu,
    MunitionDescriptor,
    encode,
)
from disworld.protocol.spatial import ecef_to_ned
from disworld.systems.exercise import Warfare
from support.prerequisites import ROOT, get_data_path

SABOT = "2.2.225.2.13.1.0"
MISSILE = "2.2.225.1.3.0.0"
SHELL = "2.9.225.2.14.0.0"
BULLET = "2.8.225.2.1.0.0"
JET = "1.2.225.1.3.3.0"
SHIP = "1.3.225.4.1.0.0"
SOLDIER = "3.1.225.1.0.0.0"


def build_detonation(target=None, location=(0, 0, 0), munition=SHELL, number=1, **fields):
    fields = {"result": 1, "descriptor": MunitionDescriptor(EntityType.parse(munition))} | fields
    target_id = target.id if target else EntityId()
    return DetonationPdu(
        target_id=target_id, event_id=EntityId(9, 9, number), location_ecef_m=tuple(location), **fields
    )


def test_a_shot_meets_a_moving_target_whose_owner_shows_the_damage(harness, read_tshark_fields):
    blue = harness.add_node()
    red = harness.add_node()
    observer = harness.add_node()
    tank = harness.spawn(blue)
    target = harness.spawn(red, north=3200, heading_deg=90, speed_mps=15)
    harness.run(0.2)
    for _ in range(2):
        blue.frame.emit(Shoot(tank, SABOT, target=target.id))
        harness.run(2.5)

    (fired_at, fire) = harness.get_timed_pdus(FirePdu)[0]
    (burst_at, burst) = harness.get_timed_pdus(DetonationPdu)[0]
    assert burst_at - fired_at == pytest.approx(3200 / 1600, abs=0.051)
    assert fire.range_m == pytest.approx(3200, abs=1)
    assert fire.munition_id == EntityId()
    assert math.hypot(*burst.location_on_target_m) < 0.1
    assert [event.damage for event in harness.get_events(red, Damaged)] == [Damage.MODERATE, Damage.DESTROYED]
    assert damage_of(observer.world[target.id]) == Damage.DESTROYED
    assert observer.world[target.id][State].speed_mps == 0
    assert [event.fire.event_id.number for event in harness.get_events(observer, Detonated)] == [1, 2]
    values = read_tshark_fields(
        harness, "dis.pdu_type in {2, 3}", "dis.pdu_type", "dis.event_number", "dis.detonation.result"
    )
    assert values == [["2", "1", ""], ["3", "1", "1"], ["2", "2", ""], ["3", "2", "1"]]
    assert read_tshark_fields(harness, "dis.entity_id_application == 2", "dis.appearance.landform.damage")[-1] == ["3"]


def test_a_target_that_turns_away_is_missed_by_a_shell_and_caught_by_a_missile(harness):
    blue = harness.add_node()
    red = harness.add_node()
    tank = harness.spawn(blue)
    target = harness.spawn(red, north=3000, up=500, type=JET, heading_deg=90, speed_mps=100)
    harness.run(0.2)
    blue.frame.emit(Shoot(tank, SABOT, target=target.id))
    blue.frame.emit(Shoot(tank, MISSILE, target=target.id))
    harness.run(0.5)
    target[State].set(heading_deg=270)
    harness.run(4)
    munition_id = harness.get_sent_pdus(FirePdu)[1].munition_id
    assert red.world[munition_id][EntityInfo].type == EntityType.parse(MISSILE)
    assert math.hypot(*red.world[munition_id][State].velocity_ecef_mps) == pytest.approx(300)
    assert damage_of(target) == Damage.NONE
    harness.run(8)
    assert [pdu.result for pdu in harness.get_sent_pdus(DetonationPdu)] == [
        DetonationResult.DETONATION,
        DetonationResult.ENTITY_IMPACT,
    ]
    assert [(event.entity.id, event.reason) for event in harness.get_events(red, EntityLeft)] == [
        (munition_id, "deactivated")
    ]
    harness.run(25, dt=0.25)
    assert (target[State].alt_m, target[State].speed_mps) == pytest.approx((0, 0), abs=1e-6)


def test_a_missile_that_cannot_catch_up_ends_when_its_range_is_used(harness):
    blue = harness.add_node()
    tank = harness.spawn(blue)
    target = harness.spawn(blue, north=3000, up=500, type=JET, speed_mps=400)
    blue.frame.emit(Shoot(tank, MISSILE, target=target))
    harness.run(40, dt=0.2)
    ((burst_at, burst),) = harness.get_timed_pdus(DetonationPdu)
    assert burst_at == pytest.approx(10_000 / 300, abs=0.5)
    assert burst.result == DetonationResult.NONE
    assert len(blue.world) == 2


def test_a_round_along_a_direction_falls_on_a_parabola(harness):
    node = harness.add_node()
    tower = harness.spawn(node, up=20)
    node.frame.emit(
        Shoot(tower, SHELL, direction_ecef=harness.to_ecef(1, 0, 20) - harness.to_ecef(0, 0, 20), speed_mps=100)
    )
    harness.run(3)
    (burst,) = harness.get_sent_pdus(DetonationPdu)
    assert burst.result == DetonationResult.GROUND_IMPACT
    assert ecef_to_ned(burst.location_ecef_m, 10, 20) == pytest.approx([100 * math.sqrt(40 / 9.81), 0, 0], abs=0.3)


def test_a_round_along_a_direction_hits_the_first_entity_on_its_path(harness):
    node = harness.add_node()
    shooter, near, far = (harness.spawn(node, north=north, up=1, type=SOLDIER) for north in (0, 40, 60))
    node.frame.emit(Shoot(shooter, BULLET, direction_ecef=harness.to_ecef(1) - harness.to_ecef()))
    harness.run(0.5)
    assert [damage_of(entity) for entity in (shooter, near, far)] == [Damage.NONE, Damage.MODERATE, Damage.NONE]


KNEELING = 4 << 16
PRONE = 5 << 16


@pytest.mark.parametrize("aimed_by", ["direction_ecef", "impact_ecef_m"])
@pytest.mark.parametrize(
    ("posture", "east", "up", "is_hit"),
    [
        *((0, 0.2, up, True) for up in (0.1, 1.0, 1.65)),
        (0, 0, 1.9, False),
        (0, 0.4, 1.0, False),
        (KNEELING, 0, 1.1, True),
        (KNEELING, 0, 1.5, False),
        (PRONE, 0.7, 0.2, True),
        (PRONE, 0, 0.7, False),
    ],
)
def test_a_level_shot_with_no_target_hits_the_person_it_passes_through(harness, aimed_by, posture, east, up, is_hit):
    blue = harness.add_node()
    red = harness.add_node()
    tank = harness.spawn(blue)
    person = harness.spawn(red, north=40, type=SOLDIER, appearance=posture, heading_deg=90)
    harness.run(0.1)
    muzzle = harness.to_ecef(0, east, up)
    aim_point = harness.to_ecef(300, east, up)
    aim = {aimed_by: aim_point - muzzle if aimed_by == "direction_ecef" else aim_point}
    blue.frame.emit(Shoot(tank, BULLET, muzzle_ecef_m=muzzle, **aim))
    harness.run(1.0)
    (burst,) = harness.get_sent_pdus(DetonationPdu)
    assert (burst.target_id == person.id) == is_hit
    assert (damage_of(person) > 0) == is_hit
    if is_hit:
        assert burst.location_on_target_m == pytest.approx((east, 0, -up), abs=0.03)


def test_a_peers_impact_with_no_target_harms_the_person_it_is_in(harness):
    node = harness.add_node()
    people = [harness.spawn(node, north=north, type=SOLDIER) for north in (0, 1)]
    harness.send_pdus(build_detonation(location=harness.to_ecef(up=1.4), munition=BULLET))
    harness.run(0.1)
    assert list(map(damage_of, people)) == [Damage.MODERATE, Damage.NONE]


def test_a_volley_of_every_kind_ends_as_its_rounds_would_alone(harness):
    def fire_volley(harness, order_indices):
        blue = harness.add_node()
        red = harness.add_node()
        tank = harness.spawn(blue, up=2)
        direction = harness.to_ecef(1, 0, 0.001) - harness.to_ecef()
        near = harness.spawn(blue, east=500, speed_mps=9)
        far = harness.spawn(red, north=400, heading_deg=90, speed_mps=2)
        for target in (near, far):
            target.add(Damageable(False))
        harness.run(0.1)
        orders = [
            *({"munition": munition, "target": target.id} for munition in (SABOT, MISSILE) for target in (far, near)),
            *({"munition": munition, "direction_ecef": direction} for munition in (SHELL, BULLET)),
            {"munition": SHELL, "target": far.id, "result": DetonationResult.NEAR_ENTITY, "flight_s": 1},
            {"munition": BULLET, "impact_ecef_m": harness.to_ecef(-300)},
        ]
        for number in order_indices:
            blue.frame.emit(Shoot(tank, **orders[number], quantity=number))
        harness.run(2.2, dt=0.1)
        detonations = sorted(harness.get_sent_pdus(DetonationPdu), key=lambda pdu: pdu.descriptor.quantity)
        return [[pdu.result, *pdu.target_id, *pdu.location_ecef_m, *pdu.location_on_target_m] for pdu in detonations]

    individual_results = [fire_volley(type(harness)(), [number])[0] for number in range(8)]
    assert np.array(fire_volley(harness, range(8))) == pytest.approx(np.array(individual_results), abs=1e-3)


def test_hits_in_one_frame_accumulate_and_the_kill_is_attributed(harness):
    node = harness.add_node()
    target = harness.spawn(node)
    harness.send_pdus(
        *(build_detonation(target, number=number, firing_id=EntityId(9, 9, number)) for number in (1, 2, 3))
    )
    harness.run(0.1)
    assert [(event.before, event.damage, event.by.number) for event in harness.get_events(node, Damaged)] == [
        (0, 2, 1),
        (2, 3, 2),
    ]


@pytest.mark.parametrize("guided", [False, True])
@pytest.mark.parametrize(("result", "harmed"), [(1, True), (2, True), (3, False), (6, False)])
def test_the_caller_can_decide_the_outcome_and_its_time(harness, guided, result, harmed):
    node = harness.add_node()
    tank = harness.spawn(node)
    target = harness.spawn(node, north=2000, speed_mps=10, heading_deg=90)
    node.frame.emit(Shoot(tank, SHELL, target=target, result=result, flight_s=3, guided=guided))
    harness.run(4)
    ((burst_at, burst),) = harness.get_timed_pdus(DetonationPdu)
    assert burst_at == pytest.approx(3.05, abs=0.06)
    assert burst.result == result
    assert (damage_of(target) > 0) == harmed


def test_a_gun_does_not_reload_while_it_is_frozen(harness):
    controls = Controls()
    controls.trigger = True
    tank = harness.spawn(harness.add_node(), components=(controls, Gun(interval_s=2)))
    for appearance, seconds, shot_count in ((0, 0.5, 1), (1 << 21, 3, 1), (0, 1, 1), (0, 1, 2)):
        tank[EntityInfo].set(appearance=appearance)
        harness.run(seconds)
        assert len(harness.get_sent_pdus(FirePdu)) == shot_count


def test_the_trigger_fires_along_the_nose(harness):
    blue = harness.add_node()
    red = harness.add_node()
    controls = Controls(throttle=0.7)
    harness.spawn(blue, up=1000, speed_mps=50, components=(Properties.load(), controls))
    target = harness.spawn(red, north=400, up=1026, type=JET)
    harness.run(0.1)
    assert not harness.get_sent_pdus(FirePdu)
    controls.trigger = True
    harness.run(0.5, dt=0.025)
    controls.trigger = False
    harness.run(4)
    assert len(harness.get_sent_pdus(FirePdu)) == len(harness.get_sent_pdus(DetonationPdu)) == 4
    assert damage_of(target) > Damage.NONE


def test_a_destroyed_aircraft_comes_down_and_flies_again_when_restored(harness):
    node = harness.add_node()
    cessna = Properties.load()
    plane = harness.spawn(node, up=300, speed_mps=50, components=(cessna, Controls(throttle=1)))
    set_damage(node.world, plane, Damage.DESTROYED)
    harness.run(30, dt=0.25)
    assert plane[FlightData].on_ground
    set_damage(node.world, plane, Damage.NONE)
    harness.run(0.1)
    assert plane[Properties] == cessna
    assert plane[EntityInfo].appearance == 0


TYPES = st.builds(EntityType, *(st.integers(0, 9),) * 7)


@given(TYPES, TYPES, st.tuples(*(st.floats(),) * 3), st.sampled_from([0, 2000, 4000]))
@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
def test_an_impact_that_names_its_target_always_damages_it(
    make_lossy_harness, munition, target_type, location, warhead
):
    harness = make_lossy_harness(0)
    harness.network.loss = 0
    harness.network.jitter_s = 0
    target = harness.spawn(harness.add_node(), type=target_type)
    harness.send_pdus(build_detonation(target, location, descriptor=MunitionDescriptor(munition, warhead)))
    harness.run(0.1)
    assert damage_of(target) > Damage.NONE


def test_a_duplicate_does_no_more_damage_and_a_second_round_does(harness):
    target = harness.spawn(harness.add_node())
    harness.send_pdus(build_detonation(target), build_detonation(target))
    harness.run(1)
    harness.send_pdus(build_detonation(target), build_detonation(target, number=2, exercise=2))
    harness.run(1)
    assert damage_of(target) == Damage.MODERATE
    harness.send_pdus(build_detonation(target, number=2))
    harness.run(0.1)
    assert damage_of(target) == Damage.DESTROYED


def test_a_blast_weakens_with_distance(harness):
    node = harness.add_node()
    trucks = [harness.spawn(node, north=north, type="1.1.225.7.19.1.0") for north in (2, 13, 33, 44)]
    harness.send_pdus(build_detonation(location=harness.to_ecef(), result=3))
    harness.run(0.1)
    assert [hit.harm for hit in harness.get_events(node, Hit)] == pytest.approx([1.2, 1.2 * 0.75**2, 1.2 * 0.25**2])
    assert list(map(damage_of, trucks)) == [3, 2, 1, 0]


@pytest.mark.parametrize(
    ("fields", "harmed"),
    [
        ({"result": 6}, False),
        ({"result": 3, "descriptor": MunitionDescriptor(EntityType.parse(SHELL), warhead=2000)}, False),
        ({"result": 5, "descriptor": ExplosionDescriptor(force_kg_tnt=100)}, True),
        ({"result": 5, "descriptor": ExplosionDescriptor(force_kg_tnt=math.nan)}, False),
    ],
)
def test_duds_and_smoke_are_harmless_and_explosions_are_not(harness, fields, harmed):
    target = harness.spawn(harness.add_node(), north=10)
    harness.send_pdus(build_detonation(location=harness.to_ecef(), **fields))
    harness.run(0.1)
    assert (damage_of(target) > 0) == harmed


def test_an_entity_that_is_not_damageable_still_gets_a_hit_event(harness):
    node = harness.add_node()
    target = harness.spawn(node, components=[Damageable(False)])
    harness.send_pdus(build_detonation(target))
    harness.run(0.1)
    assert [(hit.entity, hit.direct) for hit in harness.get_events(node, Hit)] == [(target, True)]
    assert damage_of(target) == Damage.NONE


def test_an_echo_of_a_local_shot_is_not_emitted_again(harness):
    node = harness.add_node()
    tank = harness.spawn(node)
    target = harness.spawn(node, north=100)
    node.frame.emit(Shoot(tank, SABOT, target=target))
    harness.run(0.5)
    harness.send_pdus(*(data for _, data in harness.sent_datagrams))
    harness.run(0.5)
    assert [len(harness.get_events(node, event_type)) for event_type in (Fired, Detonated, Hit)] == [1, 1, 1]


def test_duplicate_and_invalid_pdus_do_not_break_the_pairing_of_detonations_with_fires(harness):
    node = harness.add_node()
    ids = [EntityId(9, 9, number) for number in (1, 2, 3)]
    fires = [FirePdu(event_id=event_id, range_m=event_id.number) for event_id in ids]
    fires[1].velocity_ecef_mps = (math.nan, 0, 0)
    bursts = [DetonationPdu(event_id=event_id) for event_id in reversed(ids)]
    harness.send_pdus(fires[0], *fires, bursts[0], *bursts)
    harness.run(0.1)
    assert [event.pdu.range_m for event in harness.get_events(node, Fired)] == [1, 3]
    assert [event.pdu.event_id.number for event in harness.get_events(node, Detonated)] == [3, 2, 1]
    assert [event.fire and event.fire.range_m for event in harness.get_events(node, Detonated)] == [3, None, 1]
    match harness.get_events(node, Detonated)[0]:
        case Detonated(_, fire):
            assert fire.event_id == ids[2]
    assert node.stats()["rejected"] == {"not_finite": 1}
    assert node.stats()["ignored"]["duplicate"] == 2


def test_rounds_in_flight_end_when_the_node_does(harness):
    node = harness.add_node()
    observer = harness.add_node()
    node.frame.emit(Shoot(harness.spawn(node), MISSILE, impact_ecef_m=harness.to_ecef(5000)))
    harness.run(1)
    node.close()
    observer.step(2)
    assert [event.pdu.result for event in harness.get_events(observer, Detonated)] == [DetonationResult.NONE]
    assert not len(observer.world)


def test_foreign_detonations_are_paired_with_their_fires():
    with Node(
        transport=CaptureTransport(get_data_path("captures/exercises/vrforces-v5-engagement.pcap")), rate=1
    ) as node:
        node.add(Warfare(), critical=True)
        bursts = [event for frame in node.frames() for event in frame.events(Detonated)]
    assert bursts
    assert all(burst.fire.firing_id == burst.pdu.firing_id for burst in bursts)


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ({}, "needs a target"),
        ({"direction_ecef": (0, 0, 0)}, "direction_ecef"),
        ({"impact_ecef_m": (1, math.nan, 0)}, "impact_ecef_m"),
        ({"target": "1:2:3", "quantity": 70_000}, "quantity"),
    ],
)
def test_an_invalid_order_raises_on_construction(harness, order, message):
    with pytest.raises(ValueError, match=message):
        Shoot(harness.spawn(harness.add_node()), SHELL, **order)


def test_only_a_local_entity_can_shoot(harness):
    node = harness.add_node()
    harness.send_pdus(encode(EntityStatePdu(entity_id=EntityId(9, 9, 9))))
    harness.run(0.1)
    with pytest.raises(PermissionError):
        Shoot(node.world["9:9:9"], SHELL, target="1:1:1")


@given(st.lists(TYPES, min_size=1, max_size=30))
@settings(max_examples=30, derandomize=True, deadline=None)
def test_batch_radius_lookup_matches_single_lookup(types):
    table = DamageTable.load_default()
    for batch in (types, types * 101):
        radii_m = table.get_radii_m(np.array([list(entity_type) for entity_type in batch]).T)
        assert radii_m.tolist() == [table.get_target_class(entity_type).radius_m for entity_type in batch]


def test_a_missile_that_is_shot_down_is_a_dud(harness):
    node = harness.add_node()
    tank = harness.spawn(node)
    target = harness.spawn(node, north=3000)
    node.frame.emit(Shoot(tank, MISSILE, target=target))
    harness.run(1)
    harness.send_pdus(build_detonation(node.world[harness.get_sent_pdus(FirePdu)[0].munition_id]))
    harness.run(0.3)
    assert [pdu.result for pdu in harness.get_sent_pdus(DetonationPdu)] == [DetonationResult.NONE]
    assert len(node.world) == 2


@pytest.mark.parametrize(
    ("valid_text", "invalid_text", "message"),
    [
        ('"1.1.*.1"', '"tank"', "types must be up to seven numbers"),
        ("ship = 0.6", "boat = 0.6", "may have armour, vehicle"),
        ("ship = 0.6", "ship = 0", "expected float > 0"),
        ('["*"]', '["1"]', "the last target must have"),
    ],
)
def test_an_error_in_a_damage_table_is_described(tmp_path, valid_text, invalid_text, message):
    path = tmp_path / "mine.toml"
    path.write_text((ROOT / "assets/damage.toml").read_text().replace(valid_text, invalid_text))
    with pytest.raises(ValueError, match=message):
        DamageTable.load(path)
