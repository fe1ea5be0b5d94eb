"""Applies the motion fields of `spawn` and `set`.

A local field keeps the other local fields: a new latitude keeps the heading, and a new heading keeps the speed.
"""

import math

from ....protocol.arrays import Array
from ....protocol.spatial.formulas import rotations
from ....protocol.spatial.formulas.elementary import DEGREES_PER_RADIAN, RADIANS_PER_DEGREE, Quaternion, Vector, sin_cos
from ....protocol.spatial.formulas.vectors import ZERO_VECTOR, scale
from ...compiler import FloatMatrix, IndexArray, Record, kernel
from ...compiler.records import load_quaternion, load_vector, prefetch_record, store_quaternion, store_vector
from ..sea_level import SeaLevelGrid
from . import fields as bits
from .anchoring import anchor_at_location, bend_course, has_tracked_coordinates, move_entity
from .record import PREFETCH_DISTANCE, MotionMode, Motions, get_held_fields, load_last_set, store_last_set


@kernel
def set_motion_fields(
    motions: Motions, sea_level: SeaLevelGrid, rows: IndexArray, fields: int, values: FloatMatrix, is_spawn: bool
) -> None:
    """Set the `fields` of `rows` to `values`, which has a row for each slot and a column for each entity."""
    replaced_fields = bits.get_other_forms(fields)
    for index in range(len(rows)):
        prefetch_record(motions, rows[index] + PREFETCH_DISTANCE, motions.itemsize)
        motion = motions[rows[index]]
        for slot in range(bits.STATE_SLOT_COUNT):
            if fields & bits.SLOT_FIELDS[slot]:
                motion.last_set[slot] = values[slot, index]
        motion.held_fields &= ~(fields | replaced_fields)
        apply_fields(motion, fields, sea_level)
        _apply_derivatives(motion, fields, values[:, index])
        if is_spawn:
            motion.is_new = True
        else:
            _mark_as_set(motion, fields, replaced_fields)


def _mark_as_set(motion: Record, fields: int, replaced_fields: int) -> None:
    """Add `fields` to those of this frame. The other components of a vector that one of them changes stay set."""
    replaced_vectors = motion.set_fields & replaced_fields
    if replaced_vectors & bits.LOCATION:
        # The location stays held, so that `location_ecef_m += step` can be followed by a height in every frame.
        store_last_set(motion, bits.POSITION_SLOT, load_vector(motion.location))
        motion.is_position_geodetic = False
        motion.held_fields = motion.held_fields & ~bits.GEODETIC | bits.LOCATION
        fields = fields & ~bits.GEODETIC | bits.LOCATION
    if replaced_vectors & bits.ORIENTATION:
        fields |= bits.ANGLES
    if replaced_vectors & bits.VELOCITY_VECTORS and fields & bits.COURSE:
        fields |= bits.COURSE
    motion.set_fields = motion.set_fields & ~replaced_fields | fields


def _load_slots(slots: Array, first_slot: int) -> Vector:
    return slots[first_slot], slots[first_slot + 1], slots[first_slot + 2]


def _apply_derivatives(motion: Record, fields: int, slots: Array) -> None:
    if fields & bits.ACCELERATION:
        acceleration = _load_slots(slots, bits.ACCELERATION_SLOT)
        store_vector(motion.acceleration, acceleration)
        motion.has_given_acceleration = acceleration != ZERO_VECTOR
    if fields & bits.RATES:
        rates = _load_slots(slots, bits.RATES_SLOT)
        store_vector(motion.rates, rates)
        motion.given_rate_fields = 0
        for axis in range(3):
            if rates[axis]:
                motion.given_rate_fields |= bits.ROLL >> axis
    if fields & bits.PARTS:
        motion.parts_age_s = 0.0


def apply_fields(motion: Record, fields: int, sea_level: SeaLevelGrid) -> None:
    """Give the position, attitude and velocity `fields` their values in `last_set`, and hold them.

    With no fields, this only bends a course to the earth.
    """
    is_on_course = motion.mode == MotionMode.COURSE
    if fields & bits.LOCATION:
        _apply_location(motion)
    elif is_on_course and not motion.is_anchor_current:
        bend_course(motion, sea_level)
    keeps_anchor = has_tracked_coordinates(motion) and fields & bits.LAT_LON
    if not motion.is_anchor_current and not keeps_anchor and (is_on_course or fields & bits.LOCAL_FIELDS):
        anchor_at_location(motion, sea_level)
    if fields & bits.GEODETIC:
        _apply_geodetic_position(motion, fields, sea_level)

    if fields & bits.VELOCITY_FIELDS:
        _select_mode(motion, fields)
    follows_nose = is_course_steered(motion, fields)
    if fields & bits.ORIENTATION:
        store_quaternion(motion.attitude, rotations.from_euler(load_last_set(motion, bits.ATTITUDE_SLOT)))
    if fields & bits.ANGLES or follows_nose:
        angles_deg = _resolve_angles(motion, fields)
        if fields & bits.ANGLES:
            _apply_angles(motion, fields, angles_deg)
        if follows_nose:
            _apply_course(motion, fields, angles_deg)
    if fields & bits.VELOCITY:
        store_vector(motion.velocity, load_last_set(motion, bits.VELOCITY_SLOT))
    if fields & bits.VELOCITY_NED:
        velocity_ned_mps = load_last_set(motion, bits.VELOCITY_SLOT)
        store_vector(motion.velocity, rotations.rotate(load_quaternion(motion.anchor_frame), velocity_ned_mps))
    motion.held_fields |= fields


def _apply_location(motion: Record) -> None:
    store_vector(motion.location, load_last_set(motion, bits.POSITION_SLOT))
    motion.is_anchor_current = False
    motion.is_above_sea_level = False
    motion.is_position_geodetic = False
    motion.held_fields &= motion.estimated_fields | ~bits.LOCAL_FIELDS  # the local frame has changed


def _apply_geodetic_position(motion: Record, fields: int, sea_level: SeaLevelGrid) -> None:
    lat_deg, lon_deg, height_m = load_last_set(motion, bits.POSITION_SLOT)
    is_tracked = has_tracked_coordinates(motion)
    omitted_fields = bits.LAT_LON & ~fields
    if is_tracked and fields & bits.LAT_LON:
        omitted_fields = 0
        lat_deg = max(-90.0, min(lat_deg, 90.0))  # which its tracked rate may have taken beyond a pole
    if omitted_fields & bits.LAT:
        lat_deg = motion.lat_deg
    if omitted_fields & bits.LON:
        lon_deg = motion.lon_deg
    for axis in range(2):
        if fields & bits.LAT << axis:
            motion.tracked_rates_degps[axis] = 0.0
    if fields & bits.HEIGHTS:
        motion.height_m = height_m
        motion.is_above_sea_level = fields & bits.ALT_MSL != 0
        motion.tracked_climb_mps = 0.0
    shift = move_entity(motion, lat_deg, lon_deg, False, sea_level)
    motion.is_position_geodetic = True
    if fields & bits.LAT_LON:
        _rotate_held_vectors(motion, motion.held_fields & ~fields, shift)
    if not is_tracked:
        coordinates = (lat_deg, lon_deg, motion.height_m)
        for axis in range(3):
            if not bits.SLOT_FIELDS[axis] & (fields | motion.held_fields):
                motion.last_set[axis] = coordinates[axis]


def _rotate_held_vectors(motion: Record, held_fields: int, shift: Quaternion) -> None:
    """Turn an ECEF orientation and velocity among `held_fields` by `shift`, as the local frame has turned."""
    if held_fields & bits.ORIENTATION:
        attitude = rotations.compose(shift, rotations.from_euler(load_last_set(motion, bits.ATTITUDE_SLOT)))
        store_last_set(motion, bits.ATTITUDE_SLOT, rotations.to_euler(attitude))
    if held_fields & bits.VELOCITY:
        store_last_set(motion, bits.VELOCITY_SLOT, rotations.rotate(shift, load_last_set(motion, bits.VELOCITY_SLOT)))


def _select_mode(motion: Record, fields: int) -> None:
    if motion.mode == MotionMode.TRACKED:
        motion.estimated_fields &= ~bits.POSITION_FIELDS
        if not motion.set_fields & bits.ACCELERATION:
            store_vector(motion.acceleration, ZERO_VECTOR)
    motion.mode = MotionMode.STRAIGHT if fields & bits.VELOCITY else MotionMode.COURSE
    motion.is_velocity_ned = fields & bits.VELOCITY_NED != 0


def is_course_steered(motion: Record, fields: int) -> bool:
    """Return whether the entity is on a course, and a set of `fields` aligns its velocity with its heading."""
    if motion.mode != MotionMode.COURSE or motion.is_velocity_ned:
        return False
    if fields & (bits.COURSE | bits.HEADING | bits.ORIENTATION):
        return True
    return bool(fields & bits.ANGLES and not motion.has_given_acceleration and not motion.given_rate_fields)


def _resolve_angles(motion: Record, fields: int) -> Vector:
    """Return the heading, pitch and roll in degrees: as given, else as held if one is given, else as they now are."""
    heading_deg, pitch_deg, roll_deg = load_last_set(motion, bits.ATTITUDE_SLOT)
    omitted_fields = bits.ANGLES
    if fields & bits.ANGLES:
        omitted_fields &= ~(fields | get_held_fields(motion))
    if omitted_fields:
        frame = load_quaternion(motion.anchor_frame)
        local_attitude = rotations.compose(rotations.invert(frame), load_quaternion(motion.attitude))
        current_deg = scale(rotations.to_euler(local_attitude), DEGREES_PER_RADIAN)
        if omitted_fields & bits.HEADING:
            heading_deg = current_deg[0]
        if omitted_fields & bits.PITCH:
            pitch_deg = current_deg[1]
        if omitted_fields & bits.ROLL:
            roll_deg = current_deg[2]
    return heading_deg, pitch_deg, roll_deg


def _apply_angles(motion: Record, fields: int, angles_deg: Vector) -> None:
    local_attitude = rotations.from_euler(scale(angles_deg, RADIANS_PER_DEGREE))
    store_quaternion(motion.attitude, rotations.compose(load_quaternion(motion.anchor_frame), local_attitude))
    store_last_set(motion, bits.ATTITUDE_SLOT, angles_deg)
    if not motion.given_rate_fields & ~(fields | motion.held_fields):  # otherwise a given rate moves the omitted angles
        motion.held_fields |= bits.ANGLES


def _apply_course(motion: Record, fields: int, angles_deg: Vector) -> None:
    frame = load_quaternion(motion.anchor_frame)
    north, east, down = rotations.rotate_inverse(frame, load_vector(motion.velocity))
    speed_mps, climb_mps, _ = load_last_set(motion, bits.VELOCITY_SLOT)
    known_fields = fields | get_held_fields(motion)
    if not known_fields & bits.SPEED:
        speed_mps = math.sqrt(north * north + east * east)
        if motion.is_astern:
            speed_mps = -speed_mps
    if not known_fields & bits.CLIMB:
        climb_mps = -down
    motion.is_astern = speed_mps < 0
    motion.last_set[bits.VELOCITY_SLOT] = speed_mps
    motion.last_set[bits.VELOCITY_SLOT + 1] = climb_mps
    if not motion.has_given_acceleration:
        motion.held_fields |= bits.COURSE

    heading_deg, pitch_deg, _ = angles_deg
    if abs(pitch_deg) > 90 and sin_cos(pitch_deg * RADIANS_PER_DEGREE)[1] < 0:  # the nose is beyond the vertical
        speed_mps = -speed_mps
    sine, cosine = sin_cos(heading_deg * RADIANS_PER_DEGREE)
    store_vector(motion.velocity, rotations.rotate(frame, (speed_mps * cosine, speed_mps * sine, -climb_mps)))
