"""Kernels that give the attributes of `State` from an ECEF pose, for one entity or for arrays."""

import math
from typing import Annotated, TypeAlias

import numpy as np

from ...protocol.arrays import Array
from ...protocol.spatial.formulas import rotations, wgs84
from ...protocol.spatial.formulas.elementary import Quaternion, Vector
from ..compiler import ArraySpec, FloatMatrix, IndexArray, Record, kernel
from ..compiler.records import load_quaternion, load_row_vector, load_vector, store_row_quaternion, store_row_vector
from .motion import fields as bits
from .motion.record import Motions, get_held_fields, load_last_set
from .sea_level import SeaLevelGrid, compute_sea_level_m

Triple: TypeAlias = tuple[float, float, float]
Components: TypeAlias = Annotated[Array, ArraySpec(np.float64, 2, is_contiguous=False, is_read_only=True)]
"""Vectors or quaternions, in shape (3, n) or (4, n)."""

_ROUNDING_ERROR_DEG = 1e-9


def _derive_field(
    field: int, location: Vector, velocity: Vector, attitude: Quaternion, sea_level: SeaLevelGrid
) -> Vector:
    """Return the three slots in which `field` lies: for `bits.PITCH`, the heading, pitch and roll."""
    if field == bits.LOCATION:
        return location
    if field == bits.VELOCITY:
        return velocity
    if field == bits.ORIENTATION:
        return rotations.to_euler(attitude)
    lat_deg, lon_deg, alt_m = wgs84.ecef_to_geodetic(location)
    if field == bits.ALT_MSL:
        alt_m -= compute_sea_level_m(sea_level, lat_deg, lon_deg)
    if field & bits.GEODETIC:
        return lat_deg, lon_deg, alt_m
    frame = wgs84.compute_ned_frame(lat_deg, lon_deg)
    if field & bits.ANGLES:
        return wgs84.compute_local_angles(frame, attitude)
    velocity_ned_mps = rotations.rotate_inverse(frame, velocity)
    return velocity_ned_mps if field == bits.VELOCITY_NED else _derive_course(velocity_ned_mps)


def _derive_course(velocity_ned_mps: Vector) -> Vector:
    """Return the slots of the speed and the climb."""
    north, east, down = velocity_ned_mps
    return math.sqrt(north * north + east * east), 0 - down, 0.0


def _wrap_degrees(angle_deg: float, minimum_deg: float) -> float:
    wrapped_deg: float = angle_deg - 360 * np.floor((angle_deg - minimum_deg) / 360)
    return wrapped_deg


def _read_last_set(motion: Record, field: int) -> Vector:
    """Return the three slots of `last_set` in which `field` lies, with angles in the range in which they are read."""
    if field & bits.VELOCITY_FIELDS:
        return load_last_set(motion, bits.VELOCITY_SLOT)
    first, second, third = load_last_set(motion, bits.ATTITUDE_SLOT if field & bits.ATTITUDE_FIELDS else 0)
    if field & bits.ANGLES:
        # An omitted heading is derived from the attitude, so north may be slightly negative.
        return max(_wrap_degrees(first, -_ROUNDING_ERROR_DEG), 0.0), second, _wrap_degrees(third, -180.0)
    if field & bits.GEODETIC:
        return first, _wrap_degrees(second, -180.0), third
    return first, second, third


@kernel
def read_local_field(motions: Motions, sea_level: SeaLevelGrid, row: int, field: int) -> Triple:
    """Return the three slots of a local entity in which `field` lies. Only the slots of `field` are valid."""
    if not 0 <= row < len(motions):
        raise IndexError("the row is not in the table")
    motion = motions[row]
    held_fields = get_held_fields(motion)
    if held_fields & field:
        return _read_last_set(motion, field)  # type: ignore[no-any-return]
    if held_fields & bits.VELOCITY_NED and field & bits.COURSE:
        return _derive_course(load_last_set(motion, bits.VELOCITY_SLOT))  # type: ignore[no-any-return]
    location = load_last_set(motion, 0) if held_fields & bits.LOCATION else load_vector(motion.location)
    velocity = (
        load_last_set(motion, bits.VELOCITY_SLOT) if held_fields & bits.VELOCITY else load_vector(motion.velocity)
    )
    return _derive_field(field, location, velocity, load_quaternion(motion.attitude), sea_level)  # type: ignore[no-any-return]


@kernel
def read_pose_field(poses: Components, sea_level: SeaLevelGrid, velocity: Triple, row: int, field: int) -> Triple:
    """Return the three slots in which `field` lies, from the location and attitude in column `row` of `poses`."""
    if not 0 <= row < poses.shape[1]:
        raise IndexError("the row is not in the table")
    location = load_row_vector(poses, row)
    attitude = (poses[3, row], poses[4, row], poses[5, row], poses[6, row])
    return _derive_field(field, location, velocity, attitude, sea_level)  # type: ignore[no-any-return]


@kernel
def copy_held_values(motions: Motions, rows: IndexArray, field: int, first_axis: int, values: FloatMatrix) -> None:
    """Where `field` is held, overwrite `values`, which has its slots from `first_axis` on for each of `rows`."""
    for index in range(len(rows)):
        motion = motions[rows[index]]
        if motion.estimated_fields & get_held_fields(motion) & field:
            slots = _read_last_set(motion, field)
            for axis in range(len(values)):
                values[axis, index] = slots[first_axis + axis]


@kernel
def compute_geodetic_positions(locations: Components, positions: FloatMatrix) -> None:
    """Write the latitude, longitude and ellipsoidal height of each ECEF location to `positions`."""
    for index in range(positions.shape[1]):
        store_row_vector(positions, index, wgs84.ecef_to_geodetic(load_row_vector(locations, index)))


@kernel
def compute_local_angles(positions: Components, attitudes: Components, angles_deg: FloatMatrix) -> None:
    """Write the heading, pitch and roll of each attitude, at its geodetic position, to `angles_deg`."""
    for index in range(angles_deg.shape[1]):
        frame = wgs84.compute_ned_frame(positions[0, index], positions[1, index])
        attitude = (attitudes[0, index], attitudes[1, index], attitudes[2, index], attitudes[3, index])
        store_row_vector(angles_deg, index, wgs84.compute_local_angles(frame, attitude))


@kernel
def compute_ned_frames(positions: Components, frames: FloatMatrix) -> None:
    """Write the quaternion from north, east and down to ECEF at each geodetic position to `frames`."""
    for index in range(frames.shape[1]):
        frame = wgs84.compute_ned_frame(positions[0, index], positions[1, index])
        store_row_quaternion(frames, index, 0, frame)


@kernel
def compute_ned_velocities(positions: Components, velocities: Components, ned_velocities: FloatMatrix) -> None:
    """Write each ECEF velocity, in the north, east and down axes of its geodetic position, to `ned_velocities`."""
    for index in range(ned_velocities.shape[1]):
        frame = wgs84.compute_ned_frame(positions[0, index], positions[1, index])
        store_row_vector(ned_velocities, index, rotations.rotate_inverse(frame, load_row_vector(velocities, index)))
