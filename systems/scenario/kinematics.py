"""The attitude and rates with which a member that has no flight model follows its course over the surface."""

import math
from typing import Annotated, TypeAlias

import numpy as np

from ...components.compiler import ArraySpec, FloatMatrix, kernel
from ...components.compiler.records import make_record_dtype, store_vector
from ...protocol.arrays import Array
from ...protocol.constants import GRAVITY_MPS2
from ...protocol.spatial.formulas import rotations, vectors, wgs84
from .courses import Courses, Units

_MAX_CLIMB_GRADIENT = 0.15  # the ratio of climb rate to speed, for members that are not clamped to the surface

MOTION_DTYPE = make_record_dtype(
    alt_m=np.float64,
    heading_deg=np.float64,
    pitch_deg=np.float64,
    roll_deg=np.float64,
    speed_mps=np.float64,
    climb_mps=np.float64,
    acceleration_ecef_mps2=(np.float64, 3),
    angular_velocity_radps=(np.float64, 3),
)
"""The keywords of `State.set` that give a member a constant-rate turn or a straight line."""

_Motions: TypeAlias = Annotated[Array, ArraySpec(MOTION_DTYPE)]


@kernel
def compute_motions(
    courses: Courses, units: Units, surface_heights_m: FloatMatrix, ground_tilts_rad: FloatMatrix, motions: _Motions
) -> None:
    """Write the motion that follows each of the planned `courses` to `motions`.

    Args:
        courses: One record for each member.
        units: The settings of all groups.
        surface_heights_m: The height of the surface below each member, and at the end of its course, in shape (2, n).
        ground_tilts_rad: The pitch and roll of the ground below each member, in shape (2, n).
        motions: The output, with one record for each member.
    """
    for index in range(len(courses)):
        course = courses[index]
        unit = units[course.unit_index]
        motion = motions[index]
        is_clamped = course.height_m == 0 and not unit.is_airborne
        motion.alt_m = surface_heights_m[0, index] if is_clamped else course.alt_m
        climb_mps = 0.0
        if course.speed_mps > 0:
            climb_mps = (surface_heights_m[1, index] + course.height_m - motion.alt_m) / course.duration_s
        if not is_clamped:
            max_climb_mps = _MAX_CLIMB_GRADIENT * course.speed_mps
            climb_mps = min(max(climb_mps, -max_climb_mps), max_climb_mps)

        lateral_mps2 = course.speed_mps * course.turn_rate_radps
        if is_clamped and unit.is_on_land:
            pitch = ground_tilts_rad[0, index]
            roll = ground_tilts_rad[1, index]
        else:
            pitch = math.atan2(climb_mps, course.speed_mps + 1e-9)
            roll = math.atan2(lateral_mps2, GRAVITY_MPS2) if unit.is_airborne else 0.0

        heading = course.start_heading_rad
        motion.heading_deg = math.degrees(heading)
        motion.pitch_deg = math.degrees(pitch)
        motion.roll_deg = math.degrees(roll)
        motion.speed_mps = course.speed_mps
        motion.climb_mps = climb_mps
        ned_frame = wgs84.compute_ned_frame(course.lat_deg, course.lon_deg)
        right_ecef = rotations.rotate(ned_frame, (-math.sin(heading), math.cos(heading), 0.0))
        down_in_body = (-math.sin(pitch), math.sin(roll) * math.cos(pitch), math.cos(roll) * math.cos(pitch))
        store_vector(motion.acceleration_ecef_mps2, vectors.scale(right_ecef, lateral_mps2))
        store_vector(motion.angular_velocity_radps, vectors.scale(down_in_body, course.turn_rate_radps))
