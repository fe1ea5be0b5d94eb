"""The WGS 84 earth: geodetic, earth-centred (ECEF) and local north-east-down (NED) coordinates and angles."""

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats
from . import rotations
from .formulas import wgs84
from .formulas.wgs84 import EQUATORIAL_RADIUS_M as EQUATORIAL_RADIUS_M
from .formulas.wgs84 import FLATTENING as FLATTENING
from .vectors import stack_result

compute_transport_rotation = stack_result(wgs84.compute_transport_rotation)
move_along_rhumb_line = stack_result(wgs84.move_along_rhumb_line)
compute_local_angles = stack_result(wgs84.compute_local_angles)


def _stack_components(*components: ArrayLike) -> Floats:
    stacked = np.empty((len(components), *np.broadcast(*components).shape))
    for axis, component in enumerate(components):
        stacked[axis] = component
    return stacked


def geodetic_to_ecef(lat_deg: ArrayLike, lon_deg: ArrayLike, alt_m: ArrayLike = 0.0) -> Floats:
    """Return ECEF x, y and z in metres. `alt_m` is the height above the ellipsoid."""
    return np.array(wgs84.geodetic_to_ecef(_stack_components(lat_deg, lon_deg, alt_m)))


def ecef_to_geodetic(location_ecef_m: ArrayLike) -> Floats:
    """Return latitude and longitude in degrees, and ellipsoidal height in metres. Finite even at the earth's centre."""
    return np.array(wgs84.ecef_to_geodetic(np.asarray(location_ecef_m, np.float64)))


def compute_ned_frame(lat_deg: ArrayLike, lon_deg: ArrayLike) -> Floats:
    """Return the attitude of a body that is level and faces north, which rotates NED vectors to ECEF."""
    return np.array(wgs84.compute_ned_frame(np.asarray(lat_deg, np.float64), np.asarray(lon_deg, np.float64)))


def ned_to_ecef(ned_m: ArrayLike, lat_deg: ArrayLike, lon_deg: ArrayLike, alt_m: ArrayLike = 0.0) -> Floats:
    """Return the ECEF location at the offset `ned_m` from a geodetic origin, in the tangent plane of that origin."""
    offset = rotations.rotate(compute_ned_frame(lat_deg, lon_deg), np.asarray(ned_m, dtype=np.float64))
    return (offset.T + geodetic_to_ecef(lat_deg, lon_deg, alt_m).T).T


def ecef_to_ned(location_ecef_m: ArrayLike, lat_deg: ArrayLike, lon_deg: ArrayLike, alt_m: ArrayLike = 0.0) -> Floats:
    """Return the north, east and down offset of a location from a geodetic origin, in metres."""
    offset = (np.asarray(location_ecef_m).T - geodetic_to_ecef(lat_deg, lon_deg, alt_m).T).T
    return rotations.rotate_inverse(compute_ned_frame(lat_deg, lon_deg), offset)


def compute_attitude(frame: Floats, heading_deg: ArrayLike, pitch_deg: ArrayLike, roll_deg: ArrayLike) -> Floats:
    """Return the attitude of a body that has this heading, pitch and roll in the NED frame `frame`."""
    angles_rad = np.radians(_stack_components(heading_deg, pitch_deg, roll_deg))
    return rotations.compose(frame, rotations.from_euler(angles_rad))


def local_to_dis_angles(
    lat_deg: ArrayLike, lon_deg: ArrayLike, heading_deg: ArrayLike, pitch_deg: ArrayLike = 0, roll_deg: ArrayLike = 0
) -> Floats:
    """Return the DIS Euler angles psi, theta and phi in radians, which are relative to the ECEF axes, not to north."""
    return rotations.to_euler(compute_attitude(compute_ned_frame(lat_deg, lon_deg), heading_deg, pitch_deg, roll_deg))


def dis_to_local_angles(lat_deg: ArrayLike, lon_deg: ArrayLike, orientation_ecef_rad: ArrayLike) -> Floats:
    """Convert DIS Euler angles at a position to heading, pitch and roll in degrees."""
    attitude = rotations.from_euler(np.asarray(orientation_ecef_rad, dtype=np.float64))
    return compute_local_angles(compute_ned_frame(lat_deg, lon_deg), attitude)
