"""Loading and playing BVH files. The tests generate one motion in the dialects of several exporters."""

import numpy as np
import pytest

from disworld.components import State
from disworld.protocol.body_motion import ANGLES, Posture
from disworld.systems.soldier import Performance, load_clip, skeleton
from support.bvh import CMU_JOINT_NAMES, build_bvh
from support.prerequisites import require_bvh_reader

JOINT_NAMES_BY_EXPORTER = {
    "Mixamo": tuple(f"mixamorig:{name}" for name in CMU_JOINT_NAMES),
    "Daz": ("hip", "head", "{s}Thigh", "{s}Shin", "{s}Foot", "{s}Shldr", "{s}ForeArm", "{s}Hand"),
    "Biovision": (
        "Hips",
        "Head",
        *("{Side}" + name for name in ("Hip", "Knee", "Ankle", "Shoulder", "Elbow", "Wrist")),
    ),
    "Blender": (
        "pelvis",
        "head",
        *(name + ".{s}" for name in ("thigh", "shin", "foot", "upper_arm", "forearm", "hand")),
    ),
}


@pytest.fixture
def load_bvh_text(tmp_path):
    def load_text(text, encoding="utf-8", **options):
        path = tmp_path / "take.bvh"
        path.write_bytes(text.encode(encoding))
        require_bvh_reader()
        return load_clip(path, **options)

    return load_text


@pytest.mark.parametrize(
    "text",
    [
        build_bvh(),
        *(build_bvh(names) for names in JOINT_NAMES_BY_EXPORTER.values()),
        build_bvh(unit=0.0564),
        build_bvh(unit=1, up="z"),
        build_bvh(placed=True),
        "\ufeff" + build_bvh().replace("\n", " \r\n").replace(" ", "\t").replace("Frame\t", "Frame ") + "\r\n",
        build_bvh().replace("JOINT Head", "JOINT Tête:Head").strip(),
    ],
    ids=["CMU", *JOINT_NAMES_BY_EXPORTER, "CMU's unit", "metres, z up", "six channels", "Windows", "accents"],
)
def test_every_dialect_gives_the_same_pose(load_bvh_text, text):
    clip = load_bvh_text(text)
    pose = clip.sample_pose(1.25)
    angles = dict(zip(ANGLES, np.degrees(pose.angles_rad), strict=True))
    expected = {"left_upper_leg": 19.9, "right_upper_leg": -19.9, "left_lower_leg": -10, "right_lower_arm": 90}
    assert [angles[joint, "x"] for joint in expected] == pytest.approx(list(expected.values()), abs=0.1)
    assert pose.waist_m == pytest.approx([0, 1.5, 0.98], abs=0.02)
    body = skeleton.build_skeleton(skeleton.to_joint_rotations(pose.angles_rad))
    assert body.get_point("left_hand") == pytest.approx([-0.2, 0, -0.16], abs=0.01)
    assert body.get_point("muzzle") == pytest.approx([0.2, 1.02, 0.23], abs=0.01)


def test_an_initial_t_pose_frame_is_dropped(load_bvh_text):
    assert load_bvh_text(build_bvh(t_pose=True)).duration_s == pytest.approx(59 / 30, abs=1e-4)


@pytest.mark.parametrize(("speed_mps", "posture"), [(1.2, Posture.WALKING), (3.5, Posture.RUNNING)])
def test_a_clip_is_recognised_and_repeats_from_where_it_ended(make_harness, load_bvh_text, speed_mps, posture):
    harness = make_harness(Performance(load_bvh_text(build_bvh(speed_mps=speed_mps))), heading_deg=180, rate=10).run(
        5.1
    )
    assert set(harness.postures[1:]) == {posture}
    assert (50 - harness.entity[State].lat_deg) * 111_229 == pytest.approx(5 * speed_mps, abs=0.02)


def test_a_jump_is_recognised(make_harness, load_bvh_text):
    performance = Performance(load_bvh_text(build_bvh(speed_mps=0, hop_m=0.3)), loop=False)
    harness = make_harness(performance).run(2.1)
    assert [harness.postures[frame] for frame in (20, 30, 40)] == [Posture.STANDING, Posture.JUMPING, Posture.STANDING]
    assert performance.finished


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "not a BVH file"),
        (build_bvh()[:900], "not a BVH file"),
        (build_bvh()[:900] + "\nFrame Time: 1", "take.bvh"),
        (build_bvh()[:-40], r"line \d+ has \d+ values, and needs 45"),
        (build_bvh().replace("Frames: 61", "Frames: 99"), "61 frames of motion, but its header declares 99"),
        (build_bvh().replace("Frame Time: 0.0333333", "Frame Time: 0"), "Frame Time"),
        (build_bvh().replace("93.000000", "93,0"), r"line \d+: .*93,0"),
        (build_bvh().replace("93.000000", "nan"), "finite"),
        (build_bvh().replace("Xposition", "Xscale"), "Xscale"),
        (build_bvh().replace("LeftFoot", "Paw"), "left foot; its joints are Hips, Head"),
    ],
    ids=range(10),
)
def test_an_invalid_file_raises_a_descriptive_error(load_bvh_text, text, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        load_bvh_text(text)


def test_the_up_axis_can_be_given(load_bvh_text):
    assert load_bvh_text(build_bvh(), up="z").waist_m[2, 0] < 0.5
    with pytest.raises(ValueError, match="up axis"):
        load_bvh_text(build_bvh(), up="w")
