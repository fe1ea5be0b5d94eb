"""Bilinear interpolation in a grid of heights that covers the earth."""

import numpy as np

from ...arrays import Array
from .elementary import Number, select

_METRES_PER_UNIT = 0.01


def _find_cell(fraction: Number, post_count: int) -> tuple[Number, Number]:
    """Return the index of the post before `fraction` of the grid's extent, and the fraction of the cell beyond it."""
    position = fraction * (post_count - 1)
    # NaN fails the comparison, so that the index is always valid and only the fraction is NaN.
    index = np.int64(select(position > 0, select(position > post_count - 2, post_count - 2.0, position), 0.0))
    return index, position - index


def interpolate_height_m(grid: Array, lat_deg: Number, lon_deg: Number) -> Number:
    """Return the height in metres from `grid`, whose centimetres run north from -90° and east from -180° to 180°."""
    turns = (lon_deg + 180) / 360
    row, north_fraction = _find_cell((lat_deg + 90) / 180, grid.shape[0])
    column, east_fraction = _find_cell(turns - np.floor(turns), grid.shape[1])
    west_fraction = 1 - east_fraction
    south = west_fraction * grid[row, column] + east_fraction * grid[row, column + 1]
    north = west_fraction * grid[row + 1, column] + east_fraction * grid[row + 1, column + 1]
    return (south + (north - south) * north_fraction) * _METRES_PER_UNIT
