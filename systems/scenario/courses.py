"""Course planning: the heading, speed and turn rate with which each member follows its leg and avoids obstacles."""

import math
from typing import Annotated, TypeAlias

import numpy as np

from ...components.compiler import ArraySpec, IndexArray, Record, kernel
from ...components.compiler.records import load_vector, make_record_dtype
from ...protocol.arrays import Array
from ...protocol.spatial.formulas import rotations, vectors, wgs84
from ...protocol.spatial.formulas.elementary import Quaternion, Vector
from ..common.entity_queries import LocationMatrix
from .routes import MAX_SPEED_DEVIATION

TURN_STEP_S = 0.5
CRUISE_STEP_S = 10.0
MIN_STEERING_INTERVAL_S = 0.1  # small batches are steered no more often, since each batch has a fixed cost
_HEADING_TOLERANCE_RAD = math.radians(0.5)
_MIN_SPEED_FACTOR = 1 - MAX_SPEED_DEVIATION
_MAX_SPEED_FACTOR = 1 + MAX_SPEED_DEVIATION

UNIT_DTYPE = make_record_dtype(
    speed_mps=np.float64,
    turn_radps=np.float64,
    clearance_m=np.float64,  # the distance to keep from an obstacle
    avoids_obstacles=bool,
    has_waypoints=bool,
    has_autopilot=bool,
    is_on_land=bool,
    is_airborne=bool,
)
"""The movement settings that the members of a group share."""

LEG_DTYPE = make_record_dtype(
    start_ecef_m=(np.float64, 3),
    goal_ecef_m=(np.float64, 3),
    height_m=np.float64,
    turn_lead_m=np.float64,
    turn_speed_factor=np.float64,
)
"""A member's current leg. Its start is the previous goal, and the other fields are those of `RouteLegs`."""

COURSE_DTYPE = make_record_dtype(
    # Inputs.
    unit_index=np.intp,
    lat_deg=np.float64,
    lon_deg=np.float64,
    alt_m=np.float64,
    location_ecef_m=(np.float64, 3),
    heading_rad=np.float64,
    remaining_s=np.float64,  # until it should be at its goal; infinite with no goal, and NaN at the end of its route
    is_halted=bool,
    # Outputs.
    has_arrived=bool,
    height_m=np.float64,  # above the surface, from its leg
    turn_rad=np.float64,  # from the current heading to the required one
    start_heading_rad=np.float64,  # the current heading, after any turn that is small enough to apply immediately
    speed_mps=np.float64,
    turn_rate_radps=np.float64,
    duration_s=np.float64,  # until the next update
)
"""The state of a member that is being steered, and the steering decision for it."""

Units: TypeAlias = Annotated[Array, ArraySpec(UNIT_DTYPE)]
_Legs: TypeAlias = Annotated[Array, ArraySpec(LEG_DTYPE)]
Courses: TypeAlias = Annotated[Array, ArraySpec(COURSE_DTYPE)]


@kernel
def plan_courses(
    courses: Courses,
    legs: _Legs,
    units: Units,
    obstacles: LocationMatrix,
    obstacle_starts: IndexArray,
    frame_s: float,
) -> int:
    """Compute the output fields of `courses`, and return the number of members that have reached their goals.

    Args:
        courses: One record for each member.
        legs: The leg of each member.
        units: The settings of all groups.
        obstacles: The ECEF locations of stopped members, in shape (3, n), ordered by group.
        obstacle_starts: The index in `obstacles` at which each group starts, followed by n.
        frame_s: The duration of a frame.
    """
    step_s = max(TURN_STEP_S, frame_s)
    arrived_count = 0
    for index in range(len(courses)):
        course = courses[index]
        leg = legs[index]
        unit = units[course.unit_index]
        ned_frame = wgs84.compute_ned_frame(course.lat_deg, course.lon_deg)
        location = load_vector(course.location_ecef_m)
        goal = load_vector(leg.goal_ecef_m)

        turn_rad = 0.0
        distance_m = math.inf
        speed_factor = 1.0
        if math.isfinite(course.remaining_s):
            turn_rad, distance_m = _compute_relative_bearing(ned_frame, course.heading_rad, location, goal)
            # Each member adjusts its speed to reach its goal on schedule.
            speed_factor = max(distance_m / (max(course.remaining_s, 1e-3) * unit.speed_mps), _MIN_SPEED_FACTOR)

        # A member that is off its path could circle a goal for ever, so a near goal abeam counts as reached.
        max_turn_diameter_m = 2 * _MAX_SPEED_FACTOR * unit.speed_mps / unit.turn_radps
        is_abeam = abs(turn_rad) > math.pi / 2 and distance_m < max_turn_diameter_m
        step_m = unit.speed_mps * max(MIN_STEERING_INTERVAL_S, frame_s)
        course.has_arrived = is_abeam or distance_m < leg.turn_lead_m + step_m + 0.1
        if course.has_arrived:
            arrived_count += 1

        avoidance_rad = 0.0
        if unit.avoids_obstacles:
            lookahead_m = min(distance_m, unit.speed_mps * (2 * CRUISE_STEP_S + 1 / unit.turn_radps))
            for obstacle_index in range(obstacle_starts[course.unit_index], obstacle_starts[course.unit_index + 1]):
                obstacle = load_vector(obstacles[:, obstacle_index])
                bearing_rad, range_m = _compute_relative_bearing(
                    ned_frame, course.heading_rad + turn_rad, location, obstacle
                )
                half_width_rad = math.asin(unit.clearance_m / max(range_m, unit.clearance_m))
                if 0 < range_m < lookahead_m and abs(bearing_rad) < half_width_rad:
                    avoidance_rad = bearing_rad - math.copysign(half_width_rad, bearing_rad)
                    lookahead_m = range_m  # only a nearer obstacle replaces this one
        course.turn_rad = rotations.wrap_angle(turn_rad + avoidance_rad)

        course.height_m = leg.height_m
        course.start_heading_rad = course.heading_rad
        course.turn_rate_radps = 0.0
        max_duration_s = max(CRUISE_STEP_S, step_s)
        if course.is_halted or math.isnan(course.remaining_s):
            course.speed_mps = 0.0
        elif abs(course.turn_rad) <= _HEADING_TOLERANCE_RAD and avoidance_rad == 0:
            course.start_heading_rad += course.turn_rad
            course.speed_mps = unit.speed_mps * min(speed_factor, _MAX_SPEED_FACTOR)
        else:
            course.speed_mps = unit.speed_mps * min(speed_factor, leg.turn_speed_factor)
            max_duration_s = step_s
            rate_radps = unit.turn_radps
            if unit.has_waypoints and avoidance_rad == 0:
                start = load_vector(leg.start_ecef_m)
                to_lane_rad, _ = _compute_relative_bearing(ned_frame, course.heading_rad, start, goal)
                rate_radps = _compute_merge_rate_radps(course, to_lane_rad, distance_m, unit.turn_radps)
            course.turn_rate_radps = math.copysign(min(abs(course.turn_rad) / step_s, rate_radps), course.turn_rad)
        time_to_turn_s = (distance_m - leg.turn_lead_m) / (course.speed_mps + 1e-9)
        course.duration_s = min(max(time_to_turn_s, MIN_STEERING_INTERVAL_S), max_duration_s)
    return arrived_count


def _compute_merge_rate_radps(course: Record, to_lane_rad: float, distance_m: float, max_rate_radps: float) -> float:
    """Return the rate of the turn that joins the lane at a tangent, or `max_rate_radps` after crossing the lane."""
    cross_track_m = distance_m * math.sin(to_lane_rad - course.turn_rad) * math.copysign(1.0, course.turn_rad)
    if cross_track_m <= 1e-6:
        return max_rate_radps
    rate_radps: float = course.speed_mps * (1 - math.cos(to_lane_rad)) / cross_track_m
    return min(max(rate_radps, max_rate_radps / 2), max_rate_radps)


def _compute_relative_bearing(
    ned_frame: Quaternion, heading_rad: float, start_ecef_m: Vector, end_ecef_m: Vector
) -> tuple[float, float]:
    """Return the turn from `heading_rad` to the line from `start_ecef_m` to `end_ecef_m`, and its horizontal length."""
    north, east, _ = rotations.rotate_inverse(ned_frame, vectors.subtract(end_ecef_m, start_ecef_m))
    return rotations.wrap_angle(math.atan2(east, north) - heading_rad), math.sqrt(north * north + east * east)
