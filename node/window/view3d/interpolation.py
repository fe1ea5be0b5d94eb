"""Bilinear interpolation in the scenery's square grids."""

import numpy as np

from ....protocol.arrays import Array


def interpolate_grid(grid: Array, rows: Array, columns: Array) -> Array:
    """Return the values of the square `grid` at fractional `rows` and `columns`, which are clamped to it."""
    size = len(grid)
    rows = rows.clip(0, size - 2)
    columns = columns.clip(0, size - 2)
    first_rows = np.floor(rows)
    first_columns = np.floor(columns)
    corners = (first_rows * size + first_columns).astype(np.intp)
    a, b, c, d = (grid.ravel()[step:].take(corners) for step in (0, 1, size, size + 1))
    columns -= first_columns
    a += (b - a) * columns
    c += (d - c) * columns
    return np.asarray(a + (c - a) * (rows - first_rows))
