"""The soldier's skeleton: bone lengths, conversions between joint angles and quaternions, and forward kinematics.

An array's first axis is the vector or quaternion component, its second is the joint or point, and any others index
bodies. The x, y and z axes point right, ahead and up.
"""

from typing import NamedTuple

import numpy as np

from ...protocol.arrays import Array, Floats
from ...protocol.body_motion import ANGLE_AXIS_INDICES, ANGLE_JOINT_INDICES, JOINTS
from ...protocol.spatial import rotations
from ...protocol.spatial.vectors import cross, dot, norm, normalize

THIGH_M = 0.43
SHANK_M = 0.42
ANKLE_M = 0.08  # above the sole
UPPER_ARM_M = 0.30
FOREARM_M = 0.32
MUZZLE_M = (0.0, 0.7, 0.07)  # from the grip
RIGHT, AHEAD, UP = np.eye(3)

_MAX_BONES_PER_CHUNK = 8000  # summed over all bodies; with more, the temporary arrays no longer fit the CPU cache

_BoneTable = dict[str, tuple[str, tuple[float, float, float]]]
"""Each point's parent joint, and its offset from that joint in metres."""


def _build_limb_bones(side: str, x_sign: int) -> _BoneTable:
    return {
        f"{side}_upper_leg": ("waist", (0.1 * x_sign, 0, -0.05)),
        f"{side}_lower_leg": (f"{side}_upper_leg", (0, 0, -THIGH_M)),
        f"{side}_foot": (f"{side}_lower_leg", (0, 0, -SHANK_M)),
        f"{side}_toe": (f"{side}_foot", (0, 0.17, -ANKLE_M)),
        f"{side}_shoulder": ("back", (0.03 * x_sign, 0, 0.38)),
        f"{side}_upper_arm": (f"{side}_shoulder", (0.17 * x_sign, 0, 0)),
        f"{side}_lower_arm": (f"{side}_upper_arm", (0, 0, -UPPER_ARM_M)),
        f"{side}_hand": (f"{side}_lower_arm", (0, 0, -FOREARM_M)),
    }


_BONES: _BoneTable = {
    "back": ("waist", (0, 0, 0.08)),
    "head": ("back", (0, 0, 0.46)),
    "eyes": ("head", (0, 0.09, 0.14)),
    **_build_limb_bones("left", -1),
    **_build_limb_bones("right", 1),
    "muzzle": ("weapon", MUZZLE_M),
}
POINTS = (*JOINTS, *(name for name in _BONES if name not in JOINTS))
"""The joints, and then the eyes, toes, hands and muzzle."""
POINT_INDEX = {name: index for index, name in enumerate(POINTS)}
WAIST = POINT_INDEX["waist"]
WEAPON = POINT_INDEX["weapon"]
ROOTS = [WAIST, WEAPON]  # the joints with no parent
_WEAPON_POINTS = [WEAPON, POINT_INDEX["muzzle"]]
# The joints with a single angle. They can bend beyond 90°, to which the x angle of the other joints is limited.
_HINGES = np.flatnonzero(np.bincount(ANGLE_JOINT_INDICES) == 1)


def _get_bone_chain(point: str) -> list[str]:
    """Return the bones from a root to `point`."""
    if point not in _BONES:
        return []
    parent, _ = _BONES[point]
    return [*_get_bone_chain(parent), point]


def _get_joints_at_depth(depth: int) -> Array:
    """Return the indices of the joints at `depth` in the hierarchy, and of their parents, in shape (2, n)."""
    joints = [joint for joint in JOINTS if len(_get_bone_chain(joint)) == depth]
    return np.array([(POINT_INDEX[joint], POINT_INDEX[_BONES[joint][0]]) for joint in joints]).T


_MAX_DEPTH = max(len(_get_bone_chain(joint)) for joint in JOINTS)
_JOINTS_BY_DEPTH = [tuple(_get_joints_at_depth(depth)) for depth in range(1, _MAX_DEPTH + 1)]
_CHILDREN, _PARENTS = np.hstack(_JOINTS_BY_DEPTH)
_BONE_OFFSETS_M = np.array([offset_m for _, offset_m in _BONES.values()]).T
_BONE_PARENT_INDICES = np.array([POINT_INDEX[parent] for parent, _ in _BONES.values()])
# Multiplying by this sums the bones between each point and its root.
_CHAIN_MATRIX = np.array([[bone in _get_bone_chain(point) for bone in _BONES] for point in POINTS])


class Skeleton(NamedTuple):
    """The result of forward kinematics, in level axes with the origin at the waist."""

    attitudes: Array
    """The quaternion of the bone of each of `JOINTS`."""
    points_m: Array
    """The position of each of `POINTS`."""

    def get_point(self, name: str) -> Array:
        """Return the position in metres of `name`, which is one of `POINTS`."""
        return self.points_m[:, POINT_INDEX[name]]

    def get_attitude(self, joint: str) -> Array:
        """Return the quaternion of the bone of `joint`, which is one of `JOINTS`."""
        return self.attitudes[:, POINT_INDEX[joint]]


def to_quaternion(angles_rad: Array) -> Array:
    """Convert angles x, y and z to a quaternion. The rotation is about z, then the new x, then the new y."""
    x, y, z = angles_rad
    w, ahead, right, down = rotations.from_euler(np.array([-z, x, y]))
    return np.array([w, right, ahead, -down])


def to_angles(rotation: Array) -> Array:
    """Convert a quaternion to angles x, y and z in radians. This is the inverse of `to_quaternion`."""
    w, right, ahead, up = rotation
    heading, x, y = rotations.to_euler(np.array([w, ahead, right, -up]))
    return np.array([x, y, -heading])


def to_joint_rotations(angles_rad: Array) -> Array:
    """Convert the 40 `ANGLES` to a quaternion for each joint."""
    angles_by_joint = np.zeros((3, len(JOINTS), *angles_rad.shape[1:]), angles_rad.dtype)
    angles_by_joint[ANGLE_AXIS_INDICES, ANGLE_JOINT_INDICES] = angles_rad
    return to_quaternion(angles_by_joint)


def to_joint_angles(joint_rotations: Array) -> Array:
    """Convert a quaternion for each joint to the 40 `ANGLES`, in radians."""
    angles_by_joint = to_angles(joint_rotations)
    hinge_angles_rad = 2 * np.arctan2(joint_rotations[1, _HINGES], joint_rotations[0, _HINGES])
    angles_by_joint[0, _HINGES] = rotations.wrap_angle(hinge_angles_rad)
    angles_rad: Array = angles_by_joint[ANGLE_AXIS_INDICES, ANGLE_JOINT_INDICES]
    return angles_rad


def blend_rotations(start: Array, end: Array, fraction: Array | float) -> Array:
    """Interpolate quaternions from `start` (`fraction` 0) to `end` (1) along the shorter arc, by normalized lerp."""
    end_weight = np.copysign(fraction, dot(start, end)).astype(start.dtype)
    return normalize(start * (1 - fraction) + end * end_weight)


def get_bone_offset_m(point: str) -> Floats:
    """Return the offset of `point` from its parent joint, in the parent's axes."""
    return np.array(_BONES[point][1])


def build_skeleton(joint_rotations: Array, weapon_m: Array | None = None) -> Skeleton:
    """Apply forward kinematics to `joint_rotations`, which are relative to each joint's parent.

    `weapon_m` is the position of the grip, from the waist. None or NaN puts it in the right hand.
    """
    dtype = joint_rotations.dtype
    attitudes = joint_rotations.copy()
    for joints, parents in _JOINTS_BY_DEPTH:
        attitudes[:, joints] = rotations.compose(attitudes.take(parents, 1), joint_rotations.take(joints, 1))

    flat_attitudes = attitudes.reshape(4, len(JOINTS), -1)
    bones_m = np.empty((3, len(_BONES), flat_attitudes.shape[2]), dtype)
    chunk_size = max(1, _MAX_BONES_PER_CHUNK // max(1, flat_attitudes.shape[2]))
    for start in range(0, len(_BONES), chunk_size):
        chunk = slice(start, start + chunk_size)
        parent_attitudes = flat_attitudes.take(_BONE_PARENT_INDICES[chunk], 1)
        bones_m[:, chunk] = rotations.rotate(parent_attitudes, _BONE_OFFSETS_M[:, chunk, None].astype(dtype))
    points_m = (_CHAIN_MATRIX.astype(dtype) @ bones_m).reshape(3, len(POINTS), *joint_rotations.shape[2:])

    grip_m = points_m[:, POINT_INDEX["right_hand"]]
    if weapon_m is not None:
        grip_m = np.where(np.isnan(weapon_m), grip_m, weapon_m)
    points_m[:, _WEAPON_POINTS] += grip_m[:, None]
    return Skeleton(attitudes, points_m)


def make_rotation_from_axes(right: Array, up: Array) -> Array:
    """Return the quaternion whose z axis is along `up`, and whose x axis is as near to `right` as that allows."""
    z = normalize(up)
    y = normalize(cross(z, right))
    x = cross(y, z)
    # Each row is the quaternion times one of its own components, and the longest is the best conditioned.
    rows = np.array(
        [
            [1 + x[0] + y[1] + z[2], y[2] - z[1], z[0] - x[2], x[1] - y[0]],
            [y[2] - z[1], 1 + x[0] - y[1] - z[2], x[1] + y[0], z[0] + x[2]],
            [z[0] - x[2], x[1] + y[0], 1 - x[0] + y[1] - z[2], y[2] + z[1]],
            [x[1] - y[0], z[0] + x[2], y[2] + z[1], 1 - x[0] - y[1] + z[2]],
        ]
    )
    longest_index = norm(rows).argmax(axis=0)
    return normalize(np.take_along_axis(rows, longest_index[None, None], axis=0)[0])


def to_local_rotations(attitudes: Array) -> Array:
    """Convert the attitude of every bone to each joint's rotation relative to its parent."""
    joint_rotations = attitudes.copy()
    joint_rotations[:, _CHILDREN] = rotations.compose(rotations.invert(attitudes[:, _PARENTS]), attitudes[:, _CHILDREN])
    return joint_rotations


def compute_yaw_rad(waist: Array) -> Array:
    """Return the direction that a body faces, anticlockwise from the y axis, given its `waist` quaternion.

    This is the direction of the chest for an upright body, and of the spine for one that is lying down.
    """
    ahead_and_up = np.eye(3)[:, 1:].reshape(3, 2, *[1] * (waist.ndim - 1))
    chest, spine = rotations.rotate(waist[:, None], ahead_and_up).swapaxes(0, 1)
    uprightness = np.abs(spine[2])
    x, y, _ = chest * uprightness + spine * (1 - uprightness)
    yaw_rad: Array = np.arctan2(-x, y)
    return yaw_rad


def make_yaw_rotation(angle_rad: Array | float) -> Array:
    """Return the quaternion of a rotation by `angle_rad` about the z axis."""
    half_angle_rad = np.asarray(angle_rad) / 2
    zero = 0 * half_angle_rad
    return np.array([np.cos(half_angle_rad), zero, zero, np.sin(half_angle_rad)])
