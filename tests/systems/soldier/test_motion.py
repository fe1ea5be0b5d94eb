"""Motion in Data PDUs: their encoding, their send rate, and how a receiver rebuilds skeletons."""

import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disworld.components import EntityInfo, State
from disworld.components.soldier import BodyPose, Gait, MotionLink, Soldier
from disworld.protocol import DataPdu, EntityStatePdu
from disworld.protocol.body_motion import ANGLES
from disworld.protocol.spatial import ecef_to_ned
from disworld.systems.soldier import Skeletons, skeleton
from support.nodes import ORIGIN_ECEF_M, NodeHarness, build_entity_state, pack_header
from support.prerequisites import require_module
from support.tshark import run_dissector

STANDING = 1 << 16
WALKING = 2 << 16
PRONE = 5 << 16
# At latitude and longitude 0, where up is x. The constants are 1000 units a radian, and 100 a metre.
FOREIGN_DATUMS = {
    **{80100 + 10 * index: 0 for index in range(31)},
    80100: 6_378_137,
    80130: 6_378_137,
    80160: 1000 << 16 | 100,
    80170: 1,
    **dict.fromkeys((80380, 80390), 0x8000_8000),
    80400: 0x8000_8000 + 98,
}


def build_data_pdu(datums, **header_fields):
    body = struct.pack(">6H4I", 1, 2, 3, 0, 0, 0, 0, 0, len(datums), 0)
    body += b"".join(struct.pack(">II", *datum) for datum in datums.items())
    return pack_header(20, 12 + len(body), **header_fields) + body


def build_life_form_state(appearance=STANDING, **fields):
    pdu = build_entity_state(appearance=appearance, angles=(0, -np.pi / 2, 0), **fields)
    return pdu[:20] + b"\3" + pdu[21:]


def create_receiver():
    harness = NodeHarness()
    return harness, harness.node.add(Skeletons())


def get_rebuilt_angles_rad(skeletons, joint):
    return skeleton.to_angles(skeletons.rebuild().skeleton.get_attitude(joint))[:, 0]


def test_tshark_finds_each_angle_where_the_table_has_it(make_harness):
    pose = BodyPose.of(back=(1, 2, 3), left_lower_leg=-90, head=(10, 20, 30), right_lower_arm=45, waist=(4, 5, 6))
    datagrams = make_harness(Soldier(pose), lat_deg=0, lon_deg=0).run(0).take_datagrams()
    (datagram,) = [datagram for datagram in datagrams if datagram[2] == 20]
    (dissected,) = run_dissector([datagram])
    assert len(datagram) == 288 and not dissected.is_malformed
    assert dissected.get_values("dis.datum_id") == [str(number) for number in range(80100, 80401, 10)]
    values = [int(value.replace(":", ""), 16) for value in dissected.get_values("dis.fixed_datum_value")]
    datums = dict(zip(range(80100, 80401, 10), values, strict=True))
    assert (datums[80100], datums[80160], datums[80170]) == (6_378_138, 10430 << 16 | 1000, 1 | 2 << 8)
    assert datums[80400] == 0x8000_8000 - 20  # the waist is 0.98 m up
    for number, degrees in {80180: (1, 2), 80210: (270, 0), 80270: (20, 30), 80340: (0, 45), 80370: (5, 6)}.items():
        assert np.degrees(np.array(divmod(datums[number], 1 << 16)) / 10430) == pytest.approx(degrees, abs=0.003)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.floats(-89, 89), st.floats(-180, 180))
def test_with_no_threshold_every_angle_and_position_is_received(make_harness, seed, lat, lon):
    rng = np.random.default_rng(seed)
    harness = make_harness(MotionLink(threshold_deg=0), lat_deg=lat, lon_deg=lon).run(0)
    angles = rng.uniform(-7, 7, len(ANGLES))
    for offset_deg in (0, 0.03):
        harness.soldier.pose = BodyPose(angles + np.radians(offset_deg), [0.3, 0.4, 0.9], [40, -2, 0.1])
        received = harness.run(0).skeletons.reported(harness.remote)
        assert np.abs((np.degrees(received.angles_rad - angles) - offset_deg + 180) % 360 - 180).max() < 0.004
    assert ecef_to_ned(received.waist_ecef_m, lat, lon) == pytest.approx([0.4, 0.3, -0.9], abs=0.002)
    assert ecef_to_ned(received.weapon_ecef_m, lat, lon) == pytest.approx([-2, 40, -0.1], abs=0.002)


def test_a_stationary_soldier_sends_only_heartbeats_and_keeps_the_pose(make_harness):
    gait = Gait(ahead_mps=1.5)
    harness = make_harness(gait, MotionLink(threshold_deg=0), rate=10).run(0.5)
    gait.ahead_mps = 0
    gait.stance = "kneeling"
    harness.run(3).take_datagrams()
    assert [datagram[2] for datagram in harness.run(10).take_datagrams()] == [1, 1]
    assert harness.skeletons.rebuild().from_motion.tolist() == [True]


@pytest.mark.parametrize(("rate_hz", "count"), [(30, 45), (7, 11), (1, 2)])
def test_the_send_rate_is_limited(make_harness, rate_hz, count):
    harness = make_harness(MotionLink(rate_hz), rate=60)
    harness.run(1.5, lambda now: setattr(harness.soldier, "pose", BodyPose.of(head=(0, 0, 60 * now))))
    assert len(harness.get_sent_pdus(DataPdu)) == count


def test_small_changes_add_up_to_the_threshold(make_harness):
    harness = make_harness(MotionLink(threshold_deg=4.9))
    harness.run(1, lambda now: setattr(harness.soldier, "pose", BodyPose.of(head=(0, 0, 30 * now))))
    assert len(harness.get_sent_pdus(DataPdu)) == 6


def test_a_pose_set_in_a_loop_over_frames_is_sent_in_that_frame(make_harness):
    harness = make_harness().run(0.2)
    for _ in harness.node.frames(0.001):
        harness.soldier.pose = BodyPose.of(head=(20, 0, 0))
    assert harness.get_sent_pdus(DataPdu)[-1].fixed_datums[16].value & 0xFFFF == round(np.radians(20) * 10430)


def test_the_transmit_list_shortens_the_pdu_and_the_state_moves_the_legs(make_harness):
    harness = make_harness(Gait(ahead_mps=1.5), MotionLink(parts=("upper",))).run(0.5)
    assert {len(datagram) for datagram in harness.take_datagrams() if datagram[2] == 20} == {288 - 6 * 8}
    missing = np.isnan(harness.skeletons.reported(harness.remote).angles_rad)
    assert missing.tolist() == ["leg" in joint or "foot" in joint for joint, _ in ANGLES]
    strides_m = [harness.run(0.1).skeletons.rebuild().skeleton.get_point("left_foot")[1, 0] for _ in range(9)]
    assert np.ptp(strides_m) > 0.5


def test_mirroring_reflects_the_left_side(make_harness):
    pose = BodyPose.of(left_upper_arm=(30, 40, 50), left_lower_arm=60, left_upper_leg=(9, 8, 7), right_lower_arm=5)
    harness = make_harness(Soldier(pose), MotionLink(mirror=True)).run(0.1)
    assert len(harness.get_sent_pdus(DataPdu)[0].fixed_datums) == 25
    body = harness.skeletons.rebuild().skeleton
    for point in ("hand", "toe"):
        assert body.get_point(f"right_{point}")[:, 0] == pytest.approx(
            body.get_point(f"left_{point}")[:, 0] * [-1, 1, 1], abs=1e-3
        )


def test_the_skeleton_agrees_with_scipy():
    rotation = require_module("scipy.spatial.transform").Rotation
    joints = {
        "waist": (10, 20, 130),
        "back": (-30, 5, 15),
        "left_shoulder": (3, 9, -8),
        "left_upper_arm": (120, 40, -70),
    }
    bones = [(0, 0, 0.08), (-0.03, 0, 0.38), (-0.17, 0, 0), (0, 0, -0.3), (0, 0, -0.32)]
    attitude = rotation.identity()
    hand = np.zeros(3)
    for (x, y, z), bone in zip([*joints.values(), (135, 0, 0)], bones, strict=True):
        attitude = attitude * rotation.from_euler("ZXY", (z, x, y), degrees=True)
        hand += attitude.apply(bone)
    joint_rotations = skeleton.to_joint_rotations(BodyPose.of(**joints, left_lower_arm=135).angles_rad)
    assert skeleton.build_skeleton(joint_rotations).get_point("left_hand") == pytest.approx(hand)
    round_tripped = skeleton.to_joint_rotations(skeleton.to_joint_angles(joint_rotations))
    assert skeleton.build_skeleton(round_tripped).get_point("left_hand") == pytest.approx(hand)


def test_another_senders_constants_and_order_are_honoured():
    harness, skeletons = create_receiver()
    harness.step(
        0, build_life_form_state(), build_data_pdu({80000: 0} | dict(reversed((FOREIGN_DATUMS | {80270: 500}).items())))
    )
    assert get_rebuilt_angles_rad(skeletons, "head") == pytest.approx([0, 0, 0.5], abs=1e-6)
    assert skeletons.rebuild().point_ecef_m("left_toe")[:, 0] - ORIGIN_ECEF_M == pytest.approx(
        [0, -0.1, 0.17], abs=1e-4
    )


def test_a_slow_sender_is_interpolated_along_the_shorter_arc():
    harness, skeletons = create_receiver()
    for second, yaw in enumerate((3000, 3000, 3000, 3284)):
        harness.step(second - 0.01)
        harness.step(
            second, build_life_form_state(stamp_s=second), build_data_pdu(FOREIGN_DATUMS | {80370: yaw}, stamp_s=second)
        )
    harness.step(3.24)
    assert get_rebuilt_angles_rad(skeletons, "waist")[2] == pytest.approx(3.071, abs=0.001)


def test_an_out_of_order_pose_is_dropped():
    harness, skeletons = create_receiver()
    harness.step(
        0,
        build_life_form_state(),
        build_data_pdu(FOREIGN_DATUMS | {80270: 300}, stamp_s=5.03),
        build_data_pdu(FOREIGN_DATUMS | {80270: 200}, stamp_s=5),
    )
    harness.step(0.1, build_data_pdu(FOREIGN_DATUMS | {80270: 100}, stamp_s=4.97))
    harness.step(0.2)
    assert get_rebuilt_angles_rad(skeletons, "head")[2] == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("appearance", "eyes_m"), [(STANDING, 1.64), (4 << 16, 1.18), (PRONE, 0.46), (STANDING | 3 << 3, 0.1)]
)
def test_with_no_motion_the_appearance_selects_a_fallback_pose(appearance, eyes_m):
    harness, skeletons = create_receiver()
    harness.step(0, build_life_form_state(appearance), build_entity_state((1, 2, 4)))
    bodies = skeletons.rebuild()
    assert bodies.from_motion.tolist() == [False]
    up, _, north = bodies.point_ecef_m("eyes")[:, 0] - ORIGIN_ECEF_M
    assert up == pytest.approx(eyes_m, abs=0.06) and north > 0


def test_motion_times_out_while_the_entity_moves_and_is_removed_with_it():
    harness, skeletons = create_receiver()
    harness.step(0, build_life_form_state(WALKING, velocity=(0, 0, 1.5)), build_data_pdu(FOREIGN_DATUMS | {80170: 2}))
    entity = harness.world["1:2:3"]
    assert [harness.step(now) and skeletons.rebuild().from_motion[0] for now in (0.3, 1)] == [True, False]
    harness.step(20)
    assert skeletons.reported(entity) is None and not len(skeletons.rebuild().key)


def test_data_that_is_not_motion_changes_nothing():
    harness, skeletons = create_receiver()
    other_datums = [{}, {80100: 5}, FOREIGN_DATUMS | {80160: 0}, dict.fromkeys(range(500), 7)]
    harness.step(0, build_data_pdu(FOREIGN_DATUMS))
    harness.step(1, build_life_form_state(), *map(build_data_pdu, other_datums))
    assert skeletons.reported(harness.world["1:2:3"]) is None
    assert harness.node.stats()["ignored"] == {"motion_of_unknown_entity": 1}


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from(list(FOREIGN_DATUMS)), st.integers(0, 2**32 - 1) | st.just(2**32 - 1)))
def test_any_values_give_a_finite_body_near_the_entity(values):
    harness, skeletons = create_receiver()
    harness.step(0, build_life_form_state(), build_data_pdu(FOREIGN_DATUMS | values))
    assert np.linalg.norm(skeletons.rebuild().point_ecef_m("head")[:, 0] - ORIGIN_ECEF_M) < 10


def test_entity_state_follows_the_waist_with_few_pdus(make_harness):
    harness = make_harness(Gait(ahead_mps=1.5), heading_deg=90).run(4)
    assert ecef_to_ned(harness.entity[State].location_ecef_m, 50, 10) == pytest.approx([0, 5.95, 0], abs=0.01)
    assert harness.remote[State].location_ecef_m == pytest.approx(harness.entity[State].location_ecef_m, abs=0.05)
    assert harness.remote[State].heading_deg == pytest.approx(90, abs=4)
    assert harness.remote[EntityInfo].appearance == WALKING | 2 << 24
    assert len(harness.get_sent_pdus(EntityStatePdu)) <= 4
