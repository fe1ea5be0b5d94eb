"""Advances a local entity from one frame to the next."""

from ....protocol.spatial.formulas import rotations
from ....protocol.spatial.formulas.dead_reckoning import compute_displacement
from ....protocol.spatial.formulas.vectors import ZERO_VECTOR, add_scaled, dot, scale, subtract
from ...compiler import Record
from ...compiler.records import load_quaternion, load_vector, store_quaternion, store_vector
from ..sea_level import SeaLevelGrid
from . import fields as bits
from .anchoring import has_tracked_coordinates
from .record import MotionMode
from .setting import apply_fields

_POLAR_AXIS_DISTANCE_M = 15_000.0  # includes every polar latitude, up to a height of 2,000 km


def advance_motion(motion: Record, seconds: float, max_run_m: float, sea_level: SeaLevelGrid) -> None:
    """Extrapolate `motion` by `seconds`, except that what was set since the last frame is valid at the new time.

    A course is bent to the earth once it has run `max_run_m` from its anchor.
    """
    if motion.is_new:
        return
    pinned_fields = motion.set_fields
    is_changed = False
    if not _is_position_pinned(motion):
        _advance_location(motion, seconds)
        is_changed = True
    rates = load_vector(motion.rates)
    if rates != ZERO_VECTOR and not _is_attitude_pinned(motion):
        store_quaternion(motion.attitude, rotations.apply_turn(load_quaternion(motion.attitude), scale(rates, seconds)))
        is_changed = True
    if not pinned_fields & bits.PARTS:
        motion.parts_age_s += seconds
    pinned_fields &= bits.LOCAL_FIELDS | bits.ORIENTATION
    if is_changed and (pinned_fields or _needs_bending(motion, max_run_m)):
        apply_fields(motion, pinned_fields, sea_level)


def _is_position_pinned(motion: Record) -> bool:
    fields = motion.set_fields
    if fields & bits.LAT and fields & bits.LON:
        return bool(fields & bits.HEIGHTS or (has_tracked_coordinates(motion) and not motion.tracked_climb_mps))
    return bool(fields & bits.LOCATION)


def _is_attitude_pinned(motion: Record) -> bool:
    if motion.set_fields & bits.ANGLES:
        return bool(motion.held_fields & bits.ANGLES == bits.ANGLES)
    return bool(motion.set_fields & bits.ORIENTATION)


def _advance_location(motion: Record, seconds: float) -> None:
    velocity = load_vector(motion.velocity)
    acceleration = load_vector(motion.acceleration)
    is_velocity_pinned = motion.set_fields & (bits.SPEED | bits.VELOCITY_VECTORS) != 0
    if motion.set_fields & (bits.ATTITUDE_FIELDS | bits.CLIMB) and motion.held_fields & bits.SPEED:
        is_velocity_pinned = True
    if is_velocity_pinned:  # the acceleration leads up to that velocity, and not away from it
        velocity = add_scaled(velocity, acceleration, -seconds)
    displacement = compute_displacement(velocity, acceleration, seconds)
    store_vector(motion.location, add_scaled(load_vector(motion.location), displacement, 1.0))
    store_vector(motion.velocity, add_scaled(velocity, acceleration, seconds))
    motion.is_anchor_current = False
    if has_tracked_coordinates(motion):
        motion.height_m += motion.tracked_climb_mps * seconds
        for axis in range(2):
            motion.last_set[axis] += float(motion.tracked_rates_degps[axis]) * seconds


def _needs_bending(motion: Record, max_run_m: float) -> bool:
    if motion.mode != MotionMode.COURSE:
        return False
    location = load_vector(motion.location)
    run = subtract(location, load_vector(motion.anchor_location))
    # Near a pole a held heading changes quickly, and is corrected only by bending.
    is_polar = location[0] * location[0] + location[1] * location[1] < _POLAR_AXIS_DISTANCE_M**2
    return bool(dot(run, run) > max_run_m * max_run_m or (is_polar and motion.held_fields))
