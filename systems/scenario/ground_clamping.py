"""Ground clamping: the height and tilt of the surface under members, and how far they can follow it in a line."""

import numpy as np

from ...protocol.arrays import Array, Floats
from ...protocol.spatial import wgs84
from ..terrain import Terrain, compute_slope_attitude_rad

_MAX_GROUND_DEVIATION_M = 0.3  # the largest gap between the ground and a straight segment over it
_MAX_BISECTIONS = 5


def compute_surface_height_m(terrain: Terrain, lat_deg: Floats, lon_deg: Floats, on_land: Array | bool) -> Floats:
    """Return the surface's height above the ellipsoid: the ground if `on_land`, else the higher of ground and sea."""
    ground_m = terrain(lat_deg, lon_deg)
    if terrain.is_flat:
        return ground_m
    return np.where(on_land, ground_m, np.maximum(ground_m, terrain.sea_level(lat_deg, lon_deg)))


def compute_ground_tilt_rad(
    terrain: Terrain, lat_deg: Floats, lon_deg: Floats, heading_rad: Floats
) -> tuple[Floats, Floats]:
    """Return the pitch and roll of vehicles that stand on `terrain` with the heading `heading_rad`."""
    if terrain.is_flat:
        return np.zeros(len(heading_rad)), np.zeros(len(heading_rad))
    _, slope_north, slope_east = terrain.fit_plane(lat_deg, lon_deg)
    return compute_slope_attitude_rad(slope_north, slope_east, heading_rad)


def project_position(geodetic: Floats, heading_rad: Floats, distance_m: Floats) -> tuple[Floats, Floats]:
    """Return the latitude and longitude in degrees that are `distance_m` from `geodetic` along `heading_rad`."""
    offset_ned_m = np.array([np.cos(heading_rad), np.sin(heading_rad), 0 * heading_rad]) * distance_m
    lat_deg, lon_deg, _ = wgs84.move_along_rhumb_line(geodetic, offset_ned_m)
    return lat_deg, lon_deg


def compute_straight_fraction(terrain: Terrain, geodetic: Floats, heading_rad: Floats, distance_m: Floats) -> Floats:
    """Return the fraction of each `distance_m` over which a straight line stays close to the ground."""
    fractions = np.ones(len(distance_m))
    if terrain.is_flat:
        return fractions
    unresolved = np.arange(len(distance_m))
    for _ in range(_MAX_BISECTIONS):
        start = geodetic[:, unresolved]
        heading = heading_rad[unresolved]
        length_m = distance_m[unresolved] * fractions[unresolved]
        heights = np.array([terrain(*project_position(start, heading, length_m * quarter / 4)) for quarter in range(5)])
        deviation_m = np.abs(heights - np.linspace(heights[0], heights[-1], 5)).max(axis=0)
        unresolved = unresolved[deviation_m > _MAX_GROUND_DEVIATION_M]
        if not len(unresolved):
            break
        fractions[unresolved] /= 2
    return fractions
