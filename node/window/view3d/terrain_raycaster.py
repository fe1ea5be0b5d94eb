"""Ray casting against `--terrain`: the distance at which each camera ray hits the ground, and the light there.

Heights are sampled along radials from the point under the camera. Along a radial, the running maximum of the
line-of-sight slope is monotonic, so a ray's hit is found by interpolating in it.
"""

import math

import numpy as np

from ....protocol.arrays import Array, Floats
from ....protocol.spatial import wgs84
from ....systems.terrain import Terrain
from .camera import SUN_ENU, Camera
from .interpolation import interpolate_grid
from .surface_map import SeaTest

_RADIUS_M = wgs84.EQUATORIAL_RADIUS_M
_POST_COUNT = 193  # along each side of a patch
_VISIBLE_POSTS = 76  # from the camera
_RECENTRE_POSTS = 16  # the camera's distance from a patch's centre at which the patch is rebuilt
_SPACINGS_M = (20.0, 120.0, 800.0)
_RADIAL_COUNT = 240
_MAX_SLOPE = 50.0
TERRAIN_RANGE_M = _VISIBLE_POSTS * _SPACINGS_M[-1]
_DISTANCES_M = np.append([0.01, 1, 3, 6], np.geomspace(10, TERRAIN_RANGE_M, 150)).astype(np.float32)
_MIN_EYE_HEIGHT_M = 0.5


class _HeightPatch:
    """A square grid of complex posts: height as the real part and light as the imaginary, interpolated together."""

    def __init__(self, terrain: Terrain, is_sea: SeaTest, spacing_m: float, lat_deg: float, lon_deg: float) -> None:
        # All patches align their posts to the same grid, so that the terrain keeps its shape when one is rebuilt.
        self._step_deg = math.degrees(spacing_m / _RADIUS_M) / np.array([1, _compute_longitude_scale(round(lat_deg))])
        self._centre = np.round((lat_deg, lon_deg) / self._step_deg)
        lat, lon = (self._centre[:, None] + np.arange(_POST_COUNT) - _POST_COUNT // 2) * self._step_deg[:, None]
        lat, lon = np.broadcast_arrays(lat.clip(-90, 90)[:, None], (lon + 180) % 360 - 180)
        heights = terrain(lat, lon, suppress_warning=True)
        sea_level_m = terrain.sea_level(lat, lon)
        is_seabed = heights < sea_level_m
        is_seabed[is_seabed] = is_sea(lat[is_seabed], lon[is_seabed])
        heights = np.where(is_seabed, sea_level_m, heights)
        north, east = np.gradient(heights, spacing_m)
        illumination = (SUN_ENU[2] - SUN_ENU[0] * east - SUN_ENU[1] * north) / np.sqrt(1 + east**2 + north**2)
        self._posts = (heights + 1j * (1.25 * illumination - 0.1).clip(0.4, 1)).astype(np.complex64)

    def compute_offset(self, lat_deg: float, lon_deg: float) -> Floats:
        """Return the (north, east) offset of a position from the patch's centre, in posts."""
        return np.asarray((lat_deg, lon_deg) / self._step_deg - self._centre)

    def sample_posts(self, lat_deg: float, lon_deg: float, north_m: Array, east_m: Array) -> Array:
        """Interpolate the posts bilinearly, at offsets in metres from (`lat_deg`, `lon_deg`)."""
        row, column = (self.compute_offset(lat_deg, lon_deg) + _POST_COUNT // 2).tolist()
        rows_per_m, columns_per_m = (
            math.degrees(1 / _RADIUS_M) / self._step_deg / (1, _compute_longitude_scale(lat_deg))
        ).tolist()
        return interpolate_grid(self._posts, north_m * rows_per_m + row, east_m * columns_per_m + column)


class TerrainRaycaster:
    """Intersects camera rays with `terrain`, using cached height patches of three resolutions."""

    def __init__(self, terrain: Terrain) -> None:
        self.terrain = terrain
        self._patches: dict[float, _HeightPatch] = {}

    def trace_rays(self, camera: Camera, is_sea: SeaTest, east: Array, north: Array, up: Array) -> tuple[Array, Array]:
        """Return the inverse distance to the ground and the light level there, for rays (`east`, `north`, `up`).

        The distance is in multiples of the ray's length. Its inverse is 0 for a ray that misses the ground. Terrain
        under sea level is raised to it where `is_sea`.
        """
        heading = math.atan2(*(camera.level[:2] @ camera.axes[2]))
        sine = math.sin(heading)
        cosine = math.cos(heading)
        bearing = np.arctan2(east * cosine - north * sine, east * sine + north * cosine)
        horizontal_length = np.sqrt(east * east + north * north) + np.float32(1e-6)
        min_bearing = bearing.min().item()
        bearing_step = max(np.ptp(bearing).item(), 1e-3) / (_RADIAL_COUNT - 1)
        ground = self._sample_radials(
            camera, is_sea, heading + min_bearing + bearing_step * np.arange(_RADIAL_COUNT, dtype=np.float32)[:, None]
        )

        eye_m = max(camera.alt_m, ground.real.item(0) + _MIN_EYE_HEIGHT_M)
        slopes = (ground.real - eye_m) / _DISTANCES_M - _DISTANCES_M / (2 * _RADIUS_M)
        skyline = np.maximum.accumulate(slopes, axis=1).astype(np.float64)
        # Over a plane, the slope of a line of sight is linear in the inverse of the distance.
        samples = 1 / _DISTANCES_M + 1j * ground.imag
        # The offsets concatenate the radials into one monotonic sequence, for a single `np.interp`.
        radial_offsets = 4 * _MAX_SLOPE * np.arange(_RADIAL_COUNT)[:, None]
        keys = skyline.clip(-1.5 * _MAX_SLOPE, _MAX_SLOPE) + radial_offsets
        radial_indices = np.rint((bearing - min_bearing) / bearing_step).astype(np.intp)
        slope = (up / horizontal_length).clip(-_MAX_SLOPE, _MAX_SLOPE)
        hits = np.interp(slope + radial_offsets.take(radial_indices), keys.ravel(), samples.ravel())
        is_hit = slope < skyline[:, -1].take(radial_indices)
        return (hits.real * horizontal_length * is_hit).astype(np.float32), hits.imag.astype(np.float32)

    def _sample_radials(self, camera: Camera, is_sea: SeaTest, bearings: Array) -> Array:
        """Sample the ground at each of `_DISTANCES_M` along `bearings`, from the finest patch that covers it."""
        lat_deg, lon_deg, _ = wgs84.ecef_to_geodetic(camera.location_ecef_m).tolist()
        rings = []
        start = 0
        for spacing_m in _SPACINGS_M:
            patch = self._patches.get(spacing_m)
            if not patch or np.abs(patch.compute_offset(lat_deg, lon_deg)).max() > _RECENTRE_POSTS:
                patch = _HeightPatch(self.terrain, is_sea, spacing_m, lat_deg, lon_deg)
                self._patches[spacing_m] = patch
            end = int(_DISTANCES_M.searchsorted(_VISIBLE_POSTS * spacing_m, "right"))
            ring_m = _DISTANCES_M[start:end]
            start = end
            rings.append(patch.sample_posts(lat_deg, lon_deg, np.cos(bearings) * ring_m, np.sin(bearings) * ring_m))
        return np.concatenate(rings, axis=1)


def _compute_longitude_scale(lat_deg: float) -> float:
    return max(math.cos(math.radians(lat_deg)), 0.01)
