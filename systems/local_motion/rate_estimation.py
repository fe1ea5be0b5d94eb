"""Inference: estimates the velocity, acceleration and angular velocity that a user omits, from the values they set."""

import math
from typing import NamedTuple

from ...components import Column, Frame
from ...components.compiler import Record, kernel
from ...components.compiler.records import load_quaternion, load_vector, prefetch_record, store_quaternion, store_vector
from ...components.entities.motion import estimates
from ...components.entities.motion import fields as bits
from ...components.entities.motion.record import MOTION_HEAD_SIZE, PREFETCH_DISTANCE, MotionMode, Motions
from ...components.entities.motion.setting import is_course_steered
from ...components.entities.sea_level import SeaLevelGrid
from ...protocol.spatial.formulas import rotations
from ...protocol.spatial.formulas.elementary import Quaternion, Vector
from ...protocol.spatial.formulas.vectors import ZERO_VECTOR, add_scaled, dot, scale, subtract
from ..system import Phase, System
from .estimator import ESTIMATOR_DTYPE, ESTIMATOR_HEAD_SIZE, Estimators, Limits, add_sample

_LOCATION_LIMITS = Limits(
    2.0, tolerance_per_s=30.0, max_first_rate=12_000.0, max_change_per_s=5.0, max_step=5.0, process_noise=2.0
)
_HEIGHT_LIMITS = Limits(2.0, tolerance_per_s=30.0, max_first_rate=300.0)
_VELOCITY_LIMITS = Limits(10.0, tolerance_per_s=30.0, max_first_rate=100.0)
_ATTITUDE_LIMITS = Limits(
    1.0, tolerance_per_s=1.0, max_first_rate=10.0, max_change_per_s=1.0, max_step=0.1, process_noise=0.01
)
_VERTICAL_VELOCITY = bits.CLIMB | bits.VELOCITY_VECTORS
_HORIZONTAL_POSITION = bits.LAT_LON | bits.LOCATION
_MAX_SERIES_SINE_SQUARED = 1e-4  # up to which the series has a relative error below 1e-13


class _EstimatorColumns(NamedTuple):
    location: Estimators
    height: Estimators
    velocity: Estimators
    attitude: Estimators


_COLUMNS = [Column(dtype=ESTIMATOR_DTYPE) for _ in _EstimatorColumns._fields]


class Inference(System):
    """Gives the fields that are set repeatedly an estimated rate of change, and ends it when their sets stop."""

    phase = Phase.PUBLISH

    def process(self, frame: Frame) -> None:
        """Take this frame's sets as samples, and then forget them."""
        local = frame.world.local
        if local.has_sets or local.has_estimates:
            columns = _EstimatorColumns(*map(local.get_storage, _COLUMNS))
            local.has_estimates = _estimate_rates(
                local.motions, columns, local.size, frame.now, frame.dt, local.sea_level_grid
            )
        elif local.has_spawns:
            _end_frames(local.motions, local.size)  # which needs no memory for estimators
        local.has_sets = False
        local.has_spawns = False


@kernel
def _end_frames(motions: Motions, row_count: int) -> None:
    for row in range(row_count):
        estimates.end_frame(motions[row])


@kernel
def _estimate_rates(
    motions: Motions, columns: _EstimatorColumns, row_count: int, now: float, dt: float, sea_level: SeaLevelGrid
) -> bool:
    """Update the estimates of every row, and return whether any row has one."""
    has_estimates = False
    for row in range(row_count):
        prefetch_record(motions, row + PREFETCH_DISTANCE, MOTION_HEAD_SIZE)
        motion = motions[row]
        if motion.set_fields:
            if motion.set_fields & _HORIZONTAL_POSITION:  # the next rows were probably set alike
                prefetch_record(columns.location, row + PREFETCH_DISTANCE, ESTIMATOR_HEAD_SIZE)
            if motion.set_fields & bits.ATTITUDE_FIELDS:
                prefetch_record(columns.attitude, row + PREFETCH_DISTANCE, ESTIMATOR_HEAD_SIZE)
            _reset_overridden_estimators(motion, columns, row)
            _add_samples(motion, columns, row, now, dt)
        if motion.estimated_fields:
            expired_fields = _find_expired_fields(motion, columns, row, now)
            if expired_fields:
                estimates.end_estimates(motion, expired_fields, load_vector(columns.location[row].sample), sea_level)
            has_estimates |= motion.estimated_fields != 0
        if motion.held_fields or motion.set_fields or motion.is_new:
            estimates.end_frame(motion)
    return has_estimates


def _reset_overridden_estimators(motion: Record, columns: _EstimatorColumns, row: int) -> None:
    """Discard the samples and the estimate of each quantity whose rate the user has given in this frame."""
    if motion.set_fields & bits.VELOCITY_FIELDS:
        columns.location[row].has_sample = False
    if motion.set_fields & _VERTICAL_VELOCITY:
        columns.height[row].has_sample = False
        estimates.drop_estimates(motion, bits.HEIGHTS)
    if motion.set_fields & bits.ACCELERATION:
        columns.velocity[row].has_sample = False
        estimates.drop_estimates(motion, bits.VELOCITY_FIELDS)
    if motion.set_fields & bits.RATES:
        columns.attitude[row].has_sample = False
        estimates.drop_estimates(motion, bits.ATTITUDE_FIELDS)


def _add_samples(motion: Record, columns: _EstimatorColumns, row: int, now: float, dt: float) -> None:
    fields = motion.set_fields
    if fields & _HORIZONTAL_POSITION:
        was_tracked = motion.mode == MotionMode.TRACKED
        if not fields & bits.VELOCITY_FIELDS:
            _sample_location(motion, columns.location[row], now, dt)
        if motion.mode == MotionMode.TRACKED and not was_tracked:
            columns.height[row].has_sample = False
            columns.velocity[row].has_sample = False
    elif fields & bits.HEIGHTS and not fields & _VERTICAL_VELOCITY and motion.mode != MotionMode.TRACKED:
        _sample_height(motion, columns.height[row], now, dt)
    if _is_velocity_sampled(motion):
        _sample_velocity(motion, columns.velocity[row], now, dt)
    if fields & bits.ATTITUDE_FIELDS and not fields & bits.RATES:
        _sample_attitude(motion, columns.attitude[row], now, dt)


def _is_velocity_sampled(motion: Record) -> bool:
    """Return whether this frame's sets determine the velocity. Only a speed or a velocity ends a given acceleration."""
    fields = motion.set_fields
    if fields & bits.ACCELERATION:
        return False
    if fields & (bits.SPEED | bits.VELOCITY_VECTORS):
        return True
    if motion.has_given_acceleration:
        return False
    # A velocity that no set determines follows from the last estimate, whose errors would accumulate.
    return bool(fields & bits.CLIMB or (is_course_steered(motion, fields) and not fields & _HORIZONTAL_POSITION))


def _sample_location(motion: Record, estimator: Record, now: float, dt: float) -> None:
    location = load_vector(motion.location)
    estimate = add_sample(estimator, subtract(location, load_vector(estimator.sample)), now, dt, _LOCATION_LIMITS)
    store_vector(estimator.sample, location)
    if estimate.is_accepted:
        estimates.adopt_velocity(motion, estimate.rate, estimate.second_derivative, estimate.offset)


def _sample_height(motion: Record, estimator: Record, now: float, dt: float) -> None:
    last_height_m, last_datum_m, was_above_sea_level = load_vector(estimator.sample)
    change_m = motion.height_m - last_height_m
    if bool(was_above_sea_level) != motion.is_above_sea_level:  # otherwise the slope of the geoid would be a climb
        change_m += motion.datum_m - last_datum_m
    estimate = add_sample(estimator, (change_m, 0.0, 0.0), now, dt, _HEIGHT_LIMITS)
    store_vector(estimator.sample, (motion.height_m, motion.datum_m, 1.0 if motion.is_above_sea_level else 0.0))
    if estimate.is_accepted:
        estimates.adopt_climb(motion, estimate.rate[0])


def _sample_velocity(motion: Record, estimator: Record, now: float, dt: float) -> None:
    velocity = load_vector(motion.velocity)
    estimate = add_sample(estimator, subtract(velocity, load_vector(estimator.sample)), now, dt, _VELOCITY_LIMITS)
    store_vector(estimator.sample, velocity)
    if estimate.is_accepted:
        final_velocity = add_scaled(velocity, estimate.rate, estimator.expiry_time - now)
        reverses = dot(velocity, final_velocity) <= 1e-6  # an entity that brakes must stop
        estimates.adopt_acceleration(motion, ZERO_VECTOR if reverses else estimate.rate)


def _sample_attitude(motion: Record, estimator: Record, now: float, dt: float) -> None:
    attitude = load_quaternion(motion.attitude)
    turn_rad = _compute_turn(load_quaternion(estimator.sample), attitude)
    estimate = add_sample(estimator, turn_rad, now, dt, _ATTITUDE_LIMITS)
    store_quaternion(estimator.sample, attitude)
    if estimate.is_accepted:
        estimates.adopt_rates(motion, estimate.rate)


def _compute_turn(start: Quaternion, end: Quaternion) -> Vector:
    """Return `rotations.compute_turn`. The small turn of a single frame needs only the series of the arcsine."""
    w, x, y, z = rotations.compose(rotations.invert(start), end)
    sine_squared = dot((x, y, z), (x, y, z))
    if sine_squared > _MAX_SERIES_SINE_SQUARED:
        return rotations.to_vector((w, x, y, z))
    return scale((x, y, z), math.copysign(2 + sine_squared * (1 / 3 + sine_squared * 0.15), w))


def _find_expired_fields(motion: Record, columns: _EstimatorColumns, row: int, now: float) -> int:
    fields = motion.estimated_fields
    expired_fields = 0
    if fields & bits.LOCATION:
        if columns.location[row].expiry_time < now:
            expired_fields |= bits.POSITION_FIELDS
    elif fields & bits.HEIGHTS and columns.height[row].expiry_time < now:
        expired_fields |= bits.HEIGHTS
    if fields & bits.VELOCITY and columns.velocity[row].expiry_time < now:
        expired_fields |= bits.VELOCITY_FIELDS
    if fields & bits.ORIENTATION and columns.attitude[row].expiry_time < now:
        expired_fields |= bits.ATTITUDE_FIELDS
    return expired_fields
