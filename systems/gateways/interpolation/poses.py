"""Converts points of an interpolated path to the pose and rates of an entity on or above the terrain."""

import math
from enum import IntEnum
from typing import Annotated, TypeAlias

import numpy as np

from ....components import SeaLevelGrid, compute_sea_level_m
from ....components.compiler import ArraySpec, IndexArray, Record, kernel
from ....components.compiler.records import (
    load_quaternion,
    load_vector,
    make_record_dtype,
    store_quaternion,
    store_vector,
)
from ....protocol.arrays import Array, Floats
from ....protocol.constants import GRAVITY_MPS2
from ....protocol.spatial.formulas import rotations, wgs84
from ....protocol.spatial.formulas.elementary import Quaternion
from ...terrain import Terrain, compute_slope_attitude_rad
from .segments import PointArray, SegmentArray, evaluate_segments

MIN_MOVING_MPS = 0.5
_LOOKAHEAD_S = 2.0  # acceleration and angular rates are means over the path ahead, which dead reckoning has to cover
_MAX_TURN_RADPS = math.radians(45.0)
_MAX_BANK_RAD = math.radians(60.0)
_ANGLE_TOLERANCE_RAD = math.radians(0.2)
_MIN_AIRSPEED_MPS = 30.0  # for computing pitch, so that a helicopter that climbs slowly does not point up
_HEADING = 0
_PITCH = 1

# The state that an entity keeps between updates.
BODY_DTYPE = make_record_dtype(
    altitude_mode=np.int8,
    updated_at=np.float64,
    angles_rad=(np.float64, 3),  # heading, pitch and roll at `updated_at`
    angle_rates_radps=(np.float64, 3),
)
# A point of a path, after the altitude mode has been applied.
POSE_DTYPE = make_record_dtype(
    ground_m=np.float64,  # not used if the terrain is flat
    slope_north=np.float64,
    slope_east=np.float64,
    ned_frame=(np.float64, 4),
    location_ecef_m=(np.float64, 3),
    velocity_ecef_mps=(np.float64, 3),
    velocity_ned_mps=(np.float64, 3),  # of the ground track
    # These are set only in the pose at the time of the update.
    acceleration_ecef_mps2=(np.float64, 3),
    orientation_ecef_rad=(np.float64, 3),
    angular_velocity_radps=(np.float64, 3),
    is_at_rest=bool,
)
BodyArray: TypeAlias = Annotated[Array, ArraySpec(BODY_DTYPE)]
PoseArray: TypeAlias = Annotated[Array, ArraySpec(POSE_DTYPE)]


class AltitudeMode(IntEnum):
    """What the height of a fix is measured from."""

    ON_GROUND = 0  # the height is ignored: the terrain gives the height, the pitch and the roll
    ABOVE_GROUND = 1  # an aircraft's height above the terrain
    AFLOAT = 2  # only a negative height is used: a depth below sea level, or below higher terrain such as a lake
    AIRBORNE = 3  # an aircraft's height above sea level, clamped to a terrain that was read from files
    ABOVE_SEA_LEVEL = 4  # any other entity's height above sea level


def advance_bodies(
    bodies: BodyArray, segments: SegmentArray, rows: IndexArray, terrain: Terrain, now: float, min_lookahead_s: float
) -> PoseArray:
    """Advance `rows` of `bodies` along the same rows of `segments` to the time `now`, and return their poses."""
    remaining_s = segments["end_time"][rows] - now
    lookahead_s = np.where(remaining_s > 0, np.minimum(remaining_s, _LOOKAHEAD_S), _LOOKAHEAD_S)
    # Each row has two consecutive points: the current one, and the one after the lookahead time.
    times = np.full(2 * len(rows), now, np.float64)
    times[1::2] += np.maximum(lookahead_s, min_lookahead_s)
    points = evaluate_segments(segments, rows.repeat(2), times)

    poses = np.zeros(len(points), POSE_DTYPE)
    if not terrain.is_flat:
        plane = terrain.fit_plane(points["lat_deg"], points["lon_deg"])
        poses["ground_m"], poses["slope_north"], poses["slope_east"] = plane
    _fill_poses(bodies, segments, rows, points, poses, terrain.sea_level.get_grid(), terrain.is_flat, min_lookahead_s)
    return poses[::2]


def compute_clearance_m(poses: PoseArray, location_ecef_m: Floats) -> Floats:
    """Return the height of each nearby location (3, n) above the plane that has its pose's location and slope."""
    offset_m = location_ecef_m - poses["location_ecef_m"].T
    north_m, east_m, down_m = rotations.rotate_inverse(poses["ned_frame"].T, offset_m)
    clearance_m: Floats = -down_m - poses["slope_north"] * north_m - poses["slope_east"] * east_m
    return clearance_m


@kernel
def _fill_poses(
    bodies: BodyArray,
    segments: SegmentArray,
    rows: IndexArray,
    points: PointArray,
    poses: PoseArray,
    sea_level: SeaLevelGrid,
    is_flat: bool,
    min_lookahead_s: float,
) -> None:
    for index in range(len(points)):
        _clamp_to_terrain(poses[index], points[index], bodies[rows[index // 2]].altitude_mode, sea_level, is_flat)

    for index in range(len(rows)):
        body = bodies[rows[index]]
        segment = segments[rows[index]]
        pose = poses[2 * index]
        future = poses[2 * index + 1]
        now = points[2 * index].time
        lookahead_s = points[2 * index + 1].time - now
        remaining_s = max(segment.end_time - now, min_lookahead_s)
        _steer_angles(body, segment, future, now, lookahead_s, remaining_s)

        attitude = _compute_attitude(body, pose, 0.0)
        turn_rad = rotations.compute_turn(attitude, _compute_attitude(body, future, lookahead_s))
        store_vector(pose.orientation_ecef_rad, rotations.to_euler(attitude))
        pose.is_at_rest = segment.stop_time <= now and load_vector(body.angle_rates_radps) == (0.0, 0.0, 0.0)
        for axis in range(3):
            if pose.is_at_rest:
                pose.acceleration_ecef_mps2[axis] = 0.0
                pose.angular_velocity_radps[axis] = 0.0
            else:
                mean_velocity_mps = (future.location_ecef_m[axis] - pose.location_ecef_m[axis]) / lookahead_s
                pose.acceleration_ecef_mps2[axis] = 2 * (mean_velocity_mps - pose.velocity_ecef_mps[axis]) / lookahead_s
                pose.angular_velocity_radps[axis] = turn_rad[axis] / lookahead_s


def _clamp_to_terrain(pose: Record, point: Record, mode: int, sea_level: SeaLevelGrid, is_flat: bool) -> None:
    """Set the NED frame, location and velocities of `pose`, from `point` and the terrain fields of `pose`."""
    sea_level_m = compute_sea_level_m(sea_level, point.lat_deg, point.lon_deg)
    ground_m = sea_level_m if is_flat else pose.ground_m
    height_m = point.position[3]
    follows_terrain = mode <= AltitudeMode.ABOVE_GROUND
    uses_height = mode != AltitudeMode.ON_GROUND
    if mode == AltitudeMode.AFLOAT:
        follows_terrain = ground_m > sea_level_m
        uses_height = height_m <= 0
    elif mode == AltitudeMode.AIRBORNE and not is_flat and sea_level_m + height_m < ground_m:
        follows_terrain = True
        uses_height = False

    ned_frame = wgs84.compute_ned_frame(point.lat_deg, point.lon_deg)
    north_mps, east_mps, _ = rotations.rotate_inverse(ned_frame, load_vector(point.velocity))
    alt_m = sea_level_m
    climb_mps = 0.0
    if follows_terrain:
        alt_m = ground_m
        climb_mps = pose.slope_north * north_mps + pose.slope_east * east_mps
    if uses_height:
        alt_m += height_m
        climb_mps += point.velocity[3]

    scale = 1 + alt_m / wgs84.EQUATORIAL_RADIUS_M  # a path at altitude is longer than its ground track
    store_quaternion(pose.ned_frame, ned_frame)
    store_vector(pose.location_ecef_m, wgs84.geodetic_to_ecef((point.lat_deg, point.lon_deg, alt_m)))
    store_vector(pose.velocity_ecef_mps, rotations.rotate(ned_frame, (north_mps * scale, east_mps * scale, -climb_mps)))
    store_vector(pose.velocity_ned_mps, (north_mps, east_mps, -climb_mps))


def _steer_angles(
    body: Record, segment: Record, future: Record, now: float, lookahead_s: float, remaining_s: float
) -> None:
    """Advance the heading, pitch and roll of `body` to `now`, and set the rates that take them to their targets.

    A target is the end angle of `segment`, to be reached in `remaining_s`, or else one derived from `future`, the pose
    in `lookahead_s`.
    """
    north_mps, east_mps, down_mps = load_vector(future.velocity_ned_mps)
    speed_mps = math.sqrt(north_mps * north_mps + east_mps * east_mps)
    is_flying = body.altitude_mode == AltitudeMode.ABOVE_GROUND or body.altitude_mode == AltitudeMode.AIRBORNE
    turn_radps = 0.0
    for axis in range(3):
        angle_rad = body.angles_rad[axis] + body.angle_rates_radps[axis] * (now - body.updated_at)
        target_rad = segment.end_angles_rad[axis]
        is_reported = not math.isnan(target_rad)
        duration_s = remaining_s
        if axis == _HEADING:
            ends_stationary = load_vector(segment.end_velocity) == (0.0, 0.0, 0.0)
            if speed_mps > MIN_MOVING_MPS and not (is_reported and ends_stationary):
                target_rad = math.atan2(east_mps, north_mps)
                duration_s = lookahead_s
            elif not is_reported:
                target_rad = angle_rad
        elif not is_reported:
            duration_s = max(lookahead_s, _LOOKAHEAD_S / 2)
            if not is_flying:
                target_rad = 0.0
            elif axis == _PITCH:
                target_rad = math.atan2(-down_mps, max(speed_mps, _MIN_AIRSPEED_MPS))
            else:
                target_rad = max(-_MAX_BANK_RAD, min(math.atan2(speed_mps * turn_radps, GRAVITY_MPS2), _MAX_BANK_RAD))

        change_rad = rotations.wrap_angle(target_rad - angle_rad)
        if axis == _HEADING:
            turn_radps = change_rad / duration_s
        if speed_mps == 0 and abs(change_rad) < _ANGLE_TOLERANCE_RAD:
            body.angles_rad[axis] = angle_rad + change_rad
            body.angle_rates_radps[axis] = 0.0
        else:
            body.angles_rad[axis] = angle_rad
            body.angle_rates_radps[axis] = max(-_MAX_TURN_RADPS, min(change_rad / duration_s, _MAX_TURN_RADPS))
    body.updated_at = now


def _compute_attitude(body: Record, pose: Record, elapsed_s: float) -> Quaternion:
    """Return the attitude of `body` at `pose`, `elapsed_s` after its update. On the ground the slope sets the tilt."""
    heading_rad = body.angles_rad[0] + body.angle_rates_radps[0] * elapsed_s
    if body.altitude_mode == AltitudeMode.ON_GROUND:
        pitch_rad, roll_rad = compute_slope_attitude_rad(pose.slope_north, pose.slope_east, heading_rad)
    else:
        pitch_rad = body.angles_rad[1] + body.angle_rates_radps[1] * elapsed_s
        roll_rad = body.angles_rad[2] + body.angle_rates_radps[2] * elapsed_s
    return rotations.compose(load_quaternion(pose.ned_frame), rotations.from_euler((heading_rad, pitch_rad, roll_rad)))
