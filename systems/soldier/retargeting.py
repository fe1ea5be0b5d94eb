"""Retargets the motion of a BVH file to the soldier's skeleton, for any joint names, units and up axis.

It uses joint positions rather than joint angles, so the file's rest pose and bone axes do not matter.
"""

import re
from os import PathLike

import numpy as np

from ...protocol.arrays import Array, Floats
from ...protocol.body_motion import JOINTS
from ...protocol.spatial import rotations
from ...protocol.spatial.vectors import cross, dot, norm, normalize
from . import skeleton
from .bvh import BvhJoint, read_bvh
from .clips import Clip
from .skeleton import make_rotation_from_axes

UP_AXES: dict[str, Floats] = dict(zip(("x", "y", "z", "-x", "-y", "-z"), (*np.eye(3), *-np.eye(3)), strict=True))
_SIDES = ("left", "right")
_END_EFFECTOR_NAMES = {"foot": ("foot", "ankle"), "hand": ("hand", "wrist")}
_SIDED_NAME_PATTERN = r"(?:{side}|{side[0]})(?:{names})|(?:{names})(?:{side}|{side[0]})"
# The height of each point that can rest on the floor, when it does.
_THICKNESS_M = {"foot": skeleton.ANKLE_M, "toe": 0.0, "lower_leg": 0.06, "waist": 0.12}
_MIN_UPRIGHT_COSINE = 0.7  # the cosine of the back's angle from vertical
_MIN_BEND_SINE = 0.25  # the sine of the bend above which a knee's or elbow's measured hinge axis is reliable
_MIN_STANDING_HEIGHT_M = 1.15  # of the head above the ankles


def load_clip(path: str | PathLike[str], up: str | None = None) -> Clip:
    """Load the BVH file at `path` as a clip that starts facing ahead, on the file's floor.

    `up` is the file's up axis: x, y, z, -x, -y or -z. By default it is detected from the motion.

    Only the head, hands and feet are found by name, such as `Head`, `LeftHand`, `lWrist`, `hand.L` or `LeftAnkle` with
    any prefix. The scale comes from the length of the legs. Stairs count as a jump, and an opening T-pose is omitted.
    The back is one bone, and the rifle lies along the right forearm.

    Raises:
        ValueError: if `up` is invalid, or the file is malformed, exceeds a limit or lacks a required joint.
        ImportError: if the `bvh` extra is needed and is not installed.
    """
    up_axis = parse_up_axis(up)
    try:
        joints, frame_s = read_bvh(path)
        return _Retargeter(joints).build_clip(frame_s, up_axis)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def parse_up_axis(name: str | None) -> Floats | None:
    """Return the unit vector for `name`, or None if `name` is None. Raise `ValueError` if it is not in `UP_AXES`."""
    if name is None:
        return None
    if name.lower() not in UP_AXES:
        raise ValueError(f"the up axis must be one of {', '.join(UP_AXES)}, not {name!r}")
    return UP_AXES[name.lower()]


def _normalize_joint_name(name: str) -> str:
    """Return `name` in lower case, without its namespace, punctuation or exporter-specific prefix."""
    local_name = re.sub(r"[\W_]", "", name.split(":")[-1].lower())
    return re.sub(r"^(mixamorig|bip|character|ccbase|def)\d*", "", local_name)


class _Retargeter:
    """Finds the head, hands and feet by name, and the other joints from the hierarchy."""

    def __init__(self, joints: list[BvhJoint]) -> None:
        self._joints = joints
        self._head = self._find_joint("head|upperneck", "head")
        self._chains = {
            (side, end_effector): self._find_limb_chain(side, end_effector)
            for side in _SIDES
            for end_effector in _END_EFFECTOR_NAMES
        }

    def build_clip(self, frame_s: float, up: Floats | None) -> Clip:
        """Return the retargeted motion. `up` is the file's up vector, or None to detect it."""
        hip, knee, ankle = (joint.position for joint in self._chains["left", "foot"])
        metres_per_unit = (skeleton.THIGH_M + skeleton.SHANK_M) / np.median(norm(knee - hip) + norm(ankle - knee))
        hips = [self._chains[side, "foot"][0].position for side in _SIDES]
        shoulders = [self._chains[side, "hand"][0].position for side in _SIDES]
        ankles = [self._chains[side, "foot"][2].position for side in _SIDES]
        if up is None:
            up = _detect_up_axis(self._head.position, ankles, metres_per_unit)
        file_to_area = rotations.invert(make_rotation_from_axes(np.roll(np.abs(up), 1), up))

        bones = self._compute_bone_attitudes(hips, shoulders, up)
        attitudes = rotations.compose(file_to_area, np.stack([bones[name] for name in JOINTS], axis=1))
        joint_rotations = skeleton.to_local_rotations(attitudes)
        hip_centre_m = rotations.rotate(file_to_area, (hips[0] + hips[1]) * (metres_per_unit / 2))
        hip_centre_offset_m = skeleton.get_bone_offset_m("left_upper_leg") * [0, 0, 1]
        waist_m = hip_centre_m - rotations.rotate(joint_rotations[:, skeleton.WAIST], hip_centre_offset_m)
        return _normalize_clip(Clip(joint_rotations, waist_m, frame_s))

    def _find_joint(self, pattern: str, description: str) -> BvhJoint:
        """Return the first joint whose normalized name matches `pattern`, or raise `ValueError`."""
        for joint in self._joints:
            if re.fullmatch(pattern, _normalize_joint_name(joint.name)):
                return joint
        names = ", ".join(joint.name for joint in self._joints[:40])
        raise ValueError(f"no joint is named as a {description}; its joints are {names}")

    def _find_limb_chain(self, side: str, end_effector: str) -> list[BvhJoint]:
        """Return the hip, knee and ankle, or the shoulder, elbow and wrist. Skip twist and zero-length bones."""
        pattern = _SIDED_NAME_PATTERN.format(side=side, names="|".join(_END_EFFECTOR_NAMES[end_effector]))
        chain = [self._find_joint(pattern, f"{side} {end_effector}")]
        joint = chain[0].parent
        while joint and len(chain) < 3:
            is_auxiliary = re.search("roll|twist|dummy", joint.name, re.IGNORECASE)
            if not is_auxiliary and norm(joint.position - chain[0].position).all():
                chain.insert(0, joint)
            joint = joint.parent
        if len(chain) < 3:
            raise ValueError(f"{chain[-1].name} is not at the end of a limb of two bones")
        return chain

    def _compute_bone_attitudes(self, hips: list[Floats], shoulders: list[Floats], up: Floats) -> dict[str, Floats]:
        """Return the attitude of the bone of each of `JOINTS`, in the file's axes."""
        spine = (shoulders[0] + shoulders[1]) / 2 - (hips[0] + hips[1]) / 2
        bones = {
            "waist": make_rotation_from_axes(hips[1] - hips[0], spine),
            "back": make_rotation_from_axes(shoulders[1] - shoulders[0], spine),
        }
        is_upright = up @ normalize(spine) > _MIN_UPRIGHT_COSINE
        bones["head"] = _align_bone_to_joint(self._head, bones["back"], up, is_upright)
        for side in _SIDES:
            leg = self._chains[side, "foot"]
            arm = self._chains[side, "hand"]
            bones[f"{side}_shoulder"] = bones["back"]
            bones[f"{side}_upper_leg"], bones[f"{side}_lower_leg"] = _compute_limb_attitudes(leg, -1, bones["waist"])
            bones[f"{side}_upper_arm"], bones[f"{side}_lower_arm"] = _compute_limb_attitudes(arm, 1, bones["back"])
            ankle = leg[2]
            ankle_height = up @ ankle.position
            is_planted = ankle_height <= np.percentile(ankle_height, 35)
            bones[f"{side}_foot"] = _align_bone_to_joint(ankle, bones[f"{side}_lower_leg"], up, is_upright & is_planted)
        bones["weapon"] = rotations.compose(bones["right_lower_arm"], skeleton.to_quaternion(np.radians([-90.0, 0, 0])))
        return bones


def _compute_limb_attitudes(chain: list[BvhJoint], bend_sign: int, trunk_attitude: Floats) -> tuple[Floats, Floats]:
    """Return the attitudes of a limb's upper and lower bones. `bend_sign` is 1 for an elbow and -1 for a knee."""
    root, hinge, end_effector = chain
    upper = normalize(hinge.position - root.position)
    lower = normalize(end_effector.position - hinge.position)
    trunk_right = rotations.rotate(trunk_attitude, skeleton.RIGHT)
    axis = _compute_hinge_axis(root, bend_sign * cross(upper, lower), trunk_right)
    return make_rotation_from_axes(axis, -upper), make_rotation_from_axes(axis, -lower)


def _align_bone_to_joint(joint: BvhJoint, adjacent_attitude: Floats, up: Floats, is_level: Array) -> Floats:
    """Return the attitude of a bone that rotates with `joint`, at a constant offset from it.

    The offset makes the bone level on average in the frames where `is_level` is true. If there are none, it makes the
    bone match `adjacent_attitude` on average.
    """
    if is_level.any():
        right = rotations.rotate(adjacent_attitude, skeleton.RIGHT)
        level_attitude = make_rotation_from_axes(right, np.broadcast_to(up[:, None], right.shape))
        offsets = rotations.compose(rotations.invert(joint.attitude), level_attitude)[:, is_level]
    else:
        offsets = rotations.compose(rotations.invert(joint.attitude), adjacent_attitude)
    _, eigenvectors = np.linalg.eigh(offsets @ offsets.T)
    mean_offset = eigenvectors[:, -1]  # the mean of quaternions is the principal eigenvector
    return rotations.compose(joint.attitude, mean_offset)


def _compute_hinge_axis(root: BvhJoint, bend: Floats, trunk_right: Floats) -> Floats:
    """Return the axis of a knee or elbow. `bend` is the cross product of the directions of the limb's bones.

    For a nearly straight limb that vanishes, so the mean axis of the bent frames, fixed in the upper bone, is added.
    """
    weighted_axes = bend * dot(bend, bend) + trunk_right * 1e-3
    mean_local_axis = normalize(rotations.rotate_inverse(root.attitude, weighted_axes).sum(axis=1))
    fallback_axis = rotations.rotate(root.attitude, mean_local_axis)
    return bend + fallback_axis * np.maximum(_MIN_BEND_SINE - norm(bend), 0) * 4


def _detect_up_axis(head: Floats, ankles: list[Floats], metres_per_unit: float) -> Floats:
    """Return the axis along which the body stands on a floor, or else y, which is BVH's convention."""
    feet_to_head_m = (head - (ankles[0] + ankles[1]) / 2) * metres_per_unit
    for name in ("y", "z", "-y", "-z", "x", "-x"):
        up = UP_AXES[name]
        is_standing = up @ feet_to_head_m > _MIN_STANDING_HEIGHT_M
        if is_standing.mean() <= 0.1:
            continue
        # A body that lies down for the whole clip also appears to stand along the floor, but with its feet far from 0.
        foot_height_m = np.minimum(*(up @ ankle * metres_per_unit for ankle in ankles))
        has_feet_on_floor = np.abs(foot_height_m[is_standing]).min() < 0.3
        is_inverted_in_y = feet_to_head_m[1].min() < -0.3
        if name == "y" or has_feet_on_floor or is_inverted_in_y:
            return up
    return UP_AXES["y"]


def _normalize_clip(clip: Clip) -> Clip:
    """Drop an initial T-pose frame, move the floor to height 0, and rotate the clip so that it starts facing ahead."""
    joint_rotations, waist_m, frame_s = clip
    points_m = skeleton.build_skeleton(joint_rotations).points_m + waist_m[:, None]
    max_steps_m = norm(np.diff(points_m[..., :4])).max(axis=0)
    starts_with_t_pose = len(max_steps_m) == 3 and max_steps_m[0] > 0.1 + 4 * max_steps_m[1:].max()
    if starts_with_t_pose:
        joint_rotations = joint_rotations[..., 1:]
        waist_m = waist_m[:, 1:]
        points_m = points_m[..., 1:]

    thickness_m = np.array([_THICKNESS_M.get(name.split("_", 1)[-1], -np.inf) for name in skeleton.POINTS])
    floor_m = np.percentile((points_m[2] - thickness_m[:, None]).min(axis=0), 20)
    yaw_correction = skeleton.make_yaw_rotation(-skeleton.compute_yaw_rad(joint_rotations[:, skeleton.WAIST, 0]))
    joint_rotations[:, skeleton.ROOTS] = rotations.compose(yaw_correction, joint_rotations[:, skeleton.ROOTS])
    waist_m = rotations.rotate(yaw_correction, waist_m - skeleton.UP[:, None] * floor_m)
    return Clip(joint_rotations, waist_m, frame_s)
