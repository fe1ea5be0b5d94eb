"""Clusters points on the screen, with hysteresis, so that a pan or a small movement changes no cluster."""

import numpy as np

from ....protocol.arrays import Array, Floats

UNASSIGNED = -1
_RELEASE_RATIO = 1.35  # a point leaves its cluster this many spacings from the centroid of the other members
_SPACING_STEP = 1.4
_SHRINK_LOAD = 0.5  # the spacing decreases only if the smaller one would be loaded less than this
_TILE_SPACINGS = 4  # the side of the squares in which crowding is measured, in minimum spacings
_TILE_CAPACITY = 5
_MAX_EXCESS_COUNT = 16  # of clusters beyond their tiles' capacity


def choose_spacing(points: Floats, classes: Array, spacing: float, min_spacing: float, max_count: int) -> float:
    """Return the spacing at which `points` (2, n) form at most about `max_count` clusters, few of them crowded.

    `max_count` must be at least the number of classes. The result is `min_spacing` times a power of `_SPACING_STEP`,
    and stays at the previous `spacing` near a threshold.
    """
    if len(classes) <= _MAX_EXCESS_COUNT:
        return min_spacing
    samples = _sample_cells(points, classes, min_spacing / 2)  # which bounds the cost of the search
    points = points[:, samples]
    classes = classes[samples]
    tiles = _bin_points(points, np.zeros_like(classes), _TILE_SPACINGS * min_spacing)

    def estimate_load(spacing: float) -> float:
        clusters = _sample_cells(points, classes, 1.3 * spacing)
        excess_count = (np.bincount(tiles[clusters]) - _TILE_CAPACITY).clip(min=0).sum()
        return max(len(clusters) / max_count, int(excess_count) / _MAX_EXCESS_COUNT)

    while estimate_load(spacing) > 1:
        spacing *= _SPACING_STEP
    while spacing > 1.01 * min_spacing and estimate_load(spacing / _SPACING_STEP) < _SHRINK_LOAD:
        spacing /= _SPACING_STEP
    return spacing


def update_clusters(points: Floats, classes: Array, labels: Array, spacing: float) -> Array:
    """Return the cluster of each of `points` (2, n), numbered from 0, given its previous cluster in `labels`.

    A new point has the label `UNASSIGNED`. Clusters of the same class merge when they are closer than `spacing`.
    """
    if not len(labels):
        return labels
    labels = _release_outliers(points, classes, labels, spacing)
    is_free = labels == UNASSIGNED
    if is_free.any():
        labels[is_free] = labels.max() + 1 + _bin_points(points[:, is_free], classes[is_free], spacing / 2)
    labels = _renumber_labels(labels)
    counts = np.bincount(labels)
    centroids = sum_by_label(points, labels) / counts
    is_close = compute_pair_distances(centroids) < spacing
    cluster_classes = _sample_by_label(classes, labels)
    is_close &= cluster_classes[:, None] == cluster_classes
    crowded = np.flatnonzero(np.count_nonzero(is_close, axis=1) > 1)
    if not len(crowded):
        return labels
    parents = np.full(len(counts), UNASSIGNED)
    for cluster in crowded[(-counts[crowded]).argsort(kind="stable")].tolist():
        if parents[cluster] == UNASSIGNED:
            parents[is_close[cluster] & (parents == UNASSIGNED)] = cluster
    parents = np.where(parents == UNASSIGNED, np.arange(len(counts)), parents)
    return _renumber_labels(parents).take(labels)


def sum_by_label(vectors: Floats, labels: Array) -> Floats:
    """Return the sum of the `vectors` (k, n) that have each label, with shape (k, labels)."""
    return np.array([np.bincount(labels, component) for component in vectors])


def compute_pair_distances(points: Floats) -> Floats:
    """Return the matrix of distances between `points` (2, n)."""
    x, y = points.astype(np.float32)
    distances: Floats = np.sqrt(np.square(x[:, None] - x) + np.square(y[:, None] - y))
    return distances


def _release_outliers(points: Floats, classes: Array, labels: Array, spacing: float) -> Array:
    """Return `labels`, with `UNASSIGNED` for each point that is far from its cluster or has another class."""
    indices = labels - UNASSIGNED  # the unassigned points form cluster 0
    counts = np.bincount(indices).clip(min=1)
    centroid_x, centroid_y = sum_by_label(points, indices) / counts
    # A point is (n - 1) / n as far from its cluster's centroid as from that of the other members.
    max_distances = _RELEASE_RATIO * spacing * (counts - 1) / counts
    squared_distances = np.square(points[0] - centroid_x.take(indices)) + np.square(
        points[1] - centroid_y.take(indices)
    )
    is_kept = squared_distances <= np.square(max_distances).take(indices)
    is_kept &= classes == _sample_by_label(classes, indices).take(indices)
    return np.where(is_kept, labels, UNASSIGNED)


def _sample_by_label(values: Array, labels: Array) -> Array:
    """Return one of the `values` that have each label, or 0 for a label that does not occur."""
    samples = np.zeros(labels.max() + 1, values.dtype)
    samples[labels] = values
    return samples


def _renumber_labels(labels: Array) -> Array:
    """Number the labels that occur from 0, in their order."""
    numbers: Array = np.cumsum(np.bincount(labels) > 0) - 1
    return numbers.take(labels)


def _sample_cells(points: Floats, classes: Array, cell_size: float) -> Array:
    """Return the index of one point of each class in each occupied cell of a square grid."""
    cells = _bin_points(points, classes, cell_size)
    samples = _sample_by_label(np.arange(1, len(cells) + 1), cells)
    indices: Array = samples[samples > 0] - 1
    return indices


def _bin_points(points: Floats, classes: Array, cell_size: float) -> Array:
    """Return a number for each point, which it shares with those of its class in the same cell of a square grid."""
    column, row = ((points - points.min(axis=1, keepdims=True)) * (1 / cell_size)).astype(np.intp)
    cells: Array = (row * (column.max() + 1) + column) * (int(classes.max()) + 1) + classes
    return cells
