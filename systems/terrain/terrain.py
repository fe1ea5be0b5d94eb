"""The height and slope of the ground, from any number of elevation sources, with sea level where none has data."""

import logging
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ...components import Settings, World
from ...components.extras import build_missing_extra_error
from ...components.settings import to_string_list
from ...protocol.arrays import Floats
from ...protocol.spatial import wgs84
from ...protocol.spatial.geoid import EGM96, SeaLevel

log = logging.getLogger("disworld")

HeightSource = Callable[[Floats, Floats], Floats]
"""Maps 1-D arrays of latitude and longitude in degrees to metres above the ellipsoid, or NaN for no data."""

_SLOPE_SAMPLE_OFFSET_M = 1.5  # slopes are taken across about the width of a vehicle


class Terrain:
    """The `Ground` of a node. The first of `sources` that has a height gives it; elsewhere it is `sea_level`."""

    def __init__(self, sources: Sequence[HeightSource] = (), sea_level: SeaLevel = EGM96) -> None:
        self.sources = sources
        self.sea_level = sea_level
        self.is_flat = not sources
        self._has_warned = False

    def __call__(self, lat_deg: ArrayLike, lon_deg: ArrayLike, *, suppress_warning: bool = False) -> Floats:
        """Return heights in metres above the ellipsoid, in the broadcast shape of the arguments.

        The first position that no source covers is logged, unless `suppress_warning` is true, as it is for scenery.
        """
        if self.is_flat:
            return self.sea_level(lat_deg, lon_deg)
        lat, lon = (np.asarray(angles, np.float64) for angles in np.broadcast_arrays(lat_deg, lon_deg))
        shape = lat.shape
        lat = lat.ravel()
        lon = lon.ravel()
        heights = np.zeros(lat.size)
        unresolved = np.arange(lat.size)
        for source in self.sources:
            if len(unresolved):
                source_heights = source(lat[unresolved], lon[unresolved])
                heights[unresolved] = source_heights
                unresolved = unresolved[np.isnan(source_heights)]
        if len(unresolved):
            heights[unresolved] = self.sea_level(lat[unresolved], lon[unresolved])
            if not (self._has_warned or suppress_warning):
                self._has_warned = True
                index = unresolved[0]
                log.warning(
                    "no terrain file covers %.4f, %.4f; such positions are at sea level", lat[index], lon[index]
                )
        return heights.reshape(shape)

    def fit_plane(self, lat_deg: Floats, lon_deg: Floats) -> tuple[Floats, Floats, Floats]:
        """Return `(height_m, slope_north, slope_east)` of a plane fitted to four samples around each position.

        A slope is the rise in metres over one metre.
        """
        if self.is_flat:
            return self(lat_deg, lon_deg), np.zeros(np.shape(lat_deg)), np.zeros(np.shape(lat_deg))
        center = np.array([lat_deg, lon_deg, np.zeros(np.shape(lat_deg))])
        offset_ned_m = np.array([_SLOPE_SAMPLE_OFFSET_M, _SLOPE_SAMPLE_OFFSET_M, 0.0])
        north_deg, east_deg, _ = wgs84.move_along_rhumb_line(center, offset_ned_m) - center
        north, south, east, west = self(
            [lat_deg + north_deg, lat_deg - north_deg, lat_deg, lat_deg],
            [lon_deg, lon_deg, lon_deg + east_deg, lon_deg - east_deg],
        )
        return (
            (north + south + east + west) / 4,
            (north - south) / (2 * _SLOPE_SAMPLE_OFFSET_M),
            (east - west) / (2 * _SLOPE_SAMPLE_OFFSET_M),
        )


def compute_slope_attitude_rad(slope_north: Floats, slope_east: Floats, heading_rad: Floats) -> tuple[Floats, Floats]:
    """Return the pitch and roll of a vehicle that stands on a slope. Slopes are as `Terrain.fit_plane` returns them."""
    cos = np.cos(heading_rad)
    sin = np.sin(heading_rad)
    slope_forward = slope_north * cos + slope_east * sin
    slope_left = slope_north * sin - slope_east * cos
    return np.arctan(slope_forward), np.arctan(slope_left / np.hypot(1, slope_forward))


def get_world_terrain(world: World) -> Terrain:
    """Return `world.ground` as a `Terrain`. If no ground has been set, load the terrain of the world's settings."""
    if world.ground is None:
        world.ground = terrain_of(world.settings)
    if not isinstance(world.ground, Terrain):
        world.ground = Terrain([world.ground], world.settings.sea_level)
    return world.ground


def terrain_of(settings: Settings) -> Terrain:
    """Return the terrain that `settings` names. Callers share one cached copy while its files are unmodified.

    Raises OSError or ValueError if a file cannot be read, and ImportError if the `terrain` extra is not installed.
    """
    paths = [Path(name) for name in to_string_list(settings.terrain)]
    paths_and_mtimes = tuple((path.absolute(), path.stat().st_mtime_ns) for path in paths)
    return _load_terrain(paths_and_mtimes, settings.sea_level)


@lru_cache(maxsize=4)
def _load_terrain(paths_and_mtimes: tuple[tuple[Path, int], ...], sea_level: SeaLevel) -> Terrain:
    if not paths_and_mtimes:
        return Terrain(sea_level=sea_level)
    try:
        from .rasters import read_rasters
    except ModuleNotFoundError as error:
        raise build_missing_extra_error("--terrain", "terrain") from error
    return Terrain(read_rasters([path for path, _ in paths_and_mtimes], sea_level), sea_level)
