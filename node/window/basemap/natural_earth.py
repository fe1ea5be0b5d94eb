"""Decoding of the Natural Earth data that `assets/basemap/NOTICE` describes."""

import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .... import assets
from ....protocol.arrays import Array, Floats, Rows
from ....protocol.spatial import wgs84

UNITS_PER_DEGREE = 10_000
LEVEL_TOLERANCES_M = (0, 100, 200, 400, 800, 1600, 3200, 6400, 12_800, 25_600)
"""For each level of detail, the greatest distance between a simplified path and the full one."""


class Paths(NamedTuple):
    """Polylines, or the rings of polygons, with their vertices concatenated."""

    positions: Array  # longitude and latitude in 1 / UNITS_PER_DEGREE, in shape (2, n)
    path_starts: Rows  # the index of each path's first vertex
    levels: Array  # the coarsest level of detail that includes each vertex
    is_stroked: Array  # whether a line joins each vertex to the next


class Places(NamedTuple):
    """Populated places, with the most important first."""

    names: list[str]
    locations_ecef_m: Floats
    ranks: Array  # from 0 for a world city to 10
    is_capital: Array


def to_ecef_m(positions: Array) -> Array:
    """Convert the `positions` of `Paths` to float32 locations on the ellipsoid, in shape (3, n).

    The error is under 3 m, and one unit is 11 m. `geodetic_to_ecef` would delay the first frame by 0.1 s.
    """
    lon_rad, lat_rad = (positions * math.radians(1 / UNITS_PER_DEGREE)).astype(np.float32)
    lon_rad[positions[0] == -180 * UNITS_PER_DEGREE] = math.pi  # so that the two sides of the antimeridian coincide
    sin_lat = np.sin(lat_rad)
    squared_axis_ratio = (1 - wgs84.FLATTENING) ** 2
    normal_radius_m = wgs84.EQUATORIAL_RADIUS_M / np.sqrt(1 - (1 - squared_axis_ratio) * sin_lat**2)
    parallel_radius_m = normal_radius_m * np.cos(lat_rad).clip(min=0)
    z_m = squared_axis_ratio * normal_radius_m * sin_lat
    return np.array([parallel_radius_m * np.cos(lon_rad), parallel_radius_m * np.sin(lon_rad), z_m])


@cache
def load_paths(layer_name: str) -> Paths:
    """Return the layer "land", "borders", "disputed_borders", "provinces" or "rivers"."""
    with _open_archive() as archive:
        low, middle, high = archive[f"{layer_name}_deltas"].astype(np.int32).swapaxes(0, 1)
        vertex_counts = archive[f"{layer_name}_counts"].astype(np.intp)
        levels = archive[f"{layer_name}_levels"]
        is_stroked = ~archive.get(f"{layer_name}_seams", np.zeros(len(levels), bool))
    zigzag = low | middle << 8 | high << 16
    positions = ((zigzag >> 1) ^ -(zigzag & 1)).cumsum(axis=1, dtype=np.int32)
    path_ends = vertex_counts.cumsum()
    is_stroked[path_ends - 1] = False
    return Paths(positions, path_ends - vertex_counts, levels, is_stroked)


@cache
def load_places() -> Places:
    """Return the populated places."""
    with _open_archive() as archive:
        names = archive["place_names"].tobytes().decode().split("\n")
        locations_ecef_m = to_ecef_m(archive["place_positions"]).astype(np.float64)
        return Places(names, locations_ecef_m, archive["place_ranks"], archive["place_capitals"])


def _open_archive() -> np.lib.npyio.NpzFile:
    archive: np.lib.npyio.NpzFile = np.load(Path(assets.__file__).parent / "basemap" / "natural-earth.npz")
    return archive
