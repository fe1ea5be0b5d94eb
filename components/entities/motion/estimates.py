"""Puts estimated rates into a local entity's motion, and takes them out when their sets have stopped."""

from ....protocol.spatial.formulas import rotations, wgs84
from ....protocol.spatial.formulas.elementary import Vector
from ....protocol.spatial.formulas.vectors import ZERO_VECTOR, add_scaled, dot, subtract
from ...compiler import Record
from ...compiler.records import load_quaternion, load_vector, store_vector
from ..sea_level import SeaLevelGrid
from . import fields as bits
from .anchoring import POLAR_LAT_DEG, anchor_at_location
from .record import MotionMode, load_last_set, store_last_set
from .setting import apply_fields

_MIN_CLIMB_MPS = 1e-9  # less is rounding error


def _compute_down(motion: Record) -> Vector:
    return rotations.rotate(load_quaternion(motion.anchor_frame), wgs84.DOWN)


def _store_tracked_rates(motion: Record) -> None:
    """Let each coordinate that is not being set continue at its rate in the entity's velocity."""
    velocity_ned_mps = rotations.rotate_inverse(load_quaternion(motion.anchor_frame), load_vector(motion.velocity))
    geodetic = (motion.lat_deg, motion.lon_deg, motion.height_m)
    lat_degps, lon_degps, climb_mps = subtract(wgs84.move_along_rhumb_line(geodetic, velocity_ned_mps), geodetic)
    driven_fields = motion.held_fields | motion.estimated_fields
    if driven_fields & (bits.LAT | bits.LOCATION):
        lat_degps = 0.0
    if driven_fields & (bits.LON | bits.LOCATION) or abs(motion.lat_deg) > POLAR_LAT_DEG:
        lon_degps = 0.0
    if driven_fields & (bits.HEIGHTS | bits.LOCATION) or abs(climb_mps) <= _MIN_CLIMB_MPS:
        climb_mps = 0.0
    motion.tracked_rates_degps[0] = lat_degps
    motion.tracked_rates_degps[1] = lon_degps
    motion.tracked_climb_mps = climb_mps


def adopt_velocity(motion: Record, velocity: Vector, acceleration: Vector, offset_m: Vector) -> None:
    """Track the entity with the estimates from its positions, which put it `offset_m` from the last of them."""
    if motion.mode != MotionMode.TRACKED:
        motion.mode = MotionMode.TRACKED
        _store_tracked_rates(motion)
    motion.estimated_fields = motion.estimated_fields & ~bits.VELOCITY_FIELDS | bits.POSITION_FIELDS
    store_vector(motion.velocity, velocity)
    if not motion.set_fields & bits.ACCELERATION:
        store_vector(motion.acceleration, acceleration)
        motion.has_given_acceleration = False
    if offset_m != ZERO_VECTOR:
        store_vector(motion.location, add_scaled(load_vector(motion.location), offset_m, 1.0))
        motion.is_anchor_current = False


def adopt_climb(motion: Record, climb_mps: float) -> None:
    """Replace the vertical velocity by the estimate from the entity's heights."""
    down = _compute_down(motion)
    velocity = load_vector(motion.velocity)
    store_vector(motion.velocity, add_scaled(velocity, down, -climb_mps - dot(velocity, down)))
    if motion.held_fields & bits.VELOCITY:
        velocity = load_last_set(motion, bits.VELOCITY_SLOT)
        store_last_set(motion, bits.VELOCITY_SLOT, add_scaled(velocity, down, -climb_mps - dot(velocity, down)))
    if motion.held_fields & bits.VELOCITY_NED:
        motion.last_set[bits.VELOCITY_SLOT + 2] = -climb_mps
    if motion.held_fields & bits.CLIMB:
        motion.last_set[bits.VELOCITY_SLOT + 1] = climb_mps
    motion.estimated_fields |= bits.HEIGHTS


def adopt_acceleration(motion: Record, acceleration: Vector) -> None:
    """Use the acceleration that was estimated from the entity's velocities."""
    if motion.mode == MotionMode.COURSE:  # which follows the earth's curvature without an acceleration
        velocity = load_vector(motion.velocity)
        down = _compute_down(motion)
        level_speed_squared = dot(velocity, velocity) - dot(velocity, down) ** 2
        acceleration = add_scaled(acceleration, down, -level_speed_squared / wgs84.EQUATORIAL_RADIUS_M)
    store_vector(motion.acceleration, acceleration)
    motion.has_given_acceleration = False
    motion.estimated_fields |= bits.VELOCITY_FIELDS


def adopt_rates(motion: Record, rates: Vector) -> None:
    """Use the estimated angular velocity about the axes of the held angles. The other axes keep their given rates."""
    held_angles = bits.ANGLES if motion.held_fields & bits.ORIENTATION else motion.held_fields
    motion.given_rate_fields &= ~held_angles
    for axis in range(3):
        if held_angles & bits.ROLL >> axis:
            motion.rates[axis] = rates[axis]
        elif not motion.given_rate_fields & bits.ROLL >> axis:
            motion.rates[axis] = 0.0  # no set corrects this angle, so the errors of an estimate would accumulate
    motion.estimated_fields |= bits.ATTITUDE_FIELDS


def end_estimates(motion: Record, fields: int, last_location: Vector, sea_level: SeaLevelGrid) -> None:
    """Return `fields`, whose sets have stopped, to their last values, and zero their estimated rates."""
    if fields & bits.LOCATION:
        motion.mode = MotionMode.STRAIGHT
        motion.is_anchor_current = False
        store_vector(motion.location, last_location)
        store_vector(motion.velocity, ZERO_VECTOR)
    if fields & (bits.LOCATION | bits.VELOCITY):
        store_vector(motion.acceleration, ZERO_VECTOR)
    if fields & bits.ORIENTATION:
        adopt_rates(motion, ZERO_VECTOR)
    restored_fields = motion.held_fields & fields
    if fields & bits.LOCATION:
        restored_fields &= ~bits.POSITION_FIELDS
    apply_fields(motion, restored_fields, sea_level)
    if fields & bits.POSITION_FIELDS == bits.HEIGHTS:
        if not motion.is_anchor_current:
            anchor_at_location(motion, sea_level)
        adopt_climb(motion, 0.0)
    drop_estimates(motion, fields)


def drop_estimates(motion: Record, fields: int) -> None:
    """Keep the rates of `fields` as they are, and no longer as estimates."""
    motion.estimated_fields &= ~fields


def end_frame(motion: Record) -> None:
    """Forget the sets of this frame."""
    motion.held_fields &= motion.estimated_fields
    motion.set_fields = 0
    motion.is_new = False
