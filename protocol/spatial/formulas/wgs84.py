"""The WGS 84 earth. A geodetic position is a latitude and longitude in degrees, and an ellipsoidal height in metres."""

import numpy as np

from .elementary import (
    DEGREES_PER_RADIAN,
    EPSILON,
    RADIANS_PER_DEGREE,
    Number,
    Quaternion,
    Vector,
    arctan2,
    select,
    sin_cos,
)
from .rotations import compose, compute_shortest_arc, invert, rotate, to_euler
from .vectors import scale

EQUATORIAL_RADIUS_M = 6378137.0
FLATTENING = 1 / 298.257223563
DOWN = (0.0, 0.0, 1.0)  # in north, east and down axes
_AXIS_RATIO = 1 - FLATTENING
_E2 = 1 - _AXIS_RATIO**2  # the square of the eccentricity
_SQRT_HALF = 0.5**0.5
_NORTH_TOLERANCE_DEG = 1e-4


def _sin_cos_half(angle_deg: Number) -> tuple[Number, Number]:
    """Return the sine and cosine of half of `angle_deg`. A kernel computes these once for a location and its frame."""
    return sin_cos(angle_deg * (RADIANS_PER_DEGREE / 2))


def _sin_cos_whole(angle_deg: Number) -> tuple[Number, Number]:
    sine, cosine = _sin_cos_half(angle_deg)
    return 2 * sine * cosine, (cosine - sine) * (cosine + sine)


def geodetic_to_ecef(geodetic: Vector) -> Vector:
    """Return the ECEF location of `geodetic`, in metres."""
    lat_deg, lon_deg, alt_m = geodetic
    sin_lat, cos_lat = _sin_cos_whole(lat_deg)
    sin_lon, cos_lon = _sin_cos_whole(lon_deg)
    normal_radius = EQUATORIAL_RADIUS_M / np.sqrt(1 - _E2 * sin_lat * sin_lat)
    axis_distance = (normal_radius + alt_m) * cos_lat
    return axis_distance * cos_lon, axis_distance * sin_lon, (normal_radius * (1 - _E2) + alt_m) * sin_lat


def _refine_normal(axis_distance: Number, z: Number, normal_xy: Number, normal_z: Number) -> tuple[Number, Number]:
    """Improve the direction of the ellipsoid's normal through a point by one step of Bowring's iteration."""
    sine = normal_z * _AXIS_RATIO
    inverse_length = 1 / (np.sqrt(sine * sine + normal_xy * normal_xy) + EPSILON)
    sine = sine * inverse_length
    cosine = normal_xy * inverse_length
    normal_xy = axis_distance - _E2 * EQUATORIAL_RADIUS_M * cosine * cosine * cosine
    normal_z = z + _E2 / _AXIS_RATIO * EQUATORIAL_RADIUS_M * sine * sine * sine
    return select(normal_xy < EPSILON, EPSILON, normal_xy), normal_z


def ecef_to_geodetic(location_ecef_m: Vector) -> Vector:
    """Return the geodetic position of a location. It is finite even at the earth's centre."""
    x, y, z = location_ecef_m
    axis_distance = np.sqrt(x * x + y * y)
    # Two steps converge to rounding error from the sea bed to far orbits.
    normal_xy, normal_z = _refine_normal(axis_distance, z, axis_distance * _AXIS_RATIO**2, z)
    normal_xy, normal_z = _refine_normal(axis_distance, z, normal_xy, normal_z)
    inverse_length = 1 / np.sqrt(normal_xy * normal_xy + normal_z * normal_z)
    sin_lat = normal_z * inverse_length
    cos_lat = normal_xy * inverse_length
    alt_m = axis_distance * cos_lat + z * sin_lat - EQUATORIAL_RADIUS_M * np.sqrt(1 - _E2 * sin_lat * sin_lat)
    return arctan2(normal_z, normal_xy) * DEGREES_PER_RADIAN, arctan2(y, x) * DEGREES_PER_RADIAN, alt_m


def compute_ned_frame(lat_deg: Number, lon_deg: Number) -> Quaternion:
    """Return the attitude of a body that is level and faces north, which rotates NED vectors to ECEF."""
    sz, cz = _sin_cos_half(lon_deg)
    sine, cosine = _sin_cos_half(lat_deg)
    sy = -(cosine + sine) * _SQRT_HALF  # these two are for the angle -90° - lat_deg
    cy = (cosine - sine) * _SQRT_HALF
    return cz * cy, -sz * sy, cz * sy, sz * cy  # about z by the longitude, then about the new y


def compute_transport_rotation(start_frame: Quaternion, end_frame: Quaternion) -> Quaternion:
    """Return the rotation that keeps a body level, without turning it, as it moves between two nearby NED frames."""
    return compute_shortest_arc(rotate(start_frame, DOWN), rotate(end_frame, DOWN))


def move_along_rhumb_line(geodetic: Vector, displacement_ned_m: Vector) -> Vector:
    """Return `geodetic` after a displacement on a constant heading, which must be small beside the earth's radius."""
    lat_deg, lon_deg, alt_m = geodetic
    north, east, down = displacement_ned_m
    sin_lat, cos_lat = sin_cos(lat_deg * RADIANS_PER_DEGREE + north * (0.5 / EQUATORIAL_RADIUS_M))
    w_squared = 1 - _E2 * sin_lat * sin_lat
    normal_radius = EQUATORIAL_RADIUS_M / np.sqrt(w_squared)
    mid_alt_m = alt_m - down * 0.5
    meridian_radius = normal_radius * (1 - _E2) / w_squared
    north_deg = DEGREES_PER_RADIAN * north / (meridian_radius + mid_alt_m)
    east_deg = DEGREES_PER_RADIAN * east / ((normal_radius + mid_alt_m) * cos_lat)
    return lat_deg + north_deg, lon_deg + east_deg, alt_m - down


def compute_local_angles(frame: Quaternion, attitude: Quaternion) -> Vector:
    """Return the heading (0 to 360), pitch and roll of `attitude` in the NED frame `frame`, in degrees."""
    heading_deg, pitch_deg, roll_deg = scale(to_euler(compose(invert(frame), attitude)), DEGREES_PER_RADIAN)
    # Angles are sent as float32, whose rounding would otherwise show north as 359.99999.
    heading_deg = select(heading_deg < -_NORTH_TOLERANCE_DEG, heading_deg + 360, heading_deg)
    return select(heading_deg < 0, 0.0, heading_deg), pitch_deg, roll_deg
