"""Approximates the terrain under an aircraft by a plane, since a kernel cannot read the terrain itself."""

import math
from collections.abc import Sequence

import numpy as np

from ...components.compiler import Record
from ...protocol.spatial import rotations, wgs84
from ...protocol.spatial.formulas.elementary import Vector
from ..terrain import Terrain

_MIN_REFIT_DISTANCE_M = 1.0
_REFIT_DISTANCE_PER_HEIGHT = 0.25


def is_plane_stale(flight: Record, position_m: Vector) -> bool:
    """Return whether the plane of `flight` must be fitted again to give the ground under `position_m`."""
    x, y, z = position_m
    max_distance_m = max(_MIN_REFIT_DISTANCE_M, (z - flight.plane_height_m) * _REFIT_DISTANCE_PER_HEIGHT)
    distance_m = math.hypot(x - flight.plane_position_m[0], y - flight.plane_position_m[1])
    return not flight.is_plane_valid or distance_m > max_distance_m


def compute_rise(flight: Record, x: float, y: float) -> float:
    """Return the rise of the plane over the displacement (`x`, `y`), or its rate of rise under that velocity."""
    rise: float = flight.plane_slope[0] * x + flight.plane_slope[1] * y
    return rise


def fit_ground_planes(terrain: Terrain, flights: Sequence[Record]) -> None:
    """Fit the plane of each of `flights` to `terrain`, under its `plane_position_m`."""
    x, y, z = np.array([flight.plane_position_m for flight in flights]).T
    origin_ecef_m = np.array([flight.origin_ecef_m for flight in flights]).T
    origin_alt_m = np.array([flight.origin_alt_m for flight in flights])
    patch_attitude = np.array([flight.patch_attitude for flight in flights]).T
    location_ecef_m = origin_ecef_m + rotations.rotate(patch_attitude, np.array([x, -y, origin_alt_m - z]))
    lat_deg, lon_deg, _ = wgs84.ecef_to_geodetic(location_ecef_m)
    heights_m, slope_north, slope_east = terrain.fit_plane(lat_deg, lon_deg)
    gradient_ned = np.array([slope_north, slope_east, np.zeros(len(flights))])
    gradient_ecef = rotations.rotate(wgs84.compute_ned_frame(lat_deg, lon_deg), gradient_ned)
    forward_slopes, right_slopes, _ = rotations.rotate_inverse(patch_attitude, gradient_ecef)
    for index, flight in enumerate(flights):
        flight.is_plane_valid = True
        flight.plane_height_m = heights_m[index]
        flight.plane_slope = (forward_slopes[index], -right_slopes[index])
