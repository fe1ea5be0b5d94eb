"""Point-in-polygon queries on Natural Earth's land, through a grid of longitude and latitude."""

import numpy as np
from numpy.typing import ArrayLike

from ....protocol.arrays import Array, Floats, Rows, expand_counts
from .natural_earth import UNITS_PER_DEGREE, Paths
from .scan_conversion import fill_polygons

_CELLS_PER_DEGREE = 8  # a cell is larger than any edge of the coast, which therefore touches at most four
_COLUMN_COUNT = 360 * _CELLS_PER_DEGREE
_ROW_COUNT = 180 * _CELLS_PER_DEGREE
# Each cell's reference point is at these fractions of its sides, which no vertex has.
_REFERENCE_X = 3**-0.5
_REFERENCE_Y = 5**-0.5
_INSET = 1e-6  # keeps a point on the grid's boundary inside its last cell
_WATER_BIT = 1
_COAST_BIT = 2


class WaterIndex:
    """Classifies positions as water or as `land`.

    Each cell records whether its reference point is in water. Another point in the cell differs if a path between the
    two crosses the coast an odd number of times. Coordinates are in cells, and cells are numbered column by column.
    """

    def __init__(self, land: Paths) -> None:
        self._x = (land.positions[0] / UNITS_PER_DEGREE + 180) * _CELLS_PER_DEGREE
        self._y = (land.positions[1] / UNITS_PER_DEGREE + 90) * _CELLS_PER_DEGREE
        self._cell_flags = self._classify_reference_points(land.path_starts)
        self._edge_cells, self._edge_starts = self._sort_edges_by_cell(land.is_stroked.nonzero()[0])
        self._cell_flags[self._edge_cells] |= _COAST_BIT

    def contains_points(self, lat_deg: ArrayLike, lon_deg: ArrayLike) -> Array:
        """Return a mask of the positions that are in water, in the broadcast shape. A non-finite position is not."""
        lat, lon = np.broadcast_arrays(np.asarray(lat_deg, np.float64), np.asarray(lon_deg, np.float64))
        turns = lon.ravel() / 360 + 0.5
        # `fmin` also replaces NaN.
        with np.errstate(invalid="ignore"):
            x = np.fmin((turns - np.floor(turns)) * _COLUMN_COUNT, _COLUMN_COUNT - _INSET)
        y = (np.fmin(lat.ravel(), 90 - _INSET).clip(min=-90) + 90) * _CELLS_PER_DEGREE
        column_offsets = x.astype(np.intp) * _ROW_COUNT
        flags = self._cell_flags.take(column_offsets + y.astype(np.intp))
        is_water = (flags & _WATER_BIT).astype(bool)
        coastal = (flags >= _COAST_BIT).nonzero()[0]
        if len(coastal):
            keys = column_offsets[coastal] + y[coastal]
            order = keys.argsort()
            coastal = coastal[order]
            is_water[coastal] ^= (self._count_crossings(keys[order], x[coastal], y[coastal]) & 1).astype(bool)
        return np.asarray(is_water.reshape(lat.shape) & np.isfinite(lat) & np.isfinite(lon))

    def _classify_reference_points(self, path_starts: Rows) -> Array:
        x = self._x - _REFERENCE_X
        y = self._y - _REFERENCE_Y
        crosses_column = np.diff(np.ceil(x)) != 0
        crosses_column[path_starts[1:] - 1] = False
        starts = crosses_column.nonzero()[0]
        edges = np.array([y[starts], x[starts], y[starts + 1], x[starts + 1]])
        return fill_polygons([edges], (_ROW_COUNT, _COLUMN_COUNT), np.array([_WATER_BIT, 0], np.uint8)).ravel()

    def _sort_edges_by_cell(self, starts: Rows) -> tuple[Array, Array]:
        """Return each pair of a cell and the first vertex of an edge whose bounding box overlaps it."""
        column_offsets = self._x.astype(np.int64).clip(max=_COLUMN_COUNT - 1) * _ROW_COUNT
        rows = self._y.astype(np.int64)
        changes_column = column_offsets[starts] != column_offsets[starts + 1]
        changes_row = rows[starts] != rows[starts + 1]
        keys = [
            column_offsets[indices + column_end] + rows[indices + row_end] << 32 | indices
            for indices, column_end, row_end in (
                (starts, 0, 0),
                (starts[changes_column], 1, 0),
                (starts[changes_row], 0, 1),
                (starts[changes_column & changes_row], 1, 1),
            )
        ]
        ordered = np.sort(np.concatenate(keys))
        return (ordered >> 32).astype(np.int32), ordered.astype(np.int32)

    def _count_crossings(self, keys: Floats, x: Floats, y: Floats) -> Array:
        """Count the coast's crossings from the reference point, north or south and then east or west, to each point.

        `keys` are the points' cell numbers plus the fractions of their `y`, in ascending order. The points whose paths
        an edge can cross are then consecutive, so few pairs of a point and an edge are tested.
        """
        cells = keys.astype(np.int32)
        cells = cells[np.append(True, cells[1:] != cells[:-1])]
        first = self._edge_cells.searchsorted(cells)
        cell_indices, steps = expand_counts(self._edge_cells.searchsorted(cells, "right") - first)
        starts = self._edge_starts[first[cell_indices] + steps]
        columns, rows = np.divmod(cells[cell_indices], _ROW_COUNT)
        reference_x = columns + _REFERENCE_X
        x0, x1 = self._x.take([starts, starts + 1])
        y0, y1 = self._y.take([starts, starts + 1])

        def find_points(edge_y: Array) -> Rows:
            """Return for each edge the index of the first point in its cell that is not south of `edge_y`."""
            return np.asarray(keys.searchsorted(columns * _ROW_COUNT + edge_y.clip(rows, rows + 1)))

        with np.errstate(divide="ignore", invalid="ignore"):  # an edge that is parallel to a leg does not cross it
            x_per_y = (x1 - x0) / (y1 - y0)
            meridian_y = y0 + (reference_x - x0) * (y1 - y0) / (x1 - x0)
        crosses_meridian = (x0 > reference_x) != (x1 > reference_x)
        boundary_y = rows + (meridian_y > rows + _REFERENCE_Y)
        range_ends = np.array([find_points(meridian_y), find_points(boundary_y)])[:, crosses_meridian]
        # Only the parity matters, so both ends of a range of points count as one crossing.
        crossing_counts = np.bincount(range_ends.ravel(), minlength=len(keys) + 1).cumsum()[:-1]

        first = find_points(np.minimum(y0, y1))
        edges, steps = expand_counts(find_points(np.maximum(y0, y1)) - first)
        points = first.take(edges) + steps
        parallel_x = x0.take(edges) + (y.take(points) - y0.take(edges)) * x_per_y.take(edges)
        is_crossing = (parallel_x > x.take(points)) != (parallel_x > reference_x.take(edges))
        return np.asarray(crossing_counts + np.bincount(points[is_crossing], minlength=len(keys)))
