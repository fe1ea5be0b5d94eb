"""A grid of heights on a map, and bilinear interpolation between its posts."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ...protocol.arrays import Array, Floats
from ...protocol.spatial.geoid import SeaLevel

if TYPE_CHECKING:
    from pyproj import Transformer

BLOCK_POSTS = 16
"""The side of a block of `ElevationRaster.block_maxima_m`."""


@dataclass(frozen=True)
class ElevationRaster:
    """The grid of heights of one elevation file. It is a `HeightSource`."""

    heights_m: Array  # above `vertical_datum`; NaN in a void
    vertical_datum: SeaLevel
    to_map: Transformer | None  # None if the map is latitude and longitude on WGS 84
    to_pixel: tuple[float, ...]  # the affine transform from map coordinates to pixels
    center_lon_deg: float | None  # of a map in degrees, which may run past 180
    spacing_m: float

    def __call__(self, lat_deg: Floats, lon_deg: Floats) -> Floats:
        """Return heights in metres above the ellipsoid, with NaN in a void and outside the raster."""
        heights = self.interpolate_heights_m(*self.compute_pixel_coordinates(lat_deg, lon_deg))
        has_height = ~np.isnan(heights)
        heights[has_height] += self.vertical_datum(lat_deg[has_height], lon_deg[has_height])
        return heights

    @cached_property
    def block_maxima_m(self) -> Array:
        """For each block of posts, the highest post in it and the eight blocks around it, or NaN if one is a void."""
        maxima_m = self.heights_m
        for _ in range(2):  # rows, then columns
            starts = range(0, len(maxima_m), BLOCK_POSTS)
            bands = (maxima_m[max(start - BLOCK_POSTS, 0) : start + 2 * BLOCK_POSTS] for start in starts)
            maxima_m = np.array([band.max(axis=0) for band in bands]).T
        return np.ascontiguousarray(maxima_m)

    def interpolate_heights_m(self, pixel_x: Floats, pixel_y: Floats) -> Floats:
        """Return heights above `vertical_datum` at pixel coordinates, with NaN in a void and outside the raster."""
        row_count, column_count = self.heights_m.shape
        inside = ((pixel_x >= 0) & (pixel_x <= column_count) & (pixel_y >= 0) & (pixel_y <= row_count)).nonzero()[0]
        left_column, x_fraction = _locate_cell(pixel_x[inside], column_count)
        top_row, y_fraction = _locate_cell(pixel_y[inside], row_count)
        top_left = top_row * column_count + left_column
        bottom_left = top_left + column_count
        posts = self.heights_m.ravel()
        upper = posts[top_left] * (1 - x_fraction) + posts[top_left + 1] * x_fraction
        lower = posts[bottom_left] * (1 - x_fraction) + posts[bottom_left + 1] * x_fraction
        heights = np.full(len(pixel_x), np.nan)
        heights[inside] = upper + (lower - upper) * y_fraction
        return heights

    def compute_pixel_coordinates(self, lat_deg: Floats, lon_deg: Floats) -> tuple[Floats, Floats]:
        """Return the column and row coordinates of positions, from the outer corner of the first pixel."""
        return project_to_pixels(lat_deg, lon_deg, self.to_map, self.to_pixel, self.center_lon_deg)


def project_to_pixels(
    lat_deg: Floats,
    lon_deg: Floats,
    to_map: Transformer | None,
    to_pixel: tuple[float, ...],
    center_lon_deg: float | None,
) -> tuple[Floats, Floats]:
    """Return the pixel coordinates of positions in a raster, which is georeferenced as an `ElevationRaster` is."""
    x, y = to_map.transform(lon_deg, lat_deg) if to_map else (lon_deg, lat_deg)
    a, b, c, d, e, f = to_pixel
    with np.errstate(invalid="ignore"):  # far from its zone a projection gives infinity
        if center_lon_deg is not None:
            x = x - 360 * np.rint((x - center_lon_deg) / 360)
        return a * x + b * y + c, d * x + e * y + f


def _locate_cell(pixel: Floats, post_count: int) -> tuple[Array, Floats]:
    """Return the index of the post before each `pixel` coordinate, and the fraction of the distance to the next post.

    Posts are at the centres of pixels.
    """
    post_coordinate = np.clip(pixel - 0.5, 0, post_count - 1)
    post_index = np.minimum(post_coordinate.astype(np.intp), post_count - 2)
    return post_index, post_coordinate - post_index
