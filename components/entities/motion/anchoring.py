"""Ties a local entity's ECEF motion to the earth: its geodetic position, its height datum and its local frame.

Between anchors an entity runs straight in ECEF, which needs no trigonometry.
"""

from ....protocol.spatial.formulas import rotations, wgs84
from ....protocol.spatial.formulas.elementary import Quaternion
from ....protocol.spatial.formulas.vectors import norm, scale, subtract
from ...compiler import Record
from ...compiler.records import load_quaternion, load_vector, store_quaternion, store_vector
from ..sea_level import SeaLevelGrid, compute_sea_level_m
from .fields import ANGLES, ATTITUDE_SLOT
from .record import MotionMode

POLAR_LAT_DEG = 89.9  # nearer to a pole a constant heading is a spiral, so there a course goes straight on
_MAX_LEG_M = 5000.0  # a long step is taken in legs that are short beside the earth's radius
_MAX_LEG_COUNT = 400


def place_anchor(motion: Record, lat_deg: float, lon_deg: float, sea_level: SeaLevelGrid) -> None:
    """Set the anchor's latitude and longitude, and the local frame and the datum that follow from them."""
    motion.lat_deg = lat_deg
    motion.lon_deg = lon_deg
    motion.datum_m = compute_sea_level_m(sea_level, lat_deg, lon_deg) if motion.is_above_sea_level else 0.0
    motion.is_anchor_current = True
    store_quaternion(motion.anchor_frame, wgs84.compute_ned_frame(lat_deg, lon_deg))


def move_entity(motion: Record, lat_deg: float, lon_deg: float, is_polar: bool, sea_level: SeaLevelGrid) -> Quaternion:
    """Move the entity and its anchor to a position at `motion.height_m`, keeping its local attitude and velocity.

    If `is_polar`, it is kept level without being turned, so its heading changes by the meridians that it crosses.
    Return the rotation that was applied to its ECEF attitude and velocity.
    """
    old_frame = load_quaternion(motion.anchor_frame)
    old_lon_deg = motion.lon_deg
    place_anchor(motion, lat_deg, lon_deg, sea_level)
    frame = load_quaternion(motion.anchor_frame)
    if is_polar:
        shift = wgs84.compute_transport_rotation(old_frame, frame)
        if motion.held_fields & ANGLES:
            motion.last_set[ATTITUDE_SLOT] += lon_deg - old_lon_deg if lat_deg > 0 else old_lon_deg - lon_deg
    else:
        shift = rotations.compose(frame, rotations.invert(old_frame))
    location = wgs84.geodetic_to_ecef((lat_deg, lon_deg, motion.height_m + motion.datum_m))
    store_vector(motion.location, location)
    store_vector(motion.anchor_location, location)
    store_vector(motion.velocity, rotations.rotate(shift, load_vector(motion.velocity)))
    store_quaternion(motion.attitude, rotations.compose(shift, load_quaternion(motion.attitude)))
    return shift


def anchor_at_location(motion: Record, sea_level: SeaLevelGrid) -> None:
    """Move the anchor to the entity's location, without changing its motion."""
    location = load_vector(motion.location)
    lat_deg, lon_deg, alt_m = wgs84.ecef_to_geodetic(location)
    place_anchor(motion, lat_deg, lon_deg, sea_level)
    store_vector(motion.anchor_location, location)
    if not has_tracked_coordinates(motion):
        motion.height_m = alt_m - motion.datum_m


def has_tracked_coordinates(motion: Record) -> bool:
    """Return whether the coordinates that a set omits continue from the last set, and are not read from the location.

    An estimated velocity has errors. Through the location they would enter the next position, and so accumulate.
    """
    return bool(motion.mode == MotionMode.TRACKED and motion.is_position_geodetic)


def bend_course(motion: Record, sea_level: SeaLevelGrid) -> None:
    """Replace the straight run from the anchor by one of constant heading and climb, and anchor the entity there."""
    location = load_vector(motion.location)
    run_ecef_m = subtract(location, load_vector(motion.anchor_location))
    leg_count = int(min(norm(run_ecef_m) / _MAX_LEG_M + 1, _MAX_LEG_COUNT))
    leg_ned_m = scale(rotations.rotate_inverse(load_quaternion(motion.anchor_frame), run_ecef_m), 1 / leg_count)
    geodetic = (motion.lat_deg, motion.lon_deg, motion.height_m + motion.datum_m)
    for _ in range(leg_count):
        geodetic = wgs84.move_along_rhumb_line(geodetic, leg_ned_m)
    lat_deg, lon_deg, alt_m = geodetic
    is_polar = max(abs(lat_deg), abs(motion.lat_deg)) > POLAR_LAT_DEG
    if is_polar:
        lat_deg, lon_deg, _ = wgs84.ecef_to_geodetic(location)
    motion.height_m = alt_m - motion.datum_m
    move_entity(motion, lat_deg, lon_deg, is_polar, sea_level)
