"""Janus's map coordinates: kilometres from a corner on a UTM grid, with directions anticlockwise from grid east."""

import re

import numpy as np
from numpy.typing import ArrayLike
from pyproj import Proj

from ....protocol.arrays import Array, Floats

_MAX_MERIDIAN_DISTANCE_M = 2_000_000.0  # from the zone's central meridian
_MAX_EQUATOR_DISTANCE_M = 9_900_000.0
_FALSE_EASTING_M = 500_000
_SOUTHERN_FALSE_NORTHING_M = 10_000_000
_DIFFERENCE_STEP_DEG = 1e-5


class UtmGrid:
    """Converts between map coordinates and geodetic coordinates.

    `zone` is a number and a hemisphere, such as 10N or 56S; anything else raises `ValueError`. `corner_m` is the UTM
    easting and northing of the map's south-west corner.
    """

    def __init__(self, zone: str) -> None:
        match = re.fullmatch(r"\s*(\d{1,2})\s*(n|s|north|south)\s*", zone, re.IGNORECASE | re.ASCII)
        if not match or not 1 <= int(match[1]) <= 60:
            raise ValueError(f"a UTM zone is 1 to 60 and then N or S for the hemisphere, such as 10N, not {zone!r}")
        zone_number = int(match[1])
        hemisphere = match[2][0].upper()
        self.zone = f"{zone_number}{hemisphere}"
        self.corner_m = (0, 0)
        self._false_northing_m = _SOUTHERN_FALSE_NORTHING_M if hemisphere == "S" else 0
        self._projection = Proj(proj="utm", zone=zone_number, south=hemisphere == "S", ellps="WGS84")

    def contains_points(self, east_km: ArrayLike, north_km: ArrayLike) -> Array:
        """Return a mask of the map points that are within the projection's usable range."""
        easting_m, northing_m = self._to_utm_m(east_km, north_km)
        is_near_meridian: Array = np.abs(easting_m - _FALSE_EASTING_M) <= _MAX_MERIDIAN_DISTANCE_M
        return is_near_meridian & (np.abs(northing_m - self._false_northing_m) <= _MAX_EQUATOR_DISTANCE_M)

    def to_geodetic(self, east_km: ArrayLike, north_km: ArrayLike) -> tuple[Floats, Floats]:
        """Convert map coordinates to latitude and longitude in degrees."""
        lon_deg, lat_deg = self._projection(*self._to_utm_m(east_km, north_km), inverse=True)
        return np.asarray(lat_deg), np.asarray(lon_deg)

    def from_geodetic(self, lat_deg: Floats, lon_deg: Floats) -> tuple[Floats, Floats]:
        """Convert latitude and longitude to kilometres east and north of the map's corner."""
        easting_m, northing_m = self._projection(lon_deg, lat_deg)
        east_km = (np.asarray(easting_m) - self.corner_m[0]) / 1000
        north_km = (np.asarray(northing_m) - self.corner_m[1]) / 1000
        return east_km, north_km

    def compute_east_bearing_deg(self, lat_deg: Floats, lon_deg: Floats) -> Floats:
        """Return the true bearing of grid east, which is 90° plus the grid convergence."""
        # A finite difference along the meridian takes a quarter of the time of `Proj.get_factors`.
        east_km, north_km = np.subtract(
            self.from_geodetic(lat_deg + _DIFFERENCE_STEP_DEG, lon_deg), self.from_geodetic(lat_deg, lon_deg)
        )
        bearing_deg: Floats = np.degrees(np.arctan2(north_km, east_km))
        return bearing_deg

    def _to_utm_m(self, east_km: ArrayLike, north_km: ArrayLike) -> tuple[Floats, Floats]:
        east_m, north_m = np.array([east_km, north_km], np.float64) * 1000
        return east_m + self.corner_m[0], north_m + self.corner_m[1]
