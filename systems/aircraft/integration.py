"""The kernel that advances a flight: Palmer's model on a moving patch of the ellipsoid, with a solid ground."""

import math
from typing import Annotated, TypeAlias

import numpy as np

from ...components.compiler import ArraySpec, Record, kernel
from ...components.compiler.records import load_quaternion, load_vector, store_quaternion, store_vector
from ...components.entities.motion.fields import ACCELERATION_SLOT, ATTITUDE_SLOT, POSITION_SLOT, VELOCITY_SLOT
from ...components.entities.sea_level import SeaLevelGrid, compute_sea_level_m
from ...protocol.arrays import Array
from ...protocol.spatial.formulas import rotations, wgs84
from ...protocol.spatial.formulas.elementary import RADIANS_PER_DEGREE, Vector, arctan2
from ...protocol.spatial.formulas.vectors import add_scaled, norm
from .flight_record import AirframeArray, FlightArray
from .ground_plane import compute_rise, is_plane_stale
from .palmer import ControlInputs, compute_acceleration, compute_course, integrate_step

_STEP_S = 0.02
_TIME_TOLERANCE_S = 1e-9
_BRAKING_MPS2 = 3.0  # on the ground with the throttle closed
_PATCH_RADIUS_M = 200.0  # the earth falls 3 mm below a tangent plane at this distance
_MAX_SPEED_MPS = 10_000.0  # a higher speed means that the integration has diverged
_MAX_ROLLING_SLOPE = 0.5  # an aircraft leaves ground that descends more steeply

_MotionValues: TypeAlias = Annotated[Array, ArraySpec(np.float64, is_contiguous=False)]


@kernel
def advance_flight(
    flights: FlightArray,
    airframes: AirframeArray,
    throttle: float,
    alpha_deg: float,
    bank_deg: float,
    flaps_deg: float,
    now: float,
    sea_level: SeaLevelGrid,
    motion_values: _MotionValues,
) -> tuple[bool, float, float, float, bool, float]:
    """Integrate a flight up to `now`, and write its ECEF motion to the slots of `motion_values`.

    Returns `(is_complete, airspeed_mps, climb_mps, height_m, has_touched_down, touchdown_mps)`. If `is_complete` is
    false the rest is meaningless: call `fit_ground_planes`, and then this again.

    Raises OverflowError if the integration diverges.
    """
    flight = flights[0]
    airframe = airframes[0]
    controls = ControlInputs(throttle, alpha_deg, bank_deg, flaps_deg)
    # A final partial step is not committed, so the trajectory does not depend on the frame rate.
    while True:
        remaining_s = now - flight.start_time_s - flight.step_count * _STEP_S
        if remaining_s <= _TIME_TOLERANCE_S:
            break
        is_whole_step = remaining_s >= _STEP_S - _TIME_TOLERANCE_S
        if not _try_step(flight, airframe, controls, _STEP_S if is_whole_step else remaining_s):
            return False, 0.0, 0.0, 0.0, False, 0.0
        if not is_whole_step:
            break
        if math.hypot(flight.position_m[0], flight.position_m[1]) > _PATCH_RADIUS_M:
            _move_patch(flight, sea_level)
        store_vector(flight.step_position_m, load_vector(flight.position_m))
        store_vector(flight.step_velocity_mps, load_vector(flight.velocity_mps))
        flight.step_ground_m = flight.ground_m
        flight.step_count += 1

    alt_m = flight.position_m[2]
    vx, vy, vz = load_vector(flight.velocity_mps)
    rest_course = (flight.rest_course[0], flight.rest_course[1])
    acceleration = compute_acceleration(airframe, controls, flight.ground_m, rest_course, alt_m, (vx, vy, vz))
    if alt_m <= flight.ground_m:
        acceleration = add_scaled(acceleration, (vx, vy, 0.0), -_compute_braking_rate(throttle, vx, vy))
        if flight.has_terrain:  # the model rolls on level ground, and the slope moves it up or down
            vz = compute_rise(flight, vx, vy)
    _store_slots(motion_values, POSITION_SLOT, _compute_location(flight))
    _store_slots(motion_values, ATTITUDE_SLOT, _compute_orientation(flight, controls, (vx, vy, vz)))
    _store_slots(motion_values, VELOCITY_SLOT, _rotate_to_ecef(flight, (vx, vy, vz)))
    _store_slots(motion_values, ACCELERATION_SLOT, _rotate_to_ecef(flight, acceleration))
    return True, norm((vx, vy, vz)), vz, alt_m - flight.ground_m, flight.has_touched_down, flight.touchdown_mps


def _try_step(flight: Record, airframe: Record, controls: ControlInputs, step_s: float) -> bool:
    """Set the current state to that `step_s` after the last whole step. Return false if the plane must be refitted."""
    start_m = load_vector(flight.step_position_m)
    ground_m = flight.step_ground_m
    was_airborne = start_m[2] > ground_m
    rest_course = (flight.rest_course[0], flight.rest_course[1])
    position_m, velocity_mps = integrate_step(
        airframe, controls, ground_m, rest_course, start_m, load_vector(flight.step_velocity_mps), step_s
    )
    if not norm(velocity_mps) < _MAX_SPEED_MPS:  # true for NaN too
        raise OverflowError("the integration has diverged")
    x, y, z = position_m
    vx, vy, vz = velocity_mps
    if flight.has_terrain:
        if is_plane_stale(flight, position_m):
            store_vector(flight.plane_position_m, position_m)
            return False
        rise_m = compute_rise(flight, x - flight.plane_position_m[0], y - flight.plane_position_m[1])
        ground_m = flight.plane_height_m + rise_m
    flight.rest_course[0], flight.rest_course[1] = compute_course(velocity_mps, rest_course)[1]

    contact_alt_m = ground_m
    if not was_airborne and vz <= 0:
        contact_alt_m += _MAX_ROLLING_SLOPE * math.hypot(x - start_m[0], y - start_m[1])
    if z <= contact_alt_m:
        if was_airborne:
            flight.has_touched_down = True
            flight.touchdown_mps = compute_rise(flight, vx, vy) - vz
        speed_fraction = max(0.0, 1 - _compute_braking_rate(controls.throttle, vx, vy) * step_s)
        position_m = (x, y, ground_m)
        velocity_mps = (vx * speed_fraction, vy * speed_fraction, max(vz, 0.0))
    store_vector(flight.position_m, position_m)
    store_vector(flight.velocity_mps, velocity_mps)
    flight.ground_m = ground_m
    return True


def _compute_braking_rate(throttle: float, vx: float, vy: float) -> float:
    """Return the fraction of the ground speed that the brakes remove per second, for an aircraft on the ground."""
    ground_speed_mps = math.hypot(vx, vy)
    if throttle > 0 or ground_speed_mps == 0:
        return 0.0
    return _BRAKING_MPS2 / ground_speed_mps


def _rotate_to_ecef(flight: Record, vector: Vector) -> Vector:
    """Convert `vector` from the model's axes to ECEF axes."""
    return rotations.rotate(load_quaternion(flight.patch_attitude), (vector[0], -vector[1], -vector[2]))


def _compute_location(flight: Record) -> Vector:
    """Return the current ECEF location of `flight`."""
    x, y, z = load_vector(flight.position_m)
    return add_scaled(load_vector(flight.origin_ecef_m), _rotate_to_ecef(flight, (x, y, z - flight.origin_alt_m)), 1.0)


def _move_patch(flight: Record, sea_level: SeaLevelGrid) -> None:
    """Move the origin of the patch to the aircraft, and tilt the patch to be level there."""
    lat_deg, lon_deg, _ = wgs84.ecef_to_geodetic(_compute_location(flight))
    alt_m = flight.position_m[2]
    if flight.is_ground_sea_level:
        sea_level_m = compute_sea_level_m(sea_level, lat_deg, lon_deg)
        alt_m = sea_level_m if alt_m <= flight.ground_m else max(alt_m, sea_level_m)
        flight.ground_m = sea_level_m
    attitude = load_quaternion(flight.patch_attitude)
    tilt = wgs84.compute_transport_rotation(attitude, wgs84.compute_ned_frame(lat_deg, lon_deg))
    store_quaternion(flight.patch_attitude, rotations.compose(tilt, attitude))
    store_vector(flight.origin_ecef_m, wgs84.geodetic_to_ecef((lat_deg, lon_deg, alt_m)))
    flight.origin_alt_m = alt_m
    store_vector(flight.position_m, (0.0, 0.0, alt_m))
    flight.is_plane_valid = False


def _compute_orientation(flight: Record, controls: ControlInputs, velocity_mps: Vector) -> Vector:
    """Return the DIS Euler angles of `flight`. The nose is the angle of attack above the flight path."""
    rest_course = (flight.rest_course[0], flight.rest_course[1])
    ground_speed_mps, (cos_course, sin_course) = compute_course(velocity_mps, rest_course)
    course_rad = arctan2(-sin_course, cos_course)
    climb_rad = arctan2(velocity_mps[2], ground_speed_mps)
    path = rotations.from_euler((course_rad, climb_rad, controls.bank_deg * RADIANS_PER_DEGREE))
    body = rotations.compose(path, rotations.from_euler((0.0, controls.alpha_deg * RADIANS_PER_DEGREE, 0.0)))
    return rotations.to_euler(rotations.compose(load_quaternion(flight.patch_attitude), body))


def _store_slots(values: Array, first_slot: int, vector: Vector) -> None:
    values[first_slot], values[first_slot + 1], values[first_slot + 2] = vector
