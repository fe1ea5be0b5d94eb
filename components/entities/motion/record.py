"""The record that holds a local entity's true motion."""

from enum import IntEnum
from typing import Annotated, TypeAlias

from ....protocol.arrays import Array
from ....protocol.spatial.formulas.elementary import Vector
from ...compiler import ArraySpec, Record
from ...compiler.records import make_record_dtype
from .fields import ANGLES, ATTITUDE_SLOT, COURSE, GEODETIC, STATE_SLOT_COUNT, VELOCITY_NED, VELOCITY_SLOT


class MotionMode(IntEnum):
    """How a local entity moves between sets."""

    STRAIGHT = 0  # by its ECEF velocity and acceleration
    COURSE = 1  # on its heading, speed and climb, or its north, east and down velocity, over the curved earth
    TRACKED = 2  # by a velocity and acceleration that are estimated from repeatedly set positions


MOTION_DTYPE = make_record_dtype(
    # The state at the table's `now`. These fields come first, as the only ones that every frame reads.
    location=("f8", 3),
    attitude=("f8", 4),
    velocity=("f8", 3),
    acceleration=("f8", 3),
    rates=("f8", 3),  # in body axes
    mode="u1",
    is_new="?",  # spawned since the last publishing phase
    is_anchor_current="?",  # the entity is at its anchor
    is_astern="?",  # the last speed that was set is negative
    set_fields="i4",  # set since the last publishing phase
    estimated_fields="i4",  # whose rate of change is an estimate
    held_fields="i4",  # whose values in `last_set` are valid
    parts_age_s="f8",  # for how long the parts have moved since they were set
    # The anchor is the last position for which the local frame was computed.
    anchor_location=("f8", 3),
    anchor_frame=("f8", 4),  # rotates north, east and down to ECEF
    lat_deg="f8",
    lon_deg="f8",
    height_m="f8",  # above the datum
    datum_m="f8",  # sea level above the ellipsoid if `is_above_sea_level`, and otherwise 0
    is_above_sea_level="?",  # the last height was given as `alt_msl_m`
    is_position_geodetic="?",  # the last position was not given as `location_ecef_m`
    has_given_acceleration="?",
    is_velocity_ned="?",  # the last velocity was given as `velocity_ned_mps`, so the heading does not steer it
    given_rate_fields="i4",  # the angles about whose axes the user gave a rate other than 0
    # The rates with which the coordinates that repeated positions omit continue.
    tracked_climb_mps="f8",  # of `height_m`
    tracked_rates_degps=("f4", 2),  # of the latitude and longitude in `last_set`
    last_set=("f8", STATE_SLOT_COUNT),
)
Motions: TypeAlias = Annotated[Array, ArraySpec(MOTION_DTYPE)]
MOTION_HEAD_SIZE = 192  # the bytes that every frame reads
PREFETCH_DISTANCE = 12  # rows. A sweep skips most of each record, which defeats the CPU's own prefetching.


def load_last_set(motion: Record, slot: int) -> Vector:
    """Return the three values of `last_set` from `slot` on."""
    return motion.last_set[slot], motion.last_set[slot + 1], motion.last_set[slot + 2]


def store_last_set(motion: Record, slot: int, values: Vector) -> None:
    """Write the three `values` to `last_set` from `slot` on."""
    motion.last_set[slot], motion.last_set[slot + 1], motion.last_set[slot + 2] = values


def get_held_fields(motion: Record) -> int:
    """Return the fields that read as they were last set, and that a set keeps so if it omits them.

    An estimated rate is meant for the network. If reads showed it, `heading_deg += 1` would add the previous step as
    well as the new one. Other fields are held only until the end of the frame, so that they read back exactly.
    """
    exact_fields = GEODETIC | VELOCITY_NED
    if abs(motion.last_set[ATTITUDE_SLOT + 1]) < 90:  # a pitch beyond the vertical turns the heading around
        exact_fields |= ANGLES
    if motion.last_set[VELOCITY_SLOT] >= 0:
        exact_fields |= COURSE
    held_fields: int = motion.held_fields & (motion.estimated_fields | exact_fields)
    return held_fields
