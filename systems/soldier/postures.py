"""The built-in postures: targets for the waist, feet and rifle, and the inverse kinematics that reach them.

The last axis of every array is the body.
"""

import tomllib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from ... import assets
from ...protocol.arrays import Array, Floats
from ...protocol.body_motion import JOINTS
from ...protocol.spatial import rotations
from ...protocol.spatial.vectors import cross, dot, norm, normalize
from . import skeleton
from .skeleton import get_bone_offset_m, to_quaternion

_SIDES = ("left", "right")
_RIGHT, _AHEAD, _UP = np.eye(3)[..., None]
_OUTWARD = np.array([[-1, 1], [1, 1], [1, 1]])[..., None]  # mirrors x for the left side
_FORE_GRIP_M = np.array([-0.01, 0.24, 0.02])  # the left hand, from the grip
_AIMED_GRIP_M = np.array([0.09, 0.27, -0.19])  # from the eyes
_AIMING_TWIST_RAD = np.radians(-22)
_EMPTY_HANDS_M = np.array([[-0.05, 0.05], [0.06, 0.06], [-0.6, -0.6]])[..., None]  # from the shoulders
_ARM_SWING_AXES = np.outer(skeleton.AHEAD, [2, -2])[..., None]
_FOOT_PHASE_OFFSETS = np.array([[0.0], [0.5]])
_LIMBS = [(side, limb) for limb in ("arm", "leg") for side in _SIDES]
# These three have a row for each of _LIMBS.
_UPPER_M = np.repeat([skeleton.UPPER_ARM_M, skeleton.THIGH_M], 2)[:, None]
_LOWER_M = np.repeat([skeleton.FOREARM_M, skeleton.SHANK_M], 2)[:, None]
_BEND_SIGNS = np.repeat([1, -1], 2)[:, None]
_BONE_ORDER = (  # the order in which `solve_poses` stacks the bones
    *("waist", "back", "left_shoulder", "right_shoulder", "head", "weapon", "left_foot", "right_foot"),
    *(f"{side}_{part}_{limb}" for part in ("upper", "lower") for side, limb in _LIMBS),
)
_BONE_INDEX_BY_JOINT = [_BONE_ORDER.index(joint) for joint in JOINTS]


def _get_bone_pair(point: str) -> Floats:
    return np.column_stack([get_bone_offset_m(f"{side}_{point}") for side in _SIDES])


# Offsets that are rotated in one call: back, head, eyes, aimed grip, fore grip, both shoulders and both hips.
_OFFSETS_M = np.column_stack(
    [
        *(get_bone_offset_m("back"), get_bone_offset_m("head"), get_bone_offset_m("eyes"), _AIMED_GRIP_M, _FORE_GRIP_M),
        *(_get_bone_pair("shoulder") + _get_bone_pair("upper_arm"), _get_bone_pair("upper_leg")),
    ]
)[..., None]
# For each offset, the index of its rotation among the waist, back, head, line of sight and weapon.
_OFFSET_BONES = [0, 1, 2, 3, 4, 1, 1, 0, 0]


class PostureTargets(NamedTuple):
    """The fields of `assets/soldier/postures.toml`, which describes them. A left-right pair has shape (3, 2, n)."""

    waist_m: Floats
    waist_deg: Floats
    back_deg: Floats
    ankles_m: Floats
    feet_deg: Floats
    knees_towards: Floats
    elbows_towards: Floats
    grip_m: Floats
    rifle_deg: Floats
    stride_m: Floats
    duty: Floats
    swing_m: Floats
    reach: Floats
    bob_m: Floats
    sway_deg: Floats

    @classmethod
    def from_vectors(cls, vectors: Sequence[Floats]) -> "PostureTargets":
        """Unpack a posture vector, or a blend of posture vectors, for each body."""
        table = np.array(vectors).T
        return cls(*(table[span].reshape(*shape, len(vectors)) for span, shape in _get_vector_layout().values()))


class PostureModifiers(NamedTuple):
    """The animation parameters that are applied on top of a posture."""

    cycle: float = 0.0  # the phase of the gait cycle, from 0 to 1
    course_rad: float = 0.0  # of the steps, clockwise from ahead
    aim: float = 0.0  # from 0, with the rifle carried, to 1, with it at the shoulder
    elevation_rad: float = 0.0  # of the line of sight
    roll_rad: float = 0.0  # of the whole body, about the forward axis
    armed: float = 1.0  # from 0, with empty hands, to 1, with both hands on the rifle


class SolvedPoses(NamedTuple):
    """Poses that face ahead, with positions measured from the ground under the waist."""

    joint_rotations: Array
    waist_m: Array
    weapon_m: Array


@cache
def _load_postures() -> dict[str, dict[str, Floats]]:
    """Return each posture's targets. A target that a posture omits is inherited from "standing"."""
    tables = tomllib.loads((files(assets) / "soldier" / "postures.toml").read_text(encoding="utf-8"))
    postures = {}
    for name, table in tables.items():
        targets = tables["standing"] | table
        postures[name] = {key: np.array(targets[key], np.float64).T for key in PostureTargets._fields}
    return postures


@cache
def _get_vector_layout() -> dict[str, tuple[slice, tuple[int, ...]]]:
    """Return each target's slice of a posture vector, and its shape."""
    layout = {}
    offset = 0
    for key, values in _load_postures()["standing"].items():
        layout[key] = (slice(offset, offset + values.size), values.shape)
        offset += values.size
    return layout


@cache
def get_posture_vector(name: str) -> Floats:
    """Return the targets of the posture `name` as one flat vector, so that postures can be blended linearly."""
    return np.concatenate(list(_load_postures()[name].values()), axis=None)


def get_posture_target(vector: Floats, name: str) -> Floats:
    """Return the flattened values of the `PostureTargets` field `name` in the posture `vector`."""
    span, _ = _get_vector_layout()[name]
    return vector[span]


def solve_poses(postures: Sequence[Floats], modifiers: Sequence[PostureModifiers]) -> SolvedPoses:
    """Return the pose of each body, from its posture vector and its modifiers."""
    targets = PostureTargets.from_vectors(postures)
    cycle, course_rad, aim, elevation_rad, roll_rad, armed = np.array(modifiers, np.float64).T

    # The trunk, head, rifle and feet have their angles set directly.
    phase_rad = 2 * np.pi * (cycle - targets.duty / 2)
    bob_m = _UP * (targets.bob_m * np.cos(2 * phase_rad))
    sway_rad = np.radians(targets.sway_deg) * np.sin(phase_rad)
    waist_m = targets.waist_m + bob_m
    hips_rad = np.radians(targets.waist_deg)
    upright = np.maximum(0.0, np.cos(hips_rad[0]))
    back_rad = np.radians(targets.back_deg) + aim * upright * (_RIGHT * elevation_rad / 2 + _UP * _AIMING_TWIST_RAD)
    # The head looks ahead, but no further from the line of the back than a neck allows.
    back_pitch_rad = hips_rad[0] + back_rad[0]
    head_rad = _RIGHT * np.where(back_pitch_rad > -1.3, elevation_rad, back_pitch_rad + 0.3)
    ankles_m, feet_rad = _compute_feet(targets, cycle, course_rad)
    angles_rad = [
        hips_rad,
        hips_rad + _UP * sway_rad,
        back_rad,
        head_rad,
        _RIGHT * elevation_rad,
        np.radians(targets.rifle_deg),
        _AHEAD * roll_rad,
        feet_rad[:, 0],
        feet_rad[:, 1],
    ]
    quaternions = to_quaternion(_stack_arrays(angles_rad)).swapaxes(0, 1)
    hips, waist, back_bend, head, line_of_sight, carried_weapon, roll, *feet = quaternions
    back = rotations.compose(hips, back_bend)
    weapon = skeleton.blend_rotations(carried_weapon, line_of_sight, aim)

    # The arms and legs reach for the rifle and the ankles.
    offset_rotations = _stack_arrays([waist, back, head, line_of_sight, weapon])[:, _OFFSET_BONES]
    offsets_m = rotations.rotate(offset_rotations, _OFFSETS_M)
    aimed_grip_m = waist_m + offsets_m[:, :4].sum(axis=1)
    grip_m = targets.grip_m + bob_m
    grip_m += aim * (aimed_grip_m - grip_m)
    fore_grip_m = grip_m + offsets_m[:, 4]
    shoulders_m = (waist_m + offsets_m[:, 0])[:, None] + offsets_m[:, 5:7]
    hips_m = waist_m[:, None] + offsets_m[:, 7:]
    arm_spans_m = _stack_arrays([fore_grip_m, grip_m]) - shoulders_m
    arm_spans_m += (1 - armed) * upright * (_EMPTY_HANDS_M + _ARM_SWING_AXES * sway_rad - arm_spans_m)
    limbs = _solve_two_bone_ik(
        np.hstack([arm_spans_m, ankles_m - hips_m]), np.hstack([targets.elbows_towards, targets.knees_towards])
    )

    attitudes = np.hstack([_stack_arrays([waist, back, back, back, head, weapon, *feet]), limbs])
    joint_rotations = skeleton.to_local_rotations(attitudes[:, _BONE_INDEX_BY_JOINT])
    if roll_rad.any():
        joint_rotations[:, skeleton.ROOTS] = rotations.compose(roll, joint_rotations[:, skeleton.ROOTS])
        grip_m = waist_m + rotations.rotate(roll, grip_m - waist_m)
    return SolvedPoses(joint_rotations, waist_m, grip_m)


def _stack_arrays(arrays: Sequence[Floats]) -> Floats:
    """Stack `arrays` along a new second axis, since one operation on all of them costs little more than on one."""
    return np.array(arrays).swapaxes(0, 1)


def _compute_feet(targets: PostureTargets, cycle: Floats, course_rad: Floats) -> tuple[Floats, Floats]:
    """Return the ankle positions and foot angles. A foot on the ground moves backwards at the body's speed."""
    foot_phase = (cycle + _FOOT_PHASE_OFFSETS) % 1
    duty = targets.duty
    swing_fraction = np.maximum(foot_phase - duty, 0) / (1 - duty)
    # From 1 at the front of the stride to -1 at the back.
    stride_position = np.where(foot_phase < duty, 1 - 2 * foot_phase / duty, -np.cos(np.pi * swing_fraction))
    stride_position *= targets.reach
    # Sideways steps are halved, so that the feet never cross.
    direction = _RIGHT * (np.sin(course_rad) / 2) + _AHEAD * np.cos(course_rad)
    ankles_m = targets.ankles_m + direction[:, None] * (stride_position * (targets.stride_m * duty / 2))
    ankles_m += targets.swing_m[:, None] * _OUTWARD * np.sin(np.pi * swing_fraction**0.75)
    heel_lift = np.maximum(-stride_position * direction[1], 0) ** 2 * (targets.swing_m[2] > 0.05)
    ankles_m[2] += 0.08 * heel_lift
    feet_rad = np.radians(targets.feet_deg)
    feet_rad[0] -= 0.55 * heel_lift + 2 * targets.swing_m[2] * np.sin(np.pi * swing_fraction) * (1 - swing_fraction)
    return ankles_m, feet_rad


def _solve_two_bone_ik(span_m: Floats, pole_vector: Floats) -> Floats:
    """Return the attitudes of the four upper bones and then the four lower ones, by two-bone inverse kinematics.

    Each limb ends as near as it can to `span_m` from its root, with its elbow or knee towards `pole_vector`.
    """
    direction = normalize(span_m)
    distance_m = norm(span_m).clip(0.1, 0.999 * (_UPPER_M + _LOWER_M))
    bend_direction = normalize(pole_vector - direction * dot(pole_vector, direction))
    along_m = (distance_m**2 + _UPPER_M**2 - _LOWER_M**2) / (2 * distance_m)
    hinge_m = direction * along_m + bend_direction * np.sqrt(_UPPER_M**2 - along_m**2)
    hinge_axis = _BEND_SIGNS * cross(bend_direction, direction)
    bone_up_axes = np.hstack([-hinge_m, hinge_m - direction * distance_m])
    return skeleton.make_rotation_from_axes(np.hstack([hinge_axis, hinge_axis]), bone_up_axes)
