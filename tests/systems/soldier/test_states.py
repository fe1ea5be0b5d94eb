"""Posture recognition, capture-area zones and rifle fire."""

from itertools import groupby

import numpy as np
import pytest

from disworld.components import EntityInfo, State
from disworld.components.exercise import Damage, damage_of, set_damage
from disworld.components.soldier import RIFLEMAN, BodyPose, Gait, MotionLink, Soldier
from disworld.protocol import DataPdu, DetonationPdu, FirePdu, Pdu, siso
from disworld.protocol.body_motion import Posture, WeaponStatus
from disworld.protocol.spatial import ecef_to_ned, ned_to_ecef


def get_position_ned_m(harness):
    return ecef_to_ned(harness.entity[State].location_ecef_m, 50, 10)


def describe_appearance(harness):
    return siso.describe_bits(siso.appearance_fields(RIFLEMAN), harness.remote[EntityInfo].appearance)


@pytest.mark.parametrize(
    ("gait_fields", "posture", "label"),
    [
        ({}, Posture.STANDING, "Upright, Standing Still"),
        ({"ahead_mps": 1.5}, Posture.WALKING, "Upright, Walking"),
        ({"ahead_mps": 3}, Posture.RUNNING, "Upright, Running"),
        ({"stance": "kneeling"}, Posture.KNEELING, "Kneeling"),
        ({"stance": "prone"}, Posture.PRONE, "Prone"),
        ({"stance": "prone", "ahead_mps": 1.5}, Posture.CRAWLING, "Crawling"),
        ({"stance": "prone", "right_mps": 1}, Posture.ROLLING, "Prone"),
    ],
)
def test_each_state_is_recognised_steadily_and_sent(make_harness, gait_fields, posture, label):
    harness = make_harness(Gait(**gait_fields), rate=20).run(1.6)
    assert set(harness.postures[8:]) == {posture}
    assert describe_appearance(harness) == {"lifeformposture": label, "weaponimplement1": "Deployed/Active"}
    assert harness.skeletons.reported(harness.remote).posture == posture


def test_batched_soldiers_move_as_each_does_alone(make_harness):
    def iter_component_sets():
        yield Gait(ahead_mps=3, turn_dps=30, aiming=True), MotionLink(mirror=True)
        yield Gait(stance="prone", right_mps=1), MotionLink(rate_hz=5)
        yield Gait(ahead_mps=1, armed=False), MotionLink(parts=("arms",))
        yield (Soldier(BodyPose.of((1.3, 0.4, 0.9)), zones=True),)

    def get_state_vector(harness, entity):
        motion = harness.skeletons.reported(harness.observer.world[entity.id])
        return np.hstack([*motion, entity[State].location_ecef_m, entity[EntityInfo].appearance])

    group_harness = make_harness(rate=10).run(0.1)
    group_entities = [
        group_harness.node.spawn(Soldier(), *components, lat_deg=index, heading_deg=70 * index)
        for index, components in enumerate(iter_component_sets())
    ]
    group_harness.entity.remove()  # this moves the last of them to another row
    group_harness.run(0.8)
    for index, components in enumerate(iter_component_sets()):
        single_harness = make_harness(rate=10)
        single_harness.entity.remove()
        single_harness.run(0.1)
        entity = single_harness.node.spawn(Soldier(), *components, lat_deg=index, heading_deg=70 * index)
        assert get_state_vector(group_harness, group_entities[index]) == pytest.approx(
            get_state_vector(single_harness.run(0.8), entity), abs=1e-6, nan_ok=True
        )


def test_a_jump_lasts_about_its_flight(make_harness):
    gait = Gait()
    harness = make_harness(gait).run(0.1)
    gait.jump = True
    assert describe_appearance(harness.run(0.3))["lifeformposture"] == "Jumping"
    runs = [(posture, len(list(frames))) for posture, frames in groupby(harness.run(0.7).postures)]
    assert [posture for posture, _ in runs] == [Posture.STANDING, Posture.JUMPING, Posture.STANDING]
    assert 0.35 < runs[1][1] / 30 <= 2 * 2.6 / 9.8


def test_noise_about_a_threshold_changes_the_state_once(make_harness):
    harness = make_harness()
    rng = np.random.default_rng(0)

    def set_crouching_pose(now):
        height_m = max(0.66, 0.98 - now) + rng.uniform(-0.02, 0.02)
        harness.soldier.pose = BodyPose.of((0, 0, height_m), left_lower_leg=-90, right_lower_leg=-90)

    assert [posture for posture, _ in groupby(harness.run(2, set_crouching_pose).postures)] == [
        Posture.STANDING,
        Posture.KNEELING,
    ]


def test_walking_on_the_spot_is_walking(make_harness):
    harness = make_harness()

    def set_stepping_pose(now):
        swing = 22 * np.sin(2 * np.pi * now)
        harness.soldier.pose = BodyPose.of(left_upper_leg=(swing, 0, 0), right_upper_leg=(-swing, 0, 0))

    assert set(harness.run(1.5, set_stepping_pose).postures[2:]) == {Posture.WALKING}


@pytest.mark.parametrize(("bob_m", "posture"), [(0.02, Posture.RUNNING), (-0.06, Posture.WALKING)])
def test_a_jogger_is_highest_with_the_feet_apart_and_a_walker_lowest_however_bouncy(make_harness, bob_m, posture):
    harness = make_harness()

    def set_striding_pose(now):
        swing = 22 * np.sin(2.6 * np.pi * now)
        height_m = 0.9 - bob_m * np.cos(5.2 * np.pi * now)
        legs = {"left_upper_leg": (swing, 0, 0), "right_upper_leg": (-swing, 0, 0)}
        harness.soldier.pose = BodyPose.of((0, 1.5 * now, height_m), **legs)

    assert set(harness.run(1, set_striding_pose).postures[4:]) == {posture}


@pytest.mark.parametrize(("hop_m", "jumped"), [(0.06, True), (0, False)])
def test_a_small_hop_is_a_jump_but_a_floor_offset_is_not(make_harness, hop_m, jumped):
    def set_hopping_pose(now):
        height_m = max(0.85, 0.98 + hop_m - 4.9 * (now - 0.4) ** 2) if hop_m else 1.03
        harness.soldier.pose = BodyPose.of((0, 0, height_m))

    harness = make_harness()
    assert (Posture.JUMPING in harness.run(0.8, set_hopping_pose).postures) == jumped


@pytest.mark.parametrize(
    ("radius_m", "speed_mps", "posture"),
    [(1.2, 0, Posture.STANDING), (1.24, 1.5, Posture.WALKING), (1.5, 1.5, Posture.WALKING), (1.55, 3, Posture.RUNNING)],
)
def test_zones_force_a_speed_away_from_the_centre(make_harness, radius_m, speed_mps, posture):
    pose = BodyPose.of((0.6 * radius_m, 0.8 * radius_m, 0.98))
    harness = make_harness(Soldier(pose, zones=True), heading_deg=90, rate=10).run(1.1)
    assert get_position_ned_m(harness) == pytest.approx([-0.6 * speed_mps, 0.8 * speed_mps, 0], abs=1e-3)
    assert harness.soldier.posture == posture


def test_a_soldier_can_be_frozen_and_relocated(make_harness):
    harness = make_harness(Gait(ahead_mps=1.5), rate=10).run(0.5)
    harness.entity[EntityInfo].appearance |= 1 << 21
    frozen_position_m = get_position_ned_m(harness.run(0.1))
    harness.take_datagrams()
    assert get_position_ned_m(harness.run(0.5)) == pytest.approx(frozen_position_m) and not harness.get_sent_pdus(
        DataPdu
    )
    harness.entity[EntityInfo].appearance &= ~(1 << 21)
    harness.entity[State].set(lat_deg=51)
    assert harness.run(0.5).entity[State].lat_deg == pytest.approx(51, abs=1e-4)
    assert set(harness.postures[1:]) == {Posture.WALKING}


def test_a_shot_goes_from_the_muzzle_along_the_barrel(make_harness):
    pose = BodyPose.of(weapon_m=(0.2, 0, 0.9), weapon=(-10, 0, -90))  # to the right, and down
    harness = make_harness(Soldier(pose, trigger=True, interval_s=9), heading_deg=90).run(0.3)
    fire, detonation = [pdu for pdu in harness.get_sent_pdus(Pdu) if isinstance(pdu, FirePdu | DetonationPdu)]
    axis = np.array([-np.cos(np.radians(10)), 0, np.sin(np.radians(10))])
    muzzle = ecef_to_ned(fire.location_ecef_m, 50, 10)
    assert muzzle == pytest.approx([-0.2, 0, -0.9] + 0.7 * axis + [-0.012, 0, -0.069], abs=0.002)
    assert ecef_to_ned(np.add(fire.location_ecef_m, fire.velocity_ecef_mps), 50, 10) == pytest.approx(
        muzzle + 900 * axis, abs=0.01
    )
    assert ecef_to_ned(detonation.location_ecef_m, 50, 10) == pytest.approx(
        muzzle - axis * muzzle[2] / axis[2], abs=0.05
    )
    assert (
        detonation.event_id == fire.event_id
        and describe_appearance(harness)["weaponimplement1"] == "Firing Position/In Use"
    )
    assert harness.run(0.4).soldier.weapon == WeaponStatus.HELD


@pytest.mark.parametrize(
    ("east_m", "posture", "cover", "hit"),
    [(0, 1, False, True), (0.6, 1, False, False), (0, 5, False, False), (0, 1, True, False)],
    ids=["in line", "beside it", "lying", "behind a tank"],
)
def test_hit_detection_on_a_person_at_100_m(make_harness, east_m, posture, cover, hit):
    harness = make_harness(Gait(firing=True), rate=20)
    target = harness.node.spawn(
        type=RIFLEMAN, appearance=posture << 16, location_ecef_m=ned_to_ecef((100, east_m, 0), 50, 10)
    )
    if cover:
        harness.node.spawn(type="1.1.225.1.1.3.0", location_ecef_m=ned_to_ecef((50, 0, 0), 50, 10))
    assert len(harness.run(0.8).get_sent_pdus(FirePdu)) >= 3
    assert damage_of(target) == (Damage.DESTROYED if hit else Damage.NONE)


def test_a_dropped_rifle_stays_behind_and_cannot_fire(make_harness):
    gait = Gait(armed=False, firing=True, ahead_mps=3)
    harness = make_harness(gait, rate=10).run(1)
    weapon_ecef_m = harness.skeletons.reported(harness.remote).weapon_ecef_m
    gait.armed = True
    assert harness.run(1).skeletons.reported(harness.remote).weapon_ecef_m == pytest.approx(weapon_ecef_m, abs=0.002)
    assert harness.soldier.weapon == WeaponStatus.DROPPED and not harness.get_sent_pdus(FirePdu)
    assert "weaponimplement1" not in describe_appearance(harness)


def test_a_killed_soldier_falls_and_stops(make_harness):
    harness = make_harness(Gait(ahead_mps=3, firing=True), rate=10).run(0.5)
    set_damage(harness.node.world, harness.entity, Damage.DESTROYED)
    position_ned_m = get_position_ned_m(harness)
    assert harness.get_sent_pdus(FirePdu) and not harness.run(2).get_sent_pdus(FirePdu)
    assert (
        get_position_ned_m(harness) == pytest.approx(position_ned_m, abs=1e-3) and harness.entity[State].speed_mps == 0
    )
    assert describe_appearance(harness).items() >= {"health": "Fatal Injury", "lifeformposture": "Prone"}.items()


@pytest.mark.parametrize(
    ("construct", "expected_message"),
    [
        (lambda: BodyPose.of(knee=3), "left_lower_leg"),
        (lambda: BodyPose.of(head=3), "head must be 3"),
        (lambda: BodyPose.of((0, np.nan, 1)), "waist_m"),
        (lambda: MotionLink(rate_hz=31), "1 to 30"),
        (lambda: MotionLink(parts=("tail",)), "tail"),
        (lambda: Gait(stance="flying"), "kneeling"),
    ],
)
def test_invalid_input_raises_a_descriptive_error(construct, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        construct()


@pytest.mark.parametrize(
    "change",
    [{"turn_dps": 30}, {"elevation_deg": 10}, {"aiming": True}, {"armed": False}, {"jump": True}, {"stance": "prone"}],
)
def test_a_pose_at_rest_is_reused_until_the_gait_changes(make_harness, change):
    gait = Gait()
    harness = make_harness(gait).run(0.1)
    rest_pose = harness.soldier.pose
    harness.soldier.pose = BodyPose()
    assert harness.run(0.1).soldier.pose is rest_pose

    for name, value in change.items():
        setattr(gait, name, value)
    pose = harness.run(0.1).soldier.pose
    assert not np.allclose([*pose.angles_rad, *pose.waist_m], [*rest_pose.angles_rad, *rest_pose.waist_m])
