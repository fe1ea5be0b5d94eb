"""Motion-capture clips, and the system that plays them on soldiers."""

import math
from functools import cache
from typing import NamedTuple

import esper
import numpy as np
from msgspec import Struct

from ...components import Frame, State
from ...components.exercise import Damage
from ...components.exercise.damage import damage_of
from ...components.soldier import BodyPose, Soldier
from ...protocol.arrays import Floats
from ..common.entity_queries import is_frozen
from ..system import System
from . import skeleton
from .postures import PostureModifiers, get_posture_vector, solve_poses


class Clip(NamedTuple):
    """Recorded motion on the soldier's skeleton. The last axis of each array is the frame."""

    joint_rotations: Floats  # (4, joints, n): each joint's quaternion, relative to its parent
    waist_m: Floats  # (3, n): the waist's position in the capture area
    frame_s: float  # the interval between frames

    @property
    def duration_s(self) -> float:
        """The time from the first frame to the last."""
        return (len(self.waist_m[0]) - 1) * self.frame_s

    def sample_pose(self, time_s: float) -> BodyPose:
        """Return the pose interpolated at `time_s`, or the last pose if `time_s` is past the end."""
        last_index = self.waist_m.shape[1] - 1
        fraction, whole_frames = math.modf(min(time_s / self.frame_s, last_index))
        index = int(whole_frames)
        next_index = min(index + 1, last_index)
        joint_rotations = skeleton.blend_rotations(
            self.joint_rotations[..., index], self.joint_rotations[..., next_index], fraction
        )
        waist_m = self.waist_m[:, [index, next_index]] @ [1 - fraction, fraction]
        return BodyPose(skeleton.to_joint_angles(joint_rotations), waist_m)


class Performance(Struct):
    """A component that plays `clip` on a soldier.

    Each repetition of a loop starts where the previous one ended, unless `Soldier.zones` is set.
    """

    clip: Clip
    loop: bool = True
    time_s: float | None = None  # the playback position; None until the first frame

    @property
    def finished(self) -> bool:
        """Whether a clip that does not loop has reached its end."""
        return not self.loop and (self.time_s or 0) >= self.clip.duration_s


class ClipPlayer(System):
    """Sets the pose of each soldier that has a `Performance`."""

    def process(self, frame: Frame) -> None:
        """Advance each clip by `frame.dt`. A frozen soldier pauses, and a destroyed one gets the fallen pose."""
        for _, (performance, soldier, state) in esper.get_components(Performance, Soldier, State):
            if damage_of(state.entity) == Damage.DESTROYED:
                soldier.pose = _build_fallen_pose(soldier.pose.waist_m)
            elif not is_frozen(state.entity):
                performance.time_s = 0.0 if performance.time_s is None else performance.time_s + frame.dt
                soldier.pose = _sample_clip(
                    performance.clip, performance.time_s, performance.loop, accumulate_offset=not soldier.zones
                )


def _sample_clip(clip: Clip, time_s: float, loop: bool, *, accumulate_offset: bool) -> BodyPose:
    """Return the pose at `time_s`. If `accumulate_offset`, each completed loop adds its horizontal displacement."""
    loop_count = 0.0
    if loop and clip.duration_s:
        loop_count, time_s = divmod(time_s, clip.duration_s)
    pose = clip.sample_pose(time_s)
    if not accumulate_offset:
        return pose
    loop_displacement_m = (clip.waist_m[:, -1] - clip.waist_m[:, 0]) * [1, 1, 0]
    return BodyPose(pose.angles_rad, pose.waist_m + loop_displacement_m * loop_count)


def _build_fallen_pose(waist_m: Floats) -> BodyPose:
    angles_rad, height_m = _solve_fallen_posture()
    return BodyPose(angles_rad, np.array([*waist_m[:2], height_m]))


@cache
def _solve_fallen_posture() -> tuple[Floats, float]:
    """Return the joint angles and the waist height of the fallen posture."""
    solved = solve_poses([get_posture_vector("fallen")], [PostureModifiers()])
    return skeleton.to_joint_angles(solved.joint_rotations), solved.waist_m[2, 0]
