"""Radius queries: which locations are within a given distance of a point.

Each query selects candidates cheaply and then applies the same exact distance test to them.

- `iter_pairs_within_radius` answers many points in one pass over locations that move in every frame.
- `SpatialIndex` sorts a snapshot once, and then answers single points without a pass over all locations.
"""

import math
from collections.abc import Iterator

import numpy as np

from ...components import Entity, World
from ...components.compiler import FloatArray, FloatMatrix, IndexArray, kernel
from ...components.compiler.records import load_vector, prefetch_row
from ...protocol.arrays import Array, Floats, Rows, expand_counts, take_rows
from ...protocol.spatial.formulas import vectors
from ...protocol.spatial.vectors import dot
from .entity_queries import LocationMatrix

_MAX_SORTED_COUNT = 100  # with more candidates, it is faster to select the nearest ones before sorting
_MAX_BRUTE_FORCE_PAIRS = 4000
_PAIRS_PER_BATCH = 200_000
_CELLS_PER_SIDE = 512  # a power of two; cell coordinates wrap at this count
_MAX_CELL_COORDINATE = 2.0**62  # a larger one overflows an integer, and may be put in any cell
_PREFETCH_DISTANCE = 32  # in rows; the locations of local entities are far apart in memory
_MIN_CELL_WIDTH_M = 32.0
# The 2 by 2 block of cells that covers a circle whose diameter is at most one cell width.
_BLOCK_X_OFFSETS = np.array([0, 0, 1, 1])
_BLOCK_Y_OFFSETS = np.array([0, 1, 0, 1])


class SpatialIndex:
    """A snapshot of entity locations, sorted along their widest axis for nearest-neighbour queries.

    `keys` holds n entity keys, and `locations` their ECEF locations in metres, with shape (3, n).
    """

    def __init__(self, world: World, keys: Array, locations: Floats) -> None:
        self._world = world
        self._axis = int(np.ptp(locations, axis=1).argmax()) if len(keys) else 0
        order = locations[self._axis].argsort()
        self._keys = keys[order]
        self._locations = take_rows(locations, order)
        # The output buffers of each query.
        self._indices = np.empty(len(keys), np.intp)
        self._squared_distances = np.empty(len(keys))

    def find_nearest(self, point: Floats, radius_m: float, max_count: int | None = None) -> list[Entity]:
        """Return up to `max_count` entities within `radius_m` of `point`, nearest first.

        Distances are those of the snapshot, and ties are ordered by key. Entities that have since left are omitted.
        """
        count = _find_within_radius(
            self._locations, self._axis, point, radius_m, self._indices, self._squared_distances
        )
        if not count:
            return []
        indices = self._indices[:count]
        squared_distances = self._squared_distances[:count]
        if max_count is not None and count > _MAX_SORTED_COUNT + max_count:
            is_near = squared_distances <= np.partition(squared_distances, max_count)[max_count]
            indices = indices[is_near]
            squared_distances = squared_distances[is_near]
        keys = self._keys[indices]
        nearest_keys = keys[np.lexsort((keys, squared_distances))[:max_count]]
        return list(filter(None, map(self._world.find_entity, nearest_keys.tolist())))


@kernel
def _find_within_radius(
    locations: FloatMatrix,
    axis: int,
    point: FloatArray,
    radius_m: float,
    indices: IndexArray,
    squared_distances: FloatArray,
) -> int:
    """Write the index and squared distance of each location within `radius_m` of `point`, and return their number.

    `locations` has shape (3, n), and is sorted along `axis`.
    """
    start = 0
    stop = locations.shape[1]
    while start < stop:  # a binary search
        middle = (start + stop) // 2
        if locations[axis, middle] < point[axis] - radius_m:
            start = middle + 1
        else:
            stop = middle
    count = 0
    for index in range(start, locations.shape[1]):
        if locations[axis, index] > point[axis] + radius_m:
            break
        offset = vectors.subtract(load_vector(locations[:, index]), load_vector(point))
        squared_distance = vectors.dot(offset, offset)
        if squared_distance <= radius_m * radius_m:
            indices[count] = index
            squared_distances[count] = squared_distance
            count += 1
    return count


def iter_pairs_within_radius(points: Floats, radii_m: Floats, locations: Floats) -> Iterator[tuple[Rows, Rows]]:
    """Yield `(point_indices, location_indices)` for each location that is within the radius of a point.

    `points` has shape (3, m), `radii_m` (m,) and `locations` (3, n). Pairs are ordered by point and yielded in batches,
    so that memory is bounded. All pairs of one point are in one batch.
    """
    if not len(radii_m):
        return
    candidates, starts, counts = _find_grid_candidates(points, radii_m, locations)
    batch_numbers = counts.sum(axis=1).cumsum() // _PAIRS_PER_BATCH
    for batch in np.split(np.arange(len(radii_m)), np.diff(batch_numbers).nonzero()[0] + 1):
        cell_indices, index_in_cell = expand_counts(counts[batch].ravel())
        point_indices = batch[cell_indices // counts.shape[1]]
        location_indices = candidates[starts[batch].ravel()[cell_indices] + index_in_cell]
        offsets = take_rows(locations, location_indices) - take_rows(points, point_indices)
        inside = (dot(offsets, offsets) <= radii_m[point_indices] ** 2).nonzero()[0]
        if len(inside):
            yield point_indices[inside], location_indices[inside]


def _find_grid_candidates(points: Floats, radii_m: Floats, locations: Floats) -> tuple[Rows, Rows, Rows]:
    """Return `(candidates, starts, counts)`, where `candidates` holds location indices grouped by grid cell.

    `starts` and `counts` have shape (m, 4), and give the slice of `candidates` for the four cells around each point.
    """
    starts, counts = np.zeros((2, len(radii_m), 4), np.intp)
    location_count = locations.shape[1]
    if len(radii_m) * location_count <= _MAX_BRUTE_FORCE_PAIRS:
        counts[:, 0] = location_count
        return np.arange(location_count), starts, counts
    x_axis, y_axis, _ = np.abs(locations[:, 0]).argsort().tolist()  # the first two are closest to horizontal
    location_cells = np.empty(location_count, np.intp)
    widths_m = np.maximum(2 * radii_m, _MIN_CELL_WIDTH_M)
    size_classes = np.log2(widths_m / widths_m.min()) // 2
    candidates = np.empty(0, np.intp)
    # Each size class has its own grid, or one large radius would coarsen the grid for all points.
    for size_class in np.unique(size_classes):
        in_class = size_classes == size_class
        width_m = float(widths_m[in_class].max())
        query_cells = _compute_cell_blocks(points[:, in_class], (x_axis, y_axis), width_m)
        is_queried = np.zeros(_CELLS_PER_SIDE**2, bool)
        is_queried[query_cells] = True
        _compute_cell_indices(locations, (x_axis, y_axis), width_m, location_cells)
        rows = is_queried.take(location_cells).nonzero()[0]
        rows = rows[location_cells[rows].argsort(kind="stable")]
        cell_starts, cell_stops = location_cells[rows].searchsorted([query_cells, query_cells + 1])
        starts[in_class] = len(candidates) + cell_starts
        counts[in_class] = cell_stops - cell_starts
        candidates = np.concatenate([candidates, rows])
    return candidates, starts, counts


def _compute_cell_blocks(points: Floats, axes: tuple[int, int], width_m: float) -> Rows:
    """Return the indices of the four cells that cover a circle of diameter `width_m` at each point, as (m, 4)."""
    corner_cells = np.empty(points.shape[1], np.intp)
    _compute_cell_indices(points - width_m / 2, axes, width_m, corner_cells)
    cell_x = (corner_cells[:, None] // _CELLS_PER_SIDE + _BLOCK_X_OFFSETS) % _CELLS_PER_SIDE
    cell_y = (corner_cells[:, None] + _BLOCK_Y_OFFSETS) % _CELLS_PER_SIDE
    cells: Rows = cell_x * _CELLS_PER_SIDE + cell_y
    return cells


@kernel
def _compute_cell_indices(locations: LocationMatrix, axes: tuple[int, int], width_m: float, cells: IndexArray) -> None:
    """Write the index of the cell that contains each of `locations`, in the plane of the two `axes`, to `cells`."""
    cells_per_m = 1 / width_m
    for index in range(len(cells)):
        prefetch_row((locations,), index + _PREFETCH_DISTANCE)
        x = locations[axes[0], index] * cells_per_m
        y = locations[axes[1], index] * cells_per_m
        if abs(x) < _MAX_CELL_COORDINATE and abs(y) < _MAX_CELL_COORDINATE:
            cells[index] = math.floor(x) % _CELLS_PER_SIDE * _CELLS_PER_SIDE + math.floor(y) % _CELLS_PER_SIDE
        else:
            cells[index] = 0
